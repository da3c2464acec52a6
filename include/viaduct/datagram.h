/* Datagrams and multicast.
 * viaduct.h includes this, and its conventions apply. docs/api-datagrams.md is the reference. */
#ifndef VIADUCT_API_DATAGRAM_H
#define VIADUCT_API_DATAGRAM_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The header is the IP header that RoCE v2 would show: IPv6's, or 20 zeroes and IPv4's. */
enum { VIA_DATAGRAM_HEADER = 40, VIA_GROUP_NUMBER = 0xffffff };

enum { VIA_FLOW_LABEL_BITS = 20, VIA_DEFAULT_HOP_LIMIT = 64 };

enum via_header_kind {
    VIA_KIND_IP,
    VIA_KIND_GRH,      /* InfiniBand's global route header, which RoCE v1 has too */
    VIA_KIND_NONE,     /* the receive starts with zeroes, and its completion lacks VIA_HEADER */
    VIA_KIND_NUMBERED, /* the same, and its `source_lid` has the source's number, as a reliable datagram's does */
};

/* In place of a bare destination: how a datagram leaves, and what its receiver is shown. */
struct via_path {
    struct via_address destination;
    uint32_t flow_label;
    uint16_t source_lid;
    uint8_t traffic_class, hop_limit;
    uint8_t service_level; /* 4 bits */
    uint8_t gid_index;     /* of its source address, in the table of the queue pair's device */
    uint8_t header_kind;
};

/* Either address may be NULL. -EINVAL if `header` is not one. */
int via_datagram_addresses(const void *header, struct via_address *source, struct via_address *destination);
/* A datagram to a multicast address and VIA_GROUP_NUMBER reaches the queue pairs on this host that have joined it.
 * Joining twice is joining once. A member cannot be destroyed: -EBUSY. */
int via_qp_join(struct via_qp *qp, const struct via_address *group);
int via_qp_leave(struct via_qp *qp, const struct via_address *group);

/* ---- Numbered addresses: EFA's address handles ---- */

/* Is added to a completion's `source_lid` if the receiver's domain has not added that address. */
enum { VIA_SOURCE_UNKNOWN = 0x8000 };

/* Returns the address's number, which is the same in all of a NIC's domains, and never changes. Each call needs a
 * removal of its own. -ENOMEM once the NIC has numbered 32767 addresses. */
int via_domain_add_address(struct via_domain *domain, const struct via_address *address);
/* -EINVAL if the domain has not added it. */
int via_domain_remove_address(struct via_domain *domain, uint32_t number);
/* -ENOENT if no address has that number. */
int via_nic_find_address(struct via_nic *nic, uint32_t number, struct via_address *address);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
