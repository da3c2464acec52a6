#include "receive_queue.h"

#include "qp_state.h"

int check_queue_shape(uint32_t depth, uint32_t pieces)
{
    if (depth > QUEUE_DEPTH_MAX)
        return via_fail(-EINVAL, "a queue depth of %u exceeds the limit of %d", depth, QUEUE_DEPTH_MAX);
    if (pieces > PIECES_MAX)
        return via_fail(-EINVAL, "%u pieces exceed the limit of %d", pieces, PIECES_MAX);
    return 0;
}

size_t receive_queue_init(struct receive_queue *rq, uint32_t depth, uint32_t pieces, uint32_t domain)
{
    *rq = (struct receive_queue){.stride = receive_bytes(pieces),
                                 .mask = power_of_two_from(depth) - 1,
                                 .free_slots = depth,
                                 .pieces_max = pieces,
                                 .domain = domain};
    return (rq->mask + (size_t)1) * rq->stride;
}

static __attribute__((cold)) int refuse(const struct receive_queue *rq, const struct via_receive *receive)
{
    if (!rq->free_slots)
        return via_fail(-ENOSPC, "the receive queue is full; polling its completions makes room");
    return via_fail(-EINVAL, "the receive has %u pieces, and its queue takes %u", receive->piece_count, rq->pieces_max);
}

ALWAYS_INLINE void enqueue(struct receive_queue *rq, const struct via_receive *receive, uint32_t piece_count)
{
    struct posted_receive *slot = receive_at(rq, rq->tail++);
    uint64_t capacity = copy_pieces(slot->pieces, receive->pieces, piece_count);

    slot->id = receive->id;
    slot->capacity = capacity < UINT32_MAX ? (uint32_t)capacity : UINT32_MAX;
    slot->piece_count = piece_count;
    rq->free_slots--;
}

static __attribute__((cold)) void show_receives(struct via_nic *nic, struct receive_queue *rq, uint32_t count)
{
    for (uint32_t position = rq->tail - count; position != rq->tail; position++)
        TAP(nic, TAP_RECEIVE, .rq = rq, .position = position);
}

int post_receives(struct via_nic *nic, struct receive_queue *rq, const struct via_receive *receives, int count)
{
    int posted = 0, error = 0;

    for (; posted < count; posted++) {
        if (UNLIKELY(!rq->free_slots || receives[posted].piece_count > rq->pieces_max)) {
            error = refuse(rq, &receives[posted]);
            break;
        }
        enqueue(rq, &receives[posted], receives[posted].piece_count);
    }
    if (UNLIKELY(nic->taps))
        show_receives(nic, rq, (uint32_t)posted);
    return posted ? posted : error;
}

static __attribute__((noinline)) int receive_in_general(struct via_qp *qp, const struct via_receive *receives,
                                                        int count)
{
    struct via_nic *nic = qp->object.nic;
    struct engine *engine = object_enter(&qp->object);
    int result;

    if (UNLIKELY(!engine))
        return -ENODEV;
    if (UNLIKELY(!qp->options.receive_depth))
        result = via_fail(-EINVAL, "this queue pair takes its receives from a shared queue");
    else if (UNLIKELY(qp->attr.state == VIA_QP_RESET))
        result = via_fail(-ENOTCONN, "a queue pair takes no receives in state RESET");
    else if (UNLIKELY(qp_is_closed_to_work(qp)))
        result = via_fail(-ENOTCONN, "an EFA takes no receives once its queue pair has been moved to the error state");
    else if (!(result = taps_ask_post(nic, "via_qp_receive")))
        result = post_receives(nic, &qp->own_rq, receives, count);
    if (UNLIKELY(qp->attr.state == VIA_QP_ERROR))
        qp_flush(qp);
    turns_note_work(&engine->turns, result);
    lock_release(&engine->lock);
    return result;
}

/* Programs replace each receive as it completes, so that case takes a short cut which calls nothing. */
int via_qp_receive(struct via_qp *qp, const struct via_receive *receives, int count)
{
    struct lock_bias *bias = count == 1 ? lock_enter_biased(&engine_of(&qp->object)->lock) : NULL;

    if (!bias)
        return OUTERMOST(receive_in_general(qp, receives, count));

    bool plain = receives->piece_count == 1 && qp->own_rq.free_slots && qp_is_connected(qp) && !qp->object.nic->taps;
    if (plain)
        enqueue(&qp->own_rq, receives, 1);
    lock_leave_biased(bias);
    return OUTERMOST(plain ? 1 : receive_in_general(qp, receives, count));
}
