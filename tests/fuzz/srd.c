/* Fuzzes both parsers of reliable datagrams. No work may complete twice, and no read-only byte change. */
#include <stdlib.h>

#include "mock.h"
#include "transport/native/srd.h"

enum { QKEY = 7, PEER_QPS = 2, FRAMES_MAX = 4 };

static void renew_qp(struct victim *victim, struct input *input)
{
    struct via_qp **qp = &victim->qps[0];
    struct via_qp_options options = {.type = VIA_QP_RELIABLE_DATAGRAM,
                                     .send_cq = victim->cq,
                                     .send_depth = 8,
                                     .receive_depth = 8,
                                     .access = VIA_ACCESS_REMOTE_READ | VIA_ACCESS_REMOTE_WRITE,
                                     .features = take_below(input, 2)};

    REQUIRE(!(*qp && via_qp_destroy(*qp)) && !via_qp_create(victim->node->domain, &options, qp));
    for (enum via_qp_state state = VIA_QP_RECEIVING; state <= VIA_QP_READY; state++)
        REQUIRE(!via_qp_modify(*qp, &(struct via_qp_attr){state, .qkey = QKEY, .rnr_retry_count = 3},
                               VIA_QP_STATE | VIA_QP_QKEY | VIA_QP_RNR_RETRY_COUNT));
}

static uint32_t peer_qp(struct input *input)
{
    return PEER_SLOT << EFA_INDEX_BITS | take_below(input, PEER_QPS);
}

/* At the region's end, where ASan sees one byte too many. */
static void post(struct victim *victim, struct input *input, const struct via_address *peer)
{
    uint32_t length = (uint32_t)take_size(input, REGION_BYTES), op = take_below(input, VIA_OP_READ + 2);
    struct via_piece piece = {victim->memory[REGION_OPEN] + REGION_BYTES - length, length,
                              (uint32_t)take_about(input, victim->keys[REGION_OPEN])};
    struct via_request request = {victim->posted,     op, 0, &piece, 1, .remote_number = peer_qp(input),
                                  .destination = peer};

    if (victim->posted == VICTIM_WORKS)
        return;
    victim->posted++;
    if (op > VIA_OP_READ)
        via_qp_receive(victim->qps[0], &(struct via_receive){request.id, &piece, 1}, 1);
    else
        via_qp_post(victim->qps[0], &request, 1);
}

static size_t add(uint8_t *packet, size_t at, const void *part, size_t length)
{
    memcpy(packet + at, part, length);
    return at + length;
}

/* Returns where the next frame starts. */
static size_t add_payload(uint8_t *packet, size_t at, size_t length)
{
    size_t end = least(payload_start(at, length) + padded(length), LINK_PACKET_MAX - 64);

    memset(packet + at, 0xff, end > at ? end - at : 0);
    return end;
}

static size_t add_request(struct victim *victim, struct input *input, uint8_t *packet, size_t at, uint32_t offset)
{
    static const uint8_t ops[] = {FRAME_WHOLE_SEND, VIA_OP_WRITE, VIA_OP_READ};
    unsigned region = take_below(input, REGION_LENT);
    uint32_t length = (uint32_t)take_size(input, FRAME_PAYLOAD_MAX), total = offset + length;
    struct frame frame = {(uint8_t)take_about(input, ops[take_below(input, 3)]),
                          (uint8_t)take_about(input, take_below(input, 2)), (uint16_t)length, 0};
    struct extent extent = {take_about(input, (uintptr_t)victim->memory[region] + REGION_BYTES - total),
                            (uint32_t)take_about(input, victim->keys[region]), (uint32_t)take_about(input, total)};

    at = add(packet, at, &frame, sizeof frame);
    if (frame.op != FRAME_WHOLE_SEND)
        at = add(packet, at, &extent, sizeof extent);
    return add_payload(packet, at, frame.op == VIA_OP_READ ? 0 : length);
}

static uint32_t recent_tag(const struct victim *victim, struct input *input)
{
    return srd_qp_of(native_qp_of(victim->qps[0]))->next_tag - take_below(input, 8);
}

static size_t add_response(struct victim *victim, struct input *input, uint8_t *packet, size_t at)
{
    struct frame frame = {(uint8_t)take_about(input, FRAME_DATA + take_below(input, 2)),
                          (uint8_t)take_about(input, take_below(input, NAK_CODES)),
                          (uint16_t)take_size(input, FRAME_PAYLOAD_MAX), recent_tag(victim, input)};

    return add_payload(packet, add(packet, at, &frame, sizeof frame), frame.length);
}

static void arrive(struct victim *victim, struct input *input, enum link_lane lane, struct via_address source)
{
    static uint8_t packet[LINK_PACKET_MAX];
    struct packet_header header = {lane == LANE_REQUEST ? PACKET_SRD_REQUESTS : PACKET_SRD_RESPONSES,
                                   {(uint8_t)take_below(input, 4)},
                                   (uint16_t)take_about(input, take_below(input, 3)),
                                   (uint32_t)take_about(input, victim->qps[0]->number),
                                   peer_qp(input),
                                   recent_tag(victim, input)};
    struct srd_prefix prefix = {(uint32_t)take_about(input, QKEY),
                                {header.attempt ? recent_tag(victim, input) : (uint32_t)take_about(input, 0)}};
    size_t at = add(packet, 0, &header, sizeof header);

    source.bytes[0] = (uint8_t)take_about(input, source.bytes[0]);
    if (lane == LANE_REQUEST)
        at = add(packet, at, &prefix, sizeof prefix);
    if (lane == LANE_REQUEST && header.srd_flags & SRD_HAS_SOURCE)
        at = add(packet, at, &source, sizeof source);
    for (unsigned i = 0, count = take_below(input, FRAMES_MAX); i < count; i++)
        at = lane == LANE_REQUEST ? add_request(victim, input, packet, at, i || header.attempt ? 0 : prefix.offset)
                                  : add_response(victim, input, packet, at);
    mock_arrive(lane, packet, greatest(1, least(take_about(input, at), at)));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    enum { POST = LANES, POLL, RENEW, WAIT, ROOM, STEPS };
    struct input input = {bytes, length};
    struct via_address peer;
    struct victim victim;

    victim_create(&victim);
    victim.node->is_efa = true;
    node_open(victim.node);
    victim.node->nic->overtaking = (struct overtaking){1, 2, 4};
    mock_install(victim.node->nic);
    victim_equip(&victim);
    network_address(1, 0, peer.bytes);
    REQUIRE(!via_domain_add_address(victim.node->domain, &peer));
    renew_qp(&victim, &input);
    while (input.length) {
        unsigned step = take_below(&input, STEPS);

        if (step == POST)
            post(&victim, &input, &peer);
        else if (step == POLL)
            victim_take_completions(&victim);
        else if (step == RENEW)
            renew_qp(&victim, &input);
        else if (step == WAIT)
            victim_wait(&victim, &input);
        else if (step == ROOM)
            mock_choose_room(&input);
        else if (mock_is_ready(step))
            arrive(&victim, &input, step, peer);
        victim_settle(&victim);
    }
    victim_destroy(&victim);
    return 0;
}
