/* When a handler runs. */
#include "topics.h"

struct taker {
    struct via_cq *cqs[2];
    struct via_sync *taken;
};

static enum via_next take_one(struct via_handler *self, void *argument)
{
    struct taker *taker = argument;
    struct via_completion done;
    (void)self;
    assert_true(via_cq_poll(taker->cqs[0], &done, 1) == 1 || via_cq_poll(taker->cqs[1], &done, 1) == 1);
    assert_ok(via_sync_add(taker->taken, 1, NULL));
    return VIA_NEXT_WAIT;
}

static void complete_on(struct side *side, struct via_cq *cq, int count)
{
    struct via_qp *qp = connect_qp(side, new_qp(side, (struct via_qp_options){.send_cq = cq}));
    for (int i = 0; i < count; i++)
        post(qp, &(struct buffer){0}, .op = VIA_OP_WRITE);
    assert_soon(query(qp).counters.requests_completed == (uint64_t)count);
}

static void runs_while_any_of_its_queues_holds_a_completion(struct side *side)
{
    struct taker taker = {{side->cq, new_cq(side, (struct via_cq_options){0})}, new_sync(side)};
    struct via_runner *runner = new_runner(side, 0);
    struct via_handler *handler = new_handler(runner, take_one, &taker);
    complete_on(side, taker.cqs[0], 3);
    assert_ok(via_handler_attach(handler, taker.cqs[0]));
    await_value(taker.taken, 3);
    assert_ok(via_handler_attach(handler, taker.cqs[1]));
    complete_on(side, taker.cqs[1], 4);
    await_value(taker.taken, 7);

    assert_ok(via_handler_detach(handler, taker.cqs[1]));
    complete_on(side, taker.cqs[1], 1);
    settle(runner);
    assert_int_equal(value_of(taker.taken), 7);
    assert_ok(via_handler_destroy(handler));
}

static enum via_next drain(struct via_handler *self, void *argument)
{
    struct taker *taker = argument;
    struct via_completion done[8];
    (void)self;
    if (via_cq_poll(taker->cqs[0], done, COUNT(done)) == -EOVERFLOW)
        assert_ok(via_sync_add(taker->taken, 1, NULL));
    return VIA_NEXT_WAIT;
}

static void hears_once_of_an_overrun(struct side *side)
{
    struct taker taker = {{new_cq(side, (struct via_cq_options){.depth = 2})}, new_sync(side)};
    struct via_runner *runner = new_runner(side, 0);
    struct via_handler *handler = new_handler(runner, drain, &taker);
    complete_on(side, taker.cqs[0], 3);
    assert_int_equal(next_event(side).kind, VIA_EVENT_CQ_OVERRUN);
    assert_ok(via_handler_attach(handler, taker.cqs[0]));
    await_value(taker.taken, 1);
    settle(runner);
    assert_int_equal(value_of(taker.taken), 1);

    assert_ok(via_handler_detach(handler, taker.cqs[0]));
    assert_ok(via_handler_attach(handler, taker.cqs[0]));
    await_value(taker.taken, 2);
    assert_ok(via_handler_destroy(handler));
}

static void notifier_does_not_disarm_it(struct side *side)
{
    struct via_notifier *notifier = NULL;
    assert_ok(via_notifier_create(side->nic, &notifier));
    struct taker taker = {{side->cq, new_cq(side, (struct via_cq_options){.notifier = notifier})}, new_sync(side)};
    struct via_runner *runner = new_runner(side, 0);
    struct via_handler *handler = new_handler(runner, take_one, &taker);
    assert_ok(via_handler_attach(handler, taker.cqs[1]));
    assert_ok(via_cq_arm(taker.cqs[1], VIA_ARM_ANY));
    for (uint64_t count = 1; count <= 2; count++) {
        complete_on(side, taker.cqs[1], 1);
        await_value(taker.taken, count);
        settle(runner);
    }
    assert_ok(via_notifier_wait(notifier, 0, &(struct via_cq *){NULL}));
    assert_ok(via_handler_destroy(handler));
}

static void attachments_are_checked_and_keep_their_objects(struct side *side)
{
    struct side other = {0};
    struct via_runner *runner = new_runner(side, 0);
    struct via_sync *sync = new_sync(side);
    struct via_cq *cq = new_cq(side, (struct via_cq_options){0});
    struct via_handler *first = new_handler(runner, count_run, sync), *second = new_handler(runner, count_run, sync);
    side_open_nic(&other);
    assert_fails(via_handler_create(runner, NULL, NULL, &first), -EINVAL);
    assert_fails(via_handler_attach(first, other.cq), -EINVAL);
    assert_fails(via_handler_await(first, new_sync(&other), 1, 1), -EINVAL);
    assert_fails(via_handler_await(first, sync, 2, 1), -EINVAL);
    side_close(&other);

    assert_ok(via_handler_attach(first, cq));
    assert_ok(via_handler_await(first, sync, 1, 1));
    assert_fails(via_handler_attach(second, cq), -EBUSY);
    assert_fails(via_handler_detach(second, cq), -EINVAL);
    assert_fails(via_cq_destroy(cq), -EBUSY);
    assert_fails(via_sync_destroy(sync), -EBUSY);
    assert_ok(via_handler_destroy(first));
    assert_ok(via_cq_destroy(cq));
    assert_ok(via_sync_destroy(sync));
    assert_fails(via_runner_destroy(runner), -EBUSY);
    assert_ok(via_handler_destroy(second));
    assert_ok(via_runner_destroy(runner));
}

