/* RC over RoCE between two hosts, under seeded faults. usage: test_sim_roce [FIRST_SEED COUNT]
 *
 * One dials the other, and both then post every operation. Each request must complete once and in order, each message
 * arrive once and in order with its bytes, and each atomic take effect once. Now and then a queue drains, or is told
 * another path MTU. In the end one hangs up, and the other learns. */
#include "transport/roce/roce.h"
#include "world.h"

enum { REQUESTS = 24, DEPTH = 12, RECEIVES = 3, PLACE_BYTES = 40000, PORT = 7000, SEEDS = 300 };

struct plan {
    enum via_op op;
    uint32_t length;
    unsigned flags;
};

/* Each request has a place of its own at both ends. */
struct memory {
    uint64_t counter;
    uint8_t own[REQUESTS][PLACE_BYTES], others[REQUESTS][PLACE_BYTES], receives[RECEIVES][PLACE_BYTES];
};

static struct end {
    struct actor actor;
    struct node *node;
    struct end *other;
    struct via_listener *listener;
    struct via_cq *cq;
    struct via_qp *qp;
    uint32_t key;
    unsigned posted, completed, arrived, added, idle_receives;
    uint64_t lazy_until_ns;
    struct plan plans[REQUESTS];
    struct memory memory;
} ends[2];

static struct chance chance;

static uint8_t pattern(unsigned id, size_t at)
{
    return (uint8_t)((at * 2654435761U >> 11) + id) | 1;
}

/* The byte after them must be untouched. */
static bool holds(const uint8_t *bytes, unsigned id, size_t length, bool ends_there)
{
    size_t at = 0;

    while (at < length && bytes[at] == pattern(id, at))
        at++;
    return at == length && !(ends_there && bytes[length]);
}

static bool notifies(const struct plan *plan)
{
    return plan->op == VIA_OP_SEND || plan->flags & VIA_IMMEDIATE;
}

static void make_plan(struct end *end, unsigned id)
{
    static const enum via_op ops[] = {VIA_OP_SEND, VIA_OP_WRITE, VIA_OP_READ, VIA_OP_FETCH_ADD, VIA_OP_ATOMIC_WRITE};
    enum via_op op = ops[chance_below(&chance, sizeof ops / sizeof *ops)];
    uint32_t length = op > VIA_OP_READ ? sizeof(uint64_t) : (uint32_t)chance_scale(&chance, PLACE_BYTES) - 1;
    uint8_t *own = end->memory.own[id], *far = end->other->memory.others[id];

    if (op <= VIA_OP_READ && chance_of(&chance, 0.2))
        length -= length % 256;
    end->plans[id] = (struct plan){op, length,
                                   (op <= VIA_OP_WRITE && chance_of(&chance, 0.5) ? VIA_IMMEDIATE : 0U) |
                                       (chance_of(&chance, 0.1) ? VIA_FENCE : 0U)};
    memset(own, 0, length + 1);
    memset(far, 0, length + 1);
    for (size_t at = 0; at < length; at++)
        (op == VIA_OP_READ ? far : own)[at] = pattern(id, at);
}

static bool post_next(struct end *end)
{
    unsigned id = end->posted;
    const struct plan *plan = &end->plans[id];
    struct memory *far = &end->other->memory;
    const struct via_request request = {.id = id,
                                        .op = plan->op,
                                        .flags = plan->flags,
                                        .pieces = &(struct via_piece){end->memory.own[id], plan->length, end->key},
                                        .piece_count = 1,
                                        .immediate = id,
                                        .remote_address = plan->op == VIA_OP_FETCH_ADD ? (uintptr_t)&far->counter
                                                                                       : (uintptr_t)far->others[id],
                                        .remote_key = end->other->key,
                                        .operand = 1};

    return via_qp_post(end->qp, &request, 1) == 1;
}

