/* Our side of a handshake that we start. Only the welcome says which NIC an address leads to, so a call may turn out to
 * be for a peer that already has a channel: then the two merge. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "state.h"

enum {
    FIRST_RETRY_NS = 5000000,
    /* A peer that was heard this lately has not been replaced by another at its address. */
    FRESH_NS = 10000000,
};

void net_call_free(struct net_link *link, struct net_call *call)
{
    if (!call)
        return;
    if (call->channel)
        call->channel->call = NULL;
    net_session_free(link, call->session);
    LIST_REMOVE(call, entry);
    free(call->tickets);
    explicit_bzero(call, sizeof *call);
    free(call);
}

static void send_hello(struct net_link *link, struct net_call *call)
{
    call->send_error =
        link->carrier->ops->send(link->carrier, &call->path, call->hello, sizeof call->hello, sizeof call->hello);
}

static struct net_call *start_call(struct net_link *link, enum net_purpose purpose, struct net_channel *channel,
                                   const struct carrier_path *path)
{
    struct net_call *call = malloc(sizeof *call);
    uint8_t random[HANDSHAKE_RANDOM_BYTES];
    uint8_t payload[WIRE_INTRODUCTION_BYTES];

    if (!call)
        return NULL;
    *call = (struct net_call){.purpose = purpose, .channel = channel, .path = *path, .handshake = link->keyed};
    LIST_INSERT_HEAD(&link->calls, call, entry);
    call->session = net_session_create(link);

    bool written = call->session;
    if (written) {
        struct wire_introduction ours = net_introduce(link, call->session);
        if (purpose == NET_INQUIRE) {
            ours.current = channel->session->peer.session;
            ours.flags |= channel->up ? WIRE_INQUIRY : 0; /* or else it may need the new session */
        }
        wire_put_introduction(payload, &ours);
        wire_put_prefix(call->hello, WIRE_HELLO, 0);
        link->base.host->random(link->base.host, random, sizeof random);
        written =
            handshake_write_hello(&call->handshake, random, payload, sizeof payload, call->hello + WIRE_PREFIX_BYTES);
        explicit_bzero(random, sizeof random);
    }
    if (!written) {
        net_call_free(link, call);
        return NULL;
    }
    if (channel)
        channel->call = call;
    link->base.warm = true;
    net_retry_start(&call->retry, FIRST_RETRY_NS, net_clock(link));
    send_hello(link, call);
    return call;
}

static struct carrier_path path_to(const struct net_link *link, const uint8_t ip[16], uint16_t port)
{
    struct carrier_path path = {.remote_port = port, .door = CARRIER_HOME};

    memcpy(path.remote_ip, ip, sizeof path.remote_ip);
    if (ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80)
        path.scope = link->config.interface_index;
    return path;
}

static bool is_known_at(const struct net_channel *channel, const uint8_t ip[16])
{
    for (uint32_t i = 0; i < least(channel->alias_count, NET_ALIASES); i++)
        if (!memcmp(channel->aliases[i], ip, sizeof channel->aliases[i]))
            return true;
    return false;
}

static bool leads_to(const struct net_channel *channel, const struct link_address *address,
                     const struct carrier_path *path)
{
    if (channel->error || channel->base.address.slot != address->slot)
        return false;
    if (address->identity)
        return address->identity == channel->base.address.identity;
    if (channel->up && net_owner(channel)->now_ns - channel->heard_ns > FRESH_NS)
        return false;
    return net_same_remote(&channel->path, path) || is_known_at(channel, address->ip);
}

int net_connect(struct link *base, const struct link_address *address, struct link_channel **result)
{
    struct net_link *link = net_link_of(base);
    struct carrier_path path = path_to(link, address->ip, (uint16_t)(link->config.base_port + address->slot));
    struct net_channel *channel;

    net_clock(link);
    LIST_FOREACH(channel, &link->channels, entry)
        if (leads_to(channel, address, &path))
            break;
    if (!channel) {
        channel = net_channel_create(link, address->ip, address->slot);
        if (!channel)
            return -ENOMEM;
        channel->path = path;
        if (!start_call(link, NET_CONNECT, channel, &path)) {
            net_channel_free(channel);
            return -ENOMEM;
        }
    }
    *result = &channel->base;
    return 0;
}

