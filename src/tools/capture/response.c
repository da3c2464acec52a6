/* Acknowledgements, NAKs and data, as RoCE would carry them. */
#include "flow.h"

/* Where a card would stay silent until the requester times out, we show the error that also makes it try again. */
static const char *const comments[NAK_CODES] = {
    [NAK_NO_RECEIVE] = "no receive is posted",
    [NAK_NOT_READY] = "the queue pair has not moved to RTR; a card would not answer",
    [NAK_IN_ERROR] = "the queue pair is in the error state; a card would not answer",
    [NAK_WRONG_SOURCE] = "the queue pair is connected to another; a card would not answer",
    [NAK_WRONG_SEQUENCE] = "the queue pair expects another sequence number",
    [NAK_NO_QP] = "there is no such queue pair; a card would not answer",
    [NAK_ACCESS] = "the key, range, right or domain is wrong",
    [NAK_QP_ACCESS] = "the queue pair does not allow this operation",
    [NAK_TOO_LONG] = "the message is longer than the receive",
    [NAK_MISALIGNED] = "the address is no multiple of 8",
    [NAK_BAD_RECEIVE] = "the receive has a piece that may not be written",
    [NAK_NO_SRQ] = "there is no such shared receive queue",
    [NAK_VOID] = "the request was cut short; a card would not have sent it",
    [NAK_QKEY] = "the queue pair has another qkey",
    [NAK_UNKNOWN_SOURCE] = "the requester's address has no handle",
    [NAK_MISMATCH] = "only one end was made for unsolicited writes",
};

/* The caller adds the operation. */
static struct roce response(const struct flow *flow)
{
    return (struct roce){.opcode = flow->transport, .source_qp = flow->responder, .target_qp = flow->requester};
}

/* With the count of the messages before `sequence`. */
static void add_syndrome(struct roce *roce, const struct flow *flow, unsigned syndrome, uint32_t sequence)
{
    roce_add(roce, syndrome, 1);
    roce_add(roce, sequence - flow->origin, 3);
}

/* Data for the oldest message. */
static void answer(struct capture *capture, struct flow *flow, struct iovec rest)
{
    static const uint8_t operations[] = {[ROCE_FIRST] = ROCE_DATA_FIRST,
                                         [ROCE_MIDDLE] = ROCE_DATA_MIDDLE,
                                         [ROCE_LAST] = ROCE_DATA_LAST,
                                         [ROCE_ONLY] = ROCE_DATA_ONLY};
    struct segmenter *segmenter = &flow->response;
    const struct message *message = message_at(flow, flow->head);

    segmenter->message = *message;
    if (!op_fetches(message->op) || rest.iov_len > message->length - segmenter->offset)
        return;
    do {
        struct roce roce = response(flow);
        int place = segment_next(segmenter, &rest, &roce);
        uint64_t old;

        if (place < 0)
            continue;
        if (place != ROCE_MIDDLE)
            add_syndrome(&roce, flow, SYNDROME_ACK, flow->head + 1);
        if (op_is_atomic(message->op) && roce.length == sizeof old) {
            memcpy(&old, roce.payload, sizeof old);
            roce_add(&roce, old, sizeof old);
            roce.length = 0;
        }
        roce.opcode |= op_is_atomic(message->op) ? ROCE_ATOMIC_ACKNOWLEDGE : operations[place];
        capture_write(capture, &roce);
    } while (rest.iov_len);
    if (segmenter->offset < message->length)
        return;
    segmenter->offset = 0;
    flow->executed -= !!flow->executed;
    flow->head++;
}

/* One acknowledgement covers a run of sends and writes. It may have overtaken the data of a read, and then waits. */
static void acknowledge(struct capture *capture, struct flow *flow, uint32_t sequence)
{
    uint32_t count = sequence - flow->head;

    if (count <= flow->tail - flow->head && count > flow->executed)
        flow->executed = count;
    while (flow->executed) {
        const struct message *message = message_at(flow, flow->head);

        if (op_fetches(message->op)) {
            if (message->length)
                return;
            answer(capture, flow, (struct iovec){flow, 0});
            continue;
        }
        flow->head++;
        if (--flow->executed && !op_fetches(message_at(flow, flow->head)->op))
            continue;

        struct roce roce = response(flow);
        roce.opcode |= ROCE_ACKNOWLEDGE;
        roce.psn = message->psn + card_packets(message->length) - 1;
        add_syndrome(&roce, flow, SYNDROME_ACK, flow->head);
        capture_write(capture, &roce);
    }
}

unsigned syndrome_of_nak(struct roce *roce, struct frame nak)
{
    enum nak known = nak.flags < NAK_CODES && comments[nak.flags] ? nak.flags : NAK_WRONG_SEQUENCE;

    roce->comment = comments[known];
    return roce_syndrome(known, nak.value);
}

static void refuse(struct capture *capture, struct flow *flow, struct frame frame)
{
    struct roce roce = response(flow);

    roce.opcode |= ROCE_ACKNOWLEDGE;
    roce.psn = flow->head != flow->tail ? message_at(flow, flow->head)->psn : flow->next_psn;
    add_syndrome(&roce, flow, syndrome_of_nak(&roce, frame), flow->head);
    capture_write(capture, &roce);
    flow->is_refused = true;
}

/* The flow that a packet with this header answers, unless that is of an earlier attempt. */
static struct flow *answered_flow(struct capture *capture, struct packet_header header)
{
    struct flow *flow = flow_find(capture, header.target_qp, header.source_qp, !capture->is_outbound);

    return flow && flow->attempt == header.attempt && !flow->is_refused ? flow : NULL;
}

void capture_responses(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length)
{
    struct flow *flow = answered_flow(capture, header);
    struct part part = {0};

    if (!flow)
        return;
    for (size_t at = sizeof header; part_take(packet, length, &at, &part) && part.frame.op == FRAME_DATA;) {
        acknowledge(capture, flow, part.frame.value);
        if (flow->head == part.frame.value && flow->head != flow->tail)
            answer(capture, flow, part.payload);
    }
    acknowledge(capture, flow, header.sequence);
    if (part.frame.op == FRAME_NAK)
        refuse(capture, flow, part.frame);
}
