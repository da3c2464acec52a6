/* The responder: executes a peer's requests, in order. reply.c sends what it has to say.
 *
 * It keeps no backlog: a read is answered on the spot, and if there is no room for that, the packet waits. */
#include "copy.h"
#include "qp.h"

/* Besides these, a step can end in an enum refusal. */
enum { STEP_DONE = REFUSAL_NONE, STEP_BLOCKED = REFUSALS, STEP_MALFORMED };

/* A frame, checked and copied out of its packet. */
struct order {
    struct frame frame;
    struct frame_extent extent;
    const uint8_t *payload;
    uint32_t offset; /* within its message */
};

static inline enum refusal admit(const struct via_qp *qp, const struct peer *peer, uint32_t source, unsigned kind)
{
    if (UNLIKELY(!qp))
        return REFUSAL_NO_QP;
    if (UNLIKELY(!qp_is_connected(qp)))
        return qp->attr.state == VIA_QP_ERROR ? REFUSAL_IN_ERROR : REFUSAL_NOT_READY;
    if (UNLIKELY(qp->peer != peer || qp->attr.remote_number != source || qp->packet_kind != kind))
        return REFUSAL_WRONG_SOURCE;
    return REFUSAL_NONE;
}

/* An unreliable queue pair only drops what a reliable one fails on. */
static __attribute__((cold)) int fail_request(struct via_qp *qp, enum refusal refusal, const char *reason)
{
    if (qp->options.type != VIA_QP_UNRELIABLE)
        qp_fail(qp, refusal == REFUSAL_ACCESS ? VIA_EVENT_ACCESS_VIOLATION : VIA_EVENT_INVALID_REQUEST, reason);
    return (int)refusal;
}

/* The receive that this message uses, or NULL if there is none. */
ALWAYS_INLINE const struct posted_receive *receive_for(const struct via_qp *qp, const struct order *order)
{
    if (order->offset)
        return qp->inbound.claimed;
    return qp->rq->head != qp->rq->tail ? receive_at(qp->rq, qp->rq->head) : NULL;
}

ALWAYS_INLINE bool is_last(const struct order *order)
{
    return order->offset + order->frame.length == order->extent.length;
}

ALWAYS_INLINE void use_receive(struct via_qp *qp, const struct posted_receive *receive, const struct order *order,
                               enum via_op op)
{
    if (!order->offset)
        receive_take(qp->rq);
    if (!order->offset && !is_last(order))
        memcpy(qp->inbound.claimed, receive, receive_bytes(receive->piece_count));
    if (order->offset || !is_last(order))
        qp->inbound.has_claimed = !is_last(order);
    if (is_last(order))
        qp_complete_receive(qp, (struct via_completion){.id = receive->id,
                                                        .op = op,
                                                        .flags = order->frame.flags & FRAME_SHOWN_FLAGS,
                                                        .length = order->extent.length,
                                                        .immediate = order->frame.value,
                                                        .source_number = qp->attr.remote_number});
}

ALWAYS_INLINE int execute_send(struct via_qp *qp, const struct order *order)
{
    const struct posted_receive *receive = receive_for(qp, order);

    if (UNLIKELY(!receive))
        return REFUSAL_NO_RECEIVE;

    bool too_long = order->extent.length > receive->capacity;
    const struct via_piece *pieces = receive_pieces(qp, receive, order->extent.length);
    if (UNLIKELY(!pieces))
        return too_long ? REFUSAL_TOO_LONG : REFUSAL_BAD_RECEIVE;
    if (UNLIKELY(order->frame.flags & FRAME_INVALIDATE) && !order->offset) {
        const char *objection = window_invalidate(qp->object.nic, qp_served_rights(qp), order->frame.value);
        if (objection)
            return fail_request(qp, REFUSAL_ACCESS, objection);
    }
    scatter(pieces, order->offset, order->payload, order->frame.length, order->extent.length);
    use_receive(qp, receive, order, VIA_OP_RECEIVE);
    return STEP_DONE;
}

