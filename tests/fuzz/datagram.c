/* Fuzzes the datagram decoder and all that is behind it, within a session: any headers, ACK frames and slices of the
 * lanes from a peer that has the key. Damaged and repeated copies of them must change nothing. */
#include "link/net/lane.h"
#include "rogue.h"

enum { STREAM_BYTES = 1 << 18 };

/* What the rogue has to say on a lane. */
static struct stream {
    uint8_t bytes[STREAM_BYTES];
    uint64_t written, sent;
} streams[LANES];

static struct rogue rogue;

static void write_packet(struct input *input, enum link_lane lane)
{
    static uint8_t packet[LINK_PACKET_MAX];
    struct stream *stream = &streams[lane];
    size_t length = packet_make(&rogue.victim, input, lane, packet);
    uint64_t prefix = take_about(input, length);

    if (stream->written + lane_footprint(length) > STREAM_BYTES)
        return;
    memset(stream->bytes + stream->written, 0, lane_footprint(length));
    memcpy(stream->bytes + stream->written, &prefix, sizeof prefix);
    memcpy(stream->bytes + stream->written + LANE_PREFIX_BYTES, packet, length);
    stream->written += lane_footprint(length);
}

static void take_report(struct input *input, struct wire_ack *report)
{
    for (int lane = 0; lane < LANES; lane++) {
        report->received[lane] = take_about(input, rogue.sent[lane] * take_below(input, 3) / 2);
        report->window[lane] = (uint32_t)take_about(input, LANE_WINDOW_MIN >> take_below(input, 20));
    }
    report->credit = (uint32_t)take_about(input, 1 << 20);
    report->marks = (uint32_t)take_about(input, 0);
    report->delay_ns = (uint32_t)take_about(input, 0);
    report->range_count = take_below(input, WIRE_ACK_RANGES_MAX + 1);

    uint64_t above = rogue.highest_number + 1;
    for (uint32_t i = 0; i < report->range_count; i++) {
        uint64_t end = take_about(input, above - !!i);
        above = end - least(end, 1 + take_size(input, 1000));
        report->numbers[i] = (struct range){above, end};
    }
}

/* Returns the header's length. */
static size_t take_datagram(struct input *input, struct wire_header *header, struct datagram *datagram)
{
    struct wire_ack report = {0};

    header->flags = (uint8_t)take_about(input, take_below(input, WIRE_CLOSE));
    header->session = (uint32_t)take_about(input, rogue.session);
    header->number = take_about(input, rogue.number);
    if (header->flags & WIRE_ACK)
        take_report(input, &report);
    for (int lane = 0; lane < LANES; lane++) {
        struct stream *stream = &streams[lane];
        if (!(header->flags & 1 << lane))
            continue;
        uint64_t start = take_about(input, stream->sent);
        size_t most = DATAGRAM_MAX / 3, length = take_size(input, most);
        header->data[lane] =
            (struct range){start, start + (length ? length : least(most, excess(stream->written, start)))};
        if (start <= stream->sent)
            stream->sent = greatest(stream->sent, header->data[lane].end);
    }

    size_t header_bytes = datagram->length = wire_put_header(datagram->bytes, header, &report);
    for (int lane = 0; lane < LANES; lane++)
        for (uint64_t at = header->data[lane].start; at != header->data[lane].end; at++)
            datagram->bytes[datagram->length++] = at < streams[lane].written ? streams[lane].bytes[at] : 0;
    return header_bytes;
}

static void send_sealed(struct input *input)
{
    static struct datagram datagram, damaged;
    struct wire_header header = {.type = WIRE_ENCRYPTED};
    size_t header_bytes = take_datagram(input, &header, &datagram);

    if (!rogue_seal(&rogue, &datagram, header_bytes, header.number))
        return;
    damaged = datagram;
    datagram_damage(&damaged, input);
    if (damaged.bytes[0] != WIRE_PLAINTEXT || !rogue.victim.node->config.unprotected)
        rogue_send_in_vain(&rogue, &damaged);
    rogue_send(&rogue, &datagram);
    rogue_send_in_vain(&rogue, &datagram);
}

/* These need no seal, so here the decoder gets any bytes at all. */
static void send_bare(struct input *input)
{
    static struct datagram datagram;
    struct wire_header header = {.type = WIRE_PLAINTEXT};

    take_datagram(input, &header, &datagram);
    for (unsigned blows = take_below(input, 4); blows; blows--)
        datagram_damage(&datagram, input);
    rogue.number++;
    (rogue.victim.node->config.unprotected ? rogue_send : rogue_send_in_vain)(&rogue, &datagram);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    enum { SEALED = LANES, BARE, ACT, WAIT, STEPS };
    static struct datagram datagram;
    struct input input = {bytes, length};

    for (int lane = 0; lane < LANES; lane++)
        streams[lane].written = streams[lane].sent = 0;
    rogue_open(&rogue, take_below(&input, 2));
    struct wire_parameters introduction = rogue_introduction(&rogue);
    rogue_welcome(&rogue, &introduction, &datagram);
    rogue_signal(&rogue, WIRE_PING, &datagram);
    while (input.length) {
        unsigned step = take_below(&input, STEPS);
        if (step == SEALED) {
            send_sealed(&input);
        } else if (step == BARE) {
            send_bare(&input);
        } else if (step == ACT || step == WAIT) {
            (step == ACT ? victim_act : victim_wait)(&rogue.victim, &input);
            victim_settle(&rogue.victim);
            rogue_listen(&rogue);
        } else {
            write_packet(&input, step);
        }
    }
    rogue_close(&rogue);
    return 0;
}
