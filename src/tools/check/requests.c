/* Watching a request's buffers, from its post until the program can know that they are its own again. We may have
 * copied them long before that, but a card need not have. */
#include <inttypes.h>

#include "check.h"
#include "transport/native/peer.h"
#include "viaduct/fault.h"

/* What the checker remembers of a request. */
struct shadow_request {
    struct stack *posted;
    uint64_t digest;
    uint64_t write_count; /* the checker's, at the post */
    uint32_t fetches;     /* how many reads and atomics came before it */
    uint16_t read_depth;  /* of a read or an atomic: how many a card may have had outstanding with it */
    bool needs_recheck;   /* its buffers were sound at the post */
};

/* A ring beside a send queue, with the same positions. The buffers of requests before `settled` are the program's. */
struct shadow_queue {
    uint32_t settled, end;
    uint32_t answered;             /* those before it had been sent when the peer's latest message came */
    uint32_t unsignalled;          /* how many of the latest */
    uint32_t fetches, fenced;      /* how many reads and atomics there were: in all, and before the latest fence */
    uint64_t retries, rnr_retries; /* the queue pair's, at its last success */
    struct shadow_request requests[];
};

static struct shadow_queue **shadow_slot(struct checker *checker, const struct via_qp *qp)
{
    return &checker->shadows[qp->index];
}

/* NULL if nothing has been posted since the queue pair was made or reset. */
static struct shadow_queue *shadow_of(struct checker *checker, const struct via_qp *qp)
{
    struct shadow_queue *shadow = *shadow_slot(checker, qp);

    return shadow && shadow->end == qp->sq.tail ? shadow : NULL;
}

void check_forget_qp(struct checker *checker, const struct via_qp *qp)
{
    free(*shadow_slot(checker, qp));
    *shadow_slot(checker, qp) = NULL;
}

bool request_is_settled(struct checker *checker, const struct via_qp *qp, uint32_t position)
{
    const struct shadow_queue *shadow = *shadow_slot(checker, qp);

    return !shadow || (int32_t)(shadow->settled - position) > 0;
}

const char *op_name(unsigned op)
{
    return op == VIA_OP_SEND ? "a send" : op == VIA_OP_READ ? "a read" : op_is_atomic(op) ? "an atomic" : "a write";
}

struct inspection {
    bool is_sound;       /* every piece is in a checked region, and is there */
    bool is_overwritten; /* by the NIC, as when a program receives into the buffer that it sends from */
    uint64_t digest;     /* of what a send or a write carries */
};

static void report_revoked(const struct via_qp *qp, const struct wqe *wqe, uint32_t key, struct stack *revoked,
                           struct stack *posted)
{
    finding(MISTAKE_DEREGISTERED, (struct evidence){.stacks = {{"deregistered", revoked}, {"posted", posted}}},
            "region 0x%x was deregistered before the completion of %s that uses it (id %" PRIu64 ", queue pair 0x%x)",
            key, op_name(wqe->op), wqe->id, qp->number);
}

static void check_for_poison(struct checked_region *region, const uint8_t *bytes, size_t length, struct stack *posted)
{
    uint8_t start[POISON_SAMPLE_BYTES];

    if (!region->is_poisoned || region->is_shared || length < sizeof start ||
        !umem_read(region->umem, start, bytes, sizeof start) || !is_poison(start))
        return;
    region->is_shared = true;
    finding(MISTAKE_SENT_POISON, (struct evidence){.stacks = {{"posted", posted}}},
            "the bytes sent from %p were poisoned when a receive was posted there; --no-poison leaves them alone",
            (const void *)bytes);
}

/* Runs at the post, and again when the request is settled. With `finds_nic_writes`, it takes no digest. */
static struct inspection inspect(struct checker *checker, const struct via_qp *qp, const struct wqe *wqe,
                                 const struct shadow_request *request, bool finds_nic_writes)
{
    struct inspection result = {.is_sound = true};
    const struct via_piece *piece = wqe->pieces;

    for (uint32_t left = wqe->length; left; left -= piece++->length) {
        uint8_t *bytes;
        struct checked_region *region = region_of_piece(checker, piece, qp->domain_id, &bytes);
        struct stack *revoked = !region && request->needs_recheck ? revocation_of(checker, piece->key) : NULL;

        if (!piece->length)
            continue;
        if (revoked)
            report_revoked(qp, wqe, piece->key, revoked, request->posted);
        if (!region || memory_is_gone(checker, region, bytes, piece->length, op_name(wqe->op), request->posted))
            return (struct inspection){0};
        if (op_fetches(wqe->op))
            continue;
        if (!request->needs_recheck)
            check_for_poison(region, bytes, piece->length, request->posted);
        if (finds_nic_writes)
            result.is_overwritten |= nic_has_written(checker, range_at(bytes, piece->length), request->write_count);
        else if (!digest_memory(region, bytes, piece->length, &result.digest))
            return (struct inspection){0};
    }
    return result;
}

