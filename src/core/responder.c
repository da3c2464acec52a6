/* The responder: executes a peer's requests in order, and answers each packet before the lock is released.
 *
 * It keeps no backlog. A frame is taken only when there is room for its answer, and a read is answered on the spot. */
#include "copy.h"
#include "qp.h"

/* Enough for a refusal, or for the result of an atomic. */
enum { ANSWER_BYTES = sizeof(struct frame) + sizeof(uint64_t) };

/* Besides these, a step can end in an enum refusal. */
enum { STEP_DONE = REFUSAL_NONE, STEP_BLOCKED = REFUSALS, STEP_MALFORMED };

/* A frame, checked and copied out of its packet. */
struct order {
    struct frame frame;
    struct frame_extent extent;
    const uint8_t *payload;
};

static void send_reply(struct peer *peer)
{
    struct reply *reply = &peer->nic->reply;

    memcpy(reply->packet, &reply->header, sizeof reply->header);
    peer_commit(peer, LANE_RESPONSE, reply->used);
    reply->packet = NULL;
    reply->unflushed = true;
}

void responder_pause(struct link_channel *channel)
{
    struct peer *peer = channel->owner;
    struct reply *reply = &peer->nic->reply;

    if (reply->packet)
        send_reply(peer);
    if (reply->unflushed)
        peer->ops->flush(channel);
    reply->unflushed = false;
}

static bool open_reply(struct peer *peer, size_t wanted)
{
    struct reply *reply = &peer->nic->reply;

    if (reply->packet)
        send_reply(peer);
    reply->used = sizeof reply->header;
    reply->room = reply->used + wanted;
    reply->packet = peer->ops->reserve(peer->channel, LANE_RESPONSE, &reply->room);
    return reply->packet;
}

static inline bool make_room(struct peer *peer, size_t needed, size_t wanted)
{
    const struct reply *reply = &peer->nic->reply;

    return (reply->packet && reply->room - reply->used >= needed) || open_reply(peer, wanted);
}

/* Returns where the payload goes. */
static uint8_t *answer(struct reply *reply, struct frame frame)
{
    size_t start = payload_start(reply->used + sizeof frame, frame.length);

    memcpy(reply->packet + reply->used, &frame, sizeof frame);
    reply->used = start + padded(frame.length);
    return reply->packet + start;
}

static inline enum refusal admit(const struct via_qp *qp, const struct peer *peer, uint32_t source, uint32_t sequence)
{
    if (UNLIKELY(!qp))
        return REFUSAL_NO_QP;
    if (UNLIKELY(!qp_is_connected(qp)))
        return qp->attr.state == VIA_QP_ERROR ? REFUSAL_IN_ERROR : REFUSAL_NOT_READY;
    if (UNLIKELY(qp->peer != peer || qp->attr.remote_number != source))
        return REFUSAL_WRONG_SOURCE;
    return UNLIKELY(sequence != qp->inbound.sequence) ? REFUSAL_WRONG_SEQUENCE : REFUSAL_NONE;
}

static __attribute__((cold)) int fail_receive(struct via_qp *qp, enum via_status status, const char *reason)
{
    struct inbound *inbound = &qp->inbound;
    uint64_t id = inbound->has_claimed ? inbound->claimed->id : receive_at(qp->rq, qp->rq->head++)->id;

    inbound->has_claimed = false;
    qp->counters.failures++;
    qp_complete_receive(qp, (struct via_completion){.id = id, .status = status, .op = VIA_OP_RECEIVE});
    qp_fail(qp, VIA_EVENT_QP_FAILED, reason);
    return status == VIA_STATUS_LOCAL_LENGTH ? REFUSAL_TOO_LONG : REFUSAL_BAD_RECEIVE;
}

/* The receive that this message uses, or NULL if there is none. */
static inline const struct posted_receive *current_receive(const struct via_qp *qp)
{
    if (qp->inbound.has_claimed)
        return qp->inbound.claimed;
    return qp->rq->head != qp->rq->tail ? receive_at(qp->rq, qp->rq->head) : NULL;
}

static inline void use_receive(struct via_qp *qp, const struct posted_receive *receive, const struct order *order,
                               enum via_op op)
{
    struct inbound *inbound = &qp->inbound;
    bool last = inbound->offset + order->frame.length == order->extent.length;

    if (!inbound->has_claimed) {
        qp->rq->head++;
        if (!last)
            memcpy(inbound->claimed, receive, sizeof *receive + receive->piece_count * sizeof *receive->pieces);
    }
    inbound->has_claimed = !last;
    if (last)
        qp_complete_receive(qp,
                            (struct via_completion){.id = receive->id,
                                                    .op = op,
                                                    .flags = order->frame.flags & (FRAME_IMMEDIATE | FRAME_SOLICITED),
                                                    .length = order->extent.length,
                                                    .immediate = order->frame.value});
}

