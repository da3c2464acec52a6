/* The initiator's side of the handshake. Only the response says which NIC an address leads to, so a connection attempt
 * may turn out to be for a peer that already has a channel with the same path key: then the two merge. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/error.h"
#include "net_link.h"

enum {
    FIRST_RETRY_NS = 5000000,
    /* A peer that was heard this lately has not been replaced by another at its address. */
    FRESH_NS = 10000000,
    SUSPICIOUS_SILENCE_NS = 300000000, /* callers have timeouts of their own, far shorter than ours */
};

void net_attempt_free(struct net_link *link, struct net_attempt *attempt)
{
    if (!attempt)
        return;
    if (attempt->channel)
        attempt->channel->attempt = NULL;
    net_session_free(link, attempt->session);
    LIST_REMOVE(attempt, entry);
    free(attempt->tickets);
    explicit_bzero(attempt, sizeof *attempt);
    free(attempt);
}

static void send_initiation(struct net_link *link, struct net_attempt *attempt)
{
    if (attempt->channel && attempt->channel->is_cut_off && attempt->source.is_bound)
        return;
    attempt->send_error = link->carrier->ops->send(link->carrier, &attempt->path, attempt->initiation,
                                                   sizeof attempt->initiation, sizeof attempt->initiation);
}

bool net_write_initiation(struct net_link *link, struct handshake *handshake, const struct wire_parameters *ours,
                          uint8_t datagram[NET_HANDSHAKE_BYTES])
{
    uint8_t random[HANDSHAKE_RANDOM_BYTES];
    uint8_t payload[WIRE_PARAMETERS_BYTES];

    wire_put_parameters(payload, ours);
    wire_put_prefix(datagram, WIRE_HANDSHAKE_INITIATION, 0);
    link->base.host->random(link->base.host, random, sizeof random);
    bool written = handshake_write_initiation(handshake, random, payload, sizeof payload, datagram + WIRE_PREFIX_BYTES);
    explicit_bzero(random, sizeof random);
    return written;
}

static struct net_attempt *start_attempt(struct net_link *link, enum net_purpose purpose, struct net_channel *channel,
                                         const struct carrier_path *path, const struct link_source *source)
{
    struct net_attempt *attempt = malloc(sizeof *attempt);

    if (!attempt)
        return NULL;
    *attempt = (struct net_attempt){
        .purpose = purpose, .channel = channel, .path = *path, .source = *source, .handshake = link->keyed};
    LIST_INSERT_HEAD(&link->attempts, attempt, entry);
    attempt->session = net_session_create(link);

    bool written = attempt->session;
    if (written) {
        struct wire_parameters ours = net_own_parameters(link, attempt->session->index);
        ours.path_key = source->path_key;
        if (purpose == NET_INQUIRE) {
            ours.current = channel->session->peer.session;
            ours.flags |= channel->up ? WIRE_INQUIRY : 0; /* or else it may need the new session */
        }
        written = net_write_initiation(link, &attempt->handshake, &ours, attempt->initiation);
    }
    if (!written) {
        net_attempt_free(link, attempt);
        return NULL;
    }
    if (channel)
        channel->attempt = attempt;
    link->base.warm = true;
    net_retry_start(&attempt->retry, FIRST_RETRY_NS, net_clock(link));
    send_initiation(link, attempt);
    return attempt;
}

static struct carrier_path path_to(const struct net_link *link, const uint8_t ip[16], uint16_t port,
                                   const struct link_source *source)
{
    struct carrier_path path = {.remote_port = port, .socket_id = CARRIER_MAIN_SOCKET};

    memcpy(path.remote_ip, ip, sizeof path.remote_ip);
    if (address_is_link_local((const struct via_address *)ip))
        path.scope = source->interface_index ? source->interface_index : link->config.interface_index;
    if (source->is_bound)
        memcpy(path.local_ip, source->ip, sizeof path.local_ip);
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
    if (channel->error || channel->base.address.slot != address->slot ||
        channel->base.address.source.path_key != address->source.path_key)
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
    struct carrier_path path =
        path_to(link, address->ip, (uint16_t)(link->config.base_port + address->slot), &address->source);
    struct net_channel *channel;

    net_clock(link);
    LIST_FOREACH(channel, &link->channels, entry)
        if (leads_to(channel, address, &path))
            break;
    if (!channel) {
        channel = net_channel_create(link, address->ip, address->slot, &address->source);
        if (!channel)
            return -ENOMEM;
        net_channel_set_path(channel, &path);
        if (!start_attempt(link, NET_CONNECT, channel, &path, &address->source)) {
            net_channel_free(channel);
            return -ENOMEM;
        }
    }
    *result = &channel->base;
    return 0;
}

