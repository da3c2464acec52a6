/* Reading the answers to reliable datagrams: completing them, and trying those again that were refused. */
#include "device/placement.h"
#include "device/qp_state.h"
#include "rc_completer.h"
#include "schedule.h"
#include "srd.h"

/* Each success lets this many of the refused go again, so a receiver that keeps up soon has them all, and one that does
 * not refuses no more than it takes. */
enum { RETRIES_PER_SUCCESS = 2 };

/* Forgets how far it had got. */
static void rewind_request(struct srd_request *request)
{
    struct srd_flow *flow = request->flow;

    if (srd_wqe(request)->op == VIA_OP_READ)
        flow->fetching -= request->offset - request->fetched;
    request->offset = request->fetched = 0;
    if (flow->unfinished == request)
        flow->unfinished = NULL;
}

/* Returns its position in the send queue. */
ALWAYS_INLINE uint32_t forget(struct srd_request *request)
{
    struct srd_qp *qp = request->flow->qp;

    srd_move(request, NULL, NULL);
    TAILQ_NEXT(request, entry) = qp->spare;
    qp->spare = request;
    return request->position;
}

static void fail_as_refused(struct srd_request *request, enum nak nak, uint32_t syndrome, enum via_status status,
                            const char *reason)
{
    struct srd_flow *flow = request->flow;
    struct via_qp *base = &flow->qp->native.base;

    rewind_request(request);
    /* For the explanation. */
    flow->qp->native.source = flow->peer;
    base->attr.remote_number = flow->destination.number;
    base->sq.nak = (uint8_t)nak;
    base->sq.syndrome = syndrome;
    qp_fail_request_at(base, forget(request), status, reason);
    base->sq.nak = NAK_NONE;
}

static void back_off(struct srd_flow *flow, uint64_t now_ns)
{
    if (flow->retry_ns || TAILQ_EMPTY(&flow->refused))
        return;
    flow->retry_ns = now_ns + backoff_delay_ns(now_ns - TAILQ_FIRST(&flow->refused)->nak_ns);
    engine_retry_by(flow->peer->native->engine, flow->retry_ns);
    TAILQ_INSERT_TAIL(&flow->peer->native->flows_backing_off, flow, backoff_entry);
}

/* It may have been the one whose answer the refused ones were waiting for. */
void srd_fail(struct srd_request *request, enum via_status status, const char *reason)
{
    struct srd_flow *flow = request->flow;

    fail_as_refused(request, NAK_NONE, 0, status, reason);
    back_off(flow, nic_now_ns(flow->peer->nic));
}

static void retry_oldest(struct srd_flow *flow, int count)
{
    struct srd_request *next = TAILQ_FIRST(&flow->waiting);

    for (struct srd_request *request; count-- && (request = TAILQ_FIRST(&flow->refused));) {
        srd_move(request, &flow->waiting, next);
        srd_schedule(flow);
    }
}

ALWAYS_INLINE void succeed(struct srd_request *request)
{
    struct srd_flow *flow = request->flow;
    struct via_qp *base = &flow->qp->native.base;
    uint32_t position = forget(request);

    if (UNLIKELY(position != base->sq.head))
        qp_exchange(base, position);
    qp_retire(base, VIA_STATUS_SUCCESS);
    if (UNLIKELY(flow->nak)) {
        retry_oldest(flow, RETRIES_PER_SUCCESS);
        flow->nak = TAILQ_EMPTY(&flow->refused) ? NAK_NONE : flow->nak;
    }
    if (UNLIKELY(base->is_draining))
        qp_check_drained(base);
}

/* The first of the flow's requests that was sent under one of `count` tags from `first` on. Answers travel by three
 * ways, and may overtake each other, but it is nearly always the oldest. */
static struct srd_request *find_in(const struct srd_flow *flow, uint32_t first, uint32_t count)
{
    struct srd_request *request = TAILQ_FIRST(&flow->sent);

    while (request && (int32_t)(request->tag - first) < 0)
        request = TAILQ_NEXT(request, entry);
    return request && request->tag - first < count ? request : NULL;
}

/* NULL for an answer that comes twice, or for a request that has failed meanwhile. */
static struct srd_request *find_sent(const struct srd_qp *qp, const struct peer *peer, uint32_t first, uint32_t count)
{
    struct srd_request *request =
        qp->last_flow && qp->last_flow->peer == peer ? find_in(qp->last_flow, first, count) : NULL;

    for (const struct srd_flow *flow = LIST_FIRST(&peer->srd.flows); flow && !request;
         flow = LIST_NEXT(flow, peer_entry))
        if (flow->qp == qp)
            request = find_in(flow, first, count);
    return request;
}

/* Returns how many of those tags were the flow's. A read that has data is complete once that has come. */
static uint32_t acknowledge_in(struct srd_flow *flow, uint32_t count, uint32_t end)
{
    const struct send_queue *sq = &flow->qp->native.base.sq;
    uint32_t found = 0;

    for (struct srd_request *request = find_in(flow, end - count, count), *next;
         request && (int32_t)(request->tag - end) < 0; request = next, found++) {
        const struct wqe *wqe = wqe_at(sq, request->position);

        next = TAILQ_NEXT(request, entry);
        if (request != flow->unfinished && (wqe->op != VIA_OP_READ || !wqe->length))
            succeed(request);
    }
    return found;
}

/* The tags may be those of several flows, if the program names one peer by several addresses. */
void srd_acknowledge(struct srd_qp *qp, const struct peer *peer, uint16_t count, uint32_t end)
{
    struct srd_flow *last = qp->last_flow;
    uint32_t found = count && last && last->peer == peer ? acknowledge_in(last, count, end) : 0;

    for (struct srd_flow *flow = LIST_FIRST(&peer->srd.flows); flow && found < count;
         flow = LIST_NEXT(flow, peer_entry))
        if (flow->qp == qp && flow != last)
            found += acknowledge_in(flow, count, end);
}

