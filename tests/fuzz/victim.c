#include "victim.h"

#include <stdlib.h>

#include "core/qp.h"

enum { REMOTE_RIGHTS = VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_READ | VIA_ACCESS_REMOTE_ATOMIC, PIECES = 2 };

static const uint8_t zeroes[REGION_BYTES];

void victim_create(struct victim *victim)
{
    *victim = (struct victim){.world = world_create(1, 2)};
    victim->node = &victim->world->nodes[0];
}

static void connect_qp(struct victim *victim, unsigned which)
{
    struct via_qp *qp = victim->qps[which];
    struct via_qp_attr attr = {.state = VIA_QP_RECEIVING, .remote_number = PEER_SLOT << QP_INDEX_BITS | which};
    char host[VIA_ADDRESS_TEXT_MAX];

    network_address(1, 0, attr.remote_address.bytes);
    if (which == QP_DIALLING) {
        struct via_dial dial = {.host = via_address_format(&attr.remote_address, host), .port = PEER_PORT};
        dial.own_port = victim->posted % 2 ? VICTIM_PORT + 2 : 0;
        via_qp_dial(qp, &dial);
    } else if (which != QP_ACCEPTING) {
        REQUIRE(!via_qp_modify(qp, &attr, VIA_QP_STATE | VIA_QP_REMOTE));
        attr = (struct via_qp_attr){.state = VIA_QP_READY, .rnr_retry_count = 3, .send_sequence = UINT32_MAX - 2};
        REQUIRE(!via_qp_modify(qp, &attr, VIA_QP_STATE | VIA_QP_RNR_RETRY_COUNT | VIA_QP_SEND_SEQUENCE));
    }
}

static void create_qp(struct victim *victim, unsigned which)
{
    struct via_qp_options options = {.send_cq = victim->cq,
                                     .srq = which == QP_SHARING ? victim->srq : NULL,
                                     .send_depth = 8,
                                     .receive_depth = 8,
                                     .send_pieces = PIECES,
                                     .receive_pieces = PIECES,
                                     .access = which == QP_SHARING ? VIA_ACCESS_REMOTE_READ : REMOTE_RIGHTS};
    REQUIRE(!via_qp_create(victim->node->domain, &options, &victim->qps[which]));
}

static void renew_qp(struct victim *victim, unsigned which)
{
    REQUIRE(!via_qp_destroy(victim->qps[which]));
    create_qp(victim, which);
    connect_qp(victim, which);
    victim->message.left = 0;
}

void victim_recover(struct victim *victim)
{
    const struct via_qp *qp = victim->qps[QP_PLAIN];

    if (qp->attr.state != VIA_QP_READY || !qp->peer->channel)
        renew_qp(victim, QP_PLAIN);
}

void victim_start(struct victim *victim)
{
    struct via_nic *nic = victim->node->nic;
    struct via_domain *other;
    struct via_region *region;

    REQUIRE(!via_domain_create(nic, &other));
    for (unsigned i = 0; i < REGIONS; i++) {
        victim->memory[i] = calloc(1, REGION_BYTES);
        REQUIRE(!via_region_register(i == REGION_OTHER_DOMAIN ? other : victim->node->domain, victim->memory[i],
                                     REGION_BYTES, i == REGION_READ_ONLY ? VIA_ACCESS_REMOTE_READ : VIA_ACCESS_ALL,
                                     &region));
        victim->keys[i] = via_region_key(region);
    }
    REQUIRE(!via_cq_create(nic, &(struct via_cq_options){.depth = 32}, &victim->cq));
    REQUIRE(!via_srq_create(victim->node->domain, &(struct via_srq_options){8, PIECES}, &victim->srq));
    REQUIRE(!via_listener_create(nic, &(struct via_listener_options){.port = VICTIM_PORT, .max_connections = 3},
                                 &victim->listener));
    for (unsigned i = 0; i < QPS; i++)
        create_qp(victim, i);
    connect_qp(victim, QP_PLAIN);
    node_wake(victim->node, world_now_ns(victim->world));
}

static void take_completions(struct victim *victim)
{
    for (struct via_completion completion; via_cq_poll(victim->cq, &completion, 1) == 1;) {
        REQUIRE(completion.id < victim->posted && !victim->completed[completion.id]);
        victim->completed[completion.id] = true;
    }
}

void victim_destroy(struct victim *victim)
{
    take_completions(victim);
    REQUIRE(!memcmp(victim->memory[REGION_READ_ONLY], zeroes, REGION_BYTES));
    REQUIRE(!memcmp(victim->memory[REGION_OTHER_DOMAIN], zeroes, REGION_BYTES));
    world_destroy(victim->world);
    for (unsigned i = 0; i < REGIONS; i++)
        free(victim->memory[i]);
}

static void post(struct victim *victim, struct input *input, unsigned which, enum via_op op)
{
    struct via_piece pieces[PIECES];
    uint32_t count = op_is_atomic(op) ? 1 : take_below(input, PIECES + 1);

    /* At the region's end, where ASan sees one byte too many. */
    for (uint32_t i = 0; i < count; i++) {
        uint32_t length = op_is_atomic(op) ? 8 : (uint32_t)take_size(input, REGION_BYTES);
        pieces[i] =
            (struct via_piece){victim->memory[REGION_OPEN] + REGION_BYTES - length, length, victim->keys[REGION_OPEN]};
    }
    if (victim->posted == VICTIM_WORKS)
        return;
    struct via_receive receive = {victim->posted++, pieces, count};
    struct via_request request = {.id = receive.id, .op = op, .pieces = pieces, .piece_count = count};
    request.flags = take_below(input, 2 * VIA_FENCE);
    if (op != VIA_OP_RECEIVE)
        via_qp_post(victim->qps[which], &request, 1);
    else if (which == QP_SHARING)
        via_srq_receive(victim->srq, &receive, 1);
    else
        via_qp_receive(victim->qps[which], &receive, 1);
}

static void answer_call(struct victim *victim, bool accepting)
{
    struct via_call *call;
    struct via_greeting greeting;

    if (via_listener_wait(victim->listener, 0, &call, &greeting))
        return;
    REQUIRE(greeting.length <= VIA_GREETING_MAX);
    if (accepting)
        via_call_accept(call, victim->qps[QP_ACCEPTING], greeting.bytes, greeting.length);
    else
        via_call_reject(call, greeting.bytes, greeting.length);
}

void victim_act(struct victim *victim, struct input *input)
{
    enum { RENEW = VIA_OP_RECEIVE + 1, DISCONNECT, ANSWER, POLL, ACTS };
    unsigned choice = take_below(input, ACTS * QPS), act = choice % ACTS, which = choice / ACTS;

    if (act == RENEW) {
        renew_qp(victim, which);
    } else if (act == DISCONNECT) {
        via_qp_disconnect(victim->qps[which]);
    } else if (act == ANSWER) {
        answer_call(victim, which);
    } else if (act == POLL) {
        take_completions(victim);
    } else {
        post(victim, input, which, act);
    }
    node_wake(victim->node, world_now_ns(victim->world));
}

void victim_wait(struct victim *victim, struct input *input)
{
    world_run(victim->world, US << take_below(input, 25), NULL, NULL);
}

void victim_settle(struct victim *victim)
{
    node_wake(victim->node, world_now_ns(victim->world));
    world_run(victim->world, 3 * victim->world->network.latency_ns, NULL, NULL);
}