static void take_arrival(struct end *end, const struct via_completion *completion)
{
    const struct plan *plans = end->other->plans;

    while (end->arrived < REQUESTS && !notifies(&plans[end->arrived]))
        end->arrived++;

    unsigned id = end->arrived++;
    REQUIRE(id < REQUESTS && completion->length == plans[id].length);
    REQUIRE(plans[id].flags & VIA_IMMEDIATE ? completion->immediate == id : !(completion->flags & VIA_IMMEDIATE));
    REQUIRE(holds(plans[id].op == VIA_OP_SEND ? end->memory.receives[completion->id] : end->memory.others[id], id,
                  plans[id].length, false));
    end->idle_receives |= 1U << completion->id;
}

static void take_completion(struct end *end, const struct via_completion *completion)
{
    unsigned id = end->completed++;
    const struct plan *plan = &end->plans[id];
    uint64_t old;

    REQUIRE(completion->id == id);
    memcpy(&old, end->memory.own[id], sizeof old);
    if (plan->op == VIA_OP_FETCH_ADD)
        REQUIRE(old == end->added++);
    else if (plan->op != VIA_OP_SEND)
        REQUIRE(holds(plan->op == VIA_OP_READ ? end->memory.own[id] : end->other->memory.others[id], id, plan->length,
                      true));
}

/* Receives come in fits and starts, so that messages are refused and tried again. */
static void give_receives(struct end *end, uint64_t now_ns)
{
    for (unsigned i = 0; i < RECEIVES && now_ns >= end->lazy_until_ns; i++) {
        struct via_piece piece = {end->memory.receives[i], PLACE_BYTES, end->key};

        if (end->idle_receives >> i & 1)
            REQUIRE(via_qp_receive(end->qp, &(struct via_receive){i, &piece, 1}, 1) == 1);
        end->idle_receives &= ~(1U << i);
    }
    if (now_ns >= end->lazy_until_ns && chance_of(&chance, 0.03))
        end->lazy_until_ns = now_ns + chance_scale(&chance, 20 * MS);
    if (end->idle_receives)
        node_wake(end->node, end->lazy_until_ns);
}

static enum via_qp_state state_of(const struct end *end)
{
    struct via_qp_info info;

    REQUIRE(!via_qp_query(end->qp, &info));
    return info.attr.state;
}

/* A queue has drained only once all that ever left is answered, even what is waiting to be resent. */
static void meddle(struct end *end)
{
    const struct roce_requester *requester = &roce_qp_of(end->qp)->requester;
    struct via_qp_attr attr = {VIA_QP_DRAINING, .path_mtu = 256};
    struct via_qp_info info;

    if (requester->has_begun && chance_of(&chance, 0.02))
        REQUIRE(!via_qp_modify(end->qp, &attr, VIA_QP_STATE | VIA_QP_PATH_MTU));
    REQUIRE(!via_qp_query(end->qp, &info));
    if (info.attr.state != VIA_QP_DRAINING || info.draining)
        return;
    REQUIRE(requester->acknowledged == requester->sent);
    attr.state = VIA_QP_READY;
    REQUIRE(!via_qp_modify(end->qp, &attr, VIA_QP_STATE));
}

static bool act(struct actor *actor)
{
    struct end *end = CONTAINER_OF(actor, struct end, actor);
    unsigned before = end->posted;
    struct via_completion completion;
    struct via_greeting greeting;
    struct via_call *call;

    if (end->listener && !via_listener_wait(end->listener, 0, &call, &greeting)) {
        REQUIRE(!via_listener_destroy(end->listener)); /* though the request may have to be repeated */
        end->listener = NULL;
        REQUIRE(greeting.length == 5 && !memcmp(greeting.bytes, "hello", 5) &&
                !via_call_accept(call, end->qp, NULL, 0));
    }
    if (!qp_is_sending(end->qp))
        return false;
    meddle(end);
    while (end->posted < REQUESTS && post_next(end))
        end->posted++;

    bool has_one = via_cq_poll(end->cq, &completion, 1) == 1;
    if (has_one && completion.status == VIA_STATUS_FLUSHED && completion.op == VIA_OP_RECEIVE)
        return true;
    REQUIRE(!has_one || !completion.status);
    if (has_one)
        (completion.op >= VIA_OP_RECEIVE ? take_arrival : take_completion)(end, &completion);
    give_receives(end, world_now_ns(end->node->world));
    return has_one || end->posted != before;
}

