#include "victim.h"

#include <stdlib.h>

#include "transport/native/multicast.h"
#include "transport/native/peer.h"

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
        REQUIRE(!via_qp_modify(qp, &attr, VIA_QP_STATE | (which == QP_DATAGRAM ? 0U : VIA_QP_REMOTE)));
        attr = (struct via_qp_attr){.state = VIA_QP_READY, .rnr_retry_count = 3, .send_sequence = UINT32_MAX - 2};
        REQUIRE(!via_qp_modify(qp, &attr, VIA_QP_STATE | VIA_QP_RNR_RETRY_COUNT | VIA_QP_SEND_SEQUENCE));
    }
}

static void create_qp(struct victim *victim, unsigned which)
{
    static const enum via_qp_type types[QPS] = {
        [QP_UNRELIABLE] = VIA_QP_UNRELIABLE, [QP_DATAGRAM] = VIA_QP_DATAGRAM, [QP_EXTENDED] = VIA_QP_EXTENDED};
    struct via_qp_options options = {.type = types[which],
                                     .send_cq = victim->cq,
                                     .srq = which == QP_SHARING || which == QP_UNRELIABLE ? victim->srq : NULL,
                                     .send_depth = 8,
                                     .receive_depth = 8,
                                     .send_pieces = PIECES,
                                     .receive_pieces = PIECES,
                                     .access = which == QP_SHARING ? VIA_ACCESS_REMOTE_READ : REMOTE_RIGHTS};
    REQUIRE(!via_qp_create(victim->node->domain, &options, &victim->qps[which]));
    if (which == QP_DATAGRAM)
        victim->member->qp = native_qp_of(victim->qps[which]);
}

static void create_extended_srq(struct victim *victim)
{
    struct via_srq_options options = {
        .depth = 8, .pieces = PIECES, .extended_domain = victim->node->domain, .cq = victim->cq};

    REQUIRE(!via_srq_create(victim->node->domain, &options, &victim->extended_srq));
}

/* By hand, since joining waits for time to pass. */
static void create_group(struct victim *victim)
{
    struct group *group = calloc(1, sizeof *group);

    victim->member = calloc(1, sizeof *victim->member);
    REQUIRE(group && victim->member);
    group->address = victim_group;
    LIST_INSERT_HEAD(&group->members, victim->member, entry);
    LIST_INSERT_HEAD(&victim->node->nic->engine->native->groups, group, entry);
}

static void create_window(struct victim *victim)
{
    uint64_t address = (uintptr_t)victim->memory[REGION_LENT] + REGION_BYTES / 2;
    struct via_window *window;

    REQUIRE(!via_window_create(victim->node->domain, VIA_WINDOW_QP, &window));
    victim->binding = (struct via_binding){
        via_window_key(window), victim->keys[REGION_LENT], address, REGION_BYTES / 2, address, REMOTE_RIGHTS,
        VIA_WINDOW_QP};
    victim->keys[REGION_LENT] = victim->binding.key;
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
    for (unsigned which = QP_PLAIN; which <= QP_EXTENDED; which += QP_EXTENDED) {
        const struct via_qp *qp = victim->qps[which];

        if (!qp_is_sending(qp) || !native_qp_of(qp)->peer->channel)
            renew_qp(victim, which);
    }
}

void victim_equip(struct victim *victim)
{
    struct via_nic *nic = victim->node->nic;
    static const unsigned rights[REGIONS] = {VIA_ACCESS_ALL, VIA_ACCESS_REMOTE_READ, VIA_ACCESS_ALL,
                                             VIA_ACCESS_LOCAL_WRITE | VIA_ACCESS_BIND};
    struct via_domain *other;
    struct via_region *region;

    REQUIRE(!via_domain_create(nic, &other));
    for (unsigned i = 0; i < REGIONS; i++) {
        victim->memory[i] = calloc(1, REGION_BYTES);
        REQUIRE(!via_region_register(i == REGION_OTHER_DOMAIN ? other : victim->node->domain, victim->memory[i],
                                     REGION_BYTES, rights[i], &region));
        victim->keys[i] = via_region_key(region);
    }
    REQUIRE(!via_cq_create(nic, &(struct via_cq_options){.depth = 32}, &victim->cq));
}