static void threshold_wakes_once_and_can_be_replaced(struct side *side)
{
    struct via_runner *runner = new_runner(side, 0);
    struct via_sync *sync = new_sync(side), *runs = new_sync(side);
    struct via_handler *handler = new_handler(runner, count_run, runs);
    assert_ok(via_handler_await(handler, sync, 1, VIA_ALL_BITS));
    assert_ok(via_handler_await(handler, sync, 3, 0xf));
    assert_ok(via_sync_set(sync, 0x12));
    settle(runner);
    assert_int_equal(value_of(runs), 0);
    for (int i = 0; i < 2; i++) {
        assert_ok(via_sync_add(sync, 1, NULL));
        settle(runner);
        assert_int_equal(value_of(runs), 1);
    }
    assert_ok(via_handler_await(handler, sync, 3, 0xf));
    await_value(runs, 2);

    assert_ok(via_handler_await(handler, sync, 5, 0xf));
    assert_ok(via_handler_await(handler, NULL, 0, 0));
    assert_ok(via_sync_set(sync, 5));
    settle(runner);
    assert_int_equal(value_of(runs), 2);
}

static void wake_ups_during_a_run_bring_one_more(struct side *side)
{
    struct gate gate = {0};
    struct via_runner *runner = new_runner(side, 0);
    struct via_handler *handler = new_stuck_handler(runner, &gate);
    for (int i = 0; i < 3; i++)
        assert_ok(via_handler_wake(handler));
    assert_int_equal(gate.entered, 1);
    gate.open = true;
    settle(runner);
    assert_int_equal(gate.left, 2);
}

static enum via_next go_on_until_set(struct via_handler *self, void *sync)
{
    if (!value_of(sync))
        return VIA_NEXT_AGAIN;
    assert_ok(via_handler_wake(self));
    assert_ok(via_sync_add(sync, 10, NULL));
    return VIA_NEXT_FINISH;
}

static void again_starves_nobody_and_finish_is_final(struct side *side)
{
    struct via_runner *runner = new_runner(side, 0);
    struct via_sync *sync = new_sync(side);
    struct via_handler *eager = new_handler(runner, go_on_until_set, sync);
    assert_ok(via_handler_attach(eager, side->cq));
    assert_ok(via_handler_wake(eager));
    settle(runner);
    assert_ok(via_handler_wake(new_handler(runner, count_run, sync)));
    await_value(sync, 11);

    assert_ok(via_handler_wake(eager));
    assert_ok(via_handler_await(eager, sync, 0, 0));
    complete_on(side, side->cq, 1);
    settle(runner);
    assert_int_equal(value_of(sync), 11);
}

enum { WAKERS = 3, WAKES = 1500 };

struct crowd {
    struct via_handler *handler;
    struct via_sync *seen;
    atomic_uint_least64_t asked;
    bool is_inside;
};

static enum via_next acknowledge(struct via_handler *self, void *argument)
{
    struct crowd *crowd = argument;
    (void)self;
    assert_false(crowd->is_inside);
    crowd->is_inside = true;
    assert_ok(via_sync_set(crowd->seen, crowd->asked));
    crowd->is_inside = false;
    return VIA_NEXT_WAIT;
}

static void *keep_waking(void *argument)
{
    struct crowd *crowd = argument;
    for (int i = 0; i < WAKES; i++) {
        uint64_t asked = ++crowd->asked;
        assert_ok(via_handler_wake(crowd->handler));
        await_value(crowd->seen, asked);
        if (i % 16 == 0)
            usleep((useconds_t)i % 150);
    }
    return NULL;
}

static void misses_no_wake_up_and_never_runs_twice_at_once(struct side *side)
{
    struct crowd crowd = {.seen = new_sync(side)};
    pthread_t threads[WAKERS];
    crowd.handler = new_handler(new_runner(side, 0), acknowledge, &crowd);
    for (int i = 0; i < WAKERS; i++)
        assert_ok(pthread_create(&threads[i], NULL, keep_waking, &crowd));
    for (int i = 0; i < WAKERS; i++)
        assert_ok(pthread_join(threads[i], NULL));
    assert_ok(via_handler_destroy(crowd.handler));
}

enum { LAPS = 500 };

struct relay {
    struct via_handler *handlers[2];
    struct via_sync *over;
    uint64_t baton;
};

static enum via_next pass_on(struct via_handler *self, void *argument)
{
    struct relay *relay = argument;
    assert_ptr_equal(self, relay->handlers[relay->baton % 2]);
    if (++relay->baton == LAPS)
        assert_ok(via_sync_set(relay->over, 1));
    else
        assert_ok(via_handler_wake(relay->handlers[relay->baton % 2]));
    return VIA_NEXT_WAIT;
}

static void handlers_of_two_runners_wake_one_another(struct side *side)
{
    struct relay relay = {.over = new_sync(side)};
    for (int i = 0; i < 2; i++)
        relay.handlers[i] = new_handler(new_runner(side, 0), pass_on, &relay);
    assert_ok(via_handler_wake(relay.handlers[0]));
    await_value(relay.over, 1);
    assert_int_equal(relay.baton, LAPS);
}

const struct test handler_tests[] = {
    TEST(runs_while_any_of_its_queues_holds_a_completion, ALONE),
    TEST(hears_once_of_an_overrun, ALONE),
    TEST(notifier_does_not_disarm_it, ALONE),
    TEST(attachments_are_checked_and_keep_their_objects, ALONE),
    TEST(threshold_wakes_once_and_can_be_replaced, ALONE),
    TEST(wake_ups_during_a_run_bring_one_more, ALONE),
    TEST(again_starves_nobody_and_finish_is_final, ALONE),
    TEST(misses_no_wake_up_and_never_runs_twice_at_once, ALONE),
    TEST(handlers_of_two_runners_wake_one_another, ALONE),
    {0},
};