static inline int execute_send(struct via_qp *qp, const struct order *order)
{
    const struct posted_receive *receive = current_receive(qp);

    if (UNLIKELY(!receive))
        return REFUSAL_NO_RECEIVE;
    if (UNLIKELY(order->extent.length > receive->capacity))
        return fail_receive(qp, VIA_STATUS_LOCAL_LENGTH, "a message was longer than the receive that it met");

    enum fault fault = pieces_check(&qp->object.nic->grants, qp->rq->domain, VIA_ACCESS_LOCAL_WRITE, receive->pieces,
                                    order->extent.length);
    if (UNLIKELY(fault))
        return fail_receive(qp, VIA_STATUS_LOCAL_PROTECTION, fault_text(fault, false));
    scatter((struct walk){receive->pieces, qp->inbound.offset}, order->payload, order->frame.length,
            order->extent.length);
    use_receive(qp, receive, order, VIA_OP_RECEIVE);
    return STEP_DONE;
}

/* Checks the whole message with every frame: its first must change nothing if its last would be refused. */
static int authorise(struct via_qp *qp, const struct order *order)
{
    const struct frame_extent *extent = &order->extent;
    enum fault fault = FAULT_NONE;

    enum refusal refusal =
        remote_check(qp->attr.access, qp->domain_id, grant_find(&qp->object.nic->grants, extent->key), order->frame.op,
                     extent, &fault);
    if (refusal == REFUSAL_ACCESS)
        qp_fail(qp, VIA_EVENT_ACCESS_VIOLATION, fault_text(fault, true));
    else if (refusal == REFUSAL_QP_ACCESS)
        qp_fail(qp, VIA_EVENT_INVALID_REQUEST, "the peer asked for an operation that this queue pair does not allow");
    else if (refusal)
        qp_fail(qp, VIA_EVENT_INVALID_REQUEST,
                "the peer asked for an atomic at an address that is not a multiple of 8");
    return (int)refusal;
}

static uint8_t *target_of(const struct via_qp *qp, const struct order *order)
{
    return (uint8_t *)(uintptr_t)(order->extent.address + qp->inbound.offset);
}

static int execute_write(struct via_qp *qp, const struct order *order)
{
    const struct posted_receive *receive = current_receive(qp);
    uint32_t length = order->frame.length;
    uint8_t *target = target_of(qp, order);

    if (order->frame.flags & FRAME_IMMEDIATE && !receive)
        return REFUSAL_NO_RECEIVE;
    if (length) {
        uint32_t tail = tail_length((uintptr_t)target, length);
        copy_bytes(target, order->payload, length - tail, order->extent.length);
        store_tail(target + length - tail, order->payload + length - tail, tail);
    }
    if (order->frame.flags & FRAME_IMMEDIATE)
        use_receive(qp, receive, order, VIA_OP_RECEIVE_WRITE);
    return STEP_DONE;
}

/* `alike` guesses how many frames like this one are left in the packet, so that their answers can share one. */
static int execute_read(struct via_qp *qp, const struct order *order, size_t alike)
{
    struct peer *peer = qp->peer;
    struct reply *reply = &peer->nic->reply;

    for (uint32_t *answered = &peer->bookmark.answered; *answered < order->frame.length;) {
        uint32_t left = order->frame.length - *answered;
        size_t size = payload_start(sizeof(struct frame), left) + padded(left);

        if (!make_room(peer, size, size * alike + (alike > 1 ? ANSWER_BYTES : 0)))
            return STEP_BLOCKED;

        uint32_t part = payload_fit(reply->used + sizeof(struct frame), reply->room, left);
        struct frame frame = {.op = FRAME_DATA, .length = (uint16_t)part, .value = qp->inbound.sequence};
        copy_bytes(answer(reply, frame), target_of(qp, order) + *answered, part, 0);
        *answered += part;
    }
    peer->bookmark.answered = 0;
    return STEP_DONE;
}

static int execute_atomic(struct via_qp *qp, const struct order *order)
{
    struct frame frame = {.op = FRAME_DATA, .length = sizeof(uint64_t), .value = qp->inbound.sequence};
    struct frame_operands operands;

    copy_untrusted(&operands, order->payload, sizeof operands);
    uint64_t old = apply_atomic(order->frame.op, target_of(qp, order), operands);
    memcpy(answer(&qp->object.nic->reply, frame), &old, sizeof old);
    return STEP_DONE;
}

static int execute_one_sided(struct via_qp *qp, const struct order *order, size_t alike)
{
    int refusal = authorise(qp, order);

    if (UNLIKELY(refusal))
        return refusal;
    if (order->frame.op == VIA_OP_WRITE)
        return execute_write(qp, order);
    return order->frame.op == VIA_OP_READ ? execute_read(qp, order, alike) : execute_atomic(qp, order);
}

