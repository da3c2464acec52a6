/* Cutting requests into packets. */
#include "device/deferral.h"
#include "device/qp_state.h"
#include "roce.h"

enum { ACKNOWLEDGE_EVERY = 32 };

/* The program sets its first sequence number only after it has connected. */
static void begin(struct roce_qp *qp)
{
    uint32_t psn = qp->native.base.attr.send_sequence;

    qp->requester = (struct roce_requester){
        psn, psn, psn, psn, .window = ROCE_READ_PACKETS, .slowed_until = psn, .has_begun = true};
}

static bool may_go(const struct roce_qp *qp, const struct wqe *wqe)
{
    const struct roce_requester *requester = &qp->requester;
    const struct via_qp *base = &qp->native.base;

    if (requester->next_psn - requester->acknowledged >= requester->window)
        return false;
    if (!requester->fetches)
        return true;
    return !(wqe->flags & VIA_FENCE && !base->sq.offset) &&
           !(roce_is_fetch(wqe->op) && requester->fetches >= base->attr.read_depth);
}

/* A part never crosses a multiple of its size, since a responder repeats only what lies within one earlier request.
 * Returns how many bytes it asks for. */
static uint32_t queue_fetch(struct roce_qp *qp, const struct wqe *wqe, const struct via_piece *pieces)
{
    struct via_qp *base = &qp->native.base;
    uint32_t offset = base->sq.offset, most = ROCE_READ_PACKETS * qp->mtu;
    struct extent extent = {wqe->remote_address + offset, wqe->remote_key,
                            (uint32_t)least(wqe->length - offset, most - offset % most)};
    struct roce roce = roce_begin(qp, qp->requester.next_psn);

    roce_describe_fetch(&roce, wqe->op, &extent, wqe->operands);
    roce.length = wqe->op == VIA_OP_ATOMIC_WRITE ? wqe->length : 0;

    uint8_t *payload = roce_qp_queue(qp, &roce);
    if (roce.length && !gather(qp_dma(base), payload, pieces, 0, wqe->length, 0))
        return UINT32_MAX;
    qp->requester.fetches++;
    return extent.length;
}

/* Queues one packet of a send or a write, and returns its length. This and queue_fetch() return UINT32_MAX if the
 * memory is gone. */
static uint32_t queue_part(struct roce_qp *qp, const struct wqe *wqe, const struct via_piece *pieces)
{
    struct via_qp *base = &qp->native.base;
    uint32_t offset = base->sq.offset, length = (uint32_t)least(wqe->length - offset, qp->mtu);
    bool is_last = offset + length == wqe->length;
    struct roce roce = roce_begin(qp, qp->requester.next_psn);

    roce.wants_acknowledgement = roce.opcode == ROCE_RC && roce.psn % ACKNOWLEDGE_EVERY == 0;
    roce.length = length;
    roce_describe_part(&roce, wqe->op,
                       offset ? (is_last ? ROCE_LAST : ROCE_MIDDLE) : (is_last ? ROCE_ONLY : ROCE_FIRST),
                       &(struct extent){wqe->remote_address, wqe->remote_key, wqe->length}, wqe->flags, wqe->immediate);
    return gather(qp_dma(base), roce_qp_queue(qp, &roce), pieces, offset, length, 0) ? length : UINT32_MAX;
}

static void move_on(struct roce_qp *qp, const struct wqe *wqe, uint32_t length)
{
    struct roce_requester *requester = &qp->requester;
    struct send_queue *sq = &qp->native.base.sq;

    qp->channel->base.statistics.resends += psn_is_before(requester->next_psn, requester->sent);
    requester->next_psn += roce_packets(qp, length);
    if (psn_is_before(requester->sent, requester->next_psn))
        requester->sent = requester->next_psn;
    sq->offset += length;
    if (sq->offset == wqe->length) {
        sq->offset = 0;
        sq->next++;
    }
}

/* Queues packets of the requests that need nothing but that, and returns how many. */
static uint32_t queue_requests(struct roce_qp *qp)
{
    struct via_qp *base = &qp->native.base;
    uint32_t count = 0;

    for (; count < roce_turn_packets(qp) && base->sq.next != qp_send_end(base); count++) {
        const struct wqe *wqe = wqe_at(&base->sq, base->sq.next);
        const struct via_piece *pieces = may_go(qp, wqe) ? wqe_pieces(base, wqe) : NULL;

        if (!pieces)
            break;

        uint32_t length = (roce_is_fetch(wqe->op) ? queue_fetch : queue_part)(qp, wqe, pieces);
        if (UNLIKELY(length == UINT32_MAX)) {
            roce_unqueue(qp->link);
            qp_defer_unmapped(base, wqe);
            break;
        }
        move_on(qp, wqe, length);
        if (!qp_is_reliable(base))
            qp->requester.acknowledged = qp->requester.next_psn;
    }
    return count;
}

static void await_answers(struct roce_qp *qp, bool is_resending)
{
    if (!qp->requester.timed_ns && !is_resending) {
        qp->requester.timed_psn = qp->requester.sent;
        qp->requester.timed_ns = nic_now_ns(qp->link->nic);
    }
    if (qp->link->output.count) /* or else it has just left, and the timer asks */
        roce_ask_acknowledgement(qp->link);
    if (qp->is_waiting)
        return;
    qp->is_waiting = qp->requester.has_progressed = true;
    TAILQ_INSERT_TAIL(&qp->link->waiting, qp, waiting_entry);
}

/* An unreliable request completes only once it has left, since the process may end straight after. */
static void retire_unreliable(struct roce_qp *qp)
{
    struct via_qp *base = &qp->native.base;

    roce_flush(qp->link);
    qp_retire_until(base, base->sq.next);
    qp_check_drained(base);
}

bool roce_send_requests(struct roce_qp *qp)
{
    struct via_qp *base = &qp->native.base;
    struct send_queue *sq = &base->sq;

    if (!qp_is_sending(base) || base->has_send_error || qp->requester.pause_ns)
        return false;
    if (UNLIKELY(!qp->requester.has_begun))
        begin(qp);

    bool is_resending = qp->requester.next_psn != qp->requester.sent;
    uint32_t count = queue_requests(qp);
    if (count && qp_is_reliable(base))
        await_answers(qp, is_resending);
    else if (count)
        retire_unreliable(qp);
    if (sq->next == qp_send_end(base))
        return false;
    if (count == roce_turn_packets(qp))
        return true;

    const struct wqe *wqe = wqe_at(sq, sq->next);
    return !wqe_pieces(base, wqe) && qp_resolve_deferral(base);
}