int net_look_up(struct link *base, const struct link_service *service, const struct link_source *source,
                uint64_t ticket)
{
    struct net_link *link = net_link_of(base);
    struct carrier_path path = path_to(link, service->ip, service->port, source);
    struct net_attempt *attempt;

    /* One handshake serves a burst of look-ups, unless it has been refused: the listener may have come since. */
    LIST_FOREACH(attempt, &link->attempts, entry)
        if (attempt->purpose == NET_LOOK_UP && !attempt->retry.port_unreachables &&
            net_same_remote(&attempt->path, &path) && attempt->source.path_key == source->path_key)
            break;
    if (!attempt && !(attempt = start_attempt(link, NET_LOOK_UP, NULL, &path, source)))
        return -ENOMEM;

    uint64_t *tickets = reallocarray(attempt->tickets, attempt->ticket_count + 1, sizeof *tickets);
    if (!tickets)
        return -ENOMEM;
    attempt->tickets = tickets;
    tickets[attempt->ticket_count++] = ticket;
    return 0;
}

/* Asks a silent peer, by a handshake, whether it has restarted or has given us up. Its old keys could not tell us. */
void net_inquire(struct net_channel *channel)
{
    if (!channel->attempt)
        start_attempt(net_owner(channel), NET_INQUIRE, channel, &channel->path, &channel->base.address.source);
}

/* Ends an attempt, and gives its look-ups an address or else the error. */
static void end_attempt(struct net_link *link, struct net_attempt *attempt, const struct link_address *address,
                        int error, const char *reason)
{
    uint64_t *tickets = attempt->tickets;
    size_t count = attempt->ticket_count;

    attempt->tickets = NULL;
    net_attempt_free(link, attempt);
    for (size_t i = 0; i < count; i++)
        link->base.host->found(link->base.host, tickets[i], address, error, reason);
    free(tickets);
}

static void fail(struct net_link *link, struct net_attempt *attempt, int error, const char *reason)
{
    if (attempt->purpose == NET_CONNECT)
        net_channel_break(attempt->channel, error, reason);
    end_attempt(link, attempt, NULL, error, reason);
}

/* The peer has a channel already, which learns one more path to it. */
static void merge(struct net_link *link, struct net_channel *connecting, struct net_channel *channel,
                  const struct carrier_path *path)
{
    channel->spare_path = *path;
    if (net_is_silent(channel))
        net_ping_spare_path(channel);
    if (!connecting)
        return;
    if (!is_known_at(channel, path->remote_ip))
        memcpy(channel->aliases[channel->alias_count++ % NET_ALIASES], path->remote_ip, sizeof path->remote_ip);
    channel->heard_ns = link->now_ns;
    link->base.host->merged(&connecting->base, &channel->base);
    net_channel_free(connecting);
}

void net_merge_attempts(struct net_channel *channel)
{
    struct net_link *link = net_owner(channel);

    for (struct net_attempt *attempt = LIST_FIRST(&link->attempts); attempt;) {
        struct net_channel *connecting = attempt->channel;
        struct carrier_path path = attempt->path;

        if (attempt->purpose != NET_CONNECT || connecting->error ||
            !leads_to(channel, &connecting->base.address, &path)) {
            attempt = LIST_NEXT(attempt, entry);
            continue;
        }
        net_attempt_free(link, attempt);
        merge(link, connecting, channel, &path);
        attempt = LIST_FIRST(&link->attempts); /* the transport may have changed the list */
    }
}

