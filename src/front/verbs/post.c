/* The hot path: lists of work requests become arrays on the stack, each posted in one native call. */
#include <assert.h>

#include "request.h"

static_assert(sizeof(struct ibv_sge) == sizeof(struct via_piece) &&
                  offsetof(struct ibv_sge, addr) == offsetof(struct via_piece, address) &&
                  offsetof(struct ibv_sge, length) == offsetof(struct via_piece, length) &&
                  offsetof(struct ibv_sge, lkey) == offsetof(struct via_piece, key) &&
                  sizeof(void *) == sizeof(uint64_t),
              "scatter-gather lists pass through unconverted");

enum {
    SENDS = 1 << IBV_WR_SEND | 1 << IBV_WR_SEND_WITH_IMM,
    WRITES = 1 << IBV_WR_RDMA_WRITE | 1 << IBV_WR_RDMA_WRITE_WITH_IMM,
    FETCHES = 1 << IBV_WR_RDMA_READ | 1 << IBV_WR_ATOMIC_CMP_AND_SWP | 1 << IBV_WR_ATOMIC_FETCH_AND_ADD,
    WINDOWS = 1 << IBV_WR_BIND_MW | 1 << IBV_WR_LOCAL_INV,
    RELIABLE = SENDS | WRITES | WINDOWS | 1 << IBV_WR_SEND_WITH_INV | 1 << WR_ATOMIC_WRITE,
};

const struct operation operations[OPCODES] = {
    [IBV_WR_RDMA_WRITE] = {VIA_OP_WRITE, 0},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {VIA_OP_WRITE, VIA_IMMEDIATE},
    [IBV_WR_SEND] = {VIA_OP_SEND, 0},
    [IBV_WR_SEND_WITH_IMM] = {VIA_OP_SEND, VIA_IMMEDIATE},
    [IBV_WR_RDMA_READ] = {VIA_OP_READ, 0},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {VIA_OP_COMPARE_SWAP, 0},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {VIA_OP_FETCH_ADD, 0},
    [IBV_WR_LOCAL_INV] = {VIA_OP_INVALIDATE, 0},
    [IBV_WR_BIND_MW] = {VIA_OP_BIND, 0},
    [IBV_WR_SEND_WITH_INV] = {VIA_OP_SEND, VIA_INVALIDATE},
    [WR_ATOMIC_WRITE] = {VIA_OP_ATOMIC_WRITE, 0},
};

uint32_t post_opcodes(enum ibv_qp_type type)
{
    switch (type) {
    case IBV_QPT_RC:
    case IBV_QPT_XRC_SEND:
        return RELIABLE | FETCHES;
    case IBV_QPT_UC:
        return SENDS | WRITES | WINDOWS;
    case IBV_QPT_UD:
    case IBV_QPT_DRIVER:
        return SENDS;
    default:
        return 0;
    }
}

uint32_t wr_opcodes(enum ibv_qp_type type)
{
    return post_opcodes(type) | (type == IBV_QPT_DRIVER ? WRITES | 1 << IBV_WR_RDMA_READ : 0);
}

int post_refuse_opcode(const struct qp *qp, unsigned opcode)
{
    bool is_of_type = opcode < OPCODES && wr_opcodes(qp->verbs.qp_type) >> opcode & 1;
    return via_fail(-EINVAL, "queue pair 0x%06x is not made for opcode %u%s", qp->verbs.qp_num, opcode,
                    !is_of_type            ? ""
                    : may_post(qp, opcode) ? ": its send_ops_flags lack it"
                                           : ": on SRD that takes ibv_wr_*(), and its bit in send_ops_flags");
}

void post_prepare(struct qp *qp)
{
    qp->opcodes = post_opcodes(qp->verbs.qp_type);
    qp->number_mask = is_efa() ? UINT16_MAX : NUMBER_MASK;
    for (unsigned flags = 0; flags <= SEND_FLAGS; flags++)
        qp->flags[flags] =
            (uint8_t)((flags & IBV_SEND_SIGNALED || qp->signal_all ? 0 : VIA_UNSIGNALLED) |
                      (flags & IBV_SEND_FENCE ? VIA_FENCE : 0) | (flags & IBV_SEND_SOLICITED ? VIA_SOLICITED : 0) |
                      (flags & IBV_SEND_INLINE ? VIA_INLINE : 0));
}

/* The opcodes whose operands lie elsewhere than a write's. */
static bool convert_operands(const struct ibv_send_wr *wr, struct via_request *request, struct via_binding *binding)
{
    switch (wr->opcode) {
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        request->remote_key = wr->wr.atomic.rkey;
        request->operand = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? wr->wr.atomic.swap : wr->wr.atomic.compare_add;
        request->compare = wr->wr.atomic.compare_add;
        /* It would drop the old value. */
        return !(request->flags & VIA_INLINE) || refused_by(via_fail(-EINVAL, "an atomic cannot be inline"));
    case IBV_WR_LOCAL_INV:
        request->piece_count = 0;
        request->flags &= ~(unsigned)VIA_INLINE;
        request->remote_key = wr->invalidate_rkey;
        return true;
    case IBV_WR_BIND_MW:
        request->piece_count = 0;
        request->flags &= ~(unsigned)VIA_INLINE;
        request->binding = binding;
        return window_binding(wr->bind_mw.mw, IBV_MW_TYPE_2, wr->bind_mw.rkey, &wr->bind_mw.bind_info, binding);
    default:
        return true;
    }
}