static void count_fetch(const struct via_qp *qp, struct shadow_queue *shadow, struct shadow_request *request)
{
    uint32_t settled = shadow->requests[shadow->settled & qp->sq.mask].fetches;
    uint32_t count = ++shadow->fetches;

    request->read_depth = (uint16_t)least(least(count - settled, count - shadow->fenced), qp->attr.read_depth);
    if (!qp->attr.read_depth && qp->attr.path_mtu)
        finding(MISTAKE_READ_DEPTH, (struct evidence){.stacks = {{"posted", request->posted}}},
                "a read or an atomic was posted on queue pair 0x%x, whose max_rd_atomic (initiator_depth) is 0",
                qp->number);
}

bool check_post(struct checker *checker, const struct via_qp *qp, uint32_t position)
{
    struct shadow_queue **place = shadow_slot(checker, qp), *shadow = *place;
    const struct wqe *wqe = wqe_at(&qp->sq, position);

    if (!shadow && !(shadow = *place = calloc(1, sizeof *shadow + (qp->sq.mask + 1) * sizeof *shadow->requests)))
        return false;
    if (shadow->end != position)
        *shadow = (struct shadow_queue){.settled = position,
                                        .answered = position,
                                        .retries = qp->counters.retries,
                                        .rnr_retries = qp->counters.rnr_retries};
    shadow->end = position + 1;
    shadow->unsignalled = wqe->flags & VIA_UNSIGNALLED ? shadow->unsignalled + 1 : 0;

    struct shadow_request *request = &shadow->requests[position & qp->sq.mask];
    *request = (struct shadow_request){
        .posted = stack_take(), .write_count = checker->write_count, .fetches = shadow->fetches};
    if (qp->attr.state == VIA_QP_ERROR)
        return false;
    if (wqe->flags & VIA_FENCE)
        shadow->fenced = shadow->fetches;
    if (op_fetches(wqe->op))
        count_fetch(qp, shadow, request);
    if (qp->options.fails_as_card && (!wqe->deferral || wqe->deferral == DEFER_LOCAL))
        check_overlaps(checker, qp, position, request->posted);
    if (wqe->deferral || wqe->flags & VIA_INLINE)
        return !wqe->deferral;

    struct inspection first = inspect(checker, qp, wqe, request, false);
    request->needs_recheck = first.is_sound;
    request->digest = first.digest;
    return first.is_sound;
}

static void settle(struct checker *checker, const struct via_qp *qp, struct shadow_queue *shadow, uint32_t position)
{
    const struct wqe *wqe = wqe_at(&qp->sq, position);
    struct shadow_request *request = &shadow->requests[position & qp->sq.mask];

    if (!request->needs_recheck || (qp->swap.is_on && position - qp->swap.position < 2))
        return;

    struct inspection last = inspect(checker, qp, wqe, request, false);
    if (last.is_sound && last.digest != request->digest && !inspect(checker, qp, wqe, request, true).is_overwritten)
        finding(MISTAKE_CHANGED, (struct evidence){.stacks = {{"posted", request->posted}}},
                "the %u bytes of %s at %p changed before its completion was polled (id %" PRIu64 ", queue pair 0x%x)",
                wqe->length, op_name(wqe->op), wqe->pieces->address, wqe->id, qp->number);
    request->needs_recheck = false;
}

static void settle_until(struct checker *checker, const struct via_qp *qp, struct shadow_queue *shadow, uint32_t end)
{
    while ((int32_t)(end - shadow->settled) > 0)
        settle(checker, qp, shadow, shadow->settled++);
}

void check_exchange(struct checker *checker, const struct via_qp *qp, uint32_t position)
{
    struct shadow_queue *shadow = *shadow_slot(checker, qp);

    if (!shadow)
        return;

    struct shadow_request *requests = shadow->requests, moved = requests[position & qp->sq.mask];
    requests[position & qp->sq.mask] = requests[qp->sq.head & qp->sq.mask];
    requests[qp->sq.head & qp->sq.mask] = moved;
}

