/* Executing the frames of a peer's requests. A send that is all in one frame is inline. */
#pragma once

#include "device/placement.h"
#include "peer.h"

/* Besides these, a step can end in an enum nak. */
enum { STEP_DONE = NAK_NONE, STEP_BLOCKED = NAK_CODES, STEP_MALFORMED };

/* Any frame that has an extent. Unless it is malformed, moves *at past it. */
int execute_part(struct native_qp *qp, struct frame frame, struct iovec packet, size_t *at);

/* Answers a read that has been checked, with data that bears `tag`. `left` is what remains of its packet. */
int execute_tagged_read(struct native_qp *qp, const struct segment *segment, const struct mkey *mkey, size_t left,
                        uint32_t tag);

/* Refuses the frame at *at if the two path MTUs differ, and its message is longer than the smaller. It then moves
 * *at past a send or a write. */
__attribute__((cold)) enum nak frame_check_mtu(struct native_qp *qp, unsigned mtu_units, struct frame frame,
                                               struct iovec packet, size_t *at);

ALWAYS_INLINE struct segment segment_of(struct frame frame, uint32_t offset)
{
    return (struct segment){
        .op = frame.op, .flags = frame.flags, .immediate = frame.value, .offset = offset, .length = frame.length};
}

/* Points the segment at its `carried` bytes, and returns where the next frame starts; 0 if that is past the end. */
ALWAYS_INLINE size_t find_payload(struct segment *segment, struct iovec packet, size_t at, size_t carried)
{
    at = payload_start(at, carried);
    segment->payload = (const uint8_t *)packet.iov_base + at;
    at += padded(carried);
    return UNLIKELY(at > packet.iov_len) ? 0 : at;
}

ALWAYS_INLINE int execute_whole_send(struct native_qp *qp, struct frame frame, struct iovec packet, size_t *at)
{
    struct segment segment = segment_of(frame, 0);
    size_t next = find_payload(&segment, packet, *at + sizeof frame, frame.length);

    if (UNLIKELY(!next))
        return STEP_MALFORMED;
    *at = next;
    segment.extent.length = frame.length;

    int step = UNLIKELY(qp->base.inbound.offset) ? NAK_WRONG_SEQUENCE : (int)place_send(&qp->base, &segment);
    if (UNLIKELY(step))
        return step;
    finish_message(&qp->base, VIA_OP_SEND, frame.length);
    return STEP_DONE;
}

/* Executes that send, and the whole sends that directly follow it. *start is where the last that it tried begins. */
ALWAYS_INLINE int execute_whole_sends(struct native_qp *qp, struct frame frame, struct iovec packet, size_t *at,
                                      size_t *start)
{
    for (;; *start = *at) {
        int step = execute_whole_send(qp, frame, packet, at);

        if (UNLIKELY(step) || *at >= packet.iov_len)
            return step;
        copy_untrusted(&frame, (const uint8_t *)packet.iov_base + *at, sizeof frame);
        if (frame.op != FRAME_WHOLE_SEND)
            return STEP_DONE;
    }
}

ALWAYS_INLINE int execute_frame(struct native_qp *qp, struct frame frame, struct iovec packet, size_t *at)
{
    if (frame.op == FRAME_WHOLE_SEND)
        return execute_whole_send(qp, frame, packet, at);

    size_t moved = *at; /* so that *at itself can stay in a register */
    int step = execute_part(qp, frame, packet, &moved);
    *at = moved;
    return step;
}
