#include <err.h>
#include <stdlib.h>
#include <viaduct.h>

#include "traffic.h"

enum { BATCH = 32 };

static struct via_qp *qp;
static struct via_cq *cq;
static struct via_piece source, target;
static struct via_request request;
static const struct via_receive receive = {.pieces = &target, .piece_count = 1};

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", via_last_error());
    return result;
}

static struct via_piece piece_for(struct via_domain *domain, void *bytes, uint32_t size)
{
    struct via_region *region;

    check(via_region_register(domain, bytes, size, VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_READ, &region));
    return (struct via_piece){bytes, size, via_region_key(region)};
}

static void connect_natively(const struct plan *plan)
{
    static const enum via_op ops[] = {[SEND] = VIA_OP_SEND, [WRITE] = VIA_OP_WRITE, [READ] = VIA_OP_READ};
    struct via_name name = {&plan->name, sizeof plan->name};
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_listener *listener;
    struct via_call *call;

    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, NULL, &cq));

    struct via_qp_options options = {.send_cq = cq, .receive_depth = RECEIVE_DEPTH, .access = VIA_ACCESS_ALL};
    check(via_qp_create(domain, &options, &qp));
    source = piece_for(domain, plan->source, plan->size);
    target = piece_for(domain, plan->target, plan->size);
    for (int i = 0; i < RECEIVE_DEPTH; i++)
        check(via_qp_receive(qp, &receive, 1));
    if (plan->is_server) {
        *plan->server_key = target.key;
        check(via_listener_create(nic, &(struct via_listener_options){.name = name}, &listener));
        check(via_listener_wait(listener, VIA_FOREVER, &call, NULL));
        check(via_call_accept(call, qp, NULL, 0));
    } else {
        check(via_qp_dial(qp, &(struct via_dial){.name = name, .patience_ms = 10000}));
        check(via_qp_dial_wait(qp, VIA_FOREVER, NULL));
    }
    request = (struct via_request){.op = ops[plan->operation],
                                   .pieces = &source,
                                   .piece_count = 1,
                                   .remote_address = (uintptr_t)plan->target,
                                   .remote_key = *plan->server_key};
}

static uint32_t sends_done, receives_done;

static inline void poll_once(void)
{
    struct via_completion done[BATCH];

    for (int i = 0, count = check(via_cq_poll(cq, done, BATCH)); i < count; i++) {
        if (done[i].status)
            errx(EXIT_FAILURE, "%s", via_status_text(done[i].status));
        ++*(done[i].op == VIA_OP_RECEIVE ? &receives_done : &sends_done);
    }
}

static inline void await(uint32_t *done)
{
    while (!*done)
        poll_once();
    --*done;
}

static void ping(uint32_t count)
{
    while (count--) {
        check(via_qp_post(qp, &request, 1));
        await(&receives_done);
        await(&sends_done);
        check(via_qp_receive(qp, &receive, 1));
    }
}

static void pong(void)
{
    for (bool is_first = true;; is_first = false) {
        await(&receives_done);
        if (!is_first)
            await(&sends_done);
        check(via_qp_post(qp, &request, 1));
        check(via_qp_receive(qp, &receive, 1));
    }
}

static void stream(uint32_t count)
{
    for (uint32_t i = 0; i < count + SEND_DEPTH; i++) {
        if (i >= SEND_DEPTH)
            await(&sends_done);
        if (i < count)
            check(via_qp_post(qp, &request, 1));
    }
}

static void sink(void)
{
    for (;;) {
        await(&receives_done);
        check(via_qp_receive(qp, &receive, 1));
    }
}

const struct api native_api = {connect_natively, ping, stream, pong, sink};
