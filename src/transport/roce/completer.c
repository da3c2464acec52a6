/* Reading responses: completing requests, going back to resend them, and keeping the window. */
#include "base/clock.h"
#include "device/placement.h"
#include "device/qp_state.h"
#include "roce.h"

enum {
    /* A card resends only at its timeout. We do so after two round trips, and give up when a card would. */
    PROBE_DELAY_MIN_NS = 20 * NS_PER_MS,
    PROBES_MIN = 4,
    PATIENCE_MIN_NS = 500 * NS_PER_MS, /* as on ConnectX, whose shortest timeout is 67 ms */
    PAUSE_MIN_NS = 100 * NS_PER_US,
    SYNDROME_KIND = 0x60,
};

void roce_slow_down(struct roce_qp *qp)
{
    struct roce_requester *requester = &qp->requester;

    if (!requester->has_begun || psn_is_before(requester->acknowledged, requester->slowed_until))
        return;
    requester->window = (uint32_t)greatest(requester->window / 2, ROCE_WINDOW_MIN);
    requester->slowed_until = requester->sent;
    requester->credit = 0;
}

/* The window grows by a packet for each window that is acknowledged, up to what a buffer like ours holds of such. The
 * kernel charges a packet up to twice its length. */
static void advance(struct roce_qp *qp, uint32_t psn)
{
    struct roce_requester *requester = &qp->requester;

    requester->credit += psn - requester->acknowledged;
    if (requester->credit >= requester->window) {
        const struct send_queue *sq = &qp->native.base.sq;
        uint64_t room = qp->link->socket->buffer_bytes / (2 * least(wqe_at(sq, sq->head)->length, qp->mtu) + 1024);

        requester->credit = 0;
        requester->window =
            (uint32_t)least(requester->window + 1, least(greatest(room, ROCE_WINDOW_MIN), ROCE_WINDOW_MAX));
        qp->channel->base.statistics.window_bytes = (uint64_t)requester->window * qp->mtu;
    }
    if (requester->timed_ns && !psn_is_before(psn, requester->timed_psn)) {
        qp->channel->base.statistics.round_trip_ns = nic_now_ns(qp->link->nic) - requester->timed_ns;
        requester->probe_delay_ns = 2 * qp->channel->base.statistics.round_trip_ns;
        qp->channel->answered_ns = greatest(qp->channel->answered_ns, requester->timed_ns);
        requester->timed_ns = 0;
    }
    if (psn_is_before(requester->slowed_until, psn)) /* or in the end it would seem to lie ahead */
        requester->slowed_until = psn;
    qp->channel->progress_ns = qp->link->tick_ns;
    requester->acknowledged = psn;
    requester->has_progressed = true;
    requester->is_recovering = false;
    qp->native.base.sq.nak = NAK_NONE;
    qp->native.retry = RETRY_NONE;
}

/* The next packet to go is the first that is not acknowledged. */
static void rewind_to_acknowledged(struct roce_qp *qp)
{
    struct roce_requester *requester = &qp->requester;
    struct send_queue *sq = &qp->native.base.sq;

    uint32_t begun = sq->next + !!sq->offset;

    if (!sq->may_rewind_far || psn_is_before(sq->begun, begun) || sq->begun - sq->head > sq->tail - sq->head)
        sq->begun = begun;
    sq->may_rewind_far = true;
    requester->next_psn = requester->acknowledged;
    requester->fetches = 0;
    requester->timed_ns = 0; /* an answer may now be to either try */
    sq->next = sq->head;
    sq->offset = (requester->acknowledged - requester->head_psn) * qp->mtu;
    roce_schedule(qp);
}

/* Goes back and resends, once for each loss: every packet that was under way behind it reports it again. */
static void recover(struct roce_qp *qp)
{
    if (qp->requester.is_recovering)
        return;
    qp->requester.is_recovering = true;
    roce_slow_down(qp);
    rewind_to_acknowledged(qp);
}

static void retire(struct roce_qp *qp)
{
    struct via_qp *base = &qp->native.base;

    qp->requester.head_psn = qp->requester.acknowledged;
    base->sq.fetched = 0;
    if (base->sq.next == base->sq.head) { /* it was about to be resent */
        base->sq.next++;
        base->sq.offset = 0;
    }
    qp_retire(base, VIA_STATUS_SUCCESS);
    if (UNLIKELY(base->is_draining))
        qp_check_drained(base);
}

