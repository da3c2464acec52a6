/* An EFA's completions, and libefa's ways to read more of them. */
#include "../front.h"

enum { NO_ADDRESS_HANDLE = 0xffff };

/* The device's own codes, which programs get as vendor_err. */
enum {
    EFA_FLUSHED = 1,
    EFA_INTERNAL_ERROR = 2,
    EFA_INVALID_LKEY = 5,
    EFA_LOCAL_BAD_LENGTH = 6,
    EFA_BAD_ADDRESS = 7,
    EFA_ABORT = 8,
    EFA_BAD_DEST_QPN = 9,
    EFA_RNR = 10,
    EFA_REMOTE_BAD_LENGTH = 11,
    EFA_UNRESPONSIVE = 13,
    EFA_UNKNOWN_PEER = 14,
    EFA_UNREACHABLE = 15,
    EFA_FEATURE_MISMATCH = 18,
};

static const struct {
    uint8_t status, vendor_err;
} outcomes[] = {
    [VIA_STATUS_FLUSHED] = {IBV_WC_WR_FLUSH_ERR, EFA_FLUSHED},
    [VIA_STATUS_LOCAL_LENGTH] = {IBV_WC_LOC_LEN_ERR, EFA_LOCAL_BAD_LENGTH},
    [VIA_STATUS_LOCAL_PROTECTION] = {IBV_WC_LOC_PROT_ERR, EFA_INVALID_LKEY},
    [VIA_STATUS_REMOTE_ACCESS] = {IBV_WC_REM_ACCESS_ERR, EFA_BAD_ADDRESS},
    [VIA_STATUS_REMOTE_INVALID_REQUEST] = {IBV_WC_REM_INV_REQ_ERR, EFA_REMOTE_BAD_LENGTH},
    [VIA_STATUS_REMOTE_OPERATION] = {IBV_WC_REM_ABORT_ERR, EFA_ABORT},
    [VIA_STATUS_RETRY_EXCEEDED] = {IBV_WC_RESP_TIMEOUT_ERR, EFA_UNRESPONSIVE},
    [VIA_STATUS_RNR_RETRY_EXCEEDED] = {IBV_WC_RNR_RETRY_EXC_ERR, EFA_RNR},
    [VIA_STATUS_NO_DESTINATION] = {IBV_WC_REM_INV_RD_REQ_ERR, EFA_BAD_DEST_QPN},
    [VIA_STATUS_UNREACHABLE] = {IBV_WC_RESP_TIMEOUT_ERR, EFA_UNREACHABLE},
    [VIA_STATUS_UNKNOWN_SOURCE] = {IBV_WC_REM_OP_ERR, EFA_UNKNOWN_PEER},
    [VIA_STATUS_MISMATCH] = {IBV_WC_REM_INV_REQ_ERR, EFA_FEATURE_MISMATCH},
    /* Only injected faults give these. */
    [VIA_STATUS_BIND] = {IBV_WC_LOC_QP_OP_ERR, EFA_INTERNAL_ERROR},
    [VIA_STATUS_GENERAL] = {IBV_WC_GENERAL_ERR, EFA_INTERNAL_ERROR},
    [VIA_STATUS_FATAL] = {IBV_WC_FATAL_ERR, EFA_INTERNAL_ERROR},
    [VIA_STATUS_LOCAL_ACCESS] = {IBV_WC_LOC_ACCESS_ERR, EFA_INVALID_LKEY},
};

/* libefa calls a read a send. It gives the opcode of a failure too, and libfabric relies on that. */
void efa_convert(const struct via_completion *from, struct ibv_wc *to)
{
    *to = (struct ibv_wc){.wr_id = from->id,
                          .status = outcomes[from->status].status,
                          .opcode = from->op == VIA_OP_WRITE ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
                          .vendor_err = outcomes[from->status].vendor_err,
                          .qp_num = from->qp_number};
    if (from->op < VIA_OP_RECEIVE)
        return;
    to->opcode = from->op == VIA_OP_RECEIVE ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    to->byte_len = from->length;
    to->imm_data = from->immediate;
    to->src_qp = from->source_number;
    to->wc_flags = from->flags & VIA_IMMEDIATE ? IBV_WC_WITH_IMM : 0;
    to->slid = from->status || from->source_lid & VIA_SOURCE_UNKNOWN ? NO_ADDRESS_HANDLE : from->source_lid;
}

static struct cq *cq_of(struct efadv_cq *cq)
{
    return CONTAINER_OF(cq, struct cq, efadv);
}

/* Only of a sender that has no address handle. */
static int read_sgid(struct efadv_cq *efadv, union ibv_gid *sgid)
{
    struct cq *cq = cq_of(efadv);
    struct via_address address;
    if (!(cq->native.source_lid & VIA_SOURCE_UNKNOWN) ||
        via_nic_find_address(bridge_nic(cq->verbs.context), cq->native.source_lid ^ VIA_SOURCE_UNKNOWN, &address))
        return -ENOENT;
    memcpy(sgid, &address, sizeof *sgid);
    return 0;
}

static bool is_unsolicited(struct efadv_cq *efadv)
{
    return cq_of(efadv)->native.flags & VIA_NO_RECEIVE;
}

struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *init,
                                  struct efadv_cq_init_attr *efa_init, uint32_t size)
{
    struct efadv_cq_init_attr ours;
    int result = efa_read_struct(&ours, sizeof ours, efa_init, size, END_OF(struct efadv_cq_init_attr, wc_flags));
    if (!result && (ours.flags || ours.wc_flags & ~(uint64_t)(EFADV_WC_WITH_SGID | EFADV_WC_WITH_IS_UNSOLICITED)))
        result = -EOPNOTSUPP;
    if (result)
        return verbs_null(result);
    struct cq *cq = (struct cq *)create_cq_ex(context, init);
    if (cq && ours.wc_flags & EFADV_WC_WITH_SGID)
        cq->efadv.wc_read_sgid = read_sgid;
    if (cq && ours.wc_flags & EFADV_WC_WITH_IS_UNSOLICITED)
        cq->efadv.wc_is_unsolicited = is_unsolicited;
    return (struct ibv_cq_ex *)cq;
}

struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *cq)
{
    return &((struct cq *)cq)->efadv;
}
