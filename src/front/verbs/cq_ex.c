/* Extended completion queues, which are read one completion and one member at a time. */
#include "base/clock.h"
#include "front.h"

static int next_poll(struct ibv_cq_ex *verbs)
{
    struct cq *cq = (struct cq *)verbs;
    int taken = cq_take(cq, cq->is_batch_open);
    cq->is_batch_open = taken > 0;
    if (taken <= 0)
        return taken ? verbs_error_in("ibv_next_poll", taken) : ENOENT;
    if (UNLIKELY(cq->is_checked))
        cq->polls++;
    verbs->wr_id = cq->current.wr_id;
    verbs->status = cq->current.status;
    return 0;
}

static void end_poll(struct ibv_cq_ex *verbs)
{
    ((struct cq *)verbs)->is_batch_open = false;
    lock_release(&((struct cq *)verbs)->lock);
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
    if (attr && attr->comp_mask)
        return verbs_error(via_fail(-EINVAL, "comp_mask must be 0"));
    int error =
        UNLIKELY(((struct cq *)verbs)->is_instrumented) ? instrumented_admit("ibv_poll_cq", verbs, OBJECT_CQ) : 0;
    if (error)
        return error;
    lock_acquire(&((struct cq *)verbs)->lock);
    error = next_poll(verbs);
    if (error)
        end_poll(verbs);
    return error;
}

static const struct ibv_wc *current(const struct ibv_cq_ex *cq)
{
    return &((const struct cq *)cq)->current;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *cq)
{
    return current(cq)->opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *cq)
{
    return current(cq)->vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *cq)
{
    return current(cq)->byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *cq)
{
    return current(cq)->imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *cq)
{
    return current(cq)->qp_num;
}

static uint32_t read_src_qp(struct ibv_cq_ex *cq)
{
    return current(cq)->src_qp;
}

static unsigned read_wc_flags(struct ibv_cq_ex *cq)
{
    return current(cq)->wc_flags;
}

static uint32_t read_slid(struct ibv_cq_ex *cq)
{
    return current(cq)->slid;
}

static uint8_t read_sl(struct ibv_cq_ex *cq)
{
    return current(cq)->sl;
}

static uint8_t read_dlid_path_bits(struct ibv_cq_ex *cq)
{
    return current(cq)->dlid_path_bits;
}

static uint64_t read_completion_ts(struct ibv_cq_ex *cq)
{
    return ((struct cq *)cq)->native.time_ns;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *cq)
{
    uint64_t age_ns = read_clock_ns(CLOCK_MONOTONIC) - read_completion_ts(cq);
    return read_clock_ns(CLOCK_REALTIME) - age_ns;
}

/* As hardware's drivers do, this gives the whole count of ticks in tv_nsec. */
int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
    (void)context;
    if (efa_lacks("clock"))
        return verbs_error(-EOPNOTSUPP);
    if (values->comp_mask & ~(uint32_t)IBV_VALUES_MASK_RAW_CLOCK)
        return verbs_error(-EINVAL);
    if (values->comp_mask)
        values->raw_clock = (struct timespec){.tv_nsec = (long)read_clock_ns(CLOCK_MONOTONIC)};
    return 0;
}

struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    const uint64_t readable =
        IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
    uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
    if (attr->comp_mask & ~(uint32_t)(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD) ||
        attr->wc_flags & ~readable || flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED)
        return verbs_null(-EOPNOTSUPP);
    struct ibv_cq_ex *cq = (struct ibv_cq_ex *)cq_create(context, attr);
    if (!cq)
        return NULL;
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
    cq->read_opcode = read_opcode;
    cq->read_vendor_err = read_vendor_err;
    cq->read_wc_flags = read_wc_flags;
    /* As with a card, the others exist only if they were asked for. */
    if (attr->wc_flags & IBV_WC_EX_WITH_BYTE_LEN)
        cq->read_byte_len = read_byte_len;
    if (attr->wc_flags & IBV_WC_EX_WITH_IMM)
        cq->read_imm_data = read_imm_data;
    if (attr->wc_flags & IBV_WC_EX_WITH_QP_NUM)
        cq->read_qp_num = read_qp_num;
    if (attr->wc_flags & IBV_WC_EX_WITH_SRC_QP)
        cq->read_src_qp = read_src_qp;
    if (attr->wc_flags & IBV_WC_EX_WITH_SLID)
        cq->read_slid = read_slid;
    if (attr->wc_flags & IBV_WC_EX_WITH_SL)
        cq->read_sl = read_sl;
    if (attr->wc_flags & IBV_WC_EX_WITH_DLID_PATH_BITS)
        cq->read_dlid_path_bits = read_dlid_path_bits;
    if (attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)
        cq->read_completion_ts = read_completion_ts;
    if (attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
        cq->read_completion_wallclock_ns = read_completion_wallclock_ns;
    return cq;
}
