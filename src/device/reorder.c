#include "reorder.h"

#include "qp.h"

void qp_hold(struct via_qp *qp, uint32_t position)
{
    ASSERT(qp->attr.state == VIA_QP_READY);
    qp->sq.has_end = true;
    qp->sq.end = position;
}

bool qp_is_held(const struct via_qp *qp)
{
    return qp->sq.has_end && qp->attr.state == VIA_QP_READY;
}

void qp_release_hold(struct via_qp *qp)
{
    if (!qp_is_held(qp))
        return;
    qp->sq.has_end = false;
    if (qp->sq.next != qp->sq.tail)
        qp->transport->transmit(qp, 0);
}

static void exchange_wqes(struct send_queue *sq, uint32_t first, uint32_t second)
{
    struct wqe *pair[] = {wqe_at(sq, first), wqe_at(sq, second)};
    uint8_t *one = (uint8_t *)pair[0], *other = (uint8_t *)pair[1];

    for (uint64_t word; one < (uint8_t *)pair[0] + sq->stride; one += sizeof word, other += sizeof word) {
        memcpy(&word, one, sizeof word);
        memcpy(one, other, sizeof word);
        memcpy(other, &word, sizeof word);
    }
    for (int i = 0; i < 2; i++)
        if (pair[i]->flags & VIA_INLINE)
            pair[i]->pieces->address = &pair[i]->pieces[1];
}

void qp_exchange(struct via_qp *qp, uint32_t position)
{
    struct send_queue *sq = &qp->sq;
    struct wqe *displaced = wqe_at(sq, position);

    if (position == sq->head)
        return;
    exchange_wqes(sq, sq->head, position);
    *displaced->position = position;
    TAP(qp->object.nic, TAP_EXCHANGE, .qp = qp, .position = position);
}

void qp_plan_swap(struct via_qp *qp, uint32_t position)
{
    ASSERT(qp_is_held(qp) && !qp->swap.is_on && qp->sq.tail - position >= 2);
    qp->swap = (struct swap){.position = position, .is_planned = true};
    qp->sq.end = position + 1;
}

static void show_and_retire(struct via_qp *qp, enum via_status status)
{
    TAP(qp->object.nic, TAP_RETIRE, .qp = qp, .wqe = wqe_at(&qp->sq, qp->sq.head), .position = qp->sq.head,
        .status = status);
    qp_retire_plainly(qp, status);
}

static void end_swap(struct via_qp *qp, enum via_status read_status)
{
    qp->swap.is_on = false;
    qp->sq.head = qp->swap.position;
    exchange_wqes(&qp->sq, qp->sq.head, qp->sq.head + 1);
    show_and_retire(qp, read_status);
}

void qp_give_up_swap(struct via_qp *qp)
{
    if (!qp->swap.is_on || qp->sq.head != qp->swap.position)
        return;
    qp->sq.next++;
    end_swap(qp, VIA_STATUS_SUCCESS);
}

/* Returns whether the read that has just finished is to be made again. */
static bool begin_swap(struct via_qp *qp, enum via_status status)
{
    struct send_queue *sq = &qp->sq;

    qp->swap.is_planned = false;
    if (status || !qp_is_held(qp) || sq->end != sq->head + 1)
        return false;
    qp->swap.is_on = true;
    sq->next = sq->head;
    exchange_wqes(sq, sq->head, sq->head + 1);
    TAP(qp->object.nic, TAP_SWAP, .qp = qp);
    return true;
}

void qp_retire_tapped(struct via_qp *qp, enum via_status status)
{
    struct swap *swap = &qp->swap;
    uint32_t place = qp->sq.head - swap->position;

    if (swap->is_planned && !place && begin_swap(qp, status))
        return;
    if (!swap->is_on) {
        show_and_retire(qp, status);
    } else if (!place) {
        swap->status = (uint8_t)status;
        qp->sq.head++;
    } else {
        /* If the second read is only flushed, the first one stands. */
        bool has_failed = status && status != VIA_STATUS_FLUSHED;

        end_swap(qp, has_failed ? status : VIA_STATUS_SUCCESS);
        show_and_retire(qp, has_failed ? VIA_STATUS_FLUSHED : swap->status);
    }
}