static __attribute__((cold)) int fail_access(struct via_qp *qp, enum refusal refusal, enum fault fault)
{
    if (refusal == REFUSAL_ACCESS)
        return fail_request(qp, refusal, fault_text(fault, true));
    if (refusal == REFUSAL_QP_ACCESS)
        return fail_request(qp, refusal, "the peer asked for an operation that this queue pair does not allow");
    return fail_request(qp, refusal, "the peer asked for an atomic at an address that is no multiple of 8");
}

static inline uint8_t *target_of(const struct order *order)
{
    return (uint8_t *)(uintptr_t)(order->extent.address + order->offset);
}

static inline int execute_write(struct via_qp *qp, const struct order *order)
{
    const struct posted_receive *receive = NULL;
    uint32_t length = order->frame.length;
    uint8_t *target = target_of(order);

    if (order->frame.flags & FRAME_IMMEDIATE && !(receive = receive_for(qp, order)))
        return REFUSAL_NO_RECEIVE;
    if (length) {
        uint32_t tail = tail_length((uintptr_t)target, length);
        copy_bytes(target, order->payload, length - tail, order->extent.length);
        store_tail(target + length - tail, order->payload + length - tail, tail);
    }
    if (receive)
        use_receive(qp, receive, order, VIA_OP_RECEIVE_WRITE);
    return STEP_DONE;
}

/* `left` is what remains of the packet. If that is more frames like this one, their answers can share a packet too. */
static int execute_read(struct via_qp *qp, const struct order *order, size_t left)
{
    struct peer *peer = qp->peer;
    size_t alike = left / (sizeof order->frame + sizeof order->extent);

    for (uint32_t *answered = &peer->bookmark.answered; *answered < order->frame.length;) {
        uint32_t wanted = order->frame.length - *answered;
        size_t size = payload_start(sizeof(struct frame), wanted) + padded(wanted);

        if (!reply_make_room(peer, size, size * alike))
            return STEP_BLOCKED;

        uint32_t part = payload_fit(peer->reply.used + sizeof(struct frame), peer->reply.room, wanted);
        struct frame frame = {.op = FRAME_DATA, .length = (uint16_t)part, .value = qp->inbound.sequence};
        copy_bytes(reply_add(&peer->reply, frame), target_of(order) + *answered, part, 0);
        *answered += part;
    }
    peer->bookmark.answered = 0;
    return STEP_DONE;
}

static int execute_atomic(struct via_qp *qp, const struct order *order, size_t left)
{
    struct frame frame = {.op = FRAME_DATA, .length = sizeof(uint64_t), .value = qp->inbound.sequence};
    struct frame_operands operands;

    if (!reply_make_room(qp->peer, sizeof frame + frame.length, left / 2))
        return STEP_BLOCKED;
    copy_untrusted(&operands, order->payload, sizeof operands);

    uint64_t old = apply_atomic(order->frame.op, target_of(order), operands);
    memcpy(reply_add(&qp->peer->reply, frame), &old, sizeof old);
    return STEP_DONE;
}

/* Checks the whole message with every frame: its first must change nothing if its last would be refused. */
static inline int execute_one_sided(struct via_qp *qp, struct order *order, size_t left)
{
    struct via_nic *nic = qp->object.nic;
    struct frame_extent *extent = &order->extent;
    const struct grant *grant = grant_find(&nic->grants, extent->key);
    enum fault fault = FAULT_NONE;
    enum refusal refusal = remote_check(qp_served_rights(qp), grant, order->frame.op, extent, &fault);

    if (UNLIKELY(!refusal && grant->access & VIA_ACCESS_ON_DEMAND) &&
        (fault = grant_probe(nic, grant, extent->address, extent->length, order->frame.op != VIA_OP_READ)))
        refusal = REFUSAL_ACCESS;
    if (UNLIKELY(refusal))
        return fail_access(qp, refusal, fault);
    extent->address += grant->shift;
    if (!op_fetches(order->frame.op))
        return execute_write(qp, order);
    return order->frame.op == VIA_OP_READ ? execute_read(qp, order, left) : execute_atomic(qp, order, left);
}

ALWAYS_INLINE void finish_message(struct via_qp *qp, uint32_t length)
{
    qp->inbound.sequence++;
    qp->counters.requests_served++;
    qp->counters.served_bytes += length;
}