/* Moves the attempt's session to `channel`, or to a new one. NULL for want of memory. */
static struct net_channel *use_session(struct net_link *link, struct net_attempt *attempt, struct net_channel *channel,
                                       const struct carrier_path *path, struct aead_keys *keys)
{
    struct net_session *session = attempt->session;

    session->aead = aead_create(keys, link->config.epoch_bits);
    if (!session->aead ||
        (!channel && !(channel = net_channel_create(link, path->remote_ip, session->peer.slot, &attempt->source))))
        return NULL;
    session->serial = ++link->serial;
    attempt->session = NULL;
    attempt->channel = NULL;
    channel->attempt = NULL;
    net_channel_start(channel, session, path);
    if (link->fabric)
        net_send_probe(channel, false);
    net_transmit(channel, NET_EVERYTHING);
    return channel;
}

static void finish_attempt(struct net_link *link, struct net_attempt *attempt, const struct carrier_path *path,
                           struct aead_keys *keys)
{
    const struct wire_parameters peer = attempt->session->peer;
    struct net_channel *connecting = attempt->channel;
    struct net_channel *channel = net_channel_find(link, &peer);

    if (channel) {
        if (connecting)
            connecting->attempt = NULL;
        attempt->channel = NULL;
        merge(link, connecting, channel, path);
    } else if (!(channel = use_session(link, attempt, connecting, path, keys))) {
        fail(link, attempt, -ENOMEM, NET_NO_MEMORY);
        return;
    }

    struct link_address address = channel->base.address;
    address.listener = peer.listener;
    end_attempt(link, attempt, &address, 0, NULL);
}

/* A response is newer than its attempt, and so it can tell that channels older than the attempt are dead. */
static void break_stale_channels(struct net_link *link, const struct net_attempt *attempt,
                                 const struct carrier_path *path)
{
    const struct wire_parameters *peer = &attempt->session->peer;
    struct net_channel *channel = net_channel_find(link, peer);

    net_break_predecessors(link, path, peer->identity, attempt->session->serial);
    if (channel && channel->up && channel->session->serial < attempt->session->serial &&
        peer->current != channel->session->peer.session)
        net_channel_reset_by_peer(channel);
}

static void handle_response(struct net_link *link, struct net_attempt *attempt, const struct carrier_path *path,
                            struct aead_keys *keys)
{
    const struct wire_parameters *peer = &attempt->session->peer;
    struct net_channel *channel = attempt->channel;
    const char *incompatibility = net_incompatibility(link, peer);

    if (incompatibility && attempt->purpose != NET_INQUIRE) {
        fail(link, attempt, -EPROTONOSUPPORT, incompatibility);
        return;
    }
    if (!net_is_peer(link, peer)) {
        fail(link, attempt, -EPROTO, "the peer's handshake response is malformed");
        return;
    }
    break_stale_channels(link, attempt, path);
    if (attempt->purpose == NET_INQUIRE) {
        /* The peer has dropped a session that we never got to use, so this one takes its place. */
        if (!channel->up && channel == net_channel_find(link, peer) && peer->current != channel->session->peer.session)
            use_session(link, attempt, channel, path, keys);
        net_attempt_free(link, attempt);
    } else if (attempt->purpose == NET_LOOK_UP && !peer->listener.port) {
        fail(link, attempt, -ECONNREFUSED, "a NIC has that address and port, but does not listen there");
    } else if (attempt->purpose == NET_CONNECT && peer->slot != channel->base.address.slot) {
        fail(link, attempt, -ECONNREFUSED, "another NIC has that port; do both hosts have the same $VIADUCT_PORTS?");
    } else {
        finish_attempt(link, attempt, path, keys);
    }
}

