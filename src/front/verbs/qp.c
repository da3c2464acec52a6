/* Making and destroying queue pairs. qp_attr.c moves them through their states. */
#include "front.h"
#include "port.h"

static const uint8_t native_types[] = {
    [IBV_QPT_RC] = VIA_QP_RELIABLE,
    [IBV_QPT_UC] = VIA_QP_UNRELIABLE,
    [IBV_QPT_UD] = VIA_QP_DATAGRAM,
    [IBV_QPT_XRC_SEND] = VIA_QP_EXTENDED,
    [IBV_QPT_DRIVER] = VIA_QP_RELIABLE_DATAGRAM,
};

static int check_features(const struct ibv_qp_init_attr_ex *init)
{
    const uint32_t known =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    if (init->comp_mask & ~known || (init->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && init->create_flags))
        return -EOPNOTSUPP;
    if (init->qp_type == IBV_QPT_RAW_PACKET)
        return -EOPNOTSUPP;
    return init->qp_type == IBV_QPT_XRC_RECV || post_opcodes(init->qp_type)
               ? 0
               : via_fail(-EINVAL, "%d is no type of queue pair", init->qp_type);
}

static bool has_good_handles(const struct ibv_context *context, const struct ibv_qp_init_attr_ex *init)
{
    if (!object_is(init->comp_mask & IBV_QP_INIT_ATTR_PD ? init->pd : NULL, OBJECT_PD, context) ||
        !object_is(init->send_cq, OBJECT_CQ, context))
        return false;
    if (init->qp_type == IBV_QPT_XRC_SEND)
        return true;
    if (!object_is(init->recv_cq, OBJECT_CQ, context) || (init->srq && !object_is(init->srq, OBJECT_SRQ, context)))
        return false;
    return !init->srq || !srq_is_xrc(init->srq) ||
           refused_by(via_fail(-EINVAL, "an XRC shared receive queue serves only XRC"));
}

struct qp *qp_new(struct ibv_context *context, const struct ibv_qp_init_attr_ex *init)
{
    struct qp *qp = object_new(context, OBJECT_QP, sizeof *qp);
    if (!qp)
        return NULL;
    bool sends = init->qp_type != IBV_QPT_XRC_RECV, receives = sends && init->qp_type != IBV_QPT_XRC_SEND;
    qp->verbs = (struct ibv_qp){
        .context = context,
        .qp_context = init->qp_context,
        .pd = sends ? init->pd : NULL,
        .send_cq = sends ? init->send_cq : NULL,
        .recv_cq = receives ? init->recv_cq : NULL,
        .srq = receives ? init->srq : NULL,
        .state = IBV_QPS_RESET,
        .qp_type = init->qp_type,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    qp->signal_all = init->sq_sig_all;
    post_prepare(qp);
    return qp;
}

static uint32_t longest_message(const struct ibv_qp *qp)
{
    struct ibv_port_attr port;
    if (qp->qp_type != IBV_QPT_UD || is_efa() || port_query(qp->context, &port))
        return the_card()->limits.message_bytes;
    return mtu_bytes(port.active_mtu);
}

static int create_native(struct qp *qp, const struct ibv_qp_cap *cap, uint64_t features)
{
    struct ibv_qp *verbs = &qp->verbs;
    bool has_receive_queue = verbs->recv_cq && !verbs->srq;
    const struct via_qp_options options = {
        .type = native_types[verbs->qp_type],
        .send_cq = object_of(verbs->send_cq)->native.cq,
        .receive_cq = verbs->recv_cq ? object_of(verbs->recv_cq)->native.cq : NULL,
        .srq = verbs->srq ? object_of(verbs->srq)->native.srq : NULL,
        .send_depth = at_least_one(cap->max_send_wr),
        .receive_depth = at_least_one(has_receive_queue ? cap->max_recv_wr : 0),
        .send_pieces = at_least_one(cap->max_send_sge),
        .receive_pieces = at_least_one(has_receive_queue ? cap->max_recv_sge : 0),
        .inline_bytes = cap->max_inline_data,
        .access = is_efa() ? EFA_ACCESS : 0, /* its queue pairs have no rights of their own to lack */
        .leaves_completions = 1,             /* see qp_release() */
        .fails_as_card = 1,
        .context = qp,
        .device = object_of(qp)->context->device,
        .message_bytes = longest_message(verbs),
        .features = features,
    };
    struct via_qp **native = &object_of(qp)->native.qp;
    int result = via_qp_create(object_of(verbs->pd)->native.domain, &options, native);
    /* No query gives the most inline bytes, so programs try. */
    if (result && options.inline_bytes > object_of(qp)->context->nic->info.limits.inline_bytes)
        failure_take(result);
    if (result)
        return result;

    /* Neither call can fail on a queue pair that was just made. */
    struct via_qp_info info;
    via_qp_modify(*native, &(struct via_qp_attr){.state = VIA_QP_RESET}, VIA_QP_STATE);
    via_qp_query(*native, &info);
    verbs->qp_num = info.number;
    qp->attr.cap = qp->granted = (struct ibv_qp_cap){
        .max_send_wr = options.send_depth,
        .max_recv_wr = has_receive_queue ? options.receive_depth : 0,
        .max_send_sge = options.send_pieces,
        .max_recv_sge = has_receive_queue ? options.receive_pieces : 0,
        .max_inline_data = info.options.inline_bytes,
    };
    return 0;
}

static struct ibv_qp_cap lesser_cap(const struct ibv_qp_cap *one, const struct ibv_qp_cap *other)
{
    return (struct ibv_qp_cap){.max_send_wr = (uint32_t)least(one->max_send_wr, other->max_send_wr),
                               .max_recv_wr = (uint32_t)least(one->max_recv_wr, other->max_recv_wr),
                               .max_send_sge = (uint32_t)least(one->max_send_sge, other->max_send_sge),
                               .max_recv_sge = (uint32_t)least(one->max_recv_sge, other->max_recv_sge),
                               .max_inline_data = (uint32_t)least(one->max_inline_data, other->max_inline_data)};
}

struct ibv_qp *qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *init, uint64_t features)
{
    int result = check_features(init);
    if (result)
        return verbs_null_in("ibv_create_qp", result);
    if (init->qp_type == IBV_QPT_XRC_RECV)
        return xrc_create_target(context, init);
    if (!has_good_handles(context, init) || limit_check_qp(init))
        return verbs_null_in("ibv_create_qp", -EINVAL);
    struct qp *qp = qp_new(context, init);
    if (!qp)
        return NULL;
    object_use(qp, init->pd);
    object_use(qp, qp->verbs.send_cq);
    object_use(qp, qp->verbs.recv_cq);
    object_use(qp, qp->verbs.srq);
    const struct ibv_qp_cap given = is_efa() ? efa_round_up(init->cap) : init->cap;
    result = create_native(qp, &given, features);
    if (!result && init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
        result = wr_batch_prepare(qp, init->send_ops_flags);
        if (result)
            via_qp_destroy(object_of(qp)->native.qp);
    }
    if (!result && via_check_is_on()) /* see checked.c */
        qp->attr.cap = lesser_cap(&qp->granted, &init->cap);
    if (!result)
        init->cap = qp->attr.cap;
    return object_finish(qp, result);
}

struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
    if (init->qp_type == IBV_QPT_DRIVER || (init->qp_type != IBV_QPT_UD && efa_lacks("queue pair but UD and SRD")))
        return verbs_null_in("ibv_create_qp", -EOPNOTSUPP);
    return qp_create(context, init, 0);
}

struct ibv_qp_init_attr_ex qp_extend_init(struct ibv_pd *pd, const struct ibv_qp_init_attr *plain)
{
    struct ibv_qp_init_attr_ex init = {.pd = pd};
    memcpy(&init, plain, offsetof(struct ibv_qp_init_attr_ex, comp_mask)); /* the two start alike */
    init.comp_mask = IBV_QP_INIT_ATTR_PD;
    return init;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    if (!object_is(pd, OBJECT_PD, NULL))
        return verbs_null(-EINVAL);
    struct ibv_qp_init_attr_ex init = qp_extend_init(pd, qp_init_attr);
    struct ibv_qp *qp = create_qp_ex(pd->context, &init);
    qp_init_attr->cap = init.cap;
    return qp;
}

int qp_release(struct qp *qp)
{
    if (object_of(qp)->context->nic->inherited)
        return refuse_inherited();
    bool was_of_id = bridge_hooks()->destroying && bridge_hooks()->destroying(&qp->verbs);
    if (qp->xrcd) {
        xrc_release_handle(qp);
        return 0;
    }
    /* On ConnectX, completions go with their queue pair, and programs free what those point to. But our disconnection
     * can come right behind the last message, and libfabric destroys the id's queue pair before it polls for that. */
    if (!was_of_id)
        via_qp_modify(object_of(qp)->native.qp, &(struct via_qp_attr){.state = VIA_QP_RESET}, VIA_QP_STATE);
    int result = via_qp_destroy(object_of(qp)->native.qp);
    if (!result && qp->batch.buffer.bytes) {
        lock_fini(&qp->batch.lock);
        buffer_free(qp->batch.buffer);
    }
    return result;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    return object_destroy(qp, OBJECT_QP);
}
