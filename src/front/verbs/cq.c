/* Completion queues. */
#include "front.h"

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context, struct ibv_comp_channel *channel,
                             int comp_vector)
{
    if (cqe < 1 || comp_vector < 0 || comp_vector >= COMPLETION_VECTORS || (channel && channel->context != context))
        return verbs_null(-EINVAL);
    struct ibv_cq *cq = object_new(context, OBJECT_CQ, sizeof *cq);
    if (!cq)
        return NULL;
    *cq = (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    const struct via_cq_options options = {
        .depth = (uint32_t)cqe,
        .notifier = channel ? object_of(channel)->native.notifier : NULL,
        .context = cq,
    };
    return object_finish(cq, via_cq_create(context_of(context)->nic->native, &options, &object_of(cq)->native.cq));
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    int result = cqe < 1 ? -EINVAL : via_cq_resize(object_of(cq)->native.cq, (uint32_t)cqe);
    if (!result)
        cq->cqe = cqe;
    return verbs_error(result);
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    return object_destroy(cq);
}

static const enum ibv_wc_status statuses[] = {
    [VIA_STATUS_SUCCESS] = IBV_WC_SUCCESS,
    [VIA_STATUS_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
    [VIA_STATUS_LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
    [VIA_STATUS_LOCAL_PROTECTION] = IBV_WC_LOC_PROT_ERR,
    [VIA_STATUS_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
    [VIA_STATUS_REMOTE_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
    [VIA_STATUS_REMOTE_OPERATION] = IBV_WC_REM_OP_ERR,
    [VIA_STATUS_RETRY_EXCEEDED] = IBV_WC_RETRY_EXC_ERR,
    [VIA_STATUS_RNR_RETRY_EXCEEDED] = IBV_WC_RNR_RETRY_EXC_ERR,
};

static const enum ibv_wc_opcode opcodes[] = {
    [VIA_OP_SEND] = IBV_WC_SEND,
    [VIA_OP_WRITE] = IBV_WC_RDMA_WRITE,
    [VIA_OP_READ] = IBV_WC_RDMA_READ,
    [VIA_OP_FETCH_ADD] = IBV_WC_FETCH_ADD,
    [VIA_OP_COMPARE_SWAP] = IBV_WC_COMP_SWAP,
    [VIA_OP_RECEIVE] = IBV_WC_RECV,
    [VIA_OP_RECEIVE_WRITE] = IBV_WC_RECV_RDMA_WITH_IMM,
};

static void convert(struct ibv_cq *cq, const struct via_completion *from, struct ibv_wc *to)
{
    *to = (struct ibv_wc){
        .wr_id = from->id,
        .status = statuses[from->status],
        .opcode = opcodes[from->op],
        .byte_len = from->length,
        .imm_data = from->immediate,
        .qp_num = from->qp_number,
        .wc_flags = from->flags & VIA_IMMEDIATE ? IBV_WC_WITH_IMM : 0,
    };
    /* Many programs exit on seeing a failure, before the NIC's thread could explain it. */
    if (__builtin_expect(from->status != VIA_STATUS_SUCCESS, 0) && from->status != VIA_STATUS_FLUSHED)
        qp_explain(context_of(cq->context), from->qp);
}

int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
    int total = 0;
    for (;;) {
        struct via_completion batch[BATCH];
        int taken = via_cq_poll(object_of(cq)->native.cq, batch, count - total < BATCH ? count - total : BATCH);
        if (taken < 0)
            return total ? total : -verbs_error(taken);
        for (int i = 0; i < taken; i++)
            convert(cq, &batch[i], &completions[total++]);
        if (taken < BATCH || total == count)
            return total;
    }
}
