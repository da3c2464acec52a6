/* Making, describing and destroying queue pairs. */
#include "qp.h"

#include <stdlib.h>

#include "domain.h"
#include "qp_state.h"
#include "region.h"
#include "srq.h"

enum {
    DEFAULT_DEPTH = 256,
    ALL_OPS = (2 << VIA_OP_INVALIDATE) - 1,
    UNRELIABLE_OPS = 1 << VIA_OP_SEND | 1 << VIA_OP_WRITE | 1 << VIA_OP_BIND | 1 << VIA_OP_INVALIDATE,
};

static const uint16_t postable[] = {
    [VIA_QP_RELIABLE] = ALL_OPS,
    [VIA_QP_UNRELIABLE] = UNRELIABLE_OPS,
    [VIA_QP_DATAGRAM] = 1 << VIA_OP_SEND,
    [VIA_QP_EXTENDED] = ALL_OPS,
    [VIA_QP_RELIABLE_DATAGRAM] = 1 << VIA_OP_SEND | 1 << VIA_OP_WRITE | 1 << VIA_OP_READ,
};

static int check_type(const struct via_nic *nic, const struct via_qp_options *options)
{
    bool is_srd = options->type == VIA_QP_RELIABLE_DATAGRAM;

    if (CHECK_RESERVED(options))
        return -EINVAL;
    if (options->type > VIA_QP_RELIABLE_DATAGRAM || (options->type == VIA_QP_EXTENDED && options->srq))
        return via_fail(-EINVAL, "unknown queue pair type, or an EXTENDED one with a shared receive queue of its own");
    if (options->type != VIA_QP_DATAGRAM && is_srd != nic->is_efa)
        return via_fail(-EINVAL, "only a NIC that is an EFA has reliable datagrams, and it has no connections");
    if (options->features & ~(uint64_t)(is_srd ? VIA_QP_WRITES_TAKE_NO_RECEIVE : 0))
        return via_fail(-EINVAL,
                        "the options have `features` that this type lacks: clear them first, or use a later Viaduct");
    return 0;
}

static int complete_options(const struct via_nic *nic, struct via_qp_options *options)
{
    options->receive_cq = options->receive_cq ? options->receive_cq : options->send_cq;
    options->send_depth = options->send_depth ? options->send_depth : DEFAULT_DEPTH;
    options->send_pieces = options->send_pieces ? options->send_pieces : 1;
    options->inline_bytes = (uint32_t)greatest(options->inline_bytes, nic->is_efa ? 0 : INLINE_BYTES_MIN);
    options->message_bytes =
        least(options->message_bytes ? options->message_bytes : UINT64_MAX,
              options->type == VIA_QP_DATAGRAM ? nic->info.limits.datagram_bytes : MESSAGE_BYTES_MAX);
    if (port_check_number(nic, options->device) || check_type(nic, options))
        return -EINVAL;
    if (options->srq && options->srq->options.extended_domain)
        return via_fail(-EINVAL, "that shared receive queue is for EXTENDED queue pairs");
    if (options->srq || options->type == VIA_QP_EXTENDED) {
        options->receive_depth = options->receive_pieces = 0;
    } else {
        options->receive_depth = options->receive_depth ? options->receive_depth : DEFAULT_DEPTH;
        options->receive_pieces = options->receive_pieces ? options->receive_pieces : 1;
    }

    if (options->send_cq->object.nic != nic || options->receive_cq->object.nic != nic ||
        (options->srq && options->srq->object.nic != nic))
        return via_fail(-EINVAL, "a completion queue or the shared receive queue belongs to another NIC");
    if (options->inline_bytes > INLINE_BYTES_MAX)
        return via_fail(-EINVAL, "%u inline bytes exceed the limit of %d", options->inline_bytes, INLINE_BYTES_MAX);

    int error = check_access(options->access, VIA_ACCESS_ALL);
    return error ? error : check_queue_shape(options->send_depth, options->send_pieces);
}

/* In one block, which starts with the send queue. */
static int allocate_queues(struct via_qp *qp)
{
    const struct via_qp_options *options = &qp->options;
    size_t listed = options->send_pieces * sizeof(struct via_piece);
    bool keeps = options->type == VIA_QP_DATAGRAM && options->inline_bytes < DATAGRAM_KEPT_BYTES;
    size_t inlined = sizeof(struct via_piece) + padded(keeps ? DATAGRAM_KEPT_BYTES : options->inline_bytes);

    qp->sq.stride =
        (uint32_t)(sizeof(struct wqe) + greatest(listed, inlined) + (qp_keeps_order(qp) ? 0 : sizeof(uint64_t)));
    qp->sq.mask = power_of_two_from(options->send_depth) - 1;
    if (!options->srq && check_queue_shape(options->receive_depth, options->receive_pieces))
        return -EINVAL;

    size_t sends = (qp->sq.mask + (size_t)1) * qp->sq.stride;
    size_t receives =
        options->srq ? 0 : receive_queue_init(qp->rq, options->receive_depth, options->receive_pieces, qp->domain_id);
    size_t claimed = options->type == VIA_QP_EXTENDED ? receive_bytes(PIECES_MAX) : qp->rq->stride;

    qp->sq.wqes = malloc(sends + claimed + receives + options->send_depth * qp->transport->request_bytes);
    if (!qp->sq.wqes)
        return fail_to(-ENOMEM, "allocate a queue pair");
    qp->inbound.claimed = (void *)(qp->sq.wqes + sends);
    qp->own_rq.receives = qp->sq.wqes + sends + claimed;
    qp->sq.transport_requests = qp->own_rq.receives + receives;
    qp->own_rq.datagram_bytes = options->type == VIA_QP_DATAGRAM ? (uint32_t)options->message_bytes : 0;
    return 0;
}

