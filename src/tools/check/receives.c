/* Receives: their poison, and those that come late or have lost their region. */
#include <inttypes.h>

#include "check.h"
#include "tools/tally.h"

enum { POISON = 0xdb, POISONED_MAX = 4096 };

bool is_poison(const uint8_t bytes[POISON_SAMPLE_BYTES])
{
    size_t same = 0;

    while (same < POISON_SAMPLE_BYTES && bytes[same] == POISON)
        same++;
    return same == POISON_SAMPLE_BYTES;
}

void check_starved(struct checker *checker, const struct via_qp *qp)
{
    if (qp->rq->head != qp->rq->tail)
        return; /* the NAK was injected */
    checker->starved = qp->rq;
    checker->starved_number = qp->number;
    checker->sender_number = qp->attr.remote_number;
}

/* Running out in mid-stream can be flow control, but having had none at all is a race with the connection. */
static void report_late(struct checker *checker, bool is_first)
{
    struct evidence evidence = {.stacks = {{"posted", stack_take()}}};

    checker->starved = NULL;
    if (is_first)
        finding(
            MISTAKE_LATE_RECEIVE, evidence,
            "a send from queue pair 0x%x reached 0x%x before its first receive was posted, and works only if retried",
            checker->sender_number, checker->starved_number);
    else
        finding(MISTAKE_OUT_OF_RECEIVES, evidence,
                "queue pair 0x%x ran out of receives, so a send from 0x%x had to be retried", checker->starved_number,
                checker->sender_number);
}

/* A program that posts one buffer many times cannot be reading messages from it, but may be sending from it. */
static bool repeats_buffer(const struct receive_queue *rq, uint32_t position)
{
    const struct posted_receive *previous = receive_at(rq, position - 1);

    return position != rq->head && previous->piece_count &&
           previous->pieces->address == receive_at(rq, position)->pieces->address;
}

/* Not memset(), for the reason in umem/copy.c. */
static void poison(void *to, const void *from, size_t length, size_t detail)
{
    static const uint8_t pattern[POISONED_MAX] = {[0 ... POISONED_MAX - 1] = POISON};

    (void)from;
    copy_run(to, pattern, length, detail);
}

void check_receive(struct checker *checker, const struct receive_queue *rq, uint32_t position)
{
    const struct posted_receive *receive = receive_at(rq, position);

    if (checker->starved == rq)
        report_late(checker, !position);
    for (const struct via_piece *piece = receive->pieces; piece < receive->pieces + receive->piece_count; piece++) {
        uint8_t *bytes;
        struct checked_region *region = region_of_piece(checker, piece, rq->domain, &bytes);

        if (!region || memory_is_gone(checker, region, bytes, piece->length, "a receive", stack_take()))
            continue;
        region->is_shared |= repeats_buffer(rq, position);
        if (!liberty_is_allowed(VIA_LIBERTY_POISON) || region->is_shared ||
            !(mkey_find(&checker->tap.nic->mkeys, piece->key)->access & VIA_ACCESS_LOCAL_WRITE))
            continue;

        /* UCX posts more than its buffers have, which is safe since no datagram is that long. */
        uint32_t length =
            (uint32_t)least(piece->length, least(rq->datagram_bytes ? rq->datagram_bytes : UINT32_MAX, POISONED_MAX));
        access_memory(&checker->tap.nic->engine->dma, piece->key, true, poison, bytes, bytes, length, 0);
        note_nic_write(checker, range_at(bytes, length));
        tally_note_liberty(VIA_LIBERTY_POISON);
        region->is_poisoned = true;
    }
}

void check_received(struct checker *checker, const struct via_completion *completion)
{
    const struct via_qp *qp = completion->qp;

    if ((completion->status && completion->status != VIA_STATUS_LOCAL_PROTECTION) || completion->flags & VIA_NO_RECEIVE)
        return;

    const struct posted_receive *receive =
        qp->inbound.offset ? qp->inbound.claimed : receive_at(qp->rq, qp->rq->head - 1);
    if (!completion->status && completion->op == VIA_OP_RECEIVE) {
        check_overwrite(checker, completion, receive);
        return;
    }
    for (const struct via_piece *piece = receive->pieces; piece < receive->pieces + receive->piece_count; piece++) {
        uint8_t *bytes;
        struct checked_region *region = region_of_piece(checker, piece, qp->rq->domain, &bytes);
        struct stack *revoked = completion->status ? revocation_of(checker, piece->key) : NULL;

        /* A write leaves its receive's buffer alone, so that may be where the data is. */
        if (region)
            region->is_shared = true;
        if (revoked)
            finding(MISTAKE_DEREGISTERED, (struct evidence){.stacks = {{"deregistered", revoked}}},
                    "region 0x%x was deregistered, but a receive still needed it (id %" PRIu64 ", queue pair 0x%x)",
                    piece->key, receive->id, qp->number);
    }
}
