/* The fast path's calls, as a context has them while faults are being injected, or the checker is on. */
#include "front.h"

/* The checker keeps destroyed handles for a while, so that this can tell. */
int instrumented_admit(const char *call, const void *handle, enum object_kind kind)
{
    return object_is(handle, kind, NULL) ? verbs_fault(call) : verbs_error_in(call, -EINVAL);
}

static int instrumented_post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **refused)
{
    int error = instrumented_admit("ibv_post_send", qp, OBJECT_QP);
    if (!error && via_check_is_on())
        checked_sends((struct qp *)qp, list);
    if (!error)
        return post_send(qp, list, refused);
    *refused = list;
    return error;
}

static int instrumented_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    int error = instrumented_admit("ibv_post_recv", qp, OBJECT_QP);
    if (!error && via_check_is_on())
        checked_receives((struct qp *)qp, list);
    if (!error)
        return post_recv(qp, list, refused);
    *refused = list;
    return error;
}

static int instrumented_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    int error = instrumented_admit("ibv_post_srq_recv", srq, OBJECT_SRQ);
    if (!error)
        return post_srq_recv(srq, list, refused);
    *refused = list;
    return error;
}

static int instrumented_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
    int error = instrumented_admit("ibv_poll_cq", cq, OBJECT_CQ);
    int taken = error ? -error : poll_cq(cq, count, completions);
    if (taken > 0)
        atomic_store_explicit(&((struct cq *)cq)->polls, ((struct cq *)cq)->polls + 1, memory_order_relaxed);
    return taken;
}

static int instrumented_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    int error = instrumented_admit("ibv_req_notify_cq", cq, OBJECT_CQ);
    return error ? error : req_notify_cq(cq, solicited_only);
}

int verbs_fault(const char *call)
{
    return verbs_error_in(call, via_fault_call(call));
}

int fault_check_device(struct ibv_context *context, const char *call)
{
    struct via_device_info info;
    int result = via_fault_call(call);
    if (result || !via_fault_is_on() || bridge_describe(context, &info) || !info.has_failed)
        return result;
    return via_fail(-EIO, "the device has failed, by an injected fault");
}

void instrument_ops(struct ibv_context_ops *ops)
{
    if (!via_fault_is_on() && !via_check_is_on())
        return;
    ops->post_send = instrumented_post_send;
    ops->post_recv = instrumented_post_recv;
    ops->poll_cq = instrumented_poll_cq;
    ops->post_srq_recv = instrumented_post_srq_recv;
    ops->req_notify_cq = instrumented_req_notify_cq;
}

bool is_instrumented(const struct ibv_context *context)
{
    return context->ops.req_notify_cq == instrumented_req_notify_cq;
}
