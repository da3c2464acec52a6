/* The ibv_wr_* calls, which build requests a member at a time, and then post all of them or none. */
#include <assert.h>

#include "request.h"

/* An IBV_QP_EX_WITH_ flag is the bit of its opcode, but for this one. */
static_assert(IBV_QP_EX_WITH_SEND_WITH_INV == 1 << IBV_WR_SEND_WITH_INV, "flags pass through unconverted");
enum { ATOMIC_WRITE_BIT = 1 << WR_ATOMIC_WRITE };

static struct wr_batch *batch_of(struct ibv_qp_ex *qp)
{
    return &((struct qp *)qp)->batch;
}

/* The request whose data and destination are being set. Before the first, that is a spare. */
static struct via_request *last(const struct wr_batch *batch)
{
    return batch->next - 1;
}

static void *extra_of(const struct via_request *request)
{
    return (void *)request->pieces;
}

/* ibv_wr_complete() reports the first mistake, and posts nothing, so the calls between may write to any request. */
static __attribute__((cold)) struct via_request *record_error(struct wr_batch *batch, int error)
{
    if (!batch->error)
        batch->error = error;
    return last(batch);
}

/* Stores are what posting costs, as they queue up behind those to the peer's ring: so this makes few. */
ALWAYS_INLINE struct via_request *begin(struct ibv_qp_ex *verbs, enum ibv_wr_opcode opcode)
{
    struct qp *qp = (struct qp *)verbs;
    struct wr_batch *batch = &qp->batch;
    struct via_request *request = batch->next;
    if (UNLIKELY(!(batch->opcodes >> opcode & 1)))
        return record_error(batch, post_refuse_opcode(qp, opcode));
    if (UNLIKELY(request == batch->end))
        return record_error(batch, via_fail(-ENOSPC, "there are more requests than the send queue holds"));
    batch->next = request + 1;
    request->id = verbs->wr_id;
    request->op = operations[opcode].op;
    request->flags = operations[opcode].flags | qp->flags[verbs->wr_flags & SEND_FLAGS & ~(unsigned)IBV_SEND_INLINE];
    request->pieces = request[-1].pieces + batch->extra_pieces;
    request->piece_count = request->immediate = 0;
    request->destination = NULL;
    return request;
}

ALWAYS_INLINE struct via_request *begin_remote(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t key,
                                               uint64_t address)
{
    struct via_request *request = begin(qp, opcode);
    request->remote_key = key;
    request->remote_address = address;
    return request;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t length)
{
    struct via_request *request = last(batch_of(qp));
    *(struct via_piece *)extra_of(request) = (struct via_piece){(void *)(uintptr_t)address, length, key};
    request->piece_count = 1;
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *pieces)
{
    struct wr_batch *batch = batch_of(qp);
    if (count > batch->pieces) {
        record_error(batch,
                     via_fail(-EINVAL, "a request has %zu pieces, and max_send_sge is %u", count, batch->pieces));
    } else if (count) {
        last(batch)->piece_count = (uint32_t)count;
        memcpy(extra_of(last(batch)), pieces, count * sizeof *pieces);
    }
}

/* Returns where to copy the bytes, which the program may reuse at once; or NULL if they do not fit. */
static inline char *make_inline(struct wr_batch *batch, size_t length)
{
    struct via_request *request = last(batch);
    struct via_piece *piece = extra_of(request);
    if (UNLIKELY(length > batch->inline_bytes || !(batch->inline_ops >> request->op & 1))) {
        record_error(batch, via_fail(-EINVAL, "only sends%s of up to %u bytes can be inline",
                                     batch->inline_ops >> VIA_OP_WRITE & 1 ? " and writes" : "", batch->inline_bytes));
        return NULL;
    }
    piece->address = piece + 1;
    piece->length = (uint32_t)length;
    request->piece_count = 1;
    request->flags |= VIA_INLINE;
    return (char *)(piece + 1);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *bytes, size_t length)
{
    char *to = make_inline(batch_of(qp), length);
    if (to && length)
        memcpy(to, bytes, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *parts)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(length, parts[i].length, &length))
            length = SIZE_MAX;
    char *to = make_inline(batch_of(qp), length);
    for (size_t i = 0; to && i < count; i++)
        if (parts[i].length)
            to = mempcpy(to, parts[i].addr, parts[i].length);
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t number, uint32_t qkey)
{
    if (ah && is_for_datagrams(qp->qp_base.qp_type))
        address_datagram((struct qp *)qp, last(batch_of(qp)), ah, number, qkey);
    else
        record_error(batch_of(qp),
                     via_fail(-EINVAL, "only a UD or SRD queue pair takes an address handle, and not NULL"));
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t number)
{
    last(batch_of(qp))->remote_number = number;
}

