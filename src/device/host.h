/* This host: its identity, its interfaces and its addresses. */
#pragma once

#include <ifaddrs.h>

#include "base/common.h"
#include "viaduct.h"

/* Slow. Free the list with freeifaddrs(). */
int host_list_interfaces(struct ifaddrs **entries);
/* Returns false if the entry has no IP address. The index is left at 0. */
bool host_read_entry(const struct ifaddrs *entry, struct via_nic_address *result);
/* Whether the entry's interface is up, and has a carrier. */
bool host_has_link(const struct ifaddrs *entry);
/* `choice` is an address, an interface's name, or NULL. Fills in the link-local address, and then the chosen one. */
int host_choose(const struct ifaddrs *entries, const char *choice, uint64_t host_id, struct via_nic_address pair[2]);
/* Fills in the addresses that follow the first two. */
int host_list_addresses(const struct ifaddrs *entries, struct via_nic_info *info);
/* Fills in the identity and the addresses. `choice` is as above. */
int host_describe(const char *choice, struct via_nic_info *info);
/* Makes `address` the one that the NIC gives to peers. */
void host_advertise(struct via_nic_info *info, const struct via_address *address);
bool host_has_address(const struct via_nic_info *info, const struct via_address *gid);
/* Whether it is the link-local address that stands in where an interface has none. */
bool host_made_up(uint64_t host_id, const struct via_address *address);
/* Of the call that has just failed: its error if that is a shortage, and otherwise 0. */
int host_shortage(void);
