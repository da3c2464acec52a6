/* Ports. Within a host, each binding is a name of the link's, and no two may cover the same address. Between hosts, all
 * of a NIC's bindings on one address and port share that UDP port. */
#include "binding.h"

#include "base/address.h"
#include "name.h"

enum { FIRST_FREE_PORT = 32768, FREE_PORTS = 28232, COVERS = 3 };

static const struct via_address any_ipv4 = {{IPV4_ANY}}, any_ipv6;

static struct link_service name_of(const struct binding *binding)
{
    struct link_service name = {.port = binding->port, .kind = (uint8_t)(2 * binding->space + binding->both_families)};

    memcpy(name.ip, &binding->address, sizeof name.ip);
    return name;
}

static struct link_service network_name_of(const struct binding *binding)
{
    struct link_service service = {.port = binding->port};

    /* A link-local address alone names no interface, and may be made up. */
    if (!address_is_wildcard(&binding->address) && !address_is_link_local(&binding->address))
        memcpy(service.ip, &binding->address, sizeof service.ip);
    return service;
}

static bool same_name(struct link_service a, struct link_service b)
{
    return !memcmp(&a, &b, sizeof a);
}

/* The names that cover an address, from the narrowest to the widest. */
static struct link_service cover(const struct via_address *address, uint16_t port, enum via_space space, int width)
{
    struct binding binding = {.address = *address, .port = port, .space = space, .both_families = width == COVERS - 1};

    if (width)
        binding.address = address_is_ipv4(address) && !binding.both_families ? any_ipv4 : any_ipv6;
    return name_of(&binding);
}

static bool covers(const struct binding *binding, const struct via_address *address, enum via_space space)
{
    for (int width = 0; width < COVERS; width++)
        if (same_name(name_of(binding), cover(address, binding->port, space, width)))
            return true;
    return false;
}

static bool has_conflict_at(struct link *link, const struct binding *binding, const struct via_address *address,
                            int widths)
{
    for (int width = 0; width < widths && covers(binding, address, binding->space); width++) {
        struct link_service name = cover(address, binding->port, binding->space, width);

        if (!same_name(name, name_of(binding)) && link->ops->is_claimed(link, &name))
            return true;
    }
    return false;
}

/* Each takes its own name before it looks, so of two bindings that conflict, at least one sees the other. */
static bool has_conflict(struct via_nic *nic, const struct binding *binding)
{
    if (!nic->link->ops->is_claimed)
        return false;
    if (binding->both_families && has_conflict_at(nic->link, binding, &any_ipv4, 1))
        return true;
    for (uint32_t i = 0; address_is_wildcard(&binding->address) && i < nic->info.address_count; i++)
        if (has_conflict_at(nic->link, binding, &nic->info.addresses[i].address, 1))
            return true;
    return has_conflict_at(nic->link, binding, &binding->address, COVERS);
}

static void *shared_handle(struct via_nic *nic, const struct binding *binding)
{
    struct binding *other;

    LIST_FOREACH(other, &nic->cm->bindings, entry)
        if (other != binding && other->network_handle && same_name(network_name_of(other), network_name_of(binding)))
            return other->network_handle;
    return NULL;
}

static int take_port(struct via_nic *nic, struct binding *binding)
{
    struct link_service name = name_of(binding), service = network_name_of(binding);
    int error = nic->link->ops->listen(nic->link, &name, &binding->handle);

    if (error)
        return error;
    binding->is_held = true;
    LIST_INSERT_HEAD(&nic->cm->bindings, binding, entry);
    if (has_conflict(nic, binding))
        error = -EADDRINUSE;
    else if (nic->network && !address_is_loopback(&binding->address) &&
             !(binding->network_handle = shared_handle(nic, binding)))
        error = nic->network->ops->listen(nic->network, &service, &binding->network_handle);
    if (error)
        binding_drop(nic, binding);
    return error;
}

int binding_take(struct via_nic *nic, struct binding *binding)
{
    if (binding->is_named)
        return name_take(nic, binding);

    uint32_t tries = binding->port ? 0 : FREE_PORTS, first = nic_random(nic) % FREE_PORTS;
    int error;

    do {
        if (tries)
            binding->port = (uint16_t)(FIRST_FREE_PORT + (first + --tries) % FREE_PORTS);
        error = take_port(nic, binding);
    } while (error == -EADDRINUSE && tries);
    if (error == -EADDRINUSE)
        return via_fail(error, "port %u is taken", binding->port);
    return error ? fail_to(error, "listen") : 0;
}

void binding_drop(struct via_nic *nic, struct binding *binding)
{
    if (!binding->is_held)
        return;
    if (binding->is_named)
        name_drop(nic, binding);
    if (binding->handle)
        nic->link->ops->unlisten(nic->link, binding->handle);
    if (binding->network_handle && !shared_handle(nic, binding))
        nic->network->ops->unlisten(nic->network, binding->network_handle);
    LIST_REMOVE(binding, entry);
    binding->handle = binding->network_handle = NULL;
    binding->is_held = false;
}

struct binding *binding_find(struct via_nic *nic, const struct control *call)
{
    struct binding *binding;

    LIST_FOREACH(binding, &nic->cm->bindings, entry)
        if (binding->port == call->port && covers(binding, &call->address, call->space))
            break;
    return binding;
}

int binding_look_up(struct via_nic *nic, const struct via_endpoint *endpoint, enum via_space space, uint64_t ticket)
{
    int error = -ECONNREFUSED;

    for (int width = 0; width < COVERS && error == -ECONNREFUSED; width++) {
        struct link_service name = cover(&endpoint->address, endpoint->port, space, width);
        error = nic->link->ops->look_up(nic->link, &name, &(struct link_source){0}, ticket);
    }
    return error;
}