static void start(struct end *end, struct node *node, uint16_t path_mtu)
{
    struct via_qp_options options = {.send_depth = DEPTH, .access = VIA_ACCESS_ALL};
    struct via_qp_attr attr = {.path_mtu = path_mtu, .read_depth = (uint8_t)chance_scale(&chance, 16)};
    struct via_region *region;

    memset(end, 0, offsetof(struct end, memory.own));
    end->node = node;
    end->other = &ends[end == ends];
    node->has_roce = true;
    node->host->route_mtu = 9000;
    node_open(node);
    REQUIRE(!via_cq_create(node->nic, NULL, &end->cq));
    options.send_cq = end->cq;
    REQUIRE(!via_qp_create(node->domain, &options, &end->qp) &&
            !via_qp_modify(end->qp, &attr, VIA_QP_PATH_MTU | VIA_QP_READ_DEPTHS));
    REQUIRE(!via_region_register(node->domain, &end->memory, sizeof end->memory, VIA_ACCESS_ALL, &region));
    end->key = via_region_key(region);
    end->idle_receives = (1 << RECEIVES) - 1;
    end->actor.act = act;
    LIST_INSERT_HEAD(&node->actors, &end->actor, entry);
    node_wake(node, 0);
}

static bool has_finished(const struct end *end)
{
    unsigned id = end->arrived;

    while (id < REQUESTS && !notifies(&end->other->plans[id]))
        id++;
    return end->completed == REQUESTS && id == REQUESTS;
}

static bool have_finished(void *unused)
{
    (void)unused;
    return has_finished(&ends[0]) && has_finished(&ends[1]);
}

static bool has_failed(void *end)
{
    return state_of(end) == VIA_QP_ERROR;
}

static void run(uint64_t seed)
{
    struct world *world = world_create(seed, 2);
    char host[VIA_ADDRESS_TEXT_MAX];

    chance = (struct chance){seed};
    if (chance_of(&chance, 0.8))
        world->network.faults = (struct faults){.loss = (double)chance_below(&chance, 11) / 100,
                                                .duplication = 0.02,
                                                .marking = 0.02,
                                                .reordering = 0.03,
                                                .refusal = 0.01,
                                                .holdup_ns = chance_scale(&chance, 50 * MS)};

    uint16_t path_mtu = (uint16_t)(256U << chance_below(&chance, 5));
    for (unsigned i = 0; i < 2; i++)
        start(&ends[i], &world->nodes[i], path_mtu);
    for (unsigned i = 0; i < 2 * REQUESTS; i++)
        make_plan(&ends[i % 2], i / 2);
    REQUIRE(!via_qp_dial(ends[0].qp, &(struct via_dial){via_address_format(&world->nodes[1].nic->info.address, host),
                                                        PORT, .greeting = "hello", .greeting_length = 5}));
    /* The call may come a little before the listener is ready. */
    REQUIRE(!via_listener_create(world->nodes[1].nic, &(struct via_listener_options){.port = PORT, .paused = true},
                                 &ends[1].listener));
    world_run(world, chance_scale(&chance, 300 * MS), NULL, NULL);
    REQUIRE(!via_listener_start(ends[1].listener));
    REQUIRE(world_run(world, 200 * SECOND, have_finished, NULL));
    world_run(world, 100 * MS, NULL, NULL);
    REQUIRE(ends[0].memory.counter == ends[1].added && ends[1].memory.counter == ends[0].added);

    struct end *leaver = &ends[chance_below(&chance, 2)];
    REQUIRE(!via_qp_disconnect(leaver->qp));
    node_wake(leaver->node, 0);
    REQUIRE(world_run(world, 20 * SECOND, has_failed, leaver->other));
    world_destroy(world);
}

int main(int argc, char **argv)
{
    return world_run_seeds(run, SEEDS, argc, argv);
}
