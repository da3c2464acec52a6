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
    VIA_KIND_GRH,  /* InfiniBand's global route header, which RoCE v1 has too */
    VIA_KIND_NONE, /* the receive starts with zeroes, and its completion lacks VIA_HEADER */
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

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
