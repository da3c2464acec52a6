/* footprint idle|quiet|busy|qp|alone|crowd|page|large SECONDS CPU CPU
 * What connections cost a process, the hub: CPU while idle, memory for each peer and each queue pair, and the time of a
 * poll beside idle ones. Also the time of a registration.
 * Memory is the growth of the hub's private pages and page tables, plus all of every shared page that the hub or a
 * peer has touched: no share of a ring is put down to the peer. The kernel's sockets are not counted. */
#include "common.h"

#include <viaduct.h>

#include <err.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SNAPSHOT_US = 1200000 }; /* until the status snapshot has every queue pair */
enum { QUIET_PEERS = 32, QPS = 4096, SMALL_BYTES = 64, SMALL_ECHOES = 2048, LARGE_ECHOES = 64 };
enum { CROWD_PEERS = 200, CROWD_QPS = 10000, PEERS_MAX = 1 + CROWD_PEERS, STEPS_PER_CLOCK = 256 };
enum { SETTLE_US = 500000, IDLE_MS = 1000, TIMEOUT_MS = 10000 };

static struct peer {
    struct via_blob hubs_qp, own_qp;
    struct via_piece hubs_source, own_source;
    atomic_bool listening, invited;
} * peers; /* shared */

static pid_t pids[PEERS_MAX];
static struct via_qp *qps[PEERS_MAX];
static size_t peer_count;
static double seconds;
static int peers_cpu;

static struct via_domain *domain;
static struct via_cq *cq;
static struct via_piece source, target;

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", via_last_error());
    return result;
}

static struct via_piece make_buffer(void)
{
    void *memory = allocate_touched(MIB);
    struct via_region *region;
    check(via_region_register(domain, memory, MIB, VIA_ACCESS_ALL, &region));
    return (struct via_piece){memory, MIB, via_region_key(region)};
}

static void open_nic(void)
{
    struct via_nic *nic;
    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, &(struct via_cq_options){.depth = 4}, &cq));
    source = make_buffer();
    target = make_buffer();
}

/* With the least queues that there can be, which are counted too. */
static struct via_qp *make_qp(struct via_blob *blob)
{
    struct via_qp *qp;
    struct via_qp_options options = {
        .send_cq = cq, .send_depth = 1, .receive_depth = 1, .access = VIA_ACCESS_REMOTE_READ};
    check(via_qp_create(domain, &options, &qp));
    check(via_qp_export(qp, blob));
    return qp;
}

static void post_receive(struct via_qp *qp)
{
    check(via_qp_receive(qp, &(struct via_receive){.pieces = &target, .piece_count = 1}, 1));
}

static void post_send(struct via_qp *qp, uint32_t length)
{
    source.length = length;
    check(via_qp_post(qp, &(struct via_request){.op = VIA_OP_SEND, .pieces = &source, .piece_count = 1}, 1));
}

/* Returns the length received, if one of the completions is a receive's. */
static uint32_t await_completions(int count, int timeout_ms)
{
    uint32_t length = 0;
    for (struct via_completion completion; count > 0; count--) {
        check(via_cq_wait(cq, &completion, 1, timeout_ms));
        if (completion.status != VIA_STATUS_SUCCESS)
            errx(EXIT_FAILURE, "%s", via_status_text(completion.status));
        if (completion.op == VIA_OP_RECEIVE)
            length = completion.length;
    }
    return length;
}

/* Large echoes read as well, since the answers to reads travel apart from requests. */
static void read_if_large(struct via_qp *qp, uint32_t length, const struct via_piece *remote)
{
    if (length <= SMALL_BYTES)
        return;
    struct via_request request = {.op = VIA_OP_READ,
                                  .pieces = &target,
                                  .piece_count = 1,
                                  .remote_address = (uintptr_t)remote->address,
                                  .remote_key = remote->key};
    check(via_qp_post(qp, &request, 1));
    await_completions(1, TIMEOUT_MS);
}

static void await_flag(const atomic_bool *flag)
{
    while (!*flag)
        usleep(10000);
}