void check_polled(struct checker *checker, const struct via_qp *qp)
{
    struct shadow_queue *shadow = shadow_of(checker, qp);

    if (shadow)
        settle_until(checker, qp, shadow, qp->sq.tail - (qp->options.send_depth - qp->sq.free_slots));
}

void check_arrival(struct checker *checker, const struct via_qp *qp)
{
    struct shadow_queue *shadow = shadow_of(checker, qp);

    /* Datagrams may wait here for milliseconds while a channel is set up, which they never do on a card. */
    if (shadow)
        shadow->answered = qp_is_for_datagrams(qp) || qp_is_held(qp) ? qp->sq.tail : qp->sq.next;
}

void check_answered(struct checker *checker, const struct via_qp *qp)
{
    struct shadow_queue *shadow = shadow_of(checker, qp);

    if (shadow)
        settle_until(checker, qp, shadow, shadow->answered);
}

static void check_retries(const struct via_qp *qp, struct stack *posted)
{
    enum { TIMER_0_US = 655360 };
    struct evidence evidence = {.stacks = {{"posted", posted}}};

    /* Retrying for ever is a way of flow control. */
    if (qp->attr.rnr_retry_count != VIA_RETRY_FOREVER)
        finding(MISTAKE_LATE_RECEIVE, evidence,
                "a send on queue pair 0x%x found no receive, and worked only because one came within its %u retries",
                qp->number, qp->attr.rnr_retry_count);
    else if (qp->options.fails_as_card && qp->sq.syndrome == TIMER_0_US)
        finding(MISTAKE_RNR_TIMER, evidence,
                "a send on queue pair 0x%x found no receive, and a card then waits for 655 ms: that is what the peer's "
                "min_rnr_timer of 0 means, which rdma_cm sets too. 1 is the shortest",
                qp->number);
}

void check_retire(struct checker *checker, const struct via_qp *qp, uint32_t position, enum via_status status)
{
    struct shadow_queue *shadow = shadow_of(checker, qp);

    if (!shadow)
        return;

    struct shadow_request *request = &shadow->requests[position & qp->sq.mask];
    if (status == VIA_STATUS_LOCAL_PROTECTION)
        settle(checker, qp, shadow, position);
    /* A program may well learn from an event that its queue pair has failed, and take its buffers back. */
    for (uint32_t i = shadow->settled; status && (int32_t)(position - i) >= 0; shadow->settled = ++i)
        shadow->requests[i & qp->sq.mask].needs_recheck = false;
    if (status || !qp_keeps_order(qp))
        return;
    if (qp->peer_read_depth && request->read_depth > qp->peer_read_depth)
        finding(MISTAKE_READ_DEPTH, (struct evidence){.stacks = {{"posted", request->posted}}},
                "queue pair 0x%x had %u reads and atomics outstanding, and its peer has room for %u: its max_rd_atomic "
                "(%u) must not exceed the peer's max_dest_rd_atomic",
                qp->number, request->read_depth, qp->peer_read_depth, qp->attr.read_depth);
    if (shadow->rnr_retries != qp->counters.rnr_retries && !via_fault_is_on()) /* a NAK may be injected */
        check_retries(qp, request->posted);
    /* Over RoCE, a peer that is not ready looks just like a lost packet. */
    if (shadow->retries != qp->counters.retries && !via_fault_is_on() && qp->options.fails_as_card &&
        qp->transport == &native_transport)
        finding(MISTAKE_PEER_NOT_READY, (struct evidence){.stacks = {{"posted", request->posted}}},
                "a request on queue pair 0x%x came before its peer was ready (RTR): a card drops it, and tries again "
                "only %u times, each after its whole timeout",
                qp->number, qp->attr.retry_count);
    shadow->rnr_retries = qp->counters.rnr_retries;
    shadow->retries = qp->counters.retries;
}

/* Only once a request is refused: a program may fill its queue exactly, and have no more to post. */
void check_full(struct checker *checker, const struct via_qp *qp)
{
    const struct shadow_queue *shadow = shadow_of(checker, qp);

    if (shadow && shadow->unsignalled >= qp->options.send_depth && qp->attr.state != VIA_QP_ERROR)
        finding(MISTAKE_UNSIGNALLED, (struct evidence){.stacks = {{"refused", stack_take()}}},
                "the send queue of queue pair 0x%x is full for good: none of its %u requests is signalled", qp->number,
                qp->options.send_depth);
}
