/* Watching a request's buffers, from its post until the program can know that they are its own again. We may have
 * copied them long before that, but a card need not have. */
#include <inttypes.h>

#include "check.h"
#include "transport/native/peer.h"
#include "viaduct/fault.h"

struct watched {
    struct stack *posted;
    uint64_t digest;
    uint64_t write_count; /* the checker's, at the post */
    uint32_t fetches;     /* how many reads and atomics came before it */
    uint16_t read_depth;  /* of one of those: how many a card may have had under way with it */
    bool is_open;         /* its buffers were sound, and are still to be looked at */
};

/* Beside a send queue, with the same positions. Those before `settled` have been dealt with. */
struct watched_request {
    uint32_t settled, end;
    uint32_t answered;             /* those before it had been sent when the peer's latest message came */
    uint32_t unsignalled;          /* how many of the latest */
    uint32_t fetches, fenced;      /* how many reads and atomics there were: in all, and before the latest fence */
    uint64_t retries, rnr_retries; /* the queue pair's, at its last success */
    struct watched requests[];
};

static struct watched_request **watch_place(struct checker *checker, const struct via_qp *qp)
{
    return &checker->watches[qp->index];
}

/* NULL if nothing has been posted since the queue pair was made or reset. */
static struct watched_request *watch_of(struct checker *checker, const struct via_qp *qp)
{
    struct watched_request *watched_request = *watch_place(checker, qp);

    return watched_request && watched_request->end == qp->sq.tail ? watched_request : NULL;
}

void check_forget_qp(struct checker *checker, const struct via_qp *qp)
{
    free(*watch_place(checker, qp));
    *watch_place(checker, qp) = NULL;
}

bool request_is_settled(struct checker *checker, const struct via_qp *qp, uint32_t position)
{
    const struct watched_request *watched_request = *watch_place(checker, qp);

    return !watched_request || (int32_t)(watched_request->settled - position) > 0;
}

const char *op_name(unsigned op)
{
    return op == VIA_OP_SEND ? "a send" : op == VIA_OP_READ ? "a read" : op_is_atomic(op) ? "an atomic" : "a write";
}

/* Fletcher's sums in eight lanes, which keep up with memory. The program may be writing, as that is what we look for.
 */
static __attribute__((no_sanitize("thread"))) uint64_t add_to_digest(uint64_t digest, const uint8_t *bytes,
                                                                     size_t length)
{
    typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t word __attribute__((aligned(1), may_alias));
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    pair sums[4] = {0}, totals[4] = {0};
    size_t at = 0;

    for (; at + sizeof sums <= length; at += sizeof sums) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            totals[i] += sums[i] += ((const pair *)(bytes + at))[i];
    }
    if (at) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            digest =
                (((digest * odd + sums[i][0]) * odd + sums[i][1]) * odd + totals[i][0] * 2) * odd + totals[i][1] * 2;
    }
    for (; at + sizeof(word) <= length; at += sizeof(word))
        digest = digest * odd + *(const word *)(bytes + at);
    for (; at < length; at++)
        digest = digest * odd + bytes[at];
    return digest;
}

static void digest_run(void *digest, const void *bytes, size_t length, size_t detail)
{
    (void)detail;
    *(uint64_t *)digest = add_to_digest(*(uint64_t *)digest, bytes, length);
}

bool digest_memory(const struct checked_region *region, const void *bytes, size_t length, uint64_t *digest)
{
    return umem_access(region->umem->accessor, NULL, false, digest_run, digest, bytes, length, 0);
}

struct inspection {
    bool is_sound;       /* every piece is in a checked region, and is there */
    bool is_overwritten; /* by the NIC, as when a program receives into the buffer that it sends from */
    uint64_t digest;     /* of what a send or a write carries */
};

static void report_revoked(const struct via_qp *qp, const struct wqe *wqe, uint32_t key, struct stack *revoked,
                           struct stack *posted)
{
    finding(MISTAKE_DEREGISTERED, (struct evidence){.exhibits = {{"deregistered", revoked}, {"posted", posted}}},
            "region 0x%x was deregistered before the completion of %s that uses it (id %" PRIu64 ", queue pair 0x%x)",
            key, op_name(wqe->op), wqe->id, qp->number);
}

static void check_for_poison(struct checked_region *region, const uint8_t *bytes, size_t length, struct stack *posted)
{
    uint8_t start[POISON_TELLING_BYTES];

    if (!region->is_poisoned || region->is_shared || length < sizeof start ||
        !umem_read(region->umem, start, bytes, sizeof start) || !is_poison(start))
        return;
    region->is_shared = true;
    finding(MISTAKE_SENT_POISON, (struct evidence){.exhibits = {{"posted", posted}}},
            "the bytes sent from %p were poisoned when a receive was posted there; --no-poison leaves them alone",
            (const void *)bytes);
}