static void be_peer(void)
{
    struct peer *self = &peers[peer_count];
    pin(peers_cpu);
    open_nic();
    struct via_qp *qp = make_qp(&self->own_qp);
    self->own_source = source;
    post_receive(qp);
    self->listening = true;
    await_flag(&self->invited);
    check(via_qp_import(qp, &self->hubs_qp));
    for (uint32_t length = await_completions(1, VIA_FOREVER);; length = await_completions(2, VIA_FOREVER)) {
        read_if_large(qp, length, &self->hubs_source);
        post_receive(qp);
        post_send(qp, length);
    }
}

static void start(size_t count)
{
    peers = allocate_shared(PEERS_MAX * sizeof *peers);
    for (; peer_count < count; peer_count++)
        pids[peer_count] = child_start(be_peer);
    for (size_t i = 0; i < count; i++)
        await_flag(&peers[i].listening);
    open_nic();
}

static void connect_peers(void)
{
    for (size_t i = 0; i < peer_count; i++) {
        qps[i] = make_qp(&peers[i].hubs_qp);
        peers[i].hubs_source = source;
        check(via_qp_import(qps[i], &peers[i].own_qp));
        peers[i].invited = true;
    }
}

static void echo(size_t peer, uint32_t length, int times)
{
    struct via_qp *qp = qps[peer];
    for (int i = 0; i < times; i++) {
        read_if_large(qp, length, &peers[peer].own_source);
        post_receive(qp);
        post_send(qp, length);
        await_completions(2, TIMEOUT_MS);
    }
}

static double read_kib(pid_t pid, const char *file, const char *field)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/%s", pid, file);
    FILE *stream = fopen(text, "re");
    while (stream && fgets(text, sizeof text, stream)) {
        if (strncmp(text, field, strlen(field)) == 0) {
            fclose(stream);
            return strtod(text + strlen(field), NULL);
        }
    }
    errx(EXIT_FAILURE, "/proc/%d/%s has no %s", pid, file, field);
}

/* Pss divides a shared page among those that map it, so the sum over everyone counts it once, whole. */
static double memory_kib(void)
{
    double kib = read_kib(getpid(), "smaps_rollup", "Anonymous:") + read_kib(getpid(), "status", "VmPTE:") +
                 read_kib(getpid(), "smaps_rollup", "Pss_Shmem:");
    for (size_t i = 0; i < peer_count; i++)
        kib += read_kib(pids[i], "smaps_rollup", "Pss_Shmem:");
    return kib;
}

