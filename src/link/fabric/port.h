/* The fabric carrier's private state, and what its files offer each other. */
#pragma once

#include <sys/queue.h>

#include "base/range.h"
#include "endpoint.h"

enum {
    FABRIC_BATCH = 16,         /* posts to a doorbell, and completions to a read */
    FABRIC_DATAGRAMS_MAX = 14, /* in a message */
    FABRIC_IOV_MAX = 4,
    FABRIC_NAME_MAX = 128, /* an endpoint's name, from fi_getname() */
};

/* A struct fabric_address's bytes. Here and in a message's header, integers are little-endian. */
struct endpoint_address {
    uint64_t token;         /* random, and new with each endpoint: messages without it are not for us */
    uint32_t message_bytes; /* the longest that it takes, without the prefix */
    uint32_t name_bytes;
    /* Endpoints can talk only if all of this is the same. */
    struct provider_id {
        uint32_t protocol, protocol_version;
        char provider[FABRIC_ADDRESS_BYTES - FABRIC_NAME_MAX - 24];
    } provider_id;
    uint8_t name[FABRIC_NAME_MAX];
};

/* A message is the provider's prefix, this, each datagram's start padded to a multiple of 8, and then their tails. */
struct message_header {
    uint64_t token; /* the receiver's */
    struct datagram_lengths {
        uint16_t length, tail_length;
    } entries[FABRIC_DATAGRAMS_MAX]; /* then zeroes */
};

/* The room for one message. */
struct message_buffer {
    struct fi_context2 context; /* first, so that a completion leads back here; the provider's while posted */
    STAILQ_ENTRY(message_buffer) entry;
    struct peer_route *route;         /* NULL in a buffer for receiving */
    struct iovec iov[FABRIC_IOV_MAX]; /* our own memory, and then runs of tails in `shared` */
    uint32_t iov_count, datagram_count;
    size_t tail_bytes;
    struct fabric_shared_buffer *shared;
};
STAILQ_HEAD(buffers, message_buffer);

/* A route outlives its users until the endpoint is reopened, since providers differ in what they keep of an address
 * that was removed. */
struct peer_route {
    struct fabric_route base;
    LIST_ENTRY(peer_route) entry, waiting_entry;
    struct endpoint_address address;
    fi_addr_t fi_addr; /* FI_ADDR_NOTAVAIL if the endpoint has refused it */
    uint32_t users;
    uint32_t held;               /* buffers, queued or posted */
    struct buffers queued;       /* not yet taken by the provider */
    struct message_buffer *open; /* the last of those, while it has room for another datagram */
    uint32_t message_bytes;      /* the longest that both ends take */
    bool waiting;                /* is listed as having buffers queued */
};

struct fabric_port {
    struct fabric base; /* its fd is an epoll set */
    struct fi_info *list, *info;
    struct endpoint endpoint;
    struct endpoint_address address;

    uint8_t *memory;
    size_t memory_bytes, prefix_bytes;
    size_t iov_limit;               /* 1 if only our own memory can be sent */
    struct message_buffer *buffers; /* those for receiving come first */
    uint32_t receive_count, send_count, free_count;
    struct buffers free;     /* for sending; the latest to be used first, as it is in the cache */
    struct buffers unposted; /* for receiving */

    LIST_HEAD(, peer_route) routes;
    LIST_HEAD(, peer_route) waiting;
    uint32_t used_routes;
    uint32_t orphans; /* buffers that routes without users hold */

    bool armed;      /* the wait descriptor will signal whatever happens next */
    bool was_active; /* a message has come or gone since prepare_wait() */
    uint64_t active_ns;
    struct fabric_arrival arrivals[FABRIC_BATCH * FABRIC_DATAGRAMS_MAX];
};

static inline size_t clamp(size_t value, size_t low, size_t high)
{
    return value < low ? low : value > high ? high : value;
}

static inline struct fabric_port *port_of(struct fabric *fabric)
{
    return (struct fabric_port *)fabric;
}

static inline struct peer_route *route_of(struct fabric_route *route)
{
    return (struct peer_route *)route;
}

/* routes.c */
int routes_open(struct fabric *fabric, const struct fabric_address *bytes, struct fabric_route **result);
void routes_close(struct fabric *fabric, struct fabric_route *base);
/* After the endpoint was closed: forgets the routes without users, and all that the others had under way. */
void routes_reset(struct fabric_port *port);
void routes_insert_all(struct fabric_port *port);

/* messages.c */
uint8_t *messages_reserve(struct fabric *fabric, struct fabric_route *base);
void messages_queue(struct fabric *fabric, struct fabric_route *base, size_t length, const struct fabric_tail *tail);
void messages_flush(struct fabric *fabric, struct fabric_route *base);
void messages_drop_queued(struct fabric_port *port, struct peer_route *route);
/* Takes back every buffer, after the endpoint was closed. */
void messages_reset(struct fabric_port *port);
void messages_post_receives(struct fabric_port *port);
size_t messages_receive(struct fabric *fabric, struct fabric_arrival **arrivals);
