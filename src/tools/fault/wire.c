/* Latency and bandwidth. Arriving packets are copied into a delay line, so that any number are under way at once.
 *
 * The line is at the receiver, because one at the sender would lose its acknowledgements when the process ends. */
#include <stdlib.h>

#include "fault.h"
#include "transport/native/rc_completer.h"
#include "transport/native/rc_response.h"
#include "transport/roce/roce.h"

enum {
    HELD_BYTES_MAX = 64 << 20, /* beyond that, requests wait in the link */
    SLACK_NS = 2000000,        /* a busy wire is given this much work ahead, since a sleeping thread wakes late */
    AGAIN_NS = 100000,         /* for a packet that the transport cannot take yet */
};

struct delayed_packet {
    STAILQ_ENTRY(delayed_packet) entry;
    uint64_t due_ns;
    size_t length; /* 0 for a mailbox's word */
    uint64_t words[];
};

/* What is under way from one peer. It exists only while there is something. */
struct delay_line {
    LIST_ENTRY(delay_line) entry;
    struct peer *peer; /* NULL for all of RoCE's packets, each of which follows its roce_arrival */
    STAILQ_HEAD(, delayed_packet) lanes[LANES];
    bool is_broken; /* by a malformed packet; only the link can close the channel, when the next one comes */
};

/* Returns when the wire is free again. */
static uint64_t occupy_wire(struct wire *wire, uint64_t start_ns, size_t length)
{
    wire->bandwidth->seen++;
    rule_fire(wire->bandwidth);
    return start_ns + length * 8 * NS_PER_S / wire->bandwidth->limit;
}

/* Responses never wait, or two NICs could deadlock. Instead, the requests that ask for more of them do. */
enum link_verdict wire_reserve(struct fault_tap *faults, enum link_lane lane)
{
    struct via_nic *nic = faults->tap.nic;

    if (!faults->wire.bandwidth || lane != LANE_REQUEST || faults->wire.out_free_ns <= nic_now_ns(nic) + SLACK_NS)
        return LINK_CONSUMED;
    engine_retry_by(nic->engine, faults->wire.out_free_ns - SLACK_NS);
    return LINK_BLOCKED;
}

void wire_send(struct fault_tap *faults, enum link_lane lane, size_t length)
{
    struct wire *wire = &faults->wire;

    if (!wire->bandwidth)
        return;
    wire->out_free_ns = occupy_wire(wire, greatest(wire->out_free_ns, nic_now_ns(faults->tap.nic)), length);
    if (lane == LANE_RESPONSE && length > sizeof(struct packet_header))
        wire->answered_ns = wire->out_free_ns;
}

static struct delay_line *find_line(const struct wire *wire, const struct peer *peer)
{
    struct delay_line *line = LIST_FIRST(&wire->lines);

    while (line && line->peer != peer)
        line = LIST_NEXT(line, entry);
    return line;
}

static struct delay_line *open_line(struct wire *wire, struct peer *peer)
{
    struct delay_line *line = calloc(1, sizeof *line);

    if (!line)
        return NULL;
    line->peer = peer;
    for (enum link_lane lane = 0; lane < LANES; lane++)
        STAILQ_INIT(&line->lanes[lane]);
    LIST_INSERT_HEAD(&wire->lines, line, entry);
    return line;
}

static void drop_first(struct wire *wire, struct delay_line *line, enum link_lane lane)
{
    struct delayed_packet *packet = STAILQ_FIRST(&line->lanes[lane]);

    STAILQ_REMOVE_HEAD(&line->lanes[lane], entry);
    wire->held_bytes -= sizeof *packet + packet->length;
    free(packet);
}

static void close_line(struct wire *wire, struct delay_line *line)
{
    for (enum link_lane lane = 0; lane < LANES; lane++)
        while (!STAILQ_EMPTY(&line->lanes[lane]))
            drop_first(wire, line, lane);
    LIST_REMOVE(line, entry);
    free(line);
}

