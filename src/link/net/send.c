/* Decides what may go now: data within the window and the pace, probes and ACKs. gso_batch.c makes the datagrams. */
#include <string.h>

#include "net_link.h"

/* Over a fabric the lanes keep this count: reordering can leave a datagram that has arrived out of every ACK. */
static uint64_t bytes_under_way(const struct net_channel *channel)
{
    const struct send_buffer *buffers = channel->send_buffers;

    if (!net_owner(channel)->fabric)
        return channel->flight.bytes;
    if (net_has_losses(channel))
        return 0;
    return buffers[LANE_RESPONSE].sent - buffers[LANE_RESPONSE].acked + buffers[LANE_REQUEST].sent -
           buffers[LANE_REQUEST].acked;
}

/* Sends a GSO batch if one may go. If not, sets the time to try again, unless only an ACK can help. */
static bool try_batch(struct net_channel *channel, enum net_send_mode mode)
{
    struct net_link *link = net_owner(channel);
    uint64_t size = channel->mtu.size;
    uint64_t limit = congestion_limit(&channel->congestion, channel->credit);
    uint64_t under_way = bytes_under_way(channel);
    uint64_t room = excess(limit, under_way);
    /* With several GSO batches to a full window, a later one reveals the loss of an earlier one. */
    uint64_t most = net_all_unsent(channel) < room ? limit : limit / 3;
    uint64_t bytes = least(least(CARRIER_GSO_BYTES - MTU_SMALL, most), congestion_burst(&channel->congestion));
    uint64_t count =
        link->fabric ? 1 : greatest(1, least(bytes / size, least(channel->batch_datagrams, CARRIER_GSO_SEGMENTS - 1)));
    bool repairing = net_has_losses(channel);

    if ((under_way && room < (repairing ? size : least(count * size, net_all_unsent(channel) + MTU_SMALL))) ||
        (link->fabric && !net_reserve_fabric(channel))) {
        channel->send_due_ns = LINK_NEVER;
        return false;
    }
    if (mode != NET_EVERYTHING && !repairing && net_all_unsent(channel) < count * size) {
        channel->send_due_ns = least(channel->send_due_ns, link->now_ns + NET_HOLD_NS);
        return false;
    }
    if (channel->congestion.release_ns > net_clock(link)) {
        channel->send_due_ns = channel->congestion.release_ns;
        return false;
    }
    count = greatest(1, least(count, room / size));
    channel->send_due_ns = LINK_NEVER;
    bytes = least(count * size, net_all_unsent(channel));
    /* We ask for immediate ACKs, four to a window, only when we might soon wait for one. */
    bool urgent = repairing || (under_way + bytes > limit / 2 && channel->bytes_since_urgent + bytes > limit / 4);
    channel->bytes_since_urgent = urgent ? 0 : channel->bytes_since_urgent + bytes;
    net_send_batch(channel, count, urgent);
    return true;
}

void net_transmit(struct net_channel *channel, enum net_send_mode mode)
{
    struct net_link *link = net_owner(channel);
    uint64_t first_number = channel->next_number;

    if (channel->error || !channel->session)
        return;
    while (net_has_data(channel) && try_batch(channel, mode))
        continue;
    if (!net_has_data(channel))
        channel->send_due_ns = LINK_NEVER;

    uint32_t probe_size = mtu_next_probe(&channel->mtu);
    if (probe_size && channel->mtu.due_ns <= net_clock(link)) {
        channel->mtu.probing = true;
        net_send_control(channel, WIRE_PING | WIRE_URGENT, probe_size);
    }
    /* A fabric gathers datagrams into messages, and so an ACK costs little beside others. */
    bool has_sent = link->fabric && channel->next_number != first_number;
    if (channel->ack_due_ns <= link->now_ns || (has_sent && channel->ack_due_ns != LINK_NEVER)) {
        net_clock(link);
        net_send_control(channel, 0, 0);
    }
    if (mode != NET_MORE_TO_COME)
        net_flush_fabric(channel);
    net_mark_busy(channel);
}

/* Asks for an ACK, whatever the window. Data in the probe may save a round trip, but may also be too large to pass. */
void net_send_probe(struct net_channel *channel, bool with_data)
{
    const struct ranges *pending = &channel->flight.pending;

    net_clock(net_owner(channel));
    if (with_data && !net_has_data(channel) && pending->count) {
        const struct sent_datagram *newest = flight_record(&channel->flight, pending->at[pending->count - 1].end - 1);
        if (!newest->probe)
            net_requeue(channel, newest);
    }
    /* The peer may be missing our ACKs too. */
    if (channel->up)
        net_schedule_ack(channel, 0);
    if (with_data && net_has_data(channel))
        net_send_batch(channel, 1, true);
    else
        net_send_control(channel, WIRE_PING | WIRE_URGENT, 0);
    if (net_owner(channel)->fabric)
        net_send_address(channel, true);
    net_flush_fabric(channel);
}

/* If it arrives, the peer answers by that path, and so moves the channel there. */
void net_ping_spare_path(struct net_channel *channel)
{
    struct carrier_path path = channel->path;

    if (!channel->spare_path.remote_port || !memcmp(&path, &channel->spare_path, sizeof path))
        return;
    channel->path = channel->spare_path;
    net_send_probe(channel, false);
    channel->path = path;
}

/* Nothing acknowledges it, so it goes twice. A peer that misses both finds out by its own timers. */
void net_send_close(struct net_channel *channel)
{
    for (int i = 0; i < 2 && channel->session; i++) {
        if (net_owner(channel)->fabric)
            net_send_untracked(channel, WIRE_CLOSE, (const uint8_t *)"", 0);
        else
            net_send_control(channel, WIRE_CLOSE, 0);
    }
}
