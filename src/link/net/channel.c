/* A channel's life. It starts out connecting, gets a session, comes up when the peer uses that, and ends by being
 * broken. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "net_link.h"

enum { FIRST_CREDIT = 64 << 10, FIRST_READ_WINDOW = 1 << 20 };

void net_mark_ready(struct net_channel *channel)
{
    if (!channel->ready)
        LIST_INSERT_HEAD(&net_owner(channel)->ready, channel, ready_entry);
    channel->ready = channel->base.link->warm = true;
}

void net_mark_busy(struct net_channel *channel)
{
    if (!channel->busy)
        LIST_INSERT_HEAD(&net_owner(channel)->busy, channel, busy_entry);
    channel->busy = channel->base.link->warm = true;
}

bool net_same_remote(const struct carrier_path *a, const struct carrier_path *b)
{
    return a->remote_port == b->remote_port && !memcmp(a->remote_ip, b->remote_ip, sizeof a->remote_ip);
}

struct net_channel *net_channel_create(struct net_link *link, const uint8_t ip[16], uint16_t slot,
                                       const struct link_source *source)
{
    struct net_channel *channel = calloc(1, sizeof *channel);

    if (!channel)
        return NULL;
    channel->base = (struct link_channel){
        .link = &link->base, .address = {.slot = slot, .source = *source}, .window = FIRST_READ_WINDOW};
    memcpy(channel->base.address.ip, ip, sizeof channel->base.address.ip);
    for (enum link_lane lane = 0; lane < LANES; lane++) {
        send_buffer_init(&channel->send_buffers[lane], &link->send_budget, link_whole_bytes(link->base.host));
        receive_buffer_init(&channel->receive_buffers[lane], &link->receive_budget);
    }
    congestion_init(&channel->congestion, MTU_BASE);
    channel->congestion.delegated = link->fabric;
    channel->credit = FIRST_CREDIT;
    channel->batch_datagrams = CARRIER_GSO_SEGMENTS;
    channel->send_due_ns = channel->ack_due_ns = channel->window_probe_ns = channel->probe.due_ns = LINK_NEVER;
    LIST_INSERT_HEAD(&link->channels, channel, entry);
    return channel;
}

void net_release_old_listener(struct net_channel *channel)
{
    struct net_listener *listener = channel->old_listener;

    channel->old_listener = NULL;
    if (listener) {
        listener->channels--;
        net_listener_free_if_unused(net_owner(channel), listener);
    }
}

/* Until the peer has answered, we do not know which of our addresses the route has chosen. */
static void review_path(struct net_channel *channel)
{
    static const uint8_t unknown[sizeof channel->path.local_ip];
    const struct link_source *source = &channel->base.address.source;
    const uint8_t *ip = memcmp(channel->path.local_ip, unknown, sizeof unknown) ? channel->path.local_ip : source->ip;

    channel->is_cut_off = source->path_key && channel->base.link->host->is_cut_off(channel->base.link->host, ip);
}

void net_review_paths(struct link *base)
{
    struct net_channel *channel;

    LIST_FOREACH(channel, &net_link_of(base)->channels, entry)
        review_path(channel);
}

/* A listener's socket that we leave stays open until the peer is known to have followed. */
void net_channel_set_path(struct net_channel *channel, const struct carrier_path *path)
{
    if (path->socket_id != channel->path.socket_id) {
        struct net_listener *listener = net_listener_find(net_owner(channel), path->socket_id);

        if (listener)
            listener->channels++;
        if (channel->path.socket_id != CARRIER_MAIN_SOCKET) {
            net_release_old_listener(channel);
            channel->old_listener = net_listener_find(net_owner(channel), channel->path.socket_id);
        }
        channel->moved_number = channel->next_number;
    }
    channel->old_path = channel->path;
    channel->path = *path;
    review_path(channel);
    if (channel->attempt)
        channel->attempt->path = *path;
}

