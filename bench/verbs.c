/* viaduct run verbs WAY WORK SIZE SECONDS CPU CPU
 * Sends between two processes, through each kind of queue pair and each way of posting, in otherwise the same code.
 * A stream counts what arrives, since UC and UD may drop. */
#include "common.h"
#include "connect_verbs.h"

#include <infiniband/efadv.h>

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 32, DEPTH = 1024, RECEIVES = 4 * DEPTH, STEPS_PER_CLOCK = 16 };
enum { INLINE_BYTES = 32, GRH_BYTES = 40 };

static const struct way {
    const char *name;
    enum ibv_qp_type type;
    bool shares_receives, builds_requests, signals_all, sleeps_on_descriptor;
} ways[] = {
    {.name = "rc", .type = IBV_QPT_RC},
    {.name = "uc", .type = IBV_QPT_UC},
    {.name = "ud", .type = IBV_QPT_UD},
    {.name = "srq", .type = IBV_QPT_RC, .shares_receives = true},
    {.name = "wr", .type = IBV_QPT_RC, .builds_requests = true},
    {.name = "signalled", .type = IBV_QPT_RC, .builds_requests = true, .signals_all = true},
    {.name = "srd", .type = IBV_QPT_DRIVER, .builds_requests = true, .signals_all = true}, /* as an EFA demands */
    {.name = "descriptor", .type = IBV_QPT_RC, .sleeps_on_descriptor = true},
};

static struct {
    _Alignas(128) atomic_ulong arrived;
    _Alignas(128) atomic_uint qp_numbers[2];
    atomic_bool ready;
} * shared;

static const struct way *way;
static uint32_t size;
static int child_cpu;
static bool echoes;

static struct ibv_cq *cq;
static struct ibv_qp *qp;
static struct ibv_qp_ex *builder;
static struct ibv_sge source, target;
/* Lists of any length up to BATCH start further along. Only the last send is signalled. */
static struct ibv_send_wr sends[BATCH];
static struct ibv_recv_wr receives[BATCH];
static int unsignalled, outstanding, receives_used;

/* ---- Setting up ---- */

