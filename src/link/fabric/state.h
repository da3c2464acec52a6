/* The fabric carrier's private state, and what its files offer each other. */
#ifndef VIADUCT_FABRIC_STATE_H
#define VIADUCT_FABRIC_STATE_H

#include <sys/queue.h>

#include "endpoint.h"

enum {
    FABRIC_BATCH = 16,         /* posts to a doorbell, and completions to a read */
    FABRIC_DATAGRAMS_MAX = 14, /* in a message */
    FABRIC_PIECES_MAX = 4,
    FABRIC_ADDRESS_MAX = 128,
};

/* A struct fabric_card's bytes. Here and in a label, integers are little-endian. */
struct card {
    uint64_t token;         /* random, and new with each endpoint: messages without it are not for us */
    uint32_t message_bytes; /* the longest that it takes, without the prefix */
    uint32_t address_bytes;
    /* Endpoints can talk only if all of this is the same. */
    struct dialect {
        uint32_t protocol, protocol_version;
        char provider[FABRIC_CARD_BYTES - FABRIC_ADDRESS_MAX - 24];
    } dialect;
    uint8_t address[FABRIC_ADDRESS_MAX];
};

/* A message is the provider's prefix, this, each datagram's start padded to a multiple of 8, and then their tails. */
struct label {
    uint64_t token; /* the receiver's */
    struct entry {
        uint16_t length, tail_length;
    } entries[FABRIC_DATAGRAMS_MAX]; /* then zeroes */
};

/* The room for one message. */
struct buffer {
    struct fi_context2 context; /* first, so that a completion leads back here; the provider's while posted */
    STAILQ_ENTRY(buffer) entry;
    struct route *route;                    /* NULL in a buffer for receiving */
    struct iovec pieces[FABRIC_PIECES_MAX]; /* our own memory, and then runs of tails in the loan */
    uint32_t piece_count, datagram_count;
    size_t tail_bytes;
    struct fabric_loan *loan;
};
STAILQ_HEAD(buffers, buffer);

/* It outlives its users until the endpoint is reopened, since providers differ in what they keep of a removed address.
 */
struct route {
    struct fabric_route base;
    LIST_ENTRY(route) entry, waiting_entry;
    struct card card;
    fi_addr_t address; /* FI_ADDR_NOTAVAIL if the endpoint has refused it */
    uint32_t users;
    uint32_t held;          /* buffers, queued or posted */
    struct buffers queued;  /* not yet taken by the provider */
    struct buffer *open;    /* the last of those, while it has room for another datagram */
    uint32_t message_bytes; /* the longest that both ends take */
    bool waiting;           /* is listed as having buffers queued */
};

struct transport {
    struct fabric base; /* its fd is an epoll set */
    struct fi_info *list, *info;
    struct endpoint endpoint;
    struct card card;

    uint8_t *memory;
    size_t memory_bytes, prefix_bytes;
    size_t piece_limit;     /* 1 if only our own memory can be sent */
    struct buffer *buffers; /* those for receiving come first */
    uint32_t receive_count, send_count, free_count;
    struct buffers free;     /* for sending; the latest to be used first, as it is in the cache */
    struct buffers unposted; /* for receiving */

    LIST_HEAD(, route) routes;
    LIST_HEAD(, route) waiting;
    uint32_t used_routes;
    uint32_t orphans; /* buffers that routes without users hold */

    bool armed;   /* the wait descriptor will signal whatever happens next */
    bool stirred; /* a message has come or gone since rest() */
    uint64_t stirred_ns;
    struct fabric_arrival arrivals[FABRIC_BATCH * FABRIC_DATAGRAMS_MAX];
};

static inline size_t clamp(size_t value, size_t low, size_t high)
{
    return value < low ? low : value > high ? high : value;
}

static inline struct transport *transport_of(struct fabric *fabric)
{
    return (struct transport *)fabric;
}

static inline struct route *route_of(struct fabric_route *route)
{
    return (struct route *)route;
}

/* routes.c */
int routes_open(struct fabric *fabric, const struct fabric_card *bytes, struct fabric_route **result);
void routes_close(struct fabric *fabric, struct fabric_route *base);
/* After the endpoint was closed: forgets the routes without users, and all that the others had under way. */
void routes_reset(struct transport *transport);
void routes_insert_all(struct transport *transport);

/* messages.c */
uint8_t *messages_claim(struct fabric *fabric, struct fabric_route *base);
void messages_queue(struct fabric *fabric, struct fabric_route *base, size_t length, const struct fabric_tail *tail);
void messages_flush(struct fabric *fabric, struct fabric_route *base);
void messages_drop_queued(struct transport *transport, struct route *route);
/* Takes back every buffer, after the endpoint was closed. */
void messages_reset(struct transport *transport);
void messages_post_receives(struct transport *transport);
size_t messages_receive(struct fabric *fabric, struct fabric_arrival **arrivals);

#endif
