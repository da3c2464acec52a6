#include "request.h"

/* As in InfiniBand, a qkey with this bit stands for the queue pair's own. */
#define OWN_QKEY (UINT32_C(1) << 31)

_Static_assert(sizeof(struct via_binding) <= INLINE_BYTES_MIN, "every request has room for a binding");

int refuse_request(const struct via_qp *qp, const struct via_request *request)
{
    if (!takes_op(qp, request->op))
        return via_fail(-EINVAL, "operation %u cannot be posted on this type of queue pair", (unsigned)request->op);
    if (request->piece_count > qp->options.send_pieces)
        return via_fail(-EINVAL, "the request has %u pieces, and its queue pair takes %u", request->piece_count,
                        qp->options.send_pieces);
    return via_fail(
        -EINVAL, "flags 0x%x do not go with this operation; only sends and writes can be inline, or carry an immediate",
        request->flags & ~(unsigned)allowed_flags[request->op]);
}

static void copy_path(struct wqe *wqe, const struct via_path *path)
{
    wqe->destination = path->destination;
    wqe->gid_index = path->gid_index;
    wqe->path_fields = (struct path_fields){(uint32_t)path->service_level << SERVICE_LEVEL_AT |
                                                (uint32_t)path->traffic_class << VIA_FLOW_LABEL_BITS |
                                                path->flow_label % (1U << VIA_FLOW_LABEL_BITS),
                                            path->source_lid, path->hop_limit, path->header_kind};
}

static uint32_t effective_qkey(const struct via_qp *qp, uint32_t qkey)
{
    return qkey & OWN_QKEY ? qp->attr.qkey : qkey;
}

static int check_for_efa(const struct via_request *request)
{
    if (request->flags & (VIA_UNSIGNALLED | VIA_FENCE | VIA_SOLICITED))
        return via_fail(-EINVAL, "an EFA takes only requests that are signalled, and neither fenced nor solicited");
    if (request->op != VIA_OP_SEND && request->piece_count > 1)
        return via_fail(-EINVAL, "an EFA's reads and writes have one piece, not %u", request->piece_count);
    return 0;
}

int copy_destination(const struct via_qp *qp, struct wqe *wqe, const struct via_request *request)
{
    bool has_path = request->flags & VIA_HEADER;

    if (UNLIKELY(request->flags & VIA_INVALIDATE || !request->destination))
        return via_fail(-EINVAL, "a datagram needs a destination, and cannot invalidate");
    if (UNLIKELY(has_path && (request->path->gid_index >= VIA_GIDS || request->path->header_kind > VIA_KIND_NUMBERED)))
        return via_fail(-EINVAL, "a datagram's path needs a GID's index and a kind of header");
    if (qp->object.nic->is_efa && check_for_efa(request))
        return -EINVAL;

    wqe->is_unsent = false;
    wqe->remote_number = request->remote_number;
    if (qp_keeps_order(qp)) {
        copy_path(wqe, has_path ? request->path
                                : &(struct via_path){*request->destination, .hop_limit = VIA_DEFAULT_HOP_LIMIT,
                                                     .gid_index = VIA_GID_CHOSEN});
        wqe->remote_key = effective_qkey(qp, request->remote_key);
    } else { /* it has no header to show */
        wqe->destination = has_path ? request->path->destination : *request->destination;
        wqe->gid_index = has_path ? request->path->gid_index : VIA_GID_CHOSEN;
        *wqe_qkey(&qp->sq, wqe) = effective_qkey(qp, request->qkey);
    }
    if (UNLIKELY(wqe->length > qp->object.nic->info.limits.datagram_bytes && request->op == VIA_OP_SEND) ||
        UNLIKELY(wqe->length > qp->options.message_bytes))
        wqe->deferral = DEFER_BAD_LENGTH;
    return 0;
}

int copy_extras(const struct via_qp *qp, struct wqe *wqe, const struct via_request *request)
{
    if (request->flags & VIA_INVALIDATE && request->flags & VIA_IMMEDIATE)
        return via_fail(-EINVAL, "a send that invalidates can have no immediate");
    if (request->op == VIA_OP_BIND && !request->binding)
        return via_fail(-EINVAL, "a bind needs a binding");
    if (request->flags & VIA_HEADER)
        return via_fail(-EINVAL, "only a datagram has a path");

    wqe->is_unsent = false;
    wqe->remote_number = request->remote_number;
    if (request->op == VIA_OP_BIND)
        memcpy(wqe->pieces, request->binding, sizeof *request->binding);
    else
        wqe->operands = (struct atomic_operands){request->operand, request->compare};

    if (request->op >= VIA_OP_BIND) {
        wqe->deferral = DEFER_LOCAL;
        wqe->length = 0;
    } else if (op_is_on_word(request->op) ? wqe->length != sizeof(uint64_t) : wqe->length > qp->options.message_bytes) {
        wqe->deferral = DEFER_BAD_LENGTH;
    }
    return 0;
}
