/* Reliable datagrams among three hosts, under seeded faults. usage: test_sim_srd [FIRST_SEED COUNT]
 *
 * Every request must complete once, every message arrive at most once, and just those that succeeded must have had
 * their effect. In some runs the last host is killed, which must hold up nothing between the other two. */
#include <stdio.h>
#include <stdlib.h>

#include "device/nic.h"
#include "world.h"

enum { NODES = 3, QPS = 2, REQUESTS = 48, DEPTH = 16, RECEIVES = 4, PLACE_BYTES = 80000, QKEY = 7, SEEDS = 150 };

struct plan {
    enum via_op op;
    unsigned to;
    uint32_t length;
    bool is_spoilt, notifies; /* by its key or its qkey; with an immediate */
    int completions, arrivals;
    enum via_status status;
};

/* Each request has a place of its own at both ends. */
struct memory {
    uint8_t own[REQUESTS][PLACE_BYTES], others[NODES][REQUESTS][PLACE_BYTES];
    uint8_t receives[RECEIVES][EFA_DATAGRAM_BYTES];
};

static struct member {
    struct actor actor;
    struct node *node;
    struct via_cq *cq;
    struct via_qp *qps[QPS]; /* all send, in turns; the first also receives */
    struct via_address address;
    uint32_t numbers[QPS], key;
    unsigned posted, completed, idle_receives;
    uint64_t lazy_until_ns;
    struct plan plans[REQUESTS];
    struct memory memory;
} members[NODES];

static struct chance chance;

static uint8_t pattern(unsigned id, size_t at)
{
    return (uint8_t)((at * 2654435761U >> 11) + id) | 1;
}

static void fill(uint8_t *bytes, unsigned id, size_t length)
{
    for (size_t at = 0; at < length; at++)
        bytes[at] = pattern(id, at);
}

static bool holds(const uint8_t *bytes, unsigned id, size_t length)
{
    size_t at = 0;

    while (at < length && bytes[at] == pattern(id, at))
        at++;
    return at == length;
}

static uint8_t *far_place(unsigned from, unsigned index)
{
    return members[members[from].plans[index].to].memory.others[from][index];
}

static void make_plan(unsigned from, unsigned index)
{
    struct plan *plan = &members[from].plans[index];
    enum via_op op = (enum via_op)chance_below(&chance, VIA_OP_READ + 1);
    uint32_t longest = op == VIA_OP_SEND ? EFA_DATAGRAM_BYTES : PLACE_BYTES - 1;
    uint32_t length = chance_of(&chance, 0.4) ? longest : (uint32_t)chance_scale(&chance, longest + 1) - 1;

    *plan = (struct plan){op, (from + 1 + (unsigned)chance_below(&chance, NODES - 1)) % NODES, length,
                          .is_spoilt = length && chance_of(&chance, 0.1),
                          .notifies = op == VIA_OP_SEND || (op == VIA_OP_WRITE && chance_of(&chance, 0.5))};
    memset(members[from].memory.own[index], 0, length + 1);
    memset(far_place(from, index), 0, length + 1);
    fill(op == VIA_OP_READ ? far_place(from, index) : members[from].memory.own[index], from * REQUESTS + index, length);
}

static bool post_next(struct member *member)
{
    unsigned from = (unsigned)(member - members), index = member->posted;
    const struct plan *plan = &member->plans[index];
    const struct member *to = &members[plan->to];
    struct via_request request = {.id = index,
                                  .op = plan->op,
                                  .flags = plan->notifies ? VIA_IMMEDIATE : 0,
                                  .pieces = &(struct via_piece){member->memory.own[index], plan->length, member->key},
                                  .piece_count = 1,
                                  .immediate = from * REQUESTS + index,
                                  .remote_address = (uintptr_t)far_place(from, index),
                                  .remote_key = to->key + plan->is_spoilt,
                                  .remote_number = to->numbers[0],
                                  .destination = &to->address,
                                  .qkey = plan->is_spoilt && plan->op == VIA_OP_SEND ? QKEY + 1 : QKEY};

    return via_qp_post(member->qps[index % QPS], &request, 1) == 1;
}

static void take_arrival(struct member *member, const struct via_completion *completion)
{
    unsigned id = completion->immediate, from = id / REQUESTS;
    struct plan *plan = &members[from].plans[id % REQUESTS];
    bool is_send = completion->op == VIA_OP_RECEIVE;

    REQUIRE(!completion->status && &members[plan->to] == member && !plan->is_spoilt && !plan->arrivals++);
    REQUIRE(completion->length == plan->length &&
            completion->source_number == members[from].numbers[id % REQUESTS % QPS]);
    REQUIRE(completion->source_lid == from && is_send == (plan->op == VIA_OP_SEND));
    REQUIRE(
        holds(is_send ? member->memory.receives[completion->id] : far_place(from, id % REQUESTS), id, plan->length));
    member->idle_receives |= 1U << completion->id;
}

