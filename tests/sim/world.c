#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link/net/ranges.h"
#include "nic/assembly.h"
#include "transport/roce/checksum.h"
#include "transport/roce/roce.h"

/* A node that is never done with one instant, or always due at once, would spin in a real process. */
enum { PASSES_MAX = 100000 };

static struct world *current;

void world_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: seed %" PRIu64 ", at %.6f s: not so: %s (last error: %s)\n", file, line, current->seed,
            (double)(world_now_ns(current) - SECOND) / SECOND, condition, via_last_error());
    abort();
}

static uint64_t simulated_now_ns(struct link_host *host)
{
    (void)host;
    return world_now_ns(current);
}

static void simulated_random(struct link_host *host, void *bytes, size_t length)
{
    (void)host;
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)chance_next(&current->network.chance);
}

static bool has_address(const struct via_nic_info *info, const struct via_address *address)
{
    return !memcmp(address, &info->address, sizeof *address);
}

struct world *world_create(uint64_t seed, unsigned node_count)
{
    struct world *world = current = malloc(sizeof *world);
    const char *reason;

    if (!world)
        abort();
    world->seed = seed;
    world->sloth_ns = US;
    network_init(&world->network, seed, node_count);
    REQUIRE(crypto_load(&reason) == 0);
    for (unsigned i = 0; i < node_count; i++) {
        world->nodes[i] = (struct node){
            .world = world,
            .host = &world->network.hosts[i],
            .index = i,
            .config = {.key = {1}, .slot = (uint16_t)(1 + i), .base_port = WORLD_BASE_PORT},
            .wake_ns = LINK_NEVER,
        };
        world->nodes[i].config.timeout_ns = NET_TIMEOUT_NS;
    }
    return world;
}

void world_destroy(struct world *world)
{
    for (unsigned i = 0; i < world->network.host_count; i++)
        if (world->nodes[i].nic)
            node_close(&world->nodes[i], true);
    network_fini(&world->network);
    free(world);
}

void node_open(struct node *node)
{
    struct via_nic *nic = node->nic =
        nic_create(&(struct link_host){.now_ns = simulated_now_ns, .random = simulated_random});

    REQUIRE(nic);
    network_address(node->index, 0, nic->info.address.bytes);
    nic->has_address = has_address;
    if (node->is_efa)
        nic_become_efa(nic);
    nic->link = lonely_link(&node->lonely, node->config.slot);
    if (node->has_roce)
        REQUIRE(!roce_checksum_load() && !roce_link_open(nic, roce_socket_on(node), &nic->network));
    else
        REQUIRE(!net_link_open(nic->host, network_bind(node->host, (uint16_t)(WORLD_BASE_PORT + node->config.slot)),
                               &node->config, &nic->network));
    REQUIRE(nic_attach_links(nic) == 0);
    REQUIRE(via_domain_create(nic, &node->domain) == 0);
}

void node_close(struct node *node, bool killed)
{
    node->host->mute = killed;
    while (!LIST_EMPTY(&node->actors)) {
        struct actor *actor = LIST_FIRST(&node->actors);
        LIST_REMOVE(actor, entry);
        actor->act = NULL;
    }
    nic_destroy(node->nic);
    node->nic = NULL;
    node->wake_ns = LINK_NEVER;
}

void node_wake(struct node *node, uint64_t time_ns)
{
    struct world *world = node->world;

    if (node->nic && time_ns < node->wake_ns)
        node->wake_ns = least(node->wake_ns, time_ns + chance_below(&world->network.chance, world->sloth_ns));
}

struct link *node_link(const struct node *node)
{
    return node->nic->network;
}

struct via_peer_info node_peer(struct node *node)
{
    struct via_peer_info peers[8];
    struct via_peer_info *reachable = NULL;
    int count = via_nic_peers(node->nic, peers, 8);

    REQUIRE(count <= 8);
    for (int i = 0; i < count; i++) {
        REQUIRE(peers[i].error || !reachable);
        reachable = peers[i].error ? reachable : &peers[i];
    }
    REQUIRE(reachable);
    return *reachable;
}

static bool pass(struct engine *engine)
{
    lock_acquire(&engine->lock);
    bool worked = native_pass(engine->native);
    lock_release(&engine->lock);
    return worked;
}

static void step(struct node *node)
{
    uint64_t now_ns = world_now_ns(node->world);
    uint64_t due_ns = 0;
    struct engine *engine = node->nic->engine;
    struct actor *actor;

    node->wake_ns = LINK_NEVER;
    if (node->stopped_until_ns > now_ns) {
        node_wake(node, node->stopped_until_ns);
        return;
    }
    lock_acquire(&engine->lock);
    node->nic->network->ops->service(node->nic->network);
    lock_release(&engine->lock);
    for (unsigned passes = 0; due_ns <= now_ns; passes++) {
        REQUIRE(passes < PASSES_MAX);
        bool worked = pass(engine);
        LIST_FOREACH(actor, &node->actors, entry)
            worked |= actor->act(actor);
        if (worked || !STAILQ_EMPTY(&node->host->socket))
            continue;
        lock_acquire(&engine->lock);
        due_ns = progress_run_timers(progress_of(engine), now_ns);
        lock_release(&engine->lock);
        /* Timers may have completed something, or made room. */
        worked = pass(engine);
        LIST_FOREACH(actor, &node->actors, entry)
            worked |= actor->act(actor);
        due_ns = worked ? 0 : due_ns;
    }
    if (due_ns != LINK_NEVER)
        node_wake(node, due_ns);
}

bool world_run(struct world *world, uint64_t duration_ns, bool (*done)(void *context), void *context)
{
    struct network *network = &world->network;
    uint64_t end_ns = network->now_ns + duration_ns;

    while (!done || !done(context)) {
        struct node *first = world->nodes;
        for (unsigned i = 1; i < network->host_count; i++)
            first = world->nodes[i].wake_ns < first->wake_ns ? &world->nodes[i] : first;

        uint64_t next_ns = least(first->wake_ns, network_next_ns(network));
        network->now_ns = greatest(network->now_ns, least(next_ns, end_ns));
        if (next_ns > end_ns)
            return false;
        if (first->wake_ns < network_next_ns(network)) {
            step(first);
            continue;
        }
        struct host *host = network_land(network);
        if (host)
            node_wake(&world->nodes[host - network->hosts], network->now_ns);
    }
    return true;
}

int world_run_seeds(void (*run)(uint64_t seed), uint64_t count, int argc, char **argv)
{
    uint64_t first = argc > 2 ? strtoull(argv[1], NULL, 10) : 1;

    count = argc > 2 ? strtoull(argv[2], NULL, 10) : count;
    for (uint64_t seed = first; seed < first + count; seed++)
        run(seed);
    printf("%llu schedules passed\n", (unsigned long long)count);
    return 0;
}
