/* Executing writes, reads, atomics, and sends of more than one frame. */
#include "frames.h"

#include "rc_response.h"
#include "zero_copy.h"

/* `left` is what remains of the packet. If that is more frames like this one, their answers can share a packet too. */
ALWAYS_INLINE int execute_read(struct native_qp *qp, const struct segment *segment, const struct mkey *mkey,
                               size_t left, uint32_t sequence)
{
    struct peer *peer = qp->source;
    size_t alike = left / (sizeof(struct frame) + sizeof segment->extent);

    for (uint32_t *answered = &peer->resume_point.answered; *answered < segment->length;) {
        uint32_t wanted = segment->length - *answered;
        size_t size = payload_start(sizeof(struct frame), wanted) + padded(wanted);
        bool is_zero_copy = zero_copy_applies(qp, peer, wanted);

        if (is_zero_copy)
            peer->response.room = peer->response.used;
        if (!response_make_room(peer, size, size * alike))
            return STEP_BLOCKED;

        size_t used = peer->response.used;
        uint32_t part = payload_fit(used + sizeof(struct frame), peer->response.room, wanted);
        struct frame frame = {.op = FRAME_DATA, .length = (uint16_t)part, .value = sequence};
        uint8_t *place = response_add(&peer->response, frame);
        struct iovec data = {segment_memory(segment, mkey) + *answered, part};
        if (is_zero_copy && part >= LINK_ZERO_COPY_MIN && zero_copy_read(peer, place, mkey, data)) {
            peer->response.room = peer->response.used;
        } else if (UNLIKELY(place_read(&qp->base, segment, mkey, place, *answered, part, peer->channel->copy_hint))) {
            peer->response.used = used;
            return NAK_ACCESS;
        }
        *answered += part;
    }
    peer->resume_point.answered = 0;
    return STEP_DONE;
}

int execute_tagged_read(struct native_qp *qp, const struct segment *segment, const struct mkey *mkey, size_t left,
                        uint32_t tag)
{
    return execute_read(qp, segment, mkey, left, tag);
}

ALWAYS_INLINE int execute_atomic(struct native_qp *qp, const struct segment *segment, const struct mkey *mkey,
                                 size_t left)
{
    struct frame frame = {.op = FRAME_DATA, .length = sizeof(uint64_t), .value = qp->base.inbound.sequence};
    struct atomic_operands operands;

    if (!response_make_room(qp->source, sizeof frame + frame.length, left / 2))
        return STEP_BLOCKED;
    copy_untrusted(&operands, segment->payload, sizeof operands);
    if (UNLIKELY(place_atomic(&qp->base, segment, mkey, &operands)))
        return NAK_ACCESS;
    memcpy(response_add(&qp->source->response, frame), &operands.operand, sizeof operands.operand);
    return STEP_DONE;
}

ALWAYS_INLINE int execute_one_sided(struct native_qp *qp, const struct segment *segment, size_t left)
{
    const struct mkey *mkey = mkey_find(&qp->base.object.nic->mkeys, segment->extent.key);
    enum nak nak = check_one_sided(&qp->base, segment, mkey);

    if (UNLIKELY(nak))
        return (int)nak;
    if (segment->op == VIA_OP_READ)
        return execute_read(qp, segment, mkey, left, qp->base.inbound.sequence);
    return op_is_atomic(segment->op) ? execute_atomic(qp, segment, mkey, left)
                                     : (int)place_write(&qp->base, segment, mkey);
}

/* For a frame that is void or malformed. The rest of a void message is then out of sequence, and is refused too. */
static __attribute__((cold)) int refuse_odd_frame(struct native_qp *qp, struct frame frame, size_t *at)
{
    if (frame.op != FRAME_VOID)
        return STEP_MALFORMED;
    *at += sizeof frame;
    abandon_message(&qp->base);
    return NAK_VOID;
}

