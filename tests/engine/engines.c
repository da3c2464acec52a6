/* Threads that use their own queues get engines of their own, and no traffic is any the worse for it. */
#include <sys/resource.h>

#include "flow.h"
#include "inside.h"

enum { FLOWS = 3, SOME = 200 };

static void connect_flow(struct side *side, struct flow *flow, struct via_cq *cq)
{
    flow_open(side, flow, cq);
    connect_qp(side, flow->qp);
    flow->buffer = share(side, flow->buffer);
}

static void start_all(struct side *side, struct flow *flows)
{
    meet(side);
    for (int i = 0; i < FLOWS; i++)
        flow_start(&flows[i]);
}

static bool are_together(const struct flow *a, const struct flow *b)
{
    return engine_of_cq(a->cq) == engine_of_cq(b->cq);
}

static bool are_apart(const struct flow *flows)
{
    for (int i = 0; i < FLOWS; i++)
        if (are_together(&flows[i], &flows[(i + 1) % FLOWS]))
            return false;
    return true;
}

static bool is_in_first(const struct side *side, const struct flow *flow)
{
    return engine_of_cq(flow->cq) == engine_of_cq(side->cq);
}

static bool are_in_first(const struct side *side, const struct flow *flows)
{
    for (int i = 0; i < FLOWS; i++)
        if (!is_in_first(side, &flows[i]))
            return false;
    return true;
}

/* The main thread makes all the queues, as most programs' do. */
static void set_apart(struct side *side, struct flow *flows)
{
    for (int i = 0; i < FLOWS; i++)
        connect_flow(side, &flows[i], NULL);
    start_all(side, flows);
    assert_soon(are_apart(flows));
    meet(side);
}

static void end_all(struct side *side, struct flow *flows)
{
    for (int i = 0; i < FLOWS; i++)
        flow_pause(&flows[i]);
    meet(side);
    for (int i = 0; i < FLOWS; i++)
        flow_end(&flows[i]);
}

static void prove_and_end(struct side *side, struct flow *flows)
{
    for (int i = 0; i < FLOWS; i++)
        flow_await(&flows[i], SOME);
    end_all(side, flows);
}

/* One that has left the first engine, on this side. Of three that are apart, two have. */
static struct flow *moved_one(const struct side *side, struct flow *flows)
{
    return is_in_first(side, flows) ? flows + 1 : flows;
}

static void each_thread_gets_an_engine(struct side *side)
{
    struct flow flows[FLOWS];

    set_apart(side, flows);
    prove_and_end(side, flows);
}

static void both_ends_go_with_their_thread(struct side *side)
{
    struct flow flows[FLOWS], partners[FLOWS];

    for (int i = 0; i < FLOWS; i++) {
        struct flow *ends[] = {&flows[i], &partners[i]};
        struct via_blob qps[2], regions[2];

        for (int j = 0; j < 2; j++) {
            flow_open(side, ends[j], NULL);
            assert_ok(via_qp_export(ends[j]->qp, &qps[j]));
            assert_ok(via_region_export(ends[j]->buffer.region, &regions[j]));
        }
        for (int j = 0; j < 2; j++) {
            assert_ok(via_qp_import(ends[j]->qp, &qps[!j]));
            assert_ok(via_region_import(&regions[!j], &ends[j]->buffer.remote));
        }
        flows[i].partner = &partners[i];
    }
    start_all(side, flows);
    assert_soon(are_apart(flows) && are_apart(partners));
    for (int i = 0; i < FLOWS; i++)
        assert_ptr_equal(engine_of_cq(flows[i].cq), engine_of_cq(partners[i].cq));
    prove_and_end(side, flows);
}

/* The two sides do not keep step, so both ends of a connection often move at once. */
static void traffic_survives_moving_to_and_fro(struct side *side)
{
    struct flow flows[FLOWS];

    set_apart(side, flows);
    for (int round = 0; round < 30; round++) {
        assert_ok(
            via_qp_modify(flows[round % FLOWS].qp, &(struct via_qp_attr){.rnr_delay_us = 1000}, VIA_QP_RNR_DELAY));
        assert_ok(
            via_qp_modify(moved_one(side, flows)->qp, &(struct via_qp_attr){.rnr_delay_us = 1000}, VIA_QP_RNR_DELAY));
        assert_soon(are_apart(flows));
    }
    meet(side);
    prove_and_end(side, flows);
}

