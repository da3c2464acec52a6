#include "fixture.h"

struct target to_a, to_b;

struct ibv_qp_init_attr_ex srd_init_attr(const struct end *end)
{
    return (struct ibv_qp_init_attr_ex){
        .send_cq = end->cq,
        .recv_cq = end->cq,
        .cap = {DEPTH, DEPTH, 2, 1, INLINE_BYTES},
        .qp_type = IBV_QPT_DRIVER,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = end->pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |
                          IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
    };
}

struct ibv_qp *create_srd(struct end *end, struct ibv_qp_init_attr_ex *init, uint16_t flags)
{
    struct {
        uint64_t comp_mask;
        uint32_t type;
        uint16_t flags, rest;
    } efa_init = {.type = EFADV_QP_DRIVER_TYPE_SRD, .flags = flags};

    return efadv_create_qp_ex(end->context, init, (void *)&efa_init, sizeof efa_init);
}

void make_ready(struct end *end, int rnr_retry)
{
    struct ibv_qp_attr attr = {.port_num = 1, .qkey = QKEY, .rnr_retry = (uint8_t)rnr_retry};

    assert_int_equal(move(end, attr, IBV_QPS_INIT, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY), 0);
    assert_int_equal(move(end, attr, IBV_QPS_RTR, IBV_QP_STATE), 0);
    assert_int_equal(
        move(end, attr, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN | (rnr_retry < 0 ? 0 : IBV_QP_RNR_RETRY)), 0);
}

void make_srd(struct end *end, uint16_t flags, int rnr_retry)
{
    struct ibv_qp_init_attr_ex init = srd_init_attr(end);

    if (end->qp)
        assert_int_equal(ibv_destroy_qp(end->qp), 0);
    assert_non_null(end->qp = create_srd(end, &init, flags));
    make_ready(end, rnr_retry);
    (end == &a ? &to_a : &to_b)->number = end->qp->qp_num;
}

union ibv_gid own_gid(const struct end *end)
{
    union ibv_gid gid;

    assert_int_equal(ibv_query_gid(end->context, 1, 0, &gid), 0);
    return gid;
}

struct ibv_ah *ah_for(const struct end *from, union ibv_gid gid)
{
    struct ibv_ah *ah = ibv_create_ah(from->pd, &(struct ibv_ah_attr){.grh.dgid = gid, .is_global = 1, .port_num = 1});

    assert_non_null(ah);
    return ah;
}

struct target target_of(const struct end *from, const struct end *to)
{
    return (struct target){ah_for(from, own_gid(to)), to->qp->qp_num, QKEY, to->mr->rkey, (uintptr_t)to->buffer};
}

int open_srd_ends(void **state)
{
    (void)state;
    open_end_without_qp(&a, SEED_A, EFA_RIGHTS);
    open_end_without_qp(&b, SEED_B, EFA_RIGHTS);
    make_srd(&a, 0, -1);
    make_srd(&b, 0, -1);
    to_a = target_of(&b, &a);
    to_b = target_of(&a, &b);
    return 0;
}

int try_srd(struct end *from, struct target to, enum ibv_wr_opcode opcode, uint64_t id, struct ibv_sge piece)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(from->qp);

    ibv_wr_start(qp);
    qp->wr_id = id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    if (opcode == IBV_WR_RDMA_READ)
        ibv_wr_rdma_read(qp, to.key, to.address);
    else if (opcode == IBV_WR_RDMA_WRITE)
        ibv_wr_rdma_write(qp, to.key, to.address);
    else if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        ibv_wr_rdma_write_imm(qp, to.key, to.address, (uint32_t)id);
    else
        ibv_wr_send_imm(qp, (uint32_t)id);
    if (piece.lkey)
        ibv_wr_set_sge_list(qp, 1, &piece);
    else
        ibv_wr_set_inline_data(qp, (void *)(uintptr_t)piece.addr, piece.length);
    ibv_wr_set_ud_addr(qp, to.ah, to.number, to.qkey);
    return ibv_wr_complete(qp);
}

void post_srd(struct end *from, struct target to, enum ibv_wr_opcode opcode, uint64_t id, uint32_t length)
{
    assert_int_equal(try_srd(from, to, opcode, id, piece_of(from, 0, length)), 0);
}

struct ibv_wc fail_with(struct end *end, enum ibv_wc_status status, enum vendor_error error)
{
    struct ibv_wc wc = complete(end, status);

    assert_int_equal(wc.vendor_err, error);
    return wc;
}

void assert_usable(void)
{
    post_receive(&b, 77, 0, 64);
    post_srd(&a, to_b, IBV_WR_SEND, 78, 64);
    assert_int_equal(complete(&a, IBV_WC_SUCCESS).wr_id, 78);
    assert_int_equal(complete(&b, IBV_WC_SUCCESS).imm_data, 78);
}
