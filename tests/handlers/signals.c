/* Sync events and handlers, driven by a peer. */
#include "topics.h"

/* Both sides call it, and get the other's. */
static struct via_remote_sync swap_sync(struct side *side, struct via_sync *sync, unsigned access)
{
    struct via_remote_sync remote;
    struct via_blob blob;
    assert_ok(via_sync_export(sync, access, &blob));
    swap(side, &blob, sizeof blob);
    assert_ok(via_sync_import(&blob, &remote));
    assert_int_equal(remote.access, access);
    return remote;
}

#define post_sync(qp, ...) assert_returns(via_sync_post(qp, &(struct via_sync_request){__VA_ARGS__}), 1)

static void remote_get_set_and_add(struct side *side)
{
    struct via_sync *sync = new_sync(side);
    struct buffer buffer = new_buffer(side, 16);
    struct via_piece old = piece_of(&buffer, 0, 8), now = piece_of(&buffer, 8, 8);
    struct via_remote_sync remote = swap_sync(side, sync, REMOTE_RIGHTS);
    if (side->requester) {
        post_sync(side->qp, .id = 1, .op = VIA_SYNC_SET, .remote = remote, .value = UINT64_C(1) << 40);
        post_sync(side->qp, .op = VIA_SYNC_ADD, .flags = VIA_UNSIGNALLED, .remote = remote, .value = 2);
        post_sync(side->qp, .id = 2, .op = VIA_SYNC_ADD, .remote = remote, .value = 3, .result = &old);
        post_sync(side->qp, .id = 3, .op = VIA_SYNC_GET, .remote = remote, .result = &now);
        expect(side, .id = 1, .op = VIA_OP_WRITE);
        expect(side, .id = 2, .op = VIA_OP_FETCH_ADD);
        expect(side, .id = 3, .op = VIA_OP_READ);
        assert_int_equal(*word_at(&buffer, 0), (UINT64_C(1) << 40) + 2);
        assert_int_equal(*word_at(&buffer, 8), (UINT64_C(1) << 40) + 5);
    }
    meet(side);
    assert_int_equal(value_of(sync), side->target ? (UINT64_C(1) << 40) + 5 : 0);
}

/* The writes take whichever way the link picks for the memory and the manner; the target watches in three ways. */
static void signal_wakes_everyone_and_lands_after_earlier_writes(struct side *side)
{
    static const size_t lengths[] = {8, 3000, 300 * KIB};
    struct via_sync *sync = new_sync(side), *runs = new_sync(side);
    struct via_handler *handler = new_handler(new_runner(side, VIA_FOREVER), count_run, runs);
    struct buffer buffer = shared_buffer(side, 300 * KIB);
    struct via_remote_sync remote = swap_sync(side, sync, VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_ATOMIC);

    for (uint64_t round = 1; round <= 18; round++) {
        size_t length = lengths[round / 3 % 3];
        int fd = via_sync_fd(sync, round, VIA_ALL_BITS);
        assert_false(is_readable(fd, 0));
        assert_ok(via_handler_await(handler, side->target ? sync : NULL, round, VIA_ALL_BITS));
        meet(side);
        if (side->requester) {
            fill(buffer.bytes, length, round);
            post(side->qp, &buffer, .op = VIA_OP_WRITE, .flags = VIA_UNSIGNALLED, .length = length);
            post_sync(side->qp, .op = round % 2 ? VIA_SYNC_SET : VIA_SYNC_ADD, .remote = remote,
                      .value = round % 2 ? round : 1);
            expect(side, .op = round % 2 ? VIA_OP_WRITE : VIA_OP_FETCH_ADD);
            continue;
        }
        if (round % 3 == 0)
            assert_true(is_readable(fd, PATIENCE_MS));
        else
            await_value(round % 3 == 1 ? sync : runs, round);
        if (UNDER_TSAN)
            value_of(sync); /* it cannot see that a descriptor orders anything */
        assert_filled(buffer.bytes, length, round);
        await_value(runs, round);
        assert_true(is_readable(fd, 0));
    }
}

static void brief_value_wakes_a_handler(struct side *side)
{
    struct via_sync *sync = new_sync(side), *runs = new_sync(side);
    assert_ok(via_handler_await(new_handler(new_runner(side, 0), count_run, runs), sync, 9, VIA_ALL_BITS));
    struct via_remote_sync remote = swap_sync(side, sync, VIA_ACCESS_REMOTE_WRITE);
    post_sync(side->qp, .op = VIA_SYNC_SET, .flags = VIA_UNSIGNALLED, .remote = remote, .value = 9);
    post_sync(side->qp, .op = VIA_SYNC_SET, .remote = remote, .value = 0);
    expect(side, .op = VIA_OP_WRITE);
    await_value(runs, 1);
}