/* The channel is not up, so nothing but probes has been sent under any session that this one replaces. */
void net_channel_start(struct net_channel *channel, struct net_session *session, const struct carrier_path *path)
{
    struct net_link *link = net_owner(channel);

    net_attempt_free(link, channel->attempt);
    net_session_free(link, channel->session);
    flight_free(&channel->flight);
    channel->session = session;
    session->channel = channel;
    channel->base.address.identity = session->peer.identity;
    channel->plaintext = link->config.unprotected && session->peer.flags & WIRE_UNPROTECTED;
    channel->base.statistics.unprotected = channel->plaintext;
    channel->next_number = 0;
    channel->heard_ns = link->now_ns;
    channel->probe = (struct net_retry){.due_ns = LINK_NEVER};
    channel->mtu = (struct mtu){.fixed = link->fabric};
    net_channel_set_path(channel, path);
    net_search_mtu(channel);
    net_mark_busy(channel);
}

struct net_channel *net_channel_find(const struct net_link *link, const struct wire_parameters *peer)
{
    struct net_channel *channel;

    LIST_FOREACH(channel, &link->channels, entry)
        if (channel->session && !channel->error && channel->session->peer.identity == peer->identity &&
            channel->base.address.source.path_key == peer->path_key)
            break;
    return channel;
}

void net_channel_break(struct net_channel *channel, int error, const char *reason)
{
    if (channel->error)
        return;
    channel->error = error;
    channel->reason = reason;
    net_mark_ready(channel);
    net_mark_busy(channel);
}

void net_channel_reset_by_peer(struct net_channel *channel)
{
    net_channel_break(channel, -ECONNRESET, "the peer gave us up while it could not reach us");
}

/* The NIC `identity` has proved, since `serial`, that it holds the far end of `path`. Whoever held it before is gone.
 * Our own end counts too, because a NAT may give one port to several hosts that connect to different places. */
void net_break_predecessors(struct net_link *link, const struct carrier_path *path, uint64_t identity, uint64_t serial)
{
    struct net_channel *channel;

    LIST_FOREACH(channel, &link->channels, entry)
        if (channel->session && channel->session->peer.identity != identity && channel->session->serial < serial &&
            !memcmp(&channel->path, path, sizeof *path))
            net_channel_break(channel, -ECONNRESET, "the peer has restarted");
}

void net_channel_free(struct net_channel *channel)
{
    struct net_link *link = net_owner(channel);

    net_attempt_free(link, channel->attempt);
    net_session_free(link, channel->session);
    net_channel_set_path(channel, &(struct carrier_path){.socket_id = CARRIER_MAIN_SOCKET});
    net_release_old_listener(channel);
    net_close_route(channel);
    for (enum link_lane lane = 0; lane < LANES; lane++) {
        send_buffer_free(&channel->send_buffers[lane]);
        receive_buffer_free(&channel->receive_buffers[lane]);
    }
    flight_free(&channel->flight);
    ranges_free(&channel->arrived);
    if (channel->ready)
        LIST_REMOVE(channel, ready_entry);
    if (channel->busy)
        LIST_REMOVE(channel, busy_entry);
    if (channel->zero_copying)
        LIST_REMOVE(channel, zero_copying_entry);
    LIST_REMOVE(channel, entry);
    free(channel);
}

/* Ends a broken channel. Packets that waited for room to answer them get it, since answers now go nowhere. */
void net_channel_close(struct net_channel *channel)
{
    struct send_buffer *responses = &channel->send_buffers[LANE_RESPONSE];

    if (channel->error != -ECONNRESET)
        net_send_close(channel);
    do {
        send_buffer_acknowledge(responses, responses->written, 0);
        channel->unpolled_bytes = 0;
    } while (channel->blocked && net_deliver(channel));
    if (channel->base.owner)
        channel->base.link->host->closed(&channel->base, channel->error, channel->reason);
    net_channel_free(channel);
}