/* Indexes are given out in order from a random start, so that a stale number is unlikely to name a new queue pair. */
static void assign_number(struct via_nic *nic, struct via_qp *qp)
{
    uint32_t index = nic->last_qp_number ? nic->last_qp_number + 1 : nic_random(nic);

    while (nic->qps[nic_qp_number(nic, index) % QP_INDEXES])
        index++;
    nic->last_qp_number = qp->number = nic_qp_number(nic, index);
    qp->index = qp->number % QP_INDEXES;
    nic->qps[qp->index] = qp;
}

static void count_as_user(struct via_qp *qp, int change)
{
    qp->domain->object.users += (uint32_t)change;
    qp->options.send_cq->object.users += (uint32_t)change;
    qp->options.receive_cq->object.users += (uint32_t)change;
    if (qp->options.srq)
        qp->options.srq->object.users += (uint32_t)change;
}

static void dispose_qp(struct object *object)
{
    struct via_qp *qp = CONTAINER_OF(object, struct via_qp, object);

    qp->is_leaving_completions = qp->options.leaves_completions;
    qp_reset(qp);
    events_forget(object->nic, qp);
    /* A callback that was running may have connected it again. */
    if (qp->attr.state != VIA_QP_RESET) {
        qp_reset(qp);
        events_forget(object->nic, qp);
    }
    object->nic->ops->discard_dial(qp);
    object->nic->qps[qp->index] = NULL;
    traffic_count_qp(qp, &object->nic->ports[qp->options.device].departed);
    count_as_user(qp, -1);
    free(qp->own_rq.overflow);
    free(qp->sq.wqes);
}

int qp_create(struct via_domain *domain, struct via_qp_options options, const struct transport *transport,
              struct via_qp **result)
{
    struct via_nic *nic = domain->object.nic;
    int error = complete_options(nic, &options);

    if (error)
        return error;

    struct via_qp *qp = object_create(nic, OBJECT_QP, transport->qp_bytes, dispose_qp);
    if (!qp)
        return -ENOMEM;
    ASSERT(engine_of(&options.send_cq->object) == engine_of(&options.receive_cq->object));
    qp->object.engine = engine_of(&options.send_cq->object);
    qp->transport = transport;
    qp->options = options;
    qp->rq = options.srq ? &options.srq->queue : &qp->own_rq;
    qp->domain = domain;
    qp->domain_id = qp->served_domain = domain->id;
    qp->postable = postable[options.type];
    qp->receive_cq = options.receive_cq;
    count_as_user(qp, 1);
    assign_number(nic, qp);
    error = allocate_queues(qp);
    if (error) {
        object_free(&qp->object);
        return error;
    }
    qp->attr = (struct via_qp_attr){.access = options.access,
                                    .retry_count = 7,
                                    .retry_timeout_us = 1000000,
                                    .rnr_retry_count = VIA_RETRY_FOREVER,
                                    .rnr_delay_us = 1000};
    transport->reset(qp);
    qp_clear(qp);
    qp->attr.state = VIA_QP_IDLE;
    *result = qp;
    return 0;
}

/* Only a reliable connection's acknowledgements move `head_sequence` on from the first. */
static uint32_t next_send_sequence(const struct via_qp *qp)
{
    const struct send_queue *sq = &qp->sq;

    return sq->head_sequence + sq->next - (qp_is_reliable(qp) && qp_keeps_order(qp) ? sq->head : 0);
}

int via_qp_query(struct via_qp *qp, struct via_qp_info *info)
{
    int error = nic_enter(qp->object.nic);

    if (error)
        return OUTERMOST(error);
    *info = (struct via_qp_info){.number = qp->number,
                                 .options = qp->options,
                                 .attr = qp->attr,
                                 .counters = qp->counters,
                                 .reason = qp->reason,
                                 .draining = qp->is_draining,
                                 .has_send_error = qp->has_send_error,
                                 .next_send_sequence = next_send_sequence(qp),
                                 .next_receive_sequence = qp->inbound.sequence};
    return OUTERMOST(nic_leave(qp->object.nic, 0));
}

void *via_qp_context(const struct via_qp *qp)
{
    return qp->options.context;
}
