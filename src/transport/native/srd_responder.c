/* Executing a peer's reliable datagrams. One that is refused changes nothing for those after it. */
#include "device/domain.h"
#include "frames.h"
#include "rc_response.h"
#include "srd.h"

/* A packet, as far as it has been read. */
struct arrival {
    struct peer *peer;
    struct native_qp *qp; /* or NULL */
    struct packet_header header;
    struct iovec packet;
    size_t at;
    uint32_t qkey, tag, offset;
};

/* Checks the frame at arrival->at. Returns where the next one starts, or 0 if it is malformed. */
ALWAYS_INLINE size_t take_segment(const struct arrival *arrival, struct frame frame, struct segment *segment)
{
    size_t at = arrival->at + sizeof frame;

    *segment = segment_of(frame, arrival->offset);
    if (UNLIKELY(frame.flags & FRAME_INVALIDATE))
        return 0;
    if (frame.op == FRAME_WHOLE_SEND) {
        segment->op = VIA_OP_SEND;
        segment->extent.length = frame.length;
        return arrival->offset ? 0 : find_payload(segment, arrival->packet, at, frame.length);
    }
    if ((frame.op != VIA_OP_WRITE && frame.op != VIA_OP_READ) || at + sizeof segment->extent > arrival->packet.iov_len)
        return 0;
    copy_untrusted(&segment->extent, (const uint8_t *)arrival->packet.iov_base + at, sizeof segment->extent);
    if ((uint64_t)segment->offset + frame.length > segment->extent.length)
        return 0;
    return find_payload(segment, arrival->packet, at + sizeof segment->extent,
                        frame.op == VIA_OP_READ ? 0 : frame.length);
}

static int execute_one_sided(const struct arrival *arrival, const struct segment *segment)
{
    struct via_qp *base = &arrival->qp->base;
    const struct mkey *mkey = mkey_find(&base->object.nic->mkeys, segment->extent.key);

    if (UNLIKELY(segment->source_lid & VIA_SOURCE_UNKNOWN))
        return (int)fail_request(base, NAK_UNKNOWN_SOURCE,
                                 "its protection domain has no address handle for the source of a read or a write");
    if (UNLIKELY(segment->flags & VIA_IMMEDIATE && !(base->options.features & VIA_QP_WRITES_TAKE_NO_RECEIVE) !=
                                                       !(arrival->header.srd_flags & SRD_WRITES_TAKE_NO_RECEIVE)))
        return (int)fail_request(base, NAK_MISMATCH, nak_reason(NAK_MISMATCH));

    enum nak nak = check_one_sided(base, segment, mkey);
    if (UNLIKELY(nak))
        return (int)nak;
    if (segment->op == VIA_OP_READ)
        return execute_tagged_read(arrival->qp, segment, mkey, arrival->packet.iov_len - arrival->at, arrival->tag);
    return (int)place_unordered_write(base, segment, mkey);
}

static __attribute__((noinline)) enum nak show_frame(struct via_qp *qp, struct frame frame)
{
    return taps_run(qp->object.nic, &(struct tap_event){TAP_FRAME, .qp = qp, .frame = &frame})->nak;
}

ALWAYS_INLINE int execute(const struct arrival *arrival, struct frame frame, struct segment *segment)
{
    struct via_qp *base = arrival->qp ? &arrival->qp->base : NULL;

    if (UNLIKELY(!base || !qp_is_connected(base)))
        return NAK_NO_QP;
    if (UNLIKELY(arrival->qkey != base->attr.qkey))
        return NAK_QKEY;

    int step = UNLIKELY(arrival->peer->nic->taps) ? (int)show_frame(base, frame) : STEP_DONE;
    segment->source_lid = domain_name_source(base->domain, arrival->peer->srd.source);
    if (!step)
        step = segment->op == VIA_OP_SEND ? (int)place_send(base, segment) : execute_one_sided(arrival, segment);
    if (!step && segment_is_last(segment))
        finish_message(base, segment->op, segment->extent.length);
    return step;
}

