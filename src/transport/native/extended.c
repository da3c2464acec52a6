#include "extended.h"

#include "known_peers.h"
#include "rc_responder.h"
#include "shared_qp.h"

static uint16_t home_of(const struct native_qp *qp)
{
    return (uint16_t)(qp->base.attr.remote_number >> QP_INDEX_BITS);
}

static uint16_t slot_of(const struct native_qp *qp, const struct wqe *wqe)
{
    uint32_t slot = wqe->remote_number >> QP_INDEX_BITS;

    return qp->stays_home || !slot || slot > LINK_NICS_MAX ? home_of(qp) : (uint16_t)slot;
}

bool extended_is_for_another(const struct native_qp *qp, const struct wqe *wqe)
{
    return slot_of(qp, wqe) != qp->peer->info.slot;
}

bool extended_follow(struct native_qp *qp)
{
    const struct via_qp_attr *attr = &qp->base.attr;
    struct peer *peer =
        known_peer_at(qp, attr->gid_index, &attr->remote_address, slot_of(qp, wqe_at(&qp->base.sq, qp->base.sq.head)));

    if (!peer)
        return false;
    qp->has_moved = true;
    qp_switch_peer(qp, peer);
    engine_note_activity(native_of(qp)->engine);
    return true;
}

bool extended_go_home(struct native_qp *qp)
{
    if (qp->base.options.type != VIA_QP_EXTENDED || qp->peer->info.slot == home_of(qp))
        return false;
    qp->stays_home = true;
    return extended_follow(qp);
}

/* Another NIC may have taken the slot of one that left while nothing was outstanding. */
bool extended_leave(struct native_qp *qp)
{
    const struct send_queue *sq = &qp->base.sq;

    if (qp->base.options.type != VIA_QP_EXTENDED)
        return false;

    bool may_be_replaced = qp->has_moved && qp->peer->info.error == -ECONNRESET && sq->head == sq->next && !sq->offset;
    return may_be_replaced || extended_is_for_another(qp, wqe_at(sq, sq->head)) ? extended_follow(qp)
                                                                                : extended_go_home(qp);
}

enum link_verdict extended_receive(struct peer *peer, struct packet_header header, const uint8_t *packet, size_t length)
{
    struct native *native = peer->native;
    struct frame choice = {0};

    if (length >= sizeof header + sizeof choice)
        copy_untrusted(&choice, packet + sizeof header, sizeof choice);

    struct native_qp *qp =
        native->engine == peer->nic->engine ? shared_qp_for(native, header.target_qp, choice.value) : NULL;
    if (!qp)
        return responder_receive(peer, native_find_qp(native, header.target_qp), header, packet, length);

    uint32_t sequence = qp->base.inbound.sequence;
    enum link_verdict verdict = responder_receive(peer, qp, header, packet, length);
    if (qp->base.inbound.sequence != sequence)
        shared_qp_note_progress(&qp->base);
    if (qp->base.inbound.is_established)
        shared_qp_note_event(&qp->base, VIA_EVENT_ESTABLISHED);
    return verdict;
}