/* Points the order at its `carried` bytes, and returns where the next frame starts; 0 if that is past the end. */
ALWAYS_INLINE size_t find_payload(struct order *order, struct iovec packet, size_t at, size_t carried)
{
    at = payload_start(at, carried);
    order->payload = (const uint8_t *)packet.iov_base + at;
    at += padded(carried);
    return UNLIKELY(at > packet.iov_len) ? 0 : at;
}

/* Any frame that has an extent. Unless it is malformed, moves *at past it. */
static __attribute__((noinline)) int execute_part(struct via_qp *qp, struct frame frame, struct iovec packet,
                                                  size_t *at)
{
    struct inbound *inbound = &qp->inbound;
    struct order order = {.frame = frame, .offset = inbound->offset};
    size_t left = packet.iov_len - *at;
    unsigned kind = frame.op * 2U + !!(frame.flags & FRAME_IMMEDIATE);

    if (UNLIKELY(frame.op >= VIA_OP_BIND || !(qp->postable >> frame.op & 1) ||
                 left < sizeof frame + sizeof order.extent))
        return STEP_MALFORMED;
    copy_untrusted(&order.extent, (const uint8_t *)packet.iov_base + *at + sizeof frame, sizeof order.extent);

    size_t carried = op_is_atomic(frame.op) ? sizeof(struct frame_operands) : op_fetches(frame.op) ? 0 : frame.length;
    size_t next = find_payload(&order, packet, *at + sizeof frame + sizeof order.extent, carried);
    if (UNLIKELY(!next))
        return STEP_MALFORMED;
    *at = next;
    /* What follows a refused first frame has the right number, and is refused here. */
    if (UNLIKELY(!(frame.flags & FRAME_FIRST) == !order.offset))
        return REFUSAL_WRONG_SEQUENCE;
    if (UNLIKELY((uint64_t)order.offset + frame.length > order.extent.length ||
                 (order.offset ? kind != inbound->kind : !frame.length && order.extent.length) ||
                 (op_is_on_word(frame.op) && (frame.length != sizeof(uint64_t) || !is_last(&order) || order.offset))))
        return STEP_MALFORMED;

    int step = frame.op == VIA_OP_SEND ? execute_send(qp, &order) : execute_one_sided(qp, &order, left);
    if (UNLIKELY(step))
        return step;
    inbound->offset = is_last(&order) ? 0 : order.offset + frame.length;
    inbound->kind = kind;
    if (is_last(&order))
        finish_message(qp, order.extent.length);
    return STEP_DONE;
}

ALWAYS_INLINE int execute_whole_send(struct via_qp *qp, struct frame frame, struct iovec packet, size_t *at)
{
    struct order order = {.frame = frame, .extent.length = frame.length};
    size_t next = find_payload(&order, packet, *at + sizeof frame, frame.length);

    if (UNLIKELY(!next))
        return STEP_MALFORMED;
    *at = next;

    int step = UNLIKELY(qp->inbound.offset) ? REFUSAL_WRONG_SEQUENCE : execute_send(qp, &order);
    if (UNLIKELY(step))
        return step;
    finish_message(qp, frame.length);
    return STEP_DONE;
}

ALWAYS_INLINE int execute_frame(struct via_qp *qp, struct frame frame, struct iovec packet, size_t *at)
{
    if (frame.op == FRAME_WHOLE_SEND)
        return execute_whole_send(qp, frame, packet, at);

    size_t moved = *at; /* so that *at itself can stay in a register */
    int step = execute_part(qp, frame, packet, &moved);
    *at = moved;
    return step;
}

/* Ends a packet that did not simply go through. */
static __attribute__((cold)) enum link_verdict stop_short(struct peer *peer, const struct via_qp *qp, int step,
                                                          size_t at)
{
    if (step == STEP_MALFORMED)
        return LINK_MALFORMED;
    if (step == STEP_BLOCKED) {
        peer->bookmark.offset = (uint32_t)at;
        return LINK_BLOCKED;
    }
    peer->bookmark = (struct bookmark){0};
    peer->reply.refusal =
        (struct frame){.op = FRAME_REFUSAL, .flags = (uint8_t)step, .value = qp ? qp->attr.rnr_delay_us : 0};
    return LINK_CONSUMED;
}

