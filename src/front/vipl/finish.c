/* The hot path, second half: completions become descriptors' statuses, and the program takes those back. */
#include "front.h"

enum { BATCH = 32 };

static COLD void overflow(struct cq *cq)
{
    if (!cq->has_overflowed)
        report(cq->nic, (VIP_ERROR_DESCRIPTOR){.CQHandle = cq->handle,
                                               .ResourceCode = VIP_RESOURCE_CQ,
                                               .ErrorCode = VIP_ERROR_VI_OVERRUN});
    cq->has_overflowed = true;
}

/* Words for descriptors of one region. The NIC stores them, since the program may have unmapped those. */
struct stores {
    VIP_MEM_HANDLE key;
    int count;
    struct via_word words[2 * BATCH];
    struct queue *queues[2 * BATCH];
};

/* `address` is of a word that could not be stored. */
static COLD void report_lost_descriptor(struct queue *queue, const void *address)
{
    for (uint32_t position = queue->head; position != queue->done; position++) {
        struct posted *posted = posted_at(queue, position);

        if (address != &posted->descriptor->CS.Length)
            continue;
        posted->status |= VIP_STATUS_PROTECTION_ERROR;
        report(queue->vi->nic, (VIP_ERROR_DESCRIPTOR){.ViHandle = queue->vi->handle,
                                                      .DescriptorPtr = posted->descriptor,
                                                      .OpCode = posted->status & VIP_STATUS_OP_MASK,
                                                      .ResourceCode = VIP_RESOURCE_DESCRIPTOR,
                                                      .ErrorCode = VIP_ERROR_COMP_PROT});
    }
}

ALWAYS_INLINE void store_all(const struct nic *nic, struct stores *stores)
{
    const struct region *region = stores->count ? region_find(nic, stores->key) : NULL;

    for (int done = 0, count = stores->count; done < count;) {
        int stored = region ? via_region_store(region->native, stores->words + done, count - done) : 0;

        if (UNLIKELY(stored <= 0))
            report_lost_descriptor(stores->queues[done], stores->words[done].address);
        done += stored > 0 ? stored : 1;
    }
    stores->count = 0;
}

/* Two members that share a word. */
ALWAYS_INLINE void add_pair(struct stores *stores, struct queue *queue, VIP_UINT32 *first, uint32_t one, uint32_t other)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first is the low half");
    stores->words[stores->count] = (struct via_word){first, one | (uint64_t)other << 32};
    stores->queues[stores->count++] = queue;
}

/* Finishes the oldest descriptor that is not, once store_all() has followed. `arrival` is for a receive that succeeded,
 * and else NULL. */
ALWAYS_INLINE void finish(struct cq *cq, struct queue *queue, uint32_t status, const struct via_completion *arrival,
                          struct stores *stores)
{
    struct posted *posted = posted_at(queue, queue->done);
    VIP_CONTROL_SEGMENT *control = &posted->descriptor->CS;

    if (UNLIKELY(posted->key != stores->key && stores->count))
        store_all(cq->nic, stores);
    stores->key = posted->key;
    queue->done++;
    status |= posted->status | VIP_STATUS_DONE;
    if (arrival && arrival->flags & VIA_IMMEDIATE) {
        status |= VIP_STATUS_IMMEDIATE | (arrival->op == VIA_OP_RECEIVE_WRITE ? VIP_STATUS_OP_REMOTE_RDMA_WRITE : 0);
        add_pair(stores, queue, &control->Reserved, 0, arrival->immediate);
    }
    posted->status = status;
    add_pair(stores, queue, &control->Length, arrival ? arrival->length : posted->length, status);
    if (!cq->entries)
        return;
    if (UNLIKELY(cq->tail - cq->head > cq->mask))
        overflow(cq);
    else
        cq->entries[cq->tail++ & cq->mask] = queue;
}

static COLD void fail(struct queue *queue, uint32_t status)
{
    struct stores stores = {0};

    finish(queue->cq, queue, status, NULL, &stores);
    store_all(queue->cq->nic, &stores);
}

void queue_finish_faulty(struct queue *queue)
{
    struct vi *vi = queue->vi;

    while (queue->faulty && posted_at(queue, queue->done)->status & VIP_STATUS_ERROR_MASK) {
        if (vi->state == VIP_STATE_CONNECTED && vi_is_reliable(vi) &&
            !(posted_at(queue, queue->done)->status & VIP_STATUS_DESC_FLUSHED_ERROR))
            vi_break(vi, vi->qp);
        queue->faulty--;
        fail(queue, 0);
        cq_wake(queue->cq);
    }
}

void queue_flush(struct queue *queue)
{
    for (queue_finish_faulty(queue); queue->done != queue->tail; queue_finish_faulty(queue))
        fail(queue, VIP_STATUS_DESC_FLUSHED_ERROR);
    cq_wake(queue->cq);
}

