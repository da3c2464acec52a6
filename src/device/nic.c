#include "nic.h"

#include <stdlib.h>

#include "base/clock.h"
#include "host.h"
#include "qp.h"

enum { NAP_NS = 50000 };

/* The NIC whose call has held off this thread's cancellation. Its fabric may call another NIC meanwhile. */
static _Thread_local const struct via_nic *holds_off_cancellation;

int nic_init(struct via_nic *nic, const struct nic_ops *ops)
{
    nic->ops = ops;
    nic->has_address = host_has_address;
    nic->interfaces_fd = -1;
    nic->port_count = 1;
    nic->qp_index_bits = QP_INDEX_BITS;
    events_init(&nic->events);
    nic->info.limits = (struct via_limits){.qps = QP_INDEXES,
                                           .cqs = OBJECTS_MAX,
                                           .srqs = OBJECTS_MAX,
                                           .domains = OBJECTS_MAX,
                                           .regions = OBJECTS_MAX,
                                           .windows = OBJECTS_MAX,
                                           .queue_depth = QUEUE_DEPTH_MAX,
                                           .cq_depth = CQ_DEPTH_MAX,
                                           .pieces = PIECES_MAX,
                                           .inline_bytes = INLINE_BYTES_MAX,
                                           .message_bytes = MESSAGE_BYTES_MAX,
                                           .datagram_bytes = DATAGRAM_BYTES,
                                           .nics_per_host = LINK_NICS_MAX};
    nic->qps = calloc(QP_INDEXES, sizeof(struct via_qp *));
    return nic->qps ? mkey_table_init(&nic->mkeys) : -ENOMEM;
}

void nic_become_efa(struct via_nic *nic)
{
    nic->is_efa = nic->host->has_jumbo_packets = true;
    nic->qp_index_bits = EFA_INDEX_BITS;
    nic->info.limits.qps = 1 << EFA_INDEX_BITS;
    nic->info.limits.nics_per_host = EFA_NICS_MAX;
    nic->info.limits.datagram_bytes = EFA_DATAGRAM_BYTES;
}

void nic_clear(struct via_nic *nic)
{
    nic->events.callback = NULL;
    nic->closing = true;
    events_fini(nic);
    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++)
        for (struct object *object = LIST_FIRST(&nic->objects[kind]), *next; object; object = next) {
            next = LIST_NEXT(object, entry);
            object_free(object);
        }
    ASSERT(!nic->mkeys.count);
}

void nic_fini(struct via_nic *nic)
{
    ports_close(nic);
    free(nic->mkeys.mkeys);
    free(nic->qps);
    address_table_fini(&nic->addresses);
}

uint32_t nic_random(struct via_nic *nic)
{
    if (!nic->randoms_left) {
        nic->host->random(nic->host, nic->randoms, sizeof nic->randoms);
        nic->randoms_left = sizeof nic->randoms / sizeof *nic->randoms;
    }
    return nic->randoms[--nic->randoms_left];
}

void nic_end_zero_copy(struct via_nic *nic)
{
    if (nic->network && nic->network->ops->copy_out_all)
        nic->network->ops->copy_out_all(nic->network);
}

/* Only calls that lack the bias test `is_defunct`, so no thread may get it again. */
void nic_make_defunct(struct via_nic *nic)
{
    nic->is_defunct = true;
    for (struct engine *engine = nic->engine; engine; engine = engine->next)
        engine->lock.may_bias = false;
}

int nic_admit(struct engine *engine)
{
    struct via_nic *nic = engine->nic;

    if (!nic->is_defunct) {
        if (engine->is_idle)
            nic->ops->resume(nic);
        return 0;
    }
    lock_release(&engine->lock);
    return via_fail(-ENODEV, nic->forked ? "this NIC belongs to the parent process; after fork(), open another"
                                         : "the program has closed this NIC's descriptors; open another");
}

void nic_lock_others(struct via_nic *nic)
{
    DEBUG_ASSERT(lock_is_held(&nic->engine->lock));
    if (nic->lock_depth++)
        return;
    for (struct engine *engine = nic->engine->next; engine; engine = engine->next)
        lock_acquire_briefly(&engine->lock);
}

void nic_unlock_others(struct via_nic *nic)
{
    ASSERT(nic->lock_depth);
    if (--nic->lock_depth)
        return;
    for (struct engine *engine = nic->engine->next; engine; engine = engine->next)
        lock_release(&engine->lock);
}

int nic_enter_as(struct via_nic *nic, const char *call)
{
    if (nic_lock(nic))
        return -ENODEV;

    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (cancel_state == PTHREAD_CANCEL_ENABLE)
        holds_off_cancellation = nic;
    nic_lock_others(nic);
    for (struct engine *engine = nic->engine; engine; engine = engine->next)
        engine->ops->flush(engine);

    int error = taps_ask_call(nic, call);
    return error ? nic_leave(nic, error) : 0;
}

int nic_leave(struct via_nic *nic, int result)
{
    nic_unlock_others(nic);
    lock_release(&nic->engine->lock);
    if (holds_off_cancellation == nic) {
        holds_off_cancellation = NULL;
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    }
    return result;
}

unsigned nic_unlock(struct via_nic *nic)
{
    unsigned depth = nic->lock_depth;

    if (depth) {
        nic->lock_depth = 1;
        nic_unlock_others(nic);
    }
    lock_release(&nic->engine->lock);
    return depth;
}

void nic_relock(struct via_nic *nic, unsigned depth)
{
    lock_acquire(&nic->engine->lock);
    if (depth)
        nic_lock_others(nic);
    nic->lock_depth = depth;
}

void nic_nap(struct via_nic *nic)
{
    nic->nappers++;

    unsigned depth = nic_unlock(nic);
    nap_ns(NAP_NS);
    nic_relock(nic, depth);
    nic->nappers--;
}