static inline bool continues(const struct reply *reply, const struct packet_header *header)
{
    return !reply->refusal.op && reply->header.source_qp == header->target_qp &&
           reply->header.target_qp == header->source_qp && reply->header.attempt == header->attempt &&
           reply->header.sequence == header->sequence;
}

enum link_verdict responder_receive(struct peer *peer, struct packet_header header, const uint8_t *bytes, size_t length)
{
    struct reply *reply = &peer->reply;
    struct via_qp *qp = qp_find(peer->nic, header.target_qp);
    struct iovec packet = {(void *)bytes, length};
    size_t at = sizeof header;
    struct frame frame = {0};
    bool extended = header.kind == PACKET_EXTENDED;

    if (header.kind != PACKET_REQUESTS) {
        if (UNLIKELY(length < at + sizeof frame))
            return LINK_MALFORMED;
        copy_untrusted(&frame, bytes + at, sizeof frame);
        at += sizeof frame;
        if (UNLIKELY(!extended && qp && qp->attr.remote_number == header.source_qp &&
                     !completer_acknowledge(qp, peer, frame.length, frame.value)))
            return LINK_MALFORMED;
    }
    if (UNLIKELY(peer->bookmark.offset)) {
        at = peer->bookmark.offset;
        header.sequence = reply->header.sequence;
    }
    if (reply->owed && !continues(reply, &header) && !reply_send(peer))
        return LINK_BLOCKED;
    reply->owed = true;
    reply->header =
        (struct packet_header){PACKET_RESPONSES, header.attempt, header.source_qp, header.target_qp, header.sequence};

    int step = (int)admit(qp, peer, header.source_qp, extended ? PACKET_EXTENDED : PACKET_REQUESTS);
    if (UNLIKELY(!step && header.sequence != qp->inbound.sequence))
        step = REFUSAL_WRONG_SEQUENCE;
    if (UNLIKELY(!step && extended && !srq_select(qp, frame.value)))
        step = fail_request(qp, REFUSAL_NO_SRQ, "the peer named a shared receive queue that this domain lacks");
    if (!step)
        qp->inbound.attempt = header.attempt;

    size_t start = at;
    while (!step && at < length) {
        start = at;
        copy_untrusted(&frame, bytes + at, sizeof frame);
        step = execute_frame(qp, frame, packet, &at);
        reply->header.sequence = qp->inbound.sequence;
    }
    if (UNLIKELY(step))
        return stop_short(peer, qp, step, start);
    peer->bookmark.offset = 0;
    return LINK_CONSUMED;
}

/* The receive that a broken-off message had taken goes back, for the next. */
static void abandon_message(struct via_qp *qp)
{
    struct inbound *inbound = &qp->inbound;

    if (inbound->has_claimed)
        memcpy(receive_at(qp->rq, --qp->rq->head), inbound->claimed, receive_bytes(inbound->claimed->piece_count));
    inbound->has_claimed = false;
    inbound->offset = 0;
}

/* A frame that is refused is dropped, and with it the rest of its message. */
enum link_verdict responder_receive_unreliable(struct peer *peer, struct packet_header header, const uint8_t *bytes,
                                               size_t length)
{
    struct via_qp *qp = qp_find(peer->nic, header.target_qp);
    size_t at = peer->bookmark.offset ? peer->bookmark.offset : sizeof header;

    peer->bookmark.offset = 0;
    while (at < length && !admit(qp, peer, header.source_qp, PACKET_UNRELIABLE)) {
        size_t start = at;
        struct frame frame;

        copy_untrusted(&frame, bytes + at, sizeof frame);
        bool first = frame.op == FRAME_WHOLE_SEND || frame.flags & FRAME_FIRST;
        if (UNLIKELY(first && qp->inbound.offset))
            abandon_message(qp);

        int step = execute_frame(qp, frame, (struct iovec){(void *)bytes, length}, &at);
        if (!step)
            continue;
        if (step == STEP_MALFORMED)
            return LINK_MALFORMED;
        if (step == REFUSAL_NO_RECEIVE && qp_awaits_receive(qp))
            return stop_short(peer, qp, STEP_BLOCKED, start);
        qp->counters.drops += first || qp->inbound.offset;
        abandon_message(qp);
    }
    return LINK_CONSUMED;
}
