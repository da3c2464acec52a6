/* The requester's sending half: turns posted requests into frames. completer.c reads the answers. */
#include "copy.h"
#include "qp.h"

enum { FRAME_OVERHEAD = sizeof(struct frame) + sizeof(struct frame_extent) };

struct draft {
    uint8_t *packet;
    size_t start, used, room; /* `start` is where its first request goes */
    size_t asked;             /* bytes that its reads will bring */
};

static inline bool must_wait(const struct via_qp *qp, const struct work *work)
{
    const struct send_queue *sq = &qp->sq;

    if (!sq->fetching)
        return false;
    if (work->flags & VIA_FENCE && !sq->offset)
        return true;
    /* Responses that we have asked for stand in the way of other queue pairs' requests. */
    return op_fetches(work->op) && sq->fetching >= qp->peer->channel->window;
}

/* Completions keep their order, so a bad request fails only once all before it are done. */
static __attribute__((cold)) enum turn fail_in_order(struct via_qp *qp, const struct work *work)
{
    if (qp->sq.head != qp->sq.next)
        return TURN_IDLE;
    if (!work->bad_length)
        qp_fail_request(qp, VIA_STATUS_LOCAL_PROTECTION, fault_text(work_check(qp, work), false));
    else if (op_is_atomic(work->op))
        qp_fail_request(qp, VIA_STATUS_LOCAL_LENGTH, "the pieces of an atomic must add up to 8 bytes");
    else
        qp_fail_request(qp, VIA_STATUS_LOCAL_LENGTH, "the message is longer than 2 GiB");
    return TURN_IDLE;
}

ALWAYS_INLINE bool is_bad(const struct via_qp *qp, const struct work *work)
{
    return UNLIKELY(work->bad_length || work_check(qp, work));
}

/* A guess, which assumes that the waiting requests are all alike. */
static inline size_t room_wanted(const struct send_queue *sq, const struct work *work, size_t start)
{
    size_t left = work->length - sq->offset;
    size_t size = sizeof(struct frame) + (work->op == VIA_OP_SEND && !sq->offset ? 0 : sizeof(struct frame_extent));

    if (op_is_atomic(work->op))
        size += sizeof(struct frame_operands);
    else if (work->op != VIA_OP_READ)
        size = payload_start(size, left) + padded(left);
    else if (left >= FRAME_PAYLOAD_MAX)
        return LINK_PACKET_MIN;

    size = start + size * (sq->tail - sq->next);
    return size < LINK_PACKET_MAX ? size : LINK_PACKET_MAX;
}

static inline struct frame frame_for(const struct work *work, unsigned op, uint32_t length, unsigned flags)
{
    flags |= work->flags & FRAME_SHOWN_FLAGS;
    return (struct frame){
        .op = (uint8_t)op, .flags = (uint8_t)flags, .length = (uint16_t)length, .value = work->immediate};
}

ALWAYS_INLINE bool put_whole_send(struct draft *draft, const struct work *work)
{
    size_t start = payload_start(draft->used + sizeof(struct frame), work->length);

    if (start + work->length > draft->room || work->length > FRAME_PAYLOAD_MAX)
        return false;

    struct frame frame = frame_for(work, FRAME_WHOLE_SEND, work->length, 0);
    memcpy(draft->packet + draft->used, &frame, sizeof frame);
    gather(draft->packet + start, work->pieces, 0, work->length, 0);
    draft->used = start + padded(work->length);
    return true;
}

