/* Completion queues. */
#include "front.h"

struct cq *cq_create(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
    const uint64_t timed = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
    bool has_parent = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD;
    if (!attr->cqe || attr->comp_vector >= (uint32_t)context->num_comp_vectors)
        return verbs_null_in("ibv_create_cq",
                             via_fail(-EINVAL, "it needs at least 1 entry and a vector below %d, not %u and %u",
                                      context->num_comp_vectors, attr->cqe, attr->comp_vector));
    if ((attr->channel && !object_is(attr->channel, OBJECT_CHANNEL, context)) ||
        (has_parent && !object_is(attr->parent_domain, OBJECT_PARENT, context)) ||
        limit_check("cqe", attr->cqe, the_card()->limits.cq_depth))
        return verbs_null_in("ibv_create_cq", -EINVAL);
    if (attr->wc_flags & timed && efa_lacks("timestamp"))
        return verbs_null_in("ibv_create_cq", -EOPNOTSUPP);
    uint32_t depth = is_efa() ? power_of_two_from(attr->cqe) : attr->cqe;
    struct cq *cq = object_new(context, OBJECT_CQ, sizeof *cq);
    if (!cq)
        return NULL;
    cq->verbs = (struct ibv_cq_ex){
        .context = context,
        .channel = attr->channel,
        .cq_context = attr->cq_context,
        .cqe = (int)depth,
    };
    lock_init(&cq->lock);
    cq->is_instrumented = is_instrumented(context);
    cq->is_checked = via_check_is_on();
    cq->is_of_efa = is_efa();
    object_use(cq, attr->channel);
    object_use(cq, has_parent ? attr->parent_domain : NULL);
    const struct via_cq_options options = {
        .depth = depth,
        .notifier = attr->channel ? object_of(attr->channel)->native.notifier : NULL,
        .timestamps = (attr->wc_flags & timed) != 0,
        .context = cq,
    };
    return object_finish(cq, via_cq_create(context_of(context)->nic->native, &options, &object_of(cq)->native.cq));
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context, struct ibv_comp_channel *channel,
                             int comp_vector)
{
    const struct ibv_cq_init_attr_ex attr = {
        .cqe = (uint32_t)cqe,
        .cq_context = cq_context,
        .channel = channel,
        .comp_vector = (uint32_t)comp_vector,
    };
    return (struct ibv_cq *)cq_create(context, &attr);
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    if (!object_is(cq, OBJECT_CQ, NULL) || limit_check("cqe", (uint32_t)cqe, the_card()->limits.cq_depth))
        return verbs_error(-EINVAL);
    int result = efa_lacks("ibv_resize_cq") ? -EOPNOTSUPP : fault_check_device(cq->context, "ibv_resize_cq");
    pthread_mutex_lock(&cq->mutex);
    if (!result)
        result = via_cq_resize(object_of(cq)->native.cq, (uint32_t)cqe);
    if (!result)
        cq->cqe = cqe;
    pthread_mutex_unlock(&cq->mutex);
    return verbs_error(result);
}

int cq_release(struct cq *cq)
{
    int result = via_cq_destroy(object_of(cq)->native.cq);
    if (!result)
        lock_fini(&cq->lock);
    return result;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    return object_destroy(cq, OBJECT_CQ);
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
    [VIA_STATUS_BIND] = IBV_WC_MW_BIND_ERR,
    [VIA_STATUS_GENERAL] = IBV_WC_GENERAL_ERR,
    [VIA_STATUS_FATAL] = IBV_WC_FATAL_ERR,
    [VIA_STATUS_LOCAL_ACCESS] = IBV_WC_LOC_ACCESS_ERR,
};

static const enum ibv_wc_opcode opcodes[] = {
    [VIA_OP_SEND] = IBV_WC_SEND,
    [VIA_OP_WRITE] = IBV_WC_RDMA_WRITE,
    [VIA_OP_READ] = IBV_WC_RDMA_READ,
    [VIA_OP_FETCH_ADD] = IBV_WC_FETCH_ADD,
    [VIA_OP_COMPARE_SWAP] = IBV_WC_COMP_SWAP,
    [VIA_OP_ATOMIC_WRITE] = WC_ATOMIC_WRITE,
    [VIA_OP_BIND] = IBV_WC_BIND_MW,
    [VIA_OP_INVALIDATE] = IBV_WC_LOCAL_INV,
    [VIA_OP_RECEIVE] = IBV_WC_RECV,
    [VIA_OP_RECEIVE_WRITE] = IBV_WC_RECV_RDMA_WITH_IMM,
};

static inline void convert_flags(unsigned flags, struct ibv_wc *to)
{
    enum { ROCE_V2_IPV6 = 1, ROCE_V2_IPV4 = 2 }; /* RoCE has no service level, and cards give the header's kind there */

    to->wc_flags = (flags & VIA_IMMEDIATE ? IBV_WC_WITH_IMM : 0U) | (flags & VIA_INVALIDATE ? IBV_WC_WITH_INV : 0U);
    if (flags & VIA_HEADER)
        to->wc_flags |= IBV_WC_GRH;
    if ((flags & (VIA_HEADER | VIA_HEADER_GRH)) == VIA_HEADER)
        to->sl = flags & VIA_HEADER_IPV4 ? ROCE_V2_IPV4 : ROCE_V2_IPV6;
}

static inline void convert(const struct via_completion *from, struct ibv_wc *to)
{
    *to = (struct ibv_wc){
        .wr_id = from->id,
        .opcode = opcodes[from->op],
        .byte_len = from->length,
        .imm_data = from->immediate,
        .qp_num = from->qp_number,
        .src_qp = from->source_number,
        .slid = from->source_lid,
        .sl = (uint8_t)from->service_level,
    };
    if (UNLIKELY(from->flags))
        convert_flags(from->flags, to);
    if (UNLIKELY(from->status != VIA_STATUS_SUCCESS)) {
        to->status = statuses[from->status];
        checked_failure(to);
    }
}

int cq_take(struct cq *cq, bool is_batch_open)
{
    int taken = (is_batch_open ? via_cq_take : via_cq_poll)(object_of(cq)->native.cq, &cq->native, 1);
    if (taken > 0 && cq->is_of_efa)
        efa_convert(&cq->native, &cq->current);
    else if (taken > 0)
        convert(&cq->native, &cq->current);
    return taken;
}

static inline int poll_batch(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
    struct via_completion batch[BATCH];
    int taken = via_cq_poll(object_of(cq)->native.cq, batch, count);
    if (taken > 0 && UNLIKELY(((struct cq *)cq)->is_of_efa))
        for (int i = 0; i < taken; i++)
            efa_convert(&batch[i], &completions[i]);
    else
        for (int i = 0; i < taken; i++)
            convert(&batch[i], &completions[i]);
    return UNLIKELY(taken < 0) ? -verbs_error_in("ibv_poll_cq", taken) : taken;
}

static __attribute__((noinline)) int poll_batches(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
    int total = 0, taken = BATCH;
    while (taken == BATCH && total < count) {
        taken = poll_batch(cq, count - total < BATCH ? count - total : BATCH, completions + total);
        if (taken < 0)
            return total ? total : taken;
        total += taken;
    }
    return total;
}

int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
    return count <= BATCH ? poll_batch(cq, count, completions) : poll_batches(cq, count, completions);
}
