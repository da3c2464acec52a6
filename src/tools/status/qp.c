/* What a snapshot says of a queue pair, and why one is stuck. */
#include "base/hash.h"
#include "cm/call.h"
#include "layout.h"
#include "transport/native/srd.h"
#include "viaduct/check.h"

static const struct peer *peer_of(const struct via_qp *qp)
{
    if (!qp_keeps_order(qp))
        return srd_oldest_flow(qp) ? srd_oldest_flow(qp)->peer : NULL;
    return native_qp_of(qp)->peer ? native_qp_of(qp)->peer : native_qp_of(qp)->awaited;
}

static uint32_t remote_number_of(const struct via_qp *qp)
{
    if (!qp_keeps_order(qp))
        return srd_oldest_flow(qp) ? srd_oldest_flow(qp)->destination.number : 0;
    return native_qp_of(qp)->peer ? qp->attr.remote_number : 0;
}

static unsigned cause_of_unfinished(const struct via_qp *qp)
{
    const struct send_queue *sq = &qp->sq;
    const struct peer *peer = peer_of(qp);

    if (sq->head == qp_send_end(qp))
        return CAUSE_DRAINED;
    if (peer && !peer->channel)
        return CAUSE_PEER_GONE;
    if (sq->nak && native_qp_of(qp)->retry != RETRY_NONE)
        return sq->nak;

    const struct srd_flow *flow = qp_keeps_order(qp) ? NULL : srd_oldest_flow(qp);
    if (flow && flow->nak)
        return flow->nak;
    if (peer && !peer->info.counters.packets_sent && !peer->info.counters.packets_received)
        return CAUSE_NO_CHANNEL;
    return (flow ? flow->has_turn : native_qp_of(qp)->has_turn) ? CAUSE_NO_ROOM : CAUSE_UNANSWERED;
}

/* What it would be waiting for, if it were to stay as it is. */
static unsigned cause_of(const struct via_qp *qp, const struct qp_record *record)
{
    if (qp->attr.state == VIA_QP_ERROR)
        return CAUSE_NONE;
    if (qp->is_dialling)
        return CAUSE_DIALLING;
    if (record->sends)
        return cause_of_unfinished(qp);
    if (!qp->sq.free_slots)
        return qp->sq.unreported == record->send_depth ? CAUSE_UNSIGNALLED : CAUSE_SENDS_UNPOLLED;
    if (qp->options.receive_depth && !qp->own_rq.free_slots && !record->receives)
        return CAUSE_RECEIVES_UNPOLLED;
    if (!native_qp_of(qp)->peer || !record->receives)
        return CAUSE_NONE;
    return native_qp_of(qp)->peer->channel ? CAUSE_LISTENING : CAUSE_SENDER_GONE;
}

/* A queue pair is stuck once two rounds have found it at the same point. Retries are no progress. Returns whether it
 * has moved since the last round. */
static bool note_progress(struct via_qp *qp, uint32_t now_ms, struct qp_record *record)
{
    const struct send_queue *sq = &qp->sq;
    unsigned cause = cause_of(qp, record);
    uint32_t point[] = {cause, sq->head, cause < NAK_CODES ? 0 : sq->offset + sq->fetched,
                        record->sends || !sq->free_slots ? 0 : (uint32_t)qp->counters.requests_served};
    uint32_t mark = cause ? (uint32_t)hash_bytes(point, sizeof point) : 0;
    bool has_moved = mark != qp->mark;

    if (has_moved) {
        qp->mark = mark;
        qp->marked_ms = now_ms;
    } else {
        record->cause = (uint8_t)cause;
    }
    record->since_ms = qp->marked_ms;
    return has_moved;
}

static void leave_clues(const struct via_qp *qp, const struct qp_record *record)
{
    if (record->cause && record->cause < NAK_CODES)
        via_check_clue("stuck", "a request on queue pair 0x%x was refused again and again: %s", qp->number,
                       nak_reason(record->cause));
    if (record->drops && qp->counters.requests_posted)
        via_check_clue("lost", "queue pair 0x%x lost %u unreliable messages; its last was for queue pair 0x%x",
                       qp->number, record->drops,
                       qp->options.type == VIA_QP_DATAGRAM ? wqe_at(&qp->sq, qp->sq.tail - 1)->remote_number
                                                           : qp->attr.remote_number);
    else if (record->drops)
        via_check_clue("lost", "queue pair 0x%x dropped %u unreliable messages, as it does without a receive for them",
                       qp->number, record->drops);
}

static uint32_t saturated(uint64_t count)
{
    return count < UINT32_MAX ? (uint32_t)count : UINT32_MAX;
}

struct qp_record status_record_qp(struct via_qp *qp, uint32_t now_ms, bool *has_moved)
{
    const struct via_qp_counters *counters = &qp->counters;
    const struct via_qp_options *options = &qp->options;
    const struct send_queue *sq = &qp->sq;
    const struct receive_queue *rq = options->srq ? &options->srq->queue : &qp->own_rq;
    struct qp_record record = {.requests_posted = counters->requests_posted,
                               .requests_completed = counters->requests_completed,
                               .request_bytes = counters->request_bytes,
                               .requests_served = counters->requests_served,
                               .served_bytes = counters->served_bytes,
                               .retries = saturated(counters->retries),
                               .rnr_retries = saturated(counters->rnr_retries),
                               .failures = saturated(counters->failures),
                               .drops = saturated(counters->drops),
                               .number = qp->number,
                               .remote_number = remote_number_of(qp),
                               .send_depth = options->send_depth,
                               .sends = sq->tail - sq->head,
                               .unpolled = options->send_depth - sq->free_slots - (sq->tail - sq->head),
                               .receive_depth = options->srq ? options->srq->options.depth : options->receive_depth,
                               .receives = rq->tail - rq->head,
                               .peer = (uint16_t)(peer_of(qp) ? peer_of(qp)->listed_as : 0),
                               .type = (uint8_t)options->type,
                               .state = (uint8_t)qp->attr.state};

    if (qp->is_dialling && qp->call && qp->call->peer)
        record.peer = (uint16_t)qp->call->peer->listed_as;
    *has_moved = note_progress(qp, now_ms, &record);
    leave_clues(qp, &record);
    return record;
}
