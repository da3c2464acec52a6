#include "rc_completer.h"

#include "device/deferral.h"
#include "device/qp_state.h"
#include "extended.h"
#include "migration.h"
#include "rc_requester.h"
#include "srd.h"

enum { PEER_LOSS_DELAY_NS = 50000000 };

/* Whether the oldest request is executed and has all its data; if so, the caller retires it. */
ALWAYS_INLINE bool take_executed(struct native_qp *qp)
{
    struct send_queue *sq = &qp->base.sq;
    const struct wqe *wqe = wqe_at(sq, sq->head);

    if (!qp->executed)
        return false;
    if (op_fetches(wqe->op)) {
        if (sq->fetched != wqe->length)
            return false;
        sq->fetched = 0;
    }
    sq->nak = NAK_NONE;
    sq->head_sequence++;
    qp->executed--;
    return true;
}

static __attribute__((noinline)) void retire_unusually(struct native_qp *qp)
{
    while (take_executed(qp))
        qp_retire(&qp->base, VIA_STATUS_SUCCESS);
}

/* Completes the requests before `sequence`, as far as their data has come. An acknowledgement may come in a
 * response, with a request or by the mailbox, and so may overtake both data and other acknowledgements. Returns
 * false if the peer cannot have executed that much. */
ALWAYS_INLINE bool retire_before(struct native_qp *qp, uint32_t sequence)
{
    struct send_queue *sq = &qp->base.sq;
    int32_t count = (int32_t)(sequence - sq->head_sequence);

    DEBUG_ASSERT(qp->executed <= sq->next - sq->head && sq->next - sq->head <= sq->tail - sq->head);
    if (UNLIKELY(count > (int32_t)(sq->next - sq->head)))
        return false;
    if (count > (int32_t)qp->executed)
        qp->executed = (uint32_t)count;
    if (UNLIKELY(qp->base.is_unusual))
        retire_unusually(qp);
    else
        while (take_executed(qp))
            qp_retire_plainly(&qp->base, VIA_STATUS_SUCCESS);
    return true;
}

static bool place_data(struct native_qp *qp, const uint8_t *bytes, uint32_t length)
{
    struct send_queue *sq = &qp->base.sq;
    const struct wqe *wqe = wqe_at(sq, sq->head);

    if (!length || length > qp->fetching || !op_fetches(wqe->op) || length > wqe->length - sq->fetched)
        return false;
    if (place_response(&qp->base, bytes, length))
        qp->fetching -= length;
    return true;
}

/* Nothing will come of waiting for a peer that is gone. But programs that end with requests to spare rely on the time
 * that hardware takes to notice, unless they were going to be told of a disconnection anyway. */
static uint64_t peer_loss_delay_ns(const struct native_qp *qp)
{
    return qp->base.call ? 0 : least(qp_patience_ns(&qp->base), PEER_LOSS_DELAY_NS);
}

static void back_off_until(struct native_qp *qp, uint64_t time_ns)
{
    ASSERT(qp->retry != RETRY_BACKING_OFF);
    qp->retry = RETRY_BACKING_OFF;
    qp->retry_ns = time_ns;
    engine_retry_by(native_of(qp)->engine, time_ns);
    TAILQ_INSERT_TAIL(&native_of(qp)->backing_off, qp, backoff_entry);
}

void rc_lose_peer(struct native_qp *qp, const char *reason)
{
    struct send_queue *sq = &qp->base.sq;
    uint64_t now_ns = nic_now_ns(qp->base.object.nic);

    if (sq->nak != NAK_NO_QP)
        sq->nak_ns = now_ns;
    sq->nak = NAK_NO_QP;
    rc_end_backoff(qp);
    if (now_ns - sq->nak_ns >= peer_loss_delay_ns(qp))
        qp_fail_request(&qp->base, VIA_STATUS_RETRY_EXCEEDED, reason);
    else
        back_off_until(qp, sq->nak_ns + peer_loss_delay_ns(qp));
}

void qp_rewind(struct native_qp *qp)
{
    struct send_queue *sq = &qp->base.sq;

    qp->attempt++;
    sq->next = sq->head;
    sq->offset = qp->executed = qp->fetching = sq->fetched = 0;
}

static void rewind_and_back_off(struct native_qp *qp, uint64_t now_ns)
{
    qp_rewind(qp);
    qp_give_up_swap(&qp->base);
    back_off_until(qp, now_ns + backoff_delay_ns(now_ns - qp->base.sq.nak_ns));
}

