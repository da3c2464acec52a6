/* Sending datagrams. */
#include "base/address.h"
#include "known_peers.h"
#include "multicast.h"
#include "packet_writer.h"
#include "pass.h"
#include "schedule.h"
#include "ud.h"

enum {
    /* Or a long queue would be walked again for each packet, and each time that there is no room. */
    PER_PACKET_MAX = 64,
    BYTES_PER_TURN = 64 << 10,
};

void datagrams_forget_peer(const struct peer *peer)
{
    struct native_qp *qp;

    unsent_forget_peer(peer);
    TAILQ_FOREACH(qp, &peer->native->queued_datagrams, turn_entry) {
        if (qp->awaited != peer)
            continue;
        qp->awaited = NULL;
        qp->awaited_is_lost = !peer->channel;
    }
}

/* A path that was given is sure to arrive only within a host. A capture needs each group's. */
ALWAYS_INLINE bool send_with_path(struct native_qp *qp, struct peer *peer, struct packet_plan plan,
                                  const struct via_piece *pieces, size_t *spent)
{
    const struct wqe *wqe = wqe_at(&qp->base.sq, qp->base.sq.next);
    const struct via_address *source = qp_gid(&qp->base, wqe->gid_index);
    const struct datagram_path *before = &peer->sent_path;
    bool is_to_group = plan.header.target_qp == VIA_GROUP_NUMBER;
    struct datagram_path path;

    if (wqe->flags & VIA_HEADER && !is_to_group && peer->has_sent_path && address_equals(&before->source, source) &&
        address_equals(&before->destination, &wqe->destination) &&
        !memcmp(&before->fields, &wqe->path_fields, sizeof before->fields)) {
        plan.header.attempt = PATH_AS_BEFORE;
    } else if (wqe->flags & VIA_HEADER || is_to_group) {
        path = (struct datagram_path){*source, wqe->destination, wqe->path_fields};
        plan.header.attempt = PATH_GIVEN;
        plan.prefix = &path;
        plan.prefix_length = sizeof path;
    }
    if (!send_packet(qp, peer, &plan, pieces, spent))
        return false;
    if (plan.header.attempt == PATH_GIVEN) {
        peer->sent_path = path;
        peer->has_sent_path = peer_is_near(peer);
    }
    return true;
}

/* Sends as many of the plan's datagrams as fit, or drops them all. Returns false if they are to wait instead. */
ALWAYS_INLINE bool send_to(struct native_qp *qp, uint8_t gid_index, const struct via_address *address, uint16_t slot,
                           const struct packet_plan *plan, const struct via_piece *pieces, size_t *spent)
{
    struct send_queue *sq = &qp->base.sq;
    /* Looking for a lost peer again would start the wait anew, for ever. */
    struct peer *peer = qp->awaited_is_lost ? NULL : known_peer_at(qp, gid_index, address, slot);
    uint32_t first = sq->next;

    if (UNLIKELY(!peer) && !qp->awaited_is_lost)
        via_explain("a datagram is dropped: %s", via_last_error());
    qp->awaited = NULL;
    qp->awaited_is_lost = false;
    if (peer && !peer_has_paused(peer, plan->header.target_qp) && send_with_path(qp, peer, *plan, pieces, spent)) {
        peer->ops->flush(peer->channel);
        /* That record would take the place of the destination, which a group's other members still need. */
        if (plan->header.target_qp != VIA_GROUP_NUMBER)
            qp_note_sent(qp, peer, first);
        engine_note_activity(peer->native->engine);
        return true;
    }
    if (peer && (wqe_at(sq, sq->next)->deferral || !peer_is_stalled(peer))) {
        qp->awaited = peer;
        return false;
    }
    do {
        qp->base.counters.drops++;
        *spent += sizeof plan->header;
    } while (++sq->next != plan->end && wqe_pieces(&qp->base, wqe_at(sq, sq->next)));
    return true;
}

static __attribute__((noinline)) bool send_to_group(struct native_qp *qp, const struct wqe *wqe,
                                                    struct packet_plan plan, const struct via_piece *pieces,
                                                    size_t *spent)
{
    struct native *native = native_of(qp);
    struct send_queue *sq = &qp->base.sq;
    const struct group *group = group_prepare_to_send(native, &wqe->destination);
    const struct via_address *address;

    /* That member may be off the list by now, and the next must not suffer for it. */
    qp->base.counters.drops += qp->awaited_is_lost;
    sq->next_member += qp->awaited_is_lost;
    qp->awaited = NULL;
    qp->awaited_is_lost = false;
    if (group && nic_now_ns(native->nic) < group->remote.known_ns)
        return false;
    for (uint16_t slot; group && (slot = group_next_member(native, group, &sq->next_member, &address));
         sq->next_member++) {
        if (!send_to(qp, VIA_GID_CHOSEN, address, slot, &plan, pieces, spent))
            return false;
        sq->next--;
    }
    sq->next_member = 0;
    sq->next++;
    *spent += sizeof plan.header;
    return true;
}

