/* viaduct run shapes SIZE SECONDS [NAME=NUMBER...]
 * One stream of requests in many shapes of program: who posts, who polls, who sleeps, and in which process. The main
 * thread makes all the queues, so only their use tells whose they are. `settings` has the names. */
#include "common.h"
#include "connect_verbs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS_MAX = 16, QPS_MAX = 100, POLL_MAX = 64, RECEIVES = 2048, INLINE_BYTES = 64 };
enum far_end { IN_SAME_THREAD, IN_OTHER_THREAD, IN_OTHER_PROCESS };
enum role { POSTS = 1, REAPS = 2, RECEIVES_MESSAGES = 4 };

static struct shape {
    unsigned threads;   /* that post */
    unsigned shared;    /* they all use the same queues */
    unsigned qps;       /* of each, used in turn */
    unsigned posts;     /* between two polls, one call each */
    unsigned window;    /* of outstanding requests; by default the same */
    unsigned far_end;   /* enum far_end */
    unsigned cqs;       /* 2: within one thread too, each end has its own */
    unsigned writes;    /* in place of sends, so that the far end does nothing */
    unsigned reaper;    /* another thread polls the sends' completions */
    unsigned sleeps;    /* whoever finds nothing waits for an event */
    unsigned signalled; /* one request in this many is */
    unsigned awaits;    /* after posting, it spins on memory until the far end has all */
} shape = {.threads = 1, .qps = 1, .posts = 32, .cqs = 1, .signalled = 1};

static const struct setting settings[] = {{"threads", &shape.threads},
                                          {"shared", &shape.shared},
                                          {"qps", &shape.qps},
                                          {"posts", &shape.posts},
                                          {"window", &shape.window},
                                          {"far_end", &shape.far_end},
                                          {"cqs", &shape.cqs},
                                          {"writes", &shape.writes},
                                          {"reaper", &shape.reaper},
                                          {"sleeps", &shape.sleeps},
                                          {"signalled", &shape.signalled},
                                          {"awaits", &shape.awaits},
                                          {0}};

struct end {
    struct ibv_cq *cq;
    struct ibv_qp *qps[QPS_MAX];
    struct ibv_sge buffer;
    uint32_t rkey;
};

/* In shared memory. Each end's pointers are good only in its own process. */
static struct flow {
    struct end ends[2];
    uint32_t numbers[2][QPS_MAX];
    _Alignas(128) atomic_ulong posted;
    _Alignas(128) atomic_ulong completed;
    _Alignas(128) atomic_ulong received;
} * flows;

static pthread_barrier_t *barrier;
static unsigned flow_count;
static uint32_t size;
static struct ibv_pd *pd;

static void open_end(struct flow *flow, int side)
{
    struct end *end = &flow->ends[side];
    struct ibv_comp_channel *channel = shape.sleeps ? made(ibv_create_comp_channel(pd->context), "a channel") : NULL;
    unsigned rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    struct ibv_mr *mr = made(ibv_reg_mr(pd, allocate_touched(size), size, rights), "ibv_reg_mr");

    end->cq = side && shape.far_end == IN_SAME_THREAD && shape.cqs == 1
                  ? flow->ends[0].cq
                  : made(ibv_create_cq(pd->context, (int)(shape.qps + 1) * RECEIVES, NULL, channel, 0), "a queue");
    end->buffer = (struct ibv_sge){(uintptr_t)mr->addr, size, mr->lkey};
    end->rkey = mr->rkey;
    for (unsigned i = 0; i < shape.qps; i++) {
        struct ibv_qp_init_attr init = {.send_cq = end->cq,
                                        .recv_cq = end->cq,
                                        .cap = {shape.window, RECEIVES, 1, 1, INLINE_BYTES},
                                        .qp_type = IBV_QPT_RC};
        end->qps[i] = made(ibv_create_qp(pd, &init), "ibv_create_qp");
        flow->numbers[side][i] = end->qps[i]->qp_num;
    }
}

static void post_receive(struct end *end, uint64_t qp)
{
    struct ibv_recv_wr wr = {.wr_id = qp, .sg_list = &end->buffer, .num_sge = 1}, *refused;

    check(ibv_post_recv(end->qps[qp], &wr, &refused), "ibv_post_recv");
}

static void connect_end(struct flow *flow, int side)
{
    for (unsigned i = 0; i < shape.qps; i++) {
        connect_qp(flow->ends[side].qps[i], gid_of(pd->context), flow->numbers[!side][i], IBV_ACCESS_REMOTE_WRITE);
        for (int j = 0; side && shape.far_end != IN_SAME_THREAD && j < RECEIVES; j++)
            post_receive(&flow->ends[side], i);
    }
}

/* An atomic instruction would cost as much as a request, so only threads that share a counter pay for one. */
static void count(atomic_ulong *counter, unsigned long more)
{
    if (shape.shared)
        *counter += more;
    else
        atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + more,
                              memory_order_relaxed);
}

