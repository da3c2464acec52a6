/* Random schedules of faults. Each is a few nodes and streams, put through phases in which different things go wrong.
 * Unless a node restarts or an outage outlasts the peer timeout, nothing may fail. Afterwards, in any case, everything
 * must complete, and new streams must work.
 *
 *   schedules FIRST_SEED COUNT
 *   schedules SEED              replays one, and prints its faults and datagrams */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "stream.h"

enum { NODES_MAX = 3, STREAMS_MAX = 4, PHASES_MAX = 6, FIRST_LISTEN_PORT = 7000 };

struct schedule {
    struct world *world;
    struct chance chance;
    unsigned node_count, stream_count;
    uint64_t timeout_ns;
    bool bare;   /* so damage would go unnoticed: that is left to UDP's checksum */
    bool doomed; /* streams may fail */
    uint16_t next_port;
    struct stream *streams[STREAMS_MAX];
};

struct totals {
    uint64_t requests, failed_streams, datagrams, fingerprint;
};

static bool tracing;

static double maybe(struct chance *chance, double most)
{
    return chance_of(chance, 0.35) ? most * (double)chance_below(chance, 1001) / 1000 : 0;
}

static uint32_t pick_mtu(struct chance *chance)
{
    static const uint32_t usual[] = {1232, 1452, 1472, 8972};

    return chance_of(chance, 0.8) ? usual[chance_below(chance, 4)] : 1200 + (uint32_t)chance_below(chance, 20000);
}

static struct faults pick_faults(struct schedule *schedule, uint64_t duration_ns)
{
    struct chance *chance = &schedule->chance;
    struct faults faults = {0};

    faults.loss = chance_of(chance, 0.1) ? 0.5 : maybe(chance, 0.5);
    faults.burst = maybe(chance, 0.05);
    faults.duplication = maybe(chance, 0.3);
    faults.corruption = schedule->bare ? 0 : maybe(chance, 0.2);
    faults.reordering = maybe(chance, 0.5);
    faults.marking = maybe(chance, 0.3);
    faults.refusal = chance_of(chance, 0.3) ? maybe(chance, 0.5) : 0;
    faults.holdup_ns = chance_scale(chance, duration_ns);
    faults.delay_ns = chance_of(chance, 0.2) ? chance_scale(chance, schedule->timeout_ns / 100) : 0;
    faults.deaf = chance_of(chance, 0.2) ? (uint32_t)chance_below(chance, 1 << schedule->node_count) : 0;
    if (chance_of(chance, 0.25))
        faults.mtu = chance_of(chance, 0.2) ? 300 + (uint32_t)chance_below(chance, 900) : pick_mtu(chance);
    return faults;
}

static void print_faults(const struct faults *faults, uint64_t duration_ns)
{
    fprintf(stderr,
            "for %.6f s: loss %.2f, bursts %.3f, duplication %.2f, corruption %.2f, reordering %.2f by %.6f s, "
            "marks %.2f, refusals %.2f, delay %.6f s, MTU %u, deaf hosts 0x%x\n",
            (double)duration_ns / SECOND, faults->loss, faults->burst, faults->duplication, faults->corruption,
            faults->reordering, (double)faults->holdup_ns / SECOND, faults->marking, faults->refusal,
            (double)faults->delay_ns / SECOND, faults->mtu, faults->deaf);
}

static void add_stream(struct schedule *schedule)
{
    struct chance *chance = &schedule->chance;
    unsigned from = (unsigned)chance_below(chance, schedule->node_count);
    unsigned to = (from + 1 + (unsigned)chance_below(chance, schedule->node_count - 1)) % schedule->node_count;
    struct stream_options options = {.depth = (uint32_t)chance_scale(chance, 16)};

    options.length = 8 * (uint32_t)chance_scale(chance, 1 << 14);
    options.hesitant = chance_of(chance, 0.2);
    options.requester_dials = chance_of(chance, 0.3);
    options.responder_dials = chance_of(chance, 0.3);
    options.listen_port = chance_of(chance, 0.3) ? schedule->next_port++ : 0;
    schedule->streams[schedule->stream_count++] =
        stream_open(&schedule->world->nodes[from], &schedule->world->nodes[to], &options);
}

static void set_up(struct schedule *schedule, uint64_t seed)
{
    struct chance *chance = &schedule->chance;

    *schedule = (struct schedule){.chance = {~seed}, .next_port = FIRST_LISTEN_PORT};
    schedule->node_count = chance_of(chance, 0.2) ? NODES_MAX : 2;
    schedule->timeout_ns = chance_of(chance, 0.7) ? SECOND : NET_TIMEOUT_NS;
    schedule->bare = chance_of(chance, 0.2);

    struct world *world = schedule->world = world_create(seed, schedule->node_count);
    uint8_t epoch_bits = chance_of(chance, 0.5) ? 7 : 0;
    world->network.tap = tracing ? world_trace : NULL;
    world->sloth_ns = chance_scale(chance, 200 * US);
    world->network.latency_ns = chance_scale(chance, 2 * MS);
    for (struct node *node = world->nodes; node < world->nodes + schedule->node_count; node++) {
        node->config.timeout_ns = schedule->timeout_ns;
        node->config.unprotected = schedule->bare && chance_of(chance, 0.9);
        node->config.epoch_bits = epoch_bits;
        node->config.slot = (uint16_t)chance_scale(chance, 4);
        node->host->route_mtu = pick_mtu(chance);
        node->host->carrier.buffer_bytes = (uint32_t)(64 + chance_scale(chance, 8192)) << 10;
        if (chance_of(chance, 0.2)) {
            node->host->bottleneck.bits_per_second = 100000000 * chance_scale(chance, 100);
            node->host->bottleneck.queue_bytes = 40000 + chance_scale(chance, 1 << 20);
        }
        node_open(node);
    }
}