static bool go_together(const struct wqe *a, const struct wqe *b)
{
    return a->remote_number == b->remote_number && a->remote_key == b->remote_key &&
           address_equals(&a->destination, &b->destination) && a->gid_index == b->gid_index &&
           !memcmp(&a->path_fields, &b->path_fields, sizeof a->path_fields) && !((a->flags ^ b->flags) & VIA_HEADER);
}

static bool send_next(struct native_qp *qp, uint32_t end, size_t *spent)
{
    struct send_queue *sq = &qp->base.sq;
    const struct wqe *wqe = wqe_at(sq, sq->next);
    const struct via_piece *pieces = wqe_pieces(&qp->base, wqe);
    struct packet_plan plan = {
        .header = {PACKET_DATAGRAMS, {0}, PATH_PLAIN, wqe->remote_number, qp->base.number, wqe->remote_key},
        .end = sq->next + 1};

    if (UNLIKELY(!pieces))
        return qp_resolve_deferral(&qp->base);
    if (UNLIKELY(wqe->remote_number == VIA_GROUP_NUMBER))
        return send_to_group(qp, wqe, plan, pieces, spent);

    while (plan.end != end && plan.end - sq->next < PER_PACKET_MAX && go_together(wqe, wqe_at(sq, plan.end)))
        plan.end++;

    uint16_t slot = nic_slot_of(qp->base.object.nic, wqe->remote_number);
    return send_to(qp, wqe->gid_index, &wqe->destination, slot, &plan, pieces, spent);
}

/* A card reads a datagram within a microsecond, and programs such as UCX get away with reusing the buffer of a short
 * one before its completion. Ours may wait milliseconds, so they become inline. Taps see the mistake instead. */
static void inline_short_datagrams(struct native_qp *qp)
{
    struct send_queue *sq = &qp->base.sq;

    if (qp->inlined_until - sq->next > sq->tail - sq->next)
        qp->inlined_until = sq->next;
    for (; qp->inlined_until != sq->tail && !qp->base.object.nic->taps; qp->inlined_until++) {
        struct wqe *wqe = wqe_at(sq, qp->inlined_until);
        bool is_short = !(wqe->flags & VIA_INLINE) && wqe->length <= DATAGRAM_KEPT_BYTES;
        const struct via_piece *pieces = is_short ? wqe_pieces(&qp->base, wqe) : NULL;
        uint8_t bytes[DATAGRAM_KEPT_BYTES];

        /* Not in place, where the list of pieces lies. */
        if (!pieces || !gather(qp_dma(&qp->base), bytes, pieces, 0, wqe->length, 0))
            continue;
        copy_bytes(&wqe->pieces[1], bytes, wqe->length);
        wqe->pieces[0] = (struct via_piece){&wqe->pieces[1], wqe->length, 0};
        wqe->flags |= VIA_INLINE;
    }
}

void datagrams_queue(struct native_qp *qp)
{
    inline_short_datagrams(qp);
    if (qp->has_turn)
        return;
    qp->has_turn = true;
    TAILQ_INSERT_TAIL(&native_of(qp)->queued_datagrams, qp, turn_entry);
    engine_note_activity(native_of(qp)->engine);
}

void datagrams_unqueue(struct native_qp *qp)
{
    if (!qp->has_turn)
        return;
    TAILQ_REMOVE(&native_of(qp)->queued_datagrams, qp, turn_entry);
    qp->has_turn = false;
    qp->awaited = NULL;
    qp->awaited_is_lost = false;
}

bool datagrams_send(struct native_qp *qp)
{
    struct send_queue *sq = &qp->base.sq;
    size_t spent = 0;

    while (sq->next != qp_send_end(&qp->base) && spent < BYTES_PER_TURN &&
           send_next(qp, qp_send_end(&qp->base), &spent))
        qp_retire_sent(qp);
    if (sq->next == qp_send_end(&qp->base))
        datagrams_unqueue(qp);
    else
        datagrams_queue(qp);
    return spent;
}

void datagrams_transmit(struct native_qp *qp)
{
    struct native *native = native_of(qp);
    uint32_t number = wqe_at(&qp->base.sq, qp->base.sq.next)->remote_number;

    if (!UNLIKELY(nic_slot_of(native->nic, number) == native->link->slot)) {
        datagrams_send(qp);
        return;
    }
    native->link->polls_next = true;
    datagrams_send(qp);
    native_loop_back(native, native->link);
}
