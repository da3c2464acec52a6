/* VIs, which are queue pairs. */
#include "front.h"

/* A wire spaces messages out, and we do not. So one that finds no receive has this long before it breaks the VI. */
enum { NO_RECEIVE_GRACE_MS = 1000 };

static VIP_RETURN check_attributes(struct nic *nic, const VIP_VI_ATTRIBUTES *attributes, struct tag **tag)
{
    if (!attributes)
        return refuse_null();

    unsigned level = attributes->ReliabilityLevel;
    if (!(level & ALL_LEVELS) || level & (level - 1))
        return REFUSE(VIP_INVALID_RELIABILITY_LEVEL, "0x%x is not one of the three reliability levels", level);
    if (!attributes->MaxTransferSize || attributes->MaxTransferSize > TRANSFER_MAX)
        return REFUSE(VIP_INVALID_MTU, "MaxTransferSize is %lu, not 1 to %d", attributes->MaxTransferSize,
                      TRANSFER_MAX);
    if (attributes->EnableRdmaRead && level == VIP_SERVICE_UNRELIABLE)
        return REFUSE(VIP_INVALID_RDMAREAD, "an unreliable VI has no RDMA read");
    *tag = attributes->Ptag ? handle_find(nic, attributes->Ptag, KIND_TAG) : &nic->first_tag;
    return *tag ? VIP_SUCCESS : VIP_INVALID_PTAG;
}

/* The old queue pair takes its work with it. */
static VIP_RETURN replace_qp(struct vi *vi, const VIP_VI_ATTRIBUTES *attributes, struct tag *tag)
{
    struct via_qp *qp;
    struct via_qp_attr patience = {.rnr_retry_count = NO_RECEIVE_GRACE_MS, .rnr_delay_us = 1000};
    struct via_qp_options options = {.type = attributes->ReliabilityLevel == VIP_SERVICE_UNRELIABLE ? VIA_QP_UNRELIABLE
                                                                                                    : VIA_QP_RELIABLE,
                                     .send_cq = vi->sends.cq->native,
                                     .receive_cq = vi->receives.cq->native,
                                     .send_depth = QUEUE_DEPTH,
                                     .receive_depth = QUEUE_DEPTH,
                                     .send_pieces = SEGMENTS_MAX,
                                     .receive_pieces = SEGMENTS_MAX,
                                     .access = remote_access(attributes->EnableRdmaWrite, attributes->EnableRdmaRead),
                                     .reports_no_receive = 1,
                                     .context = vi};
    int error = via_qp_create(tag->domain, &options, &qp);

    if (error)
        return result_of(error);
    via_qp_modify(qp, &patience, VIA_QP_RNR_RETRY_COUNT | VIA_QP_RNR_DELAY);
    if (vi->qp) {
        via_qp_destroy(vi->qp); /* and so no event reads the VI any more */
        vi->tag->users--;
    }
    tag->users++;
    vi->qp = qp;
    vi->tag = tag;
    vi->attributes = *attributes;
    vi->state = VIP_STATE_IDLE;
    vi->is_lost = false;
    return VIP_SUCCESS;
}

VIP_RETURN vi_renew(struct vi *vi, const VIP_VI_ATTRIBUTES *attributes, struct tag *tag)
{
    VIP_RETURN result = replace_qp(vi, attributes, tag);

    if (!result)
        receives_post_again(vi);
    return result;
}

void vi_break(struct vi *vi, struct via_qp *qp)
{
    via_qp_disconnect(qp);
    if (!atomic_exchange(&vi->is_lost, true))
        report(vi->nic, (VIP_ERROR_DESCRIPTOR){
                            .ViHandle = vi->handle, .ResourceCode = VIP_RESOURCE_VI, .ErrorCode = VIP_ERROR_CONN_LOST});
}

void vi_free(struct vi *vi)
{
    if (vi->own_cq)
        cq_free(vi->own_cq);
    free(vi);
}

static VIP_RETURN tie(struct vi *vi, struct queue *queue, VIP_CQ_HANDLE handle)
{
    VIP_RETURN result = handle || vi->own_cq ? VIP_SUCCESS : cq_create(vi->nic, 0, &vi->own_cq);

    if (result)
        return result;
    queue->vi = vi;
    queue->is_receive = queue == &vi->receives;
    queue->cq = handle ? handle_find(vi->nic, handle, KIND_CQ) : vi->own_cq;
    if (!queue->cq)
        return VIP_INVALID_PARAMETER;
    queue->cq->users++;
    return VIP_SUCCESS;
}

static void untie(struct queue *queue)
{
    if (!queue->cq)
        return;
    queue->cq->users--;
    queue->cq->outstanding -= queue->tail - queue->head;
    cq_forget(queue->cq, queue->vi);
}

static void destroy(struct vi *vi)
{
    if (vi->qp) {
        via_qp_destroy(vi->qp);
        vi->tag->users--;
    }
    if (vi->handle)
        handle_remove(vi->nic, vi->handle);
    untie(&vi->sends);
    untie(&vi->receives);
    if (vi->own_cq)
        cq_destroy(vi->own_cq);
    free(vi);
}

