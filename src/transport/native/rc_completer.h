/* The requester's other half: reads responses, completes requests, and retries those that met a NAK. */
#pragma once

#include "peer.h"

enum link_verdict completer_receive(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                    size_t length);
/* Returns false if the peer cannot have executed that much. */
bool completer_acknowledge(struct native_qp *qp, const struct peer *peer, uint16_t attempt, uint32_t sequence);
void rc_take_mailbox(struct link_channel *channel, uint64_t word);
/* Fails the oldest request because the peer is gone: now, or after a short delay. */
void rc_lose_peer(struct native_qp *qp, const char *reason);
/* Forgets what it has sent and not heard back of. */
void qp_rewind(struct native_qp *qp);
void rc_end_backoff(struct native_qp *qp);
void rc_retry_due(struct native *native, uint64_t now_ns);

/* How soon a request is tried again that has been refused for so long. */
static inline uint64_t backoff_delay_ns(uint64_t refused_ns)
{
    enum { FIRST_NS = 10000, LONGEST_NS = 1000000 };

    return least(FIRST_NS + refused_ns / 2, LONGEST_NS);
}