/* The peer has executed all before `end`. False if that passes a read or an atomic, whose answer then was lost. */
static bool retire_before(struct roce_qp *qp, uint32_t end)
{
    struct roce_requester *requester = &qp->requester;
    struct via_qp *base = &qp->native.base;

    while (requester->acknowledged != end && base->sq.head != qp_send_end(base)) {
        const struct wqe *wqe = wqe_at(&base->sq, base->sq.head);
        uint32_t last = requester->head_psn + roce_packets(qp, wqe->length);

        if (roce_is_fetch(wqe->op))
            break;
        advance(qp, psn_is_before(end, last) ? end : last);
        if (requester->acknowledged == last)
            retire(qp);
    }
    return requester->acknowledged == end;
}

/* It is dropped unless it is just what the oldest request awaits. */
static void take_data(struct roce_qp *qp, const struct roce_packet *packet)
{
    struct roce_requester *requester = &qp->requester;
    struct via_qp *base = &qp->native.base;
    const struct wqe *wqe = wqe_at(&base->sq, base->sq.head);
    bool is_atomic = packet->operation == ROCE_ATOMIC_ACKNOWLEDGE;
    uint32_t length = wqe->op == VIA_OP_READ ? (uint32_t)least(wqe->length - base->sq.fetched, qp->mtu) : 0;

    if (!roce_is_fetch(wqe->op) || is_atomic != op_is_atomic(wqe->op) || packet->length != length)
        return;
    if (is_atomic ? !place_response(base, (const uint8_t *)&packet->operands.operand, sizeof packet->operands.operand)
                  : length && !place_response(base, packet->payload, length))
        return;
    advance(qp, requester->acknowledged + 1);

    uint32_t packets = requester->acknowledged - requester->head_psn;
    bool is_whole = packets == roce_packets(qp, wqe->length);
    if (requester->fetches && (is_whole || packets % ROCE_READ_PACKETS == 0))
        requester->fetches--;
    if (is_whole)
        retire(qp);
}

static void fail(struct roce_qp *qp, enum nak nak, enum via_status status, const char *reason)
{
    qp->native.base.sq.nak = (uint8_t)nak;
    qp->native.base.sq.syndrome = 0;
    qp_fail_request(&qp->native.base, status, reason);
}

/* We may try sooner than the peer's timer says, and give up when a card would. */
static void await_receive(struct roce_qp *qp, unsigned timer_code)
{
    struct via_qp *base = &qp->native.base;
    uint64_t now_ns = nic_now_ns(base->object.nic), delay_us = rnr_timer_us(timer_code);

    if (qp->requester.pause_ns)
        return;
    if (base->sq.nak != NAK_NO_RECEIVE)
        base->sq.nak_ns = now_ns;
    base->counters.rnr_retries++;
    if (now_ns - base->sq.nak_ns >= nak_patience_ns(&base->attr, NAK_NO_RECEIVE, (uint32_t)delay_us)) {
        fail(qp, NAK_NO_RECEIVE, nak_status(NAK_NO_RECEIVE), nak_reason(NAK_NO_RECEIVE));
        return;
    }
    base->sq.nak = NAK_NO_RECEIVE;
    qp->native.retry = RETRY_PROBE;
    qp->requester.pause_ns =
        now_ns + least(delay_us * NS_PER_US, greatest((now_ns - base->sq.nak_ns) / 2, PAUSE_MIN_NS));
    qp->requester.has_progressed = true;
    qp->link->tick_ns = least(qp->link->tick_ns, qp->requester.pause_ns);
    rewind_to_acknowledged(qp);
}

static void take_nak(struct roce_qp *qp, unsigned syndrome)
{
    if ((syndrome & SYNDROME_KIND) == SYNDROME_NOT_READY)
        await_receive(qp, syndrome);
    else if (syndrome == SYNDROME_SEQUENCE && !qp->requester.pause_ns)
        recover(qp);
    else if (syndrome == SYNDROME_ACCESS)
        fail(qp, NAK_ACCESS, VIA_STATUS_REMOTE_ACCESS, nak_reason(NAK_ACCESS));
    else if (syndrome == SYNDROME_INVALID)
        fail(qp, NAK_VOID, VIA_STATUS_REMOTE_INVALID_REQUEST,
             "the peer's receive is too short, its queue pair lacks the right or the read depth, an atomic is "
             "misaligned, or the path MTUs differ");
    else if (syndrome == SYNDROME_OPERATION)
        fail(qp, NAK_BAD_RECEIVE, VIA_STATUS_REMOTE_OPERATION,
             "the peer failed, most often on a bad piece of its receive");
}

