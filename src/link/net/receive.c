/* What arrives: datagrams are decrypted into the lanes, and whole packets go to the transport. Until a datagram has
 * been authenticated, it changes nothing. */
#include <errno.h>
#include <string.h>

#include "net_link.h"

enum { ARRIVED_RANGES_MAX = 4 * WIRE_ACK_RANGES_MAX };

static enum link_verdict deliver(struct net_channel *channel, enum link_lane lane, const void *packet, size_t length)
{
    struct link_host *host = channel->base.link->host;

    if (UNLIKELY(receive_buffer_is_void(&channel->receive_buffers[lane], length)) &&
        !(length = host->void_packet((void *)packet, length)))
        return LINK_CONSUMED;
    return host->received(&channel->base, lane, packet, length);
}

static bool deliver_lane(struct net_channel *channel, enum link_lane lane)
{
    struct link_host *host = channel->base.link->host;
    struct receive_buffer *buffer = &channel->receive_buffers[lane];
    enum link_verdict verdict = LINK_CONSUMED;
    bool offered = false;
    bool consumed = false;
    const void *packet;

    for (int length; verdict == LINK_CONSUMED && (length = receive_buffer_peek(buffer, &packet));) {
        offered |= length > 0;
        verdict = length > 0 ? deliver(channel, lane, packet, (size_t)length) : LINK_MALFORMED;
        if (verdict == LINK_CONSUMED) {
            receive_buffer_consume(buffer, (size_t)length);
            channel->requests_taken += lane == LANE_REQUEST;
            consumed = true;
        }
    }
    if (offered && lane == LANE_REQUEST)
        host->paused(&channel->base);
    channel->blocked |= verdict == LINK_BLOCKED;
    if (verdict == LINK_MALFORMED)
        net_channel_break(channel, -EPROTO, "the peer sent a malformed packet");
    return consumed;
}

bool net_deliver(struct net_channel *channel)
{
    bool was_blocked = channel->blocked;
    bool consumed = false;

    channel->blocked = false;
    for (enum link_lane lane = 0; lane < LANES && channel->error != -EPROTO; lane++)
        consumed |= deliver_lane(channel, lane);
    /* The peer may be waiting for the window that this opens. */
    if (was_blocked && consumed)
        net_schedule_ack(channel, net_owner(channel)->now_ns + WIRE_ACK_DELAY_NS);
    return consumed;
}

/* Returns the decrypted body, or NULL. If there was room, it is already in its place in the lane. */
static const uint8_t *decrypt_body(struct net_link *link, const struct net_session *session,
                                   const struct wire_header *header, const uint8_t *datagram, size_t header_bytes,
                                   size_t body_bytes)
{
    uint8_t *place = NULL;

    for (enum link_lane lane = 0; lane < LANES; lane++)
        if (session->channel && (header->flags & WIRE_DATA) == 1 << lane)
            place = receive_buffer_space_for(&session->channel->receive_buffers[lane], header->data[lane]);
    if (!place)
        place = link->scratch;
    bool authentic =
        aead_decrypt(session->aead, header->number, datagram, header_bytes, datagram + header_bytes, body_bytes, place);
    return authentic ? place : NULL;
}

static bool store(struct net_channel *channel, const struct wire_header *header, const uint8_t *body)
{
    bool stored = true;
    bool known = true;

    for (enum link_lane lane = 0; lane < LANES; lane++) {
        if (!(header->flags & 1 << lane))
            continue;
        known = known && receive_buffer_has(&channel->receive_buffers[lane], header->data[lane]);
        stored &= (!(header->flags & WIRE_VOID) ||
                   receive_buffer_mark_void(&channel->receive_buffers[lane], header->data[lane])) &&
                  receive_buffer_store(&channel->receive_buffers[lane], header->data[lane], body);
        body += header->data[lane].end - header->data[lane].start;
    }
    channel->base.statistics.duplicates += known && header->flags & WIRE_DATA;
    return stored;
}

/* Records the datagram for our next ACK. One out of turn is acknowledged at once, since it may mean a loss. */
static void note_number(struct net_channel *channel, const struct wire_header *header)
{
    struct ranges *arrived = &channel->arrived;
    uint64_t now_ns = net_owner(channel)->now_ns;
    bool in_turn = !arrived->count || header->number == arrived->at[arrived->count - 1].end;

    if (arrived->count == ARRIVED_RANGES_MAX)
        ranges_remove_below(arrived, arrived->at[0].end);
    (void)ranges_add(arrived, (struct range){header->number, header->number + 1}); /* or else it counts as lost */
    if (!(header->flags & (WIRE_DATA | WIRE_PING)))
        return;
    if (header->number >= channel->newest_number) {
        channel->newest_number = header->number;
        channel->newest_ns = now_ns;
    }
    net_schedule_ack(channel, in_turn && !(header->flags & WIRE_URGENT) ? now_ns + WIRE_ACK_DELAY_NS : now_ns);
}

