/* Everything that happens because time passed. A busy channel has up to six timers:
 *
 *   send_due_ns      data that waited for more, or for the pace, goes
 *   ack_due_ns       an ACK that found no data to be piggybacked on goes alone
 *   net_loss_due     a datagram below the largest acknowledged counts as lost
 *   probe.due_ns     no ACK has come: ask for one, and in the end give up on what waits
 *   window_probe_ns  the peer's window is closed, and the ACK that opened it may have been lost
 *   mtu.due_ns       the next MTU probe goes
 *
 * An idle channel has none. A slow sweep keeps it alive and takes back its memory. */
#include <errno.h>

#include "net_link.h"

enum {
    /* On top of the round trip: a delayed ACK, and two late timers. */
    PROBE_SLACK_NS = WIRE_ACK_DELAY_NS + 75000,
    FABRIC_PROBE_SLACK_NS = 20000000, /* there a probe looks for a dead peer or endpoint, not for loss */
    RETRY_MAX_NS = 250000000,
    WINDOW_PROBE_NS = 5000000,
    WARM_NS = 2000000,
    SWEEPS_PER_TIMEOUT = 4,
};
/* The search is repeated while data flows, since the route may have changed. */
static const uint64_t MTU_SEARCH_NS = 30000000000;

void net_retry_start(struct net_retry *retry, uint64_t interval_ns, uint64_t now_ns)
{
    *retry = (struct net_retry){.due_ns = now_ns + interval_ns, .interval_ns = interval_ns};
}

static uint64_t longest_interval_ns(const struct net_retry *retry, uint64_t timeout_ns)
{
    return greatest(retry->interval_ns, least(RETRY_MAX_NS, timeout_ns / 16));
}

/* Whether there have been tries both before and after a silence of `timeout_ns`, that began `skipped_ns` late. */
static bool has_lasted(const struct net_retry *retry, uint64_t skipped_ns, uint64_t timeout_ns)
{
    return excess(retry->silence_ns, skipped_ns + 3 * longest_interval_ns(retry, timeout_ns)) >= timeout_ns;
}

/* Backs off, and returns false once the silence has lasted. Only the intervals count, not how late we are: it may be
 * that we were stopped. */
bool net_retry_again(struct net_retry *retry, uint64_t timeout_ns, uint64_t now_ns)
{
    retry->silence_ns += retry->interval_ns;
    retry->count++;
    retry->interval_ns = least(2 * retry->interval_ns, longest_interval_ns(retry, timeout_ns));
    retry->due_ns = now_ns + retry->interval_ns;
    return !has_lasted(retry, 0, timeout_ns);
}

/* Keeps the probe timer running exactly while something is in flight. */
void net_await_ack(struct net_channel *channel)
{
    const struct congestion *path = &channel->congestion;
    uint64_t slack_ns = net_owner(channel)->fabric ? FABRIC_PROBE_SLACK_NS : PROBE_SLACK_NS;

    if (!channel->flight.bytes)
        channel->probe = (struct net_retry){.due_ns = LINK_NEVER};
    else if (channel->probe.due_ns == LINK_NEVER)
        net_retry_start(&channel->probe, path->rtt_ns + path->rtt_ns / 8 + 4 * path->rtt_spread_ns + slack_ns,
                        net_owner(channel)->now_ns);
    net_mark_busy(channel);
}

/* A hardware NIC's connection has no timeout of its own, so a channel that is used outlasts any silence. Only
 * requests time out, counted from the first that waits. They are made void, so that one which has failed cannot take
 * effect long after. */
static void time_out(struct net_channel *channel, uint64_t timeout_ns, const char *reason)
{
    struct link_host *host = channel->base.link->host;
    struct net_retry *retry = &channel->probe;
    bool is_awaited = host->is_awaited(&channel->base);

    if (is_awaited && !has_lasted(retry, retry->unawaited_ns, timeout_ns))
        return;
    if (is_awaited)
        host->timed_out(&channel->base, -EHOSTUNREACH, reason);
    retry->unawaited_ns = retry->silence_ns;
    send_buffer_make_void(&channel->send_buffers[LANE_REQUEST]);
}