/* Returns where the next frame starts, or 0 if this one is malformed. */
static inline size_t parse(const uint8_t *packet, size_t length, size_t at, struct order *order)
{
    struct frame *frame = &order->frame;
    size_t carried;

    copy_untrusted(frame, packet + at, sizeof *frame);
    at += sizeof *frame;
    if (frame->flags & FRAME_WHOLE) {
        if (UNLIKELY(frame->op != VIA_OP_SEND))
            return 0;
        order->extent = (struct frame_extent){.length = frame->length};
        carried = frame->length;
    } else {
        if (UNLIKELY(frame->op > VIA_OP_COMPARE_SWAP || length - at < sizeof order->extent))
            return 0;
        copy_untrusted(&order->extent, packet + at, sizeof order->extent);
        at += sizeof order->extent;
        if (op_is_atomic(frame->op) && (frame->length != sizeof(uint64_t) || order->extent.length != frame->length))
            return 0;
        carried = op_is_atomic(frame->op) ? sizeof(struct frame_operands) : op_fetches(frame->op) ? 0 : frame->length;
    }
    at = payload_start(at, carried);
    if (UNLIKELY(at + padded(carried) > length))
        return 0;
    order->payload = packet + at;
    return at + padded(carried);
}

static inline int execute(struct via_qp *qp, const struct order *order, size_t alike)
{
    struct inbound *inbound = &qp->inbound;
    uint64_t end = (uint64_t)inbound->offset + order->frame.length;

    /* What follows a refused first frame has the right number, and is refused here. */
    if (UNLIKELY(!(order->frame.flags & FRAME_FIRST) == !inbound->offset))
        return REFUSAL_WRONG_SEQUENCE;
    if (UNLIKELY(end > order->extent.length || (inbound->offset && order->frame.op != inbound->op)))
        return STEP_MALFORMED;

    int step = order->frame.op == VIA_OP_SEND ? execute_send(qp, order) : execute_one_sided(qp, order, alike);
    if (UNLIKELY(step))
        return step;
    if (end < order->extent.length) {
        inbound->offset = (uint32_t)end;
        inbound->op = order->frame.op;
        return STEP_DONE;
    }
    inbound->offset = 0;
    qp->object.nic->reply.header.sequence = ++inbound->sequence;
    qp->counters.requests_served++;
    qp->counters.served_bytes += end;
    return STEP_DONE;
}

static inline int execute_frames(struct peer *peer, struct via_qp *qp, const uint8_t *packet, size_t length, size_t *at)
{
    while (*at < length) {
        struct order order;
        size_t next = parse(packet, length, *at, &order);
        size_t left = length - *at; /* no frame's answer, but a read's, is longer than the frame */

        if (UNLIKELY(!next))
            return STEP_MALFORMED;
        if (UNLIKELY(!make_room(peer, ANSWER_BYTES, left)))
            return STEP_BLOCKED;

        int step = execute(qp, &order, left / (sizeof order.frame + sizeof order.extent));
        if (UNLIKELY(step))
            return step;
        *at = next;
    }
    return STEP_DONE;
}

enum link_verdict responder_receive(struct peer *peer, const struct packet_header *header, const uint8_t *packet,
                                    size_t length)
{
    struct reply *reply = &peer->nic->reply;
    struct bookmark *bookmark = &peer->bookmark;
    struct via_qp *qp = qp_find(peer->nic, header->target_qp);
    size_t at = bookmark->offset ? bookmark->offset : sizeof *header;
    uint32_t sequence = bookmark->offset ? bookmark->sequence : header->sequence;

    if (reply->packet &&
        (reply->header.source_qp != header->target_qp || reply->header.target_qp != header->source_qp ||
         reply->header.attempt != header->attempt || reply->header.sequence != sequence))
        send_reply(peer);
    if (UNLIKELY(!make_room(peer, ANSWER_BYTES, ANSWER_BYTES)))
        return LINK_BLOCKED;
    reply->header = (struct packet_header){.kind = PACKET_RESPONSES,
                                           .attempt = header->attempt,
                                           .target_qp = header->source_qp,
                                           .source_qp = header->target_qp,
                                           .sequence = sequence};

    int step = (int)admit(qp, peer, header->source_qp, sequence);
    if (!step)
        step = execute_frames(peer, qp, packet, length, &at);
    if (UNLIKELY(step == STEP_MALFORMED))
        return LINK_MALFORMED;
    if (UNLIKELY(step == STEP_BLOCKED)) {
        bookmark->offset = (uint32_t)at;
        bookmark->sequence = reply->header.sequence;
        return LINK_BLOCKED;
    }
    if (UNLIKELY(step)) {
        answer(reply,
               (struct frame){.op = FRAME_REFUSAL, .flags = (uint8_t)step, .value = qp ? qp->attr.rnr_delay_us : 0});
        send_reply(peer);
    }
    *bookmark = (struct bookmark){0};
    return LINK_CONSUMED;
}
