/* Peers' addresses, and their places in the endpoint's address vector. */
#include <endian.h>
#include <errno.h>
#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>

#include "port.h"

enum { UNUSED_MAX = 1024 };

static bool insert(struct fabric_port *port, struct peer_route *route)
{
    struct fid_av *addresses = port->endpoint.addresses;

    if (!addresses || fi_av_insert(addresses, route->address.name, 1, &route->fi_addr, 0, NULL) != 1)
        route->fi_addr = FI_ADDR_NOTAVAIL;
    return route->fi_addr != FI_ADDR_NOTAVAIL;
}

static struct peer_route *find(const struct fabric_port *port, const struct endpoint_address *address)
{
    struct peer_route *route;

    LIST_FOREACH(route, &port->routes, entry)
        if (!memcmp(route->address.name, address->name, sizeof address->name))
            break;
    return route;
}

static int add(struct fabric_port *port, const struct endpoint_address *address, struct peer_route **result)
{
    struct peer_route *route = calloc(1, sizeof *route);
    int cancel_state;

    if (!route)
        return -ENOMEM;
    route->address = *address;
    route->fi_addr = FI_ADDR_NOTAVAIL;
    STAILQ_INIT(&route->queued);
    if (port->endpoint.ep && libfabric_enter(&cancel_state)) {
        bool inserted = insert(port, route);

        libfabric_leave(cancel_state);
        if (!inserted) {
            free(route);
            return -EADDRNOTAVAIL;
        }
    }
    LIST_INSERT_HEAD(&port->routes, route, entry);
    *result = route;
    return 0;
}

int routes_open(struct fabric *fabric, const struct fabric_address *bytes, struct fabric_route **result)
{
    struct fabric_port *port = port_of(fabric);
    const struct endpoint_address *ours = &port->address;
    struct endpoint_address address;

    memcpy(&address, bytes, sizeof address);
    if (memcmp(&address.provider_id, &ours->provider_id, sizeof address.provider_id) != 0)
        return -EPROTONOSUPPORT;
    /* The provider finds an address's length by itself, and a string's by its end. */
    if (le32toh(address.message_bytes) < sizeof(struct message_header) + FABRIC_DATAGRAM_MIN ||
        address.name[sizeof address.name - 1] ||
        (port->info->addr_format != FI_ADDR_STR && address.name_bytes != ours->name_bytes))
        return -EADDRNOTAVAIL;

    struct peer_route *route = find(port, &address);
    int error = route ? 0 : add(port, &address, &route);
    if (error)
        return error;
    route->address = address;
    route->open = NULL;
    route->message_bytes = (uint32_t)least(le32toh(address.message_bytes), le32toh(ours->message_bytes));
    route->base.datagram_bytes =
        (uint32_t)least(route->message_bytes / 8 * 8 - sizeof(struct message_header), CARRIER_GSO_BYTES);
    if (!route->users++) {
        port->used_routes++;
        port->orphans -= route->held;
    }
    *result = &route->base;
    return 0;
}

void routes_close(struct fabric *fabric, struct fabric_route *base)
{
    struct fabric_port *port = port_of(fabric);
    struct peer_route *route = route_of(base);
    uint32_t unused = 0;

    if (route->users == 1)
        messages_drop_queued(port, route);
    if (--route->users)
        return;
    port->used_routes--;
    /* A provider may try for ever to reach a dead peer, and only closing the endpoint stops it. */
    port->orphans += route->held;
    LIST_FOREACH(route, &port->routes, entry)
        unused += !route->users;
    fabric->needs_reopen |= port->orphans > port->send_count / 2 || unused > UNUSED_MAX;
}

void routes_reset(struct fabric_port *port)
{
    for (struct peer_route *route = LIST_FIRST(&port->routes), *next; route; route = next) {
        next = LIST_NEXT(route, entry);
        messages_drop_queued(port, route);
        route->held = 0;
        route->fi_addr = FI_ADDR_NOTAVAIL;
        if (!route->users) {
            LIST_REMOVE(route, entry);
            free(route);
        }
    }
    port->orphans = 0;
}

void routes_insert_all(struct fabric_port *port)
{
    struct peer_route *route;

    LIST_FOREACH(route, &port->routes, entry)
        insert(port, route);
}