/* False if it is not what was asked for. */
static bool place_data(struct srd_request *request, const uint8_t *bytes, uint32_t length)
{
    struct srd_flow *flow = request->flow;
    struct via_qp *base = &flow->qp->native.base;
    const struct wqe *wqe = srd_wqe(request);

    if (wqe->op != VIA_OP_READ || !length || length > request->offset - request->fetched)
        return false;
    if (UNLIKELY(!place_fetched(base, wqe, request->fetched, bytes, length))) {
        srd_fail(request, VIA_STATUS_LOCAL_PROTECTION, violation_text(qp_dma(base)->violation, false));
    } else {
        flow->fetching -= length;
        request->fetched += length;
        if (request->fetched == wqe->length)
            succeed(request);
    }
    if (flow->unfinished || flow->waiting_count)
        srd_schedule(flow);
    return true;
}

/* The others that were refused would have met the same, so those whose time is up fail too. */
static __attribute__((cold)) void take_nak(struct srd_request *request, enum nak nak, uint32_t value)
{
    struct srd_flow *flow = request->flow;
    struct via_qp *base = &flow->qp->native.base;
    uint64_t now_ns = nic_now_ns(base->object.nic), patience_ns = nak_patience_ns(&base->attr, nak, value);
    enum via_status status = nak == NAK_NO_QP ? VIA_STATUS_NO_DESTINATION : nak_status(nak);
    bool is_new = !request->nak_ns;

    if (!patience_ns) {
        fail_as_refused(request, nak, value, status, nak_reason(nak));
    } else {
        rewind_request(request);
        request->nak_ns = is_new ? now_ns : request->nak_ns;
        request->overtakers = 0;
        srd_move(request, &flow->refused, is_new ? NULL : TAILQ_FIRST(&flow->refused));
        flow->nak = (uint8_t)nak;
        ++*(nak == NAK_NO_RECEIVE ? &base->counters.rnr_retries : &base->counters.retries);
        while ((request = TAILQ_FIRST(&flow->refused)) && now_ns - request->nak_ns >= patience_ns)
            fail_as_refused(request, nak, value, status, nak_reason(nak));
    }
    flow->nak = TAILQ_EMPTY(&flow->refused) ? NAK_NONE : flow->nak;
    back_off(flow, now_ns);
    if (flow->unfinished || flow->waiting_count)
        srd_schedule(flow);
    else if (nak == NAK_NO_QP && TAILQ_EMPTY(&flow->sent) && TAILQ_EMPTY(&flow->refused))
        srd_flow_free(flow);
}

enum link_verdict srd_receive_responses(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                        size_t length)
{
    struct srd_qp *qp = srd_find_qp(peer->native, header.target_qp);
    struct frame frame = {0};

    if (UNLIKELY(!qp))
        return LINK_CONSUMED;
    for (size_t at = sizeof header; at < length; at += padded(frame.length)) {
        copy_untrusted(&frame, packet + at, sizeof frame);
        if (UNLIKELY(frame.op == FRAME_NAK))
            break;
        at = payload_start(at + sizeof frame, frame.length);

        struct srd_request *request = find_sent(qp, peer, frame.value, 1);
        if (frame.op != FRAME_DATA || at + frame.length > length ||
            (request && !place_data(request, packet + at, frame.length)))
            return LINK_MALFORMED;
    }
    srd_acknowledge(qp, peer, header.attempt, header.sequence);
    if (frame.op != FRAME_NAK)
        return LINK_CONSUMED;
    if (!frame.flags || frame.flags >= NAK_CODES || !nak_reason(frame.flags))
        return LINK_MALFORMED;

    struct srd_request *refused = find_sent(qp, peer, header.sequence, 1);
    if (refused)
        take_nak(refused, frame.flags, frame.value);
    return LINK_CONSUMED;
}

void srd_retry_due(struct native *native, uint64_t now_ns)
{
    for (struct srd_flow *flow = TAILQ_FIRST(&native->flows_backing_off), *next; flow; flow = next) {
        next = TAILQ_NEXT(flow, backoff_entry);
        if (flow->retry_ns > now_ns) {
            engine_retry_by(native->engine, flow->retry_ns);
            continue;
        }
        TAILQ_REMOVE(&native->flows_backing_off, flow, backoff_entry);
        flow->retry_ns = 0;
        retry_oldest(flow, 1);
        peer_transmit(flow->peer);
    }
}

/* An EFA answers for a process that has ended. */
static enum via_status status_of_loss(const struct peer *peer, int error)
{
    if (error == -ECONNRESET || error == -ECONNREFUSED)
        return VIA_STATUS_NO_DESTINATION;
    return peer->info.counters.packets_received ? VIA_STATUS_RETRY_EXCEEDED : VIA_STATUS_UNREACHABLE;
}

void srd_give_up(struct peer *peer, int error, const char *reason)
{
    for (struct srd_flow *flow = LIST_FIRST(&peer->srd.flows), *next; flow; flow = next) {
        struct srd_requests *lists[] = {&flow->sent, &flow->refused, &flow->waiting};

        next = LIST_NEXT(flow, peer_entry);
        for (size_t i = 0; i < sizeof lists / sizeof(struct srd_requests *); i++)
            while (!TAILQ_EMPTY(lists[i]))
                fail_as_refused(TAILQ_FIRST(lists[i]), NAK_NO_QP, 0, status_of_loss(peer, error), reason);
        srd_flow_free(flow);
    }
}
