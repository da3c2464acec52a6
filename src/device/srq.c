#include "srq.h"

#include <search.h>
#include <stdlib.h>

#include "domain.h"
#include "qp.h"

enum { DEFAULT_DEPTH = 256 };

static int compare_numbers(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

struct via_srq *srq_find(struct via_nic *nic, uint32_t number)
{
    uint32_t **node = number <= NUMBER_MASK ? tfind(&number, &nic->srqs, compare_numbers) : NULL;

    return node ? CONTAINER_OF(*node, struct via_srq, number) : NULL;
}

static void set_queues(struct via_qp *qp, struct via_srq *srq)
{
    struct via_cq *cq = srq ? srq->options.cq : qp->options.receive_cq;

    if (qp->rq != &qp->own_rq) {
        LIST_REMOVE(qp, selector_entry);
        qp->has_changed_cq |= cq != qp->receive_cq;
    }
    if (srq)
        LIST_INSERT_HEAD(&srq->selectors, qp, selector_entry);
    qp->rq = srq ? &srq->queue : &qp->own_rq;
    qp->receive_cq = cq;
}

void srq_deselect(struct via_qp *qp)
{
    set_queues(qp, NULL);
    qp->has_changed_cq = false;
}

bool srq_select(struct via_qp *qp, uint32_t number)
{
    if (qp->rq != &qp->own_rq && CONTAINER_OF(qp->rq, struct via_srq, queue)->number == number)
        return true;

    struct via_srq *srq = qp->inbound.offset ? NULL : srq_find(qp->object.nic, number);
    if (!srq || srq->options.extended_domain != qp->domain)
        return false;
    set_queues(qp, srq);
    qp->served_domain = srq->domain->id;
    return true;
}

/* EXTENDED queue pairs are not its users: they only happen to have named it last. */
static void deselect(struct via_srq *srq)
{
    cq_purge(srq->options.cq, NULL, &srq->queue.free_slots);
    for (struct via_qp *qp; (qp = LIST_FIRST(&srq->selectors));) {
        set_queues(qp, NULL);
        qp->inbound.has_claimed = false;
    }
}

void srq_reach_limit(struct receive_queue *rq)
{
    struct via_srq *srq = CONTAINER_OF(rq, struct via_srq, queue);

    rq->limit = 0;
    event_raise(srq->object.nic, (struct via_event){.kind = VIA_EVENT_SRQ_LIMIT,
                                                    .srq = srq,
                                                    .reason = "a shared receive queue has fallen below its limit"});
}

static void count_as_user(struct via_srq *srq, int change)
{
    srq->domain->object.users += (uint32_t)change;
    if (!srq->options.cq)
        return;
    srq->options.cq->object.users += (uint32_t)change;
    srq->options.extended_domain->object.users += (uint32_t)change;
}

static int allocate_queue(struct receive_queue *rq, uint32_t depth, uint32_t pieces, uint32_t domain)
{
    if (check_queue_shape(depth, pieces))
        return -EINVAL;

    size_t bytes = receive_queue_init(rq, depth, pieces, domain);
    rq->receives = malloc(bytes);
    return rq->receives ? 0 : fail_to(-ENOMEM, "allocate a receive queue");
}

static void dispose_srq(struct object *object)
{
    struct via_srq *srq = CONTAINER_OF(object, struct via_srq, object);

    tdelete(&srq->number, &object->nic->srqs, compare_numbers);
    if (srq->options.cq)
        deselect(srq);
    events_forget(object->nic, srq);
    count_as_user(srq, -1);
    free(srq->queue.receives);
    free(srq->queue.overflow);
}

/* An extended queue's number holds the NIC's slot, so that requesters can find it. Returns 0 if there is none left. */
static uint32_t next_number(struct via_nic *nic, bool is_extended)
{
    for (int tries = 0; tries < (is_extended ? QP_INDEXES : NUMBER_MASK); tries++) {
        uint32_t number = ++nic->last_srq_number & NUMBER_MASK;

        if (is_extended)
            number = (uint32_t)nic->link->slot << QP_INDEX_BITS | number % QP_INDEXES;
        if (number && !srq_find(nic, number))
            return number;
    }
    return 0;
}

static int create(struct via_domain *domain, struct via_srq_options options, struct via_srq **result)
{
    struct via_nic *nic = domain->object.nic;

    if (CHECK_RESERVED(&options))
        return -EINVAL;
    if (!options.cq != !options.extended_domain ||
        (options.cq && (options.cq->object.nic != nic || options.extended_domain->object.nic != nic)))
        return via_fail(-EINVAL, "extended_domain and cq go together, and must be of the same NIC");
    options.depth = options.depth ? options.depth : DEFAULT_DEPTH;
    options.pieces = options.pieces ? options.pieces : 1;

    uint32_t number = next_number(nic, options.cq);
    if (!number)
        return via_fail(-ENOMEM, "the NIC has no number left for an extended shared receive queue, of %d", QP_INDEXES);

    struct via_srq *srq = object_create(nic, OBJECT_SRQ, sizeof *srq, dispose_srq);
    if (!srq)
        return -ENOMEM;
    if (options.cq)
        nic->ops->merge_engines(nic);
    srq->domain = domain;
    srq->options = options;
    srq->number = number;
    count_as_user(srq, 1);

    int error = allocate_queue(&srq->queue, options.depth, options.pieces, domain->id);
    if (!error && !tsearch(&srq->number, &nic->srqs, compare_numbers))
        error = fail_to(-ENOMEM, "create a shared receive queue");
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

    return OUTERMOST(error ? error
                           : nic_leave(nic, create(domain, options ? *options : (struct via_srq_options){0}, srq)));
}

int via_srq_destroy(struct via_srq *srq)
{
    return OUTERMOST(object_destroy(&srq->object, "a queue pair still uses the shared receive queue"));
}

int via_srq_query(struct via_srq *srq, struct via_srq_info *info)
{
    int error = nic_enter(srq->object.nic);

    if (error)
        return OUTERMOST(error);
    *info = (struct via_srq_info){.number = srq->number, .options = srq->options, .limit = srq->queue.limit};
    return OUTERMOST(nic_leave(srq->object.nic, 0));
}

void *via_srq_context(const struct via_srq *srq)
{
    return srq->options.context;
}

static int resize(struct via_srq *srq, uint32_t depth)
{
    struct receive_queue *old = &srq->queue, resized;
    uint32_t occupied = srq->options.depth - old->free_slots;

    if (!depth || depth < occupied || depth < old->limit)
        return via_fail(-EINVAL, "a depth of %u is too small for %u receives and a limit of %u", depth, occupied,
                        old->limit);

    int error = allocate_queue(&resized, depth, old->pieces_max, old->domain);
    if (error)
        return error;
    for (uint32_t i = old->head; i != old->tail; i++)
        memcpy(receive_at(&resized, i), receive_at(old, i), old->stride);
    free(old->receives);
    old->receives = resized.receives;
    old->mask = resized.mask;
    old->free_slots = depth - occupied;
    srq->options.depth = depth;
    return 0;
}

int via_srq_resize(struct via_srq *srq, uint32_t depth)
{
    int error = nic_enter(srq->object.nic);

    return OUTERMOST(error ? error : nic_leave(srq->object.nic, resize(srq, depth)));
}

int via_srq_arm(struct via_srq *srq, uint32_t limit)
{
    int error = nic_enter(srq->object.nic);

    if (error)
        return OUTERMOST(error);
    if (limit > srq->options.depth)
        error = via_fail(-EINVAL, "a limit of %u exceeds the queue's depth of %u", limit, srq->options.depth);
    else
        srq->queue.limit = limit;
    return OUTERMOST(nic_leave(srq->object.nic, error));
}

int via_srq_receive(struct via_srq *srq, const struct via_receive *receives, int count)
{
    struct via_nic *nic = srq->object.nic;
    struct engine *engine = object_enter(&srq->object);

    if (UNLIKELY(!engine))
        return OUTERMOST(-ENODEV);

    int result = taps_ask_post(nic, __func__);
    if (!result)
        result = post_receives(nic, &srq->queue, receives, count);
    turns_note_work(&engine->turns, result);
    lock_release(&engine->lock);
    return OUTERMOST(result);
}
