/* Completion queues. Each grows to have room for all the descriptors on its work queues, so it can overflow only if the
 * program takes those back and leaves their entries. */
#include "front.h"

enum { FIRST_DEPTH = 64 };

static VIP_RETURN resize_entries(struct cq *cq, uint32_t wanted)
{
    uint32_t count = cq->tail - cq->head, room = cq->depth;

    while (room < wanted)
        room *= 2;

    struct queue **entries = reallocarray(NULL, room, sizeof(struct queue *));
    if (!entries)
        return refuse_memory();
    for (uint32_t i = 0; cq->entries && i < count; i++)
        entries[i] = cq->entries[(cq->head + i) & cq->mask];
    free(cq->entries);
    cq->entries = entries;
    cq->head = 0;
    cq->tail = count;
    cq->mask = room - 1;
    cq->has_overflowed = false;
    return VIP_SUCCESS;
}

VIP_RETURN cq_grow(struct cq *cq)
{
    uint32_t depth = 2 * cq->depth;
    VIP_RETURN result = cq->entries && cq->mask < depth - 1 ? resize_entries(cq, depth) : VIP_SUCCESS;

    if (result || result_of(via_cq_resize(cq->native, depth)))
        return VIP_ERROR_RESOURCE;
    cq->depth = depth;
    return VIP_SUCCESS;
}

void cq_forget(struct cq *cq, const struct vi *vi)
{
    uint32_t kept = cq->head;

    for (uint32_t i = cq->head; i != cq->tail; i++)
        if (cq->entries[i & cq->mask]->vi != vi)
            cq->entries[kept++ & cq->mask] = cq->entries[i & cq->mask];
    cq->tail = kept;
}

void cq_free(struct cq *cq)
{
    for (struct notify_requests *requests = cq->requests; requests < cq->requests + 2; requests++) {
        for (struct notify_request *request = STAILQ_FIRST(requests), *next; request; request = next) {
            next = STAILQ_NEXT(request, entry);
            free(request);
        }
    }
    free(cq->entries);
    free(cq);
}

void cq_destroy(struct cq *cq)
{
    if (cq->native)
        via_cq_destroy(cq->native);
    if (cq->handle)
        handle_remove(cq->nic, cq->handle);
    if (cq->is_ready)
        TAILQ_REMOVE(&cq->nic->ready, cq, ready_entry);
    nic_wake_sleepers(cq->nic);
    cq_free(cq);
}

VIP_RETURN cq_create(struct nic *nic, uint32_t entries, struct cq **result)
{
    struct cq *cq = calloc(1, sizeof *cq);

    if (!cq)
        return refuse_memory();
    cq->nic = nic;
    cq->depth = FIRST_DEPTH;
    STAILQ_INIT(&cq->requests[0]);
    STAILQ_INIT(&cq->requests[1]);

    struct via_cq_options options = {.depth = cq->depth, .notifier = nic->notifier, .context = cq};
    VIP_RETURN outcome = result_of(via_cq_create(nic->native, &options, &cq->native));
    if (!outcome && entries)
        outcome = (cq->handle = handle_add(nic, KIND_CQ, cq)) ? resize_entries(cq, entries) : refuse_memory();
    if (outcome) {
        cq_destroy(cq);
        return outcome;
    }
    cq_wake(cq);
    *result = cq;
    return VIP_SUCCESS;
}

static VIP_RETURN check_entries(const struct nic *nic, VIP_ULONG entries)
{
    if (entries && entries <= nic->info->limits.cq_depth)
        return fault_in(current_call);
    return REFUSE(entries ? VIP_ERROR_RESOURCE : VIP_INVALID_PARAMETER,
                  "a completion queue holds 1 to %u entries, not %lu", nic->info->limits.cq_depth, entries);
}

static VIP_RETURN create(struct nic *nic, VIP_ULONG entries, VIP_CQ_HANDLE *handle)
{
    VIP_RETURN result = handle ? check_entries(nic, entries) : refuse_null();
    struct cq *cq = NULL;

    if (result)
        return result;
    if (nic->counts[KIND_CQ] == OBJECTS_MAX)
        return REFUSE(VIP_ERROR_RESOURCE, "the NIC has %d completion queues, its limit", OBJECTS_MAX);
    result = cq_create(nic, (uint32_t)entries, &cq);
    if (cq)
        *handle = cq->handle;
    return result;
}

VIP_RETURN VipCreateCQ(VIP_NIC_HANDLE nic_handle, VIP_ULONG entries, VIP_CQ_HANDLE *handle)
{
    struct nic *nic = enter(nic_handle, KIND_NIC, __func__);

    return nic ? leave(nic_handle, create(nic, entries, handle)) : VIP_INVALID_PARAMETER;
}

static VIP_RETURN resize(struct cq *cq, VIP_ULONG entries)
{
    VIP_RETURN result = check_entries(cq->nic, entries);

    if (result)
        return result;
    cq_collect(cq);
    if (cq->tail - cq->head > entries)
        return REFUSE(VIP_ERROR_RESOURCE, "%u entries are waiting, more than %lu", cq->tail - cq->head, entries);
    return resize_entries(cq, (uint32_t)entries);
}

VIP_RETURN VipResizeCQ(VIP_CQ_HANDLE handle, VIP_ULONG entries)
{
    struct cq *cq = enter(handle, KIND_CQ, __func__);

    return cq ? leave(handle, resize(cq, entries)) : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipDestroyCQ(VIP_CQ_HANDLE handle)
{
    struct cq *cq = enter(handle, KIND_CQ, __func__);

    if (!cq)
        return VIP_INVALID_PARAMETER;
    if (cq->users)
        return leave(handle, REFUSE(VIP_ERROR_RESOURCE, "%u work queues are still tied to it", cq->users));
    cq_destroy(cq);
    return leave(handle, VIP_SUCCESS);
}
