#include "placement.h"

#include "diagnosis.h"
#include "qp_state.h"

static enum nak refuse(struct via_qp *qp, enum nak nak, const char *reason)
{
    if (qp->options.type != VIA_QP_UNRELIABLE && qp_keeps_order(qp))
        qp_fail(qp, nak == NAK_ACCESS ? VIA_EVENT_ACCESS_VIOLATION : VIA_EVENT_INVALID_REQUEST, reason);
    return nak;
}

void abandon_message(struct via_qp *qp)
{
    struct inbound *inbound = &qp->inbound;

    if (inbound->has_claimed)
        memcpy(receive_at(qp->rq, --qp->rq->head), inbound->claimed, receive_bytes(inbound->claimed->piece_count));
    inbound->has_claimed = false;
    inbound->offset = 0;
}

enum nak fail_request(struct via_qp *qp, enum nak nak, const char *reason)
{
    explain_nak(qp, reason);
    return refuse(qp, nak, reason);
}

/* Each packet of a message but its last must be just as long as the receiver's MTU, and none may be longer. */
enum nak check_other_mtu(struct via_qp *qp, uint32_t their_mtu, uint32_t length)
{
    if (length <= least(their_mtu, qp->attr.path_mtu))
        return NAK_NONE;
    qp->inbound.syndrome = syndrome_pack(VIOLATION_NONE, qp->attr.path_mtu);
    return fail_request(qp, NAK_PATH_MTU, "it takes several packets, and the two ends' path MTUs differ");
}

static const struct posted_receive *current_receive(const struct via_qp *qp)
{
    return qp->inbound.has_claimed ? qp->inbound.claimed : receive_at(qp->rq, qp->rq->head);
}

static void complete_failed_receive(struct via_qp *qp, enum via_status status)
{
    uint64_t id = current_receive(qp)->id;

    if (!qp->inbound.has_claimed)
        receive_take(qp->rq);
    qp->inbound.has_claimed = false;
    qp->counters.failures++;
    qp_complete_receive(qp, (struct via_completion){.id = id, .status = status, .op = VIA_OP_RECEIVE});
}

/* On a wire only a write's last packet has its immediate, so a longer one is refused before it takes a receive. */
static bool takes_receive_though_refused(const struct via_qp *qp, unsigned op, unsigned flags, uint32_t length)
{
    return qp->options.fails_as_card && op == VIA_OP_WRITE && flags & VIA_IMMEDIATE && length <= PATH_MTU_MAX &&
           qp_is_reliable(qp) && qp_keeps_order(qp) && (qp->inbound.has_claimed || qp->rq->head != qp->rq->tail);
}

enum nak fail_access(struct via_qp *qp, unsigned op, unsigned flags, struct extent extent, enum nak nak,
                     enum violation violation)
{
    qp->inbound.refused_op = (uint8_t)op;
    qp->inbound.syndrome = explain_access(qp, op, &extent, nak, violation);
    if (nak == NAK_ACCESS && takes_receive_though_refused(qp, op, flags, extent.length))
        complete_failed_receive(qp, VIA_STATUS_LOCAL_ACCESS);
    if (nak == NAK_ACCESS)
        return refuse(qp, nak, violation_text(violation, true));
    if (nak == NAK_QP_ACCESS)
        return refuse(qp, nak, "the peer asked for an operation that this queue pair does not allow");
    return refuse(qp, nak, "the peer asked for an atomic at an address that is no multiple of 8");
}

void qp_fail_receive_as(struct via_qp *qp, enum via_status status, const char *reason)
{
    complete_failed_receive(qp, status);
    if (qp_keeps_order(qp))
        qp_fail(qp, VIA_EVENT_QP_FAILED, reason);
}

void qp_fail_receive(struct via_qp *qp, uint32_t length)
{
    const struct posted_receive *receive = current_receive(qp);
    bool too_long = length > receive->capacity;

    explain_receive(qp, receive, length);
    qp->inbound.syndrome = syndrome_pack(VIOLATION_NONE, too_long ? receive->capacity : 0);
    if (too_long && qp->options.type == VIA_QP_DATAGRAM && qp->options.fails_as_card)
        complete_failed_receive(qp, VIA_STATUS_LOCAL_LENGTH);
    else if (too_long)
        qp_fail_receive_as(qp, VIA_STATUS_LOCAL_LENGTH, "a message was longer than the receive that it met");
    else
        qp_fail_receive_as(qp, VIA_STATUS_LOCAL_PROTECTION, violation_text(qp_dma(qp)->violation, false));
}

/* Nothing else bounds the writes that take no receive, so they leave half of the completion queue to other work. */
static bool can_notify(const struct via_qp *qp)
{
    const struct via_cq *cq = qp->receive_cq;

    if (qp->options.features & VIA_QP_WRITES_TAKE_NO_RECEIVE)
        return 2 * (cq->tail - cq->head + cq->delayed) < cq->depth;
    return qp->rq->head != qp->rq->tail;
}

static void notify(struct via_qp *qp, struct segment segment)
{
    segment.offset = 0;
    segment.length = segment.extent.length;
    if (!(qp->options.features & VIA_QP_WRITES_TAKE_NO_RECEIVE)) {
        use_receive(qp, receive_for(qp, &segment), &segment, VIA_OP_RECEIVE_WRITE);
        return;
    }

    struct via_completion completion = completion_of(qp, &segment, 0, VIA_OP_RECEIVE_WRITE);
    completion.flags |= VIA_NO_RECEIVE;
    cq_push(qp->receive_cq, (struct cq_entry){completion, &qp->rq->free_slots, .slots = 0});
}

enum nak place_unordered_write(struct via_qp *qp, const struct segment *segment, const struct mkey *mkey)
{
    bool notifies = segment->flags & VIA_IMMEDIATE;
    struct segment plain = *segment;

    if (notifies && (!segment->offset || segment_is_last(segment)) && !can_notify(qp))
        return NAK_NO_RECEIVE;
    plain.flags = 0;

    enum nak nak = place_write(qp, &plain, mkey);
    if (!nak && notifies && segment_is_last(segment))
        notify(qp, *segment);
    return nak;
}

uint32_t show_write(struct via_qp *qp, const struct mkey *mkey, void *target, const void *payload, uint32_t length)
{
    struct tap_event event = {TAP_WRITE, .qp = qp, .mkey = mkey, .bytes = payload, .target = target, .length = length};

    return (uint32_t)taps_run(qp->object.nic, &event)->length;
}

void qp_establish(struct via_qp *qp)
{
    struct via_event event = {.kind = VIA_EVENT_ESTABLISHED, .qp = qp, .reason = "its peer has begun to send"};

    if (!qp->inbound.is_established)
        event_raise(qp->object.nic, event);
    qp->inbound.is_established = true;
}

bool place_response(struct via_qp *qp, const uint8_t *bytes, uint32_t length)
{
    struct send_queue *sq = &qp->sq;
    const struct wqe *wqe = wqe_at(sq, sq->head);

    DEBUG_ASSERT(op_fetches(wqe->op) && length <= wqe->length - sq->fetched);
    if (UNLIKELY(!place_fetched(qp, wqe, sq->fetched, bytes, length))) {
        qp_fail_request(qp, VIA_STATUS_LOCAL_PROTECTION, violation_text(qp_dma(qp)->violation, false));
        return false;
    }
    sq->fetched += length;
    return true;
}
