/* One UDP socket, and the translation between its messages and the carrier's paths and arrivals. */
#pragma once

#include <netinet/in.h>
#include <stdalign.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/range.h"
#include "link/net/carrier.h"

struct udp_socket {
    int fd;
    sa_family_t family; /* an unconnected one's is AF_INET6, which serves IPv4 too, unless the kernel has no IPv6 */
    bool connected;     /* to one path, the only one that it sends on */
    bool exclusive;     /* connected, and since found empty: what came before that may be anyone's */
    bool is_of_group;   /* bound to a multicast address */
    bool segments;      /* UDP_SEGMENT is worth trying */
    bool has_errors;    /* the error queue may not be empty */
    uint32_t buffer_bytes;
    struct carrier_path path; /* of all that a connected socket receives; asking each time costs latency */
};

union udp_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Room to receive one GSO batch or ICMP error in. */
struct udp_receive_buffer {
    union udp_address address;
    struct iovec iov;
    alignas(struct cmsghdr) uint8_t control[256];
    alignas(64) uint8_t bytes[65536];
};

enum { UDP_MMSG_MAX = 16 };

/* Returns 0 or -errno. */
int udp_socket_open(struct udp_socket *udp, const uint8_t ip[16], uint16_t port);
/* As the carrier's open_group(). */
int udp_socket_join(struct udp_socket *udp, const struct carrier_path *path);
/* Opens a socket that shares `bound`'s port, and takes over its traffic on `path`. */
int udp_socket_connect(struct udp_socket *udp, const struct udp_socket *bound, const struct carrier_path *path);
void udp_socket_close(struct udp_socket *udp);

/* As the carrier's operations. */
int udp_socket_send(struct udp_socket *udp, const struct carrier_path *path, const void *bytes, size_t length,
                    size_t datagram_bytes);
int udp_datagram_limit(const struct carrier_path *path);
/* Fills up to `count` (at most UDP_MMSG_MAX) buffers and arrivals, except for their socket ids, and returns how
 * many. */
size_t udp_socket_receive(struct udp_socket *udp, struct udp_receive_buffer *buffers, struct carrier_arrival *arrivals,
                          size_t count);

/* ---- Shared by the files behind this header ---- */

/* Returns the port. */
uint16_t udp_address_read(const union udp_address *address, uint8_t ip[16]);
/* Returns the length of `address`, or 0 if `family` cannot express `ip`. */
socklen_t udp_address_make(union udp_address *address, sa_family_t family, const uint8_t ip[16], uint16_t port,
                           uint32_t scope);
void udp_ip_from_v4(uint8_t ip[16], const struct in_addr *v4);
bool udp_ip_is_any(const uint8_t ip[16]);
/* The longest datagram for `ip` that fits a packet of `mtu` bytes. */
uint32_t udp_datagram_bytes(const uint8_t ip[16], uint32_t mtu);
