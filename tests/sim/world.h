/* Real cores and real network links, without threads, on the simulated network. The same seed gives the same run. */
#pragma once

#include "link/net/net.h"
#include "network.h"
#include "viaduct.h"

enum { WORLD_BASE_PORT = 20000 };

/* The program on one host. */
struct node {
    struct world *world;
    struct host *host;
    unsigned index;
    struct net_config config; /* change it before node_open() */
    bool is_efa, has_roce;    /* the same */
    struct via_nic *nic;      /* NULL while it is not running */
    struct link lonely;
    struct via_domain *domain;
    uint64_t wake_ns;
    uint64_t stopped_until_ns;
    LIST_HEAD(, actor) actors;
};

/* A part of a program. It acts whenever its node wakes, and returns whether it did anything. */
struct actor {
    LIST_ENTRY(actor) entry;
    bool (*act)(struct actor *actor);
};

struct world {
    uint64_t seed;
    uint64_t sloth_ns; /* nodes wake up to this late */
    struct node nodes[HOSTS_MAX];
    struct network network;
};

/* One at a time. Its nodes are yet to be opened. */
struct world *world_create(uint64_t seed, unsigned node_count);
void world_destroy(struct world *world);
/* Runs for `duration_ns`, or until done(context) if `done` is given. Returns whether it was. */
bool world_run(struct world *world, uint64_t duration_ns, bool (*done)(void *context), void *context);

/* For main(): runs `count` seeds, or those of the arguments FIRST_SEED COUNT. */
int world_run_seeds(void (*run)(uint64_t seed), uint64_t count, int argc, char **argv);

static inline uint64_t world_now_ns(const struct world *world)
{
    return world->network.now_ns;
}

void node_open(struct node *node);
/* With `killed`, the node's peers hear nothing of it. */
void node_close(struct node *node, bool killed);
/* Call after using the node's NIC from outside an actor. */
void node_wake(struct node *node, uint64_t time_ns);
struct link *node_link(const struct node *node);
/* The node's only peer that is reachable. */
struct via_peer_info node_peer(struct node *node);

/* lonely.c: the link within a host that has no other NIC. */
struct link *lonely_link(struct link *link, uint16_t slot);

/* roce_socket.c */
struct roce_socket *roce_socket_on(struct node *node);

/* trace.c: a tap for the network. */
void world_trace(void *context, const struct host *from, const struct carrier_path *path, const uint8_t *bytes,
                 size_t length, size_t datagram_bytes);

/* Ends the program, with the seed and the time, unless `condition` holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : world_fail(__FILE__, __LINE__, #condition))
_Noreturn void world_fail(const char *file, int line, const char *condition);