/* At the post, and again once it `is_open`. */
static struct inspection inspect(struct checker *checker, const struct via_qp *qp, const struct wqe *wqe,
                                 const struct watched *watched, bool is_suspect)
{
    struct inspection result = {.is_sound = true};
    const struct via_piece *piece = wqe->pieces;

    for (uint32_t left = wqe->length; left; left -= piece++->length) {
        uint8_t *bytes;
        struct checked_region *region = region_of_piece(checker, piece, qp->domain_id, &bytes);
        struct stack *revoked = !region && watched->is_open ? revocation_of(checker, piece->key) : NULL;

        if (!piece->length)
            continue;
        if (revoked)
            report_revoked(qp, wqe, piece->key, revoked, watched->posted);
        if (!region || memory_is_gone(checker, region, bytes, piece->length, op_name(wqe->op), watched->posted))
            return (struct inspection){0};
        if (op_fetches(wqe->op))
            continue;
        if (!watched->is_open)
            check_for_poison(region, bytes, piece->length, watched->posted);
        if (is_suspect)
            result.is_overwritten |= nic_has_written(checker, range_at(bytes, piece->length), watched->write_count);
        else if (!digest_memory(region, bytes, piece->length, &result.digest))
            return (struct inspection){0};
    }
    return result;
}

static void count_fetch(const struct via_qp *qp, struct watched_request *watched_request, struct watched *watched)
{
    uint32_t settled = watched_request->requests[watched_request->settled & qp->sq.mask].fetches;
    uint32_t count = ++watched_request->fetches;

    watched->read_depth = (uint16_t)least(least(count - settled, count - watched_request->fenced), qp->attr.read_depth);
    if (!qp->attr.read_depth && qp->attr.path_mtu)
        finding(MISTAKE_READ_DEPTH, (struct evidence){.exhibits = {{"posted", watched->posted}}},
                "a read or an atomic was posted on queue pair 0x%x, whose max_rd_atomic (initiator_depth) is 0",
                qp->number);
}

bool check_post(struct checker *checker, const struct via_qp *qp, uint32_t position)
{
    struct watched_request **place = watch_place(checker, qp), *watched_request = *place;
    const struct wqe *wqe = wqe_at(&qp->sq, position);

    if (!watched_request && !(watched_request = *place = calloc(
                                  1, sizeof *watched_request + (qp->sq.mask + 1) * sizeof *watched_request->requests)))
        return false;
    if (watched_request->end != position)
        *watched_request = (struct watched_request){.settled = position,
                                                    .answered = position,
                                                    .retries = qp->counters.retries,
                                                    .rnr_retries = qp->counters.rnr_retries};
    watched_request->end = position + 1;
    watched_request->unsignalled = wqe->flags & VIA_UNSIGNALLED ? watched_request->unsignalled + 1 : 0;

    struct watched *watched = &watched_request->requests[position & qp->sq.mask];
    *watched = (struct watched){
        .posted = stack_take(), .write_count = checker->write_count, .fetches = watched_request->fetches};
    if (qp->attr.state == VIA_QP_ERROR)
        return false;
    if (wqe->flags & VIA_FENCE)
        watched_request->fenced = watched_request->fetches;
    if (op_fetches(wqe->op))
        count_fetch(qp, watched_request, watched);
    if (qp->options.fails_as_card && (!wqe->deferral || wqe->deferral == DEFER_LOCAL))
        check_overlaps(checker, qp, position, watched->posted);
    if (wqe->deferral || wqe->flags & VIA_INLINE)
        return !wqe->deferral;

    struct inspection first = inspect(checker, qp, wqe, watched, false);
    watched->is_open = first.is_sound;
    watched->digest = first.digest;
    return first.is_sound;
}

static void settle(struct checker *checker, const struct via_qp *qp, struct watched_request *watched_request,
                   uint32_t position)
{
    const struct wqe *wqe = wqe_at(&qp->sq, position);
    struct watched *watched = &watched_request->requests[position & qp->sq.mask];

    if (!watched->is_open || (qp->swap.is_on && position - qp->swap.position < 2))
        return;

    struct inspection last = inspect(checker, qp, wqe, watched, false);
    if (last.is_sound && last.digest != watched->digest && !inspect(checker, qp, wqe, watched, true).is_overwritten)
        finding(MISTAKE_CHANGED, (struct evidence){.exhibits = {{"posted", watched->posted}}},
                "the %u bytes of %s at %p changed before its completion was polled (id %" PRIu64 ", queue pair 0x%x)",
                wqe->length, op_name(wqe->op), wqe->pieces->address, wqe->id, qp->number);
    watched->is_open = false;
}

