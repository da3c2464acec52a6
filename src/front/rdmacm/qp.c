/* The attributes of each of a queue pair's moves, and the queues that an id makes for itself. */
#include <string.h>

#include "cm.h"

static int attributes_for_init(const struct id *id, struct ibv_qp_attr *attr)
{
    attr->port_num = CM_PORT;
    if (id_is_datagram(id))
        attr->qkey = RDMA_UDP_QKEY;
    else if (id_stage(id) != VIA_CALL_IDLE)
        attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (attr->qp_access_flags && (id->ours.responder_resources || id->theirs.initiator_depth))
        attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | (id_is_datagram(id) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
}

/* For the move to attr->qp_state. Returns their mask, or -errno. */
static int attributes_for(const struct id *id, struct ibv_qp_attr *attr)
{
    struct via_call_info info;

    *attr = (struct ibv_qp_attr){.qp_state = attr->qp_state};
    if (!id->cm.verbs)
        return via_fail(-EINVAL, "the id has no device yet: bind it to an address, or resolve one");
    if (attr->qp_state == IBV_QPS_INIT)
        return attributes_for_init(id, attr);
    if (attr->qp_state != IBV_QPS_RTR && attr->qp_state != IBV_QPS_RTS)
        return via_fail(-EINVAL, "qp_state must be INIT, RTR or RTS");
    if (id_is_datagram(id))
        return IBV_QP_STATE | (attr->qp_state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0);
    if (id_stage(id) < VIA_CALL_REP_RECEIVED || id->has_ended || via_call_query(id->call, &info))
        return id_refuse_state(id);
    if (attr->qp_state == IBV_QPS_RTR) {
        attr->ah_attr = id_path_to(id, NULL);
        attr->path_mtu = (enum ibv_mtu)id->path.mtu;
        attr->dest_qp_num = info.remote.qp_number;
        attr->rq_psn = info.remote.sequence;
        attr->max_dest_rd_atomic = id->ours.responder_resources;
        return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    }
    attr->sq_psn = info.local.sequence;
    attr->timeout = id->ack_timeout;
    attr->retry_cnt = id->theirs.retry_count;
    attr->rnr_retry = id->theirs.rnr_retry_count;
    attr->max_rd_atomic = id->ours.initiator_depth;
    return IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
           IBV_QP_MAX_QP_RD_ATOMIC;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    if (!result)
        result = attributes_for(ours, qp_attr);
    if (result < 0)
        return cm_unlock(result);
    *qp_attr_mask = result;
    return cm_unlock(0);
}

/* Through INIT, and on as far as `last`. */
static int advance(const struct id *id, struct ibv_qp *qp, enum ibv_qp_state last)
{
    int result = 0;

    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last && !result; state++) {
        struct ibv_qp_attr attr = {.qp_state = state};
        int mask = attributes_for(id, &attr);

        result = mask < 0 ? mask : -ibv_modify_qp(qp, &attr, mask);
    }
    return result;
}

int id_ready_qp(struct id *id)
{
    return id->cm.qp ? advance(id, id->cm.qp, IBV_QPS_RTS) : 0;
}

int id_stop_qp(struct id *id)
{
    return id->cm.qp ? -ibv_modify_qp(id->cm.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE) : 0;
}

bool id_forget_qp(struct ibv_qp *qp)
{
    cm_lock();

    struct handle *handle = handle_find(HANDLE_QP, qp);
    if (handle) {
        struct id *id = CONTAINER_OF(handle, struct id, qp_handle);
        id->has_lost_qp = id->cm.qp == qp;
        if (id->has_lost_qp)
            id->cm.qp = NULL;
        handle_remove(handle);
    }
    cm_unlock(0);
    return handle;
}

/* The rest runs without the lock, since destroying a verbs object may wait, and calls id_forget_qp(). */

static int check_id(const char *call, struct rdma_cm_id *cm, bool (*is_fit)(const struct rdma_cm_id *))
{
    struct id *id;
    int result = id_enter_as(call, cm, &id);

    if (!result && !cm->verbs)
        result = id_refuse_state(id);
    return cm_unlock(result || is_fit(cm) ? result : via_fail(-EINVAL, "the id has one already"));
}

static bool is_id(const char *call, struct rdma_cm_id *cm)
{
    struct id *id;

    return !cm_unlock(id_enter_as(call, cm, &id) == -EINVAL ? -EINVAL : 0);
}

static void destroy_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
    if (*cq)
        ibv_destroy_cq(*cq);
    if (*channel)
        ibv_destroy_comp_channel(*channel);
    *cq = NULL;
    *channel = NULL;
}

/* Programs may have put the same queue, or channel, in both places. */
static void destroy_cqs(struct rdma_cm_id *id)
{
    struct ibv_comp_channel *none = NULL;
    int error = errno;

    if (id->send_cq == id->recv_cq)
        id->send_cq = NULL;
    if (id->send_cq_channel == id->recv_cq_channel)
        id->send_cq_channel = NULL;
    destroy_cq(&id->recv_cq, &none);
    destroy_cq(&id->send_cq, &id->send_cq_channel);
    destroy_cq(&id->recv_cq, &id->recv_cq_channel);
    errno = error;
}

