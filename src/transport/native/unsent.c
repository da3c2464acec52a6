#include "unsent.h"

#include "device/qp_state.h"
#include "schedule.h"

void qp_note_unsent(struct native_qp *qp, struct peer *peer, uint32_t first)
{
    struct range unsent = peer->channel->link->ops->unsent(peer->channel);

    for (; unsent.start < unsent.end && first != qp->base.sq.next; first++) {
        struct wqe *wqe = wqe_at(&qp->base.sq, first);

        wqe->is_unsent = true;
        wqe->unsent = (struct wqe_unsent){peer, unsent.end};
    }
}

static bool has_left(const struct wqe *wqe)
{
    struct link_channel *channel = wqe->is_unsent ? ((struct peer *)wqe->unsent.path)->channel : NULL;

    return !UNLIKELY(channel) || channel->link->ops->unsent(channel).start >= wqe->unsent.end;
}

void unsent_forget_qp(struct native_qp *qp)
{
    if (qp->is_unsent)
        TAILQ_REMOVE(&native_of(qp)->unsent, qp, unsent_entry);
    qp->is_unsent = false;
}

void qp_retire_sent(struct native_qp *qp)
{
    struct send_queue *sq = &qp->base.sq;
    uint32_t end = sq->head;

    while (end != sq->next && has_left(wqe_at(sq, end)))
        end++;
    qp_retire_until(&qp->base, end);
    if (sq->head == sq->next) {
        unsent_forget_qp(qp);
    } else if (!qp->is_unsent) {
        qp->is_unsent = true;
        TAILQ_INSERT_TAIL(&native_of(qp)->unsent, qp, unsent_entry);
    }
    qp_check_drained(&qp->base);
}

bool unsent_retire_all(struct native *native)
{
    bool worked = false;

    for (struct native_qp *qp = TAILQ_FIRST(&native->unsent), *next; qp; qp = next) {
        uint32_t head = qp->base.sq.head;

        next = TAILQ_NEXT(qp, unsent_entry);
        qp_retire_sent(qp);
        worked |= qp->base.sq.head != head;
        /* A request that is deferred has been waiting to be the oldest. */
        if (!qp->is_unsent && qp->base.sq.next != qp->base.sq.tail && qp->peer && qp->peer->channel)
            qp_schedule(qp);
    }
    return worked;
}

void unsent_forget_peer(const struct peer *peer)
{
    struct native_qp *qp;

    TAILQ_FOREACH(qp, &peer->native->unsent, unsent_entry)
        for (uint32_t position = qp->base.sq.head; position != qp->base.sq.next; position++) {
            struct wqe *wqe = wqe_at(&qp->base.sq, position);

            wqe->is_unsent = wqe->is_unsent && wqe->unsent.path != peer;
        }
}
