#include "reference.h"

/* Unreliable requests complete at once, and taps read the packet. */
bool qp_refer(struct via_qp *qp, void *place, const struct work *work, struct walk from, uint32_t length)
{
    if (qp->is_unusual || !qp->peer->ops->refer || work->flags & VIA_INLINE)
        return false;

    struct iovec run = walk_next(&from, length);
    return run.iov_len == length && qp->peer->ops->refer(qp->peer->channel, place, run.iov_base, length, work);
}

void qp_recall(struct via_qp *qp, const struct work *work)
{
    struct link_channel *channel = qp->peer ? qp->peer->channel : NULL;

    if (channel && channel->link->ops->recall)
        channel->link->ops->recall(channel, work);
}

void nic_recall(struct via_nic *nic)
{
    if (nic->network)
        nic->network->ops->recall_all(nic->network);
}