int net_look_up(struct link *base, const struct link_service *service, uint64_t ticket)
{
    struct net_link *link = net_link_of(base);
    struct carrier_path path = path_to(link, service->ip, service->port);
    struct net_call *call;

    /* One handshake serves a burst of dials, unless it has been refused: the listener may have come since. */
    LIST_FOREACH(call, &link->calls, entry)
        if (call->purpose == NET_LOOK_UP && !call->retry.refusals && net_same_remote(&call->path, &path))
            break;
    if (!call && !(call = start_call(link, NET_LOOK_UP, NULL, &path)))
        return -ENOMEM;

    uint64_t *tickets = reallocarray(call->tickets, call->ticket_count + 1, sizeof *tickets);
    if (!tickets)
        return -ENOMEM;
    call->tickets = tickets;
    tickets[call->ticket_count++] = ticket;
    return 0;
}

void net_inquire(struct net_channel *channel)
{
    if (!channel->call)
        start_call(net_owner(channel), NET_INQUIRE, channel, &channel->path);
}

/* Ends a call, and gives its look-ups an address or else the error. */
static void end_call(struct net_link *link, struct net_call *call, const struct link_address *address, int error,
                     const char *reason)
{
    uint64_t *tickets = call->tickets;
    size_t count = call->ticket_count;

    call->tickets = NULL;
    net_call_free(link, call);
    for (size_t i = 0; i < count; i++)
        link->base.host->found(link->base.host, tickets[i], address, error, reason);
    free(tickets);
}

static void fail(struct net_link *link, struct net_call *call, int error, const char *reason)
{
    if (call->purpose == NET_CONNECT)
        net_channel_break(call->channel, error, reason);
    end_call(link, call, NULL, error, reason);
}

/* The peer has a channel already, which learns one more way to it. */
static void merge(struct net_link *link, struct net_channel *calling, struct net_channel *channel,
                  const struct carrier_path *path)
{
    channel->spare_path = *path;
    if (net_is_silent(channel))
        net_ping_spare_path(channel);
    if (!calling)
        return;
    if (!is_known_at(channel, path->remote_ip))
        memcpy(channel->aliases[channel->alias_count++ % NET_ALIASES], path->remote_ip, sizeof path->remote_ip);
    channel->heard_ns = link->now_ns;
    link->base.host->merged(&calling->base, &channel->base);
    net_channel_free(calling);
}

void net_merge_calls(struct net_channel *channel)
{
    struct net_link *link = net_owner(channel);

    for (struct net_call *call = LIST_FIRST(&link->calls); call;) {
        struct net_channel *calling = call->channel;
        struct carrier_path path = call->path;

        if (call->purpose != NET_CONNECT || calling->error || !leads_to(channel, &calling->base.address, &path)) {
            call = LIST_NEXT(call, entry);
            continue;
        }
        net_call_free(link, call);
        merge(link, calling, channel, &path);
        call = LIST_FIRST(&link->calls); /* the core may have changed the list */
    }
}

/* Moves the call's session to `channel`, or to a new one. NULL for want of memory. */
static struct net_channel *use_session(struct net_link *link, struct net_call *call, struct net_channel *channel,
                                       const struct carrier_path *path, struct seal_keys *keys)
{
    struct net_session *session = call->session;

    session->seal = seal_create(keys, link->config.epoch_bits);
    if (!session->seal || (!channel && !(channel = net_channel_create(link, path->remote_ip, session->peer.slot))))
        return NULL;
    session->serial = ++link->serial;
    call->session = NULL;
    call->channel = NULL;
    channel->call = NULL;
    net_channel_start(channel, session, path);
    if (link->fabric)
        net_send_probe(channel, false);
    net_transmit(channel, NET_EVERYTHING);
    return channel;
}

static void join(struct net_link *link, struct net_call *call, const struct carrier_path *path, struct seal_keys *keys)
{
    const struct wire_introduction peer = call->session->peer;
    struct net_channel *calling = call->channel;
    struct net_channel *channel = net_channel_find(link, peer.identity);

    if (channel) {
        if (calling)
            calling->call = NULL;
        call->channel = NULL;
        merge(link, calling, channel, path);
    } else if (!(channel = use_session(link, call, calling, path, keys))) {
        fail(link, call, -ENOMEM, NET_NO_MEMORY);
        return;
    }

    struct link_address address = channel->base.address;
    address.listener = peer.listener;
    end_call(link, call, &address, 0, NULL);
}

/* A welcome is newer than its call, and so it can tell that channels older than the call are dead. */
static void bury_the_dead(struct net_link *link, const struct net_call *call, const struct carrier_path *path)
{
    const struct wire_introduction *peer = &call->session->peer;
    struct net_channel *channel = net_channel_find(link, peer->identity);

    net_break_predecessors(link, path, peer->identity, call->session->serial);
    if (channel && channel->up && channel->session->serial < call->session->serial &&
        peer->current != channel->session->peer.session)
        net_channel_disown(channel);
}

