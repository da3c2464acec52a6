#include "linger.h"

#include "thread.h"
#include "transport/native/srd.h"

enum {
    LINGER_MAX_NS = NS_PER_S,
    SPIN_NS = 20000, /* about a round trip */
    NAP_NS = 20000,
    AWAITED_BYTES = 1 << 20, /* of one queue pair: a card too would have cut a longer backlog short */
};

/* Lingering needs the engine's thread, which alone brings channels up. It cannot wait for itself. */
static bool may_linger(const struct progress *progress)
{
    return progress->thread && !thread_is_current(progress) && !progress->engine.nic->is_defunct;
}

static uint32_t awaited_end(const struct via_qp *qp)
{
    uint32_t end = qp->sq.head;

    for (uint64_t bytes = 0; end != qp_send_end(qp) && (bytes += wqe_at(&qp->sq, end)->length) <= AWAITED_BYTES;)
        end++;
    return end;
}

/* Whether requests before `end` are worth waiting for. One that was refused would still be waiting on a card too, and
 * one that an injected fault holds back is meant to wait. */
static bool is_under_way(const struct via_qp *qp, uint32_t end, enum linger_goal until)
{
    const struct send_queue *sq = &qp->sq;
    const struct peer *peer = native_qp_of(qp)->peer;
    /* On this host, the remote queue pair may have moved to another engine, and then has to be sent it again. */
    bool needs_answer = until == LINGER_UNTIL_ANSWERED || (peer && peer_is_near(peer));

    if (!qp_keeps_order(qp))
        return (int32_t)(end - sq->head) > 0 && srd_is_under_way(qp, needs_answer);
    if (!qp_is_sending(qp) || (int32_t)(end - (needs_answer ? sq->head : sq->next)) <= 0)
        return false;
    if (peer && (!peer->channel || peer_is_unresponsive(peer)))
        return false;
    return (!sq->nak || sq->nak == NAK_MOVED) && wqe_at(sq, sq->head)->deferral != DEFER_TAPPED;
}

void qp_linger(struct via_qp *qp, enum linger_goal until)
{
    struct via_nic *nic = qp->object.nic;
    struct progress *progress = progress_of(nic->engine);

    qp_release_hold(qp);

    uint32_t end = qp_is_sending(qp) ? awaited_end(qp) : 0;
    if (!may_linger(progress) || !is_under_way(qp, end, until))
        return;
    for (uint64_t start_ns = nic_now_ns(nic), now_ns = start_ns; now_ns - start_ns < LINGER_MAX_NS;
         now_ns = nic_now_ns(nic)) {
        native_pass(&progress->native);
        progress_run_timers(progress, now_ns);
        if (!is_under_way(qp, end, until))
            return;
        if (now_ns - start_ns < SPIN_NS)
            continue;
        progress_hand_over(progress);
        nic_nap(nic);
    }
    /* The peer does not answer. Its other queue pairs need not wait to find that out again. */
    if (!qp_keeps_order(qp))
        srd_note_unresponsive(qp);
    else if (native_qp_of(qp)->peer)
        peer_note_unresponsive(native_qp_of(qp)->peer);
}

void nic_linger(struct via_nic *nic, enum exit_step step)
{
    uint64_t end_ns = nic_now_ns(nic) + LINGER_MAX_NS;

    for (struct engine *engine = nic->engine; engine; engine = engine->next) {
        struct progress *progress = progress_of(engine);

        /* A signal handler may be ending the process from within one of our calls. */
        if (!may_linger(progress) || lock_is_ours(&engine->lock))
            continue;
        for (progress->exit_step = step; progress->exit_step && nic_now_ns(nic) < end_ns; nap_ns(NAP_NS))
            thread_wake(progress);
        progress->exit_step = EXIT_NOT;
    }
}

static bool awaits_answer(const struct native *native)
{
    const struct native_qp *qp;
    const struct peer *peer;

    LIST_FOREACH(peer, &native->peers, entry)
        LIST_FOREACH(qp, &peer->qps, peer_entry)
            if (peer_is_near(peer) && is_under_way(&qp->base, awaited_end(&qp->base), LINGER_UNTIL_ANSWERED))
                return true;
    return false;
}

void linger_step(struct progress *progress)
{
    enum exit_step step = progress->exit_step;
    struct link *network = progress->native.network;

    if (step && progress->engine.nic->taps)
        OBJECTS_FOREACH(object, progress->engine.nic, OBJECT_QP)
            qp_release_hold(CONTAINER_OF(object, struct via_qp, object));
    if (step && native_has_sent_all(&progress->native) && !awaits_answer(&progress->native) &&
        (!network || network->ops->settle(network, step == EXIT_LEAVE)))
        progress->exit_step = EXIT_NOT;
}
