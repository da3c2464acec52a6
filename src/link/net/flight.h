/* The datagrams that await a report, and the judgement of which are lost (RFC 8985). A zeroed struct is empty. */
#ifndef VIADUCT_NET_FLIGHT_H
#define VIADUCT_NET_FLIGHT_H

#include "link/link.h"
#include "ranges.h"

struct sent {
    uint64_t time_ns;
    uint64_t offset[LANES];
    uint16_t length[LANES];
    uint16_t size;
    bool probe; /* of the MTU: its loss says nothing about congestion */
};

struct flight {
    struct sent *ring; /* by number */
    size_t capacity;
    struct ranges pending;  /* numbers */
    struct ranges given_up; /* the latest to be judged lost, in case they were only late */
    uint64_t bytes;
    uint64_t overtaken;   /* a later datagram than any below this has arrived */
    uint64_t patience_ns; /* how long an overtaken datagram may lag; 0 until the path is seen to reorder */
};

/* Valid for a number that was pending when flight_add() was last called, or that it added. */
static inline struct sent *flight_record(const struct flight *flight, uint64_t number)
{
    return &flight->ring[number & (flight->capacity - 1)];
}

static inline struct range sent_data(const struct sent *sent, enum link_lane lane)
{
    return (struct range){sent->offset[lane], sent->offset[lane] + sent->length[lane]};
}

/* Forgets everything but the patience, which it lessens. */
void flight_free(struct flight *flight);
/* Adds datagrams like `sent`, each with the data that follows the last one's. Numbers must rise. False for want of
 * memory. */
bool flight_add(struct flight *flight, struct range numbers, const struct sent *sent);
/* Takes the lowest run of pending numbers within `range` out of the flight. */
bool flight_take(struct flight *flight, struct range range, struct range *taken);
/* Learns that the numbers in `range` have arrived. */
void flight_note_arrival(struct flight *flight, struct range range, uint64_t rtt_ns);
/* When the oldest datagram will count as lost, or LINK_NEVER. */
uint64_t flight_loss_due(const struct flight *flight, uint64_t rtt_ns);
/* Takes the oldest datagram out as lost, and returns its number. */
uint64_t flight_give_up(struct flight *flight);

#endif
