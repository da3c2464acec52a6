/* Reads and atomics, which a card answers in its own time: what else touches their bytes meanwhile. */
#include <inttypes.h>

#include "check.h"

/* A program may see the data of an unsignalled one arrive, and then knows as much as a completion would tell it. */
static bool is_unfinished(struct checker *checker, const struct fetch *fetch)
{
    return fetch->qp && ((int32_t)(fetch->position - fetch->qp->sq.head) >= 0 ||
                         (fetch->is_signalled && !request_is_settled(checker, fetch->qp, fetch->position)));
}

static struct range remote_range(const struct wqe *wqe)
{
    return range_at((const void *)(uintptr_t)wqe->remote_address, wqe->length);
}

/* The first of its pieces that overlaps the fetch's buffer, or NULL. Addresses are only comparable under one key. */
static const struct via_piece *piece_within(const struct wqe *wqe, const struct fetch *fetch)
{
    const struct via_piece *piece = wqe->pieces;

    for (uint32_t left = wqe->flags & VIA_INLINE ? 0 : wqe->length; left; left -= piece++->length)
        if (piece->key == fetch->local_key && piece->length &&
            range_overlaps(range_at(piece->address, piece->length), fetch->local))
            return piece;
    return NULL;
}

/* A responder executes atomics in order, so those need no fence among themselves. */
static const char *why_fence_is_needed(const struct wqe *wqe, const struct fetch *fetch)
{
    bool changes =
        wqe->op != VIA_OP_SEND && wqe->op != VIA_OP_READ && !(op_is_atomic(wqe->op) && op_is_atomic(fetch->op));

    if (changes && wqe->remote_key == fetch->remote_key && range_overlaps(remote_range(wqe), fetch->remote))
        return "changes remote bytes that are still to be fetched by";
    return !op_fetches(wqe->op) && piece_within(wqe, fetch) ? "carries bytes that are still to be filled by" : NULL;
}

static void check_fence(const struct via_qp *qp, const struct wqe *wqe, const struct fetch *fetch,
                        const struct evidence *evidence)
{
    const char *reason = why_fence_is_needed(wqe, fetch);

    if (reason)
        finding(MISTAKE_UNFENCED, *evidence,
                "%s (id %" PRIu64 ") %s %s (id %" PRIu64 ") on queue pair 0x%x: %spoll that first", op_name(wqe->op),
                wqe->id, reason, op_name(fetch->op), fetch->id, qp->number,
                qp_keeps_order(qp) ? "set IBV_SEND_FENCE, or " : "");
}

/* Benchmarks read the same bytes again and again, and unwanted results of up to a word often share a place. */
static void check_target(const struct wqe *wqe, const struct fetch *fetch, const struct evidence *evidence)
{
    const struct via_piece *piece = piece_within(wqe, fetch);
    bool is_word = wqe->length <= sizeof(uint64_t) || fetch->remote.end - fetch->remote.start <= sizeof(uint64_t);

    if (!piece || (is_word && (!fetch->is_signalled || wqe->flags & VIA_UNSIGNALLED)) ||
        (wqe->op == VIA_OP_READ && fetch->op == VIA_OP_READ &&
         wqe->remote_address - (uintptr_t)wqe->pieces->address == fetch->remote.start - fetch->local.start))
        return;
    finding(is_word ? MISTAKE_WORD_OVERWRITTEN : MISTAKE_OVERWRITTEN, *evidence,
            "%s (id %" PRIu64
            ") writes into the buffer at %p, as does %s whose completion is yet to be polled (id %" PRIu64 ")",
            op_name(wqe->op), wqe->id, piece->address, op_name(fetch->op), fetch->id);
}

static void add(struct checker *checker, const struct via_qp *qp, uint32_t position, struct stack *posted)
{
    const struct wqe *wqe = wqe_at(&qp->sq, position);
    const struct via_piece *piece = wqe->pieces;

    for (uint32_t left = wqe->length; left; left -= piece++->length) {
        checker->oldest_fetch += checker->fetch_count - checker->oldest_fetch == FETCHES_KEPT;
        checker->fetches[checker->fetch_count++ % FETCHES_KEPT] =
            (struct fetch){.qp = qp,
                           .posted = posted,
                           .id = wqe->id,
                           .local = range_at(piece->address, piece->length),
                           .remote = remote_range(wqe),
                           .local_key = piece->key,
                           .remote_key = wqe->remote_key,
                           .position = position,
                           .op = wqe->op,
                           .is_signalled = !(wqe->flags & VIA_UNSIGNALLED),
                           .is_first_piece = piece == wqe->pieces};
    }
}

static void compare(struct checker *checker, const struct via_qp *qp, const struct wqe *wqe, struct fetch *fetch,
                    struct stack *posted)
{
    struct evidence evidence = {.stacks = {{"posted", posted}, {"the earlier one was posted", fetch->posted}}};

    fetch->is_fenced |= fetch->qp == qp && wqe->flags & VIA_FENCE; /* which holds back all that comes after it too */
    if (!wqe->length || fetch->is_fenced || !is_unfinished(checker, fetch))
        return;
    if (fetch->qp == qp)
        check_fence(qp, wqe, fetch, &evidence);
    if (op_fetches(wqe->op) && fetch->is_first_piece)
        check_target(wqe, fetch, &evidence);
}

void check_overlaps(struct checker *checker, const struct via_qp *qp, uint32_t position, struct stack *posted)
{
    const struct wqe *wqe = wqe_at(&qp->sq, position);

    while (checker->oldest_fetch != checker->fetch_count &&
           !is_unfinished(checker, &checker->fetches[checker->oldest_fetch % FETCHES_KEPT]))
        checker->oldest_fetch++;
    /* Behind many reads that it has nothing to do with, a read must be quick. */
    struct range local = wqe->length == wqe->pieces->length ? range_at(wqe->pieces->address, wqe->length)
                                                            : (struct range){0, UINTPTR_MAX};
    bool is_plain_read = wqe->op == VIA_OP_READ && !(wqe->flags & VIA_FENCE);
    for (uint32_t i = checker->oldest_fetch, end = checker->fetch_count; i != end; i++) {
        struct fetch *fetch = &checker->fetches[i % FETCHES_KEPT];

        if (!is_plain_read || range_overlaps(local, fetch->local))
            compare(checker, qp, wqe, fetch, posted);
    }
    if (op_fetches(wqe->op) && wqe->length && !(wqe->flags & VIA_INLINE))
        add(checker, qp, position, posted);
}

void exchange_fetches(struct checker *checker, const struct via_qp *qp, uint32_t position)
{
    for (struct fetch *fetch = checker->fetches; fetch < checker->fetches + FETCHES_KEPT; fetch++)
        if (fetch->qp == qp && (fetch->position == position || fetch->position == qp->sq.head))
            fetch->position = position + qp->sq.head - fetch->position;
}

void forget_fetches(struct checker *checker, const struct via_qp *qp)
{
    for (struct fetch *fetch = checker->fetches; fetch < checker->fetches + FETCHES_KEPT; fetch++)
        if (fetch->qp == qp)
            fetch->qp = NULL;
}
