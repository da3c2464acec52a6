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

void net_unlisten(struct link *base, void *claim)
{
    struct net_door *door = claim;

    door->listening = false;
    net_door_review(net_link_of(base), door);
}