static void wr_send(struct ibv_qp_ex *qp)
{
    begin(qp, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 immediate)
{
    begin(qp, IBV_WR_SEND_WITH_IMM)->immediate = immediate;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t key)
{
    begin(qp, IBV_WR_SEND_WITH_INV)->immediate = key;
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    begin_remote(qp, IBV_WR_RDMA_WRITE, key, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, __be32 immediate)
{
    begin_remote(qp, IBV_WR_RDMA_WRITE_WITH_IMM, key, address)->immediate = immediate;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    begin_remote(qp, IBV_WR_RDMA_READ, key, address);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t compare, uint64_t swap)
{
    struct via_request *request = begin_remote(qp, IBV_WR_ATOMIC_CMP_AND_SWP, key, address);
    request->compare = compare;
    request->operand = swap;
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t add)
{
    begin_remote(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, key, address)->operand = add;
}

static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, const void *value)
{
    begin_remote(qp, WR_ATOMIC_WRITE, key, address);
    wr_set_inline_data(qp, (void *)value, sizeof(uint64_t));
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t key)
{
    begin(qp, IBV_WR_LOCAL_INV)->remote_key = key;
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t key, const struct ibv_mw_bind_info *info)
{
    struct wr_batch *batch = batch_of(qp);
    struct via_request *request = begin(qp, IBV_WR_BIND_MW);
    request->binding = extra_of(request);
    if (!window_binding(mw, IBV_MW_TYPE_2, key, info, extra_of(request)))
        record_error(batch, -EINVAL);
}

static void wr_start(struct ibv_qp_ex *qp)
{
    if (UNLIKELY(batch_of(qp)->is_instrumented))
        (void)object_is(qp, OBJECT_QP, NULL); /* for its report; this call cannot refuse */
    lock_acquire(&batch_of(qp)->lock);
}

static void wr_abort(struct ibv_qp_ex *qp)
{
    struct wr_batch *batch = batch_of(qp);
    batch->next = batch->first;
    batch->error = 0;
    lock_release(&batch->lock);
}

static __attribute__((cold)) int admit_batch(const struct qp *qp)
{
    for (const struct via_request *each = qp->batch.first; via_check_is_on() && each < qp->batch.next; each++)
        checked_request(qp, each->pieces, each->op == VIA_OP_ATOMIC_WRITE ? 0 : each->piece_count,
                        each->flags & VIA_INLINE);
    return via_fault_call("ibv_post_send");
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    struct wr_batch *batch = batch_of(qp);
    int result = batch->error, count = (int)(batch->next - batch->first);
    if (UNLIKELY(batch->is_instrumented) && !result)
        result = admit_batch((struct qp *)qp);
    if (!result && count) {
        if (count > 1)
            batch->first->flags |= VIA_TOGETHER;
        result = via_qp_post(object_of(qp)->native.qp, batch->first, count);
    }
    if (UNLIKELY(result < 0)) {
        wr_abort(qp);
        return verbs_refuse_request("ibv_wr_complete", result);
    }
    batch->next = batch->first;
    lock_release(&batch->lock);
    return 0;
}

static void fill_calls(struct ibv_qp_ex *qp)
{
    qp->wr_start = wr_start;
    qp->wr_complete = wr_complete;
    qp->wr_abort = wr_abort;
    qp->wr_send = wr_send;
    qp->wr_send_imm = wr_send_imm;
    qp->wr_send_inv = wr_send_inv;
    qp->wr_rdma_write = wr_rdma_write;
    qp->wr_rdma_write_imm = wr_rdma_write_imm;
    qp->wr_rdma_read = wr_rdma_read;
    qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
    qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
    newer_qp_calls(qp)->wr_atomic_write = wr_atomic_write;
    qp->wr_local_inv = wr_local_inv;
    qp->wr_bind_mw = wr_bind_mw;
    qp->wr_set_sge = wr_set_sge;
    qp->wr_set_sge_list = wr_set_sge_list;
    qp->wr_set_inline_data = wr_set_inline_data;
    qp->wr_set_inline_data_list = wr_set_inline_data_list;
    qp->wr_set_ud_addr = wr_set_ud_addr;
    qp->wr_set_xrc_srqn = wr_set_xrc_srqn;
}

int wr_batch_prepare(struct qp *qp, uint64_t operation_flags)
{
    const struct ibv_qp_cap *cap = &qp->granted;
    uint64_t opcodes = operation_flags & QP_EX_WITH_ATOMIC_WRITE
                           ? operation_flags ^ (QP_EX_WITH_ATOMIC_WRITE | ATOMIC_WRITE_BIT)
                           : operation_flags;
    if (operation_flags & ATOMIC_WRITE_BIT || opcodes & ~(uint64_t)wr_opcodes(qp->verbs.qp_type))
        return -EOPNOTSUPP;

    /* Wherever there are windows there are 64 inline bytes, so a binding fits too. */
    size_t inline_pieces = 1 + (cap->max_inline_data + sizeof(struct via_piece) - 1) / sizeof(struct via_piece);
    struct wr_batch *batch = &qp->batch;
    batch->opcodes = (uint32_t)opcodes;
    batch->is_instrumented = is_instrumented(qp->verbs.context);
    batch->pieces = cap->max_send_sge;
    batch->inline_bytes = cap->max_inline_data;
    batch->inline_ops = 1 << VIA_OP_SEND | (is_efa() ? 0 : 1 << VIA_OP_WRITE | 1 << VIA_OP_ATOMIC_WRITE);
    batch->extra_pieces = inline_pieces > batch->pieces ? inline_pieces : batch->pieces;
    size_t place_bytes = sizeof(struct via_request) + batch->extra_pieces * sizeof(struct via_piece);
    int result = buffer_allocate(qp->verbs.pd, (1 + (size_t)cap->max_send_wr) * place_bytes, &batch->buffer);
    if (result)
        return result;
    lock_init(&batch->lock);
    struct via_request *spare = batch->buffer.bytes;
    batch->next = batch->first = spare + 1;
    batch->end = batch->first + cap->max_send_wr;
    *spare = (struct via_request){.pieces = (struct via_piece *)batch->end};
    fill_calls(&qp->extended);
    return 0;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    struct qp *ours = (struct qp *)qp;
    return ours->batch.buffer.bytes ? &ours->extended : verbs_null(-EOPNOTSUPP);
}
