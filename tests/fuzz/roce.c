/* RoCE's two parsers, and all behind them. A hostile host sends packets with valid checksums to a NIC that has an RC, a
 * UC and a UD queue pair, requests under way, and a listener. No byte may change outside what it has been given. */
#include <string.h>

#include "transport/roce/checksum.h"
#include "transport/roce/roce.h"
#include "world.h"

enum { TYPES = 3, BYTES = 3000, GUARD = 64, PORT = 1, QKEY = 0 };
/* What the first byte of a step makes right, so that random bytes get far. */
enum { TARGET = 3, FITS_KEY = 1 << 2, FITS_PSN = 1 << 3, IS_LONG = 1 << 4, WAITS = 1 << 5, FITS_ID = 1 << 6 };

static struct {
    uint8_t before[GUARD], open[BYTES], after[GUARD];
} memory;

static struct via_qp *qps[TYPES];
static uint32_t key, last_id;

static void make_qp(struct node *node, enum via_qp_type type, struct via_cq *cq, const struct via_address *peer)
{
    struct via_qp_attr attr = {VIA_QP_RECEIVING, .remote_address = *peer, .remote_number = 9, .path_mtu = 256,
                               .read_depth = 2};
    struct via_piece piece = {memory.open, type == VIA_QP_DATAGRAM ? 200 : 600, key};

    REQUIRE(!via_qp_create(
        node->domain, &(struct via_qp_options){type, cq, .send_depth = 8, .receive_depth = 8, .access = VIA_ACCESS_ALL},
        &qps[type]));
    REQUIRE(!via_qp_modify(qps[type], &attr,
                           VIA_QP_STATE | VIA_QP_PATH_MTU | VIA_QP_READ_DEPTHS | VIA_QP_SEND_SEQUENCE |
                               (type == VIA_QP_DATAGRAM ? 0 : VIA_QP_REMOTE)));
    REQUIRE(!via_qp_modify(qps[type], &(struct via_qp_attr){.state = VIA_QP_READY}, VIA_QP_STATE));
    for (int i = 0; i < 2; i++)
        REQUIRE(via_qp_receive(qps[type], &(struct via_receive){0, &piece, 1}, 1) == 1);
    for (enum via_op op = VIA_OP_SEND; type == VIA_QP_RELIABLE && op <= VIA_OP_ATOMIC_WRITE; op++) {
        piece.length = op > VIA_OP_READ ? 8 : 600;
        REQUIRE(via_qp_post(qps[type], &(struct via_request){.op = op, .pieces = &piece, .piece_count = 1}, 1) == 1);
    }
}

/* The victim's id for a connection is in what it sends. */
static void note_id(void *context, const struct host *from, const struct carrier_path *path, const uint8_t *bytes,
                    size_t length, size_t datagram_bytes)
{
    (void)path, (void)datagram_bytes;
    if (from == context && length > 48 && get_big_endian(bytes + 5, 3) == ROCE_MANAGEMENT_QP)
        last_id = (uint32_t)get_big_endian(bytes + 44, 4);
}

/* Returns its length. */
static size_t shape(uint8_t *packet, size_t length, unsigned wishes)
{
    put_big_endian(packet + 2, 0xffff, 2);
    packet[1] &= 0xf0;
    if ((wishes & TARGET) < TYPES) {
        const struct via_qp *qp = qps[wishes & TARGET];

        put_big_endian(packet + 5, qp->number, 3);
        if (wishes & FITS_PSN && qp->transport == &roce_transport)
            put_big_endian(
                packet + 9,
                wishes & FITS_ID ? roce_qp_of(qp)->requester.acknowledged : roce_qp_of(qp)->responder.expected, 3);
        if (wishes & FITS_KEY)
            put_big_endian(put_big_endian(packet + 12,
                                          (uintptr_t)memory.before + (packet[18] * 256U + packet[19]) % sizeof memory,
                                          8),
                           key, 4);
        return (length + (wishes & IS_LONG ? 256 : 0)) / 4 * 4;
    }
    /* The step's own bytes become the start of the body. */
    unsigned attribute = MAD_REQ + packet[0] % 9U;
    memmove(packet + 44, packet + 4, length - 4);
    memset(packet, 0, 44);
    put_big_endian(put_big_endian(packet, UINT64_C(0x6400ffff00000001), 8) + 4,
                   (uint64_t)ROCE_MANAGEMENT_QKEY << 32 | 1, 8);
    put_big_endian(packet + 20, 0x01070203, 4);
    put_big_endian(packet + 36, attribute, 2);
    if (wishes & FITS_ID)
        put_big_endian(packet + 48, last_id, 4);
    if (wishes & FITS_KEY) {
        put_big_endian(packet + 56, MAD_SERVICE_TCP << 16 | PORT, 4);
        packet[44 + 50] = 1 << 4; /* the path MTU */
    }
    return 20 + MAD_BYTES + (wishes & IS_LONG ? length / 4 * 4 : 0) + ROCE_CHECKSUM_BYTES;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct world *world = world_create(1, 2);
    struct node *victim = &world->nodes[0];
    struct carrier *rogue = network_bind(world->nodes[1].host, ROCE_PORT);
    struct carrier_path path = {.remote_port = ROCE_PORT};
    struct via_address source;
    struct via_listener *listener;
    struct via_region *region;
    struct via_call *call;
    struct via_cq *cq;

    victim->has_roce = true;
    node_open(victim);
    world->network.tap = note_id;
    world->network.tap_context = victim->host;
    network_address(0, 0, path.remote_ip);
    network_address(1, 0, source.bytes);
    REQUIRE(!via_region_register(victim->domain, memory.open, BYTES, VIA_ACCESS_ALL, &region) &&
            !via_cq_create(victim->nic, NULL, &cq));
    key = via_region_key(region);
    last_id = 0;
    for (enum via_qp_type type = 0; type <= VIA_QP_DATAGRAM; type++)
        make_qp(victim, type, cq, &source);
    REQUIRE(!via_listener_create(victim->nic, &(struct via_listener_options){.port = PORT}, &listener));
    for (size_t length; size > 2 && (length = data[1]) <= size - 2; data += 2 + length, size -= 2 + length) {
        uint8_t packet[600] = {0};

        memcpy(packet, data + 2, length);

        size_t bytes = shape(packet, greatest(length, 16), *data);
        roce_seal((struct roce_envelope){&source, &victim->nic->info.address, .source_port = ROCE_PORT}, packet, bytes);
        REQUIRE(!rogue->ops->send(rogue, &path, packet, bytes, bytes));
        world_run(world, *data & WAITS ? 300 * MS : MS, NULL, NULL);
        if (!via_listener_wait(listener, 0, &call, NULL) && *data & FITS_PSN)
            (void)via_call_answer(call, 5, NULL, 0);
    }
    for (size_t i = 0; i < GUARD; i++)
        REQUIRE(!memory.before[i] && !memory.after[i]);
    rogue->ops->close(rogue);
    world_destroy(world);
    return 0;
}
