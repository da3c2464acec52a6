/* Listeners' ports. A name needs no more than its port: the core tells callers apart. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "state.h"

struct net_door *net_door_find(const struct net_link *link, uint16_t number)
{
    struct net_door *door;

    LIST_FOREACH(door, &link->doors, entry)
        if (door->number == number)
            break;
    return door;
}

void net_door_review(struct net_link *link, struct net_door *door)
{
    if (door->listening || door->channels)
        return;
    link->carrier->ops->close_door(link->carrier, door->number);
    LIST_REMOVE(door, entry);
    free(door);
}

static int open_door(struct net_link *link, const struct link_service *service, struct net_door **result)
{
    struct net_door *door = calloc(1, sizeof *door);
    int number = door ? link->carrier->ops->open_door(link->carrier, service->ip, service->port) : -ENOMEM;

    if (number < 0) {
        free(door);
        return number;
    }
    door->service = *service;
    door->number = (uint16_t)number;
    LIST_INSERT_HEAD(&link->doors, door, entry);
    *result = door;
    return 0;
}

int net_listen(struct link *base, const struct link_service *service, void **claim)
{
    struct net_link *link = net_link_of(base);
    struct net_door *door;

    LIST_FOREACH(door, &link->doors, entry)
        if (!door->listening && !memcmp(&door->service, service, sizeof *service))
            break;
    int error = door ? 0 : open_door(link, service, &door);
    if (error)
        return error;
    door->listening = true;
    *claim = door;
    return 0;
}

/* A channel that nothing uses moves to the NIC's own port, so that a closed listener's is free again. Closing it
 * instead would fail any queue pair that the peer has just pointed at us. */
void net_leave_door(struct net_channel *channel)
{
    const struct net_door *door = net_door_find(net_owner(channel), channel->path.door);
    struct carrier_path home = channel->path;

    if (!door || door->listening || !channel->up || channel->error || !net_is_settled(channel) ||
        channel->base.link->host->is_used(&channel->base))
        return;
    home.door = CARRIER_HOME;
    net_channel_set_path(channel, &home);
    net_send_probe(channel, false);
}

void net_unlisten(struct link *base, void *claim)
{
    struct net_door *door = claim;
    struct net_channel *channel;

    door->listening = false;
    net_door_review(net_link_of(base), door);
    LIST_FOREACH(channel, &net_link_of(base)->channels, entry)
        net_leave_door(channel);
}
