#include "rc_responder.h"

#include "frames.h"
#include "rc_completer.h"
#include "rc_response.h"
#include "zero_copy.h"

/* Ends a packet that did not simply go through. */
static __attribute__((cold)) enum link_verdict stop_short(struct peer *peer, struct native_qp *qp, int step, size_t at)
{
    if (step == STEP_MALFORMED)
        return LINK_MALFORMED;
    if (step == STEP_BLOCKED) {
        peer->resume_point.offset = (uint32_t)at;
        return LINK_BLOCKED;
    }
    response_refuse(peer, qp ? &qp->base : NULL, (enum nak)step);
    if (step == NAK_NO_RECEIVE)
        peer->nic->ops->note_no_receive(&qp->base);
    peer->resume_point = (struct resume_point){0};
    if (!qp)
        migration_redirect(peer->nic, peer->response.header.source_qp, &peer->response.nak);
    return LINK_CONSUMED;
}

/* For a NIC that is tapped, or a peer with another MTU. */
static __attribute__((noinline)) int inspect(struct native_qp *qp, unsigned mtu_units, struct frame frame,
                                             struct iovec packet, size_t at)
{
    struct tap_event event = {TAP_FRAME, .qp = &qp->base, .frame = &frame};
    enum nak nak = taps_run(qp->base.object.nic, &event)->nak;

    return (int)(nak || mtu_units == qp->base.mtu_units ? nak : frame_check_mtu(qp, mtu_units, frame, packet, &at));
}

static inline bool continues(const struct response *response, const struct packet_header *header)
{
    return !response->nak.op && response->header.source_qp == header->target_qp &&
           response->header.target_qp == header->source_qp && response->header.attempt == header->attempt &&
           response->header.sequence == header->sequence;
}

/* A requester that has changed its channel may have left packets of an earlier attempt in the old one. */
static inline bool is_stale(const struct native_qp *qp, const struct peer *peer, uint16_t attempt)
{
    return UNLIKELY(qp->source != peer) && qp->source && (int16_t)(attempt - qp->source_attempt) < 0;
}

/* A sequence number that a program has passed on through verbs has only 24 bits, where ours have run on. */
static __attribute__((cold)) int adopt_sequence(struct inbound *inbound, uint32_t sequence)
{
    if (inbound->offset || (sequence ^ inbound->sequence) & NUMBER_MASK)
        return NAK_WRONG_SEQUENCE;
    inbound->sequence = sequence;
    return STEP_DONE;
}

enum link_verdict responder_receive(struct peer *peer, struct native_qp *qp, struct packet_header header,
                                    const uint8_t *bytes, size_t length)
{
    struct response *response = &peer->response;
    struct iovec packet = {(void *)bytes, length};
    size_t at = sizeof header;
    struct frame frame = {0};
    bool extended = header.kind == PACKET_EXTENDED;

    if (header.kind != PACKET_REQUESTS) {
        if (UNLIKELY(length < at + sizeof frame))
            return LINK_MALFORMED;
        copy_untrusted(&frame, bytes + at, sizeof frame);
        at += sizeof frame;
        if (UNLIKELY(!extended && qp && qp->base.attr.remote_number == header.source_qp &&
                     !completer_acknowledge(qp, peer, frame.length, frame.value)))
            return LINK_MALFORMED;
    }
    if (UNLIKELY(peer->resume_point.offset)) {
        at = peer->resume_point.offset;
        header.sequence = response->header.sequence;
    }
    if (response->owed && !continues(response, &header) && !response_send(peer))
        return LINK_BLOCKED;
    response->owed = true;
    response->header = (struct packet_header){PACKET_RESPONSES, {0}, header.attempt, header.source_qp, header.target_qp,
                                              header.sequence};

    int step = (int)responder_admit(qp, peer, header.source_qp, extended ? PACKET_EXTENDED : PACKET_REQUESTS);
    if (UNLIKELY(!step && is_stale(qp, peer, header.attempt)))
        step = NAK_WRONG_SEQUENCE;
    if (UNLIKELY(!step && header.sequence != qp->base.inbound.sequence))
        step = adopt_sequence(&qp->base.inbound, header.sequence);
    if (UNLIKELY(!step && extended && !srq_select(&qp->base, frame.value)))
        step = (int)fail_request(&qp->base, NAK_NO_SRQ, "the peer named a shared receive queue that this domain lacks");

    bool inspects = false;
    if (!step) {
        inspects = peer->nic->taps || header.mtu_units != qp->base.mtu_units;
        response->header.read_depth = qp->base.attr.served_read_depth;
        /* Either end may change its channel in the middle of a message, which the requester then starts again. */
        if (UNLIKELY(qp->base.inbound.offset && header.attempt != qp->source_attempt))
            abandon_message(&qp->base);
        qp->source = peer;
        qp->source_attempt = header.attempt;
    }

    size_t start = at;
    while (!step && at < length) {
        start = at;
        copy_untrusted(&frame, bytes + at, sizeof frame);
        if (UNLIKELY(inspects) && (step = inspect(qp, header.mtu_units, frame, packet, at)))
            break;
        if (UNLIKELY(peer->has_zero_copy_reads) && frame.op != VIA_OP_READ)
            zero_copy_end_reads(peer);
        if (frame.op == FRAME_WHOLE_SEND && !inspects)
            step = execute_whole_sends(qp, frame, packet, &at, &start);
        else
            step = execute_frame(qp, frame, packet, &at);
        response->header.sequence = qp->base.inbound.sequence;
    }
    if (UNLIKELY(step))
        return stop_short(peer, qp, step, start);
    peer->resume_point.offset = 0;
    return LINK_CONSUMED;
}
