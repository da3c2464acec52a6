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

static const char *length_objection(const struct via_qp *qp, const struct work *work)
{
    if (qp->options.type == VIA_QP_DATAGRAM)
        return "the datagram is longer than 4096 bytes";
    return op_is_on_word(work->op) ? "the pieces of an atomic must add up to 8 bytes"
                                   : "the message is longer than 2 GiB";
}

static const char *act_locally(struct via_qp *qp, const struct work *work)
{
    struct qp_rights rights = {.number = qp->number, .domain = qp->domain_id};
    struct via_binding binding;

    if (work->op == VIA_OP_INVALIDATE)
        return window_invalidate(qp->object.nic, rights, work->remote_key);
    memcpy(&binding, work->pieces, sizeof binding);
    return window_bind(qp->object.nic, rights, &binding);
}

/* Completions keep their order, so even a bad request fails only once all before it are done. */
enum turn qp_resolve_hold(struct via_qp *qp)
{
    struct send_queue *sq = &qp->sq;
    const struct work *work = work_at(sq, sq->next);

    if (sq->head != sq->next)
        return TURN_IDLE;

    const char *objection = work->hold == HOLD_LOCAL ? act_locally(qp, work) : NULL;
    if (work->hold == HOLD_NONE)
        qp_fail_request(qp, VIA_STATUS_LOCAL_PROTECTION, fault_text(qp->object.nic->fault, false));
    else if (work->hold == HOLD_BAD_LENGTH)
        qp_fail_request(qp, VIA_STATUS_LOCAL_LENGTH, length_objection(qp, work));
    else if (objection)
        qp_fail_request(qp, VIA_STATUS_BIND, objection);
    if (qp->attr.state == VIA_QP_ERROR)
        return TURN_IDLE;
    sq->next++;
    qp_retire(qp, VIA_STATUS_SUCCESS);
    return TURN_MORE;
}

/* A guess, which assumes that the waiting requests are all alike. */
static inline size_t room_wanted(const struct send_queue *sq, const struct work *work, size_t start, uint32_t end)
{
    size_t left = work->length - sq->offset;
    size_t size = sizeof(struct frame) + (work->op == VIA_OP_SEND && !sq->offset ? 0 : sizeof(struct frame_extent));

    if (op_is_atomic(work->op))
        size += sizeof(struct frame_operands);
    else if (work->op != VIA_OP_READ)
        size = payload_start(size, left) + padded(left);
    else if (left >= FRAME_PAYLOAD_MAX)
        return start + size;

    size = start + size * (end - sq->next);
    return size < LINK_PACKET_MAX ? size : LINK_PACKET_MAX;
}

static inline struct frame frame_for(const struct work *work, unsigned op, uint32_t length, unsigned flags)
{
    flags |= work->flags & FRAME_SHOWN_FLAGS;
    return (struct frame){
        .op = (uint8_t)op, .flags = (uint8_t)flags, .length = (uint16_t)length, .value = work->immediate};
}

ALWAYS_INLINE bool put_whole_send(struct draft *draft, const struct work *work, const struct via_piece *pieces)
{
    size_t start = payload_start(draft->used + sizeof(struct frame), work->length);

    if (start + work->length > draft->room || work->length > FRAME_PAYLOAD_MAX)
        return false;

    struct frame frame = frame_for(work, FRAME_WHOLE_SEND, work->length, 0);
    memcpy(draft->packet + draft->used, &frame, sizeof frame);
    gather(draft->packet + start, pieces, 0, work->length, 0);
    draft->used = start + padded(work->length);
    return true;
}

/* Puts in the next part of a request, if there is room. A request is split only where it cannot be helped. */
ALWAYS_INLINE bool put_part(struct send_queue *sq, struct draft *draft, const struct work *work,
                            const struct via_piece *pieces)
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
        gather(draft->packet + start, pieces, sq->offset, part, 0);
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
ALWAYS_INLINE void fill(struct via_qp *qp, struct draft *draft, const struct via_piece *pieces, uint32_t end,
                        bool may_split)
{
    struct send_queue *sq = &qp->sq;
    const struct work *work = work_at(sq, sq->next);

    do {
        if (!(work->op == VIA_OP_SEND && !sq->offset && put_whole_send(draft, work, pieces))) {
            if (!may_split || !put_part(sq, draft, work, pieces) || sq->offset != work->length)
                return;
            sq->offset = 0;
        }
        work = work_at(sq, ++sq->next);
    } while (sq->next != end && !must_wait(qp, work) && (pieces = work_pieces(qp, work)));
}

ALWAYS_INLINE bool send_packet(struct via_qp *qp, struct peer *peer, const struct heading *heading,
                               const struct via_piece *pieces, size_t *spent)
{
    struct send_queue *sq = &qp->sq;
    const struct work *work = work_at(sq, sq->next);
    size_t start = sizeof heading->header + heading->prefix_length;
    size_t room = room_wanted(sq, work, start, heading->end);
    uint8_t *packet =
        peer->ops->reserve(peer->channel, LANE_REQUEST, &room, op_fetches(work->op) ? 0 : work->length - sq->offset);

    if (UNLIKELY(!packet))
        return false;

    struct draft draft = {.packet = packet, .start = start, .used = start, .room = room};
    *(struct packet_header *)(void *)packet = heading->header;
    copy_bytes(packet + sizeof heading->header, heading->prefix, heading->prefix_length, 0);
    fill(qp, &draft, pieces, heading->end, heading->header.kind != PACKET_DATAGRAMS);
    if (UNLIKELY(draft.used == start))
        return false;
    peer_commit(peer, LANE_REQUEST, draft.used);
    *spent += draft.used + draft.asked;
    if (UNLIKELY(sq->pace == PACE_PROBE))
        sq->pace = PACE_PROBED;
    return true;
}

