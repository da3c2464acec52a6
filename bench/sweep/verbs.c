/* Verbs, under viaduct run. Several queue pairs share their receives. */
#include "connect_verbs.h"
#include "way.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>

enum { REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };

static struct ibv_cq *cqs[THREADS_MAX];
static struct ibv_qp *qps[QPS_MAX];
static struct ibv_srq *srq;
static uint32_t source_key, target_key;
static struct card {
    uint64_t address;
    uint32_t key, qps[QPS_MAX];
    union ibv_gid gid;
} ours, theirs;

static uint32_t register_memory(struct ibv_pd *pd, void *memory)
{
    if (!memory)
        return 0;

    struct ibv_mr *mr = made(ibv_reg_mr(pd, memory, plan.length, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS), "ibv_reg_mr");
    if (memory == exposed())
        ours.key = mr->rkey;
    return mr->lkey;
}

void way_open(void)
{
    unsigned count = plan.qps * plan.threads;
    struct ibv_context *context = open_first_device();
    struct ibv_pd *pd = made(ibv_alloc_pd(context), "ibv_alloc_pd");

    source_key = register_memory(pd, plan.source);
    target_key = register_memory(pd, plan.target);
    if (count > 1)
        srq =
            made(ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {.max_wr = RECEIVES, .max_sge = plan.pieces}}),
                 "ibv_create_srq");
    for (unsigned i = 0; i < plan.threads; i++)
        cqs[i] = made(ibv_create_cq(context, RECEIVES + WINDOW_MAX, NULL, NULL, 0), "ibv_create_cq");
    for (unsigned i = 0; i < count; i++) {
        struct ibv_qp_init_attr attr = {
            .send_cq = cqs[i / plan.qps],
            .recv_cq = cqs[0],
            .srq = srq,
            .cap = {send_depth(), RECEIVES, plan.pieces, plan.pieces, INLINE_BYTES},
            .qp_type = IBV_QPT_RC,
            .sq_sig_all = 1,
        };
        qps[i] = made(ibv_create_qp(pd, &attr), "ibv_create_qp");
        ours.qps[i] = qps[i]->qp_num;
    }
    ours.address = (uintptr_t)exposed();
    ours.gid = gid_of(context);
    swap(&ours, &theirs, sizeof ours);
    for (unsigned i = 0; i < count; i++)
        connect_qp(qps[i], theirs.gid, theirs.qps[i], REMOTE_ACCESS);
}

static void describe(const struct message *message, uint32_t key, struct ibv_sge *list)
{
    for (unsigned i = 0; i < plan.pieces; i++)
        list[i] = (struct ibv_sge){(uintptr_t)message->pieces[i].iov_base, (uint32_t)message->pieces[i].iov_len, key};
}

void way_post(struct lane *lane, unsigned qp, const struct message *message)
{
    static const enum ibv_wr_opcode ops[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                             IBV_WR_ATOMIC_FETCH_AND_ADD};
    struct ibv_sge list[PIECES_MAX];
    struct ibv_send_wr request, *bad; /* not zeroed, which would take as long as the post */
    int error;

    describe(message, plan.op == READ ? target_key : source_key, list);
    request.wr_id = 0;
    request.next = NULL;
    request.sg_list = list;
    request.num_sge = (int)plan.pieces;
    request.opcode = ops[plan.op];
    request.send_flags = plan.op <= WRITE && plan.size <= INLINE_BYTES ? IBV_SEND_INLINE : 0;
    if (plan.op == ADD) {
        request.wr.atomic.remote_addr = theirs.address;
        request.wr.atomic.rkey = theirs.key;
        request.wr.atomic.compare_add = 1;
    } else {
        request.wr.rdma.remote_addr = theirs.address + message->offset;
        request.wr.rdma.rkey = theirs.key;
    }
    while ((error = ibv_post_send(qps[lane->index * plan.qps + qp], &request, &bad)) == ENOMEM)
        way_poll(lane);
    check(error, "ibv_post_send");
}

void way_expect(const struct message *message)
{
    struct ibv_sge list[PIECES_MAX];
    struct ibv_recv_wr receive = {.sg_list = list, .num_sge = (int)plan.pieces}, *bad;

    describe(message, target_key, list);
    check(srq ? ibv_post_srq_recv(srq, &receive, &bad) : ibv_post_recv(qps[0], &receive, &bad), "a receive");
}

void way_poll(struct lane *lane)
{
    struct ibv_wc completions[POLL_BATCH];
    int count = ibv_poll_cq(cqs[lane->index], POLL_BATCH, completions);

    check(count < 0 ? count : 0, "ibv_poll_cq");
    for (int i = 0; i < count; i++) {
        if (completions[i].status)
            errx(EXIT_FAILURE, "%s", ibv_wc_status_str(completions[i].status));
        if (completions[i].opcode == IBV_WC_RECV)
            arrived++;
        else
            note_completed(lane);
    }
}

void way_close(void)
{
}
