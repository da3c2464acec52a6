/* Placement: what a connected peer's request does to memory, on any transport.
 *
 * A transport cuts messages into segments, and hands them over in order. Unless a function here returns NAK_NONE, the
 * segment was not taken. After a NAK that may not be retried, a reliable connection is in the error state. */
#pragma once

#include "nic.h"
#include "qp.h"
#include "srq.h"
#include "window.h"

enum { SEGMENT_FLAGS = VIA_IMMEDIATE | VIA_SOLICITED | VIA_INVALIDATE };

/* Checked, and copied out of its packet. */
struct segment {
    uint8_t op, flags;
    uint16_t source_lid; /* for the completion */
    uint32_t immediate;
    /* If the transport learns a send's length only at its end, it gives the length so far, plus 1 until then. */
    struct extent extent;
    uint32_t offset, length; /* within the message */
    const uint8_t *payload;
};

/* Both return `nak`. Only a reliable connection fails too. */
__attribute__((cold)) enum nak fail_request(struct via_qp *qp, enum nak nak, const char *reason);
__attribute__((cold)) enum nak fail_access(struct via_qp *qp, unsigned op, unsigned flags, struct extent extent,
                                           enum nak nak, enum violation violation);
/* For a message of `length` bytes from a peer whose path MTU is another than ours. */
__attribute__((cold)) enum nak check_other_mtu(struct via_qp *qp, uint32_t their_mtu, uint32_t length);
/* Fails the receive of a message of `length` bytes: with a length error if it is too short, and otherwise for the
 * engine's last violation. The queue pair fails too, except as `fails_as_card` says. */
__attribute__((cold)) void qp_fail_receive(struct via_qp *qp, uint32_t length);
__attribute__((cold)) void qp_fail_receive_as(struct via_qp *qp, enum via_status status, const char *reason);
/* Shows a write's last segment to the taps. Returns how many of its bytes they have left for us to place. */
uint32_t show_write(struct via_qp *qp, const struct mkey *mkey, void *target, const void *payload, uint32_t length);
/* The receive that a broken-off message had taken goes back, for the next. */
void abandon_message(struct via_qp *qp);
/* A packet has come from its peer while it is only RECEIVING. */
__attribute__((cold)) void qp_establish(struct via_qp *qp);

/* Checks the next receive, or the claimed one, for a message of `length` bytes. Returns as pieces_resolve() does, and
 * on failure has called qp_fail_receive(). */
ALWAYS_INLINE const struct via_piece *receive_pieces(struct via_qp *qp, const struct posted_receive *receive,
                                                     uint32_t length)
{
    const struct via_piece *pieces =
        UNLIKELY(length > receive->capacity)
            ? NULL
            : pieces_resolve(qp_dma(qp), qp->rq->domain, VIA_ACCESS_LOCAL_WRITE, receive->pieces, length);

    if (UNLIKELY(!pieces))
        qp_fail_receive(qp, length);
    return pieces;
}

/* The receive that this message uses, or NULL if there is none. */
ALWAYS_INLINE const struct posted_receive *receive_for(const struct via_qp *qp, const struct segment *segment)
{
    if (segment->offset)
        return qp->inbound.claimed;
    return qp->rq->head != qp->rq->tail ? receive_at(qp->rq, qp->rq->head) : NULL;
}

ALWAYS_INLINE bool segment_is_last(const struct segment *segment)
{
    return segment->offset + segment->length == segment->extent.length;
}

ALWAYS_INLINE struct via_completion completion_of(struct via_qp *qp, const struct segment *segment, uint64_t id,
                                                  enum via_op op)
{
    return (struct via_completion){.id = id,
                                   .qp = qp,
                                   .qp_number = qp->number,
                                   .op = op,
                                   .flags = segment->flags & SEGMENT_FLAGS,
                                   .length = segment->extent.length,
                                   .immediate = segment->immediate,
                                   .source_number = qp->attr.remote_number,
                                   .source_lid = segment->source_lid};
}

ALWAYS_INLINE void use_receive(struct via_qp *qp, const struct posted_receive *receive, const struct segment *segment,
                               enum via_op op)
{
    if (!segment->offset)
        receive_take(qp->rq);
    if (!segment->offset && !segment_is_last(segment))
        memcpy(qp->inbound.claimed, receive, receive_bytes(receive->piece_count));
    if (segment->offset || !segment_is_last(segment))
        qp->inbound.has_claimed = !segment_is_last(segment);
    if (segment_is_last(segment))
        qp_complete_receive(qp, completion_of(qp, segment, receive->id, op));
}

ALWAYS_INLINE enum nak place_send(struct via_qp *qp, const struct segment *segment)
{
    const struct posted_receive *receive = receive_for(qp, segment);

    if (UNLIKELY(!receive))
        return NAK_NO_RECEIVE;

    bool too_long = segment->extent.length > receive->capacity;
    const struct via_piece *pieces = receive_pieces(qp, receive, segment->extent.length);
    if (UNLIKELY(!pieces))
        return too_long ? NAK_TOO_LONG : NAK_BAD_RECEIVE;
    /* With the last frame, whose flags and value the completion shows. */
    if (UNLIKELY(segment->flags & VIA_INVALIDATE) && segment_is_last(segment)) {
        const char *refusal = window_invalidate(qp->object.nic, qp_served_rights(qp), segment->immediate);
        if (refusal)
            return fail_request(qp, NAK_ACCESS, refusal);
    }
    if (UNLIKELY(
            !scatter(qp_dma(qp), pieces, segment->offset, segment->payload, segment->length, segment->extent.length))) {
        qp_fail_receive(qp, segment->extent.length);
        return NAK_BAD_RECEIVE;
    }
    use_receive(qp, receive, segment, VIA_OP_RECEIVE);
    return NAK_NONE;
}

