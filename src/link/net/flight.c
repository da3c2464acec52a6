#include "flight.h"

#include <stdlib.h>

enum { RING_MIN = 16, RING_MAX = 1 << 19, DECLARED_LOST_MAX = 32, REORDER_WINDOW_MIN_NS = 20000 };

void flight_free(struct net_flight *flight)
{
    free(flight->ring);
    ranges_free(&flight->pending);
    ranges_free(&flight->declared_lost);
    *flight = (struct net_flight){.reorder_window_ns = flight->reorder_window_ns / 2};
}

static bool grow(struct net_flight *flight, uint64_t span)
{
    size_t capacity = RING_MIN;
    while (capacity < span && capacity < RING_MAX)
        capacity *= 2;
    struct sent_datagram *ring = capacity >= span ? malloc(capacity * sizeof *ring) : NULL;
    if (!ring)
        return false;
    for (uint32_t i = 0; i < flight->pending.count; i++)
        for (uint64_t number = flight->pending.at[i].start; number < flight->pending.at[i].end; number++)
            ring[number & (capacity - 1)] = *flight_record(flight, number);
    free(flight->ring);
    flight->ring = ring;
    flight->capacity = capacity;
    return true;
}

bool flight_add(struct net_flight *flight, struct range numbers, const struct sent_datagram *sent)
{
    uint64_t span = numbers.end - (flight->pending.count ? flight->pending.at[0].start : numbers.start);

    if ((span > flight->capacity && !grow(flight, span)) || !ranges_add(&flight->pending, numbers))
        return false;
    for (uint64_t i = 0; i < numbers.end - numbers.start; i++) {
        struct sent_datagram *record = flight_record(flight, numbers.start + i);

        *record = *sent;
        for (enum link_lane lane = 0; lane < LANES; lane++)
            record->offset[lane] = sent->offset[lane] + i * sent->length[lane];
    }
    flight->bytes += (numbers.end - numbers.start) * sent->size;
    return true;
}

bool flight_take(struct net_flight *flight, struct range range, struct range *taken)
{
    if (!ranges_find(&flight->pending, range, taken) || !ranges_remove(&flight->pending, *taken))
        return false;
    for (uint64_t number = taken->start; number < taken->end; number++)
        flight->bytes -= flight_record(flight, number)->size;
    return true;
}

/* As in RACK, a datagram is lost as soon as a later one is acknowledged, until that proves wrong. Each time that it
 * does, datagrams may lag by a quarter of a round trip more. */
void flight_mark_acked(struct net_flight *flight, struct range range, uint64_t rtt_ns)
{
    flight->largest_acked = greatest(flight->largest_acked, range.end - 1);
    if (ranges_overlap(&flight->declared_lost, range)) {
        uint64_t step_ns = greatest(REORDER_WINDOW_MIN_NS, rtt_ns / 4);
        flight->reorder_window_ns = least(flight->reorder_window_ns + step_ns, 8 * step_ns);
        flight->declared_lost.count = 0;
    }
}

uint64_t flight_loss_due(const struct net_flight *flight, uint64_t rtt_ns)
{
    if (!flight->pending.count || flight->pending.at[0].start >= flight->largest_acked)
        return LINK_NEVER;
    if (!flight->reorder_window_ns)
        return 0;
    return flight_record(flight, flight->pending.at[0].start)->time_ns + rtt_ns + flight->reorder_window_ns;
}

uint64_t flight_declare_lost(struct net_flight *flight)
{
    struct range oldest = {flight->pending.at[0].start, flight->pending.at[0].start + 1};
    flight_take(flight, oldest, &oldest);
    if (flight->declared_lost.count == DECLARED_LOST_MAX)
        ranges_remove_below(&flight->declared_lost, flight->declared_lost.at[0].end);
    (void)ranges_add(&flight->declared_lost, oldest); /* only a hint */
    return oldest.start;
}
