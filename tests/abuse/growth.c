/* measure_growth [NAME]: the processor time and memory that each of N things costs, and each of 16 N, when all are made
 * and then destroyed in a random order. A walk over all the others shows as a ratio near 16. This is a benchmark: no
 * test runs it. */
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <viaduct/handler.h>

#include "stock.h"

enum { FACTOR = 16 };

static int make_block(struct side *side, void **object)
{
    return via_alloc(side->nic, 1, object);
}

static int destroy_block(struct side *side, void *object)
{
    return via_free(side->nic, object);
}

static int make_listener(struct side *side, void **object)
{
    return via_listener_create(side->nic, NULL, (struct via_listener **)object);
}

static int destroy_listener(struct side *side, void *object)
{
    (void)side;
    return via_listener_destroy(object);
}

static int make_sync(struct side *side, void **object)
{
    return via_sync_create(side->domain, (struct via_sync **)object);
}

static int destroy_sync(struct side *side, void *object)
{
    (void)side;
    return via_sync_destroy(object);
}

/* With a second NIC in this process, whose ends go when it is closed. */
static struct side far;

static int make_connection(struct side *side, void **object)
{
    static struct via_listener *listener;
    void *other;

    if (!far.nic) {
        side_open_nic(&far);
        listener = new_listener(&far, (struct via_listener_options){.max_connections = UINT32_MAX});
    }
    assert_ok(stock_of_qps.make(side, object));
    assert_ok(stock_of_qps.make(&far, &other));
    assert_ok(via_qp_dial(*object, &(struct via_dial){.port = via_listener_port(listener)}));
    assert_ok(via_call_accept(next_call(listener), other, NULL, 0));
    return via_qp_dial_wait(*object, PATIENCE_MS, NULL);
}

static void hold_events(const struct via_event *event, void *context)
{
    (void)event;
    (void)context;
    usleep(1000);
}

static int make_qp_with_event(struct side *side, void **object)
{
    struct via_qp *qp = *object = new_datagram_qp(side, (struct via_qp_options){.send_depth = 1, .receive_depth = 1});

    assert_ok(via_nic_on_event(side->nic, hold_events, NULL));
    move_to(qp, VIA_QP_DRAINING);
    return 0;
}

static int make_qp_with_completion(struct side *side, void **object)
{
    assert_ok(stock_of_qps.make(side, object));
    assert_returns(via_qp_receive(*object, &(struct via_receive){0}, 1), 1);
    move_to(*object, VIA_QP_ERROR);
    return 0;
}

struct extended {
    struct via_cq *cq;
    struct via_srq *srq;
    struct via_qp *qp;
};

static int make_extended(struct side *side, void **object)
{
    struct extended *set = *object = malloc(sizeof *set);

    assert_non_null(set);
    set->cq = new_cq(side, (struct via_cq_options){.depth = 1});
    set->qp = new_qp(side, (struct via_qp_options){.type = VIA_QP_EXTENDED, .send_depth = 1});
    return via_srq_create(
        side->domain, &(struct via_srq_options){.depth = 1, .extended_domain = side->domain, .cq = set->cq}, &set->srq);
}

static int destroy_extended(struct side *side, void *object)
{
    struct extended set = *(struct extended *)object;

    (void)side;
    free(object);
    return via_srq_destroy(set.srq) || via_qp_destroy(set.qp) || via_cq_destroy(set.cq);
}

/* Counts the peer's own NIC too. */
static int make_peer(struct side *side, void **object)
{
    struct side *peer = *object = calloc(1, sizeof *peer);
    struct via_qp *qps[2];
    struct via_blob blob;

    assert_non_null(peer);
    side_open_nic(peer);
    assert_ok(stock_of_qps.make(side, (void **)&qps[0]));
    qps[1] = new_qp(peer, (struct via_qp_options){0});
    for (int i = 0; i < 2; i++) {
        assert_ok(via_qp_export(qps[i], &blob));
        assert_ok(via_qp_import(qps[!i], &blob));
    }
    post(qps[0], &(struct buffer){.bytes = blob.bytes}, .op = VIA_OP_WRITE, .flags = VIA_INLINE);
    return (int)next_completion(side, side->cq).status;
}

static int destroy_peer(struct side *side, void *object)
{
    (void)side;
    side_close(object);
    free(object);
    return 0;
}

static double cpu_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return (double)(heap.uordblks + heap.hblkhd);
}

static void measure(const struct stock *stock, struct side *side, uint32_t count)
{
    void **objects = calloc(count, sizeof *objects);

    assert_non_null(objects);
    side_open_nic(side);
    assert_ok(via_cq_resize(side->cq, count));

    double start_bytes = heap_bytes(), start_us = cpu_us();
    for (uint32_t i = 0; i < count; i++)
        assert_ok(stock->make(side, &objects[i]));

    double made_us = cpu_us(), bytes = heap_bytes() - start_bytes;
    for (uint32_t left = count; left; left--) {
        void **chosen = &objects[random_below(&side->random, left)];
        assert_ok(stock->destroy(side, *chosen));
        *chosen = objects[left - 1];
    }
    printf(" | %7u | %7.2f | %7.2f | %6.0f", count, (made_us - start_us) / count, (cpu_us() - made_us) / count,
           bytes / count);
    side_close(side);
    if (far.nic)
        side_close(&far);
    free(objects);
}

int main(int argc, char **argv)
{
    int (*destroy_qp)(struct side *, void *) = stock_of_qps.destroy;
    const struct {
        struct stock stock;
        uint32_t count;
    } rows[] = {
        {stock_of_domains, 1000000},
        {stock_of_regions, 1000000},
        {stock_of_windows, 1000000},
        {stock_of_cqs, 1000000},
        {stock_of_srqs, 1000000},
        {{"sync events", make_sync, destroy_sync}, 320000},
        {{"via_alloc blocks", make_block, destroy_block}, 32000},
        {stock_of_qps, 16000},
        {{"connections", make_connection, destroy_qp}, 16000},
        {{"with a pending event", make_qp_with_event, destroy_qp}, 16000},
        {{"with a completion", make_qp_with_completion, destroy_qp}, 16000},
        {{"XRC sets", make_extended, destroy_extended}, 16000},
        {{"listeners", make_listener, destroy_listener}, 8000},
        {{"peers", make_peer, destroy_peer}, 800},
    };

    struct rlimit descriptors;

    fail_by_exiting();
    assert_ok(getrlimit(RLIMIT_NOFILE, &descriptors));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max}));
    printf("%-21s |       N | make us | drop us |  bytes |    16 N | make us | drop us |  bytes\n", "each of");
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct side sides[2] = {{.requester = true, .target = true}, {.requester = true, .target = true}};

        if (argc > 1 && strcmp(argv[1], rows[i].stock.name))
            continue;
        printf("%-21s", rows[i].stock.name);
        measure(&rows[i].stock, &sides[0], rows[i].count / FACTOR);
        measure(&rows[i].stock, &sides[1], rows[i].count);
        printf("\n");
    }
    return 0;
}