static uint64_t arrival_ns(struct wire *wire, size_t length, uint64_t now_ns)
{
    if (wire->bandwidth)
        now_ns = wire->in_free_ns = occupy_wire(wire, greatest(wire->in_free_ns, now_ns), length);
    if (!wire->latency)
        return now_ns;
    wire->latency->seen++;
    rule_fire(wire->latency);
    return now_ns + wire->latency->time_ns;
}

/* Returns it, with room for `size` bytes; or NULL. */
static struct delayed_packet *add_packet(struct fault_tap *faults, struct peer *peer, enum link_lane lane, size_t size,
                                         size_t length)
{
    struct wire *wire = &faults->wire;
    struct delay_line *line = find_line(wire, peer);

    if (wire->held_bytes > (size_t)(lane == LANE_REQUEST ? 1 : 2) * HELD_BYTES_MAX)
        return NULL;
    line = line ? line : open_line(wire, peer);

    uint64_t now_ns = nic_now_ns(faults->tap.nic);
    struct delayed_packet *packet = line ? malloc(sizeof *packet + size) : NULL;
    if (packet) {
        packet->length = length;
        packet->due_ns = arrival_ns(wire, peer ? size : size - sizeof(struct roce_arrival), now_ns);
        STAILQ_INSERT_TAIL(&line->lanes[lane], packet, entry);
        wire->held_bytes += sizeof *packet + length;
    }
    engine_retry_by(faults->tap.nic->engine, packet ? packet->due_ns : now_ns + AGAIN_NS);
    return packet;
}

/* Returns false if the packet is to stay with the link for now. */
static bool enter_line(struct fault_tap *faults, const struct tap_event *event)
{
    struct wire *wire = &faults->wire;
    bool is_mailbox = event->kind == TAP_MAILBOX;
    size_t size = is_mailbox ? sizeof event->mailbox : event->length;

    if (event->lane == LANE_REQUEST && wire->bandwidth && wire->in_free_ns > nic_now_ns(faults->tap.nic) + SLACK_NS) {
        engine_retry_by(faults->tap.nic->engine, wire->in_free_ns - SLACK_NS);
        return false;
    }

    struct delayed_packet *packet = add_packet(faults, event->peer, event->lane, size, event->length);
    if (packet)
        memcpy(packet->words, is_mailbox ? &event->mailbox : event->bytes, size);
    return packet;
}

/* A packet for which there is no room is lost, as at a switch. */
bool wire_delay_roce(struct fault_tap *faults, const struct roce_arrival *arrival)
{
    struct wire *wire = &faults->wire;
    size_t size = sizeof *arrival + arrival->length;

    if (!wire->latency && !wire->bandwidth && !find_line(wire, NULL))
        return false;

    struct delayed_packet *packet = add_packet(faults, NULL, LANE_RESPONSE, size, size);
    if (packet) {
        struct roce_arrival *copy = memcpy(packet->words, arrival, sizeof *arrival);

        copy->bytes = memcpy(copy + 1, arrival->bytes, arrival->length);
    }
    return true;
}

/* Packets with new rules are not delayed, or a long latency could not be lifted. */
static bool brings_rules(const struct tap_event *event)
{
    struct packet_header header = {0};

    if (event->length >= sizeof header)
        copy_untrusted(&header, event->bytes, sizeof header);
    return header.kind == PACKET_RULES;
}

void wire_arrive(struct fault_tap *faults, struct tap_event *event)
{
    struct wire *wire = &faults->wire;
    struct delay_line *line = find_line(wire, event->peer);

    if (brings_rules(event))
        return;
    if ((!line && !wire->latency && !wire->bandwidth) ||
        peer_speaks_roce(event->peer)) /* wire_delay_roce() has delayed it */
        event->is_taken = outage_drops(faults, event->peer, event->bytes, event->length);
    else if (event->kind == TAP_ARRIVAL && (!event->length || (line && line->is_broken)))
        event->verdict = LINK_MALFORMED;
    else if (enter_line(faults, event))
        event->is_taken = true;
    else
        event->verdict = LINK_BLOCKED;
}

