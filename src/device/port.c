#include "port.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/address.h"
#include "base/fd.h"
#include "base/hash.h"
#include "host.h"
#include "tap.h"

enum {
    LINK_LOCAL,
    CHOSEN,
    ADDRESSES_MAX = VIA_GIDS - PORT_CHOSEN_GIDS + 1,
};

static const struct via_address empty;

/* ---- The table of addresses ---- */

/* ADDRESSES_MAX if it has none. */
static unsigned place_of(const struct port *port, const struct via_address *address, unsigned first)
{
    while (first < ADDRESSES_MAX && !address_equals(&port->addresses[first], address))
        first++;
    return first;
}

static bool is_on(const struct port *port, const struct ifaddrs *entry, struct via_nic_address *found)
{
    return host_read_entry(entry, found) && !strcmp(found->interface, port->interface);
}

static bool interface_has(const struct port *port, const struct ifaddrs *entries, const struct via_address *address)
{
    struct via_nic_address found;

    while (entries && !(is_on(port, entries, &found) && address_equals(&found.address, address)))
        entries = entries->ifa_next;
    return entries;
}

/* As in the kernel, a new address takes the first empty place. Returns whether anything changed. */
static bool follow_addresses(struct port *port, const struct ifaddrs *entries)
{
    const struct port before = *port;
    struct via_nic_address found;

    for (unsigned i = CHOSEN + port->keeps_chosen; i < ADDRESSES_MAX; i++)
        if (!interface_has(port, entries, &port->addresses[i]))
            port->addresses[i] = empty;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!is_on(port, entry, &found) || place_of(port, &found.address, 0) < ADDRESSES_MAX)
            continue;

        unsigned place = place_of(port, &empty, CHOSEN + address_is_link_local(&found.address));
        if (place < ADDRESSES_MAX)
            port->addresses[place] = found.address;
    }
    return memcmp(before.addresses, port->addresses, sizeof port->addresses) != 0;
}

/* Shared memory works even with lo down. */
static bool lacks_link(const struct port *port, const struct ifaddrs *entries)
{
    while (entries && strcmp(entries->ifa_name, port->interface) != 0)
        entries = entries->ifa_next;
    return strcmp(port->interface, "lo") != 0 && !(entries && host_has_link(entries));
}

static void list_cut_off(struct address_list *list, const struct ifaddrs *entries)
{
    struct via_nic_address found;

    list->count = 0;
    for (const struct ifaddrs *entry = entries; entry && list->count < VIA_NIC_ADDRESSES_MAX; entry = entry->ifa_next)
        if (host_read_entry(entry, &found) && !host_has_link(entry))
            list->addresses[list->count++] = found.address;
}

/* Any socket takes this ioctl. */
static uint32_t read_mtu(const struct via_nic *nic, const struct port *port)
{
    struct ifreq request = {0};

    memcpy(request.ifr_name, port->interface, sizeof request.ifr_name);
    return RAW_SYSCALL(ioctl, fd_if_ours(nic->interfaces_fd), SIOCGIFMTU, &request) ? 0 : (uint32_t)request.ifr_mtu;
}

static bool are_all_down(const struct via_nic *nic)
{
    for (uint32_t i = 0; i < nic->port_count; i++)
        if (!port_is_down(&nic->ports[i]))
            return false;
    return true;
}

/* ---- Opening ---- */

static int open_port(struct via_nic *nic, const struct ifaddrs *entries, const struct via_device_options *options)
{
    struct port *port = &nic->ports[nic->port_count];
    struct via_nic_address pair[] = {nic->info.addresses[LINK_LOCAL], nic->info.addresses[CHOSEN]};

    if (nic->port_count == VIA_DEVICES_MAX || strlen(options->name) >= sizeof port->name ||
        (entries && !*options->name))
        return via_fail(-EINVAL, "a NIC has up to %d devices, with names of 1 to %d bytes", VIA_DEVICES_MAX,
                        VIA_DEVICE_NAME_MAX - 1);

    int error = CHECK_RESERVED(options);
    if (!error && options->address)
        error = host_choose(entries, options->address, nic->info.host_id, pair);
    if (error)
        return error;
    *port = (struct port){.interface_index = pair[CHOSEN].interface_index,
                          .addresses = {pair[LINK_LOCAL].address, pair[CHOSEN].address}};
    (void)snprintf(port->name, sizeof port->name, "%s", options->name);
    memcpy(port->interface, pair[CHOSEN].interface, sizeof port->interface);
    /* Other hosts cannot reach a link-local address that we have made up, unless it embeds an IPv4 address. */
    if ((options->embeds_ipv4 || host_made_up(nic->info.host_id, &pair[LINK_LOCAL].address)) &&
        address_is_ipv4(&pair[CHOSEN].address) && !address_is_loopback(&pair[CHOSEN].address))
        port->addresses[LINK_LOCAL] = address_embed_ipv4(&pair[CHOSEN].address);
    port->keeps_chosen = !interface_has(port, entries, &port->addresses[CHOSEN]);
    port->interface_mtu = entries ? read_mtu(nic, port) : 0;
    port->has_no_link = entries && lacks_link(port, entries);
    follow_addresses(port, entries);
    nic->port_count++;
    return 0;
}

