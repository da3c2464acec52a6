/* Receive queues: a queue pair's own, and shared ones. */
#include <stdlib.h>

#include "qp.h"

enum { DEFAULT_SRQ_DEPTH = 256 };

int check_queue_shape(uint32_t depth, uint32_t pieces)
{
    if (depth > QUEUE_DEPTH_MAX)
        return fail(-EINVAL, "a queue depth of %u exceeds the limit of %d", depth, QUEUE_DEPTH_MAX);
    if (pieces > PIECES_MAX)
        return fail(-EINVAL, "%u pieces exceed the limit of %d", pieces, PIECES_MAX);
    return 0;
}

int receive_queue_init(struct receive_queue *rq, uint32_t depth, uint32_t pieces, uint32_t domain)
{
    if (check_queue_shape(depth, pieces))
        return -EINVAL;
    *rq =
        (struct receive_queue){.stride = (uint32_t)(sizeof(struct posted_receive) + pieces * sizeof(struct via_piece)),
                               .mask = power_of_two_from(depth) - 1,
                               .vacancy = depth,
                               .pieces_max = pieces,
                               .domain = domain};
    rq->receives = reallocarray(NULL, rq->mask + 1, rq->stride);
    return rq->receives ? 0 : fail_to(-ENOMEM, "allocate a receive queue");
}

static __attribute__((cold)) int refuse(const struct receive_queue *rq, const struct via_receive *receive)
{
    if (!rq->vacancy)
        return fail(-ENOSPC, "the receive queue is full; polling its completions makes room");
    return fail(-EINVAL, "the receive has %u pieces, and its queue takes %u", receive->piece_count, rq->pieces_max);
}

ALWAYS_INLINE void enqueue(struct receive_queue *rq, const struct via_receive *receive, uint32_t piece_count)
{
    struct posted_receive *slot = receive_at(rq, rq->tail++);
    uint64_t capacity = copy_pieces(slot->pieces, receive->pieces, piece_count);

    slot->id = receive->id;
    slot->capacity = capacity < UINT32_MAX ? (uint32_t)capacity : UINT32_MAX;
    slot->piece_count = piece_count;
    rq->vacancy--;
}

static int post_receives(struct receive_queue *rq, const struct via_receive *receives, int count)
{
    for (int posted = 0; posted < count; posted++) {
        if (UNLIKELY(!rq->vacancy || receives[posted].piece_count > rq->pieces_max)) {
            int error = refuse(rq, &receives[posted]);
            return posted ? posted : error;
        }
        enqueue(rq, &receives[posted], receives[posted].piece_count);
    }
    return count > 0 ? count : 0;
}

static __attribute__((noinline)) int receive_in_general(struct via_qp *qp, const struct via_receive *receives,
                                                        int count)
{
    struct via_nic *nic = qp->object.nic;
    int result = nic_lock(nic);

    if (UNLIKELY(result))
        return result;
    if (UNLIKELY(qp->options.srq))
        result = fail(-EINVAL, "this queue pair takes its receives from a shared queue");
    else if (UNLIKELY(qp->attr.state == VIA_QP_RESET))
        result = fail(-ENOTCONN, "a queue pair takes no receives in state RESET");
    else
        result = post_receives(&qp->own_rq, receives, count);
    if (UNLIKELY(qp->attr.state == VIA_QP_ERROR))
        qp_flush(qp);
    lock_release(&nic->lock);
    return result;
}

/* Programs replace each receive as it completes, so that case takes a short cut which calls nothing. */
int via_qp_receive(struct via_qp *qp, const struct via_receive *receives, int count)
{
    struct lock_seat *seat = count == 1 ? lock_enter_as_favourite(&qp->object.nic->lock) : NULL;

    if (!seat)
        return receive_in_general(qp, receives, count);

    bool plain = receives->piece_count == 1 && qp->own_rq.vacancy && qp_is_connected(qp);
    if (plain)
        enqueue(&qp->own_rq, receives, 1);
    lock_leave_as_favourite(seat);
    return plain ? 1 : receive_in_general(qp, receives, count);
}

int via_srq_receive(struct via_srq *srq, const struct via_receive *receives, int count)
{
    struct via_nic *nic = srq->object.nic;
    int result = nic_lock(nic);

    if (UNLIKELY(result))
        return result;
    result = post_receives(&srq->queue, receives, count);
    lock_release(&nic->lock);
    return result;
}

static void dispose_srq(struct object *object)
{
    struct via_srq *srq = CONTAINER_OF(object, struct via_srq, object);

    srq->domain->object.users--;
    free(srq->queue.receives);
}

static int create_srq(struct via_domain *domain, struct via_srq_options options, struct via_srq **result)
{
    struct via_srq *srq = object_create(domain->object.nic, OBJECT_SRQ, sizeof *srq, dispose_srq);

    if (!srq)
        return -ENOMEM;
    srq->domain = domain;
    domain->object.users++;

    int error = receive_queue_init(&srq->queue, options.depth ? options.depth : DEFAULT_SRQ_DEPTH,
                                   options.pieces ? options.pieces : 1, domain->id);
    if (error)
        object_free(&srq->object);
    else
        *result = srq;
    return error;
}

int via_srq_create(struct via_domain *domain, const struct via_srq_options *options, struct via_srq **srq)
{
    struct via_nic *nic = domain->object.nic;
    int error = nic_enter(nic);

    return error ? error : nic_leave(nic, create_srq(domain, options ? *options : (struct via_srq_options){0}, srq));
}

int via_srq_destroy(struct via_srq *srq)
{
    return object_destroy(&srq->object, "a queue pair still uses the shared receive queue");
}
