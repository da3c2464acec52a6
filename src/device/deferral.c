#include "deferral.h"

#include "qp_state.h"
#include "window.h"

static const char *bad_length_reason(const struct via_qp *qp, const struct wqe *wqe)
{
    if (op_is_on_word(wqe->op))
        return "the pieces of an atomic must add up to 8 bytes";
    if (qp->object.nic->is_efa && wqe->op == VIA_OP_SEND)
        return "an EFA sends at most 8928 bytes in one message";
    if (qp->options.type == VIA_QP_DATAGRAM)
        return qp->options.message_bytes < DATAGRAM_BYTES ? "the datagram is longer than the port's MTU"
                                                          : "the datagram is longer than 4096 bytes";
    return qp->options.message_bytes < MESSAGE_BYTES_MAX ? "the message is longer than the port's max_msg_sz"
                                                         : "the message is longer than 2 GiB";
}

static const char *act_locally(struct via_qp *qp, const struct wqe *wqe)
{
    struct qp_rights rights = {.domain = qp->domain_id};
    struct via_binding binding;

    if (wqe->op == VIA_OP_INVALIDATE)
        return window_invalidate(qp->object.nic, rights, wqe->remote_key);
    rights.number = qp->number;
    memcpy(&binding, wqe->pieces, sizeof binding);
    return window_bind(qp->object.nic, rights, &binding);
}

void qp_defer_unmapped(struct via_qp *qp, const struct wqe *wqe)
{
    ((struct wqe *)wqe)->deferral = DEFER_UNMAPPED;
    engine_retry_by(engine_of(&qp->object), 0); /* the transport stops as at a full lane, but no room will wake it */
}

void qp_fail_unmapped(struct via_qp *qp)
{
    struct dma *dma = qp_dma(qp);
    const struct wqe *wqe = wqe_at(&qp->sq, qp->sq.head);

    /* Other requests may have failed meanwhile, and we no longer know which piece it was. */
    dma->violation = VIOLATION_UNMAPPED;
    dma->violating_piece = (struct via_piece){wqe->pieces->address, wqe->length, wqe->pieces->key};
    qp_fail_bad_request(qp, VIA_STATUS_LOCAL_PROTECTION, violation_text(VIOLATION_UNMAPPED, false));
}

/* Where completions keep their order, even a bad request fails only once all before it are done. */
bool qp_resolve_deferral(struct via_qp *qp)
{
    struct send_queue *sq = &qp->sq;
    uint32_t position = sq->next;
    struct wqe *wqe = wqe_at(sq, position);

    if (sq->head != position && qp_keeps_order(qp))
        return false;
    if (wqe->deferral == DEFER_TAPPED) {
        TAP(qp->object.nic, TAP_DEFERRED, .qp = qp, .wqe = wqe, .position = position);
        return qp_is_sending(qp) && (sq->next != position || wqe->deferral != DEFER_TAPPED);
    }

    const char *refusal = wqe->deferral == DEFER_LOCAL ? act_locally(qp, wqe) : NULL;
    if (wqe->deferral == DEFER_UNMAPPED)
        qp_fail_unmapped(qp);
    else if (wqe->deferral == DEFER_NONE)
        qp_fail_bad_request(qp, VIA_STATUS_LOCAL_PROTECTION, violation_text(qp_dma(qp)->violation, false));
    else if (wqe->deferral == DEFER_BAD_LENGTH)
        qp_fail_bad_request(qp, VIA_STATUS_LOCAL_LENGTH, bad_length_reason(qp, wqe));
    else if (refusal)
        qp_fail_bad_request(qp, VIA_STATUS_BIND, refusal);
    if (qp->attr.state == VIA_QP_ERROR || qp->has_send_error)
        return false;
    if (sq->next != position) /* it has failed alone */
        return true;
    sq->next++;
    qp_retire(qp, VIA_STATUS_SUCCESS);
    qp_check_drained(qp);
    return true;
}
