/* Only plain regions are referred to. On-demand memory is known to be mapped only just after its probe, and a window's
 * key ends without a recall. */
#include "reference.h"

/* Unreliable requests complete at once, and taps read the packet. */
static bool refer(struct via_qp *qp, enum link_lane lane, void *place, struct iovec bytes, const void *owner)
{
    const struct peer *peer = qp->peer;

    return !qp->is_unusual && peer->ops->refer && peer->ops->refer(peer->channel, lane, place, bytes, owner);
}

static void recall(const struct peer *peer, const void *owner)
{
    if (peer->channel && peer->channel->link->ops->recall)
        peer->channel->link->ops->recall(peer->channel, owner);
}

bool qp_refer(struct via_qp *qp, void *place, const struct work *work, struct walk from, uint32_t length)
{
    bool is_plain = from.piece == work->pieces && !(work->flags & VIA_INLINE);
    struct iovec run = walk_next(&from, length);

    return is_plain && run.iov_len == length && refer(qp, LANE_REQUEST, place, run, work);
}

void qp_recall(struct via_qp *qp, const struct work *work)
{
    if (qp->peer)
        recall(qp->peer, work);
}

bool qp_refer_read(struct via_qp *qp, void *place, const struct grant *grant, struct iovec data)
{
    if (!(grant->access & GRANT_PLAIN) || !refer(qp, LANE_RESPONSE, place, data, qp->peer))
        return false;
    qp->peer->has_referred_reads = true;
    return true;
}

void peer_recall_reads(struct peer *peer)
{
    recall(peer, peer);
    peer->has_referred_reads = false;
}

void nic_recall(struct via_nic *nic)
{
    if (nic->network && nic->network->ops->recall_all)
        nic->network->ops->recall_all(nic->network);
}
