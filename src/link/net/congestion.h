/* How much may be in flight to one peer, and how fast it may leave. tests/sim/paths.c measures the result.
 *
 * A *round* lasts until a datagram sent after its start is acknowledged. A *queue* is a whole round in which the
 * delay stayed well above the least that was seen. *Our share* of it is the window times the part of the round trip
 * that is spent queueing.
 *
 * The window doubles each round at first, and then grows by a small part, so that long paths fill quickly and
 * unequal windows converge. It is cut, at most once a round, for an ECN mark, for loss behind a queue, and when our
 * share is too large. So queues stay short, and yet TCP, which fills them, does not push us out. Loss with no queue
 * may be noise, and costs little.
 *
 * A bottleneck that has a very short buffer and does not mark looks like such noise. We fill it at the cost of 3 to
 * 4% loss, which leaves TCP little of it.
 *
 * In the functions, `next` is the next datagram's number. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct congestion {
    uint64_t window; /* bytes */
    uint64_t pipe;   /* bytes that the path itself held in the last round, not counting queues */
    uint32_t datagram_bytes;
    bool delegated;   /* to the carrier: only the credit limits, and nothing is paced */
    bool starting;    /* doubling every round */
    uint8_t settling; /* rounds until the delay shows the effect of the last cut */
    uint8_t draining; /* rounds left of sending little, to measure the empty path again */
    uint64_t cut_at;  /* losses and marks of datagrams below this number have been answered */
    uint64_t release_ns;

    uint64_t rtt_ns, rtt_spread_ns;     /* smoothed */
    uint64_t base_rtt_ns, base_seen_ns; /* of the empty path, or 0; and when it last looked empty */
    uint64_t queue_ns;                  /* the least queueing delay of the last round */

    struct congestion_round {
        uint64_t end, start_ns;
        uint64_t least_rtt_ns;
        uint64_t acked, lost, most_in_flight; /* bytes */
    } round;
    uint64_t most_in_flight_before;
};

void congestion_init(struct congestion *control, uint32_t datagram_bytes);
/* After a long pause the window says nothing about the path. */
void congestion_restart(struct congestion *control);

/* How many bytes may be in flight, when the receiver has room for `credit` to queue up. */
uint64_t congestion_limit(const struct congestion *control, uint64_t credit);
/* How many bytes may leave at once. Nothing may before `release_ns`. */
uint64_t congestion_burst(const struct congestion *control);
void congestion_sent(struct congestion *control, uint64_t bytes, uint64_t in_flight, uint64_t now_ns);

void congestion_measured(struct congestion *control, uint64_t rtt_ns, uint64_t now_ns);
void congestion_acked(struct congestion *control, uint64_t bytes, uint64_t largest, uint64_t next, uint64_t now_ns);
void congestion_lost(struct congestion *control, uint64_t bytes, uint64_t number, uint64_t next);
/* The network marked a datagram, up to `largest`, as having met congestion. */
void congestion_marked(struct congestion *control, uint64_t largest, uint64_t next);