/* Subscribes to changes of the interfaces. Where a sandbox refuses that, the ports stay as they were at the start. */
static int watch_interfaces(struct via_nic *nic)
{
    const struct sockaddr_nl groups = {AF_NETLINK, .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};

    nic->interfaces_fd = fd_keep(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
    if (nic->interfaces_fd >= 0 && !bind(nic->interfaces_fd, (const struct sockaddr *)&groups, sizeof groups))
        return 0;
    ports_close(nic);
    return host_shortage();
}

int ports_open(struct via_nic *nic, const struct via_device_options *devices)
{
    struct ifaddrs *entries;

    nic->port_count = 0;
    if (!devices || !devices->name)
        return open_port(nic, NULL, &(struct via_device_options){.name = ""});

    /* First, so that no change is missed. */
    int error = watch_interfaces(nic);
    if (error || (error = host_list_interfaces(&entries)))
        return error;
    for (; devices->name && !error; devices++)
        error = open_port(nic, entries, devices);
    nic->info.is_down = are_all_down(nic);
    list_cut_off(&nic->cut_off, entries);
    freeifaddrs(entries);
    return error;
}

void ports_close(struct via_nic *nic)
{
    fd_close(nic->interfaces_fd);
    nic->interfaces_fd = -1;
}

/* ---- Changes ---- */

void port_set_down(struct via_nic *nic, uint32_t device, bool *cause, bool is_down, const char *reason)
{
    struct port *port = &nic->ports[device];
    bool was_down = port_is_down(port);
    struct via_event event = {is_down ? VIA_EVENT_PORT_DOWN : VIA_EVENT_PORT_UP, .reason = reason, .device = device};

    *cause = is_down;
    nic->info.is_down = are_all_down(nic);
    if (cause == &port->has_failed)
        event.kind = VIA_EVENT_NIC_FAILED;
    if (cause == &port->has_failed ? is_down : was_down != port_is_down(port))
        event_raise(nic, event);
}

static void follow_interface(struct via_nic *nic, uint32_t device, const struct ifaddrs *entries)
{
    struct port *port = &nic->ports[device];
    bool has_no_link = lacks_link(port, entries);

    if (has_no_link && !port->has_no_link)
        via_explain("the port of %s is down: interface %s has no link", port->name, port->interface);
    port_set_down(nic, device, &port->has_no_link, has_no_link,
                  has_no_link ? "the interface has no link" : "the interface has a link again");
    if (follow_addresses(port, entries) && !port->has_failed)
        event_raise(nic, (struct via_event){VIA_EVENT_GID_CHANGE, .reason = "the interface's addresses have changed",
                                            .device = device});
}

/* It discards the kernel's notices and lists the interfaces anew, since some notices may have been dropped. */
bool ports_follow(struct via_nic *nic)
{
    struct via_nic_info own = {0};
    uint32_t indexes[VIA_DEVICES_MAX] = {0}, mtus[VIA_DEVICES_MAX] = {0};
    struct ifaddrs *entries;
    long length;

    do
        length = RAW_SYSCALL(recvfrom, fd_if_ours(nic->interfaces_fd), NULL, 0, MSG_TRUNC, NULL, NULL);
    while (length > 0 || length == -ENOBUFS);
    if (host_list_interfaces(&entries))
        return false;
    for (uint32_t i = 0; i < nic->port_count; i++) {
        indexes[i] = WITH_FDS_HELD(if_nametoindex(nic->ports[i].interface));
        mtus[i] = read_mtu(nic, &nic->ports[i]);
    }
    memcpy(own.addresses, nic->info.addresses, (CHOSEN + 1) * sizeof *own.addresses);
    if (host_list_addresses(entries, &own)) {
        freeifaddrs(entries);
        return false;
    }

    lock_acquire_briefly(&nic->engine->lock);
    nic_lock_others(nic);
    memcpy(nic->info.addresses + CHOSEN + 1, own.addresses + CHOSEN + 1,
           sizeof own.addresses - (CHOSEN + 1) * sizeof *own.addresses);
    nic->info.address_count = own.address_count;
    for (uint32_t i = 0; i < nic->port_count; i++) {
        nic->ports[i].interface_index = indexes[i];
        nic->ports[i].interface_mtu = mtus[i];
        follow_interface(nic, i, entries);
    }
    list_cut_off(&nic->cut_off, entries);
    if (nic->network && !nic->is_defunct)
        nic->network->ops->review_paths(nic->network);
    nic_unlock_others(nic);
    lock_release(&nic->engine->lock);
    freeifaddrs(entries);
    return true;
}

/* ---- Asking ---- */

int port_check_number(const struct via_nic *nic, uint32_t device)
{
    return device < nic->port_count ? 0 : via_fail(-EINVAL, "the NIC has no device %u", device);
}

uint32_t port_serving(const struct via_nic *nic, const struct via_address *address)
{
    uint32_t best = 0;
    int best_score = -1;

    for (uint32_t i = 0; i < nic->port_count; i++) {
        const struct port *port = &nic->ports[i];
        bool has_it = !address_is_wildcard(address) && place_of(port, address, 0) < ADDRESSES_MAX;
        int score = has_it * 2 + !port->has_failed;

        if (score > best_score) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

/* The NIC's own address is left to the routes: it may be a NAT's, or of another interface than leads to the peer. A
 * fabric has paths of its own. */
struct link_source port_source(const struct via_nic *nic, uint32_t device, const struct via_address *own,
                               const struct via_address *far)
{
    const struct via_address from = address_extract_ipv4(own), to = address_extract_ipv4(far);
    struct link_source source = {.path_key = (hash_bytes(&from, sizeof from) + hash_bytes(&to, sizeof to)) | 1,
                                 .interface_index = nic->ports[device].interface_index,
                                 .is_bound = !address_equals(&from, &nic->info.address) &&
                                             !address_is_loopback(&from) && !host_made_up(nic->info.host_id, &from) &&
                                             address_is_ipv4(&from) == address_is_ipv4(&to) &&
                                             address_is_link_local(&from) == address_is_link_local(&to)};

    memcpy(source.ip, &from, sizeof source.ip);
    return *nic->ports[device].name && !nic->info.network.fabric ? source : (struct link_source){0};
}

bool ports_cut_off(const struct via_nic *nic, const struct via_address *address)
{
    for (uint32_t i = 0; i < nic->cut_off.count; i++)
        if (address_equals(&nic->cut_off.addresses[i], address))
            return true;
    return false;
}

static void describe(const struct port *port, struct via_device_info *info)
{
    *info = (struct via_device_info){
        .is_down = port_is_down(port), .has_failed = port->has_failed, .interface_mtu = port->interface_mtu};
    for (unsigned i = 0; i < VIA_GIDS; i++) {
        struct via_nic_address *gid = &info->gids[i];

        gid->address = *port_gid(port, i);
        if (address_equals(&gid->address, &empty))
            continue;
        gid->interface_index = port->interface_index;
        memcpy(gid->interface, port->interface, sizeof gid->interface);
    }
}

int via_device_query(struct via_nic *nic, uint32_t device, struct via_device_info *info)
{
    int error = port_check_number(nic, device);

    if (error || (error = nic_enter(nic)))
        return OUTERMOST(error);
    describe(&nic->ports[device], info);
    return OUTERMOST(nic_leave(nic, 0));
}

int via_device_find(struct via_nic *nic, const struct via_address *address)
{
    int error = nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, (int)port_serving(nic, address)));
}

int via_device_reset(struct via_nic *nic, uint32_t device)
{
    int error = port_check_number(nic, device);

    if (error || (error = nic_enter(nic)))
        return OUTERMOST(error);
    if (nic->ports[device].has_failed)
        TAP(nic, TAP_RESET, .device = device);
    return OUTERMOST(nic_leave(nic, 0));
}
