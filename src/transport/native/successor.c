#include "successor.h"

#include "base/address.h"
#include "direct.h"
#include "rc_completer.h"
#include "schedule.h"

static uint32_t messages_exchanged(const struct native_qp *qp)
{
    return (uint32_t)(qp->base.counters.requests_served +
                      (qp->base.options.type == VIA_QP_UNRELIABLE ? 0 : qp->base.counters.requests_completed));
}

void qp_allow_successor(struct native_qp *qp)
{
    qp->may_take_successor = true;
    qp->messages_at_attach = messages_exchanged(qp);
}

static bool may_take_successor(const struct native_qp *qp)
{
    return qp->may_take_successor && qp_is_connected(&qp->base) && qp->messages_at_attach == messages_exchanged(qp) &&
           !qp->base.inbound.offset && !qp->base.sq.fetched && !qp->is_unsent;
}

void qp_switch_peer(struct native_qp *qp, struct peer *peer)
{
    qp->may_take_successor = false;
    qp_unschedule(qp);
    rc_end_backoff(qp);
    qp_rewind(qp);
    qp->retry = RETRY_NONE;
    qp->base.sq.nak = NAK_NONE;
    qp->is_direct = false;
    qp_set_peer(qp, peer);
    direct_publish_qp(qp);
    if (qp_is_sending(&qp->base) && qp->base.sq.next != qp->base.sq.tail)
        qp_schedule(qp);
}

bool qp_seek_successor(struct native_qp *qp)
{
    struct peer *successor;

    if (qp->peer->channel || qp->peer->info.error != -ECONNRESET || !may_take_successor(qp))
        return false;
    int error = peer_of_number(&qp->base, qp->base.attr.gid_index, &qp->base.attr.remote_address,
                               qp->base.attr.remote_number, &successor);
    if (error)
        return false;
    qp->source = NULL;
    qp_switch_peer(qp, successor);
    engine_retry_by(native_of(qp)->engine, 0);
    return true;
}

static bool succeeds(const struct peer *peer, const struct native_qp *qp)
{
    const struct peer *old = qp->peer;
    bool has_sent = qp->base.sq.head != qp->base.sq.next || qp->base.sq.offset;

    if (!old || !peer->channel || old->info.slot != peer->info.slot)
        return false;
    /* Whoever comes by the network from this host has taken nothing from us by shared memory. */
    if (old->info.link == old->nic->link->name && peer->channel->link == old->nic->network &&
        address_is_loopback(&peer->info.address))
        return true;
    return address_equals(&old->info.address, &peer->info.address) && !(old->channel && has_sent);
}

bool qp_meet_successor(struct native_qp *qp, struct peer *peer)
{
    if (!succeeds(peer, qp) || !may_take_successor(qp))
        return false;
    qp->source = NULL;
    qp_switch_peer(qp, peer);
    return true;
}