bool qp_send_packet(struct via_qp *qp, struct peer *peer, const struct heading *heading, const struct via_piece *pieces,
                    size_t *spent)
{
    return send_packet(qp, peer, heading, pieces, spent);
}

void qp_retire_sent(struct via_qp *qp)
{
    while (qp->sq.head != qp->sq.next)
        qp_retire(qp, VIA_STATUS_SUCCESS);
    qp_check_drained(qp);
}

ALWAYS_INLINE struct heading heading_for(const struct via_qp *qp, uint16_t kind, uint32_t end)
{
    const struct send_queue *sq = &qp->sq;

    return (struct heading){
        .header = {kind, sq->attempt, qp->attr.remote_number, qp->number, sq->head_sequence + (sq->next - sq->head)},
        .end = end};
}

static inline bool may_go(const struct via_qp *qp, uint32_t end)
{
    const struct send_queue *sq = &qp->sq;

    return sq->next != end && sq->pace != PACE_RESTING && sq->pace != PACE_PROBED &&
           !must_wait(qp, work_at(sq, sq->next));
}

/* For the other connected types, and for any that drains. */
static __attribute__((noinline)) enum turn take_unusual_turn(struct via_qp *qp, size_t *spent)
{
    struct send_queue *sq = &qp->sq;
    struct heading heading = heading_for(qp, qp->packet_kind, qp_send_end(qp));
    const struct work *work = work_at(sq, sq->next);

    if (!may_go(qp, heading.end))
        return TURN_IDLE;

    const struct via_piece *pieces = work_pieces(qp, work);
    if (!pieces) {
        enum turn turn = qp_resolve_hold(qp);
        qp_check_drained(qp);
        return turn;
    }

    struct frame choice = {.value = work->remote_number};
    if (qp->options.type == VIA_QP_EXTENDED) {
        heading.prefix = &choice;
        heading.prefix_length = sizeof choice;
        heading.end = sq->next + 1;
    }
    if (!qp->peer->channel) { /* only an unreliable queue pair gets here then */
        qp->counters.drops++;
        sq->offset = 0;
        sq->next++;
    } else if (!(sq->direct && direct_try(qp, work, pieces, spent) == DIRECT_MOVED) &&
               !qp_send_packet(qp, qp->peer, &heading, pieces, spent)) {
        return TURN_BLOCKED;
    }
    if (qp->options.type == VIA_QP_UNRELIABLE)
        qp_retire_sent(qp);
    qp_check_drained(qp);
    return sq->next != qp_send_end(qp) ? TURN_MORE : TURN_IDLE;
}

enum turn qp_take_turn(struct via_qp *qp, size_t *spent)
{
    struct send_queue *sq = &qp->sq;
    struct peer *peer = qp->peer;
    const struct work *work = work_at(sq, sq->next);

    if (UNLIKELY(qp->is_unusual))
        return take_unusual_turn(qp, spent);
    if (UNLIKELY(!may_go(qp, sq->tail)))
        return TURN_IDLE;

    const struct via_piece *pieces = work_pieces(qp, work);
    if (UNLIKELY(!pieces))
        return qp_resolve_hold(qp);
    if (work->op != VIA_OP_SEND) {
        enum direct_outcome outcome = direct_try(qp, work, pieces, spent);
        if (outcome != DIRECT_DECLINED)
            return outcome == DIRECT_MOVED && sq->next != sq->tail ? TURN_MORE : TURN_IDLE;
    }

    /* With requests of our own outstanding, the acknowledgement would wait behind them. An atomic needs the room. */
    const struct packet_header *held = &peer->reply.header;
    bool acknowledging = peer->nic->holding == peer && held->source_qp == qp->number &&
                         held->target_qp == qp->attr.remote_number && sq->head == sq->next && !op_is_atomic(work->op);
    struct heading heading = heading_for(qp, acknowledging ? PACKET_ACKNOWLEDGING_REQUESTS : PACKET_REQUESTS, sq->tail);
    uint64_t acknowledgement = (uint64_t)held->sequence << 32 | (uint32_t)held->attempt << 16; /* as a struct frame */
    heading.prefix = &acknowledgement;
    heading.prefix_length = acknowledging ? sizeof acknowledgement : 0;
    if (UNLIKELY(!send_packet(qp, peer, &heading, pieces, spent)))
        return TURN_BLOCKED;
    if (acknowledging) {
        peer->reply.owed = false;
        peer->nic->holding = NULL;
    }
    peer->last_sender = qp->number;
    return sq->next != sq->tail ? TURN_MORE : TURN_IDLE;
}