/* Receives come in fits and starts, so that messages are refused and tried again. */
static void post_receives(struct member *member, uint64_t now_ns)
{
    for (unsigned i = 0; i < RECEIVES && now_ns >= member->lazy_until_ns; i++) {
        struct via_piece piece = {member->memory.receives[i], EFA_DATAGRAM_BYTES, member->key};

        if (member->idle_receives >> i & 1)
            REQUIRE(via_qp_receive(member->qps[0], &(struct via_receive){i, &piece, 1}, 1) == 1);
        member->idle_receives &= ~(1U << i);
    }
    if (now_ns >= member->lazy_until_ns && chance_of(&chance, 0.05))
        member->lazy_until_ns = now_ns + chance_scale(&chance, 20 * MS);
    if (member->idle_receives)
        node_wake(member->node, member->lazy_until_ns);
}

static bool act(struct actor *actor)
{
    struct member *member = CONTAINER_OF(actor, struct member, actor);
    unsigned before = member->posted;
    struct via_completion completion;

    while (member->posted < REQUESTS && post_next(member))
        member->posted++;

    bool has_one = via_cq_poll(member->cq, &completion, 1) == 1;
    if (has_one && completion.op >= VIA_OP_RECEIVE) {
        take_arrival(member, &completion);
    } else if (has_one) {
        REQUIRE(!member->plans[completion.id].completions++);
        member->plans[completion.id].status = completion.status;
        member->completed++;
    }
    post_receives(member, world_now_ns(member->node->world));
    return has_one || member->posted != before;
}

static void start(struct member *member, struct node *node)
{
    struct via_qp_options options = {.type = VIA_QP_RELIABLE_DATAGRAM,
                                     .send_depth = DEPTH,
                                     .access = VIA_ACCESS_REMOTE_READ | VIA_ACCESS_REMOTE_WRITE};
    struct via_region *region;
    struct via_qp_info info;

    memset(member, 0, offsetof(struct member, memory));
    member->node = node;
    node->is_efa = true;
    node_open(node);
    node->nic->overtaking = (struct overtaking){node->world->seed, 2, 8};
    REQUIRE(!via_cq_create(node->nic, NULL, &member->cq));
    options.send_cq = member->cq;
    for (unsigned i = 0; i < QPS; i++) {
        REQUIRE(!via_qp_create(node->domain, &options, &member->qps[i]) && !via_qp_query(member->qps[i], &info));
        member->numbers[i] = info.number;
        for (enum via_qp_state state = VIA_QP_RECEIVING; state <= VIA_QP_READY; state++)
            REQUIRE(
                !via_qp_modify(member->qps[i], &(struct via_qp_attr){state, .qkey = QKEY}, VIA_QP_STATE | VIA_QP_QKEY));
    }
    REQUIRE(!via_region_register(node->domain, &member->memory, sizeof member->memory, VIA_ACCESS_ALL, &region));
    for (unsigned i = 0; i < NODES; i++) {
        struct via_address address;

        network_address(i, 0, address.bytes);
        REQUIRE(via_domain_add_address(node->domain, &address) == (int)i);
    }
    node->nic->ports[0].addresses[VIA_GID_CHOSEN] = member->address = node->nic->info.address;
    member->key = via_region_key(region);
    member->idle_receives = (1 << RECEIVES) - 1;
    member->actor.act = act;
    LIST_INSERT_HEAD(&node->actors, &member->actor, entry);
    node_wake(node, 0);
}

static bool have_finished(void *unused)
{
    (void)unused;
    for (const struct member *member = members; member < members + NODES; member++)
        if (member->node->nic && member->completed < REQUESTS)
            return false;
    return true;
}

static void judge(unsigned from, unsigned index)
{
    const struct plan *plan = &members[from].plans[index];
    const uint8_t *target = plan->op == VIA_OP_READ ? members[from].memory.own[index] : far_place(from, index);
    enum via_status refusal = plan->op == VIA_OP_SEND ? VIA_STATUS_NO_DESTINATION : VIA_STATUS_REMOTE_ACCESS;

    REQUIRE(!target[plan->length] && (!plan->is_spoilt || !*target));
    if (!members[plan->to].node->nic)
        return;
    REQUIRE(plan->status == (plan->is_spoilt ? refusal : VIA_STATUS_SUCCESS));
    REQUIRE(plan->arrivals == (plan->notifies && !plan->is_spoilt));
    REQUIRE(plan->is_spoilt || plan->op == VIA_OP_SEND || holds(target, from * REQUESTS + index, plan->length));
}

static void run(uint64_t seed)
{
    struct world *world = world_create(seed, NODES);

    chance = (struct chance){seed};
    if (chance_of(&chance, 0.7))
        world->network.faults = (struct faults){.loss = 0.05, .duplication = 0.02, .reordering = 0.05, .holdup_ns = MS};
    for (unsigned i = 0; i < NODES; i++)
        start(&members[i], &world->nodes[i]);
    for (unsigned i = 0; i < NODES * REQUESTS; i++)
        make_plan(i / REQUESTS, i % REQUESTS);
    if (chance_of(&chance, 0.3)) {
        world_run(world, chance_scale(&chance, 5 * MS), NULL, NULL);
        node_close(&world->nodes[NODES - 1], chance_of(&chance, 0.5));
    }
    REQUIRE(world_run(world, 100 * SECOND, have_finished, NULL));
    world_run(world, 50 * MS, NULL, NULL);
    for (unsigned i = 0; i < NODES * REQUESTS; i++)
        if (members[i / REQUESTS].node->nic)
            judge(i / REQUESTS, i % REQUESTS);
    world_destroy(world);
}

int main(int argc, char **argv)
{
    return world_run_seeds(run, SEEDS, argc, argv);
}
