/* A datagram queue pair may send to this host and to others in turn, so it stays with the native transport. */
#include "roce.h"

void roce_send_datagrams(struct roce_link *link, struct roce_channel *channel, const uint8_t *packet, size_t length)
{
    struct packet_header header;
    struct datagram_path path = {0};
    struct frame frame;

    memcpy(&header, packet, sizeof header);
    if (header.attempt == PATH_GIVEN)
        memcpy(&path, packet + sizeof header, sizeof path);
    for (size_t at = datagrams_start(header); at < length; at += padded(frame.length)) {
        memcpy(&frame, packet + at, sizeof frame);
        at = payload_start(at + sizeof frame, frame.length);

        struct roce roce = {ROCE_UD,
                            .target_qp = header.target_qp,
                            .psn = link->datagram_psn++,
                            .traffic_class = (uint8_t)(path.fields.flow >> VIA_FLOW_LABEL_BITS),
                            .payload = packet + at,
                            .length = frame.length};
        roce_add(&roce, header.sequence, 4); /* the qkey */
        roce_add(&roce, header.source_qp, 4);
        roce_describe_part(&roce, VIA_OP_SEND, ROCE_ONLY, NULL, frame.flags, frame.value);
        roce_queue(link, channel, &roce);
    }
}

void roce_take_datagram(struct roce_link *link, const struct roce_arrival *arrival, const struct roce_packet *packet)
{
    const struct via_qp *qp = qp_find(link->nic, packet->target_qp);
    struct {
        struct packet_header header;
        struct datagram_path path;
        struct frame frame;
        uint8_t rest[LINK_PACKET_WHOLE];
    } native;
    const struct datagram datagram = {.qkey = packet->qkey};

    native.path = (struct datagram_path){
        arrival->source, link->address,
        .fields = {(uint32_t)arrival->traffic_class << VIA_FLOW_LABEL_BITS, .hop_limit = VIA_DEFAULT_HOP_LIMIT}};

    /* One that is sure to be dropped is explained only if its sender is known, since a stranger costs memory. */
    struct roce_channel *channel = qp && packet->length <= DATAGRAM_BYTES
                                       ? roce_channel_find(link, &native.path.source, datagram_is_for(qp, &datagram))
                                       : NULL;
    if (!channel)
        return;
    native.header =
        (struct packet_header){PACKET_DATAGRAMS, {0}, PATH_GIVEN, packet->target_qp, packet->source_qp, packet->qkey};
    native.frame = (struct frame){FRAME_WHOLE_SEND, packet->flags, (uint16_t)packet->length, packet->value};

    size_t start = payload_start(offsetof(__typeof__(native), rest), packet->length);
    memcpy((uint8_t *)&native + start, packet->payload, packet->length);
    roce_deliver(channel, LANE_REQUEST, &native, start + padded(packet->length));
}