ALWAYS_INLINE int execute_from(struct native_qp *qp, struct frame frame, uint32_t offset, struct iovec packet,
                               size_t *at)
{
    struct inbound *inbound = &qp->base.inbound;
    struct segment segment = segment_of(frame, offset);
    size_t left = packet.iov_len - *at;
    unsigned kind = frame.op * 2U + !!(frame.flags & FRAME_IMMEDIATE);

    if (UNLIKELY(frame.op >= VIA_OP_BIND || !(qp->base.postable >> frame.op & 1) ||
                 (frame.flags & FRAME_INVALIDATE && frame.op != VIA_OP_SEND) ||
                 left < sizeof frame + sizeof segment.extent))
        return refuse_odd_frame(qp, frame, at);
    copy_untrusted(&segment.extent, (const uint8_t *)packet.iov_base + *at + sizeof frame, sizeof segment.extent);

    size_t carried = op_is_atomic(frame.op) ? sizeof(struct atomic_operands) : op_fetches(frame.op) ? 0 : frame.length;
    size_t next = find_payload(&segment, packet, *at + sizeof frame + sizeof segment.extent, carried);
    if (UNLIKELY(!next))
        return STEP_MALFORMED;
    *at = next;
    /* What follows a refused first frame has the right number, and is refused here. */
    if (UNLIKELY(!(frame.flags & FRAME_FIRST) == !segment.offset))
        return NAK_WRONG_SEQUENCE;
    if (UNLIKELY((uint64_t)segment.offset + frame.length > segment.extent.length ||
                 (segment.offset ? kind != qp->message_kind : !frame.length && segment.extent.length) ||
                 (op_is_on_word(frame.op) &&
                  (frame.length != sizeof(uint64_t) || !segment_is_last(&segment) || segment.offset))))
        return STEP_MALFORMED;

    int step = frame.op == VIA_OP_SEND ? (int)place_send(&qp->base, &segment) : execute_one_sided(qp, &segment, left);
    if (UNLIKELY(step))
        return step;
    inbound->offset = segment_is_last(&segment) ? 0 : segment.offset + frame.length;
    qp->message_kind = (uint8_t)kind;
    if (segment_is_last(&segment))
        finish_message(&qp->base, frame.op, segment.extent.length);
    return STEP_DONE;
}

/* The commonest frames get copies of their own, from which the compiler has dropped all that does not apply. */
#define EXECUTE_FIRST(operation)                                                                                       \
    execute_from(qp, (struct frame){operation, FRAME_FIRST, frame.length, 0}, 0, packet, at)

static __attribute__((noinline)) int execute_first_write(struct native_qp *qp, struct frame frame, struct iovec packet,
                                                         size_t *at)
{
    return EXECUTE_FIRST(VIA_OP_WRITE);
}

static __attribute__((noinline)) int execute_first_read(struct native_qp *qp, struct frame frame, struct iovec packet,
                                                        size_t *at)
{
    return EXECUTE_FIRST(VIA_OP_READ);
}

static __attribute__((noinline)) int execute_first_add(struct native_qp *qp, struct frame frame, struct iovec packet,
                                                       size_t *at)
{
    return EXECUTE_FIRST(VIA_OP_FETCH_ADD);
}

static __attribute__((noinline)) int execute_any(struct native_qp *qp, struct frame frame, struct iovec packet,
                                                 size_t *at)
{
    return execute_from(qp, frame, qp->base.inbound.offset, packet, at);
}

int execute_part(struct native_qp *qp, struct frame frame, struct iovec packet, size_t *at)
{
    bool is_plain = frame.flags == FRAME_FIRST && !qp->base.inbound.offset;

    if (is_plain && frame.op == VIA_OP_WRITE)
        return execute_first_write(qp, frame, packet, at);
    if (is_plain && frame.op == VIA_OP_READ)
        return execute_first_read(qp, frame, packet, at);
    if (is_plain && frame.op == VIA_OP_FETCH_ADD)
        return execute_first_add(qp, frame, packet, at);
    return execute_any(qp, frame, packet, at);
}

enum nak frame_check_mtu(struct native_qp *qp, unsigned mtu_units, struct frame frame, struct iovec packet, size_t *at)
{
    struct extent extent = {.length = frame.length};
    size_t end = *at + sizeof frame + (frame.op == FRAME_WHOLE_SEND ? 0 : sizeof extent);

    if (mtu_units == qp->base.mtu_units || !mtu_units || !qp->base.mtu_units || frame.op == FRAME_VOID ||
        end > packet.iov_len)
        return NAK_NONE;
    if (frame.op != FRAME_WHOLE_SEND)
        copy_untrusted(&extent, (const uint8_t *)packet.iov_base + end - sizeof extent, sizeof extent);

    enum nak nak = check_other_mtu(&qp->base, mtu_units * PATH_MTU_MIN, extent.length);
    if (nak)
        *at = payload_start(end, frame.length) + padded(frame.length);
    return nak;
}
