/* What RoCE asks of UDP: port 4791 of one address, which all of a user's NICs on that address share.
 *
 * Every operation runs under the NIC's lock. None blocks, and none is a cancellation point. */
#pragma once

#include "base/address.h"

enum {
    ROCE_PORT = 4791,
    ROCE_PACKET_BYTES = 4096 + 64, /* no valid packet is longer */
    ROCE_GSO_BYTES = 65000,
    ROCE_GSO_PACKETS = 64,
    ROCE_GSO_BATCHES = 64, /* in one send() */
    /* A packet goes to the NIC whose slot is in the top bits of its queue pair's number, or of its connection's id. */
    ROCE_SLOTS = 64,
    ROCE_ID_SLOT_AT = 26,
};

/* The peer's kernel may join packets that come from one port (UDP_GRO), and then steers them as one. So each of its
 * slots is sent to from a port of its own, called a *source*. The first source is port 4791, whose packets are never
 * joined, and are sent without GSO. */
enum { ROCE_PLAIN_SOURCE };

/* Packets for one queue pair, back to back, as UDP_SEGMENT takes them. All but the last have `packet_bytes`. Over
 * IPv4 their ids count from 0. */
struct roce_gso_batch {
    const struct via_address *destination;
    const uint8_t *bytes;
    uint32_t length, packet_bytes;
    uint8_t traffic_class; /* ECN's two bits are ignored */
};

/* Packets as UDP_GRO gives them, which may be for several queue pairs. */
struct roce_arrival {
    const uint8_t *bytes;
    uint32_t length, packet_bytes;
    struct via_address source;
    uint16_t port, id;     /* UDP's source port, and a guess at IPv4's id */
    uint16_t passed_on_by; /* the slot of the NIC that forwarded it, or 0 */
    uint8_t traffic_class; /* with ECN's two bits */
};

struct roce_socket;

struct roce_socket_ops {
    void (*close)(struct roce_socket *socket);
    /* Returns the port of a source below ROCE_SLOTS, which it opens if need be; or 0. */
    uint16_t (*open_source)(struct roce_socket *socket, unsigned source);
    /* Returns how many GSO batches have left, or why the first could not. That may have cleared `has_gso`. */
    int (*send)(struct roce_socket *socket, unsigned source, const struct roce_gso_batch *batches, size_t count);
    /* Both return how many arrivals there are at *arrivals, until the next call of either. The second is for what makes
     * fds[1] readable: packets that name no NIC, and those that were passed on. */
    size_t (*receive)(struct roce_socket *socket, struct roce_arrival **arrivals);
    size_t (*serve)(struct roce_socket *socket, struct roce_arrival **arrivals);
    /* Claims one of the connection manager's ports. Returns a handle for unlisten(), or -EADDRINUSE. */
    int (*listen)(struct roce_socket *socket, uint16_t port);
    void (*unlisten)(struct roce_socket *socket, int handle);
    /* Gives a packet to the NIC that has claimed that port. -ECONNREFUSED if none has. */
    int (*pass_on)(struct roce_socket *socket, uint16_t port, const struct roce_arrival *arrival);
};

struct roce_socket {
    const struct roce_socket_ops *ops;
    struct via_address address;
    int fds[2];
    uint32_t buffer_bytes;  /* for packets that wait, as the kernel counts them */
    uint32_t interface_mtu; /* when it was opened; 0 if unknown */
    bool has_gso;           /* if not, each GSO batch must be a single packet */
};

enum { ROCE_REASON_BYTES = 200 };

/* `slot` is from 1 to ROCE_SLOTS - 1, and the caller's alone. On -EADDRINUSE, `reason` says who has the port. */
int roce_socket_open(const struct via_address *address, uint32_t interface_index, uint16_t slot,
                     struct roce_socket **socket, char reason[ROCE_REASON_BYTES]);
