/* Our side of a handshake that we start. Only the welcome says which NIC an address leads to, so a call may turn out to
 * be for a peer that already has a channel: then the two merge. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "state.h"

enum {
    FIRST_RETRY_NS = 5000000,
    REFUSALS_MAX = 2,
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
        ours.flags |= purpose == NET_INQUIRE ? WIRE_INQUIRY : 0;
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
    struct net_call *call = start_call(link, NET_LOOK_UP, NULL, &path);

    if (!call)
        return -ENOMEM;
    call->ticket = ticket;
    return 0;
}

void net_inquire(struct net_channel *channel)
{
    if (!channel->call)
        start_call(net_owner(channel), NET_INQUIRE, channel, &channel->path);
}

static void fail(struct net_link *link, struct net_call *call, int error, const char *reason)
{
    enum net_purpose purpose = call->purpose;
    struct net_channel *channel = call->channel;
    uint64_t ticket = call->ticket;

    net_call_free(link, call);
    if (purpose == NET_CONNECT)
        net_channel_break(channel, error, reason);
    else if (purpose == NET_LOOK_UP)
        link->base.host->found(link->base.host, ticket, NULL, error, reason);
}

/* Gives the session a channel, unless the peer has one. That leaves `call` freed, or else NULL is returned. */
static struct net_channel *join(struct net_link *link, struct net_call *call, const struct carrier_path *path,
                                struct seal_keys *keys)
{
    struct net_session *session = call->session;
    struct net_channel *channel = net_channel_find(link, session->peer.identity);
    struct net_channel *calling = call->channel;

    if (channel) {
        net_call_free(link, call);
        if (!calling)
            return channel;
        if (!is_known_at(channel, calling->base.address.ip))
            memcpy(channel->aliases[channel->alias_count++ % NET_ALIASES], calling->base.address.ip, 16);
        channel->heard_ns = link->now_ns;
        link->base.host->merged(&calling->base, &channel->base);
        net_channel_free(calling);
        return channel;
    }
    session->seal = seal_create(keys, link->config.epoch_bits);
    channel = calling || !session->seal ? calling : net_channel_create(link, path->remote_ip, session->peer.slot);
    if (!session->seal || !channel)
        return NULL;
    session->serial = ++link->serial;
    call->session = NULL;
    net_call_free(link, call);
    net_channel_start(channel, session, path);
    net_transmit(channel, NET_EVERYTHING);
    return channel;
}

/* A welcome is newer than its call, and so it can tell that channels older than the call are dead. */
static void bury_the_dead(struct net_link *link, const struct net_call *call)
{
    const struct wire_introduction *peer = &call->session->peer;
    struct net_channel *channel = net_channel_find(link, peer->identity);

    net_break_predecessors(link, &call->path, peer->identity, call->session->serial);
    if (channel && channel->up && channel->session->serial < call->session->serial &&
        peer->current != channel->session->peer.session)
        net_channel_break(channel, -ECONNRESET, "the peer gave us up while it could not reach us");
}

static void welcomed(struct net_link *link, struct net_call *call, const struct carrier_path *path,
                     struct seal_keys *keys)
{
    struct wire_introduction peer = call->session->peer;
    enum net_purpose purpose = call->purpose;
    uint64_t ticket = call->ticket;

    bury_the_dead(link, call);
    if (purpose == NET_INQUIRE) {
        net_call_free(link, call);
    } else if (!net_speaks_with(link, &peer)) {
        fail(link, call, -EPROTONOSUPPORT, "the peer's version of Viaduct speaks another network protocol than ours");
    } else if (purpose == NET_LOOK_UP && !peer.listener.port) {
        fail(link, call, -ECONNREFUSED, "a NIC has that address and port, but does not listen there");
    } else if (purpose == NET_CONNECT && peer.slot != call->channel->base.address.slot) {
        fail(link, call, -ECONNREFUSED, "another NIC has that port; do both hosts have the same $VIADUCT_PORTS?");
    } else {
        struct net_channel *channel = join(link, call, path, keys);
        if (!channel) {
            fail(link, call, -ENOMEM, "no memory for a channel to the peer");
        } else if (purpose == NET_LOOK_UP) {
            struct link_address address = channel->base.address;
            address.listener = peer.listener;
            link->base.host->found(link->base.host, ticket, &address, 0, NULL);
        }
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

/* Returns whether the call goes on. */
static bool tend_call(struct net_link *link, struct net_call *call)
{
    if (call->retry.refusals >= REFUSALS_MAX && call->purpose != NET_INQUIRE) {
        fail(link, call, -ECONNREFUSED,
             "nobody answers at that address and UDP port: no such program runs there, or it has no key set");
        return false;
    }
    if (link->now_ns < call->retry.due_ns)
        return true;
    if (net_retry_again(&call->retry, net_patience_ns(link), link->now_ns)) {
        send_hello(link, call);
        return true;
    }
    if (call->send_error == -ENETUNREACH)
        fail(link, call, -ENETUNREACH, "this host has no route to that address");
    else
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
