/* Making and destroying queue pairs. qp_attr.c moves them through their states. */
#include "front.h"

static int check_init_attr(const struct ibv_pd *pd, const struct ibv_qp_init_attr *init)
{
    if (init->qp_type != IBV_QPT_RC)
        return -EOPNOTSUPP;
    if (!init->send_cq || init->send_cq->context != pd->context)
        return -EINVAL;
    if (!init->recv_cq || init->recv_cq->context != pd->context)
        return -EINVAL;
    return init->srq && init->srq->context != pd->context ? -EINVAL : 0;
}

static int create_native(struct qp *qp, const struct ibv_qp_cap *cap)
{
    struct ibv_qp *verbs = &qp->verbs;
    struct via_qp_options options = {
        .send_cq = object_of(verbs->send_cq)->native.cq,
        .receive_cq = object_of(verbs->recv_cq)->native.cq,
        .send_depth = at_least_one(cap->max_send_wr),
        .send_pieces = at_least_one(cap->max_send_sge),
        .inline_bytes = cap->max_inline_data,
        .context = qp,
    };
    if (verbs->srq) {
        options.srq = object_of(verbs->srq)->native.srq;
    } else {
        options.receive_depth = at_least_one(cap->max_recv_wr);
        options.receive_pieces = at_least_one(cap->max_recv_sge);
    }
    struct via_qp **native = &object_of(qp)->native.qp;
    int result = via_qp_create(object_of(verbs->pd)->native.domain, &options, native);
    if (result)
        return result;

    /* Neither call can fail on a queue pair that was just made. */
    struct via_qp_info info;
    via_qp_modify(*native, &(struct via_qp_attr){.state = VIA_QP_RESET}, VIA_QP_STATE);
    via_qp_query(*native, &info);
    verbs->qp_num = info.number;
    qp->attr.cap = (struct ibv_qp_cap){
        .max_send_wr = options.send_depth,
        .max_recv_wr = options.receive_depth,
        .max_send_sge = options.send_pieces,
        .max_recv_sge = options.receive_pieces,
        .max_inline_data = info.options.inline_bytes,
    };
    return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    int result = check_init_attr(pd, qp_init_attr);
    if (result)
        return verbs_null(result);
    struct qp *qp = object_new(pd->context, OBJECT_QP, sizeof *qp);
    if (!qp)
        return NULL;
    qp->verbs = (struct ibv_qp){
        .context = pd->context,
        .qp_context = qp_init_attr->qp_context,
        .pd = pd,
        .send_cq = qp_init_attr->send_cq,
        .recv_cq = qp_init_attr->recv_cq,
        .srq = qp_init_attr->srq,
        .state = IBV_QPS_RESET,
        .qp_type = qp_init_attr->qp_type,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    qp->signal_all = qp_init_attr->sq_sig_all;
    result = create_native(qp, &qp_init_attr->cap);
    if (!result)
        qp_init_attr->cap = qp->attr.cap;
    return object_finish(qp, result);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    if (context_of(qp->context)->nic->inherited)
        return verbs_error(-ENODEV);
    if (bridge_hooks()->destroying)
        bridge_hooks()->destroying(qp);
    qp_set_explained((struct qp *)qp, true); /* keeps qp_explain() off the native queue pair from now on */
    return object_destroy(qp);
}

void qp_set_explained(struct qp *qp, bool explained)
{
    struct context *context = object_of(qp)->context;
    int cancel_state = context_lock(context);
    qp->explained = explained;
    context_unlock(context, cancel_state);
}

/* Prints under the lock, so that whichever thread comes second returns only once the line is out. */
void qp_explain(struct context *context, struct via_qp *native)
{
    int cancel_state = context_lock(context);
    struct qp *qp = object_find(context, OBJECT_QP, native);
    struct via_qp_info info;
    if (qp && !qp->explained && !via_qp_query(native, &info) && info.reason) {
        qp->explained = true;
        explain("queue pair 0x%06x failed: %s", info.number, info.reason);
    }
    context_unlock(context, cancel_state);
}