/* Gives `chosen` the id's own queue, made if need be, unless the program has chosen one. */
static bool provide_cq(struct rdma_cm_id *id, uint32_t depth, struct ibv_cq **chosen, struct ibv_cq **own,
                       struct ibv_comp_channel **channel)
{
    if (*chosen && *own && *chosen != *own)
        return !(errno = -refusal_explain("rdma_create_qp",
                                          via_fail(-EINVAL, "the id has another completion queue already")));
    if (!*chosen && !*own && depth) {
        *channel = ibv_create_comp_channel(id->verbs);
        *own = *channel ? ibv_create_cq(id->verbs, (int)depth, id, *channel, 0) : NULL;
        if (!*own)
            return false;
    }
    *chosen = *chosen ? *chosen : *own;
    return true;
}

static int adopt(struct rdma_cm_id *cm, struct ibv_qp *qp)
{
    struct id *id;
    int result = id_enter_as("rdma_create_qp_ex", cm, &id); /* by which no fault rule counts the call again */

    if (!result)
        result = advance(id, qp, id_is_datagram(id) ? IBV_QPS_RTS : IBV_QPS_INIT);
    if (!result) {
        handle_remove(&id->qp_handle);
        handle_add(&id->qp_handle, HANDLE_QP, qp);
        cm->pd = qp->pd;
        cm->qp = qp;
    }
    return cm_unlock(result);
}

static bool lacks_qp(const struct rdma_cm_id *id)
{
    return !id->qp;
}

int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
    struct ibv_qp_init_attr_ex *attr = qp_init_attr;
    struct ibv_qp *qp = NULL;

    if (check_id("rdma_create_qp", id, lacks_qp))
        return -1;
    if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd)
        attr->pd = id->pd;
    attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
    attr->srq = attr->srq ? attr->srq : id->srq;
    if (attr->pd->context != id->verbs)
        errno =
            -refusal_explain("rdma_create_qp", via_fail(-EINVAL, "the protection domain is not of the id's context"));
    else if (provide_cq(id, attr->cap.max_recv_wr, &attr->recv_cq, &id->recv_cq, &id->recv_cq_channel) &&
             provide_cq(id, attr->cap.max_send_wr, &attr->send_cq, &id->send_cq, &id->send_cq_channel))
        qp = ibv_create_qp_ex(id->verbs, attr);
    if (qp && !adopt(id, qp))
        return 0;

    int error = errno;
    if (qp)
        ibv_destroy_qp(qp);
    destroy_cqs(id);
    errno = error;
    return -1;
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    /* The longer struct starts as the shorter does, up to the padding at its end. */
    enum { SHARED = offsetof(struct ibv_qp_init_attr_ex, comp_mask) };
    struct ibv_qp_init_attr_ex attr = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};

    memcpy(&attr, qp_init_attr, SHARED);

    int result = rdma_create_qp_ex(id, &attr);
    if (!result)
        memcpy(qp_init_attr, &attr, SHARED);
    return result;
}

/* Returns whether there was one. */
static bool destroy_qp(struct rdma_cm_id *id)
{
    /* Under the lock, since another thread may be taking the id's events. */
    cm_lock();
    struct ibv_qp *qp = id->qp;
    id->qp = NULL;
    cm_unlock(0);
    if (qp)
        ibv_destroy_qp(qp);
    destroy_cqs(id);
    return qp;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
    if (!is_id(__func__, id) || destroy_qp(id))
        return;
    if (CONTAINER_OF(id, struct id, cm)->has_lost_qp)
        via_check_report(VIA_CHECK_WARNING, "use-after-destroy",
                         "rdma_destroy_qp came after ibv_destroy_qp, so librdmacm would read freed memory");
    else
        via_check_report(VIA_CHECK_ERROR, "use-after-destroy",
                         "rdma_destroy_qp was called for an id that has no queue pair, which crashes in librdmacm");
}

static bool lacks_srq(const struct rdma_cm_id *id)
{
    return !id->srq;
}

int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
    if (check_id("rdma_create_srq", id, lacks_srq))
        return -1;
    if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) || attr->srq_type != IBV_SRQT_BASIC) {
        errno = attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? EOPNOTSUPP : EINVAL;
        return -1;
    }
    if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd)
        attr->pd = id->pd;
    attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
    id->srq = ibv_create_srq_ex(id->verbs, attr);
    return id->srq ? 0 : -1;
}

int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct ibv_srq_init_attr_ex extended = {.srq_context = attr->srq_context,
                                            .attr = attr->attr,
                                            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                                            .srq_type = IBV_SRQT_BASIC,
                                            .pd = pd};
    int result = rdma_create_srq_ex(id, &extended);

    attr->attr = extended.attr;
    return result;
}

void rdma_destroy_srq(struct rdma_cm_id *id)
{
    if (!is_id(__func__, id) || !id->srq)
        return;
    ibv_destroy_srq(id->srq);
    id->srq = NULL;
}

void rdma_destroy_ep(struct rdma_cm_id *id)
{
    if (!is_id(__func__, id))
        return;
    destroy_qp(id);
    rdma_destroy_srq(id);
    rdma_destroy_id(id);
}
