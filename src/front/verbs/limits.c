/* Where the chosen card takes less than the NIC does. */
#include "front.h"

/* The parts of a ConnectX's request, in bytes. */
enum {
    CONTROL = 16,
    REMOTE = CONTROL + 16,
    ATOMIC = REMOTE + 16,
    WINDOW = CONTROL + 176,
    ADDRESS_HANDLE = 48,
    SRQ_NUMBER = 16,
    PIECE = 16,
    INLINE_LENGTH = 4,
    BLOCK = 64, /* a request takes whole ones */
};

uint32_t limit_of(uint32_t card_limit, uint32_t nic_limit)
{
    return card_limit && card_limit < nic_limit ? card_limit : nic_limit;
}

int limit_check(const char *member, uint32_t value, uint32_t most)
{
    return most && value > most ? via_fail(-EINVAL, "%s is %u, and this card takes at most %u", member, value, most)
                                : 0;
}

/* Each place has room for the longest headers that the queue pair may need. */
static uint64_t header_bytes(const struct ibv_qp_init_attr_ex *init)
{
    uint64_t operations = init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? init->send_ops_flags : UINT64_MAX;
    uint64_t transport = init->qp_type == IBV_QPT_XRC_SEND ? SRQ_NUMBER : 0;
    if (init->qp_type == IBV_QPT_UD)
        return CONTROL + ADDRESS_HANDLE;
    if (operations & (IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV))
        return transport + WINDOW;
    if (operations & (IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD))
        return transport + ATOMIC;
    if (operations & (IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ))
        return transport + REMOTE;
    return transport + CONTROL;
}

int limit_check_qp(const struct ibv_qp_init_attr_ex *init)
{
    const struct card_limits *limits = &the_card()->limits;
    const struct ibv_qp_cap *cap = &init->cap;
    uint64_t inlined = cap->max_inline_data ? INLINE_LENGTH + (uint64_t)cap->max_inline_data : 0;
    uint64_t bytes = header_bytes(init) + greatest(inlined, (uint64_t)cap->max_send_sge * PIECE);
    uint64_t place = (bytes + BLOCK - 1) / BLOCK * BLOCK;

    if (is_efa())
        return efa_check_qp(init);
    if (!init->srq && init->qp_type != IBV_QPT_XRC_SEND &&
        limit_check("max_recv_wr", cap->max_recv_wr, limits->queue_depth))
        return -EINVAL;
    if (!limits->request_bytes || !cap->max_send_wr)
        return 0;
    if (header_bytes(init) + inlined > limits->request_bytes)
        return -EINVAL; /* not explained: no query gives the most inline bytes, so programs try */
    if (cap->max_send_wr * place > limits->send_queue_bytes)
        return via_fail(-EINVAL, "max_send_wr is %u, and this card has room for %u requests of this size (%u bytes)",
                        cap->max_send_wr, (unsigned)(limits->send_queue_bytes / place), (unsigned)place);
    return 0;
}
