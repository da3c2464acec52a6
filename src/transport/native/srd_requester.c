/* The struct transport of reliable datagrams: it takes them from the send queue, and sends them. */
#include "base/address.h"
#include "device/qp_state.h"
#include "packet_writer.h"
#include "pass.h"
#include "schedule.h"
#include "srd.h"

static struct srd_flow *flow_for(struct srd_qp *qp, const struct wqe *wqe)
{
    const struct srd_destination *last = qp->last_flow ? &qp->last_flow->destination : NULL;

    return last && last->number == wqe->remote_number && last->gid_index == wqe->gid_index &&
                   address_equals(&last->address, &wqe->destination)
               ? qp->last_flow
               : srd_find_flow(qp, wqe);
}

static struct srd_request *make_request(struct srd_qp *qp, struct srd_flow *flow)
{
    struct send_queue *sq = &qp->native.base.sq;
    struct srd_request *request = qp->spare;

    if (request)
        qp->spare = TAILQ_NEXT(request, entry);
    else
        request = (struct srd_request *)sq->transport_requests + qp->requests_made++;
    *request = (struct srd_request){
        .flow = flow, .position = sq->next, .overtakers = overtaking_draw(&flow->peer->nic->overtaking, sq->next)};
    wqe_at(sq, sq->next++)->position = &request->position;
    return request;
}

/* Reorders on purpose: the request goes ahead of those at the end of the list that are still to be overtaken.
 * Returns whether the last one in the list now waits to be overtaken. */
static bool enqueue_request(struct srd_flow *flow, struct srd_request *request)
{
    struct srd_request *next = NULL;

    for (struct srd_request *earlier = TAILQ_LAST(&flow->waiting, srd_requests); earlier && earlier->overtakers;
         earlier = TAILQ_PREV(earlier, srd_requests, entry)) {
        earlier->overtakers--;
        next = earlier;
    }
    if (next)
        TAP(flow->peer->nic, TAP_OVERTAKE, .qp = &flow->qp->native.base);
    srd_move(request, &flow->waiting, next);
    if (!flow->has_turn)
        srd_schedule(flow);
    return next ? TAILQ_LAST(&flow->waiting, srd_requests)->overtakers : request->overtakers;
}

/* Returns whether the last is to wait, since only a later post can overtake it. The next pass sends it anyway. */
static bool take_requests(struct srd_qp *qp)
{
    struct via_qp *base = &qp->native.base;
    bool waits = false;

    while (qp_is_sending(base) && base->sq.next != qp_send_end(base)) {
        const struct wqe *wqe = wqe_at(&base->sq, base->sq.next);

        if (UNLIKELY(wqe->deferral)) {
            if (!qp_resolve_deferral(base))
                break;
            continue;
        }

        struct srd_flow *flow = flow_for(qp, wqe);
        if (UNLIKELY(!flow)) {
            via_explain("a reliable datagram has no way to go: %s", via_last_error());
            qp_fail_request(base, VIA_STATUS_UNREACHABLE, "no channel could be opened to its destination");
            continue;
        }
        waits = enqueue_request(flow, make_request(qp, flow));
    }
    return waits;
}

/* Responses that we have asked for stand in the way of others' requests. */
ALWAYS_INLINE bool may_go(const struct srd_flow *flow, const struct srd_request *request)
{
    return request &&
           (!flow->fetching || flow->fetching < flow->peer->channel->window || srd_wqe(request)->op != VIA_OP_READ);
}

ALWAYS_INLINE struct srd_request *next_to_go(const struct srd_flow *flow)
{
    struct srd_request *request = flow->unfinished ? flow->unfinished : TAILQ_FIRST(&flow->waiting);

    return may_go(flow, request) ? request : NULL;
}

/* The requests of one packet have one qkey, and tags that follow each other. Returns how many are in it, whole or in
 * part. They are moved only afterwards, since those stores would hold up the packet's, which miss the cache. */
ALWAYS_INLINE uint32_t put_requests(struct packet_writer *writer, struct srd_request *request,
                                    const struct via_piece *pieces, uint32_t qkey)
{
    struct srd_flow *flow = request->flow;
    struct native_qp *qp = &flow->qp->native;
    const struct send_queue *sq = &qp->base.sq;
    const struct wqe *wqe = wqe_at(sq, request->position);
    uint32_t count = 0;

    do {
        bool is_send = wqe->op == VIA_OP_SEND;

        if (is_send ? !put_whole_send(qp, writer, wqe, pieces)
                    : !put_part(qp, writer, wqe, pieces, &request->offset, &flow->fetching))
            break;
        count++;
        if (flow->unfinished || (!is_send && request->offset != wqe->length) ||
            !may_go(flow, request = TAILQ_NEXT(request, entry)))
            break;
        wqe = wqe_at(sq, request->position);
    } while (*wqe_qkey(sq, wqe) == qkey && (pieces = wqe_pieces(&qp->base, wqe)));
    return count;
}

static void note_sent(struct srd_request *first, uint32_t count)
{
    struct srd_flow *flow = first->flow;
    struct srd_request *last = first;

    while (!flow->unfinished && count--) {
        last = TAILQ_FIRST(&flow->waiting);
        last->tag = flow->qp->next_tag++;
        srd_move(last, &flow->sent, NULL);
    }

    const struct wqe *wqe = srd_wqe(last);
    flow->unfinished = wqe->op != VIA_OP_SEND && last->offset != wqe->length ? last : NULL;
}

/* With requests of our own outstanding, the acknowledgement would wait behind them. */
static bool carries_acknowledgement(const struct srd_flow *flow)
{
    const struct peer *peer = flow->peer;
    const struct packet_header *held = &peer->response.header;

    return peer->native->delayed_ack == peer && peer->response.owed && held->kind == PACKET_SRD_RESPONSES &&
           held->attempt && held->source_qp == flow->qp->native.base.number &&
           held->target_qp == flow->destination.number && TAILQ_EMPTY(&flow->sent);
}