static struct ibv_sge make_buffer(struct ibv_pd *pd, uint32_t length)
{
    struct ibv_mr *mr = made(ibv_reg_mr(pd, allocate_touched(length), length, IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
    return (struct ibv_sge){(uintptr_t)mr->addr, length, mr->lkey};
}

static void make_queues(void)
{
    struct ibv_context *context = open_first_device();
    struct ibv_pd *pd = made(ibv_alloc_pd(context), "ibv_alloc_pd");
    struct ibv_comp_channel *channel = NULL;
    if (way->sleeps_on_descriptor) {
        channel = made(ibv_create_comp_channel(context), "ibv_create_comp_channel");
        must(fcntl(channel->fd, F_SETFL, O_NONBLOCK), "fcntl");
    }
    cq = made(ibv_create_cq(context, RECEIVES + DEPTH, NULL, channel, 0), "ibv_create_cq");
    if (channel)
        check(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");

    struct ibv_qp_init_attr_ex attr = {
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {DEPTH, RECEIVES, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = INLINE_BYTES},
        .qp_type = way->type,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (way->builds_requests ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND,
    };
    if (way->shares_receives)
        attr.srq = made(ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {RECEIVES, 1, 0}}), "ibv_create_srq");
    struct efadv_qp_init_attr srd = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    qp = made(way->type == IBV_QPT_DRIVER ? efadv_create_qp_ex(context, &attr, &srd, sizeof srd)
                                          : ibv_create_qp_ex(context, &attr),
              "a queue pair");
    if (way->builds_requests)
        builder = made(ibv_qp_to_qp_ex(qp), "ibv_qp_to_qp_ex");
    source = make_buffer(pd, size);
    target = make_buffer(pd, size + (way->type == IBV_QPT_UD ? GRH_BYTES : 0));
}

static void post_receives(void)
{
    struct ibv_recv_wr *bad;
    check(qp->srq ? ibv_post_srq_recv(qp->srq, receives, &bad) : ibv_post_recv(qp, receives, &bad), "a receive");
}

static void set_up(bool child)
{
    make_queues();
    shared->qp_numbers[child] = qp->qp_num;
    while (!shared->qp_numbers[!child])
        sched_yield();
    struct ibv_ah *ah = connect_qp(qp, gid_of(qp->context), shared->qp_numbers[!child], 0);
    for (int i = 0; i < BATCH; i++) {
        bool last = i == BATCH - 1;
        receives[i] = (struct ibv_recv_wr){.next = last ? NULL : &receives[i + 1], .sg_list = &target, .num_sge = 1};
        sends[i] = (struct ibv_send_wr){
            .next = last ? NULL : &sends[i + 1],
            .sg_list = &source,
            .num_sge = 1,
            .opcode = IBV_WR_SEND,
            .send_flags = size <= INLINE_BYTES ? IBV_SEND_INLINE : 0,
            .wr.ud = {ah, shared->qp_numbers[!child], QKEY},
        };
    }
    for (int i = 0; i < RECEIVES; i += BATCH)
        post_receives();
}

/* ---- Moving messages ---- */

static int build_sends(int count, unsigned last_flags)
{
    ibv_wr_start(builder);
    while (count--) {
        builder->wr_flags = way->signals_all ? IBV_SEND_SIGNALED : count ? 0 : last_flags;
        ibv_wr_send(builder);
        if (sends->wr.ud.ah)
            ibv_wr_set_ud_addr(builder, sends->wr.ud.ah, sends->wr.ud.remote_qpn, QKEY);
        if (size <= INLINE_BYTES)
            ibv_wr_set_inline_data(builder, (void *)(uintptr_t)source.addr, size);
        else
            ibv_wr_set_sge(builder, source.lkey, source.addr, size);
    }
    return ibv_wr_complete(builder);
}

static void post_sends(int count)
{
    unsignalled = (unsignalled + count) % BATCH;
    outstanding += count;

    struct ibv_send_wr *bad;
    unsigned last_flags = unsignalled ? 0 : IBV_SEND_SIGNALED;
    sends[BATCH - 1].send_flags = sends[0].send_flags | last_flags;
    check(builder ? build_sends(count, last_flags) : ibv_post_send(qp, &sends[BATCH - count], &bad), "a send");
}

/* As an event loop does, so that the library cannot spin for us. */
static void sleep_on_descriptor(void)
{
    void *context;
    must(poll(&(struct pollfd){.fd = cq->channel->fd, .events = POLLIN}, 1, -1), "poll");
    must(ibv_get_cq_event(cq->channel, &cq, &context), "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
    check(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
}

/* Returns how many messages arrived. */
static int take_completions(void)
{
    struct ibv_wc completions[BATCH];
    int count = (int)must(ibv_poll_cq(cq, BATCH, completions), "ibv_poll_cq"), arrived = 0;

    if (!count && way->sleeps_on_descriptor)
        sleep_on_descriptor();
    for (int i = 0; i < count; i++) {
        check_completion(&completions[i]);
        if (completions[i].opcode == IBV_WC_SEND)
            outstanding -= way->signals_all ? 1 : BATCH;
        else if (completions[i].byte_len == target.length)
            arrived++;
        else
            errx(EXIT_FAILURE, "a message of the wrong length arrived");
    }
    if ((receives_used += arrived) >= BATCH) {
        receives_used -= BATCH;
        post_receives();
    }
    return arrived;
}

static void serve(void)
{
    pin(child_cpu);
    set_up(true);
    shared->ready = true;
    for (unsigned long total = 0;;) {
        int arrived = take_completions();
        if (arrived && echoes)
            post_sends(1);
        if (arrived)
            atomic_store_explicit(&shared->arrived, total += (unsigned)arrived, memory_order_relaxed);
    }
}

static void ping(void)
{
    post_sends(1);
    while (!take_completions())
        continue;
}

static void stream(int batch)
{
    while (outstanding + BATCH > DEPTH)
        take_completions();
    for (int i = 0; i < BATCH; i += batch)
        post_sends(batch);
}

static double arrivals_per_second(int batch, double seconds)
{
    unsigned long before = shared->arrived;
    double begin = now_seconds();
    while (now_seconds() - begin <= seconds || shared->arrived == before)
        for (int i = 0; i < STEPS_PER_CLOCK; i++)
            echoes ? ping() : stream(batch);
    return (double)(shared->arrived - before) / (now_seconds() - begin);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 7 && i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            way = &ways[i];
    echoes = way && strcmp(argv[2], "pingpong") == 0;
    int batch = !way ? 0 : strcmp(argv[2], "batches") == 0 ? BATCH : strcmp(argv[2], "singles") == 0;
    if (!echoes && !batch)
        errx(EXIT_FAILURE, "usage: verbs WAY pingpong|batches|singles SIZE SECONDS CPU CPU");
    size = (uint32_t)parse_number(argv[3]);
    double seconds = parse_number(argv[4]);
    child_cpu = (int)parse_number(argv[6]);
    shared = allocate_shared(sizeof *shared);
    pid_t child = child_start(serve);
    pin((int)parse_number(argv[5]));
    set_up(false);
    while (!shared->ready)
        sched_yield();

    arrivals_per_second(batch, seconds / 10);
    double rate = arrivals_per_second(batch, seconds);
    child_stop(child);
    if (echoes)
        printf("mean_us %g\n", 1e6 / rate / 2);
    else
        print_throughput(rate, size);
    return EXIT_SUCCESS;
}
