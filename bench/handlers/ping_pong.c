/* Two processes trade a checked 8-byte value, and we print half of the mean round trip. The same step() answers each
 * message, whether a polling loop calls it or a handler does.
 *
 *   ping-pong polling|handler|sync|idle SECONDS CPU CPU
 *
 * With `sync` the value is a sync event that the peer sets. `idle` is the processor time used after a `handler` run. */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#include <viaduct/handler.h>

#include "common.h"

enum { WARM_UP = 20000, TRIPS_PER_CLOCK = 256, RECEIVES = 16, SIGNAL_EVERY = 64, SETTLE_US = 50000 };

static bool by_polling, by_sync, is_first;
static double seconds, began, ended;
static int cpus[2], sockets[2];
static struct via_cq *sends, *receives;
static struct via_qp *qp;
static struct via_sync *ball, *over;
static struct via_remote_sync other_ball;
static uint64_t incoming, received;
static struct via_piece piece;

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", via_last_error());
    return result;
}

static bool poll_one(struct via_cq *cq)
{
    struct via_completion done;
    if (!check(via_cq_poll(cq, &done, 1)))
        return false;
    if (done.status)
        errx(EXIT_FAILURE, "%s", via_status_text(done.status));
    return true;
}

static void post_receive(void)
{
    check(via_qp_receive(qp, &(struct via_receive){.pieces = &piece, .piece_count = 1}, 1));
}

/* A signalled request is reaped when the next is posted, by when it has long completed. */
static void send_value(uint64_t value)
{
    unsigned flags = value % SIGNAL_EVERY ? VIA_UNSIGNALLED : 0;
    struct via_piece out = {&value, sizeof value, 0};

    if (by_sync)
        check(via_sync_post(
            qp, &(struct via_sync_request){.op = VIA_SYNC_SET, .flags = flags, .remote = other_ball, .value = value}));
    else
        check(via_qp_post(qp, &(struct via_request){.flags = flags | VIA_INLINE, .pieces = &out, .piece_count = 1}, 1));
    while (!flags && value > SIGNAL_EVERY && !poll_one(sends))
        continue;
}

/* Returns false once the time is up. */
static bool step(void)
{
    if (incoming != ++received)
        errx(EXIT_FAILURE, "a wrong value arrived");
    if (is_first && received == WARM_UP)
        began = now_seconds();
    if (is_first && received > WARM_UP && received % TRIPS_PER_CLOCK == 0 && (ended = now_seconds()) > began + seconds)
        return false;
    send_value(received + is_first);
    if (!by_sync)
        post_receive();
    return true;
}

static enum via_next handle(struct via_handler *self, void *argument)
{
    (void)argument;
    if (by_sync)
        check(via_sync_get(ball, &incoming));
    else if (!poll_one(receives))
        return VIA_NEXT_WAIT;
    if (!step())
        check(via_sync_set(over, 1));
    else if (by_sync)
        check(via_handler_await(self, ball, received + 1, VIA_ALL_BITS));
    return VIA_NEXT_WAIT;
}

static void swap(struct via_blob *blob)
{
    must(write(sockets[is_first], blob, sizeof *blob), "write");
    must(read(sockets[is_first], blob, sizeof *blob), "read");
}

static void play(void)
{
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_region *region;
    struct via_blob blob;

    pin(cpus[!is_first]);
    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, NULL, &sends));
    check(via_cq_create(nic, NULL, &receives));
    check(via_qp_create(
        domain, &(struct via_qp_options){.send_cq = sends, .receive_cq = receives, .access = VIA_ACCESS_REMOTE_WRITE},
        &qp));
    check(via_region_register(domain, &incoming, sizeof incoming, VIA_ACCESS_LOCAL_WRITE, &region));
    piece = (struct via_piece){&incoming, sizeof incoming, via_region_key(region)};
    for (int i = 0; i < RECEIVES; i++)
        post_receive();
    check(via_qp_export(qp, &blob));
    swap(&blob);
    check(via_qp_import(qp, &blob));
    check(via_sync_create(domain, &over));
    check(via_sync_create(domain, &ball));
    check(via_sync_export(ball, VIA_ACCESS_REMOTE_WRITE, &blob));
    swap(&blob);
    check(via_sync_import(&blob, &other_ball));

    if (is_first)
        send_value(1);
    if (by_polling) {
        while (!poll_one(receives) || step())
            continue;
        return;
    }

    struct via_runner *runner;
    struct via_handler *handler;
    check(
        via_runner_create(nic, &(struct via_runner_options){.pinned = 1, .core = (uint32_t)cpus[!is_first]}, &runner));
    check(via_handler_create(runner, handle, NULL, &handler));
    check(by_sync ? via_handler_await(handler, ball, 1, VIA_ALL_BITS) : via_handler_attach(handler, receives));
    check(via_sync_wait(over, 1, VIA_ALL_BITS, VIA_FOREVER));
}

static void print_idle_load(void)
{
    usleep(SETTLE_US);
    clock_t before = clock();
    double start = now_seconds();
    usleep((useconds_t)(seconds * 1e6));
    printf("%%core %g\n", 100.0 * (double)(clock() - before) / CLOCKS_PER_SEC / (now_seconds() - start));
}

int main(int argc, char **argv)
{
    const char *way = argc == 5 ? argv[1] : "";
    bool idle = !strcmp(way, "idle");

    by_polling = !strcmp(way, "polling");
    by_sync = !strcmp(way, "sync");
    if (!by_polling && !by_sync && !idle && strcmp(way, "handler"))
        errx(2, "usage: ping-pong polling|handler|sync|idle SECONDS CPU CPU");
    seconds = parse_number(argv[2]);
    cpus[0] = (int)parse_number(argv[3]);
    cpus[1] = (int)parse_number(argv[4]);
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "socketpair");

    pid_t child = child_start(play);
    is_first = true;
    play();
    if (idle)
        print_idle_load();
    else
        printf("mean_us %g\n", (ended - began) / (double)(received - WARM_UP) / 2 * 1e6);
    child_stop(child);
    return 0;
}
