/* Reliable datagrams. SRD's own format is not published, and Wireshark misreads InfiniBand's RD, so they are shown as
 * RC. Every packet of a request, and of its answer, has the request's tag for its sequence number. */
#include "flow.h"

static struct roce begin(struct packet_header header, uint32_t tag)
{
    return (struct roce){.opcode = ROCE_RC, .source_qp = header.source_qp, .target_qp = header.target_qp, .psn = tag};
}

/* Gives `roce` as much of `rest` as a packet holds. */
static void cut(struct roce *roce, struct iovec *rest)
{
    roce->payload = rest->iov_base;
    roce->length = least(rest->iov_len, EFA_DATAGRAM_BYTES);
    *rest = (struct iovec){(uint8_t *)rest->iov_base + roce->length, rest->iov_len - roce->length};
}

static void write_request(struct capture *capture, struct roce roce, struct part part, uint64_t offset)
{
    if (part.frame.op == VIA_OP_READ) {
        part.extent = (struct extent){part.extent.address + offset, part.extent.key, part.frame.length};
        write_fetch(capture, roce, &part);
        return;
    }
    do {
        bool is_first = !offset;

        cut(&roce, &part.payload);
        offset += roce.length;
        if (offset < part.extent.length)
            write_packet(capture, roce, &part, is_first ? ROCE_FIRST : ROCE_MIDDLE);
        else
            write_packet(capture, roce, &part, is_first ? ROCE_ONLY : ROCE_LAST);
    } while (part.payload.iov_len);
}

static void write_answer(struct capture *capture, struct roce roce, enum roce_operation operation, unsigned syndrome)
{
    roce.opcode |= operation;
    roce_add(&roce, syndrome << 24, 4);
    capture_write(capture, &roce);
}

/* Acknowledgements name a range, and so each request in it gets one of its own. */
static void acknowledge(struct capture *capture, struct packet_header header, uint32_t end)
{
    for (uint32_t tag = end - header.attempt; tag != end; tag++)
        write_answer(capture, begin(header, tag), ROCE_ACKNOWLEDGE, SYNDROME_ACK);
}

void capture_srd_requests(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length)
{
    size_t at = srd_frames_start(header);
    struct srd_prefix prefix;

    if (at > length)
        return;
    copy_untrusted(&prefix, packet + sizeof header, sizeof prefix);
    acknowledge(capture, header, prefix.acknowledged);

    uint32_t offset = header.attempt ? 0 : prefix.offset, tag = header.sequence;
    for (struct part part; part_take(packet, length, &at, &part) && part.frame.op <= VIA_OP_READ; offset = 0)
        write_request(capture, begin(header, tag++), part, offset);
}

void capture_srd_responses(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length)
{
    struct part part = {0};

    for (size_t at = sizeof header; part_take(packet, length, &at, &part) && part.frame.op == FRAME_DATA;)
        for (struct roce roce = begin(header, part.frame.value); part.payload.iov_len;) {
            cut(&roce, &part.payload);
            write_answer(capture, roce, ROCE_DATA_ONLY, SYNDROME_ACK);
        }
    acknowledge(capture, header, header.sequence);
    if (part.frame.op != FRAME_NAK)
        return;

    struct roce roce = begin(header, header.sequence);
    unsigned syndrome = syndrome_of_nak(&roce, part.frame);
    write_answer(capture, roce, ROCE_ACKNOWLEDGE, syndrome);
}