static void unreliable_queue_pair_can_set(struct side *side)
{
    struct via_sync *sync = new_sync(side);
    replace_qp(side, (struct via_qp_options){.type = VIA_QP_UNRELIABLE});
    post_sync(side->qp, .op = VIA_SYNC_SET, .remote = swap_sync(side, sync, VIA_ACCESS_REMOTE_WRITE), .value = 4);
    await_value(sync, 4);
}

/* The requester claims every right, so that the owner has to judge. */
static void expect_violation(struct side *side, struct via_remote_sync remote, enum via_sync_op op)
{
    struct buffer buffer = new_buffer(side, 8);
    struct via_piece result = piece_of(&buffer, 0, 8);
    replace_qp(side, (struct via_qp_options){0});
    meet(side);
    if (side->requester) {
        post_sync(side->qp, .op = op, .remote = {remote.key, REMOTE_RIGHTS}, .value = 1,
                  .result = op == VIA_SYNC_SET ? NULL : &result);
        expect(side, .status = VIA_STATUS_REMOTE_ACCESS);
        assert_blank(buffer.bytes, 8);
    } else {
        expect_event(side, VIA_EVENT_ACCESS_VIOLATION, side->qp);
    }
    meet(side);
}

static void owner_enforces_rights_domain_and_lifetime(struct side *side)
{
    static const unsigned rights[] = {[VIA_SYNC_GET] = VIA_ACCESS_REMOTE_READ,
                                      [VIA_SYNC_SET] = VIA_ACCESS_REMOTE_WRITE,
                                      [VIA_SYNC_ADD] = VIA_ACCESS_REMOTE_ATOMIC};
    struct via_sync *sync = new_sync(side), *foreign = NULL;
    struct via_domain *domain = NULL;
    assert_ok(via_sync_set(sync, 7));
    struct via_remote_sync full = swap_sync(side, sync, REMOTE_RIGHTS);
    for (enum via_sync_op op = 0; op < COUNT(rights); op++)
        expect_violation(side, swap_sync(side, sync, REMOTE_RIGHTS & ~rights[op]), op);
    assert_int_equal(value_of(sync), 7);

    assert_ok(via_domain_create(side->nic, &domain));
    assert_ok(via_sync_create(domain, &foreign));
    expect_violation(side, swap_sync(side, foreign, REMOTE_RIGHTS), VIA_SYNC_ADD);
    assert_int_equal(value_of(foreign), 0);

    assert_ok(via_sync_destroy(sync));
    expect_violation(side, full, VIA_SYNC_SET);
}

static void key_reaches_only_the_value(struct side *side)
{
    struct buffer buffer = new_buffer(side, 16);
    buffer.remote.key = swap_sync(side, new_sync(side), REMOTE_RIGHTS).key;
    if (side->requester) {
        perform(side, &buffer, .op = VIA_OP_READ, .length = 8);
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .length = 9);
        expect(side, .status = VIA_STATUS_REMOTE_ACCESS);
    }
}

struct rally {
    struct side *side;
    struct buffer buffer;
    struct via_sync *over;
    uint64_t received, random;
};

enum { RALLY = 600 };

static enum via_next hit_back(struct via_handler *self, void *argument)
{
    struct rally *rally = argument;
    struct side *side = rally->side;
    struct via_completion done;
    (void)self;
    assert_returns(via_cq_poll(side->cq, &done, 1), 1);
    assert_int_equal(done.status, VIA_STATUS_SUCCESS);
    if (done.op != VIA_OP_RECEIVE)
        return VIA_NEXT_WAIT;
    assert_int_equal(done.immediate, rally->received++);
    post_receive(side->qp, &rally->buffer, 0, 0, 8);
    /* Around the time for which the other runner stays awake, so that some messages meet it as it falls asleep. */
    uint64_t pause_ns = random_below(&rally->random, 2) ? 60000 + random_below(&rally->random, 80000) : 0;
    for (uint64_t until_ns = now_ns() + pause_ns; now_ns() < until_ns;)
        continue;
    if (done.immediate + side->requester < RALLY)
        post(side->qp, &rally->buffer, .flags = VIA_IMMEDIATE, .immediate = done.immediate + side->requester);
    if (rally->received == RALLY)
        assert_ok(via_sync_set(rally->over, 1));
    return VIA_NEXT_WAIT;
}

static void handlers_converse_while_the_programs_sleep(struct side *side)
{
    struct rally rally = {side, new_buffer(side, 8), new_sync(side), .random = side->random + side->target};
    struct via_handler *handler = new_handler(new_runner(side, VIA_FOREVER), hit_back, &rally);
    post_receive(side->qp, &rally.buffer, 0, 0, 8);
    if (side->requester)
        post(side->qp, &rally.buffer, .flags = VIA_IMMEDIATE);
    assert_ok(via_handler_attach(handler, side->cq));
    await_value(rally.over, 1);
    assert_ok(via_handler_destroy(handler));
}

