/* Messages that overwrite one whose completion the program has yet to poll. Benchmarks do that with the same bytes each
 * time, so it counts only if those have changed. */
#include <inttypes.h>

#include "check.h"

enum { COMPARED_BYTES = 512 };

static bool digest_message(struct checker *checker, const struct unpolled_message *message, uint64_t *digest)
{
    uint8_t *bytes;
    const struct checked_region *region = region_of_piece(checker, &message->piece, message->qp->rq->domain, &bytes);

    *digest = 0;
    return region && digest_memory(region, bytes, least(message->piece.length, COMPARED_BYTES), digest);
}

static bool is_overwritten_by(struct checker *checker, const struct unpolled_message *earlier,
                              const struct via_piece *piece)
{
    uint64_t digest;

    return earlier->qp && earlier->piece.key == piece->key &&
           range_overlaps(range_at(earlier->piece.address, earlier->piece.length),
                          range_at(piece->address, piece->length)) &&
           digest_message(checker, earlier, &digest) && digest != earlier->digest;
}

void check_overwrite(struct checker *checker, const struct via_completion *completion,
                     const struct posted_receive *receive)
{
    /* The headers of datagrams often share a buffer. */
    uint32_t skipped = completion->qp->options.type == VIA_QP_DATAGRAM ? VIA_DATAGRAM_HEADER : 0;
    struct walk walk = {receive->pieces, skipped};

    if (completion->length <= skipped)
        return;

    struct iovec run = walk_next(&walk, completion->length - skipped);
    struct unpolled_message message = {
        completion->qp, completion->id, {run.iov_base, (uint32_t)run.iov_len, walk.piece->key}, 0};
    for (struct unpolled_message *earlier = checker->messages; earlier < checker->messages + MESSAGES_KEPT; earlier++) {
        if (!is_overwritten_by(checker, earlier, &message.piece))
            continue;
        finding(
            completion->length - skipped <= sizeof(uint64_t) ? MISTAKE_WORD_OVERWRITTEN : MISTAKE_OVERWRITTEN,
            (struct evidence){.stacks = {{"its queue pair was created", creation_of(checker, &message.qp->object)}}},
            "the message for receive %" PRIu64 " of queue pair 0x%x overwrote that for receive %" PRIu64
            " at %p, whose completion was yet to be polled: give each receive a buffer of its own",
            message.id, message.qp->number, earlier->id, earlier->piece.address);
        earlier->qp = NULL;
    }
    if (digest_message(checker, &message, &message.digest))
        checker->messages[checker->message_count++ % MESSAGES_KEPT] = message;
}

void check_message_polled(struct checker *checker, const struct via_completion *completion)
{
    for (uint32_t i = 0; i < MESSAGES_KEPT; i++) {
        struct unpolled_message *oldest = &checker->messages[(checker->message_count + i) % MESSAGES_KEPT];

        if (oldest->qp == completion->qp && oldest->id == completion->id) {
            oldest->qp = NULL;
            return;
        }
    }
}

void forget_messages(struct checker *checker, const struct via_qp *qp)
{
    for (struct unpolled_message *message = checker->messages; message < checker->messages + MESSAGES_KEPT; message++)
        if (message->qp == qp)
            message->qp = NULL;
}