static void come_up(struct net_link *link, struct net_channel *channel)
{
    channel->up = true;
    channel->session->serial = ++link->serial;
    if (!channel->base.owner && !link->base.host->accepted(link->base.host, &channel->base))
        net_channel_break(channel, -ENOMEM, NET_NO_MEMORY);
}

static void take_authentic(struct net_channel *channel, const struct carrier_path *path,
                           const struct wire_header *header, const struct wire_ack *ack, const uint8_t *body)
{
    bool newest = header->number >= channel->replay.highest;

    replay_accept(&channel->replay, header->number);
    channel->base.statistics.datagrams_received++;
    channel->heard_ns = net_owner(channel)->now_ns;
    channel->probe.port_unreachables = 0;
    if (path && !net_owner(channel)->fabric) {
        channel->heard_socket_id = path->socket_id;
        /* A NAT may have given the peer a new port. The path is not validated; docs/protocol.md says what that
         * allows. */
        if (newest && header->type == WIRE_ENCRYPTED && memcmp(path, &channel->path, sizeof *path) != 0)
            net_channel_set_path(channel, path);
    }
    if (UNLIKELY(!LIST_EMPTY(&net_owner(channel)->attempts)) && newest && !(header->flags & WIRE_CLOSE))
        net_merge_attempts(channel);
    if (store(channel, header, body))
        note_number(channel, header);
    if (header->flags & WIRE_ACK)
        net_take_ack(channel, ack, newest);
    if (header->flags & WIRE_ADDRESS)
        net_take_address(channel, path, header->number, body);
    if (header->flags & WIRE_CLOSE)
        net_channel_break(channel, -ECONNRESET,
                          net_route_trouble(channel, "the peer has closed its NIC, or has given us up"));
}

/* The last path counts too: two ends whose datagrams cross can keep swapping theirs. */
static bool is_from_peer(const struct net_channel *channel, const struct carrier_path *path)
{
    return net_same_remote(path, &channel->path) || net_same_remote(path, &channel->old_path);
}

/* With a fabric, ADDRESS and CLOSE frames come by UDP, and all else by the fabric. */
static bool is_misplaced(const struct net_link *link, const struct wire_header *header, bool by_fabric)
{
    if (!link->fabric)
        return header->flags & WIRE_ADDRESS;
    return by_fabric == (header->flags == WIRE_ADDRESS || header->flags == WIRE_CLOSE);
}

/* Returns the channel, if the datagram was an authentic one of its. `path` is NULL for the fabric, which has checked
 * that the sender knows our token. A `tail` must be the body of a plaintext datagram, and counts in `length`. */
static struct net_channel *take_datagram(struct net_link *link, const struct carrier_path *path,
                                         const uint8_t *datagram, size_t length, const struct fabric_tail *tail)
{
    bool encrypted = datagram[0] == WIRE_ENCRYPTED;
    size_t end = excess(length, encrypted ? AEAD_TAG_BYTES : 0);
    struct wire_header header;
    struct wire_ack ack;
    size_t header_bytes = wire_get_header(datagram, end, &header, &ack);
    struct net_session *session = header_bytes ? net_session_find(link, header.session) : NULL;

    if (!session || is_misplaced(link, &header, !path) || (!path && !session->channel) ||
        (tail && header_bytes + tail->length != length))
        return NULL;
    struct net_channel *channel = session->channel;
    if (channel && (channel->error || !replay_is_fresh(&channel->replay, header.number)))
        return NULL;

    const uint8_t *body = NULL;
    if (encrypted)
        body = decrypt_body(link, session, &header, datagram, header_bytes, end - header_bytes);
    else if (channel && channel->up && channel->plaintext && (!path || is_from_peer(channel, path)) &&
             !(header.flags & (WIRE_CLOSE | WIRE_ADDRESS)))
        body = tail ? tail->bytes : datagram + header_bytes;
    if (!body)
        return NULL;

    if (!channel && (header.flags & WIRE_CLOSE || !(channel = net_confirm(link, session, path))))
        return NULL;
    if (!channel->up)
        come_up(link, channel);
    if (channel->error)
        return NULL;
    take_authentic(channel, path, &header, &ack, body);
    return channel;
}

/* Peers that send full datagrams share the socket's buffer, by their credit. */
static void count_sender(struct net_link *link, struct net_channel *channel)
{
    uint64_t sender_period = 1 + (link->now_ns >> NET_SENDER_PERIOD_SHIFT);

    if (sender_period != link->sender_period) {
        link->senders_before = sender_period == link->sender_period + 1 ? link->senders : 0;
        link->senders = 0;
        link->sender_period = sender_period;
    }
    link->senders += channel->sender_period != sender_period;
    channel->sender_period = sender_period;
}