ALWAYS_INLINE void finish_message(struct via_qp *qp, unsigned op, uint32_t length)
{
    qp->inbound.sequence++;
    qp->counters.requests_served++;
    qp->counters.served_bytes += length;
    traffic_correct(&qp->served_correction, op, length);
}

/* Comes before each write, read or atomic is placed. Every segment checks its whole message, so that a bad request
 * changes no byte, and a region can be deregistered at any moment. */
ALWAYS_INLINE enum nak check_one_sided(struct via_qp *qp, const struct segment *segment, const struct mkey *mkey)
{
    const struct extent *extent = &segment->extent;
    enum violation violation = VIOLATION_NONE;
    enum nak nak = remote_check(qp_served_rights(qp), mkey, segment->op, extent, &violation);

    if (UNLIKELY(!nak && mkey->access & MKEY_TAPPED) &&
        (violation = mkey_probe(qp->object.nic, mkey, extent->address, extent->length, segment->op != VIA_OP_READ)))
        nak = NAK_ACCESS;
    return UNLIKELY(nak) ? fail_access(qp, segment->op, segment->flags, *extent, nak, violation) : NAK_NONE;
}

static inline uint8_t *segment_memory(const struct segment *segment, const struct mkey *mkey)
{
    return (uint8_t *)(uintptr_t)(segment->extent.address + mkey->shift + segment->offset);
}

ALWAYS_INLINE enum nak fail_unmapped(struct via_qp *qp, const struct segment *segment)
{
    return fail_access(qp, segment->op, segment->flags, segment->extent, NAK_ACCESS, VIOLATION_UNMAPPED);
}

ALWAYS_INLINE void note_write(struct via_qp *qp, const struct mkey *mkey)
{
    if (UNLIKELY(mkey->access & MKEY_SYNC))
        qp->object.nic->ops->note_write(mkey->owner);
}

ALWAYS_INLINE enum nak place_write(struct via_qp *qp, const struct segment *segment, const struct mkey *mkey)
{
    const struct posted_receive *receive = NULL;

    if (segment->flags & VIA_IMMEDIATE && !(receive = receive_for(qp, segment)))
        return NAK_NO_RECEIVE;
    order_after_earlier_writes();

    uint32_t length = segment->length;
    if (UNLIKELY(mkey->access & MKEY_TAPPED) && segment_is_last(segment))
        length = show_write(qp, mkey, segment_memory(segment, mkey), segment->payload, length);
    if (length &&
        UNLIKELY(!copy_memory(qp_dma(qp), &segment->extent.key, COPY_IN | COPY_IN_ORDER, segment_memory(segment, mkey),
                              segment->payload, length, segment->extent.length)))
        return fail_unmapped(qp, segment);
    if (receive)
        use_receive(qp, receive, segment, VIA_OP_RECEIVE_WRITE);
    if (segment->length)
        note_write(qp, mkey);
    return NAK_NONE;
}

/* The same where no order is kept, so that a write claims no receive while it lasts. */
enum nak place_unordered_write(struct via_qp *qp, const struct segment *segment, const struct mkey *mkey);

/* Copies `length` bytes of what a read asks for, from `offset` on within the segment. */
ALWAYS_INLINE enum nak place_read(struct via_qp *qp, const struct segment *segment, const struct mkey *mkey, void *to,
                                  uint32_t offset, uint32_t length, uint32_t message_length)
{
    bool is_copied = copy_memory(qp_dma(qp), &segment->extent.key, COPY_OUT, to, segment_memory(segment, mkey) + offset,
                                 length, message_length);

    return UNLIKELY(!is_copied) ? fail_unmapped(qp, segment) : NAK_NONE;
}

/* The old value replaces operands->operand. */
ALWAYS_INLINE enum nak place_atomic(struct via_qp *qp, const struct segment *segment, const struct mkey *mkey,
                                    struct atomic_operands *operands)
{
    if (UNLIKELY(
            !apply_atomic_at(qp_dma(qp), segment->extent.key, segment->op, segment_memory(segment, mkey), operands)))
        return fail_unmapped(qp, segment);
    note_write(qp, mkey);
    return NAK_NONE;
}

/* For the requester: part of a request's data. On failure the engine's last violation says why. */
static inline bool place_fetched(struct via_qp *qp, const struct wqe *wqe, uint32_t offset, const uint8_t *bytes,
                                 uint32_t length)
{
    const struct via_piece *pieces = wqe_pieces(qp, wqe);

    return pieces && scatter(qp_dma(qp), pieces, offset, bytes, length, wqe->length);
}

/* The next bytes of the oldest request's data. If they cannot land, the request fails. */
bool place_response(struct via_qp *qp, const uint8_t *bytes, uint32_t length);