enum { CONNECTIONS = 8, EACH = 25, POOL = 4 };

struct funnel {
    struct via_cq *cq;
    struct via_srq *srq;
    struct via_sync *total;
    struct via_qp *qps[CONNECTIONS];
    uint32_t counts[CONNECTIONS];
};

static enum via_next sort_by_connection(struct via_handler *self, void *argument)
{
    struct funnel *funnel = argument;
    struct via_completion done;
    (void)self;
    assert_returns(via_cq_poll(funnel->cq, &done, 1), 1);
    uint32_t connection = done.immediate % CONNECTIONS;
    assert_ptr_equal(done.qp, funnel->qps[connection]);
    assert_ptr_equal(via_qp_context(done.qp), &funnel->counts[connection]);
    assert_int_equal(done.qp_number, query(done.qp).number);
    assert_int_equal(done.immediate / CONNECTIONS, funnel->counts[connection]++);
    assert_returns(via_srq_receive(funnel->srq, &(struct via_receive){0}, 1), 1);
    assert_ok(via_sync_add(funnel->total, 1, NULL));
    return VIA_NEXT_WAIT;
}

static void many_connections_feed_one_queue(struct side *side)
{
    struct funnel funnel = {.cq = new_cq(side, (struct via_cq_options){0}), .total = new_sync(side)};
    struct buffer buffer = new_buffer(side, 8);
    assert_ok(via_srq_create(side->domain, &(struct via_srq_options){.depth = POOL}, &funnel.srq));
    assert_returns(via_srq_receive(funnel.srq, (struct via_receive[POOL]){0}, POOL), POOL);
    for (int i = 0; i < CONNECTIONS; i++) {
        struct via_qp_options options = {.receive_cq = funnel.cq, .srq = funnel.srq, .context = &funnel.counts[i]};
        funnel.qps[i] = connect_qp(side, new_qp(side, options));
    }

    struct via_handler *handler = new_handler(new_runner(side, VIA_FOREVER), sort_by_connection, &funnel);
    assert_ok(via_handler_attach(handler, funnel.cq));
    for (uint32_t i = 0; i < CONNECTIONS * EACH; i++)
        post(funnel.qps[i % CONNECTIONS], &buffer, .flags = VIA_IMMEDIATE | VIA_UNSIGNALLED, .immediate = i);
    await_value(funnel.total, CONNECTIONS * EACH);
    assert_ok(via_handler_destroy(handler));
}

static void stuck_handler_is_reported_and_peers_are_served(struct side *side)
{
    struct gate gate = {0};
    struct via_sync *sync = new_sync(side), *runs = new_sync(side);
    struct via_handler *stuck = new_stuck_handler(new_runner(side, MOMENT_MS), &gate);
    struct via_event event = next_event(side);
    assert_true(event.kind == VIA_EVENT_HANDLER_OVERDUE && event.handler == stuck && !event.qp && !event.cq);

    assert_ok(via_handler_await(new_handler(new_runner(side, VIA_FOREVER), count_run, runs), sync, 1, VIA_ALL_BITS));
    struct via_remote_sync remote = swap_sync(side, sync, VIA_ACCESS_REMOTE_ATOMIC);
    post_receive(side->qp, &(struct buffer){0}, 0, 0, 0);
    meet(side);
    if (side->requester) { /* while the target's program is not in the library either */
        post(side->qp, &(struct buffer){0}, .op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED);
        post_sync(side->qp, .op = VIA_SYNC_ADD, .remote = remote, .value = 1);
        expect(side, .op = VIA_OP_FETCH_ADD);
    }
    meet(side);
    if (side->target)
        await_value(runs, 1);
    assert_false(has_event(side, 2 * MOMENT_MS));
    gate.open = true;
    assert_soon(!via_handler_destroy(stuck));
}

const struct test signal_tests[] = {
    TEST(remote_get_set_and_add, EACH_MANNER),
    TEST(signal_wakes_everyone_and_lands_after_earlier_writes, EACH_PATH),
    TEST(brief_value_wakes_a_handler, 0),
    TEST(unreliable_queue_pair_can_set, 0),
    TEST(owner_enforces_rights_domain_and_lifetime, 0),
    TEST(key_reaches_only_the_value, 0),
    TEST(handlers_converse_while_the_programs_sleep, 0),
    TEST(many_connections_feed_one_queue, 0),
    TEST(stuck_handler_is_reported_and_peers_are_served, 0),
    {0},
};