void victim_start(struct victim *victim)
{
    struct via_nic *nic = victim->node->nic;

    victim_equip(victim);
    REQUIRE(
        !via_srq_create(victim->node->domain, &(struct via_srq_options){.depth = 8, .pieces = PIECES}, &victim->srq));
    REQUIRE(!via_listener_create(nic, &(struct via_listener_options){.port = VICTIM_PORT, .max_connections = 3},
                                 &victim->listener));
    create_extended_srq(victim);
    create_group(victim);
    create_window(victim);
    for (unsigned i = 0; i < QPS; i++) {
        create_qp(victim, i);
        if (i == QP_PLAIN || i >= QP_UNRELIABLE)
            connect_qp(victim, i);
    }
    node_wake(victim->node, world_now_ns(victim->world));
}

void victim_take_completions(struct victim *victim)
{
    for (struct via_completion completion; via_cq_poll(victim->cq, &completion, 1) == 1;) {
        if (completion.flags & VIA_NO_RECEIVE)
            continue;
        REQUIRE(completion.id < victim->posted && !victim->completed[completion.id]);
        REQUIRE(!(completion.flags & VIA_INVALIDATE) ||
                (completion.op == VIA_OP_RECEIVE && completion.immediate == victim->binding.key));
        victim->completed[completion.id] = true;
    }
}

void victim_destroy(struct victim *victim)
{
    victim_take_completions(victim);
    REQUIRE(!memcmp(victim->memory[REGION_READ_ONLY], zeroes, REGION_BYTES));
    REQUIRE(!memcmp(victim->memory[REGION_OTHER_DOMAIN], zeroes, REGION_BYTES));
    REQUIRE(!memcmp(victim->memory[REGION_LENT], zeroes, REGION_BYTES / 2));
    world_destroy(victim->world);
    for (unsigned i = 0; i < REGIONS; i++)
        free(victim->memory[i]);
}

static void post(struct victim *victim, struct input *input, unsigned which, enum via_op op)
{
    struct via_piece pieces[PIECES];
    uint32_t count = op_is_on_word(op) ? 1 : take_below(input, PIECES + 1);

    /* At the region's end, where ASan sees one byte too many. */
    for (uint32_t i = 0; i < count; i++) {
        uint32_t length = op_is_on_word(op) ? 8 : (uint32_t)take_size(input, REGION_BYTES);
        pieces[i] =
            (struct via_piece){victim->memory[REGION_OPEN] + REGION_BYTES - length, length, victim->keys[REGION_OPEN]};
    }
    if (victim->posted == VICTIM_WORKS)
        return;
    struct via_receive receive = {victim->posted++, pieces, count};
    struct via_request request = {.id = receive.id, .op = op, .pieces = pieces, .piece_count = count};
    struct via_address peer;
    network_address(1, 0, peer.bytes);
    request.flags = take_below(input, 2 * VIA_INVALIDATE) & (take_below(input, 2) ? ~0U : VIA_UNSIGNALLED);
    request.remote_key = victim->binding.key;
    request.remote_number = PEER_SLOT << QP_INDEX_BITS | which;
    if (op == VIA_OP_BIND)
        request.binding = &victim->binding;
    else
        request.destination = &peer;
    if (op != VIA_OP_RECEIVE)
        via_qp_post(victim->qps[which], &request, 1);
    else if (!victim->qps[which]->options.receive_depth)
        via_srq_receive(which == QP_EXTENDED ? victim->extended_srq : victim->srq, &receive, 1);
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
    enum { RENEW = VIA_OP_RECEIVE + 1, DISCONNECT, ANSWER, POLL, DRAIN, RESHAPE, ACTS };
    unsigned choice = take_below(input, ACTS * QPS), act = choice % ACTS, which = choice / ACTS;

    if (act == RENEW) {
        renew_qp(victim, which);
    } else if (act == DISCONNECT) {
        via_qp_disconnect(victim->qps[which]);
    } else if (act == ANSWER) {
        answer_call(victim, which);
    } else if (act == POLL) {
        victim_take_completions(victim);
    } else if (act == DRAIN) {
        struct via_qp *qp = victim->qps[which];
        struct via_qp_attr attr = {.state = qp->attr.state == VIA_QP_DRAINING ? VIA_QP_READY : VIA_QP_DRAINING};
        via_qp_modify(qp, &attr, VIA_QP_STATE);
    } else if (act == RESHAPE && which == QP_EXTENDED) {
        REQUIRE(!via_srq_destroy(victim->extended_srq));
        create_extended_srq(victim);
    } else if (act == RESHAPE) {
        via_srq_resize(which % 2 ? victim->srq : victim->extended_srq, take_below(input, 10));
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