static bool post_some(struct flow *flow)
{
    struct end *near = flow->ends, *far = near + 1;
    unsigned long first = flow->posted, end = first + shape.posts;

    if (end - flow->completed > shape.window)
        return false;
    if (!shape.shared)
        count(&flow->posted, shape.posts);
    else if (!atomic_compare_exchange_strong(&flow->posted, &first, end))
        return true;

    unsigned first_qp = (unsigned)(first % shape.qps);
    for (unsigned i = 0, qp = first_qp; i < shape.posts && shape.far_end == IN_SAME_THREAD && !shape.writes; i++) {
        post_receive(far, qp);
        qp = qp + 1 < shape.qps ? qp + 1 : 0;
    }
    struct ibv_send_wr *refused, wr = {.sg_list = &near->buffer,
                                       .num_sge = 1,
                                       .opcode = shape.writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
                                       .wr.rdma = {far->buffer.addr, far->rkey}};
    for (unsigned i = 1, qp = first_qp; i <= shape.posts; i++) {
        wr.send_flags = (i % shape.signalled ? 0U : IBV_SEND_SIGNALED) | (size <= INLINE_BYTES ? IBV_SEND_INLINE : 0U);
        check(ibv_post_send(near->qps[qp], &wr, &refused), "ibv_post_send");
        qp = qp + 1 < shape.qps ? qp + 1 : 0;
    }
    while (shape.awaits && flow->received < end)
        continue;
    return true;
}

static bool poll_some(struct flow *flow, struct end *end)
{
    struct ibv_wc completions[POLL_MAX];
    int taken = (int)must(ibv_poll_cq(end->cq, POLL_MAX, completions), "ibv_poll_cq");
    unsigned long sent = 0;

    for (int i = 0; i < taken; i++) {
        check_completion(&completions[i]);
        if (!(completions[i].opcode & IBV_WC_RECV))
            sent += shape.signalled;
        else if (shape.far_end != IN_SAME_THREAD)
            post_receive(end, completions[i].wr_id);
    }
    if (sent)
        count(&flow->completed, sent);
    else if (taken && shape.awaits)
        count(&flow->received, (unsigned long)taken);
    return taken;
}

static void sleep_on(struct flow *flow, struct end *end)
{
    struct ibv_cq *cq;

    check(ibv_req_notify_cq(end->cq, 0), "ibv_req_notify_cq");
    if (poll_some(flow, end))
        return;
    must(ibv_get_cq_event(end->cq->channel, &cq, &(void *){NULL}), "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
}

struct part {
    struct flow *flow;
    unsigned roles;
};

static void *play(void *argument)
{
    const struct part part = *(struct part *)argument;
    struct end *near = part.flow->ends, *far = near + 1;

    for (;;) {
        bool is_busy = part.roles & POSTS && post_some(part.flow);

        if (part.roles & REAPS)
            is_busy |= poll_some(part.flow, near);
        while (part.roles & RECEIVES_MESSAGES && poll_some(part.flow, far))
            is_busy = true;
        if (!is_busy && shape.sleeps && part.roles != POSTS)
            sleep_on(part.flow, part.roles & REAPS ? near : far);
    }
    return NULL;
}

static void start(struct flow *flow, unsigned roles)
{
    struct part *part = made(malloc(sizeof *part), "malloc");

    *part = (struct part){flow, roles};
    check(pthread_create(&(pthread_t){0}, NULL, play, part), "pthread_create");
}

static void set_up(int first_side, int last_side)
{
    pd = made(ibv_alloc_pd(open_first_device()), "ibv_alloc_pd");
    for (unsigned i = 0; i < flow_count; i++)
        for (int side = first_side; side <= last_side; side++)
            open_end(&flows[i], side);
    pthread_barrier_wait(barrier);
    for (unsigned i = 0; i < flow_count; i++)
        for (int side = first_side; side <= last_side; side++)
            connect_end(&flows[i], side);
    pthread_barrier_wait(barrier);
    for (unsigned i = 0; i < flow_count && last_side && shape.far_end != IN_SAME_THREAD && !shape.writes; i++)
        start(&flows[i], RECEIVES_MESSAGES);
}

static void serve(void)
{
    set_up(1, 1);
    pause();
}

static double completed_after(double seconds)
{
    double sum = 0;

    usleep((unsigned)(seconds * 1e6));
    for (unsigned i = 0; i < flow_count; i++)
        sum += (double)flows[i].completed;
    return sum;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: shapes SIZE SECONDS [NAME=NUMBER...]");
    for (int i = 3; i < argc; i++)
        read_setting(settings, argv[i]);
    shape.window = shape.window ? shape.window : shape.posts;
    if (shape.threads > THREADS_MAX || shape.qps > QPS_MAX || shape.window > RECEIVES / 2)
        errx(2, "at most %d threads, %d queue pairs and a window of %d", THREADS_MAX, QPS_MAX, RECEIVES / 2);
    size = (uint32_t)parse_number(argv[1]);
    flow_count = shape.shared ? 1 : shape.threads;
    flows = allocate_shared(flow_count * sizeof *flows);
    barrier = allocate_barrier(shape.far_end == IN_OTHER_PROCESS ? 2 : 1);

    pid_t child = shape.far_end == IN_OTHER_PROCESS ? child_start(serve) : 0;
    set_up(0, !child);
    for (unsigned i = 0; i < shape.threads; i++) {
        struct flow *flow = &flows[i % flow_count];
        bool receives = shape.far_end == IN_SAME_THREAD && shape.cqs > 1;

        start(flow, POSTS | (shape.reaper ? 0U : REAPS) | (receives ? RECEIVES_MESSAGES : 0U));
        if (shape.reaper)
            start(flow, REAPS);
    }

    double seconds = parse_number(argv[2]), before = completed_after(seconds / 2), start_seconds = now_seconds();
    double completed = completed_after(seconds) - before;
    print_throughput(completed / (now_seconds() - start_seconds), size);
    (void)fflush(stdout);
    if (child)
        child_stop(child);
    _exit(0);
}