/* Makes sure that the response at hand can tell of this frame. False if an earlier one has yet to find room. */
ALWAYS_INLINE bool begin_response(const struct arrival *arrival)
{
    struct response *response = &arrival->peer->response;
    struct packet_header *header = &response->header;

    if (response->owed && !response->nak.op && header->kind == PACKET_SRD_RESPONSES &&
        header->sequence == arrival->tag && header->source_qp == arrival->header.target_qp &&
        header->target_qp == arrival->header.source_qp && header->attempt < UINT16_MAX)
        return true;
    if (response->owed && !response_send(arrival->peer))
        return false;
    response->owed = true;
    *header = (struct packet_header){PACKET_SRD_RESPONSES,      {0},         0, arrival->header.source_qp,
                                     arrival->header.target_qp, arrival->tag};
    return true;
}

static __attribute__((cold)) void refuse(const struct arrival *arrival, enum nak nak)
{
    struct peer *peer = arrival->peer;
    struct via_qp *base = arrival->qp ? &arrival->qp->base : NULL;

    response_refuse(peer, base, nak);
    if (base && nak > NAK_NO_QP)
        base->inbound.sequence++; /* it does not come again */
    peer->resume_point.answered = 0;
    peer->srd.has_refusal = true;
    peer->srd.refused_qp = arrival->header.source_qp;
    peer->srd.refused_tag = arrival->tag;
}

static bool is_refused_already(const struct arrival *arrival)
{
    const struct srd_peer *srd = &arrival->peer->srd;

    return srd->has_refusal && srd->refused_qp == arrival->header.source_qp && srd->refused_tag == arrival->tag;
}

static enum link_verdict execute_frames(struct arrival *arrival)
{
    struct peer *peer = arrival->peer;
    struct response *response = &peer->response;

    for (size_t next; arrival->at < arrival->packet.iov_len; arrival->at = next, arrival->offset = 0, arrival->tag++) {
        struct frame frame;
        struct segment segment;

        copy_untrusted(&frame, (const uint8_t *)arrival->packet.iov_base + arrival->at, sizeof frame);
        if (UNLIKELY(!(next = take_segment(arrival, frame, &segment))))
            return LINK_MALFORMED;
        if (UNLIKELY(arrival->offset) && is_refused_already(arrival))
            continue;

        int step = begin_response(arrival) ? execute(arrival, frame, &segment) : STEP_BLOCKED;
        if (UNLIKELY(step == STEP_BLOCKED)) {
            peer->resume_point.offset = (uint32_t)arrival->at;
            peer->srd.resume_tag = arrival->tag;
            return LINK_BLOCKED;
        }
        if (UNLIKELY(step)) {
            refuse(arrival, (enum nak)step);
        } else if (segment_is_last(&segment)) {
            response->header.attempt++;
            response->header.sequence++;
        }
    }
    /* The middle of a write needs no answer. */
    if (response->header.kind == PACKET_SRD_RESPONSES && !response->header.attempt && !response->nak.op &&
        !response->packet)
        response->owed = false;
    peer->resume_point.offset = 0;
    return LINK_CONSUMED;
}

enum link_verdict srd_receive_requests(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                       size_t length)
{
    struct srd_qp *qp = srd_find_qp(peer->native, header.target_qp);
    size_t start = srd_frames_start(header);
    struct srd_prefix prefix;

    if (UNLIKELY(length < start))
        return LINK_MALFORMED;
    copy_untrusted(&prefix, packet + sizeof header, sizeof prefix);
    if (header.srd_flags & SRD_HAS_SOURCE && peer->nic->is_efa) {
        struct via_address source;

        copy_untrusted(&source, packet + sizeof header + sizeof prefix, sizeof source);
        peer->srd.source = address_table_hear(&peer->nic->addresses, &source);
    }
    if (qp) {
        srd_acknowledge(qp, peer, header.attempt, prefix.acknowledged);
        qp->native.source = peer;
        qp->native.base.attr.remote_number = header.source_qp;
    }

    struct arrival arrival = {peer,
                              qp ? &qp->native : NULL,
                              header,
                              {(void *)packet, length},
                              start,
                              prefix.qkey,
                              header.sequence,
                              header.attempt ? 0 : prefix.offset};
    if (UNLIKELY(peer->resume_point.offset > start)) {
        arrival.at = peer->resume_point.offset;
        arrival.tag = peer->srd.resume_tag;
        arrival.offset = 0;
    }
    return execute_frames(&arrival);
}