void net_take_handshake_response(struct net_link *link, const struct carrier_path *path, const uint8_t *bytes,
                                 size_t length)
{
    uint8_t payload[WIRE_PARAMETERS_BYTES];
    struct aead_keys keys;
    struct net_attempt *attempt;

    if (length != NET_HANDSHAKE_BYTES)
        return;
    LIST_FOREACH(attempt, &link->attempts, entry)
        if (attempt->session->index == wire_session(bytes))
            break;
    if (!attempt || !handshake_read_response(&attempt->handshake, bytes + WIRE_PREFIX_BYTES, length - WIRE_PREFIX_BYTES,
                                             payload, &keys))
        return;
    wire_get_parameters(payload, &attempt->session->peer);
    attempt->session->peer.path_key = attempt->source.path_key;

    /* Anyone can pass a response on from elsewhere, so it teaches us only which of our addresses to send from. */
    struct carrier_path reply_path = attempt->path;
    if (net_same_remote(path, &reply_path))
        memcpy(reply_path.local_ip, path->local_ip, sizeof reply_path.local_ip);
    handle_response(link, attempt, &reply_path, &keys);
    explicit_bzero(&keys, sizeof keys);
}

static bool channel_on_host(const struct net_link *link, const struct net_attempt *attempt, bool only_silent)
{
    const struct net_channel *channel;

    LIST_FOREACH(channel, &link->channels, entry)
        if (channel->session && (!only_silent || net_is_silent(channel)) &&
            !memcmp(channel->path.remote_ip, attempt->path.remote_ip, sizeof attempt->path.remote_ip))
            return true;
    return false;
}

/* A peer that we wait for without limit may be the very one that this attempt is for. */
static uint64_t attempt_timeout_ns(const struct net_link *link, const struct net_attempt *attempt)
{
    bool waiting = link->config.timeout_ns == LINK_NEVER && channel_on_host(link, attempt, true);
    uint64_t timeout_ns = waiting ? LINK_NEVER : net_setup_timeout_ns(link);

    return attempt->purpose == NET_CONNECT ? least(timeout_ns, net_cut_off_timeout_ns(attempt->channel)) : timeout_ns;
}

static void explain_silence(const struct net_link *link, struct net_attempt *attempt)
{
    char text[VIA_ADDRESS_TEXT_MAX];
    struct via_address address;

    if (attempt->is_explained || attempt->retry.silence_ns < SUSPICIOUS_SILENCE_NS || attempt->purpose == NET_INQUIRE ||
        attempt->retry.port_unreachables || attempt->send_error || channel_on_host(link, attempt, false))
        return;
    attempt->is_explained = true;
    memcpy(&address, attempt->path.remote_ip, sizeof address);
    via_explain(
        "%s has yet to answer at UDP port %u: the keys differ, or a firewall is in the way, or nothing runs there",
        via_address_format(&address, text), attempt->path.remote_port);
}

/* Returns whether the attempt goes on. */
static bool run_attempt_timer(struct net_link *link, struct net_attempt *attempt)
{
    if (attempt->retry.port_unreachables >= NET_PORT_UNREACHABLES_MAX && attempt->purpose != NET_INQUIRE) {
        fail(link, attempt, -ECONNREFUSED,
             "nobody answers at that address and UDP port: no such program runs there, or it has no key set");
        return false;
    }
    /* With a channel to that host, it is an outage like any other. */
    if (attempt->send_error == -ENETUNREACH && !channel_on_host(link, attempt, false)) {
        fail(link, attempt, -ENETUNREACH, "this host has no route to that address");
        return false;
    }
    if (link->now_ns < attempt->retry.due_ns)
        return true;
    if (net_retry_again(&attempt->retry, attempt_timeout_ns(link, attempt), link->now_ns)) {
        explain_silence(link, attempt);
        send_initiation(link, attempt);
        return true;
    }
    fail(link, attempt, -EHOSTUNREACH,
         attempt->channel && attempt->channel->is_cut_off
             ? NET_CUT_OFF
             : "nobody answers at that address and UDP port, or the keys differ, or a firewall is in the way");
    return false;
}

uint64_t net_run_attempt_timers(struct net_link *link)
{
    uint64_t due_ns = LINK_NEVER;

    /* A failure's handler may start attempts, which come first in the list. */
    for (struct net_attempt *attempt = LIST_FIRST(&link->attempts), *next; attempt; attempt = next) {
        next = LIST_NEXT(attempt, entry);
        due_ns = least(due_ns, run_attempt_timer(link, attempt) ? attempt->retry.due_ns : link->now_ns);
    }
    return due_ns;
}