static void welcomed(struct net_link *link, struct net_call *call, const struct carrier_path *path,
                     struct seal_keys *keys)
{
    const struct wire_introduction *peer = &call->session->peer;
    struct net_channel *channel = call->channel;
    const char *obstacle = net_obstacle(link, peer);

    if (obstacle && call->purpose != NET_INQUIRE) {
        fail(link, call, -EPROTONOSUPPORT, obstacle);
        return;
    }
    if (!net_is_peer(link, peer)) {
        fail(link, call, -EPROTO, "the peer's welcome is malformed");
        return;
    }
    bury_the_dead(link, call, path);
    if (call->purpose == NET_INQUIRE) {
        /* The peer has dropped a session that we never got to use, so this one takes its place. */
        if (!channel->up && channel == net_channel_find(link, peer->identity) &&
            peer->current != channel->session->peer.session)
            use_session(link, call, channel, path, keys);
        net_call_free(link, call);
    } else if (call->purpose == NET_LOOK_UP && !peer->listener.port) {
        fail(link, call, -ECONNREFUSED, "a NIC has that address and port, but does not listen there");
    } else if (call->purpose == NET_CONNECT && peer->slot != channel->base.address.slot) {
        fail(link, call, -ECONNREFUSED, "another NIC has that port; do both hosts have the same $VIADUCT_PORTS?");
    } else {
        join(link, call, path, keys);
    }
}

void net_take_welcome(struct net_link *link, const struct carrier_path *path, const uint8_t *bytes, size_t length)
{
    uint8_t payload[WIRE_INTRODUCTION_BYTES];
    struct seal_keys keys;
    struct net_call *call;

    if (length != NET_HANDSHAKE_BYTES)
        return;
    LIST_FOREACH(call, &link->calls, entry)
        if (call->session->index == wire_session(bytes))
            break;
    if (!call ||
        !handshake_read_reply(&call->handshake, bytes + WIRE_PREFIX_BYTES, length - WIRE_PREFIX_BYTES, payload, &keys))
        return;
    wire_get_introduction(payload, &call->session->peer);

    /* Anyone can pass a welcome on from elsewhere, so it teaches us only which of our addresses to send from. */
    struct carrier_path way = call->path;
    if (net_same_remote(path, &way))
        memcpy(way.local_ip, path->local_ip, sizeof way.local_ip);
    welcomed(link, call, &way, &keys);
    explicit_bzero(&keys, sizeof keys);
}

static bool channel_on_host(const struct net_link *link, const struct net_call *call, bool only_silent)
{
    const struct net_channel *channel;

    LIST_FOREACH(channel, &link->channels, entry)
        if (channel->session && (!only_silent || net_is_silent(channel)) &&
            !memcmp(channel->path.remote_ip, call->path.remote_ip, sizeof call->path.remote_ip))
            return true;
    return false;
}

/* A peer that we wait for without limit may be the very one that is called. */
static uint64_t patience_ns(const struct net_link *link, const struct net_call *call)
{
    bool waiting = link->config.timeout_ns == LINK_NEVER && channel_on_host(link, call, true);

    return waiting ? LINK_NEVER : net_patience_ns(link);
}

/* Returns whether the call goes on. */
static bool tend_call(struct net_link *link, struct net_call *call)
{
    if (call->retry.refusals >= NET_REFUSALS_MAX && call->purpose != NET_INQUIRE) {
        fail(link, call, -ECONNREFUSED,
             "nobody answers at that address and UDP port: no such program runs there, or it has no key set");
        return false;
    }
    /* With a channel to that host, it is an outage like any other. */
    if (call->send_error == -ENETUNREACH && !channel_on_host(link, call, false)) {
        fail(link, call, -ENETUNREACH, "this host has no route to that address");
        return false;
    }
    if (link->now_ns < call->retry.due_ns)
        return true;
    if (net_retry_again(&call->retry, patience_ns(link, call), link->now_ns)) {
        send_hello(link, call);
        return true;
    }
    fail(link, call, -EHOSTUNREACH,
         "nobody answers at that address and UDP port, or the keys differ, or a firewall is in the way");
    return false;
}

uint64_t net_tend_calls(struct net_link *link)
{
    uint64_t due_ns = LINK_NEVER;

    /* A failure's handler may start calls, which come first in the list. */
    for (struct net_call *call = LIST_FIRST(&link->calls), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        due_ns = least(due_ns, tend_call(link, call) ? call->retry.due_ns : link->now_ns);
    }
    return due_ns;
}
