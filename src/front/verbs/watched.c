/* The fast path's calls, as a context has them while faults are being injected, or the checker is on. */
#include "front.h"

/* The checker keeps destroyed handles for a while, so that this can tell. */
static int admit(const char *call, struct ibv_qp *qp)
{
    return object_is(qp, OBJECT_QP, NULL) ? verbs_fault(call) : verbs_error_in(call, -EINVAL);
}

static int watched_post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **refused)
{
    int error = admit("ibv_post_send", qp);
    if (!error && via_check_is_on())
        checked_sends((struct qp *)qp, list);
    if (!error)
        return post_send(qp, list, refused);
    *refused = list;
    return error;
}

static int watched_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    int error = admit("ibv_post_recv", qp);
    if (!error && via_check_is_on())
        checked_receives((struct qp *)qp, list);
    if (!error)
        return post_recv(qp, list, refused);
    *refused = list;
    return error;
}

static int watched_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    int error = verbs_fault("ibv_post_srq_recv");
    if (!error)
        return post_srq_recv(srq, list, refused);
    *refused = list;
    return error;
}

static int watched_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
    int error = object_is(cq, OBJECT_CQ, NULL) ? verbs_fault("ibv_poll_cq") : verbs_error_in("ibv_poll_cq", -EINVAL);
    int taken = error ? -error : poll_cq(cq, count, completions);
    if (taken > 0)
        atomic_store_explicit(&((struct cq *)cq)->polls, ((struct cq *)cq)->polls + 1, memory_order_relaxed);
    return taken;
}

static int watched_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    int error = verbs_fault("ibv_req_notify_cq");
    return error ? error : req_notify_cq(cq, solicited_only);
}

int verbs_fault(const char *call)
{
    return verbs_error_in(call, via_fault_call(call));
}

int faulty_check_device(struct ibv_context *context, const char *call)
{
    struct via_device_info info;
    int result = via_fault_call(call);
    if (result || !via_fault_is_on() || bridge_describe(context, &info) || !info.has_failed)
        return result;
    return via_fail(-EIO, "the device has failed, by an injected fault");
}

void watched_prepare(struct ibv_context_ops *ops)
{
    if (via_fault_is_on() || via_check_is_on()) {
        ops->post_send = watched_post_send;
        ops->post_recv = watched_post_recv;
        ops->poll_cq = watched_poll_cq;
    }
    if (!via_fault_is_on())
        return;
    ops->post_srq_recv = watched_post_srq_recv;
    ops->req_notify_cq = watched_req_notify_cq;
}

bool is_faulty(const struct ibv_context *context)
{
    return context->ops.req_notify_cq == watched_req_notify_cq;
}
