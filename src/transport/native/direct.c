#include "direct.h"

#include "device/deferral.h"
#include "device/direct_table.h"
#include "device/region.h"

enum {
    SHARED_TURN_BYTES = 64 << 10,
    LONE_TURN_BYTES = 1 << 20, /* with no other queue pair waiting */
    ACCESS_COST_BYTES = 4096,  /* a small access takes about as long as copying this much */
};

void direct_publish_qp(struct native_qp *qp)
{
    struct direct_table *table = qp->base.object.nic->link->direct_table;

    if (!table || !qp->peer)
        return;

    struct direct_qp *entry = &table->qps[qp->base.index];
    bool open = qp_is_connected(&qp->base) && qp->base.options.type == VIA_QP_RELIABLE && peer_is_near(qp->peer) &&
                !qp->base.object.nic->taps;
    atomic_store_explicit(&entry->access, (uint16_t)qp->base.attr.access, memory_order_relaxed);
    atomic_store_explicit(&entry->device, (uint8_t)qp->base.options.device, memory_order_relaxed);
    atomic_store_explicit(&entry->mtu_units, qp->base.mtu_units, memory_order_relaxed);
    atomic_store_explicit(&entry->domain, qp->base.domain_id, memory_order_relaxed);
    atomic_store_explicit(&entry->first_sequence, qp->base.attr.receive_sequence, memory_order_relaxed);
    atomic_store_explicit(&entry->remote_number, open ? qp->base.attr.remote_number : 0, memory_order_release);
}

/* Whether the peer's entries allow the request. Copies them out, since the peer may be changing them. */
static bool is_allowed(const struct native_qp *qp, const struct wqe *wqe, const struct direct_table *table,
                       struct block_name *block)
{
    const struct direct_qp *qp_entry = &table->qps[qp->base.attr.remote_number % QP_INDEXES];
    const struct direct_region *entry = &table->regions[wqe->remote_key % DIRECT_REGIONS];
    struct extent extent = {wqe->remote_address, wqe->remote_key, wqe->length};
    struct mkey mkey;
    enum violation violation;

    if (atomic_load_explicit(&qp_entry->remote_number, memory_order_acquire) != qp->base.number ||
        atomic_load_explicit(&qp_entry->first_sequence, memory_order_relaxed) != qp->base.attr.send_sequence ||
        atomic_load_explicit(&qp_entry->mtu_units, memory_order_relaxed) != qp->base.mtu_units ||
        atomic_load_explicit(&entry->key, memory_order_acquire) != wqe->remote_key)
        return false;
    copy_untrusted(&mkey, &entry->mkey, sizeof mkey);
    copy_untrusted(block, &entry->block, sizeof *block);
    atomic_thread_fence(memory_order_acquire);

    struct qp_rights rights = {qp->base.attr.remote_number,
                               atomic_load_explicit(&qp_entry->domain, memory_order_relaxed),
                               atomic_load_explicit(&qp_entry->access, memory_order_relaxed)};
    return atomic_load_explicit(&entry->key, memory_order_relaxed) == wqe->remote_key &&
           !remote_check(rights, &mkey, wqe->op, &extent, &violation);
}

static bool access_mapped(struct native_qp *qp, const struct wqe *wqe, const struct via_piece *pieces,
                          const struct block_name *block, uint32_t offset, uint32_t length)
{
    struct dma *dma = qp_dma(&qp->base);
    struct link_channel *channel = qp->peer->channel;
    uint64_t start = wqe->remote_address - block->address;
    uint8_t *memory = NULL;

    if (start <= block->length && wqe->length <= block->length - start)
        memory = channel->link->direct->map(channel, block->offset, block->length);
    if (!memory)
        return false;
    memory += start + offset;

    if (wqe->op == VIA_OP_READ)
        return scatter(dma, pieces, offset, memory, length, wqe->length);
    if (op_is_atomic(wqe->op)) {
        uint64_t old = apply_atomic(wqe->op, memory, wqe->operands);

        if (scatter(dma, pieces, 0, &old, sizeof old, 0))
            return true;
        qp_defer_unmapped(&qp->base, wqe); /* the responder must not do it again */
        return false;
    }

    order_after_earlier_writes();
    if (offset + length <= pieces->length)
        return copy_memory(dma, &pieces->key, COPY_OUT | COPY_IN_ORDER, memory, (uint8_t *)pieces->address + offset,
                           length, wqe->length);

    uint32_t tail = tail_length((uintptr_t)memory, length), body = length - tail;
    uint8_t last[sizeof(uint64_t)];
    if (!gather(dma, memory, pieces, offset, body, wqe->length) || !gather(dma, last, pieces, offset + body, tail, 0))
        return false;
    store_tail(memory + body, last, tail);
    return true;
}