/* False if it cannot be posted. The members that its operation does not use are left unset. */
ALWAYS_INLINE bool convert_request(const struct qp *qp, const struct ibv_send_wr *wr, struct via_request *request,
                                   struct via_binding *binding)
{
    unsigned opcode = wr->opcode;
    if (UNLIKELY(opcode >= OPCODES || !may_post(qp, opcode)))
        return refused_by(post_refuse_opcode(qp, opcode));
    request->id = wr->wr_id;
    request->op = operations[opcode].op;
    request->flags = operations[opcode].flags | qp->flags[wr->send_flags & SEND_FLAGS];
    request->pieces = (const struct via_piece *)wr->sg_list;
    request->piece_count = (uint32_t)wr->num_sge;
    request->immediate = wr->imm_data;
    if (is_for_datagrams(qp->verbs.qp_type)) {
        if (UNLIKELY(!wr->wr.ud.ah))
            return refused_by(via_fail(-EINVAL, "a datagram needs an address handle"));
        address_datagram(qp, request, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
        return true;
    }
    request->remote_address = wr->wr.rdma.remote_addr;
    request->remote_key = wr->wr.rdma.rkey;
    request->remote_number = wr->qp_type.xrc.remote_srqn;
    return !UNLIKELY(opcode > IBV_WR_RDMA_READ) || convert_operands(wr, request, binding);
}

/* In both loops, a batch that is taken only in part leaves the refused request first in the next, which says why. */

static __attribute__((noinline)) int post_list(struct ibv_qp *qp, struct ibv_send_wr *list,
                                               struct ibv_send_wr **refused)
{
    while (list) {
        struct via_request batch[BATCH];
        struct via_binding bindings[BATCH];
        struct ibv_send_wr *rest = list;
        int count = 0;
        for (; rest && count < BATCH && convert_request((struct qp *)qp, rest, &batch[count], &bindings[count]);
             count++)
            rest = rest->next;
        int taken = count ? via_qp_post(object_of(qp)->native.qp, batch, count) : -EINVAL;
        if (taken < 0) {
            *refused = list;
            return verbs_refuse_request("ibv_post_send", taken);
        }
        if (taken == count)
            list = rest;
        else
            while (list && taken--)
                list = list->next;
    }
    return 0;
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **refused)
{
    struct via_request request;
    /* One send, write or read is the common case, and needs no loop. */
    if (!list || list->next || list->opcode > IBV_WR_RDMA_READ ||
        !convert_request((struct qp *)qp, list, &request, NULL))
        return post_list(qp, list, refused);
    int taken = via_qp_post(object_of(qp)->native.qp, &request, 1);
    if (!UNLIKELY(taken < 0))
        return 0;
    *refused = list;
    return verbs_refuse_request("ibv_post_send", taken);
}

static inline struct via_receive convert_receive(const struct ibv_recv_wr *wr)
{
    return (struct via_receive){wr->wr_id, (const struct via_piece *)wr->sg_list, (uint32_t)wr->num_sge};
}

static const char *receive_call(enum object_kind kind)
{
    return kind == OBJECT_QP ? "ibv_post_recv" : "ibv_post_srq_recv";
}

ALWAYS_INLINE int receive(const struct object *queue, enum object_kind kind, const struct via_receive *batch, int count)
{
    return kind == OBJECT_QP ? via_qp_receive(queue->native.qp, batch, count)
                             : via_srq_receive(queue->native.srq, batch, count);
}

static __attribute__((noinline)) int receive_list(const struct object *queue, struct ibv_recv_wr *list,
                                                  struct ibv_recv_wr **refused)
{
    while (list) {
        struct via_receive batch[BATCH];
        struct ibv_recv_wr *rest = list;
        int count = 0;
        for (; rest && count < BATCH; rest = rest->next)
            batch[count++] = convert_receive(rest);
        int taken = receive(queue, queue->kind, batch, count);
        if (taken < 0) {
            *refused = list;
            return verbs_refuse_receive(receive_call(queue->kind), taken);
        }
        if (taken == count)
            list = rest;
        else
            while (list && taken--)
                list = list->next;
    }
    return 0;
}

ALWAYS_INLINE int post_receives(const struct object *queue, enum object_kind kind, struct ibv_recv_wr *list,
                                struct ibv_recv_wr **refused)
{
    if (!list || list->next)
        return receive_list(queue, list, refused);
    const struct via_receive only = convert_receive(list);
    int taken = receive(queue, kind, &only, 1);
    if (!UNLIKELY(taken < 0))
        return 0;
    *refused = list;
    return verbs_refuse_receive(receive_call(kind), taken);
}

int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    if (UNLIKELY(!qp->recv_cq)) {
        *refused = list;
        return verbs_error(via_fail(-EINVAL, "an XRC queue pair has no receive queue"));
    }
    return post_receives(object_of(qp), OBJECT_QP, list, refused);
}

int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **refused)
{
    return post_receives(object_of(srq), OBJECT_SRQ, list, refused);
}
