/* An EFA's queue pairs: their sizes, and making those for SRD. */
#include "../front.h"

/* Inline writes need places of twice the size. */
static uint32_t deepest_send_queue(bool has_inline_writes)
{
    return the_card()->limits.queue_depth >> has_inline_writes;
}

static uint32_t deepest_receive_queue(uint32_t pieces)
{
    return the_card()->limits.receive_pieces / at_least_one(pieces);
}

static int check_request(uint32_t pieces, uint32_t inline_bytes)
{
    const struct card_limits *limits = &the_card()->limits;
    if (inline_bytes > limits->inline_bytes)
        return -EINVAL; /* not explained: programs that know nothing of EFA try for the most */
    return limit_check("max_send_sge", pieces, limits->pieces);
}

int efa_check_qp(const struct ibv_qp_init_attr_ex *init)
{
    const struct ibv_qp_cap *cap = &init->cap;
    if (check_request(cap->max_send_sge, cap->max_inline_data) ||
        limit_check("max_send_wr", cap->max_send_wr, deepest_send_queue(false)) ||
        limit_check("max_recv_sge", cap->max_recv_sge, EFA_RECEIVE_PIECES))
        return -EINVAL;
    return limit_check("max_recv_wr", cap->max_recv_wr, deepest_receive_queue(cap->max_recv_sge));
}

struct ibv_qp_cap efa_round_up(struct ibv_qp_cap cap)
{
    uint32_t pieces = at_least_one(cap.max_recv_sge);
    cap.max_send_wr = power_of_two_from(cap.max_send_wr);
    cap.max_recv_wr = power_of_two_from(cap.max_recv_wr * pieces) / pieces;
    return cap;
}

int efadv_get_max_sq_depth(struct ibv_context *context, struct efadv_sq_depth_attr *attr, uint32_t size)
{
    struct efadv_sq_depth_attr ours;
    int result = efa_read_struct(&ours, sizeof ours, attr, size, sizeof ours);
    (void)context;
    if (!result && (check_request(ours.max_send_sge, ours.max_inline_data) ||
                    limit_check("max_rdma_sge", ours.max_rdma_sge, the_card()->limits.read_pieces)))
        result = -EINVAL;
    return result ? -verbs_error(result) : (int)deepest_send_queue(ours.flags & EFADV_DEPTH_WITH_INLINE_WRITE);
}

int efadv_get_max_rq_depth(struct ibv_context *context, struct efadv_rq_depth_attr *attr, uint32_t size)
{
    int result = efa_admit(size, END_OF(struct efadv_rq_depth_attr, max_recv_sge));
    (void)context;
    if (!result && attr->comp_mask)
        result = via_fail(-EINVAL, "comp_mask must be 0");
    if (!result)
        result = limit_check("max_recv_sge", attr->max_recv_sge, EFA_RECEIVE_PIECES);
    return result ? -verbs_error(result) : (int)deepest_receive_queue(attr->max_recv_sge);
}

/* Hints only tell a card how to schedule. */
static void ignore_hints(struct efadv_qp *qp, uint32_t hints)
{
    (void)qp, (void)hints;
}

static int check_srd(const struct ibv_qp_init_attr_ex *init, const struct efadv_qp_init_attr *efa_init)
{
    if (init->qp_type != IBV_QPT_DRIVER || efa_init->reserved)
        return via_fail(-EINVAL, "qp_type must be IBV_QPT_DRIVER, and `reserved` 0");
    if (efa_init->driver_qp_type != EFADV_TYPE_SRD || efa_init->wr_flags & ~(uint64_t)EFADV_WR_WITH_HINTS ||
        efa_init->flags & ~(EFADV_QP_UNSOLICITED_WRITES | EFADV_QP_INLINE_WRITES))
        return -EOPNOTSUPP;
    return limit_check("max_send_wr", init->cap.max_send_wr,
                       deepest_send_queue(efa_init->flags & EFADV_QP_INLINE_WRITES));
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init,
                                  struct efadv_qp_init_attr *efa_init, uint32_t size)
{
    struct efadv_qp_init_attr ours;
    int result = efa_read_struct(&ours, sizeof ours, efa_init, size, END_OF(struct efadv_qp_init_attr, driver_qp_type));
    if (result || (result = check_srd(init, &ours)))
        return verbs_null(result);
    struct qp *qp = (struct qp *)qp_create(
        context, init, ours.flags & EFADV_QP_UNSOLICITED_WRITES ? VIA_QP_WRITES_TAKE_NO_RECEIVE : 0);
    if (qp && ours.flags & EFADV_QP_INLINE_WRITES)
        qp->batch.inline_ops |= 1 << VIA_OP_WRITE;
    if (qp && ours.wr_flags)
        qp->efadv.wr_set_processing_hints = ignore_hints;
    return (struct ibv_qp *)qp;
}

struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init, uint32_t type)
{
    if (!object_is(pd, OBJECT_PD, NULL))
        return verbs_null(-EINVAL);
    struct ibv_qp_init_attr_ex extended = qp_extend_init(pd, init);
    struct efadv_qp_init_attr efa_init = {.driver_qp_type = type};
    struct ibv_qp *qp = efadv_create_qp_ex(pd->context, &extended, &efa_init, sizeof efa_init);
    init->cap = extended.cap;
    return qp;
}

struct efadv_qp *efadv_qp_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
    return &((struct qp *)qp)->efadv;
}