/* No ACK has come in time. The first probe carries data, which repairs a lost tail. Later ones are small pings,
 * which pass even if the MTU has shrunk. Over a fabric none has data, since it repairs its own losses. */
static void probe(struct net_link *link, struct net_channel *channel)
{
    struct net_retry *retry = &channel->probe;
    struct link_host *host = link->base.host;
    bool has_worked = link->fabric ? channel->mtu.size : channel->up;

    if (link->fabric)
        net_note_silence(channel);
    uint64_t cut_off_ns = net_cut_off_timeout_ns(channel);
    uint64_t timeout_ns = least(cut_off_ns, has_worked ? link->config.timeout_ns : net_setup_timeout_ns(link));
    bool is_overdue = !net_retry_again(retry, timeout_ns, link->now_ns);
    if (net_is_silent(channel) && !host->is_awaited(&channel->base))
        retry->unawaited_ns = retry->silence_ns;
    if (is_overdue) {
        const char *reason = cut_off_ns != LINK_NEVER
                                 ? NET_CUT_OFF
                                 : net_route_trouble(channel, "the peer was silent for longer than the peer timeout; "
                                                              "for a peer in a debugger, use --peer-timeout never");

        if (!has_worked || host->ends_silent_channels || !host->is_used(&channel->base)) {
            net_channel_break(channel, -EHOSTUNREACH, reason);
            return;
        }
        time_out(channel, timeout_ns, reason);
    }
    if (retry->silence_ns > NET_LONG_SILENCE_NS && net_is_silent(channel)) {
        /* A firewall that rejects says the same, and `never` means to sit out anything. */
        if (retry->port_unreachables >= NET_PORT_UNREACHABLES_MAX && link->config.timeout_ns != LINK_NEVER) {
            net_channel_break(channel, -ECONNRESET,
                              "the peer's process has ended: its host says that the port is closed");
            return;
        }
        net_inquire(channel);
    }
    net_send_probe(channel, retry->count == 1 && !link->fabric);
    if (net_is_silent(channel))
        net_ping_spare_path(channel);
}

static bool is_window_closed(const struct net_channel *channel)
{
    for (enum link_lane lane = 0; lane < LANES; lane++)
        if (channel->send_buffers[lane].written > channel->send_buffers[lane].limit)
            return !channel->flight.bytes;
    return false;
}

static uint64_t transmit_due(const struct net_channel *channel)
{
    uint64_t mtu_due_ns = mtu_next_probe(&channel->mtu) ? channel->mtu.due_ns : LINK_NEVER;

    return least(mtu_due_ns, least(channel->send_due_ns, channel->ack_due_ns));
}

static uint64_t run_channel_timers(struct net_link *link, struct net_channel *channel)
{
    if (!channel->session)
        return LINK_NEVER;
    if (net_loss_due(channel) <= link->now_ns) {
        net_find_losses(channel, 0);
        net_await_ack(channel);
        channel->send_due_ns = 0;
    }
    if (transmit_due(channel) <= link->now_ns) {
        uint64_t number = channel->next_number;

        net_transmit(channel, NET_EVERYTHING);
        /* That made room which the transport waits for, and no datagram will say so. */
        if (channel->reserve_failed && channel->next_number != number)
            return link->now_ns;
    }
    if (channel->probe.due_ns <= link->now_ns)
        probe(link, channel);

    if (!is_window_closed(channel))
        channel->window_probe_ns = LINK_NEVER;
    else if (channel->window_probe_ns > link->now_ns)
        channel->window_probe_ns = least(channel->window_probe_ns, link->now_ns + WINDOW_PROBE_NS);
    else
        net_send_probe(channel, false);

    return least(least(transmit_due(channel), net_loss_due(channel)),
                 least(channel->probe.due_ns, channel->window_probe_ns));
}