/* Puts in the next part of a request, if there is room. A request is split only where it cannot be helped. */
ALWAYS_INLINE bool put_part(struct send_queue *sq, struct draft *draft, const struct work *work)
{
    size_t start = draft->used + FRAME_OVERHEAD, end = start;
    uint32_t left = work->length - sq->offset, part;

    if (op_fetches(work->op)) {
        part = left < FRAME_PAYLOAD_MAX ? left : FRAME_PAYLOAD_MAX;
        end += op_is_atomic(work->op) ? sizeof work->operands : 0;
        if (end > draft->room || draft->asked + part > FRAME_PAYLOAD_MAX)
            return false;
        if (op_is_atomic(work->op))
            memcpy(draft->packet + start, &work->operands, sizeof work->operands);
        draft->asked += part;
        sq->fetching += part;
    } else {
        part = payload_fit(start, draft->room, left);
        if (start > draft->room || (part < left && draft->used > draft->start))
            return false;
        start = payload_start(start, part);
        end = start + padded(part);
        gather(draft->packet + start, work->pieces, sq->offset, part, 0);
    }

    struct frame frame = frame_for(work, work->op, part, sq->offset ? 0 : FRAME_FIRST);
    struct frame_extent extent = {.length = work->length};
    if (work->op != VIA_OP_SEND)
        extent = (struct frame_extent){work->remote_address, work->remote_key, work->length};
    memcpy(draft->packet + draft->used, &frame, sizeof frame);
    memcpy(draft->packet + draft->used + sizeof frame, &extent, sizeof extent);
    draft->used = end;
    sq->offset += part;
    return true;
}

/* Starts with a request that may go, and adds those that follow while they fit. */
ALWAYS_INLINE void fill(struct via_qp *qp, struct draft *draft, const struct work *work)
{
    struct send_queue *sq = &qp->sq;

    do {
        if (!(work->op == VIA_OP_SEND && !sq->offset && put_whole_send(draft, work))) {
            if (!put_part(sq, draft, work) || sq->offset != work->length)
                return;
            sq->offset = 0;
        }
        work = work_at(sq, ++sq->next);
    } while (sq->next != sq->tail && !must_wait(qp, work) && !is_bad(qp, work));
}

enum turn qp_take_turn(struct via_qp *qp, size_t *spent)
{
    struct send_queue *sq = &qp->sq;
    struct peer *peer = qp->peer;
    const struct work *work = work_at(sq, sq->next);

    if (UNLIKELY(sq->next == sq->tail || sq->pace == PACE_RESTING || sq->pace == PACE_PROBED || must_wait(qp, work)))
        return TURN_IDLE;
    if (is_bad(qp, work))
        return fail_in_order(qp, work);
    if (work->op != VIA_OP_SEND) {
        enum direct_outcome outcome = direct_try(qp, work, spent);
        if (outcome != DIRECT_DECLINED)
            return outcome == DIRECT_MOVED && sq->next != sq->tail ? TURN_MORE : TURN_IDLE;
    }

    /* With requests of our own outstanding, the acknowledgement would wait behind them. An atomic needs the room. */
    const struct packet_header *held = &peer->reply.header;
    bool acknowledging = peer->nic->holding == peer && held->source_qp == qp->number &&
                         held->target_qp == qp->attr.remote_number && sq->head == sq->next && !op_is_atomic(work->op);
    size_t start = sizeof(struct packet_header) + (acknowledging ? sizeof(struct frame) : 0);
    size_t room = room_wanted(sq, work, start);
    uint8_t *packet =
        peer->ops->reserve(peer->channel, LANE_REQUEST, &room, op_fetches(work->op) ? 0 : work->length - sq->offset);
    if (UNLIKELY(!packet))
        return TURN_BLOCKED;

    struct draft draft = {.packet = packet, .start = start, .used = start, .room = room};
    *(struct packet_header *)(void *)packet =
        (struct packet_header){acknowledging ? PACKET_ACKNOWLEDGING_REQUESTS : PACKET_REQUESTS, sq->attempt,
                               qp->attr.remote_number, qp->number, sq->head_sequence + (sq->next - sq->head)};
    if (acknowledging) {
        *(struct frame *)(void *)(packet + sizeof *held) =
            (struct frame){.length = held->attempt, .value = held->sequence};
        peer->reply.owed = false;
        peer->nic->holding = NULL;
    }
    peer->last_sender = qp->number;
    fill(qp, &draft, work);
    peer_commit(peer, LANE_REQUEST, draft.used);
    *spent += draft.used + draft.asked;
    if (UNLIKELY(sq->pace == PACE_PROBE))
        sq->pace = PACE_PROBED;
    return sq->next != sq->tail ? TURN_MORE : TURN_IDLE;
}