static void restart(struct schedule *schedule, struct node *node)
{
    schedule->doomed = true;
    node_close(node, chance_of(&schedule->chance, 0.7));
    world_run(schedule->world, 20 * MS + chance_scale(&schedule->chance, 200 * MS), NULL, NULL);
    if (chance_of(&schedule->chance, 0.3))
        node->config.slot++;
    node_open(node);
}

static void run_phase(struct schedule *schedule, uint64_t duration_ns)
{
    struct chance *chance = &schedule->chance;
    struct world *world = schedule->world;
    struct node *victim = &world->nodes[chance_below(chance, schedule->node_count)];

    world->network.faults = pick_faults(schedule, duration_ns);
    if (!schedule->stream_count || (schedule->stream_count < STREAMS_MAX && chance_of(chance, 0.5)))
        add_stream(schedule);
    for (unsigned i = 0; i < schedule->stream_count; i++)
        stream_allow(schedule->streams[i], chance_scale(chance, chance_of(chance, 0.03) ? 500 : 24) - 1);
    if (chance_of(chance, 0.1))
        victim->stopped_until_ns = world_now_ns(world) + duration_ns;
    if (chance_of(chance, 0.1))
        victim->host->route_mtu = pick_mtu(chance);
    if (tracing)
        print_faults(&world->network.faults, duration_ns);
    world_run(world, duration_ns, NULL, NULL);

    if (chance_of(chance, 0.04)) {
        restart(schedule, victim);
    } else if (chance_of(chance, 0.02)) {
        schedule->doomed = true;
        world->network.faults.deaf = 1 + (uint32_t)chance_below(chance, (1U << schedule->node_count) - 1);
        world_run(world, schedule->timeout_ns / 2 + chance_below(chance, schedule->timeout_ns), NULL, NULL);
    }
}

static bool are_done(void *context)
{
    const struct schedule *schedule = context;
    bool done = true;

    for (unsigned i = 0; i < schedule->stream_count; i++)
        done &= stream_is_done(schedule->streams[i]);
    return done;
}

static void finish_streams(struct schedule *schedule, struct totals *totals)
{
    /* A queue pair whose far end is gone retries for 8 seconds. */
    REQUIRE(world_run(schedule->world, schedule->doomed ? 30 * SECOND : 5 * SECOND, are_done, schedule));
    for (; schedule->stream_count; schedule->stream_count--) {
        struct stream *stream = schedule->streams[schedule->stream_count - 1];

        if (stream_has_failed(stream) && !schedule->doomed)
            world_fail(__FILE__, __LINE__, stream->reason);
        totals->requests += stream->succeeded;
        totals->failed_streams += stream_has_failed(stream);
        stream_close(stream);
    }
}

static void run_schedule(uint64_t seed, struct totals *totals)
{
    struct schedule schedule;

    set_up(&schedule, seed);
    struct world *world = schedule.world;
    /* A datagram may be held up for as long again as its phase lasts. */
    uint64_t left_ns = schedule.timeout_ns * 7 / 10;
    for (uint64_t phases = 1 + chance_below(&schedule.chance, PHASES_MAX); phases; phases--) {
        uint64_t duration_ns = chance_scale(&schedule.chance, left_ns / US / 2 + 1) * US;
        left_ns -= duration_ns;
        run_phase(&schedule, duration_ns);
    }
    /* Of all faults, only a smaller MTU may stay. */
    uint32_t mtu = world->network.faults.mtu;
    world->network.faults = (struct faults){.mtu = mtu >= 1200 ? mtu : 0};
    finish_streams(&schedule, totals);

    if (schedule.doomed) {
        /* Time for a node that is about to give a peer up to do so. */
        world_run(world, schedule.timeout_ns / 2, NULL, NULL);
        schedule.doomed = false;
        add_stream(&schedule);
        stream_allow(schedule.streams[0], 8);
        finish_streams(&schedule, totals);
    }
    for (unsigned i = 0; i < schedule.node_count; i++)
        totals->datagrams += world->network.hosts[i].datagrams_sent;
    totals->fingerprint = world->network.fingerprint;
    world_destroy(world);
}

static bool read_number(const char *text, uint64_t *number)
{
    char *end;

    *number = strtoull(text, &end, 10);
    return end != text && !*end;
}

int main(int argc, char **argv)
{
    struct totals totals = {0};
    struct totals again = {0};
    uint64_t first;
    uint64_t count = 1;

    if (argc < 2 || argc > 3 || !read_number(argv[1], &first) || (argc == 3 && !read_number(argv[2], &count)) ||
        !count) {
        fputs("usage: schedules FIRST_SEED COUNT | schedules SEED\n", stderr);
        return 2;
    }
    tracing = argc == 2;
    for (uint64_t seed = first; seed - first < count; seed++)
        run_schedule(seed, &totals);
    tracing = false;
    run_schedule(first + count - 1, &again);
    if (again.fingerprint != totals.fingerprint) {
        fputs("the last seed, run again, did not replay the same schedule\n", stderr);
        return 1;
    }
    printf("%" PRIu64 " schedules passed: %" PRIu64 " requests in %" PRIu64 " datagrams; %" PRIu64
           " streams failed, as they were allowed to\n",
           count, totals.requests, totals.datagrams, totals.failed_streams);
    return 0;
}
