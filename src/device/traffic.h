/* What a port counts: the payload of each message that succeeds, and the packets that a card would cut it into. */
#pragma once

#include "base/common.h"
#include "operation.h"
#include "viaduct/status.h"

enum { CARD_MTU = 4096 };

/* How many packets a card makes of a message. Ours hold as much as happens to be posted. */
static inline uint32_t card_packets(uint32_t length)
{
    return length ? (length - 1) / CARD_MTU + 1 : 1;
}

struct volume {
    uint64_t packets, bytes;
};

struct traffic {
    struct volume forth, back; /* from the requester, and to it */
};

static inline void volume_add(struct volume *volume, uint32_t length)
{
    volume->packets += card_packets(length);
    volume->bytes += length;
}

static inline void traffic_add(struct traffic *traffic, unsigned op, uint32_t length)
{
    if (op >= VIA_OP_BIND)
        return;
    volume_add(&traffic->forth, op == VIA_OP_READ ? 0 : length);
    if (op_fetches(op))
        volume_add(&traffic->back, length);
}

ALWAYS_INLINE bool traffic_is_plain(unsigned op, uint32_t length)
{
    return !UNLIKELY(op > VIA_OP_WRITE || length > CARD_MTU);
}

/* A queue pair counts its messages and their bytes anyway, and most messages are one packet from the requester. So the
 * fast path adds nothing, and a *correction* holds how the others differ from that. It may wrap around. */
ALWAYS_INLINE void traffic_correct(struct traffic *correction, unsigned op, uint32_t length)
{
    if (traffic_is_plain(op, length))
        return;
    correction->forth.packets--;
    correction->forth.bytes -= length;
    traffic_add(correction, op, length);
}

void traffic_count_served(const struct traffic *traffic, struct via_port_counters *port);
/* Adds all that a queue pair has done. */
void traffic_count_qp(const struct via_qp *qp, struct via_port_counters *port);
