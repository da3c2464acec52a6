/* Handlers for descriptors and entries. The first of them starts a thread, which serves the queues that are ready. */
#include "front.h"

static void set_ready(struct cq *cq, bool is_ready)
{
    if (cq->is_ready)
        TAILQ_REMOVE(&cq->nic->ready, cq, ready_entry);
    cq->is_ready = is_ready;
    if (is_ready)
        TAILQ_INSERT_TAIL(&cq->nic->ready, cq, ready_entry);
}

void cq_wake(struct cq *cq)
{
    if (!cq->is_ready && (cq->nic->is_eager || !STAILQ_EMPTY(&cq->requests[0]) || !STAILQ_EMPTY(&cq->requests[1])))
        set_ready(cq, true);
    nic_wake_sleepers(cq->nic);
}

/* Runs the oldest of these handlers, if it is due. `cq` may be gone afterwards. */
static bool serve(struct cq *cq, struct notify_requests *requests)
{
    struct notify_request *request = STAILQ_FIRST(requests);
    struct nic *nic = cq->nic;
    VIP_DESCRIPTOR *descriptor = NULL;
    VIP_VI_HANDLE vi = NULL;
    VIP_BOOLEAN is_receive = VIP_FALSE;

    if (!request)
        return false;
    if (request->queue)
        queue_take(request->queue, &descriptor);
    else
        cq_take(cq, &vi, &is_receive);
    if (descriptor)
        vi = request->queue->vi->handle;
    if (!vi)
        return false;
    STAILQ_REMOVE_HEAD(requests, entry);
    lock_release(&nic->lock);
    if (descriptor)
        request->on_descriptor(request->context, nic->handle, vi, descriptor);
    else
        request->on_entry(request->context, nic->handle, vi, is_receive);
    free(request);
    lock_acquire_briefly(&nic->lock);
    return true;
}

static void *notify(void *argument)
{
    struct nic *nic = argument;

    lock_acquire_briefly(&nic->lock);
    for (unsigned turn = 0; !nic->is_closing; turn++) {
        if (!nic->has_leader)
            nic_take_notifications(nic);

        struct cq *cq = TAILQ_FIRST(&nic->ready);
        if (!cq) {
            nic_sleep(nic, WAIT_NEVER);
            continue;
        }
        set_ready(cq, true); /* last in line */
        via_cq_arm(cq->native, VIA_ARM_ANY);
        if (nic->is_eager)
            cq_collect(cq);
        if (!serve(cq, &cq->requests[turn % 2]) && !serve(cq, &cq->requests[!(turn % 2)]))
            set_ready(cq, false);
    }
    lock_release(&nic->lock);
    return NULL;
}

VIP_RETURN notifying_start(struct nic *nic)
{
    if (!nic->is_notifying && thread_spawn(&nic->notifying_thread, notify, nic))
        return refuse_thread();
    nic->is_notifying = true;
    return VIP_SUCCESS;
}

static VIP_RETURN add_handler(struct cq *cq, struct notify_request wanted)
{
    if (!wanted.on_descriptor && !wanted.on_entry)
        return refuse_null();
    if (notifying_start(cq->nic))
        return VIP_ERROR_RESOURCE;

    struct notify_request *request = malloc(sizeof *request);
    if (!request)
        return refuse_memory();
    *request = wanted;
    STAILQ_INSERT_TAIL(&cq->requests[wanted.queue && wanted.queue->is_receive], request, entry);
    cq_wake(cq);
    return VIP_SUCCESS;
}

VIP_RETURN check_untied(const struct queue *queue)
{
    if (!queue->cq->entries)
        return VIP_SUCCESS;
    return REFUSE(VIP_ERROR_RESOURCE, "the work queue is tied to a completion queue, so wait on that");
}

static VIP_RETURN watch_queue(struct queue *queue, VIP_PVOID context, VIP_VI_CALLBACK handler)
{
    VIP_RETURN result = check_untied(queue);

    return result ? result : add_handler(queue->cq, (struct notify_request){queue, handler, .context = context});
}

VIP_RETURN VipSendNotify(VIP_VI_HANDLE handle, VIP_PVOID context, VIP_VI_CALLBACK handler)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, watch_queue(&vi->sends, context, handler)) : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipRecvNotify(VIP_VI_HANDLE handle, VIP_PVOID context, VIP_VI_CALLBACK handler)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, watch_queue(&vi->receives, context, handler)) : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipCQNotify(VIP_CQ_HANDLE handle, VIP_PVOID context, VIP_CQ_CALLBACK handler)
{
    struct cq *cq = enter(handle, KIND_CQ, __func__);

    return cq ? leave(handle, add_handler(cq, (struct notify_request){.on_entry = handler, .context = context}))
              : VIP_INVALID_PARAMETER;
}