static void end_run(struct net_link *link, struct net_channel *channel, size_t datagram_bytes, bool congested)
{
    if (datagram_bytes >= MTU_BASE)
        count_sender(link, channel);
    if (congested) {
        channel->marks++;
        if (channel->ack_due_ns != LINK_NEVER)
            net_schedule_ack(channel, link->now_ns);
    }
    net_deliver(channel);
    net_mark_ready(channel);
}

static void take_batch(struct net_link *link, const struct carrier_arrival *arrival)
{
    struct net_channel *channel = NULL;

    for (size_t start = 0; start < arrival->length; start += arrival->datagram_bytes) {
        const uint8_t *datagram = arrival->bytes + start;
        size_t length = least(arrival->datagram_bytes, arrival->length - start);
        struct net_channel *taker = NULL;

        if (datagram[0] == WIRE_ENCRYPTED || datagram[0] == WIRE_PLAINTEXT)
            taker = take_datagram(link, &arrival->path, datagram, length, NULL);
        else if (datagram[0] == WIRE_HANDSHAKE_INITIATION)
            net_take_handshake_initiation(link, &arrival->path, datagram, length);
        else if (datagram[0] == WIRE_HANDSHAKE_RESPONSE)
            net_take_handshake_response(link, &arrival->path, datagram, length);
        if (taker && channel && taker != channel)
            end_run(link, channel, arrival->datagram_bytes, arrival->congested);
        channel = taker ? taker : channel;
    }
    if (channel)
        end_run(link, channel, arrival->datagram_bytes, arrival->congested);
}

void net_take_message(struct net_link *link, const struct fabric_arrival *arrival)
{
    const struct fabric_tail *tail = arrival->tail.length ? &arrival->tail : NULL;
    size_t length = arrival->length + arrival->tail.length;
    bool known = arrival->bytes[0] == WIRE_PLAINTEXT || (arrival->bytes[0] == WIRE_ENCRYPTED && !tail);
    struct net_channel *channel = known ? take_datagram(link, NULL, arrival->bytes, length, tail) : NULL;

    if (channel)
        end_run(link, channel, length, false);
}

/* Anyone can forge an ICMP error, so it must quote something that only those on the path have seen. */
static bool quotes_initiation(const struct carrier_arrival *icmp, const struct net_attempt *attempt)
{
    enum { QUOTED = WIRE_PREFIX_BYTES + 8 }; /* into the ephemeral key */

    return icmp->length >= QUOTED && !memcmp(icmp->bytes, attempt->initiation, QUOTED);
}

static bool quotes_session(const struct carrier_arrival *icmp, const struct net_channel *channel)
{
    return net_same_remote(&icmp->path, &channel->path) && icmp->length >= WIRE_PREFIX_BYTES &&
           wire_session(icmp->bytes) == channel->session->peer.session;
}

static void take_icmp_error(struct net_link *link, const struct carrier_arrival *icmp)
{
    struct net_channel *channel;
    struct net_attempt *attempt;

    LIST_FOREACH(attempt, &link->attempts, entry) {
        if (icmp->type != CARRIER_REFUSED || !quotes_initiation(icmp, attempt))
            continue;
        attempt->retry.port_unreachables++;
        /* Linux answers once a second, and so may answer only the inquiries that go before a channel's probes. */
        if (attempt->purpose == NET_INQUIRE && net_same_remote(&attempt->path, &attempt->channel->path))
            attempt->channel->probe.port_unreachables++;
    }
    LIST_FOREACH(channel, &link->channels, entry) {
        if (!channel->session || !quotes_session(icmp, channel))
            continue;
        if (icmp->type == CARRIER_REFUSED)
            channel->probe.port_unreachables++;
        else if (icmp->type == CARRIER_TOO_BIG && icmp->datagram_bytes < channel->mtu.size)
            net_search_mtu(channel);
    }
}

void net_take_arrival(struct net_link *link, const struct carrier_arrival *arrival)
{
    /* An earlier arrival from the same receive() may have led to the closing of this one's socket. */
    if (arrival->path.socket_id != CARRIER_MAIN_SOCKET && !net_listener_find(link, arrival->path.socket_id)) {
        if (arrival->type == CARRIER_DATAGRAMS && net_is_for_announcements(link, arrival->path.socket_id))
            net_take_announcement(link, arrival);
        return;
    }
    if (arrival->type == CARRIER_DATAGRAMS)
        take_batch(link, arrival);
    else
        take_icmp_error(link, arrival);
}
