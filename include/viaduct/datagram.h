/* Unreliable messages, datagrams and multicast.
 *
 * viaduct.h includes this header, and its conventions apply. */
#ifndef VIADUCT_API_DATAGRAM_H
#define VIADUCT_API_DATAGRAM_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Unreliable messages ----
 *
 * On VIA_QP_UNRELIABLE and VIA_QP_DATAGRAM, a request completes once it has left the host. Messages between two queue
 * pairs arrive whole and in order, or are dropped, and the sender is not told. A write that is cut off may leave part
 * of its bytes.
 *
 *  - A message is dropped if its target is absent, not yet receiving, in error or of another type, or if a key, range
 *    or right is wrong.
 *  - A receive that is too short, or has a bad piece, fails, and so does its queue pair.
 *  - A message is dropped if no receive has been posted since the last drop, or ever.
 *  - If the receives have only just run out, a message waits for another, so a receiver that replaces them promptly
 *    loses none of a burst. It waits for 200 ms at most, and much less if the receiver is polling for more completions,
 *    or keeps running out. Only later messages to the same queue pair wait with it, and their senders are asked to
 *    pause. A queue pair keeps up to 16 MiB of them, and a NIC 64 MiB.
 *  - The sender drops a message if the peer's NIC has taken nothing for half a second, say because it is stopped. */

/* ---- Datagrams ----
 *
 * A VIA_QP_DATAGRAM is not connected. With via_qp_modify(), set its `qkey`, and move it to VIA_QP_RECEIVING and then to
 * VIA_QP_READY. Each send names a `destination`, a queue pair in `remote_number`, and that one's qkey in `remote_key`.
 * A datagram to an address that the NIC cannot reach is dropped. The first one to each NIC waits until the two are in
 * touch, and still leaves if the queue pair or the process ends meanwhile.
 *
 * Every receive starts with VIA_DATAGRAM_HEADER bytes, which count in its `length`. They hold the IP header that RoCE
 * v2 would show: IPv6's, or 20 zeroes and then IPv4's. To answer a datagram, use the header's source address and the
 * completion's `source_number`. */

/* The size of the header that starts each receive, and the `remote_number` of a send to a multicast group. */
enum { VIA_DATAGRAM_HEADER = 40, VIA_GROUP_NUMBER = 0xffffff };

/* The width of a flow label, and the hop limit of a datagram that has no path. */
enum { VIA_FLOW_LABEL_BITS = 20, VIA_DEFAULT_HOP_LIMIT = 64 };

/* The header that a datagram's receiver is shown. */
enum via_header_kind {
    VIA_KIND_IP,       /* IPv6's or IPv4's. The completion has VIA_HEADER, and for IPv4 also VIA_HEADER_IPV4. */
    VIA_KIND_GRH,      /* InfiniBand's global route header, which RoCE v1 has too. The completion has VIA_HEADER_GRH. */
    VIA_KIND_NONE,     /* The receive starts with 40 zeroes, and its completion lacks VIA_HEADER. */
    VIA_KIND_NUMBERED, /* The same, and `source_lid` is the number of the sender's address. */
};

/* How a datagram leaves, and what its receiver is shown. A send with the flag VIA_HEADER has this in place of a bare
 * destination. */
struct via_path {
    struct via_address destination;   /* The address to send to. The header shows it as it is given. */
    uint32_t flow_label;              /* It goes into the header, unless that is IPv4's. */
    uint16_t source_lid;              /* It goes into the receiver's completion. */
    uint8_t traffic_class, hop_limit; /* They go into the header. */
    uint8_t service_level;            /* Its 4 bits go into the receiver's completion. */
    uint8_t gid_index;                /* The place of the source address among the `gids` of the queue pair's device. */
    uint8_t header_kind;              /* An enum via_header_kind. */
};

/* Reads the addresses from the header that starts a datagram's receive. `source` or `destination` may be NULL. Fails
 * with -EINVAL if the bytes are not such a header. */
int via_datagram_addresses(const void *header, struct via_address *source, struct via_address *destination);

/* ---- Multicast ----
 *
 * A datagram to a multicast address and VIA_GROUP_NUMBER reaches each queue pair that has joined that group, the sender
 * included. With a key, it also reaches other hosts on the same link, and a NIC's first datagram to each group waits
 * briefly for their answers. */

/* Makes a datagram queue pair a member of a multicast group. Joining twice is the same as joining once. A NIC's first
 * join takes a few milliseconds, until every sender on this host knows. A member cannot be destroyed. Fails with
 * -EINVAL for another type of queue pair, or an address that is not a multicast one. */
int via_qp_join(struct via_qp *qp, const struct via_address *group);

/* Takes a queue pair out of a multicast group. Fails with -EINVAL if it is not a member. */
int via_qp_leave(struct via_qp *qp, const struct via_address *group);

/* ---- Reliable datagrams ----
 *
 * Viaduct's EFA is built on VIA_QP_RELIABLE_DATAGRAM, which needs a NIC that was opened with VIA_CARD_EFA. Each request
 * names a `destination` or a `path`, a queue pair in `remote_number`, and that one's `qkey`. It is executed once, and
 * completes when the peer has answered. Requests arrive and complete in any order. A failure affects only its own
 * request, and leaves both queue pairs usable.
 *
 * A receive has no header. Instead, its completion's `source_lid` is the number of the sender's address, as with an
 * EFA's address handles. An address has one number in all of a NIC's domains, and the number never changes. */

/* This is added to a completion's `source_lid` if the receiver's domain has not added the sender's address. */
enum { VIA_SOURCE_UNKNOWN = 0x8000 };

/* Adds an address to those that a domain knows, and returns its number. Each call needs a removal of its own. Fails
 * with -ENOMEM once the NIC has numbered 32,767 addresses. */
int via_domain_add_address(struct via_domain *domain, const struct via_address *address);

/* Undoes one call of via_domain_add_address(). Fails with -EINVAL if the domain has not added that number. */
int via_domain_remove_address(struct via_domain *domain, uint32_t number);

/* Gives the address that has a number. Fails with -ENOENT if none has it. */
int via_nic_find_address(struct via_nic *nic, uint32_t number, struct via_address *address);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
