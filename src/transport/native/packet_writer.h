/* Packing posted requests into a packet. It is all inline, so that each type of queue pair gets a copy fitted to it. */
#pragma once

#include "device/deferral.h"
#include "peer.h"
#include "zero_copy.h"

enum { FRAME_OVERHEAD = sizeof(struct frame) + sizeof(struct extent) };

/* How a packet starts, and up to which request it may go. */
struct packet_plan {
    struct packet_header header;
    const void *prefix;
    size_t prefix_length;
    uint32_t end;
};

struct packet_writer {
    const struct link_channel *channel;
    uint8_t *packet;
    size_t start, used, room; /* `start` is where its first request goes */
    size_t asked;             /* bytes that its reads will bring */
};

ALWAYS_INLINE struct packet_plan plan_for(const struct native_qp *qp, uint8_t kind, uint32_t end)
{
    const struct send_queue *sq = &qp->base.sq;

    return (struct packet_plan){.header = {kind,
                                           {qp->base.mtu_units},
                                           qp->attempt,
                                           qp->base.attr.remote_number,
                                           qp->base.number,
                                           sq->head_sequence + (sq->next - sq->head)},
                                .end = end};
}

static inline bool must_wait(const struct native_qp *qp, const struct wqe *wqe)
{
    const struct send_queue *sq = &qp->base.sq;

    if (!qp->fetching)
        return false;
    if (wqe->flags & VIA_FENCE && !sq->offset)
        return true;
    /* Responses that we have asked for stand in the way of other queue pairs' requests. */
    return op_fetches(wqe->op) && qp->fetching >= qp->peer->channel->window;
}

/* A guess, which assumes that the `count` waiting requests are all alike. */
static inline size_t room_wanted(const struct wqe *wqe, uint32_t offset, size_t start, uint32_t count)
{
    size_t left = wqe->length - offset;
    size_t size = sizeof(struct frame) + (wqe->op == VIA_OP_SEND && !offset ? 0 : sizeof(struct extent));

    if (op_is_atomic(wqe->op))
        size += sizeof(struct atomic_operands);
    else if (wqe->op != VIA_OP_READ)
        size = payload_start(size, left) + padded(left);
    else if (left >= FRAME_PAYLOAD_MAX)
        return start + size;

    size = start + size * count;
    return size < LINK_PACKET_MAX ? size : LINK_PACKET_MAX;
}

/* Member by member. The compiler would put a whole structure together on the stack, and stall in loading it. */
ALWAYS_INLINE void put_frame(uint8_t *place, const struct wqe *wqe, unsigned op, uint32_t length, unsigned flags)
{
    struct frame *frame = (struct frame *)(void *)place;

    frame->op = (uint8_t)op;
    frame->flags = (uint8_t)(flags | (wqe->flags & FRAME_SHOWN_FLAGS));
    frame->length = (uint16_t)length;
    frame->value = wqe->immediate;
}

ALWAYS_INLINE void put_extent(uint8_t *place, const struct wqe *wqe)
{
    struct extent *extent = (struct extent *)(void *)place;

    extent->address = wqe->op == VIA_OP_SEND ? 0 : wqe->remote_address;
    extent->key = wqe->op == VIA_OP_SEND ? 0 : wqe->remote_key;
    extent->length = wqe->length;
}

static inline bool put_long_payload(struct native_qp *qp, uint8_t *place, const struct wqe *wqe, struct walk from,
                                    uint32_t length)
{
    return zero_copy_request(qp, place, wqe, from, length) || gather_pieces(qp_dma(&qp->base), place, from, length, 0);
}

/* False if it has to wait for a packet of its own, or the request is now deferred. */
ALWAYS_INLINE bool put_payload(struct native_qp *qp, struct packet_writer *writer, size_t start, const struct wqe *wqe,
                               struct walk from, uint32_t length)
{
    bool is_put = true;

    if (wqe->flags & VIA_INLINE) {
        copy_bytes(writer->packet + start, (const uint8_t *)from.piece->address + from.offset, length);
    } else if (UNLIKELY(zero_copy_applies(qp, qp->peer, length))) {
        if (writer->used != writer->start)
            return false;
        writer->room = start + padded(length);
        is_put = put_long_payload(qp, writer->packet + start, wqe, from, length);
    } else {
        is_put = gather(qp_dma(&qp->base), writer->packet + start, from.piece, from.offset, length,
                        writer->channel->copy_hint);
    }
    if (UNLIKELY(!is_put))
        qp_defer_unmapped(&qp->base, wqe);
    return is_put;
}

ALWAYS_INLINE bool put_whole_send(struct native_qp *qp, struct packet_writer *writer, const struct wqe *wqe,
                                  const struct via_piece *pieces)
{
    size_t start = payload_start(writer->used + sizeof(struct frame), wqe->length);

    if (start + wqe->length > writer->room || wqe->length > FRAME_PAYLOAD_MAX)
        return false;

    put_frame(writer->packet + writer->used, wqe, FRAME_WHOLE_SEND, wqe->length, 0);
    if (UNLIKELY(!put_payload(qp, writer, start, wqe, (struct walk){pieces, 0}, wqe->length)))
        return false;
    writer->used = start + padded(wqe->length);
    return true;
}

