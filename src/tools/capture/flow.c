#include "flow.h"

#include <stdlib.h>

enum { FIRST_RING = 4 };

static void forget(struct flow *flow)
{
    if (!flow)
        return;
    free(flow->ring);
    free(flow->request.held);
    free(flow->response.held);
    free(flow);
}

void capture_forget_flows(struct capture *capture)
{
    for (int i = 0; i < QP_INDEXES; i++) {
        forget(capture->flows[i][false]);
        forget(capture->flows[i][true]);
    }
}

static struct flow **place_of(struct capture *capture, uint32_t requester, uint32_t responder, bool is_ours)
{
    return &capture->flows[(is_ours ? requester : responder) % QP_INDEXES][is_ours];
}

struct flow *flow_find(struct capture *capture, uint32_t requester, uint32_t responder, bool is_ours)
{
    struct flow *flow = *place_of(capture, requester, responder, is_ours);

    return flow && flow->requester == requester && flow->responder == responder ? flow : NULL;
}

struct flow *flow_start(struct capture *capture, uint32_t requester, uint32_t responder, uint32_t sequence)
{
    struct flow **place = place_of(capture, requester, responder, capture->is_outbound);

    forget(*place);
    *place = malloc(sizeof **place);
    if (*place)
        **place = (struct flow){.requester = requester,
                                .responder = responder,
                                .origin = sequence,
                                .next_psn = sequence,
                                .head = sequence,
                                .tail = sequence};
    return *place;
}

bool flow_remember(struct flow *flow, struct message message)
{
    if (flow->tail - flow->head == flow->capacity) {
        uint32_t capacity = flow->capacity ? 2 * flow->capacity : FIRST_RING;
        struct message *ring = capacity <= 2 * QUEUE_DEPTH_MAX ? calloc(capacity, sizeof *ring) : NULL;

        if (!ring)
            return false;
        for (uint32_t sequence = flow->head; sequence != flow->tail; sequence++)
            ring[sequence & (capacity - 1)] = *message_at(flow, sequence);
        free(flow->ring);
        flow->ring = ring;
        flow->capacity = capacity;
    }
    *message_at(flow, flow->tail++) = message;
    return true;
}

int segment_next(struct segmenter *segmenter, struct iovec *rest, struct roce *roce)
{
    uint32_t held = segmenter->offset % CARD_MTU, start = segmenter->offset - held,
             left = segmenter->message.length - start;
    uint32_t whole = left < CARD_MTU ? left : CARD_MTU;
    uint32_t taken = rest->iov_len < whole - held ? (uint32_t)rest->iov_len : whole - held;

    roce->psn = segmenter->message.psn + start / CARD_MTU;
    roce->payload = rest->iov_base;
    roce->length = whole;
    if (taken < whole) {
        segmenter->held = segmenter->held ? segmenter->held : calloc(1, CARD_MTU);
        roce->payload = segmenter->held;
        if (segmenter->held)
            memcpy(segmenter->held + held, rest->iov_base, taken);
    }
    segmenter->offset += taken;
    *rest = (struct iovec){(uint8_t *)rest->iov_base + taken, rest->iov_len - taken};
    if (held + taken < whole || !roce->payload)
        return -1;
    if (whole == left)
        return start ? ROCE_LAST : ROCE_ONLY;
    return start ? ROCE_MIDDLE : ROCE_FIRST;
}

bool part_take(const uint8_t *packet, size_t length, size_t *at, struct part *part)
{
    struct frame *frame = &part->frame;

    if (*at + sizeof *frame > length)
        return false;
    copy_untrusted(frame, packet + *at, sizeof *frame);
    *at += sizeof *frame;
    part->extent = (struct extent){.length = frame->length};
    if (frame->op < VIA_OP_BIND) {
        if (*at + sizeof part->extent > length)
            return false;
        copy_untrusted(&part->extent, packet + *at, sizeof part->extent);
        *at += sizeof part->extent;
    } else if (frame->op == FRAME_WHOLE_SEND) {
        frame->op = VIA_OP_SEND;
        frame->flags |= FRAME_FIRST;
    }

    size_t carried = op_is_atomic(frame->op)    ? sizeof(struct atomic_operands)
                     : frame->op == VIA_OP_READ ? 0
                                                : frame->length;
    size_t start = payload_start(*at, carried);
    *at = start + padded(carried);
    if (*at > length)
        return false;
    part->payload = (struct iovec){(void *)(packet + start), carried};
    return true;
}
