/* ACK frames: making ours, and learning from the peer's what arrived, what was lost, and what the path can take. */
#include <errno.h>

#include "net_link.h"

enum {
    READ_WINDOW_MIN = 1 << 20,
    READ_BYTES_PER_NS = 4, /* enough to fill 10 Gbit/s, with queues */
    /* A fabric repairs its own losses, and may take as long as TCP does. Only what it has given up on is ours. */
    FABRIC_REORDER_WINDOW_NS = 500000000,
};

void net_schedule_ack(struct net_channel *channel, uint64_t due_ns)
{
    channel->ack_due_ns = least(channel->ack_due_ns, due_ns);
    net_mark_busy(channel);
}

/* Half of the buffer, because the kernel charges for its own overheads too, and frees late. */
static uint32_t credit(const struct net_link *link)
{
    uint32_t bytes = link->fabric ? link->fabric->buffer_bytes : link->carrier->buffer_bytes;

    return bytes / 2 / (uint32_t)greatest(1, greatest(link->senders, link->senders_before));
}

void net_fill_ack(struct net_channel *channel, struct wire_ack *ack)
{
    const struct net_link *link = net_owner(channel);
    const struct ranges *arrived = &channel->arrived;

    for (enum link_lane lane = 0; lane < LANES; lane++) {
        ack->received[lane] = channel->receive_buffers[lane].received;
        ack->window[lane] = receive_buffer_window(&channel->receive_buffers[lane]);
    }
    ack->credit = credit(link);
    ack->marks = channel->marks;
    ack->delay_ns = (uint32_t)least(UINT32_MAX, excess(link->now_ns, channel->newest_ns));
    ack->range_count = (uint32_t)least(arrived->count, WIRE_ACK_RANGES_MAX);
    for (uint32_t i = 0; i < ack->range_count; i++) {
        struct range range = arrived->at[arrived->count - 1 - i];
        ack->numbers[i] = (struct range){greatest(range.start, excess(range.end, UINT32_MAX)), range.end};
    }
    channel->ack_due_ns = LINK_NEVER;
    channel->base.statistics.acknowledgements_sent++;
}

static void adopt_mtu(struct net_channel *channel)
{
    channel->congestion.datagram_bytes = (uint32_t)greatest(channel->mtu.size, MTU_BASE);
    channel->base.statistics.datagram_bytes = channel->mtu.size;
}

void net_search_mtu(struct net_channel *channel)
{
    struct net_link *link = net_owner(channel);

    if (channel->mtu.fixed)
        return;
    int limit = link->carrier->ops->datagram_limit(link->carrier, &channel->path);

    mtu_search(&channel->mtu, limit < 0 ? (uint32_t)greatest(channel->mtu.size, MTU_BASE) : (uint32_t)limit);
    channel->search_ns = link->now_ns;
    adopt_mtu(channel);
    net_mark_busy(channel);
}

/* Sees to it that what a datagram carried goes again. */
void net_requeue(struct net_channel *channel, const struct sent_datagram *sent)
{
    for (enum link_lane lane = 0; lane < LANES; lane++)
        send_buffer_mark_lost(&channel->send_buffers[lane], sent_data(sent, lane));
    if (!sent->probe)
        return;
    mtu_probe_lost(&channel->mtu, sent->size, net_owner(channel)->now_ns);
    if (channel->mtu.waited_ns > net_setup_timeout_ns(net_owner(channel)))
        net_channel_break(channel, -EMSGSIZE,
                          "small packets reach the peer but large ones do not: the path's MTU must be at least 1280");
}

uint64_t net_loss_due(const struct net_channel *channel)
{
    const struct net_flight *flight = &channel->flight;
    uint64_t due_ns = flight_loss_due(flight, channel->congestion.rtt_ns);

    if (due_ns == LINK_NEVER || !net_owner(channel)->fabric)
        return due_ns;
    return flight_record(flight, flight->pending.at[0].start)->time_ns + channel->congestion.rtt_ns +
           FABRIC_REORDER_WINDOW_NS;
}

void net_find_losses(struct net_channel *channel, uint32_t largest_acked_size)
{
    struct congestion *congestion = &channel->congestion;
    uint32_t smallest_lost = 0;

    while (net_loss_due(channel) <= net_owner(channel)->now_ns) {
        uint64_t number = flight_declare_lost(&channel->flight);
        const struct sent_datagram *sent = flight_record(&channel->flight, number);

        net_requeue(channel, sent);
        if (sent->probe)
            continue;
        congestion_lost(congestion, sent->size, number, channel->next_number);
        if (sent->size > MTU_SMALL && (!smallest_lost || sent->size < smallest_lost))
            smallest_lost = sent->size;
    }
    if (mtu_observe(&channel->mtu, largest_acked_size, smallest_lost))
        net_search_mtu(channel);
}

