/* Our protocol numbers messages, and cuts them into frames of any size; RoCE cuts them at the MTU, and numbers the
 * packets. Both ends of a flow see all of it, and so arrive at the same numbers. */
#pragma once

#include "capture.h"

struct message {
    uint32_t psn, length;
    uint8_t op;
};

/* Cuts a message into packets of the MTU, as its frames go by. */
struct segmenter {
    struct message message;
    uint32_t offset;
    uint8_t *held; /* the start of a packet that a later frame completes */
};

/* One queue pair's requests, and the responses to them. */
struct flow {
    uint32_t requester, responder;
    enum roce_transport transport;
    uint16_t attempt;
    bool is_refused; /* a card says so once, and ignores the rest of the attempt */
    uint32_t origin; /* the sequence number that it began with */
    uint32_t next_psn;
    /* Messages in [head, tail) are unanswered, though the first `executed` only wait for data. By sequence number. */
    uint32_t head, tail, executed;
    struct message *ring;
    uint32_t capacity;
    struct segmenter request, response;
    uint32_t group_position; /* of the send queue, after its last datagram to a group */
};

/* A frame, with all that it brings. */
struct part {
    struct frame frame;
    struct extent extent;
    struct iovec payload;
};

static inline struct message *message_at(const struct flow *flow, uint32_t sequence)
{
    return &flow->ring[sequence & (flow->capacity - 1)];
}

/* The flow of the packet at hand, or NULL. */
struct flow *flow_find(struct capture *capture, uint32_t requester, uint32_t responder, bool is_ours);
struct flow *flow_start(struct capture *capture, uint32_t requester, uint32_t responder, uint32_t sequence);
bool flow_remember(struct flow *flow, struct message message);
/* Takes from `rest` up to the end of a packet. If that completes one, gives `roce` its number and payload, and returns
 * its place in the message; else -1. */
int segment_next(struct segmenter *segmenter, struct iovec *rest, struct roce *roce);
/* Reads the frame at *at, and moves past it. False if it is not all there. */
bool part_take(const uint8_t *packet, size_t length, size_t *at, struct part *part);

/* `roce` has all that the packets of a message share. The second is for one packet of a send or a write. */
void write_fetch(struct capture *capture, struct roce roce, const struct part *part);
void write_packet(struct capture *capture, struct roce roce, const struct part *part, int place);

/* Also gives `roce` its comment. */
unsigned syndrome_of_nak(struct roce *roce, struct frame nak);
