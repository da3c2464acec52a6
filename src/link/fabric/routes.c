/* Peers' cards, and their places in the endpoint's address vector. */
#include <endian.h>
#include <errno.h>
#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>

#include "state.h"

enum { UNUSED_MAX = 1024 };

static bool insert(struct transport *transport, struct route *route)
{
    struct fid_av *addresses = transport->endpoint.addresses;

    if (!addresses || fi_av_insert(addresses, route->card.address, 1, &route->address, 0, NULL) != 1)
        route->address = FI_ADDR_NOTAVAIL;
    return route->address != FI_ADDR_NOTAVAIL;
}

static struct route *find(const struct transport *transport, const struct card *card)
{
    struct route *route;

    LIST_FOREACH(route, &transport->routes, entry)
        if (!memcmp(route->card.address, card->address, sizeof card->address))
            break;
    return route;
}

static int add(struct transport *transport, const struct card *card, struct route **result)
{
    struct route *route = calloc(1, sizeof *route);
    int cancel_state;

    if (!route)
        return -ENOMEM;
    route->card = *card;
    route->address = FI_ADDR_NOTAVAIL;
    STAILQ_INIT(&route->queued);
    if (transport->endpoint.ep && libfabric_enter(&cancel_state)) {
        bool inserted = insert(transport, route);

        libfabric_leave(cancel_state);
        if (!inserted) {
            free(route);
            return -EADDRNOTAVAIL;
        }
    }
    LIST_INSERT_HEAD(&transport->routes, route, entry);
    *result = route;
    return 0;
}

int routes_open(struct fabric *fabric, const struct fabric_card *bytes, struct fabric_route **result)
{
    struct transport *transport = transport_of(fabric);
    const struct card *ours = &transport->card;
    struct card card;

    memcpy(&card, bytes, sizeof card);
    if (memcmp(&card.dialect, &ours->dialect, sizeof card.dialect) != 0)
        return -EPROTONOSUPPORT;
    /* The provider finds an address's length by itself, and a string's by its end. */
    if (le32toh(card.message_bytes) < sizeof(struct label) + FABRIC_DATAGRAM_MIN ||
        card.address[sizeof card.address - 1] ||
        (transport->info->addr_format != FI_ADDR_STR && card.address_bytes != ours->address_bytes))
        return -EADDRNOTAVAIL;

    struct route *route = find(transport, &card);
    int error = route ? 0 : add(transport, &card, &route);
    if (error)
        return error;
    route->card = card;
    route->open = NULL;
    route->message_bytes = (uint32_t)clamp(le32toh(card.message_bytes), 0, le32toh(ours->message_bytes));
    route->base.datagram_bytes =
        (uint32_t)clamp(route->message_bytes / 8 * 8 - sizeof(struct label), 0, CARRIER_TRAIN_BYTES);
    if (!route->users++) {
        transport->used_routes++;
        transport->orphans -= route->held;
    }
    *result = &route->base;
    return 0;
}

void routes_close(struct fabric *fabric, struct fabric_route *base)
{
    struct transport *transport = transport_of(fabric);
    struct route *route = route_of(base);
    uint32_t unused = 0;

    if (route->users == 1)
        messages_drop_queued(transport, route);
    if (--route->users)
        return;
    transport->used_routes--;
    /* A provider may try for ever to reach a dead peer, and only closing the endpoint stops it. */
    transport->orphans += route->held;
    LIST_FOREACH(route, &transport->routes, entry)
        unused += !route->users;
    fabric->spoiled |= transport->orphans > transport->send_count / 2 || unused > UNUSED_MAX;
}

void routes_reset(struct transport *transport)
{
    for (struct route *route = LIST_FIRST(&transport->routes), *next; route; route = next) {
        next = LIST_NEXT(route, entry);
        messages_drop_queued(transport, route);
        route->held = 0;
        route->address = FI_ADDR_NOTAVAIL;
        if (!route->users) {
            LIST_REMOVE(route, entry);
            free(route);
        }
    }
    transport->orphans = 0;
}

void routes_insert_all(struct transport *transport)
{
    struct route *route;

    LIST_FOREACH(route, &transport->routes, entry)
        insert(transport, route);
}