/* False if there is no room. */
static bool send_from(struct srd_request *request, const struct via_piece *pieces, size_t *spent)
{
    struct srd_flow *flow = request->flow;
    struct peer *peer = flow->peer;
    const struct via_qp *base = &flow->qp->native.base;
    const struct via_address *source = qp_gid(base, flow->destination.gid_index);
    bool gives_source = !peer->srd.has_sent_source || !address_equals(source, &peer->srd.sent_source);
    bool acknowledges = carries_acknowledgement(flow);
    const struct packet_header header = {
        PACKET_SRD_REQUESTS,
        {(gives_source ? SRD_HAS_SOURCE : 0) |
         (base->options.features & VIA_QP_WRITES_TAKE_NO_RECEIVE ? SRD_WRITES_TAKE_NO_RECEIVE : 0)},
        acknowledges ? peer->response.header.attempt : 0,
        flow->destination.number,
        base->number,
        flow->unfinished ? request->tag : flow->qp->next_tag};
    const struct srd_prefix prefix = {*wqe_qkey(&base->sq, srd_wqe(request)),
                                      {acknowledges ? peer->response.header.sequence : request->offset}};
    struct packet_writer writer;

    if (!writer_open(&writer, peer, srd_frames_start(header), srd_wqe(request), pieces, request->offset,
                     flow->waiting_count + !!flow->unfinished))
        return false;
    *(struct packet_header *)(void *)writer.packet = header;
    *(struct srd_prefix *)(void *)(writer.packet + sizeof header) = prefix;
    if (gives_source)
        memcpy(writer.packet + sizeof header + sizeof prefix, source, sizeof *source);

    uint32_t count = put_requests(&writer, request, pieces, prefix.qkey);
    if (!writer_commit(&writer, peer, spent))
        return srd_wqe(request)->deferral;
    note_sent(request, count);
    if (gives_source) { /* between hosts, a packet that was overdue arrives void */
        peer->srd.sent_source = *source;
        peer->srd.has_sent_source = peer_is_near(peer);
    }
    if (acknowledges) {
        peer->response.owed = false;
        peer->native->delayed_ack = NULL;
    }
    peer->last_sender = base->number;
    return true;
}

/* False if the lane is full. */
static bool take_turn(struct srd_request *request, size_t *spent)
{
    const struct via_qp *base = &request->flow->qp->native.base;
    const struct wqe *wqe = srd_wqe(request);
    const struct via_piece *pieces = wqe_pieces(base, wqe);

    if (pieces)
        return send_from(request, pieces, spent);
    srd_fail(request, VIA_STATUS_LOCAL_PROTECTION,
             violation_text(wqe->deferral ? VIOLATION_UNMAPPED : qp_dma(base)->violation, false));
    return true;
}

void srd_give_turns(struct peer *peer, size_t *spent, size_t most)
{
    for (struct srd_flow *flow; *spent < most && (flow = TAILQ_FIRST(&peer->srd.turns));) {
        struct srd_request *request = next_to_go(flow);

        if (request && !take_turn(request, spent))
            return;
        /* A write keeps its turn to its end, since the responder remembers only the last request that it refused. */
        if (flow->unfinished && srd_wqe(flow->unfinished)->op == VIA_OP_WRITE)
            continue;
        TAILQ_REMOVE(&peer->srd.turns, flow, turn_entry);
        flow->has_turn = next_to_go(flow);
        if (flow->has_turn)
            TAILQ_INSERT_TAIL(&peer->srd.turns, flow, turn_entry);
    }
}

void srd_send_now(struct srd_qp *qp)
{
    struct native *native = native_of(&qp->native);
    bool is_to_self = qp->last_flow && qp->last_flow->peer->is_self;

    native->link->polls_next |= is_to_self;
    native_send_backlog(native);
    engine_note_activity(native->engine);
    if (is_to_self)
        native_loop_back(native, native->link);
}

static void transmit(struct via_qp *base, uint32_t posted)
{
    if (take_requests(srd_qp_of(native_qp_of(base))))
        engine_note_activity(engine_of(&base->object));
    else
        batch_transmit(base, posted);
}

/* Payloads are always copied, and no rights are published, since there is no direct access. */
static void release(struct via_qp *base, const struct wqe *wqe)
{
    (void)base, (void)wqe;
}

static void update(struct via_qp *base)
{
    (void)base;
}

static void halt(struct via_qp *base)
{
    struct srd_qp *qp = srd_qp_of(native_qp_of(base));

    for (struct srd_flow *flow = LIST_FIRST(&qp->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, qp_entry);
        srd_flow_free(flow);
    }
}

/* Tags start at random, so that no answer is accepted that was meant for it before the reset, or for an earlier
 * owner of its number. */
static void reset(struct via_qp *base)
{
    struct srd_qp *qp = srd_qp_of(native_qp_of(base));

    ASSERT(LIST_EMPTY(&qp->flows));
    qp->native.packet_kind = PACKET_SRD_REQUESTS;
    qp->spare = NULL;
    qp->requests_made = 0;
    qp->next_tag = nic_random(base->object.nic);
}

static struct remote describe(const struct via_qp *base)
{
    return peer_describe(native_qp_of(base)->source);
}

const struct transport srd_transport = {
    .qp_bytes = sizeof(struct srd_qp),
    .request_bytes = sizeof(struct srd_request),
    .transmit = transmit,
    .release = release,
    .update = update,
    .halt = halt,
    .reset = reset,
    .describe = describe,
};