static double cpu_seconds(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
        errx(EXIT_FAILURE, "cannot read the CPU time of process %d", pid);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* Both ends together, each waiting for a completion, soon after traffic. */
static void measure_idle(void)
{
    start(1);
    connect_peers();
    echo(0, MIB, LARGE_ECHOES);
    usleep(SETTLE_US);
    double begin = now_seconds();
    double before = cpu_seconds(0) + cpu_seconds(pids[0]);
    if (via_cq_wait(cq, &(struct via_completion){0}, 1, IDLE_MS) != -ETIMEDOUT)
        errx(EXIT_FAILURE, "the idle wait did not time out");
    printf("%%core %g\n", 100 * (cpu_seconds(0) + cpu_seconds(pids[0]) - before) / (now_seconds() - begin));
}

/* After enough small messages to have touched all of a ring. */
static void measure_quiet(void)
{
    start(QUIET_PEERS);
    double before = memory_kib();
    connect_peers();
    for (size_t i = 0; i < peer_count; i++)
        echo(i, SMALL_BYTES, SMALL_ECHOES);
    usleep(SETTLE_US);
    printf("KiB %g\n", (memory_kib() - before) / QUIET_PEERS);
}

/* The peak under sends and reads of 1 MiB both ways. A single peer, so that no bounded pool is divided among many. */
static void measure_busy(void)
{
    start(1);
    double before = memory_kib();
    double peak = before;
    connect_peers();
    echo(0, SMALL_BYTES, SMALL_ECHOES);
    for (int i = 0; i < LARGE_ECHOES; i++) {
        echo(0, MIB, 8);
        double kib = memory_kib();
        peak = kib > peak ? kib : peak;
    }
    printf("KiB %g\n", peak - before);
}

/* Connected to each other, and used once. */
static void make_own_qps(int count)
{
    for (int i = 0; i < count / 2; i++) {
        struct via_blob blobs[2];
        struct via_qp *pair[2] = {make_qp(&blobs[0]), make_qp(&blobs[1])};
        check(via_qp_import(pair[0], &blobs[1]));
        check(via_qp_import(pair[1], &blobs[0]));
        post_receive(pair[1]);
        post_send(pair[0], SMALL_BYTES);
        await_completions(2, TIMEOUT_MS);
    }
}

static void measure_qp(void)
{
    start(0);
    double before = memory_kib();
    make_own_qps(QPS);
    usleep(SNAPSHOT_US);
    printf("KiB %g\n", (memory_kib() - before) / QPS);
}

static double mean_seconds(void (*step)(void), double duration)
{
    double begin = now_seconds(), steps = 0;
    do {
        for (int i = 0; i < STEPS_PER_CLOCK; i++)
            step();
        steps += STEPS_PER_CLOCK;
    } while (now_seconds() - begin < duration);
    return (now_seconds() - begin) / steps;
}

static double warm_mean_seconds(void (*step)(void))
{
    mean_seconds(step, seconds / 10);
    return mean_seconds(step, seconds);
}

static void poll_in_vain(void)
{
    if (check(via_cq_poll(cq, &(struct via_completion){0}, 1)))
        errx(EXIT_FAILURE, "a completion came from nowhere");
}

static void echo_first_peer(void)
{
    echo(0, SMALL_BYTES, 1);
}

/* Everything idle has been used, and completes to the queue that is polled. */
static void measure_polling(size_t idle_peers, int idle_qps)
{
    start(1 + idle_peers);
    connect_peers();
    make_own_qps(idle_qps);
    for (size_t i = 0; i < peer_count; i++)
        echo(i, SMALL_BYTES, 1);
    printf("mean_us %g\n", 1e6 * warm_mean_seconds(echo_first_peer) / 2);
    printf("ns %g\n", 1e9 * warm_mean_seconds(poll_in_vain));
}

static void measure_alone(void)
{
    measure_polling(0, 0);
}

static void measure_crowd(void)
{
    measure_polling(CROWD_PEERS, CROWD_QPS);
}

static void register_source(void)
{
    struct via_region *region;
    check(via_region_register(domain, source.address, source.length, VIA_ACCESS_ALL, &region));
    check(via_region_deregister(region));
}

static void measure_registration(uint32_t length)
{
    start(1);
    connect_peers();
    echo(0, MIB, 1);
    source = (struct via_piece){.address = allocate_touched(length), .length = length};
    printf("mean_us %g\n", 1e6 * warm_mean_seconds(register_source));
}

static void measure_page(void)
{
    measure_registration((uint32_t)getpagesize());
}

static void measure_large(void)
{
    measure_registration(256 * MIB);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*measure)(void);
    } costs[] = {{"idle", measure_idle},   {"quiet", measure_quiet}, {"busy", measure_busy}, {"qp", measure_qp},
                 {"alone", measure_alone}, {"crowd", measure_crowd}, {"page", measure_page}, {"large", measure_large}};
    for (size_t i = 0; argc == 5 && i < sizeof costs / sizeof *costs; i++) {
        if (strcmp(argv[1], costs[i].name) != 0)
            continue;
        seconds = parse_number(argv[2]);
        peers_cpu = (int)parse_number(argv[4]);
        pin((int)parse_number(argv[3]));
        costs[i].measure();
        while (peer_count > 0)
            child_stop(pids[--peer_count]);
        return EXIT_SUCCESS;
    }
    errx(EXIT_FAILURE, "usage: footprint idle|quiet|busy|qp|alone|crowd|page|large SECONDS CPU CPU");
}
