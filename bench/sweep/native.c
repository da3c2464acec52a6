/* The native API. Several queue pairs share their receives. */
#include "way.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <viaduct.h>

static struct via_cq *cqs[THREADS_MAX];
static struct via_qp *qps[QPS_MAX];
static struct via_srq *srq;
static uint32_t source_key, target_key;
static struct card {
    uint64_t address;
    uint32_t key;
    struct via_blob qps[QPS_MAX];
} ours, theirs;

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", via_last_error());
    return result;
}

static uint32_t register_memory(struct via_domain *domain, void *memory)
{
    struct via_region *region;

    if (!memory)
        return 0;
    check(via_region_register(domain, memory, plan.length, VIA_ACCESS_ALL, &region));
    return via_region_key(region);
}

void way_open(void)
{
    unsigned count = plan.qps * plan.threads;
    struct via_nic *nic;
    struct via_domain *domain;

    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    source_key = register_memory(domain, plan.source);
    target_key = register_memory(domain, plan.target);
    if (count > 1)
        check(via_srq_create(domain, &(struct via_srq_options){.depth = RECEIVES, .pieces = plan.pieces}, &srq));
    for (unsigned i = 0; i < plan.threads; i++)
        check(via_cq_create(nic, NULL, &cqs[i]));
    for (unsigned i = 0; i < count; i++) {
        struct via_qp_options options = {.send_cq = cqs[i / plan.qps],
                                         .receive_cq = cqs[0],
                                         .srq = srq,
                                         .send_depth = send_depth(),
                                         .receive_depth = RECEIVES,
                                         .send_pieces = plan.pieces,
                                         .receive_pieces = plan.pieces,
                                         .access = VIA_ACCESS_ALL & ~VIA_ACCESS_LOCAL_WRITE};
        check(via_qp_create(domain, &options, &qps[i]));
        check(via_qp_export(qps[i], &ours.qps[i]));
    }
    ours.address = (uintptr_t)exposed();
    ours.key = plan.op == READ ? source_key : target_key;
    swap(&ours, &theirs, sizeof ours);
    for (unsigned i = 0; i < count; i++)
        check(via_qp_import(qps[i], &theirs.qps[i]));
}

static void describe(const struct message *message, uint32_t key, struct via_piece *pieces)
{
    for (unsigned i = 0; i < plan.pieces; i++)
        pieces[i] = (struct via_piece){message->pieces[i].iov_base, (uint32_t)message->pieces[i].iov_len, key};
}

void way_post(struct lane *lane, unsigned qp, const struct message *message)
{
    static const enum via_op ops[] = {VIA_OP_SEND, VIA_OP_WRITE, VIA_OP_READ, VIA_OP_FETCH_ADD};
    struct via_piece pieces[PIECES_MAX];
    struct via_request request = {.op = ops[plan.op],
                                  .flags = plan.op <= WRITE && plan.size <= INLINE_BYTES ? VIA_INLINE : 0,
                                  .pieces = pieces,
                                  .piece_count = plan.pieces,
                                  .remote_address = theirs.address + message->offset,
                                  .remote_key = theirs.key,
                                  .operand = 1};
    int result;

    describe(message, plan.op == READ ? target_key : source_key, pieces);
    while ((result = via_qp_post(qps[lane->index * plan.qps + qp], &request, 1)) == -ENOSPC)
        way_poll(lane);
    check(result);
}

void way_expect(const struct message *message)
{
    struct via_piece pieces[PIECES_MAX];
    struct via_receive receive = {.pieces = pieces, .piece_count = plan.pieces};

    describe(message, target_key, pieces);
    check(srq ? via_srq_receive(srq, &receive, 1) : via_qp_receive(qps[0], &receive, 1));
}

void way_poll(struct lane *lane)
{
    struct via_completion completions[POLL_BATCH];

    for (int i = 0, count = check(via_cq_poll(cqs[lane->index], completions, POLL_BATCH)); i < count; i++) {
        if (completions[i].status)
            errx(EXIT_FAILURE, "%s", via_status_text(completions[i].status));
        if (completions[i].op == VIA_OP_RECEIVE)
            arrived++;
        else
            note_completed(lane);
    }
}

void way_close(void)
{
}
