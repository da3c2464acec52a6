/* Packets as the victim's peer might send them. They peek at its queue pairs, to know which numbers are right. */
#include "core/qp.h"
#include "victim.h"

static size_t append(uint8_t *packet, size_t at, const void *part, size_t length)
{
    memcpy(packet + at, part, length);
    return at + length;
}

static struct frame_extent make_extent(struct victim *victim, struct input *input, size_t length)
{
    unsigned region = take_below(input, REGIONS);
    struct frame_extent extent = {.key = (uint32_t)take_about(input, victim->keys[region])};

    extent.length = (uint32_t)(length + take_size(input, REGION_BYTES) * take_below(input, 2));
    extent.address = take_about(input, (uintptr_t)victim->memory[region] + REGION_BYTES - extent.length);
    return extent;
}

static size_t add_frame(struct victim *victim, struct input *input, uint8_t *packet, size_t at, uint32_t sequence)
{
    static const uint8_t ops[] = {VIA_OP_SEND,         VIA_OP_WRITE,     VIA_OP_READ, VIA_OP_FETCH_ADD,
                                  VIA_OP_COMPARE_SWAP, FRAME_WHOLE_SEND, FRAME_DATA,  FRAME_REFUSAL};
    struct frame frame = {.op = (uint8_t)take_about(input, ops[take_below(input, sizeof ops)])};

    frame.flags = (uint8_t)take(input, 1);
    frame.length = (uint16_t)take_size(input, FRAME_PAYLOAD_MAX);
    frame.value = (uint32_t)take_about(input, sequence);
    at = append(packet, at, &frame, sizeof frame);
    if (frame.op < FRAME_WHOLE_SEND) {
        if (frame.flags & FRAME_FIRST)
            victim->extent = make_extent(victim, input, op_is_atomic(frame.op) ? 8 : frame.length);
        at = append(packet, at, &victim->extent, sizeof victim->extent);
    }
    if (frame.op == VIA_OP_READ)
        return at;

    size_t end = payload_start(at, frame.length) + padded(frame.length);
    end = end < LINK_PACKET_MAX ? end : LINK_PACKET_MAX;
    memset(packet + at, 0xa5, end - at);
    return end;
}

static size_t make_control(const struct via_qp *qp, struct input *input, struct packet_header header, uint8_t *packet)
{
    struct control control = {.header = header};

    control.header.kind = PACKET_CONTROL;
    control.type = (uint8_t)take_below(input, CONTROL_HANG_UP + 2);
    control.header.target_qp *= take_below(input, 2);
    control.echo = (uint32_t)take_about(input, qp->attr.send_sequence);
    control.rejection = (uint8_t)take_about(input, 0);
    control.greeting_length = (uint16_t)take_size(input, VIA_GREETING_MAX);
    network_address(0, 0, control.ip);
    control.port = (uint16_t)take_about(input, VICTIM_PORT + take_below(input, 3));
    control.own_port = (uint16_t)take_about(input, PEER_PORT * (uint64_t)take_below(input, 2));

    size_t length = offsetof(struct control, greeting) + padded(control.greeting_length);
    control.greeting_length = (uint16_t)take_about(input, control.greeting_length);
    return append(packet, 0, &control, length);
}

size_t packet_make(struct victim *victim, struct input *input, enum link_lane lane, uint8_t packet[LINK_PACKET_MAX])
{
    enum { FRAMES_MAX = 4, CONTROL, RUBBISH, SHAPES, ROOM = sizeof(struct frame) + sizeof(struct frame_extent) };

    unsigned which = take_below(input, QPS), shape = take_below(input, SHAPES);
    const struct via_qp *qp = victim->qps[which];
    struct packet_header header = {.kind = lane == LANE_REQUEST ? PACKET_REQUESTS : PACKET_RESPONSES};

    header.attempt = (uint16_t)take_about(input, qp->sq.attempt);
    header.target_qp = (uint32_t)take_about(input, qp->number);
    header.source_qp = (uint32_t)take_about(input, PEER_SLOT << QP_INDEX_BITS | which);
    header.sequence = (uint32_t)take_about(input, lane == LANE_REQUEST ? qp->inbound.sequence : qp->sq.head_sequence);
    if (shape == CONTROL)
        return make_control(qp, input, header, packet);

    bool acknowledging = lane == LANE_REQUEST && take_below(input, 2);
    header.kind = acknowledging ? PACKET_ACKNOWLEDGING_REQUESTS : header.kind;
    size_t length = append(packet, 0, &header, sizeof header);
    if (acknowledging) {
        struct frame frame = {.length = (uint16_t)take_about(input, qp->sq.attempt)};
        frame.value = (uint32_t)take_about(input, qp->sq.head_sequence);
        length = append(packet, length, &frame, sizeof frame);
    }
    if (shape == RUBBISH) {
        size_t more = take_size(input, 256);
        take_bytes(input, packet + length, more);
        return length + more;
    }
    for (uint32_t i = 0; i < shape && length + ROOM <= LINK_PACKET_MAX; i++)
        length = add_frame(victim, input, packet, length, header.sequence + i);

    size_t cut = take_about(input, length);
    return cut && cut < length ? cut : length;
}