static void settle_until(struct checker *checker, const struct via_qp *qp, struct watched_request *watched_request,
                         uint32_t end)
{
    while ((int32_t)(end - watched_request->settled) > 0)
        settle(checker, qp, watched_request, watched_request->settled++);
}

void check_exchange(struct checker *checker, const struct via_qp *qp, uint32_t position)
{
    struct watched_request *watched_request = *watch_place(checker, qp);

    if (!watched_request)
        return;

    struct watched *requests = watched_request->requests, moved = requests[position & qp->sq.mask];
    requests[position & qp->sq.mask] = requests[qp->sq.head & qp->sq.mask];
    requests[qp->sq.head & qp->sq.mask] = moved;
}

void check_polled(struct checker *checker, const struct via_qp *qp)
{
    struct watched_request *watched_request = watch_of(checker, qp);

    if (watched_request)
        settle_until(checker, qp, watched_request, qp->sq.tail - (qp->options.send_depth - qp->sq.free_slots));
}

void check_arrival(struct checker *checker, const struct via_qp *qp)
{
    struct watched_request *watched_request = watch_of(checker, qp);

    /* Datagrams may wait here for milliseconds while a channel is set up, which they never do on a card. */
    if (watched_request)
        watched_request->answered = qp_is_for_datagrams(qp) || qp_is_held(qp) ? qp->sq.tail : qp->sq.next;
}

void check_answered(struct checker *checker, const struct via_qp *qp)
{
    struct watched_request *watched_request = watch_of(checker, qp);

    if (watched_request)
        settle_until(checker, qp, watched_request, watched_request->answered);
}

static void check_retries(const struct via_qp *qp, struct stack *posted)
{
    enum { TIMER_0_US = 655360 };
    struct evidence evidence = {.exhibits = {{"posted", posted}}};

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
    struct watched_request *watched_request = watch_of(checker, qp);

    if (!watched_request)
        return;

    struct watched *watched = &watched_request->requests[position & qp->sq.mask];
    if (status == VIA_STATUS_LOCAL_PROTECTION)
        settle(checker, qp, watched_request, position);
    /* A program may well learn from an event that its queue pair has failed, and take its buffers back. */
    for (uint32_t i = watched_request->settled; status && (int32_t)(position - i) >= 0; watched_request->settled = ++i)
        watched_request->requests[i & qp->sq.mask].is_open = false;
    if (status || !qp_keeps_order(qp))
        return;
    if (qp->peer_read_depth && watched->read_depth > qp->peer_read_depth)
        finding(MISTAKE_READ_DEPTH, (struct evidence){.exhibits = {{"posted", watched->posted}}},
                "queue pair 0x%x had %u reads and atomics outstanding, and its peer has room for %u: its max_rd_atomic "
                "(%u) must not exceed the peer's max_dest_rd_atomic",
                qp->number, watched->read_depth, qp->peer_read_depth, qp->attr.read_depth);
    if (watched_request->rnr_retries != qp->counters.rnr_retries && !via_fault_is_on()) /* a NAK may be injected */
        check_retries(qp, watched->posted);
    /* Over RoCE, a peer that is not ready looks just like a lost packet. */
    if (watched_request->retries != qp->counters.retries && !via_fault_is_on() && qp->options.fails_as_card &&
        qp->transport == &native_transport)
        finding(MISTAKE_EARLY, (struct evidence){.exhibits = {{"posted", watched->posted}}},
                "a request on queue pair 0x%x came before its peer was ready (RTR): a card drops it, and tries again "
                "only %u times, each after its whole timeout",
                qp->number, qp->attr.retry_count);
    watched_request->rnr_retries = qp->counters.rnr_retries;
    watched_request->retries = qp->counters.retries;
}

/* Only once a request is refused: a program may fill its queue exactly, and have no more to post. */
void check_full(struct checker *checker, const struct via_qp *qp)
{
    const struct watched_request *watched_request = watch_of(checker, qp);

    if (watched_request && watched_request->unsignalled >= qp->options.send_depth && qp->attr.state != VIA_QP_ERROR)
        finding(MISTAKE_UNSIGNALLED, (struct evidence){.exhibits = {{"refused", stack_take()}}},
                "the send queue of queue pair 0x%x is full for good: none of its %u requests is signalled", qp->number,
                qp->options.send_depth);
}
