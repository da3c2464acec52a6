/* Ports. Within a host, each claim is a name of the link's, and no two may cover the same address. Between hosts, all
 * of a NIC's claims on one address and port share that UDP port. */
#include "connection.h"

enum { FIRST_FREE_PORT = 32768, FREE_PORTS = 28232, COVERS = 3 };

static const struct via_address any_ipv4 = {{IPV4_ANY}}, any_ipv6;

static struct link_service name_of(const struct claim *claim)
{
    struct link_service name = {.port = claim->port, .kind = (uint8_t)(2 * claim->space + claim->both_families)};

    memcpy(name.ip, &claim->address, sizeof name.ip);
    return name;
}

static struct link_service door_of(const struct claim *claim)
{
    struct link_service door = {.port = claim->port};

    /* A link-local address alone names no interface, and may be made up. */
    if (!address_is_wildcard(&claim->address) && !address_is_link_local(&claim->address))
        memcpy(door.ip, &claim->address, sizeof door.ip);
    return door;
}

static bool same_name(struct link_service a, struct link_service b)
{
    return !memcmp(&a, &b, sizeof a);
}

/* The names that cover an address, from the narrowest to the widest. */
static struct link_service cover(const struct via_address *address, uint16_t port, enum via_space space, int width)
{
    struct claim claim = {.address = *address, .port = port, .space = space, .both_families = width == COVERS - 1};

    if (width)
        claim.address = address_is_ipv4(address) && !claim.both_families ? any_ipv4 : any_ipv6;
    return name_of(&claim);
}

static bool covers(const struct claim *claim, const struct via_address *address, enum via_space space)
{
    for (int width = 0; width < COVERS; width++)
        if (same_name(name_of(claim), cover(address, claim->port, space, width)))
            return true;
    return false;
}

static bool has_rival_at(struct link *link, const struct claim *claim, const struct via_address *address, int widths)
{
    for (int width = 0; width < widths && covers(claim, address, claim->space); width++) {
        struct link_service name = cover(address, claim->port, claim->space, width);

        if (!same_name(name, name_of(claim)) && link->ops->is_claimed(link, &name))
            return true;
    }
    return false;
}

/* Each takes its own name before it looks, so of two rivals at least one sees the other. */
static bool has_rival(struct via_nic *nic, const struct claim *claim)
{
    if (!nic->link->ops->is_claimed)
        return false;
    if (claim->both_families && has_rival_at(nic->link, claim, &any_ipv4, 1))
        return true;
    for (uint32_t i = 0; address_is_wildcard(&claim->address) && i < nic->info.address_count; i++)
        if (has_rival_at(nic->link, claim, &nic->info.addresses[i].address, 1))
            return true;
    return has_rival_at(nic->link, claim, &claim->address, COVERS);
}

static void *shared_door(struct via_nic *nic, const struct claim *claim)
{
    struct claim *other;

    LIST_FOREACH(other, &nic->switchboard.claims, entry)
        if (other != claim && other->network_handle && same_name(door_of(other), door_of(claim)))
            return other->network_handle;
    return NULL;
}

static int claim_port(struct via_nic *nic, struct claim *claim)
{
    struct link_service name = name_of(claim), door = door_of(claim);
    int error = nic->link->ops->listen(nic->link, &name, &claim->handle);

    if (error)
        return error;
    claim->is_held = true;
    LIST_INSERT_HEAD(&nic->switchboard.claims, claim, entry);
    if (has_rival(nic, claim))
        error = -EADDRINUSE;
    else if (nic->network && !address_is_loopback(&claim->address) &&
             !(claim->network_handle = shared_door(nic, claim)))
        error = nic->network->ops->listen(nic->network, &door, &claim->network_handle);
    if (error)
        claim_drop(nic, claim);
    return error;
}

int claim_take(struct via_nic *nic, struct claim *claim)
{
    if (claim->is_named)
        return name_take(nic, claim);

    uint32_t tries = claim->port ? 0 : FREE_PORTS, first = nic_random(nic) % FREE_PORTS;
    int error;

    do {
        if (tries)
            claim->port = (uint16_t)(FIRST_FREE_PORT + (first + --tries) % FREE_PORTS);
        error = claim_port(nic, claim);
    } while (error == -EADDRINUSE && tries);
    if (error == -EADDRINUSE)
        return via_fail(error, "port %u is taken", claim->port);
    return error ? fail_to(error, "listen") : 0;
}

void claim_drop(struct via_nic *nic, struct claim *claim)
{
    if (!claim->is_held)
        return;
    if (claim->is_named)
        name_drop(nic, claim);
    if (claim->handle)
        nic->link->ops->unlisten(nic->link, claim->handle);
    if (claim->network_handle && !shared_door(nic, claim))
        nic->network->ops->unlisten(nic->network, claim->network_handle);
    LIST_REMOVE(claim, entry);
    claim->handle = claim->network_handle = NULL;
    claim->is_held = false;
}

struct claim *claim_find(struct via_nic *nic, const struct control *call)
{
    struct claim *claim;

    LIST_FOREACH(claim, &nic->switchboard.claims, entry)
        if (claim->port == call->port && covers(claim, &call->address, call->space))
            break;
    return claim;
}

int claim_look_up(struct via_nic *nic, const struct via_endpoint *endpoint, enum via_space space, uint64_t ticket)
{
    int error = -ECONNREFUSED;

    for (int width = 0; width < COVERS && error == -ECONNREFUSED; width++) {
        struct link_service name = cover(&endpoint->address, endpoint->port, space, width);
        error = nic->link->ops->look_up(nic->link, &name, ticket);
    }
    return error;
}
