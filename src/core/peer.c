/* Peers: the core's side of each channel, and the handlers of the link's events. */
#include <stdlib.h>

#include "connection.h"

static struct peer *adopt(struct via_nic *nic, struct link_channel *channel)
{
    struct peer *peer = calloc(1, sizeof *peer);

    if (!peer)
        return NULL;
    *peer = (struct peer){.nic = nic,
                          .channel = channel,
                          .ops = channel->link->ops,
                          .is_self = channel->link == nic->link && channel->address.slot == nic->link->slot,
                          .info = {.slot = channel->address.slot, .link = channel->link->name},
                          .references = 1}; /* the channel's */
    memcpy(&peer->info.address, channel->address.ip, sizeof peer->info.address);
    if (address_is_wildcard(&peer->info.address))
        peer->info.address = nic->info.address;
    TAILQ_INIT(&peer->turns);
    STAILQ_INIT(&peer->letters);
    LIST_INSERT_HEAD(&nic->peers, peer, entry);
    channel->owner = peer;
    return peer;
}

int check_reachable(struct via_nic *nic, const struct via_address *address)
{
    char text[VIA_ADDRESS_TEXT_MAX];

    if (host_has_address(&nic->info, address))
        return 0;
    return fail(-ENETUNREACH, "%s is not an address of this host, and no link reaches others",
                via_address_format(address, text));
}

int peer_find(struct via_nic *nic, const struct link_address *address, struct peer **peer)
{
    struct link_channel *channel;
    int error = nic->link->ops->connect(nic->link, address, &channel);

    if (!error) {
        *peer = channel->owner ? channel->owner : adopt(nic, channel);
        error = *peer ? 0 : -ENOMEM;
    }
    return error ? fail_to(error, "open a channel to the peer") : 0;
}

void peer_release(struct peer *peer)
{
    if (--peer->references)
        return;
    LIST_REMOVE(peer, entry);
    free(peer);
}

static bool accepted(struct link_host *host, struct link_channel *channel)
{
    return adopt(nic_of(host), channel);
}

static enum link_verdict received(struct link_channel *channel, enum link_lane lane, const void *packet, size_t length)
{
    struct peer *peer = channel->owner;
    struct packet_header header;
    enum link_verdict verdict = LINK_MALFORMED;

    if (UNLIKELY(!peer || length < sizeof header || length % 8))
        return LINK_MALFORMED;
    copy_untrusted(&header, packet, sizeof header);
    if (lane == LANE_REQUEST && (header.kind == PACKET_REQUESTS || header.kind == PACKET_ACKNOWLEDGING_REQUESTS))
        verdict = responder_receive(peer, header, packet, length);
    else if (lane == LANE_RESPONSE && header.kind == PACKET_RESPONSES)
        verdict = completer_receive(peer, header, packet, length);
    else if (lane == LANE_RESPONSE && header.kind == PACKET_CONTROL)
        verdict = control_receive(peer, packet, length);
    if (verdict == LINK_CONSUMED) {
        peer->info.counters.packets_received++;
        peer->info.counters.bytes_received += length;
    }
    return verdict;
}

static void note_channel(struct peer *peer)
{
    if (!peer->channel)
        return;
    peer->info.pid = peer->channel->pid;
    peer->info.counters.doorbells = peer->channel->doorbells;
}

static void detach(struct peer *peer, int error, const char *reason)
{
    note_channel(peer);
    peer->channel = NULL;
    peer->info.error = error;
    peer->reason = reason;
    peer->reply = (struct reply){0};
    reply_settle(peer);
    letters_drop(peer);
}

/* As on hardware, a queue pair with nothing outstanding does not notice, and its receives stay posted. */
static void closed(struct link_channel *channel, int error, const char *reason)
{
    struct peer *peer = channel->owner;
    struct via_qp *qp;

    detach(peer, error, reason);
    if (error != -ECONNRESET && error != -ECONNREFUSED)
        event_raise(peer->nic, (struct via_event){.kind = VIA_EVENT_LINK_FAULT, .reason = reason});
    LIST_FOREACH(qp, &peer->qps, peer_entry) {
        qp_post_notice(qp);
        if (qp->sq.head != qp->sq.tail)
            qp_fail_request(qp, VIA_STATUS_RETRY_EXCEEDED, reason);
        qp_unschedule(qp);
        connection_lost(qp, reason);
    }
    dials_lose_peer(peer);
    calls_abandon(peer, NULL);
    peer_release(peer);
}

static void refused(struct link_host *host, const char *reason)
{
    event_raise(nic_of(host), (struct via_event){.kind = VIA_EVENT_LINK_FAULT, .reason = reason});
}

void peers_init(struct via_nic *nic)
{
    TAILQ_INIT(&nic->backlog);
    nic->host.accepted = accepted;
    nic->host.received = received;
    nic->host.paused = reply_pause;
    nic->host.noted = completer_take_note;
    nic->host.closed = closed;
    nic->host.found = dial_found;
    nic->host.refused = refused;
}

/* Only the channels' references are left. */
void peers_fini(struct via_nic *nic)
{
    for (struct peer *peer = LIST_FIRST(&nic->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, entry);
        detach(peer, -ECONNRESET, NULL);
        peer_release(peer);
    }
}

int via_nic_peers(struct via_nic *nic, struct via_peer_info *peers, int count)
{
    struct peer *peer;
    int total = nic_enter(nic);

    if (total)
        return total;
    LIST_FOREACH(peer, &nic->peers, entry) {
        note_channel(peer);
        if (total < count)
            peers[total] = peer->info;
        total++;
    }
    return nic_leave(nic, total);
}