void roce_take_response(struct roce_qp *qp, const struct roce_packet *packet)
{
    struct roce_requester *requester = &qp->requester;
    struct via_qp *base = &qp->native.base;
    uint32_t psn = psn_extend(packet->psn, requester->acknowledged);
    bool is_plain = packet->operation == ROCE_ACKNOWLEDGE, is_nak = is_plain && packet->syndrome & SYNDROME_KIND;

    /* Answers to needless resends fill the path too. If they counted as silence, they would bring more resends. */
    if (psn_is_before(psn, requester->acknowledged) && !is_nak)
        qp->channel->progress_ns = qp->link->tick_ns;
    if (!qp->is_waiting || psn - requester->acknowledged >= requester->sent - requester->acknowledged)
        return;
    if (!retire_before(qp, is_plain && !is_nak ? psn + 1 : psn))
        recover(qp);
    else if (base->sq.head != qp_send_end(base) && is_nak)
        take_nak(qp, packet->syndrome);
    else if (base->sq.head != qp_send_end(base) && !is_plain)
        take_data(qp, packet);
    if (!qp_is_sending(base))
        return;
    if (psn_is_before(requester->next_psn, requester->acknowledged))
        rewind_to_acknowledged(qp);
    if (base->sq.next != qp_send_end(base))
        roce_schedule(qp);
    if (requester->acknowledged == requester->sent) {
        TAILQ_REMOVE(&qp->link->waiting, qp, waiting_entry);
        qp->is_waiting = false;
        requester->pause_ns = 0;
    }
}

/* While that host's answers to packets before our last try keep coming, ours may only be queued behind them. */
static bool may_be_queued(const struct roce_qp *qp, uint64_t now_ns, uint64_t delay_ns)
{
    return now_ns < qp->channel->progress_ns + delay_ns && qp->channel->answered_ns <= qp->requester.probe_ns;
}

void roce_run_timer(struct roce_qp *qp, uint64_t now_ns)
{
    struct roce_requester *requester = &qp->requester;
    struct via_qp *base = &qp->native.base;
    uint64_t patience_ns = greatest(qp_patience_ns(base), PATIENCE_MIN_NS);
    uint64_t longest_ns = least(patience_ns / PROBES_MIN, NS_PER_S);
    uint64_t delay_ns = least(greatest(requester->probe_delay_ns, PROBE_DELAY_MIN_NS), longest_ns);
    uint64_t left_ns = excess(patience_ns, requester->silence_ns);

    if (requester->pause_ns && now_ns < requester->pause_ns) {
        qp->link->tick_ns = least(qp->link->tick_ns, requester->pause_ns);
    } else if (requester->has_progressed || base->sq.head == qp_send_end(base)) {
        if (requester->pause_ns)
            roce_schedule(qp);
        requester->has_progressed = false;
        requester->pause_ns = requester->silence_ns = 0;
        requester->probe_ns = now_ns;
    } else if (may_be_queued(qp, now_ns, delay_ns) || now_ns - requester->probe_ns < least(delay_ns, left_ns)) {
        return;
    } else if (left_ns <= delay_ns) {
        fail(qp, NAK_NOT_READY, VIA_STATUS_RETRY_EXCEEDED,
             qp->native.peer->info.counters.packets_received
                 ? "no answer came; the peer's queue pair may be gone, not connected to ours, or expect another PSN"
                 : "nothing has ever come from that host; it must speak RoCE v2 to our address, on UDP port 4791");
    } else {
        requester->silence_ns += delay_ns;
        requester->probe_ns = now_ns;
        requester->probe_delay_ns = 2 * delay_ns; /* until a round trip has been timed */
        requester->window = ROCE_WINDOW_MIN;
        requester->is_recovering = false;
        base->counters.retries++;
        rewind_to_acknowledged(qp);
    }
}