static bool access_by_copy(struct link_channel *channel, const struct wqe *wqe, const struct via_piece *pieces,
                           uint32_t offset, uint32_t length)
{
    struct walk walk = {pieces, offset};
    struct iovec local[PIECES_MAX];
    size_t count = 0;

    for (uint32_t done = 0; done < length; done += (uint32_t)local[count++].iov_len)
        local[count] = walk_next(&walk, length - done);

    uint64_t address = wqe->remote_address + offset;
    uint32_t body = wqe->op == VIA_OP_WRITE ? length - tail_length(address, length) : 0;
    struct iovec remote[] = {{(void *)(uintptr_t)address, body}, {(void *)(uintptr_t)(address + body), length - body}};
    return channel->link->direct->copy(channel, wqe->op == VIA_OP_WRITE, local, count, remote + !body, 2U - !body);
}

/* The kernel reports a fault by itself, but knows nothing of holes. */
static bool are_in_place(struct via_nic *nic, const struct wqe *wqe, const struct via_piece *piece)
{
    for (uint64_t checked = 0; checked < wqe->length; checked += piece++->length) {
        const struct umem *umem = umem_of_key(nic, piece->key);

        if (umem && umem->has_changed)
            return false;
    }
    return true;
}

static bool access_part(struct native_qp *qp, const struct wqe *wqe, const struct via_piece *pieces,
                        const struct direct_table *table, bool copying, uint32_t length)
{
    struct dma *dma = qp_dma(&qp->base);
    struct link_channel *channel = qp->peer->channel;
    const struct link_direct_ops *direct = channel->link->direct;
    struct block_name block;

    /* Our own accessor first: it may wait for a thread that waits for the peer's access, which may wait for ours. */
    if (copying)
        accessor_enter(&dma->accessor);
    direct->enter(channel, access_token(qp->base.attr.remote_number, wqe->remote_key), copying);
    bool done = is_allowed(qp, wqe, table, &block) &&
                (copying ? are_in_place(dma->nic, wqe, pieces) &&
                               access_by_copy(channel, wqe, pieces, qp->base.sq.offset, length)
                         : block.offset && access_mapped(qp, wqe, pieces, &block, qp->base.sq.offset, length));
    direct->leave(channel);
    if (copying)
        accessor_leave(&dma->accessor);
    return done;
}

/* Order is kept by going direct only when nothing is outstanding. Behind another one-sided request it pays to wait for
 * that, or a stream that once began in packets would stay there. */
static bool is_worth_waiting(const struct native_qp *qp, const struct wqe *wqe, const struct direct_table *table)
{
    const struct wqe *previous = wqe_at(&qp->base.sq, qp->base.sq.next - 1);
    struct block_name block;

    return (previous->op != VIA_OP_SEND && !(previous->flags & VIA_IMMEDIATE) &&
            previous->remote_key == wqe->remote_key && previous->length) &&
           is_allowed(qp, wqe, table, &block);
}

enum direct_outcome direct_try(struct native_qp *qp, const struct wqe *wqe, const struct via_piece *pieces,
                               size_t *spent)
{
    struct send_queue *sq = &qp->base.sq;
    struct peer *peer = qp->peer;
    const struct link_direct_ops *direct = peer->channel->link->direct;

    if (!direct || wqe->flags & VIA_IMMEDIATE || !wqe->length || (sq->offset && !qp->is_direct))
        return DIRECT_DECLINED;

    const struct direct_table *table = direct->direct_table(peer->channel);
    if (!table)
        return DIRECT_DECLINED;

    /* Only a hint, until access_part() has looked again. */
    const struct direct_region *entry = &table->regions[wqe->remote_key % DIRECT_REGIONS];
    bool copying = !*(const volatile uint64_t *)&entry->block.offset;
    if (copying && !qp->is_direct && (op_is_on_word(wqe->op) || !direct->prefers_copy(peer->channel, wqe->length)))
        return DIRECT_DECLINED;
    if (sq->head != sq->next)
        return is_worth_waiting(qp, wqe, table) ? DIRECT_LATER : DIRECT_DECLINED;

    struct native_qp *first = TAILQ_FIRST(&peer->turns);
    uint32_t most = first && TAILQ_NEXT(first, turn_entry) ? SHARED_TURN_BYTES : LONE_TURN_BYTES;
    uint32_t length = wqe->length - sq->offset < most ? wqe->length - sq->offset : most;
    if (!access_part(qp, wqe, pieces, table, copying, length)) {
        /* The responder gets the whole request, and says what is wrong with it, if anything is. */
        sq->offset = 0;
        qp->is_direct = false;
        return wqe->deferral ? DIRECT_MOVED : DIRECT_DECLINED;
    }

    *spent += length + ACCESS_COST_BYTES;
    peer->info.counters.direct_bytes += length;
    sq->offset += length;
    qp->is_direct = sq->offset < wqe->length;
    if (!qp->is_direct) {
        unsigned device =
            atomic_load_explicit(&table->qps[qp->base.attr.remote_number % QP_INDEXES].device, memory_order_relaxed);

        traffic_add(&peer->native->direct_traffic[device % VIA_DEVICES_MAX], wqe->op, wqe->length);
        peer->info.counters.direct_accesses++;
        sq->offset = 0;
        sq->nak = NAK_NONE;
        sq->next++;
        qp_retire_plainly(&qp->base, VIA_STATUS_SUCCESS);
    }
    return DIRECT_MOVED;
}
