/* UC and UD over RoCE, under seeded faults. usage: test_sim_roce_unreliable [FIRST_SEED COUNT]
 *
 * Every send completes. A message may be lost, come twice or come late, but whatever arrives is whole. On a sound
 * network each arrives once. */
#include <string.h>

#include "device/nic.h"
#include "world.h"

enum { MESSAGES = 20, RECEIVES = 3 * MESSAGES, PLACE_BYTES = 10000, QKEY = 5, SEEDS = 300 };

static struct end {
    struct via_cq *cq;
    struct via_qp *qp;
    struct via_qp_info info;
    uint32_t key;
    uint8_t places[RECEIVES][PLACE_BYTES];
} ends[2], *const sender = &ends[0], *const receiver = &ends[1];

static uint32_t lengths[MESSAGES];

static void start(struct end *end, struct node *node, enum via_qp_type type)
{
    struct via_region *region;

    node->has_roce = true;
    node->host->route_mtu = 9000;
    node_open(node);
    REQUIRE(!via_cq_create(node->nic, NULL, &end->cq) &&
            !via_qp_create(node->domain, &(struct via_qp_options){type, .send_cq = end->cq}, &end->qp) &&
            !via_qp_query(end->qp, &end->info) &&
            !via_region_register(node->domain, end->places, sizeof end->places, VIA_ACCESS_ALL, &region));
    end->key = via_region_key(region);
}

static void make_ready(struct end *end, const struct end *other, const struct node *far, uint16_t path_mtu)
{
    struct via_qp_attr attr = {VIA_QP_RECEIVING,
                               .remote_address = far->nic->info.address,
                               .remote_number = other->info.number,
                               .receive_sequence = other->info.attr.send_sequence,
                               .qkey = QKEY,
                               .path_mtu = path_mtu};
    unsigned fields = end->info.options.type == VIA_QP_DATAGRAM ? VIA_QP_QKEY : VIA_QP_REMOTE | VIA_QP_PATH_MTU;

    REQUIRE(!via_qp_modify(end->qp, &attr, VIA_QP_STATE | fields));
    attr.state = VIA_QP_READY;
    REQUIRE(!via_qp_modify(end->qp, &attr, VIA_QP_STATE));
}

static void send_message(unsigned id, const struct via_address *destination, struct chance *chance)
{
    uint8_t *bytes = sender->places[id];

    lengths[id] = (uint32_t)chance_scale(chance, destination ? DATAGRAM_BYTES : PLACE_BYTES) - 1;
    for (uint32_t at = 0; at < lengths[id]; at++)
        bytes[at] = (uint8_t)(at / 256 * 31 + at + id);

    const struct via_request request = {.op = VIA_OP_SEND,
                                        .flags = VIA_IMMEDIATE,
                                        .pieces = &(struct via_piece){bytes, lengths[id], sender->key},
                                        .piece_count = 1,
                                        .immediate = id,
                                        .remote_key = QKEY,
                                        .remote_number = receiver->info.number,
                                        .destination = destination};
    REQUIRE(via_qp_post(sender->qp, &request, 1) == 1);
}

static void judge(uint32_t header, bool is_sound)
{
    struct via_completion got;
    unsigned arrived = 0;

    for (unsigned id = 0; id < MESSAGES; id++)
        REQUIRE(via_cq_poll(sender->cq, &got, 1) == 1 && !got.status);
    for (; via_cq_poll(receiver->cq, &got, 1) == 1; arrived++) {
        REQUIRE(!got.status && got.immediate < MESSAGES && got.length == header + lengths[got.immediate]);
        REQUIRE(!memcmp(receiver->places[got.id] + header, sender->places[got.immediate], got.length - header));
        REQUIRE(!is_sound || got.immediate == arrived);
    }
    REQUIRE(!is_sound || arrived == MESSAGES);
}

static void run(uint64_t seed)
{
    struct world *world = world_create(seed, 2);
    struct chance chance = {seed};
    bool is_datagram = chance_of(&chance, 0.4), is_sound = chance_of(&chance, 0.2);
    uint16_t path_mtu = (uint16_t)(256U << chance_below(&chance, 5));

    if (!is_sound)
        world->network.faults = (struct faults){.loss = (double)chance_below(&chance, 11) / 100,
                                                .duplication = 0.05,
                                                .reordering = 0.05,
                                                .holdup_ns = chance_scale(&chance, MS)};
    for (unsigned i = 0; i < 2; i++)
        start(&ends[i], &world->nodes[i], is_datagram ? VIA_QP_DATAGRAM : VIA_QP_UNRELIABLE);
    for (unsigned i = 0; i < 2; i++)
        make_ready(&ends[i], &ends[!i], &world->nodes[!i], path_mtu);
    for (unsigned id = 0; id < RECEIVES; id++) {
        struct via_piece piece = {receiver->places[id], PLACE_BYTES, receiver->key};

        REQUIRE(via_qp_receive(receiver->qp, &(struct via_receive){id, &piece, 1}, 1) == 1);
    }
    for (unsigned id = 0; id < MESSAGES; id++) {
        send_message(id, is_datagram ? &world->nodes[1].nic->info.address : NULL, &chance);
        node_wake(&world->nodes[0], 0);
        world_run(world, chance_scale(&chance, 100 * US), NULL, NULL);
    }
    world_run(world, 20 * MS, NULL, NULL);
    judge(is_datagram ? VIA_DATAGRAM_HEADER : 0, is_sound);
    world_destroy(world);
}

int main(int argc, char **argv)
{
    return world_run_seeds(run, SEEDS, argc, argv);
}