/* Puts in the part of a request from *offset on, if there is room. It splits a request only where it must. */
ALWAYS_INLINE bool put_part(struct native_qp *qp, struct packet_writer *writer, const struct wqe *wqe,
                            const struct via_piece *pieces, uint32_t *offset, uint32_t *fetching)
{
    size_t start = writer->used + FRAME_OVERHEAD, end = start;
    uint32_t left = wqe->length - *offset, part;

    if (op_fetches(wqe->op)) {
        part = left < FRAME_PAYLOAD_MAX ? left : FRAME_PAYLOAD_MAX;
        end += op_is_atomic(wqe->op) ? sizeof wqe->operands : 0;
        if (end > writer->room || writer->asked + part > FRAME_PAYLOAD_MAX)
            return false;
        if (op_is_atomic(wqe->op))
            memcpy(writer->packet + start, &wqe->operands, sizeof wqe->operands);
        writer->asked += part;
        *fetching += part;
    } else {
        part = payload_fit(start, writer->room, left);
        if (start > writer->room || (part < left && writer->used > writer->start))
            return false;
        start = payload_start(start, part);
        end = start + padded(part);
        if (UNLIKELY(!put_payload(qp, writer, start, wqe, (struct walk){pieces, *offset}, part)))
            return false;
    }

    put_frame(writer->packet + writer->used, wqe, wqe->op, part, *offset ? 0 : FRAME_FIRST);
    put_extent(writer->packet + writer->used + sizeof(struct frame), wqe);
    writer->used = end;
    *offset += part;
    return true;
}

/* Starts with a request that may go, and adds those that follow while they fit. */
ALWAYS_INLINE void fill(struct native_qp *qp, struct packet_writer *writer, const struct via_piece *pieces,
                        uint32_t end, bool may_split)
{
    struct send_queue *sq = &qp->base.sq;
    const struct wqe *wqe = wqe_at(sq, sq->next);

    do {
        if (!(wqe->op == VIA_OP_SEND && !sq->offset && put_whole_send(qp, writer, wqe, pieces))) {
            if (!may_split || wqe->deferral || !put_part(qp, writer, wqe, pieces, &sq->offset, &qp->fetching) ||
                sq->offset != wqe->length)
                return;
            sq->offset = 0;
        }
        wqe = wqe_at(sq, ++sq->next);
    } while (sq->next != end && !must_wait(qp, wqe) && (pieces = wqe_pieces(&qp->base, wqe)));
}

/* Reserves room for `count` requests like this one, which has `pieces`. False if there is none. */
ALWAYS_INLINE bool writer_open(struct packet_writer *writer, struct peer *peer, size_t start, const struct wqe *wqe,
                               const struct via_piece *pieces, uint32_t offset, uint32_t count)
{
    size_t room = room_wanted(wqe, offset, start, count);
    uint32_t left = wqe->length - offset, part = left && pieces->length < left ? pieces->length : left;
    uint8_t *packet = peer->ops->reserve(peer->channel, LANE_REQUEST, &room, op_fetches(wqe->op) ? 0 : part);

    *writer = (struct packet_writer){peer->channel, packet, .start = start, .used = start, .room = room};
    return packet;
}

/* False if nothing was put in. */
ALWAYS_INLINE bool writer_commit(const struct packet_writer *writer, struct peer *peer, size_t *spent)
{
    if (UNLIKELY(writer->used == writer->start))
        return false;
    DEBUG_ASSERT(writer->used <= writer->room);
    peer_commit(peer, LANE_REQUEST, writer->used);
    *spent += writer->used + writer->asked;
    return true;
}

/* Sends one packet of the requests from `next` on, the first of which has `pieces`. False if there is no room. */
ALWAYS_INLINE bool send_packet(struct native_qp *qp, struct peer *peer, const struct packet_plan *plan,
                               const struct via_piece *pieces, size_t *spent)
{
    struct send_queue *sq = &qp->base.sq;
    struct packet_writer writer;

    if (UNLIKELY(!writer_open(&writer, peer, sizeof plan->header + plan->prefix_length, wqe_at(sq, sq->next), pieces,
                              sq->offset, plan->end - sq->next)))
        return false;
    *(struct packet_header *)(void *)writer.packet = plan->header;
    copy_bytes(writer.packet + sizeof plan->header, plan->prefix, plan->prefix_length);
    fill(qp, &writer, pieces, plan->end, plan->header.kind != PACKET_DATAGRAMS);
    if (UNLIKELY(!writer_commit(&writer, peer, spent)))
        return false;
    if (UNLIKELY(qp->retry == RETRY_PROBE))
        qp->retry = RETRY_PROBED;
    return true;
}