/* Either party may be the one that leaves the first engine: the two can while only one of them has been polled. */
static void queues_that_share_a_notifier_stay_together(struct side *side)
{
    struct via_notifier *notifier;
    struct flow flows[FLOWS];

    assert_ok(via_notifier_create(side->nic, &notifier));
    for (int i = 0; i < FLOWS; i++)
        connect_flow(side, &flows[i], i ? new_cq(side, (struct via_cq_options){.notifier = notifier}) : NULL);
    meet(side);
    flow_start(&flows[0]);
    flow_start(&flows[1]);
    if (side->target)
        assert_soon(!are_together(flows, flows + 1));
    flow_start(&flows[2]);
    assert_soon(!are_together(flows, flows + 1));
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < FLOWS; i++)
            flow_await(&flows[i], SOME);
        assert_soon(are_together(flows + 1, flows + 2));
    }
    meet(side);
    end_all(side, flows);
}

static void a_new_queue_pair_may_join_two_engines(struct side *side)
{
    struct flow flows[FLOWS];

    set_apart(side, flows);
    new_qp(side, (struct via_qp_options){.send_cq = flows[0].cq, .receive_cq = flows[1].cq});
    new_qp(side, (struct via_qp_options){.send_cq = flows[1].cq, .receive_cq = flows[2].cq});
    prove_and_end(side, flows);
    assert_true(are_in_first(side, flows));
}

static void a_window_brings_all_back(struct side *side)
{
    struct via_window *window;
    struct flow flows[FLOWS];

    set_apart(side, flows);
    assert_ok(via_window_create(side->domain, VIA_WINDOW_DOMAIN, &window));
    for (int i = 0; i < FLOWS; i++)
        flow_await(&flows[i], SOME);
    assert_true(are_in_first(side, flows));
    assert_ok(via_window_destroy(window));
    assert_soon(are_apart(flows));
    meet(side);
    prove_and_end(side, flows);
}

static void idle_engines_merge_and_are_used_again(struct side *side)
{
    struct flow flows[FLOWS];

    set_apart(side, flows);
    for (int round = 0; round < 2; round++) {
        end_all(side, flows);
        assert_soon(are_in_first(side, flows));
        start_all(side, flows);
        assert_soon(are_apart(flows));
        meet(side);
    }
    prove_and_end(side, flows);
}

static void a_moved_queue_pair_fails_as_any_does(struct side *side)
{
    struct flow flows[FLOWS];

    set_apart(side, flows);

    struct flow *own = moved_one(side, flows);
    uint64_t theirs = swap_value(side, (uint64_t)(own - flows));
    struct flow *flow = side->target ? own : &flows[theirs];
    if (side->target) {
        flow_pause(flow);
        assert_ok(
            via_region_change(flow->buffer.region, &(struct via_region_options){.domain = side->domain,
                                                                                .address = flow->buffer.bytes,
                                                                                .length = flow->buffer.length,
                                                                                .base = (uintptr_t)flow->buffer.bytes,
                                                                                .access = VIA_ACCESS_LOCAL_WRITE}));
        expect_event(side, VIA_EVENT_ACCESS_VIOLATION, flow->qp);
    } else {
        assert_soon(flow->failure);
        assert_int_equal(flow->failure, VIA_STATUS_REMOTE_ACCESS);
        expect_event(side, VIA_EVENT_QP_FAILED, flow->qp);
    }
    flow_await(&flows[(flow - flows + 1) % FLOWS], SOME);
    end_all(side, flows);
}

static void a_disconnection_reaches_a_moved_queue_pair(struct side *side)
{
    struct via_listener *listener = side->target ? new_listener(side, (struct via_listener_options){0}) : NULL;
    uint16_t port = (uint16_t)swap_value(side, listener ? via_listener_port(listener) : 0);
    struct flow flows[FLOWS];

    for (int i = 0; i < FLOWS; i++) {
        flow_open(side, &flows[i], NULL);
        if (side->target) {
            assert_ok(via_call_accept(next_call(listener), flows[i].qp, NULL, 0));
        } else {
            assert_ok(via_qp_dial(flows[i].qp, &(struct via_dial){.host = side->peer_host, .port = port}));
            assert_ok(via_qp_dial_wait(flows[i].qp, PATIENCE_MS, NULL));
        }
        flows[i].buffer = share(side, flows[i].buffer);
    }
    start_all(side, flows);
    assert_soon(are_apart(flows));
    meet(side);
    for (int i = 0; i < FLOWS; i++) {
        if (side->requester)
            assert_ok(via_qp_disconnect(flows[i].qp));
        else
            expect_event(side, VIA_EVENT_DISCONNECTED, flows[i].qp);
        assert_soon(flows[i].failure);
        meet(side);
    }
    end_all(side, flows);
}