static enum link_verdict hand_over(struct fault_tap *faults, struct peer *peer, enum link_lane lane,
                                   const struct delayed_packet *packet)
{
    if (!peer)
        roce_take_late(faults->tap.nic->network, (const struct roce_arrival *)packet->words);
    else if (!packet->length)
        rc_take_mailbox(peer->channel, packet->words[0]);
    else if (!outage_drops(faults, peer, packet->words, packet->length))
        return peer_receive(peer->channel, lane, packet->words, packet->length);
    return LINK_CONSUMED;
}

/* Returns when to look again: at once if anything was delivered, since that may leave work for a pass. */
static uint64_t deliver_lane(struct fault_tap *faults, struct delay_line *line, enum link_lane lane, uint64_t now_ns)
{
    struct wire *wire = &faults->wire;
    uint64_t due_ns = LINK_NEVER;

    for (const struct delayed_packet *packet; !line->is_broken && (packet = STAILQ_FIRST(&line->lanes[lane]));) {
        if (packet->due_ns > now_ns)
            return least(due_ns, packet->due_ns);
        if (lane == LANE_REQUEST && wire->answered_ns > time_after(now_ns, SLACK_NS))
            return least(due_ns, wire->answered_ns - SLACK_NS);

        enum link_verdict verdict = hand_over(faults, line->peer, lane, packet);
        if (verdict == LINK_BLOCKED)
            return least(due_ns, time_after(now_ns, AGAIN_NS));
        line->is_broken = verdict == LINK_MALFORMED;
        drop_first(wire, line, lane);
        due_ns = now_ns;
    }
    return due_ns;
}

static uint64_t deliver_line(struct fault_tap *faults, struct delay_line *line, uint64_t now_ns)
{
    uint64_t responses_ns = deliver_lane(faults, line, LANE_RESPONSE, now_ns);
    uint64_t requests_ns = deliver_lane(faults, line, LANE_REQUEST, now_ns);

    if (line->peer)
        response_pause(line->peer->channel);
    return least(responses_ns, requests_ns);
}

uint64_t wire_deliver(struct fault_tap *faults, uint64_t now_ns)
{
    uint64_t due_ns = LINK_NEVER;

    for (struct delay_line *line = LIST_FIRST(&faults->wire.lines), *next; line; line = next) {
        uint64_t line_ns = deliver_line(faults, line, now_ns);

        next = LIST_NEXT(line, entry);
        if (line_ns == LINK_NEVER && !line->is_broken)
            close_line(&faults->wire, line);
        due_ns = least(due_ns, line_ns);
    }
    return due_ns;
}

static void *reserve_nothing(struct link_channel *channel, enum link_lane lane, size_t *length, size_t part)
{
    const struct peer *peer = channel->owner;

    (void)part;
    *length = LINK_PACKET_JUMBO;
    return peer->reserved[lane];
}

static void commit_nothing(struct link_channel *channel, enum link_lane lane, size_t length)
{
    (void)channel, (void)lane, (void)length;
}

static void flush_nothing(struct link_channel *channel)
{
    (void)channel;
}

/* What a peer sent before it left must come before the news of that, and so comes early. The answers go nowhere. */
void wire_peer_lost(struct fault_tap *faults, struct peer *peer)
{
    static const struct link_ops nowhere = {
        .reserve = reserve_nothing, .commit = commit_nothing, .flush = flush_nothing};
    struct delay_line *line = find_line(&faults->wire, peer);

    if (!line)
        return;
    peer->ops = &nowhere;
    for (enum link_lane lane = 0; lane < LANES; lane++)
        peer->reserved[lane] = faults->wire.discarded;
    deliver_line(faults, line, LINK_NEVER);
    close_line(&faults->wire, line);
}

void wire_fini(struct fault_tap *faults)
{
    for (struct delay_line *line = LIST_FIRST(&faults->wire.lines), *next; line; line = next) {
        next = LIST_NEXT(line, entry);
        close_line(&faults->wire, line);
    }
}