static uint32_t status_of(const struct via_completion *completion)
{
    switch (completion->status) {
    case VIA_STATUS_FLUSHED:
        return VIP_STATUS_DESC_FLUSHED_ERROR;
    case VIA_STATUS_LOCAL_LENGTH:
        return VIP_STATUS_LENGTH_ERROR;
    case VIA_STATUS_LOCAL_PROTECTION:
        return VIP_STATUS_PROTECTION_ERROR;
    case VIA_STATUS_LOCAL_ACCESS:
    case VIA_STATUS_REMOTE_ACCESS:
        return VIP_STATUS_RDMA_PROT_ERROR;
    case VIA_STATUS_REMOTE_INVALID_REQUEST:
        return completion->op == VIA_OP_SEND ? VIP_STATUS_REMOTE_DESC_ERROR : VIP_STATUS_RDMA_PROT_ERROR;
    case VIA_STATUS_REMOTE_OPERATION:
    case VIA_STATUS_RNR_RETRY_EXCEEDED:
        return VIP_STATUS_REMOTE_DESC_ERROR;
    default:
        return VIP_STATUS_TRANSPORT_ERROR;
    }
}

static COLD void take_failure(struct queue *queue, const struct via_completion *completion)
{
    struct vi *vi = queue->vi;

    /* Its receives will be posted again. */
    if (vi->state == VIP_STATE_CONNECT_PENDING && vi_is_mismatched(vi, vi->qp))
        return;
    fail(queue, status_of(completion));
}

/* Each work queue's completions come in order, so all that one has to name is its queue. */
__attribute__((noinline)) void cq_collect(struct cq *cq)
{
    struct via_completion batch[BATCH];
    struct stores stores;
    int count;

    stores.key = 0;
    stores.count = 0;
    do {
        count = via_cq_poll(cq->native, batch, BATCH);
        for (const struct via_completion *completion = batch; completion < batch + (count > 0 ? count : 0);
             completion++) {
            struct queue *queue = (struct queue *)(uintptr_t)completion->id;

            if (!UNLIKELY(completion->status) && queue->is_receive)
                finish(cq, queue, 0, completion, &stores);
            else if (!UNLIKELY(completion->status))
                finish(cq, queue, 0, NULL, &stores);
            if (!UNLIKELY(completion->status || queue->faulty))
                continue;
            store_all(cq->nic, &stores);
            if (completion->status)
                take_failure(queue, completion);
            queue_finish_faulty(queue);
        }
        store_all(cq->nic, &stores);
    } while (UNLIKELY(count == BATCH));
}

ALWAYS_INLINE VIP_RETURN take_descriptor(struct queue *queue, VIP_DESCRIPTOR **descriptor)
{
    if (queue->head == queue->done) {
        *descriptor = NULL;
        if (queue->head == queue->tail)
            return VIP_DESCRIPTOR_ERROR;
        cq_collect(queue->cq);
        if (queue->head == queue->done)
            return VIP_NOT_DONE;
    }

    const struct posted *posted = posted_at(queue, queue->head++);
    queue->cq->outstanding--;
    *descriptor = posted->descriptor;
    return posted->status & VIP_STATUS_ERROR_MASK ? VIP_DESCRIPTOR_ERROR : VIP_SUCCESS;
}

VIP_RETURN queue_take(struct queue *queue, VIP_DESCRIPTOR **descriptor)
{
    return take_descriptor(queue, descriptor);
}

ALWAYS_INLINE VIP_RETURN take_entry(struct cq *cq, VIP_VI_HANDLE *vi, VIP_BOOLEAN *is_receive)
{
    if (cq->head == cq->tail) {
        cq_collect(cq);
        if (cq->head == cq->tail)
            return VIP_NOT_DONE;
    }

    const struct queue *queue = cq->entries[cq->head++ & cq->mask];
    *vi = queue->vi->handle;
    *is_receive = queue->is_receive;
    return VIP_SUCCESS;
}

VIP_RETURN cq_take(struct cq *cq, VIP_VI_HANDLE *vi, VIP_BOOLEAN *is_receive)
{
    return take_entry(cq, vi, is_receive);
}

VIP_RETURN VipSendDone(VIP_VI_HANDLE handle, VIP_DESCRIPTOR **descriptor)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, descriptor ? take_descriptor(&vi->sends, descriptor) : refuse_null())
              : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipRecvDone(VIP_VI_HANDLE handle, VIP_DESCRIPTOR **descriptor)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, descriptor ? take_descriptor(&vi->receives, descriptor) : refuse_null())
              : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipCQDone(VIP_CQ_HANDLE handle, VIP_VI_HANDLE *vi, VIP_BOOLEAN *is_receive)
{
    struct cq *cq = enter(handle, KIND_CQ, __func__);

    return cq ? leave(handle, vi && is_receive ? take_entry(cq, vi, is_receive) : refuse_null())
              : VIP_INVALID_PARAMETER;
}
