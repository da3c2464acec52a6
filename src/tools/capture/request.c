/* Requests and datagrams, as RoCE would carry them. */
#include "flow.h"

void write_fetch(struct capture *capture, struct roce roce, const struct part *part)
{
    struct atomic_operands operands = {0};

    if (part->frame.op != VIA_OP_READ)
        copy_untrusted(&operands, part->payload.iov_base, sizeof operands);
    roce_describe_fetch(&roce, part->frame.op, &part->extent, operands);
    capture_write(capture, &roce);
}

void write_packet(struct capture *capture, struct roce roce, const struct part *part, int place)
{
    const struct frame *frame = &part->frame;

    roce.wants_acknowledgement = place >= ROCE_LAST && (roce.opcode == ROCE_RC || roce.opcode == ROCE_XRC);
    roce.comment = frame->op == VIA_OP_ATOMIC_WRITE ? "an atomic write" : NULL;
    roce_describe_part(&roce, frame->op, (enum roce_place)place, &part->extent, frame->flags, frame->value);
    capture_write(capture, &roce);
}

static bool begin_message(struct flow *flow, const struct part *part)
{
    struct message message = {flow->next_psn, part->extent.length, part->frame.op};

    flow->request.message = message;
    flow->request.offset = 0;
    flow->next_psn += card_packets(message.length);
    return flow->transport == ROCE_UC || flow_remember(flow, message);
}

static void follow_request(struct capture *capture, struct flow *flow, struct roce roce, const struct part *part)
{
    struct segmenter *segmenter = &flow->request;
    struct iovec rest = part->payload;
    bool is_first = part->frame.flags & FRAME_FIRST;

    if (is_first ? !begin_message(flow, part) : !segmenter->offset)
        return;
    roce.psn = segmenter->message.psn;
    if (op_fetches(part->frame.op)) {
        write_fetch(capture, roce, part);
    } else if (rest.iov_len <= segmenter->message.length - segmenter->offset) {
        do {
            int place = segment_next(segmenter, &rest, &roce);

            if (place >= 0)
                write_packet(capture, roce, part, place);
        } while (rest.iov_len);
    }
}

/* The flow that these requests continue, or go back in, or else begin. */
static struct flow *requesting_flow(struct capture *capture, struct packet_header header)
{
    struct flow *flow = flow_find(capture, header.source_qp, header.target_qp, capture->is_outbound);
    bool is_unreliable = header.kind == PACKET_UNRELIABLE;

    if (!flow || header.sequence - flow->head > flow->tail - flow->head ||
        (is_unreliable && flow->attempt != header.attempt)) {
        flow = flow_start(capture, header.source_qp, header.target_qp, header.sequence);
    } else if (flow->attempt != header.attempt) {
        flow->next_psn = header.sequence != flow->tail ? message_at(flow, header.sequence)->psn : flow->next_psn;
        flow->tail = header.sequence;
        flow->executed = flow->response.offset = 0;
        flow->is_refused = false;
    }
    if (flow) {
        flow->attempt = header.attempt;
        flow->transport = is_unreliable ? ROCE_UC : header.kind == PACKET_EXTENDED ? ROCE_XRC : ROCE_RC;
    }
    return flow;
}

void capture_requests(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length)
{
    struct frame prefix = {0};
    size_t at = sizeof header;

    if (header.kind == PACKET_ACKNOWLEDGING_REQUESTS || header.kind == PACKET_EXTENDED) {
        if (at + sizeof prefix > length)
            return;
        copy_untrusted(&prefix, packet + at, sizeof prefix);
        at += sizeof prefix;
    }
    if (header.kind == PACKET_ACKNOWLEDGING_REQUESTS)
        capture_responses(capture,
                          (struct packet_header){
                              PACKET_RESPONSES, {0}, prefix.length, header.target_qp, header.source_qp, prefix.value},
                          packet, sizeof header);

    struct flow *flow = requesting_flow(capture, header);
    if (!flow)
        return;

    struct roce roce = {.opcode = flow->transport, .source_qp = flow->requester, .target_qp = flow->responder};
    if (flow->transport == ROCE_XRC)
        roce_add(&roce, prefix.value, 4);
    for (struct part part; part_take(packet, length, &at, &part) && part.frame.op < VIA_OP_BIND;)
        follow_request(capture, flow, roce, &part);
}

/* Where the numbers of these datagrams come from; NULL if they have been written, on their way to another member. */
static uint32_t *datagram_counter(struct capture *capture, struct packet_header header)
{
    const struct via_qp *qp = capture->is_outbound ? qp_find(capture->tap.nic, header.source_qp) : NULL;

    if (!qp)
        return &capture->datagram_psn;

    struct flow *flow = flow_find(capture, qp->number, 0, true);
    if (!flow || flow->origin != qp->attr.send_sequence)
        flow = flow_start(capture, qp->number, 0, qp->attr.send_sequence);
    if (!flow || (header.target_qp == VIA_GROUP_NUMBER && flow->group_position == qp->sq.next))
        return NULL;
    flow->group_position = qp->sq.next;
    return &flow->next_psn;
}

void capture_datagrams(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length)
{
    struct roce roce = {.opcode = ROCE_UD, .source_qp = header.source_qp, .target_qp = header.target_qp};
    size_t at = datagrams_start(header);
    uint32_t *psn = datagram_counter(capture, header);

    if (!psn || at > length)
        return;
    if (header.target_qp == VIA_GROUP_NUMBER && header.attempt == PATH_GIVEN) {
        copy_untrusted(&capture->to.address, packet + sizeof header + offsetof(struct datagram_path, destination),
                       sizeof capture->to.address);
        capture->to.slot = 0;
    }
    roce_add(&roce, header.sequence, 4); /* the qkey */
    roce_add(&roce, header.source_qp, 4);
    for (struct part part; part_take(packet, length, &at, &part) && part.frame.op == VIA_OP_SEND &&
                           part.payload.iov_len <= EFA_DATAGRAM_BYTES;) {
        roce.psn = (*psn)++;
        roce.payload = part.payload.iov_base;
        roce.length = part.payload.iov_len;
        write_packet(capture, roce, &part, ROCE_ONLY);
    }
}
