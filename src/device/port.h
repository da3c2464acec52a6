/* Each device's one port. It follows an interface of the host: its link, and its addresses. */
#pragma once

#include "base/common.h"
#include "link/link.h"
#include "viaduct/status.h"

enum {
    /* Scripts name GID 3, where a ConnectX has its first IPv4 address, so the chosen one fills three places. */
    PORT_CHOSEN_GIDS = 3,
};

struct address_list {
    uint32_t count;
    struct via_address addresses[VIA_NIC_ADDRESSES_MAX];
};

struct port {
    char name[VIA_DEVICE_NAME_MAX]; /* the device's; empty if the NIC has no list */
    char interface[VIA_INTERFACE_NAME_MAX];
    uint32_t interface_index, interface_mtu;
    /* [0] is link-local, and never changes; [1] starts as the chosen one. An empty place is all zeroes. */
    struct via_address addresses[VIA_GIDS];
    bool keeps_chosen; /* it is no address of the interface, as a NAT's is not */
    bool has_no_link;
    bool is_taken_down, has_failed;    /* by injected faults */
    struct via_port_counters departed; /* of the queue pairs that are gone */
};

/* `devices` may be NULL. Call it once the NIC's own address is final. */
int ports_open(struct via_nic *nic, const struct via_device_options *devices);
void ports_close(struct via_nic *nic);
/* For the NIC's thread, without a lock, when nic->interfaces_fd is readable. Returns false if it is to be called again,
 * for want of memory or descriptors. */
bool ports_follow(struct via_nic *nic);
/* Returns 0, or -EINVAL having said why. */
int port_check_number(const struct via_nic *nic, uint32_t device);
/* As via_device_find(). */
uint32_t port_serving(const struct via_nic *nic, const struct via_address *address);
/* Our end of the path from one of the device's addresses to another host's. */
struct link_source port_source(const struct via_nic *nic, uint32_t device, const struct via_address *own,
                               const struct via_address *far);
/* Whether the interface that has this address of the host is known to have no link. */
bool ports_cut_off(const struct via_nic *nic, const struct via_address *address);
/* Under all locks. Sets one of the port's reasons for being down, and raises the event that follows, if any. */
void port_set_down(struct via_nic *nic, uint32_t device, bool *cause, bool is_down, const char *reason);

/* The address at a place in the device's table of GIDs. It is zeroes for an empty place, and beyond the table. */
static inline const struct via_address *port_gid(const struct port *port, uint32_t index)
{
    return &port->addresses[index <= PORT_CHOSEN_GIDS ? least(index, VIA_GID_CHOSEN)
                                                      : least(index, VIA_GIDS) - PORT_CHOSEN_GIDS + 1];
}

static inline bool port_is_down(const struct port *port)
{
    return port->has_no_link || port->is_taken_down || port->has_failed;
}
