/* Taking a program's requests into the send queue. */
#pragma once

#include "qp.h"

enum {
    ANY_OP_FLAGS = VIA_SOLICITED | VIA_UNSIGNALLED | VIA_FENCE | VIA_TOGETHER,
    WRITE_FLAGS = ANY_OP_FLAGS | VIA_INLINE | VIA_IMMEDIATE,
};
static const uint8_t allowed_flags[VIA_OP_INVALIDATE + 1] = {
    [VIA_OP_SEND] = WRITE_FLAGS | VIA_INVALIDATE | VIA_HEADER,
    [VIA_OP_WRITE] = WRITE_FLAGS | VIA_HEADER,
    [VIA_OP_READ] = ANY_OP_FLAGS | VIA_HEADER,
    [VIA_OP_FETCH_ADD] = ANY_OP_FLAGS | VIA_INLINE, /* the old value lands in our copy, and is dropped */
    [VIA_OP_COMPARE_SWAP] = ANY_OP_FLAGS,
    [VIA_OP_ATOMIC_WRITE] = ANY_OP_FLAGS | VIA_INLINE,
    [VIA_OP_BIND] = ANY_OP_FLAGS,
    [VIA_OP_INVALIDATE] = ANY_OP_FLAGS,
};

__attribute__((cold)) int refuse_request(const struct via_qp *qp, const struct via_request *request);
/* The parts of a request that plain sends, reads and writes on a connection lack: the first for a datagram, and the
 * second for anything else. */
int copy_destination(const struct via_qp *qp, struct wqe *wqe, const struct via_request *request);
int copy_extras(const struct via_qp *qp, struct wqe *wqe, const struct via_request *request);

static inline bool takes_op(const struct via_qp *qp, unsigned op)
{
    return op <= VIA_OP_INVALIDATE && qp->postable >> op & 1;
}

static inline int copy_inline(const struct via_qp *qp, struct wqe *wqe, const struct via_request *request)
{
    uint8_t *bytes = (uint8_t *)&wqe->pieces[1];
    uint32_t length = 0;

    for (uint32_t i = 0; i < request->piece_count; i++) {
        const struct via_piece *piece = &request->pieces[i];
        if (UNLIKELY(piece->length > qp->options.inline_bytes - length))
            return via_fail(-EINVAL, "the request is longer than its queue pair's %u inline bytes",
                            qp->options.inline_bytes);
        copy_bytes(bytes + length, piece->address, piece->length);
        length += piece->length;
    }
    wqe->pieces[0] = (struct via_piece){.address = bytes, .length = length};
    wqe->length = length;
    wqe->deferral = DEFER_NONE;
    return 0;
}

static inline int qp_enqueue(struct via_qp *qp, const struct via_request *request)
{
    struct send_queue *sq = &qp->sq;
    struct wqe *wqe = wqe_at(sq, sq->tail);
    unsigned op = request->op, flags = request->flags;

    if (UNLIKELY(!takes_op(qp, op) || flags & ~(unsigned)allowed_flags[op] ||
                 request->piece_count > qp->options.send_pieces))
        return refuse_request(qp, request);
    if (UNLIKELY(!sq->free_slots))
        return via_fail(-ENOSPC, "the send queue is full; polling a signalled request's completion makes room");

    if (flags & VIA_INLINE) {
        if (UNLIKELY(copy_inline(qp, wqe, request)))
            return -EINVAL;
    } else {
        uint64_t length = copy_pieces(wqe->pieces, request->pieces, request->piece_count);
        wqe->length = (uint32_t)length;
        wqe->deferral = length > qp->options.message_bytes ? DEFER_BAD_LENGTH : DEFER_NONE;
    }
    wqe->id = request->id;
    wqe->op = (uint8_t)op;
    wqe->flags = (uint8_t)flags;
    wqe->immediate = request->immediate;
    if (op != VIA_OP_SEND) {
        wqe->remote_address = request->remote_address;
        wqe->remote_key = request->remote_key;
    }
    if ((op > VIA_OP_READ || flags & (VIA_INVALIDATE | VIA_HEADER) || qp->is_unusual) &&
        (qp_is_for_datagrams(qp) ? copy_destination(qp, wqe, request) : copy_extras(qp, wqe, request)))
        return -EINVAL;
    sq->tail++;
    sq->free_slots--;
    return 0;
}
