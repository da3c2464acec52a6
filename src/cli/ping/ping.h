/* viaduct ping: a caller and a listener pass one message back and forth, over an ordinary connection. */
#pragma once

#include <stdbool.h>

#include "viaduct.h"

#define PING_GREETING "viaduct ping 1"

/* The message: how many datagrams the listener's NIC has sent to the caller's, and received from it. Little-endian. */
struct datagram_counts {
    uint64_t sent, received;
};

struct end {
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_cq *cq;
    struct via_qp *qp;
    struct datagram_counts inbox;
    uint32_t inbox_key;
};

/* Datagrams in one direction. */
struct loss {
    uint64_t sent, lost;
};

struct ping_result {
    struct via_peer_info peer;
    uint32_t round_trips;
    double least_us, median_us, most_us;
    struct loss outward, inward;
};

/* end.c. Setting up exits on failure. */
int must(int result);
bool is_ping(const struct via_greeting *greeting);
void end_open(struct end *end);
/* Posts the first receive too. */
void end_create_qp(struct end *end);
void end_expect(struct end *end);
/* Both return NULL, or why the connection is over. */
const char *end_send(struct end *end, struct datagram_counts counts);
const char *end_receive(struct end *end, int timeout_ms);
/* The peer of the queue pair. */
struct via_peer_info end_peer(struct end *end);

/* Each exits on failure. A `count` of 0 stands for as many as are quickly done. */
_Noreturn void ping_listen(uint16_t port);
struct ping_result ping_call(const char *host, uint16_t port, uint32_t count);

/* command.c */
bool is_network(const struct via_peer_info *peer);
uint32_t mtu_of(const struct via_peer_info *peer);
