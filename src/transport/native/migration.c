#include "migration.h"

#include "rc_completer.h"
#include "rc_requester.h"
#include "rc_response.h"
#include "schedule.h"
#include "successor.h"

bool migration_is_possible(const struct native_qp *qp)
{
    const struct via_qp *base = &qp->base;

    if (base->options.type != VIA_QP_RELIABLE || base->is_dialling || base->attr.state == VIA_QP_DRAINING)
        return false;
    return !qp_is_connected(base) || (peer_is_near(qp->peer) && qp->peer->channel->nic_slot);
}

/* One that is in error keeps no peer in the new engine, so this is NULL. */
static struct peer *peer_in(struct native_qp *qp, struct native *to, uint16_t far_slot)
{
    return qp_is_connected(&qp->base) ? peer_of_slot(to, far_slot ? far_slot : qp->peer->channel->address.slot) : NULL;
}

/* One that is on the engine's link already moves with that, whatever it has outstanding. */
static bool stays_on_channel(const struct native_qp *qp, const struct native *to)
{
    return qp->peer && qp->peer->link == to->link;
}

bool migration_prepare(struct native_qp *qp, struct native *to, uint16_t far_slot)
{
    if (!qp_is_connected(&qp->base) || stays_on_channel(qp, to))
        return true;
    if (!migration_is_possible(qp) || !to->link->ops->may_connect(to->link, qp->peer->channel))
        return false;

    const struct peer *peer = peer_in(qp, to, far_slot);
    return peers_share_nic(peer, qp->peer);
}

void migration_fence(struct native_qp *qp, bool fenced)
{
    struct via_qp *base = &qp->base;

    if (base->attr.state != (fenced ? VIA_QP_READY : VIA_QP_DRAINING))
        return;
    /* As DRAINING, but with no event. Nobody sees the state, since the locks are held until the fence is lifted. */
    base->attr.state = fenced ? VIA_QP_DRAINING : VIA_QP_READY;
    base->is_unusual = base->sq.has_end = fenced;
    base->sq.end = base->sq.next + !!base->sq.offset;
    if (fenced || base->sq.next == base->sq.tail)
        return;
    if (qp->peer->channel)
        qp_schedule(qp);
    else
        qp_transmit_to_nobody(qp);
}

bool migration_is_ready(const struct native_qp *qp, const struct native *to)
{
    const struct send_queue *sq = &qp->base.sq;

    return !qp_is_connected(&qp->base) || stays_on_channel(qp, to) ||
           (qp->peer->channel && sq->head == sq->next && !sq->offset);
}

void migration_move(struct native_qp *qp, struct native *to, uint16_t far_slot)
{
    bool stays = stays_on_channel(qp, to);
    struct peer *peer = stays ? qp->peer : peer_in(qp, to, far_slot);

    ASSERT(migration_is_ready(qp, to) && (peer || !qp_is_connected(&qp->base)));
    qp->may_take_successor = false;
    qp->has_moved = true;
    if (!stays) {
        qp_unschedule(qp);
        rc_end_backoff(qp);
    }
    qp->base.object.engine = to->engine;
    qp_set_peer(qp, peer);
    if (!stays && qp_is_sending(&qp->base) && qp->base.sq.next != qp->base.sq.tail)
        qp_schedule(qp);
}

static void move_peer(struct peer *peer, struct native *to)
{
    struct native *from = peer->native;
    struct native_qp *qp;

    response_settle(peer);
    LIST_REMOVE(peer, entry);
    LIST_INSERT_HEAD(&to->peers, peer, entry);
    if (peer->in_backlog) {
        TAILQ_REMOVE(&from->backlog, peer, backlog_entry);
        TAILQ_INSERT_TAIL(&to->backlog, peer, backlog_entry);
    }
    peer->native = to;
    LIST_FOREACH(qp, &peer->qps, peer_entry) {
        if (qp->retry != RETRY_BACKING_OFF)
            continue;
        TAILQ_REMOVE(&from->backing_off, qp, backoff_entry);
        TAILQ_INSERT_TAIL(&to->backing_off, qp, backoff_entry);
        engine_retry_by(to->engine, qp->retry_ns);
    }
}

void migration_move_link(struct native *from, struct native *to, struct link *link)
{
    unsigned place = 0;

    while (from->links[place] != link)
        place++;
    ASSERT(place < from->link_count && link->is_sibling);
    from->links[place] = from->links[--from->link_count];
    from->links[from->link_count] = NULL;
    for (struct peer *peer = LIST_FIRST(&from->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, entry);
        if (peer->link == link)
            move_peer(peer, to);
    }
    native_add_link(to, link);
    link->ops->set_poll_mode(link, to->engine->poll_mode);
}

void migration_redirect(const struct via_nic *nic, uint32_t number, struct frame *nak)
{
    const struct via_qp *qp = qp_find(nic, number);

    if (qp)
        *nak = (struct frame){.op = FRAME_NAK, .flags = NAK_MOVED, .value = engine_of(&qp->object)->link->slot};
}

bool migration_follow(struct native_qp *qp, uint32_t slot)
{
    bool is_new = peer_is_near(qp->peer) && slot && slot < LINK_ALL_SLOTS && slot != qp->peer->channel->address.slot;
    struct peer *peer = is_new ? peer_of_slot(native_of(qp), (uint16_t)slot) : NULL;

    if (!peer)
        return false;
    qp->has_moved = true;
    qp_switch_peer(qp, peer);
    return true;
}
