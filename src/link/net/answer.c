/* Our side of a handshake that a peer starts. A hello may be a replay, so it earns only a welcome and a waiting
 * session. Channels change when that session is first used. */
#include <errno.h>
#include <string.h>

#include "state.h"

enum { WAITING_MAX = 1024, HELLO_MAX = 1024 };

static bool write_welcome(struct net_link *link, struct net_session *session, struct handshake *handshake,
                          uint16_t door_number, struct seal_keys *keys)
{
    struct wire_introduction ours = net_introduce(link, session);
    const struct net_channel *channel = net_channel_find(link, session->peer.identity);
    const struct net_session *asked = net_session_find(link, session->peer.current);
    const struct net_door *door = net_door_find(link, door_number);
    uint8_t random[HANDSHAKE_RANDOM_BYTES];
    uint8_t payload[WIRE_INTRODUCTION_BYTES];

    if (asked && asked->waiting && asked->peer.identity == session->peer.identity)
        ours.current = asked->index;
    else if (channel)
        ours.current = channel->session->index;
    if (door && door->listening)
        ours.listener = door->service;
    wire_put_introduction(payload, &ours);
    wire_put_prefix(session->welcome, WIRE_WELCOME, session->peer.session);
    link->base.host->random(link->base.host, random, sizeof random);
    bool written =
        handshake_write_reply(handshake, random, payload, sizeof payload, session->welcome + WIRE_PREFIX_BYTES, keys);
    explicit_bzero(random, sizeof random);
    return written;
}

/* A session that will not be used waits too, without keys, so that a repeat of its hello costs no arithmetic. */
static struct net_session *start_waiting(struct net_link *link, struct handshake *handshake,
                                         const struct wire_introduction *peer, uint16_t door)
{
    struct seal_keys keys;

    if (link->waiting_count == WAITING_MAX)
        net_session_free(link, TAILQ_FIRST(&link->waiting));
    struct net_session *session = net_session_create(link);
    if (!session)
        return NULL;
    session->peer = *peer;
    session->expiry_ns = link->now_ns + 2 * net_patience_ns(link);
    session->waiting = true;
    memcpy(session->hello_key, handshake->peer_public, sizeof session->hello_key);
    TAILQ_INSERT_TAIL(&link->waiting, session, entry);
    link->waiting_count++;

    bool ready = write_welcome(link, session, handshake, door, &keys);
    if (ready && !net_obstacle(link, peer) && !(peer->flags & WIRE_INQUIRY))
        ready = (session->seal = seal_create(&keys, link->config.epoch_bits));
    explicit_bzero(&keys, sizeof keys);
    if (ready)
        return session;
    net_session_free(link, session);
    return NULL;
}

static void answer(struct net_link *link, const struct carrier_path *path, struct handshake *handshake,
                   const struct wire_introduction *peer)
{
    struct net_session *session;

    TAILQ_FOREACH(session, &link->waiting, entry)
        if (!memcmp(session->hello_key, handshake->peer_public, sizeof session->hello_key))
            break;
    if (!session)
        session = start_waiting(link, handshake, peer, path->door);
    if (session)
        link->carrier->ops->send(link->carrier, path, session->welcome, NET_HANDSHAKE_BYTES, NET_HANDSHAKE_BYTES);
}

void net_take_hello(struct net_link *link, const struct carrier_path *path, const uint8_t *bytes, size_t length)
{
    uint8_t prefix[WIRE_PREFIX_BYTES];
    struct wire_introduction peer;

    /* A later version's hello may be longer. None is shorter than our welcome. */
    wire_put_prefix(prefix, WIRE_HELLO, 0);
    if (length < NET_HANDSHAKE_BYTES || length > HELLO_MAX || memcmp(bytes, prefix, sizeof prefix) != 0)
        return;

    struct handshake handshake = link->keyed;
    if (handshake_read_hello(&handshake, bytes + sizeof prefix, length - sizeof prefix, link->scratch)) {
        wire_get_introduction(link->scratch, &peer);
        if (net_is_peer(link, &peer))
            answer(link, path, &handshake, &peer);
    }
    explicit_bzero(&handshake, sizeof handshake);
}

/* Whether the peer has given up `session` for the one that `channel` has. */
static bool is_superseded(const struct net_link *link, const struct net_session *session,
                          const struct net_channel *channel)
{
    if (channel->up)
        return channel->session->serial > session->serial;
    /* Both called at once, and both were welcomed. */
    return link->identity < session->peer.identity;
}

/* Our own call to that very port need not wait for its welcome. */
static struct net_channel *find_calling(const struct net_link *link, const struct carrier_path *path, uint16_t slot)
{
    struct net_call *call;

    LIST_FOREACH(call, &link->calls, entry)
        if (call->purpose == NET_CONNECT && path->door == CARRIER_HOME && net_same_remote(&call->path, path) &&
            call->channel->base.address.slot == slot)
            return call->channel;
    return NULL;
}

/* The peer has used a waiting session. Returns its channel, or NULL after freeing it. */
struct net_channel *net_confirm(struct net_link *link, struct net_session *session, const struct carrier_path *path)
{
    struct net_channel *channel = net_channel_find(link, session->peer.identity);

    if (channel && is_superseded(link, session, channel)) {
        net_session_free(link, session);
        return NULL;
    }
    if (channel && channel->up) {
        net_channel_disown(channel);
        channel = NULL;
    }
    net_break_predecessors(link, path, session->peer.identity, session->serial);
    if (!channel)
        channel = find_calling(link, path, session->peer.slot);
    if (!channel)
        channel = net_channel_create(link, path->remote_ip, session->peer.slot);
    if (!channel) {
        net_session_free(link, session);
        return NULL;
    }
    TAILQ_REMOVE(&link->waiting, session, entry);
    link->waiting_count--;
    session->waiting = false;
    net_channel_start(channel, session, path);
    return channel;
}