static __attribute__((cold)) bool take_nak(struct native_qp *qp, struct frame frame)
{
    struct send_queue *sq = &qp->base.sq;
    enum nak nak = frame.flags;
    uint64_t now_ns = nic_now_ns(qp->base.object.nic);

    if (!nak || nak >= NAK_CODES || (sq->head == sq->next && (!sq->offset || qp->is_direct)))
        return false;
    if (!sq->nak || (sq->nak == NAK_NO_RECEIVE) != (nak == NAK_NO_RECEIVE))
        sq->nak_ns = now_ns;
    sq->nak = (uint8_t)nak;
    sq->syndrome = frame.value;
    if ((nak == NAK_MOVED && migration_follow(qp, frame.value)) || (nak == NAK_NO_QP && extended_go_home(qp)))
        return true;
    if (nak == NAK_VOID) {
        qp_fail_unmapped(&qp->base);
        return true;
    }
    if (now_ns - sq->nak_ns >=
        (nak == NAK_NO_QP ? peer_loss_delay_ns(qp) : nak_patience_ns(&qp->base.attr, nak, frame.value))) {
        qp_fail_request(&qp->base, nak_status(nak), nak_reason(nak));
        return true;
    }
    if (nak == NAK_NO_RECEIVE)
        qp->base.counters.rnr_retries++;
    else
        qp->base.counters.retries++;
    rewind_and_back_off(qp, now_ns);
    return true;
}

void rc_end_backoff(struct native_qp *qp)
{
    if (qp->retry != RETRY_BACKING_OFF)
        return;
    qp->retry = RETRY_PROBE;
    TAILQ_REMOVE(&native_of(qp)->backing_off, qp, backoff_entry);
}

void rc_retry_due(struct native *native, uint64_t now_ns)
{
    for (struct native_qp *qp = TAILQ_FIRST(&native->backing_off), *next; qp; qp = next) {
        next = TAILQ_NEXT(qp, backoff_entry);
        if (qp->retry_ns > now_ns) {
            engine_retry_by(native->engine, qp->retry_ns);
            continue;
        }
        rc_end_backoff(qp);
        if (qp->peer->channel) {
            qp_schedule(qp);
            peer_transmit(qp->peer);
        } else {
            qp_transmit_to_nobody(qp);
        }
    }
}

/* Any other response is to an earlier attempt, or from before a reset. */
static inline bool is_current(const struct native_qp *qp, const struct peer *peer, uint16_t attempt)
{
    return qp->peer == peer && qp_is_sending(&qp->base) && attempt == qp->attempt && qp->retry != RETRY_BACKING_OFF;
}

bool completer_acknowledge(struct native_qp *qp, const struct peer *peer, uint16_t attempt, uint32_t sequence)
{
    if (UNLIKELY(!is_current(qp, peer, attempt)))
        return true;
    qp->retry = RETRY_NONE;
    if (qp->base.sq.next != qp->base.sq.tail)
        qp_schedule(qp);

    bool possible = retire_before(qp, sequence);
    if (UNLIKELY(qp->base.is_draining))
        qp_check_drained(&qp->base);
    return possible;
}

void rc_take_mailbox(struct link_channel *channel, uint64_t word)
{
    struct peer *peer = channel->owner;
    struct native_qp *qp = peer ? native_find_qp(peer->native, nic_qp_number(peer->nic, (uint32_t)(word >> 48))) : NULL;

    if (!qp)
        return;
    if (qp_keeps_order(&qp->base))
        completer_acknowledge(qp, peer, (uint16_t)(word >> 32), (uint32_t)word);
    else
        srd_acknowledge(srd_qp_of(qp), peer, (uint16_t)(word >> 32), (uint32_t)word);
    engine_note_activity(peer->native->engine);
}

/* Data and NAKs are for the oldest request, once those before it are complete. */
static bool make_oldest(struct native_qp *qp, uint32_t sequence)
{
    return retire_before(qp, sequence) && qp->base.sq.head_sequence == sequence;
}

enum link_verdict completer_receive(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                    size_t length)
{
    struct native_qp *qp = native_find_qp(peer->native, header.target_qp);
    struct frame frame;

    if (UNLIKELY(!qp || header.source_qp != qp->base.attr.remote_number))
        return LINK_CONSUMED;
    for (size_t at = sizeof header; at < length && is_current(qp, peer, header.attempt); at += padded(frame.length)) {
        copy_untrusted(&frame, packet + at, sizeof frame);
        if (frame.op == FRAME_NAK)
            return make_oldest(qp, header.sequence) && take_nak(qp, frame) ? LINK_CONSUMED : LINK_MALFORMED;
        if (UNLIKELY(frame.op == FRAME_VOID)) {
            struct frame nak = {.flags = NAK_ACCESS, .value = syndrome_pack(VIOLATION_UNMAPPED, 0)};
            return make_oldest(qp, frame.value) && take_nak(qp, nak) ? LINK_CONSUMED : LINK_MALFORMED;
        }

        at = payload_start(at + sizeof frame, frame.length);
        qp->base.peer_read_depth = header.read_depth;
        if (frame.op != FRAME_DATA || at + frame.length > length || !make_oldest(qp, frame.value) ||
            !place_data(qp, packet + at, frame.length))
            return LINK_MALFORMED;
    }
    return completer_acknowledge(qp, peer, header.attempt, header.sequence) ? LINK_CONSUMED : LINK_MALFORMED;
}