/* One of the target's queue pairs moves while its peer is quiet, and so has not heard of that. */
static void send_last_word_to_a_moved_one(struct side *side, bool closes_nic)
{
    struct via_cq *cqs[FLOWS];
    struct via_qp *quiet[FLOWS];
    struct buffer buffer = new_buffer(side, 8);
    struct flow flows[FLOWS];

    for (int i = 0; i < FLOWS; i++) {
        cqs[i] = new_cq(side, (struct via_cq_options){0});
        connect_flow(side, &flows[i], cqs[i]);
        quiet[i] = new_qp(side, (struct via_qp_options){.send_cq = side->target ? cqs[i] : side->cq});
        connect_qp(side, quiet[i]);
    }
    start_all(side, flows);
    assert_soon(are_apart(flows));
    meet(side);
    end_all(side, flows);

    uint64_t own = (uint64_t)(moved_one(side, flows) - flows), moved = swap_value(side, own);
    for (int i = 0; side->target && i < FLOWS; i++)
        post_receive(quiet[i], &buffer, 1, 0, 8);
    meet(side);
    if (side->requester) {
        post(quiet[moved], &buffer, .op = VIA_OP_SEND, .length = 8);
        if (closes_nic)
            side_close(side);
        else
            assert_ok(via_qp_destroy(quiet[moved]));
    } else {
        struct via_completion completion = next_completion(side, cqs[own]);
        assert_int_equal(completion.status, VIA_STATUS_SUCCESS);
    }
    meet(side);
    if (side->target || !closes_nic)
        side_close(side);
}

static void a_last_send_reaches_a_moved_queue_pair(struct side *side)
{
    for (int closes_nic = 0; closes_nic < 2; closes_nic++) {
        side_open(side);
        send_last_word_to_a_moved_one(side, closes_nic);
    }
}

static void a_child_finds_every_engine_defunct(struct side *side)
{
    struct flow flows[FLOWS];

    set_apart(side, flows);

    pid_t child = fork_child();
    if (!child) {
        for (int i = 0; i < FLOWS; i++)
            assert_fails(via_cq_poll(flows[i].cq, &(struct via_completion){0}, 1), -ENODEV);
        _exit(0);
    }
    reap(child, 0);
    prove_and_end(side, flows);
}

/* The target has descriptors for one more channel, and the requester would like two. */
static void a_peer_limits_its_channels(struct side *side)
{
    struct rlimit before, few;
    struct flow flows[FLOWS];

    assert_ok(getrlimit(RLIMIT_NOFILE, &before));
    few = (struct rlimit){side->target ? 63 : before.rlim_cur, before.rlim_max};
    assert_ok(setrlimit(RLIMIT_NOFILE, &few));
    side_open(side);
    assert_ok(setrlimit(RLIMIT_NOFILE, &before));
    for (int i = 0; i < FLOWS; i++)
        connect_flow(side, &flows[i], NULL);
    start_all(side, flows);
    assert_soon(via_nic_peers(side->nic, NULL, 0) > 1);
    for (int i = 0; i < FLOWS; i++)
        flow_await(&flows[i], 10 * SOME);
    /* Each end looks before it connects, so both may do so at once. */
    assert_in_range(via_nic_peers(side->nic, NULL, 0), 2, 3);
    end_all(side, flows);
    side_close(side);
}

static const struct test tests[] = {
    TEST(each_thread_gets_an_engine, EACH_MEMORY),
    TEST(both_ends_go_with_their_thread, ALONE),
    TEST(traffic_survives_moving_to_and_fro, EACH_MEMORY),
    TEST(queues_that_share_a_notifier_stay_together, 0),
    TEST(a_new_queue_pair_may_join_two_engines, 0),
    TEST(a_window_brings_all_back, 0),
    TEST(idle_engines_merge_and_are_used_again, 0),
    TEST(a_moved_queue_pair_fails_as_any_does, 0),
    TEST(a_disconnection_reaches_a_moved_queue_pair, 0),
    TEST(a_last_send_reaches_a_moved_queue_pair, BARE),
    TEST(a_child_finds_every_engine_defunct, PROCESSES | NOT_UNDER_TSAN),
    TEST(a_peer_limits_its_channels, BARE | PROCESSES),
    {0},
};

int main(int argc, char **argv)
{
    return run_suite((const struct test *[]){tests}, 1, argc, argv);
}