static VIP_RETURN create(struct nic *nic, const VIP_VI_ATTRIBUTES *attributes, VIP_CQ_HANDLE send_cq,
                         VIP_CQ_HANDLE receive_cq, VIP_VI_HANDLE *handle)
{
    struct tag *tag = NULL;
    VIP_RETURN result = handle ? fault_in(current_call) : refuse_null();

    if (result || (result = check_attributes(nic, attributes, &tag)))
        return result;
    if (nic->counts[KIND_VI] == vis_max(nic))
        return REFUSE(VIP_ERROR_RESOURCE, "the NIC has %u VIs, its limit", vis_max(nic));

    struct vi *vi = calloc(1, sizeof *vi);
    if (!vi)
        return refuse_memory();
    vi->nic = nic;
    vi->handle = handle_add(nic, KIND_VI, vi);
    result = vi->handle ? tie(vi, &vi->sends, send_cq) : refuse_memory();
    if (!result)
        result = tie(vi, &vi->receives, receive_cq);
    if (!result)
        result = vi_renew(vi, attributes, tag);
    if (result)
        destroy(vi);
    else
        *handle = vi->handle;
    return result;
}

VIP_RETURN VipCreateVi(VIP_NIC_HANDLE nic_handle, VIP_VI_ATTRIBUTES *attributes, VIP_CQ_HANDLE send_cq,
                       VIP_CQ_HANDLE receive_cq, VIP_VI_HANDLE *handle)
{
    struct nic *nic = enter(nic_handle, KIND_NIC, __func__);

    return nic ? leave(nic_handle, create(nic, attributes, send_cq, receive_cq, handle)) : VIP_INVALID_PARAMETER;
}

static VIP_VI_STATE state_of(struct vi *vi)
{
    struct via_qp_info info;

    vi_update_pending(vi);
    if (vi->state != VIP_STATE_CONNECTED)
        return vi->state;
    return via_qp_query(vi->qp, &info) || info.attr.state == VIA_QP_ERROR ? VIP_STATE_ERROR : VIP_STATE_CONNECTED;
}

VIP_RETURN check_idle(struct vi *vi)
{
    static const char *const names[] = {[VIP_STATE_CONNECTED] = "connected",
                                        [VIP_STATE_CONNECT_PENDING] = "waiting to connect",
                                        [VIP_STATE_ERROR] = "in error"};
    VIP_VI_STATE state = state_of(vi);

    if (state == VIP_STATE_IDLE)
        return VIP_SUCCESS;
    return REFUSE(VIP_INVALID_STATE, "the VI is %s; VipDisconnect makes it idle", names[state]);
}

/* Finished descriptors need not have been taken back. */
VIP_RETURN VipDestroyVi(VIP_VI_HANDLE handle)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    if (!vi)
        return VIP_INVALID_PARAMETER;

    VIP_RETURN result = fault_in(__func__);
    if (result || (result = check_idle(vi)))
        return leave(handle, result);
    if (vi->receives.done != vi->receives.tail)
        return leave(handle, REFUSE(VIP_ERROR_RESOURCE, "%u receives are still posted; VipDisconnect finishes them",
                                    vi->receives.tail - vi->receives.done));
    destroy(vi);
    return leave(handle, VIP_SUCCESS);
}

VIP_RETURN VipQueryVi(VIP_VI_HANDLE handle, VIP_VI_STATE *state, VIP_VI_ATTRIBUTES *attributes, VIP_BOOLEAN *no_sends,
                      VIP_BOOLEAN *no_receives)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    if (!vi)
        return VIP_INVALID_PARAMETER;
    if (state)
        *state = state_of(vi);
    if (attributes)
        *attributes = vi->attributes;
    if (no_sends)
        *no_sends = vi->sends.head == vi->sends.tail;
    if (no_receives)
        *no_receives = vi->receives.head == vi->receives.tail;
    return leave(handle, VIP_SUCCESS);
}

VIP_RETURN VipSetViAttributes(VIP_VI_HANDLE handle, VIP_VI_ATTRIBUTES *attributes)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);
    struct tag *tag = NULL;

    if (!vi)
        return VIP_INVALID_PARAMETER;

    VIP_RETURN result = check_attributes(vi->nic, attributes, &tag);
    if (!result)
        result = check_idle(vi);
    return leave(handle, result ? result : vi_renew(vi, attributes, tag));
}

static VIP_RETURN disconnect(struct vi *vi)
{
    struct nic *nic = vi->nic;
    VIP_VI_HANDLE handle = vi->handle;

    for (via_qp_disconnect(vi->qp); vi->has_dial_waiter; via_qp_disconnect(vi->qp)) {
        nic_sleep(nic, WAIT_NEVER);
        if (!handle_find(nic, handle, KIND_VI))
            return VIP_INVALID_PARAMETER;
    }
    cq_collect(vi->sends.cq);
    cq_collect(vi->receives.cq);
    vi->is_peer = false;
    vi->outcome = VIP_INVALID_STATE;

    VIP_RETURN result = replace_qp(vi, &vi->attributes, vi->tag);
    if (result) {
        vi->state = VIP_STATE_CONNECTED; /* to a queue pair in error */
    } else {
        queue_flush(&vi->sends);
        queue_flush(&vi->receives);
    }
    nic_wake_sleepers(nic);
    return result;
}

VIP_RETURN VipDisconnect(VIP_VI_HANDLE handle)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    if (!vi)
        return VIP_INVALID_PARAMETER;

    VIP_RETURN result = fault_in(__func__);
    return leave(handle, result ? result : disconnect(vi));
}
