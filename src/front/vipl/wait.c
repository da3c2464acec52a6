/* Waiting for a descriptor or an entry: poll for a moment, then sleep. The handle is checked anew at each look, since
 * another thread may destroy its object meanwhile. */
#include "front.h"

enum { SPIN_NS = 100000, LOOKS_PER_CLOCK = 16 };

struct patience {
    VIP_ULONG timeout_ms;
    uint64_t deadline_ns, sleep_ns; /* the second is when polling ends */
    unsigned looks;
    bool is_armed;
};

/* After a look at `cq` that found nothing, whether to look again. Sleeps only if it was armed before that look. */
static bool persist(struct patience *patience, struct cq *cq)
{
    if (!patience->is_armed && patience->looks++ % LOOKS_PER_CLOCK)
        return true;
    if (!patience->sleep_ns) {
        patience->deadline_ns = deadline_after(patience->timeout_ms);
        patience->sleep_ns = now_ns() + SPIN_NS;
        return patience->timeout_ms;
    }

    uint64_t time_ns = now_ns();
    if (time_ns >= patience->deadline_ns)
        return false;
    if (patience->is_armed)
        nic_sleep(cq->nic, patience->deadline_ns);
    patience->is_armed = time_ns >= patience->sleep_ns;
    return true;
}

static void prepare(const struct patience *patience, struct cq *cq)
{
    if (patience->is_armed)
        via_cq_arm(cq->native, VIA_ARM_ANY);
}

static VIP_RETURN await_descriptor(VIP_VI_HANDLE handle, bool is_receive, VIP_ULONG timeout_ms,
                                   VIP_DESCRIPTOR **descriptor, const char *call)
{
    struct patience patience = {.timeout_ms = timeout_ms};

    for (struct vi *vi; (vi = enter(handle, KIND_VI, call)); leave(handle, VIP_NOT_DONE)) {
        struct queue *queue = is_receive ? &vi->receives : &vi->sends;
        VIP_RETURN result = descriptor ? check_untied(queue) : refuse_null();

        if (result)
            return leave(handle, result);
        prepare(&patience, queue->cq);
        result = queue_take(queue, descriptor);
        if (result != VIP_NOT_DONE)
            return leave(handle, result);
        if (!persist(&patience, queue->cq))
            return leave(handle, VIP_TIMEOUT);
    }
    return VIP_INVALID_PARAMETER;
}

VIP_RETURN VipSendWait(VIP_VI_HANDLE handle, VIP_ULONG timeout_ms, VIP_DESCRIPTOR **descriptor)
{
    return await_descriptor(handle, false, timeout_ms, descriptor, __func__);
}

VIP_RETURN VipRecvWait(VIP_VI_HANDLE handle, VIP_ULONG timeout_ms, VIP_DESCRIPTOR **descriptor)
{
    return await_descriptor(handle, true, timeout_ms, descriptor, __func__);
}

VIP_RETURN VipCQWait(VIP_CQ_HANDLE handle, VIP_ULONG timeout_ms, VIP_VI_HANDLE *vi, VIP_BOOLEAN *is_receive)
{
    struct patience patience = {.timeout_ms = timeout_ms};

    for (struct cq *cq; (cq = enter(handle, KIND_CQ, __func__)); leave(handle, VIP_NOT_DONE)) {
        if (!vi || !is_receive)
            return leave(handle, refuse_null());
        prepare(&patience, cq);
        if (cq_take(cq, vi, is_receive) == VIP_SUCCESS)
            return leave(handle, VIP_SUCCESS);
        if (!persist(&patience, cq))
            return leave(handle, VIP_TIMEOUT);
    }
    return VIP_INVALID_PARAMETER;
}