static uint64_t sweep_interval_ns(const struct net_link *link)
{
    return least(net_setup_timeout_ns(link), NET_TIMEOUT_NS) / SWEEPS_PER_TIMEOUT;
}

/* Pings cross, but data does not, and neither a smaller window nor a smaller MTU has helped. */
static void check_progress(struct net_link *link, struct net_channel *channel)
{
    const struct send_buffer *buffers = channel->send_buffers;
    uint64_t acked = buffers[LANE_RESPONSE].acked + buffers[LANE_REQUEST].acked;
    bool is_stuck = acked == channel->swept_acked && acked < buffers[LANE_RESPONSE].sent + buffers[LANE_REQUEST].sent &&
                    channel->probe.silence_ns < NET_LONG_SILENCE_NS;

    channel->swept_acked = acked;
    channel->stuck_sweeps = is_stuck ? channel->stuck_sweeps + 1 : 0;
    if (excess(channel->stuck_sweeps, 1) * sweep_interval_ns(link) > link->config.timeout_ns)
        net_channel_break(channel, -EHOSTUNREACH,
                          "the peer answers, but none of our data has reached it for longer than the peer timeout");
}

/* An idle channel is pinged several times in a peer timeout, which finds a dead peer and keeps a NAT's mapping. */
static void sweep_channel(struct net_link *link, struct net_channel *channel)
{
    uint64_t bytes = channel->send_buffers[LANE_RESPONSE].written + channel->send_buffers[LANE_REQUEST].written;
    bool sending = bytes != channel->swept_bytes;

    channel->swept_bytes = bytes;
    check_progress(link, channel);
    for (enum link_lane lane = 0; lane < LANES; lane++) {
        send_buffer_trim(&channel->send_buffers[lane]);
        receive_buffer_trim(&channel->receive_buffers[lane]);
    }
    if (sending && link->now_ns - channel->search_ns > MTU_SEARCH_NS)
        net_search_mtu(channel);
    net_leave_closed_listener(channel);
    if (sending || channel->flight.bytes)
        return;
    flight_free(&channel->flight);
    congestion_restart(&channel->congestion);
    if (channel->old_listener || link->now_ns - channel->heard_ns > sweep_interval_ns(link) / 2)
        net_send_probe(channel, false);
}

static void sweep(struct net_link *link)
{
    struct net_channel *channel;

    for (struct net_session *oldest; (oldest = TAILQ_FIRST(&link->waiting)) && oldest->expiry_ns <= link->now_ns;)
        net_session_free(link, oldest);
    LIST_FOREACH(channel, &link->channels, entry)
        if (channel->up && !channel->error)
            sweep_channel(link, channel);
    link->sweep_ns = link->now_ns + sweep_interval_ns(link);
}

uint64_t net_run_timers(struct link *base, uint64_t now_ns)
{
    struct net_link *link = net_link_of(base);

    link->now_ns = greatest(link->now_ns, now_ns);
    if (link->sweep_ns <= now_ns)
        sweep(link);

    uint64_t due_ns = LINK_NEVER;
    for (struct net_channel *channel = LIST_FIRST(&link->busy), *next; channel; channel = next) {
        uint64_t again_ns = channel->error ? 0 : run_channel_timers(link, channel);

        next = LIST_NEXT(channel, busy_entry);
        if (channel->error) {
            net_channel_close(channel);
            again_ns = now_ns; /* its handler may have started more */
        } else if (again_ns == LINK_NEVER) {
            LIST_REMOVE(channel, busy_entry);
            channel->busy = false;
        }
        due_ns = least(due_ns, again_ns);
    }
    due_ns = least(due_ns, net_run_attempt_timers(link));
    if (link->fabric)
        due_ns = least(due_ns, net_run_fabric_timers(link));
    link->base.warm = link->poll_all || due_ns != LINK_NEVER || !LIST_EMPTY(&link->ready) ||
                      link->now_ns - link->arrival_ns < WARM_NS;
    return link->session_count ? least(due_ns, link->sweep_ns) : due_ns;
}
