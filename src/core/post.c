/* Taking a program's requests into the send queue. */
#include "copy.h"
#include "qp.h"

enum { ALL_FLAGS = VIA_FENCE * 2 - 1 };

static __attribute__((cold)) int refuse(const struct via_qp *qp, const struct via_request *request)
{
    if (request->op > VIA_OP_COMPARE_SWAP)
        return fail(-EINVAL, "operation %u cannot be posted", (unsigned)request->op);
    if (request->flags & ~(unsigned)ALL_FLAGS)
        return fail(-EINVAL, "unknown flags 0x%x", request->flags & ~(unsigned)ALL_FLAGS);
    if (request->piece_count > qp->options.send_pieces)
        return fail(-EINVAL, "the request has %u pieces, and its queue pair takes %u", request->piece_count,
                    qp->options.send_pieces);
    return fail(-EINVAL, "only sends and writes can be inline, or carry an immediate");
}

static inline int copy_inline(const struct via_qp *qp, struct work *work, const struct via_request *request)
{
    uint8_t *bytes = (uint8_t *)&work->pieces[1];
    uint32_t length = 0;

    for (uint32_t i = 0; i < request->piece_count; i++) {
        const struct via_piece *piece = &request->pieces[i];
        if (UNLIKELY(piece->length > qp->options.inline_bytes - length))
            return fail(-EINVAL, "the request is longer than its queue pair's %u inline bytes",
                        qp->options.inline_bytes);
        copy_bytes(bytes + length, piece->address, piece->length, 0);
        length += piece->length;
    }
    work->pieces[0] = (struct via_piece){.address = bytes, .length = length};
    work->length = length;
    work->bad_length = false;
    return 0;
}

static inline int enqueue(struct via_qp *qp, const struct via_request *request)
{
    struct send_queue *sq = &qp->sq;
    struct work *work = work_at(sq, sq->tail);
    unsigned op = request->op, flags = request->flags;
    unsigned allowed = op_fetches(op) ? ALL_FLAGS & ~(VIA_INLINE | VIA_IMMEDIATE) : ALL_FLAGS;

    if (UNLIKELY(op > VIA_OP_COMPARE_SWAP || flags & ~allowed || request->piece_count > qp->options.send_pieces))
        return refuse(qp, request);
    if (UNLIKELY(!sq->vacancy))
        return fail(-ENOSPC, "the send queue is full; polling a signalled request's completion makes room");

    if (flags & VIA_INLINE) {
        if (UNLIKELY(copy_inline(qp, work, request)))
            return -EINVAL;
    } else {
        uint64_t length = copy_pieces(work->pieces, request->pieces, request->piece_count);
        work->length = (uint32_t)length;
        work->bad_length = op_is_atomic(op) ? length != sizeof(uint64_t) : length > MESSAGE_BYTES_MAX;
    }
    work->id = request->id;
    work->op = (uint8_t)op;
    work->flags = (uint8_t)flags;
    work->immediate = request->immediate;
    if (op != VIA_OP_SEND) {
        work->remote_address = request->remote_address;
        work->remote_key = request->remote_key;
        work->operands = (struct frame_operands){request->operand, request->compare};
    }
    sq->tail++;
    sq->vacancy--;
    return 0;
}

int via_qp_post(struct via_qp *qp, const struct via_request *requests, int count)
{
    struct via_nic *nic = qp->object.nic;
    int posted = 0, error = nic_lock(nic);

    if (UNLIKELY(error))
        return error;
    if (UNLIKELY(qp->attr.state < VIA_QP_READY))
        error = fail(-ENOTCONN, "a queue pair takes no requests before it is READY");
    while (!error && posted < count && !(error = enqueue(qp, &requests[posted])))
        posted++;

    qp->counters.requests_posted += (uint64_t)posted;
    if (UNLIKELY(qp->attr.state == VIA_QP_ERROR))
        qp_flush(qp);
    else if (posted)
        qp_transmit(qp);
    lock_release(&nic->lock);
    return posted ? posted : error;
}
