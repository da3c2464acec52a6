/* The hot path: lists of work requests become arrays on the stack, each posted in one native call. */
#include <assert.h>

#include "front.h"

static_assert(sizeof(struct ibv_sge) == sizeof(struct via_piece) &&
                  offsetof(struct ibv_sge, addr) == offsetof(struct via_piece, address) &&
                  offsetof(struct ibv_sge, length) == offsetof(struct via_piece, length) &&
                  offsetof(struct ibv_sge, lkey) == offsetof(struct via_piece, key) &&
                  sizeof(void *) == sizeof(uint64_t),
              "scatter-gather lists pass through unconverted");

/* The opcodes that we have are the first ones. */
static const struct {
    enum via_op op;
    unsigned flags;
} operations[] = {
    [IBV_WR_RDMA_WRITE] = {VIA_OP_WRITE, 0},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {VIA_OP_WRITE, VIA_IMMEDIATE},
    [IBV_WR_SEND] = {VIA_OP_SEND, 0},
    [IBV_WR_SEND_WITH_IMM] = {VIA_OP_SEND, VIA_IMMEDIATE},
    [IBV_WR_RDMA_READ] = {VIA_OP_READ, 0},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {VIA_OP_COMPARE_SWAP, 0},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {VIA_OP_FETCH_ADD, 0},
};

static bool is_supported(const struct ibv_send_wr *wr)
{
    return (unsigned)wr->opcode < sizeof operations / sizeof *operations;
}

static unsigned convert_flags(unsigned flags)
{
    return (flags & IBV_SEND_FENCE ? VIA_FENCE : 0U) | (flags & IBV_SEND_SIGNALED ? 0U : VIA_UNSIGNALLED) |
           (flags & IBV_SEND_SOLICITED ? VIA_SOLICITED : 0U) | (flags & IBV_SEND_INLINE ? VIA_INLINE : 0U);
}

static void convert_request(const struct ibv_send_wr *wr, unsigned forced_flags, struct via_request *request)
{
    *request = (struct via_request){
        .id = wr->wr_id,
        .op = operations[wr->opcode].op,
        .flags = operations[wr->opcode].flags | convert_flags(wr->send_flags | forced_flags),
        .pieces = (const struct via_piece *)wr->sg_list,
        .piece_count = (uint32_t)wr->num_sge,
        .immediate = wr->imm_data,
        .remote_address = wr->wr.rdma.remote_addr,
        .remote_key = wr->wr.rdma.rkey,
    };
    if (wr->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP) {
        request->remote_key = wr->wr.atomic.rkey;
        request->operand = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? wr->wr.atomic.swap : wr->wr.atomic.compare_add;
        request->compare = wr->wr.atomic.compare_add;
    }
}

/* In both loops, a batch that is taken only in part leaves the refused request first in the next, which says why. */

int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **refused)
{
    unsigned forced_flags = ((struct qp *)qp)->signal_all ? IBV_SEND_SIGNALED : 0;
    while (list) {
        struct via_request batch[BATCH];
        struct ibv_send_wr *rest = list;
        int count = 0;
        for (; rest && count < BATCH && is_supported(rest); rest = rest->next)
            convert_request(rest, forced_flags, &batch[count++]);
        int taken = count ? via_qp_post(object_of(qp)->native.qp, batch, count) : -EINVAL;
        if (taken < 0) {
            *refused = list;
            return verbs_error(taken);
        }
        if (taken == count)
            list = rest;
        else
            while (list && taken--)
                list = list->next;
    }
    return 0;
}

static inline int post_receives(struct object *queue, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    while (list) {
        struct via_receive batch[BATCH];
        struct ibv_recv_wr *rest = list;
        int count = 0;
        for (; rest && count < BATCH; rest = rest->next)
            batch[count++] = (struct via_receive){
                .id = rest->wr_id,
                .pieces = (const struct via_piece *)rest->sg_list,
                .piece_count = (uint32_t)rest->num_sge,
            };
        int taken = queue->kind == OBJECT_QP ? via_qp_receive(queue->native.qp, batch, count)
                                             : via_srq_receive(queue->native.srq, batch, count);
        if (taken < 0) {
            *refused = list;
            return verbs_error(taken);
        }
        if (taken == count)
            list = rest;
        else
            while (list && taken--)
                list = list->next;
    }
    return 0;
}

int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    return post_receives(object_of(qp), list, refused);
}

int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    return post_receives(object_of(srq), list, refused);
}
