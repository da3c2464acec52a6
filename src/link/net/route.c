/* A channel whose data crosses a fabric. UDP is then its control channel, and carries only the handshake, the goodbye
 * and cards. A card says how to reach its sender's endpoint; an answer to ours shows that the peer is alive, whatever
 * the fabric does. */
#include <errno.h>
#include <string.h>

#include "state.h"

/* How long the fabric may be silent, while cards pass, before the endpoint is suspected. It doubles with each try. */
enum { REOPEN_NS = 1000000000, REOPENINGS_MAX = 8 };

static const char BLOCKED[] = "the peer answers over UDP, but no data passes through the fabric: "
                              "a firewall or security group may block it, or the hosts are not on the same fabric";

void net_send_card(struct net_channel *channel, bool asking)
{
    uint8_t body[WIRE_CARD_BYTES] = {asking};

    memcpy(body + WIRE_CARD_OFFSET, &net_owner(channel)->fabric->card, FABRIC_CARD_BYTES);
    net_send_aside(channel, WIRE_CARD, body, sizeof body);
}

void net_close_route(struct net_channel *channel)
{
    struct fabric *fabric = net_owner(channel)->fabric;

    if (channel->route.way)
        fabric->ops->close_route(fabric, channel->route.way);
    channel->route.way = NULL;
}

/* One end has a new endpoint, so all that was under way is lost, reports too. The silence so far still counts. */
static void start_over(struct net_channel *channel)
{
    while (channel->flight.pending.count)
        net_requeue(channel, flight_record(&channel->flight, flight_give_up(&channel->flight)));
    net_send_probe(channel, false);
    net_transmit(channel, NET_EVERYTHING);
}

static void follow(struct net_channel *channel, const uint8_t *card)
{
    struct fabric *fabric = net_owner(channel)->fabric;
    struct net_route *route = &channel->route;

    net_close_route(channel);
    memcpy(&route->card, card, sizeof route->card);
    route->error = fabric->ops->open_route(fabric, &route->card, &route->way);
    if (route->error)
        return;
    mtu_fix(&channel->mtu, route->way->datagram_bytes);
    start_over(channel);
}

const char *net_route_trouble(const struct net_channel *channel, const char *otherwise)
{
    if (channel->route.error == -EPROTONOSUPPORT)
        return "the peer has another fabric provider than ours, or another version of its protocol: "
               "compare `viaduct info` on both hosts";
    if (channel->route.error == -ENOMEM)
        return NET_NO_MEMORY;
    if (channel->route.error)
        return "the fabric refuses the peer's address; are both hosts on the same one, and on the same version of IP?";
    return net_is_silent(channel) && channel->probe.answered_ns > channel->probe.silence_ns / 2 ? BLOCKED : otherwise;
}

void net_take_card(struct net_channel *channel, const struct carrier_path *path, uint64_t number, const uint8_t *body)
{
    struct net_route *route = &channel->route;
    bool asking = body[0];

    if (number < route->next_card)
        return;
    route->next_card = number + 1;
    route->answered = true;
    if (memcmp(path, &channel->path, sizeof *path) != 0)
        net_channel_set_path(channel, path);
    else
        net_release_old_door(channel);
    if (asking)
        net_send_card(channel, false);
    if (!route->way || memcmp(&route->card, body + WIRE_CARD_OFFSET, sizeof route->card) != 0)
        follow(channel, body + WIRE_CARD_OFFSET);
    /* A peer that asks needs our card to learn the reason, and may have to ask again. */
    if (route->error && !asking)
        net_channel_break(channel, route->error, net_route_trouble(channel, NULL));
}

static uint64_t reopen_interval_ns(const struct net_link *link)
{
    return least(REOPEN_NS, net_patience_ns(link) / 4);
}

void net_note_silence(struct net_channel *channel)
{
    struct net_link *link = net_owner(channel);
    struct net_retry *retry = &channel->probe;

    if (channel->route.answered)
        retry->answered_ns += retry->interval_ns;
    channel->route.answered = false;
    if (!channel->route.way || retry->answered_ns < reopen_interval_ns(link) << retry->reopenings)
        return;
    retry->reopenings += retry->reopenings < REOPENINGS_MAX;
    /* Channels that fell silent together share one reopening. */
    link->fabric->spoiled |= link->now_ns >= link->reopen_ns;
}

uint8_t *net_claim(struct net_channel *channel)
{
    struct net_link *link = net_owner(channel);
    uint8_t *room = channel->route.way ? link->fabric->ops->claim(link->fabric, channel->route.way) : NULL;

    if (!room)
        channel->route.starved = link->starved = true;
    return room;
}

/* A report may be among what found no room. */
static void feed_starved(struct net_link *link)
{
    struct net_channel *channel;

    link->starved = false;
    net_clock(link);
    LIST_FOREACH(channel, &link->channels, entry) {
        if (!channel->route.starved)
            continue;
        channel->route.starved = false;
        net_owe_report(channel, link->now_ns);
        net_transmit(channel, NET_EVERYTHING);
    }
}

bool net_poll_fabric(struct net_link *link)
{
    struct fabric *fabric = link->fabric;
    struct fabric_arrival *arrivals;
    size_t count = fabric->ops->receive(fabric, &arrivals);
    bool fed = fabric->freed && link->starved;

    if (count)
        link->arrival_ns = net_clock(link);
    for (size_t i = 0; i < count; i++)
        net_take_message(link, &arrivals[i]);
    fabric->freed = false;
    if (fed)
        feed_starved(link);
    return count || fed;
}

static void reopen(struct net_link *link)
{
    struct net_channel *channel;

    link->fabric->ops->reopen(link->fabric);
    link->reopen_ns = net_clock(link) + reopen_interval_ns(link);
    LIST_FOREACH(channel, &link->channels, entry)
        if (channel->session && !channel->error)
            start_over(channel);
}

uint64_t net_tend_fabric(struct net_link *link)
{
    struct fabric *fabric = link->fabric;

    if (fabric->spoiled && link->now_ns >= link->reopen_ns) {
        reopen(link);
        return link->now_ns;
    }
    if (fabric->freed && link->starved)
        return link->now_ns;
    return least(fabric->ops->rest(fabric, link->now_ns), fabric->spoiled ? link->reopen_ns : LINK_NEVER);
}
