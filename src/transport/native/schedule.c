#include "schedule.h"

#include "control.h"
#include "pass.h"
#include "rc_requester.h"
#include "srd.h"
#include "ud.h"

enum {
    BYTES_PER_CALL = 1 << 20, /* then the caller gets on, and other peers are served */
    STALL_NS = 500000000,     /* longer than a receiver pauses its senders */
};

void peer_update_backlog(struct peer *peer)
{
    bool has_work = !TAILQ_EMPTY(&peer->turns) || !TAILQ_EMPTY(&peer->srd.turns) ||
                    !STAILQ_EMPTY(&peer->control_queue) || (peer->response.owed && peer->native->delayed_ack != peer);

    if (has_work && !peer->in_backlog)
        TAILQ_INSERT_TAIL(&peer->native->backlog, peer, backlog_entry);
    else if (!has_work && peer->in_backlog)
        TAILQ_REMOVE(&peer->native->backlog, peer, backlog_entry);
    peer->in_backlog = has_work;
}

void qp_schedule(struct native_qp *qp)
{
    if (qp->has_turn)
        return;
    qp->has_turn = true;
    qp->peer->has_unreliable |= qp->base.options.type == VIA_QP_UNRELIABLE;
    TAILQ_INSERT_TAIL(&qp->peer->turns, qp, turn_entry);
    peer_update_backlog(qp->peer);
}

void qp_unschedule(struct native_qp *qp)
{
    if (qp->base.options.type == VIA_QP_DATAGRAM)
        datagrams_unqueue(qp);
    if (!qp->has_turn)
        return;
    qp->has_turn = false;
    TAILQ_REMOVE(&qp->peer->turns, qp, turn_entry);
    peer_update_backlog(qp->peer);
}

static inline void flush_since(struct peer *peer, uint64_t packets_sent)
{
    if (peer->info.counters.packets_sent == packets_sent)
        return;
    peer->ops->flush(peer->channel);
    engine_note_activity(peer->native->engine);
}

bool peer_is_stalled(struct peer *peer)
{
    uint64_t now_ns = nic_now_ns(peer->nic);

    if (!peer->full_ns || peer->full_packets != peer->info.counters.packets_sent) {
        peer->full_ns = now_ns;
        peer->full_packets = peer->info.counters.packets_sent;
    }
    if (now_ns - peer->full_ns >= STALL_NS)
        return true;
    engine_retry_by(peer->native->engine, peer->full_ns + STALL_NS);
    return false;
}

static __attribute__((cold)) void drop_unreliable(struct peer *peer)
{
    for (struct native_qp *qp = TAILQ_FIRST(&peer->turns), *next; qp; qp = next) {
        next = TAILQ_NEXT(qp, turn_entry);
        if (qp->base.options.type != VIA_QP_UNRELIABLE)
            continue;
        qp_transmit_to_nobody(qp);
        qp_unschedule(qp);
    }
    peer->has_unreliable = false;
}

bool peer_transmit(struct peer *peer)
{
    uint64_t packets_sent = peer->info.counters.packets_sent;
    size_t spent = 0;
    TAILQ_HEAD(, native_qp) paused = TAILQ_HEAD_INITIALIZER(paused);
    enum turn turn = TURN_IDLE;

    if (!TAILQ_EMPTY(&peer->srd.turns)) /* first, so that an acknowledgement that is owed can ride along */
        srd_give_turns(peer, &spent, BYTES_PER_CALL);
    if (peer->response.owed || !STAILQ_EMPTY(&peer->control_queue))
        spent += control_queue_send(peer);
    for (struct native_qp *qp; spent < BYTES_PER_CALL && (qp = TAILQ_FIRST(&peer->turns)) &&
                               (turn = qp_take_turn(qp, &spent)) != TURN_BLOCKED;) {
        if (turn == TURN_IDLE)
            qp_unschedule(qp);
        if (turn == TURN_IDLE || UNLIKELY(turn == TURN_MOVED))
            continue;
        TAILQ_REMOVE(&peer->turns, qp, turn_entry);
        if (UNLIKELY(turn == TURN_PAUSED))
            TAILQ_INSERT_TAIL(&paused, qp, turn_entry);
        else
            TAILQ_INSERT_TAIL(&peer->turns, qp, turn_entry);
    }

    bool waits = turn == TURN_BLOCKED || !TAILQ_EMPTY(&paused);
    TAILQ_CONCAT(&peer->turns, &paused, turn_entry);
    if (UNLIKELY(waits && peer->has_unreliable) && peer_is_stalled(peer))
        drop_unreliable(peer);
    peer_update_backlog(peer);
    flush_since(peer, packets_sent);
    return spent || peer->info.counters.packets_sent != packets_sent || turn == TURN_MOVED;
}

void qp_transmit(struct native_qp *qp)
{
    struct peer *peer = qp->peer;

    if (!peer) {
        if (qp_keeps_order(&qp->base))
            datagrams_transmit(qp);
        else
            srd_send_now(srd_qp_of(qp));
        return;
    }
    if (UNLIKELY(!peer->channel)) {
        qp_transmit_to_nobody(qp);
        return;
    }

    uint64_t packets_sent = peer->info.counters.packets_sent;
    enum turn turn = TURN_MORE;
    size_t spent = 0;
    if (UNLIKELY(peer->is_self))
        peer->channel->link->polls_next = true;
    /* Usually nobody else waits, and one turn is all that it takes. If not, the peer can start on this much. */
    if (!peer->in_backlog) {
        turn = qp_take_turn(qp, &spent);
        flush_since(peer, packets_sent);
    }
    if (turn != TURN_IDLE) {
        qp_schedule(qp);
        peer_transmit(qp->peer);
        engine_note_activity(peer->native->engine);
    }
    if (UNLIKELY(peer->is_self))
        native_loop_back(peer->native, peer->channel->link);
}