/* What an ACK acknowledges for the first time. */
struct newly_acked {
    uint64_t bytes;
    uint64_t number, sent_ns; /* of the latest */
    uint32_t largest_size;
};

static void take_range(struct net_channel *channel, struct range range, struct newly_acked *newly_acked)
{
    flight_mark_acked(&channel->flight, range, channel->congestion.rtt_ns);
    for (struct range taken; flight_take(&channel->flight, range, &taken);) {
        for (uint64_t number = taken.start; number < taken.end; number++) {
            const struct sent_datagram *sent = flight_record(&channel->flight, number);

            newly_acked->bytes += sent->size;
            newly_acked->largest_size = (uint32_t)greatest(newly_acked->largest_size, sent->size);
            if (sent->probe) {
                mtu_probe_acked(&channel->mtu, sent->size);
                adopt_mtu(channel);
            }
        }
        if (taken.end > newly_acked->number) {
            newly_acked->number = taken.end - 1;
            newly_acked->sent_ns = flight_record(&channel->flight, newly_acked->number)->time_ns;
        }
    }
}

/* Updates the round trip, the windows and the timers, from an ACK that told us something new. */
static void take_progress(struct net_channel *channel, const struct newly_acked *newly_acked, uint32_t delay_ns)
{
    struct congestion *congestion = &channel->congestion;
    uint64_t now_ns = net_owner(channel)->now_ns;
    uint64_t rtt_ns = excess(now_ns, newly_acked->sent_ns);

    if (delay_ns < rtt_ns && delay_ns < UINT32_MAX)
        congestion_measured(congestion, rtt_ns - delay_ns, now_ns);
    congestion_acked(congestion, newly_acked->bytes, newly_acked->number, channel->next_number, now_ns);
    channel->base.statistics.round_trip_ns = congestion->rtt_ns;
    channel->base.statistics.window_bytes = congestion_limit(congestion, channel->credit);
    channel->base.window =
        (uint32_t)least(LANE_BUDGET_BYTES / 4, READ_WINDOW_MIN + congestion->base_rtt_ns * READ_BYTES_PER_NS);
    channel->probe = (struct net_retry){.due_ns = LINK_NEVER};
    net_attempt_free(net_owner(channel), channel->attempt);
    /* A plaintext datagram is acknowledged without moving the path, so the ACK must have come by the new socket too. */
    if (!net_owner(channel)->fabric && newly_acked->number >= channel->moved_number &&
        channel->heard_socket_id == channel->path.socket_id)
        net_release_old_listener(channel);
}

static bool is_possible(const struct net_channel *channel, const struct wire_ack *ack)
{
    for (enum link_lane lane = 0; lane < LANES; lane++)
        if (ack->received[lane] > channel->send_buffers[lane].written)
            return false;
    return !ack->range_count || ack->numbers[0].end <= channel->next_number;
}

/* A reordered ACK is still right about what arrived, but its credit and marks are stale. */
void net_take_ack(struct net_channel *channel, const struct wire_ack *ack, bool newest)
{
    struct newly_acked newly_acked = {0};

    if (!is_possible(channel, ack)) {
        net_channel_break(channel, -EPROTO, "the peer acknowledged what was never sent");
        return;
    }
    channel->base.statistics.acknowledgements_received++;
    for (enum link_lane lane = 0; lane < LANES; lane++)
        send_buffer_acknowledge(&channel->send_buffers[lane], ack->received[lane],
                                ack->received[lane] + ack->window[lane]);
    for (uint32_t i = 0; i < ack->range_count; i++)
        take_range(channel, ack->numbers[i], &newly_acked);
    if (newest) {
        if (ack->marks != channel->peer_marks)
            congestion_marked(&channel->congestion, channel->flight.largest_acked, channel->next_number);
        channel->peer_marks = ack->marks;
        channel->credit = ack->credit;
    }
    if (newly_acked.bytes)
        take_progress(channel, &newly_acked, ack->delay_ns);
    net_find_losses(channel, newly_acked.largest_size);
    net_await_ack(channel);
    channel->ack_made_room = true;
}
