/* The responder's side of the handshake. An initiation may be a replay, so it gets only a response and a waiting
 * session. Channels change when that session is first used. */
#include <errno.h>
#include <string.h>

#include "net_link.h"

/* Replayed initiations can make sessions wait, so the oldest gives way. Each waits for twice the peer timeout, which
 * outlasts its initiator's retries. */
enum { WAITING_MAX = 1024, INITIATION_MAX = 1024 };

static bool write_response(struct net_link *link, struct net_session *session, struct handshake *handshake,
                           uint16_t socket_id, struct aead_keys *keys)
{
    struct wire_parameters ours = net_own_parameters(link, session->index);
    const struct net_channel *channel = net_channel_find(link, &session->peer);
    const struct net_session *asked = net_session_find(link, session->peer.current);
    const struct net_listener *listener = net_listener_find(link, socket_id);
    uint8_t random[HANDSHAKE_RANDOM_BYTES];
    uint8_t payload[WIRE_PARAMETERS_BYTES];

    if (asked && asked->waiting && asked->peer.identity == session->peer.identity)
        ours.current = asked->index;
    else if (channel)
        ours.current = channel->session->index;
    if (listener && listener->listening)
        ours.listener = listener->service;
    wire_put_parameters(payload, &ours);
    wire_put_prefix(session->response, WIRE_HANDSHAKE_RESPONSE, session->peer.session);
    link->base.host->random(link->base.host, random, sizeof random);
    bool written = handshake_write_response(handshake, random, payload, sizeof payload,
                                            session->response + WIRE_PREFIX_BYTES, keys);
    explicit_bzero(random, sizeof random);
    return written;
}

/* A session that will not be used waits too, without keys, so that a repeat of its initiation costs no arithmetic. */
static struct net_session *start_waiting(struct net_link *link, struct handshake *handshake,
                                         const struct wire_parameters *peer, uint16_t socket_id)
{
    struct aead_keys keys;

    if (link->waiting_count == WAITING_MAX)
        net_session_free(link, TAILQ_FIRST(&link->waiting));
    struct net_session *session = net_session_create(link);
    if (!session)
        return NULL;
    session->peer = *peer;
    session->expiry_ns = link->now_ns + 2 * net_setup_timeout_ns(link);
    session->waiting = true;
    memcpy(session->initiation_key, handshake->peer_public, sizeof session->initiation_key);
    TAILQ_INSERT_TAIL(&link->waiting, session, entry);
    link->waiting_count++;

    bool ready = write_response(link, session, handshake, socket_id, &keys);
    if (ready && !net_incompatibility(link, peer) && !(peer->flags & WIRE_INQUIRY))
        ready = (session->aead = aead_create(&keys, link->config.epoch_bits));
    explicit_bzero(&keys, sizeof keys);
    if (ready)
        return session;
    net_session_free(link, session);
    return NULL;
}

static void respond(struct net_link *link, const struct carrier_path *path, struct handshake *handshake,
                    const struct wire_parameters *peer)
{
    struct net_session *session;

    TAILQ_FOREACH(session, &link->waiting, entry)
        if (!memcmp(session->initiation_key, handshake->peer_public, sizeof session->initiation_key))
            break;
    if (!session)
        session = start_waiting(link, handshake, peer, path->socket_id);
    if (session)
        link->carrier->ops->send(link->carrier, path, session->response, NET_HANDSHAKE_BYTES, NET_HANDSHAKE_BYTES);
}

bool net_read_initiation(struct net_link *link, struct handshake *handshake, const uint8_t *bytes, size_t length,
                         struct wire_parameters *peer)
{
    uint8_t prefix[WIRE_PREFIX_BYTES];

    /* A later version's initiation may be longer. None is shorter than our response. */
    wire_put_prefix(prefix, WIRE_HANDSHAKE_INITIATION, 0);
    if (length < NET_HANDSHAKE_BYTES || length > INITIATION_MAX || memcmp(bytes, prefix, sizeof prefix) != 0 ||
        !handshake_read_initiation(handshake, bytes + sizeof prefix, length - sizeof prefix, link->scratch))
        return false;
    wire_get_parameters(link->scratch, peer);
    return net_is_peer(link, peer);
}

void net_take_handshake_initiation(struct net_link *link, const struct carrier_path *path, const uint8_t *bytes,
                                   size_t length)
{
    struct handshake handshake = link->keyed;
    struct wire_parameters peer;

    if (net_read_initiation(link, &handshake, bytes, length, &peer) && !(peer.flags & (WIRE_QUERY | WIRE_REPORT)))
        respond(link, path, &handshake, &peer);
    explicit_bzero(&handshake, sizeof handshake);
}

/* Whether the peer has given up `session` for the one that `channel` has. */
static bool is_superseded(const struct net_link *link, const struct net_session *session,
                          const struct net_channel *channel)
{
    if (channel->up)
        return channel->session->serial > session->serial;
    /* Both ends initiated at once, and both got a response. */
    return link->identity < session->peer.identity;
}

/* Our own connection attempt to that very port need not wait for its response. */
static struct net_channel *find_connecting(const struct net_link *link, const struct carrier_path *path,
                                           const struct wire_parameters *peer)
{
    struct net_attempt *attempt;

    LIST_FOREACH(attempt, &link->attempts, entry)
        if (attempt->purpose == NET_CONNECT && path->socket_id == CARRIER_MAIN_SOCKET &&
            net_same_remote(&attempt->path, path) && attempt->channel->base.address.slot == peer->slot &&
            attempt->source.path_key == peer->path_key)
            return attempt->channel;
    return NULL;
}

/* The peer has used a waiting session. Returns its channel, or NULL after freeing it. */
struct net_channel *net_confirm(struct net_link *link, struct net_session *session, const struct carrier_path *path)
{
    struct net_channel *channel = net_channel_find(link, &session->peer);

    if (channel && is_superseded(link, session, channel)) {
        net_session_free(link, session);
        return NULL;
    }
    if (channel && channel->up) {
        net_channel_reset_by_peer(channel);
        channel = NULL;
    }
    net_break_predecessors(link, path, session->peer.identity, session->serial);
    if (!channel)
        channel = find_connecting(link, path, &session->peer);
    if (!channel)
        channel = net_channel_create(link, path->remote_ip, session->peer.slot,
                                     &(struct link_source){.path_key = session->peer.path_key});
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
