/* Destroying handlers, closing their NIC, and functions that do not return. */
#include "topics.h"

static void *open_gate_soon(void *argument)
{
    struct gate *gate = argument;
    usleep(MOMENT_MS * 1000);
    gate->open = true;
    return NULL;
}

static void destroy_and_close_wait_for_the_run(struct side *side)
{
    for (int closing = 0; closing < 2; closing++) {
        struct gate gate = {0};
        pthread_t thread;
        side_open_nic(side);
        struct via_handler *handler = new_stuck_handler(new_runner(side, VIA_FOREVER), &gate);
        assert_ok(pthread_create(&thread, NULL, open_gate_soon, &gate));
        if (closing)
            side_close(side);
        else
            assert_ok(via_handler_destroy(handler));
        assert_int_equal(gate.left, 1);
        assert_ok(pthread_join(thread, NULL));
        if (!closing)
            side_close(side);
    }
}

static void handler_that_is_due_never_starts(struct side *side)
{
    struct gate gate = {0};
    struct via_runner *runner = new_runner(side, 0);
    struct via_sync *runs = new_sync(side);
    struct via_handler *due = new_handler(runner, count_run, runs);
    new_stuck_handler(runner, &gate);
    assert_ok(via_handler_wake(due));
    assert_ok(via_handler_destroy(due));
    gate.open = true;
    settle(runner);
    assert_int_equal(value_of(runs), 0);
}

struct household {
    struct side *side;
    struct via_runner *runner;
    struct via_cq *cq;
    struct via_sync *runs;
};

static enum via_next destroy_self(struct via_handler *self, void *argument)
{
    struct household *household = argument;
    assert_fails(via_nic_close(household->side->nic), -EDEADLK);
    assert_ok(via_handler_wake(self));
    assert_ok(via_handler_destroy(self));
    assert_ok(via_cq_destroy(household->cq));
    assert_fails(via_runner_destroy(household->runner), -EDEADLK);
    assert_ok(via_sync_add(household->runs, 1, NULL));
    return VIA_NEXT_AGAIN;
}

static void handler_destroys_itself(struct side *side)
{
    struct household household = {side, new_runner(side, VIA_FOREVER), new_cq(side, (struct via_cq_options){0}),
                                  new_sync(side)};
    struct via_handler *handler = new_handler(household.runner, destroy_self, &household);
    assert_ok(via_handler_attach(handler, household.cq));
    assert_ok(via_handler_wake(handler));
    await_value(household.runs, 1);
    assert_ok(via_runner_destroy(household.runner));
    assert_int_equal(value_of(household.runs), 1);
}

struct duel {
    struct via_handler *handlers[2];
    struct via_sync *steps;
    int results[2];
};

static enum via_next destroy_the_other(struct via_handler *self, void *argument)
{
    struct duel *duel = argument;
    int me = self == duel->handlers[1];
    assert_ok(via_sync_add(duel->steps, 1, NULL));
    await_value(duel->steps, 2);
    duel->results[me] = via_handler_destroy(duel->handlers[!me]);
    assert_ok(via_sync_add(duel->steps, 1, NULL));
    return VIA_NEXT_AGAIN;
}

static void two_handlers_destroy_each_other(struct side *side)
{
    struct duel duel = {.steps = new_sync(side)};
    for (int i = 0; i < 2; i++)
        duel.handlers[i] = new_handler(new_runner(side, VIA_FOREVER), destroy_the_other, &duel);
    for (int i = 0; i < 2; i++)
        assert_ok(via_handler_wake(duel.handlers[i]));
    await_value(duel.steps, 4);
    int survivor = duel.results[0] != 0;
    assert_true(duel.results[survivor] == 0 && duel.results[!survivor] == -EDEADLK);
    assert_ok(via_handler_destroy(duel.handlers[survivor]));
    assert_int_equal(value_of(duel.steps), 4);
}

struct relay {
    struct via_handler *first, *stuck;
    struct via_sync *done;
    struct gate gate;
};

static enum via_next destroy_the_stuck(struct via_handler *self, void *argument)
{
    struct relay *relay = argument;
    (void)self;
    assert_ok(via_handler_destroy(relay->stuck));
    return VIA_NEXT_WAIT;
}

static enum via_next destroy_the_first(struct via_handler *self, void *argument)
{
    struct relay *relay = argument;
    (void)self;
    assert_ok(via_handler_destroy(relay->first));
    assert_ok(via_sync_set(relay->done, 1));
    return VIA_NEXT_WAIT;
}

/* The first handler waits for a run. The very next run on that runner waits for the first, which is no circle. */
static void wait_that_is_over_is_no_deadlock(struct side *side)
{
    struct via_runner *one = new_runner(side, VIA_FOREVER), *other = new_runner(side, VIA_FOREVER);
    struct relay relay = {.done = new_sync(side)};
    relay.stuck = new_stuck_handler(other, &relay.gate);
    relay.first = new_handler(one, destroy_the_stuck, &relay);
    assert_ok(via_handler_wake(new_handler(other, destroy_the_first, &relay)));
    assert_ok(via_handler_wake(relay.first));
    open_gate_soon(&relay.gate);
    await_value(relay.done, 1);
}

static void *destroy_and_open(void *argument)
{
    struct relay *relay = argument;
    int error = via_handler_destroy(relay->stuck);
    relay->gate.open = true;
    return (void *)(intptr_t)-error;
}

static void second_destroyer_is_refused(struct side *side)
{
    struct relay relay = {0};
    pthread_t thread;
    void *theirs = NULL;
    relay.stuck = new_stuck_handler(new_runner(side, VIA_FOREVER), &relay.gate);
    assert_ok(pthread_create(&thread, NULL, destroy_and_open, &relay));
    void *ours = destroy_and_open(&relay);
    assert_ok(pthread_join(thread, &theirs));
    assert_int_equal((intptr_t)ours + (intptr_t)theirs, EALREADY);
}

struct mayfly {
    struct via_sync *sync;
    atomic_bool is_gone;
};

static enum via_next keep_busy(struct via_handler *self, void *argument)
{
    struct mayfly *mayfly = argument;
    uint64_t before = 0;
    assert_ok(via_sync_add(mayfly->sync, 1, &before));
    assert_ok(via_handler_await(self, mayfly->sync, before + before % 7 / 3, VIA_ALL_BITS));
    assert_false(mayfly->is_gone);
    return before % 2 ? VIA_NEXT_AGAIN : VIA_NEXT_WAIT;
}

static void destroyed_at_any_moment(struct side *side)
{
    struct via_runner *runner = new_runner(side, VIA_FOREVER);
    struct mayfly mayfly = {0};
    for (int i = 0; i < 300; i++) {
        mayfly.sync = new_sync(side);
        mayfly.is_gone = false;
        struct via_handler *handler = new_handler(runner, keep_busy, &mayfly);
        assert_ok(via_handler_wake(handler));
        await_value(mayfly.sync, random_below(&side->random, 6));
        assert_ok(via_handler_destroy(handler));
        mayfly.is_gone = true;
        assert_ok(via_sync_destroy(mayfly.sync));
    }
    assert_ok(via_runner_destroy(runner));
}

static void overdue_handler_is_not_waited_for(struct side *side)
{
    struct gate gate = {0};
    struct via_runner *runner = new_runner(side, MOMENT_MS);
    struct via_sync *runs = new_sync(side);
    struct via_handler *stuck = new_stuck_handler(runner, &gate);
    assert_ok(via_handler_wake(stuck));
    assert_fails(via_handler_destroy(stuck), -EBUSY);
    assert_ptr_equal(next_event(side).handler, stuck);
    assert_fails(via_nic_close(side->nic), -EBUSY);

    assert_works(side, side->qp);
    assert_ok(via_handler_wake(new_handler(new_runner(side, VIA_FOREVER), count_run, runs)));
    await_value(runs, 1);
    gate.open = true;
    settle(runner);
    assert_int_equal(gate.entered, 1);
    assert_ok(via_handler_destroy(stuck));
    assert_soon(!via_runner_destroy(runner));
}

struct spinner {
    struct via_cq *cq;
    atomic_bool stop;
};

static enum via_next poll_for_ever(struct via_handler *self, void *argument)
{
    struct spinner *spinner = argument;
    (void)self;
    while (!spinner->stop)
        assert_no_completion(spinner->cq);
    return VIA_NEXT_FINISH;
}

/* Its polls keep the NIC's own thread asleep. */
static void handler_that_polls_for_ever_is_reported_too(struct side *side)
{
    struct spinner spinner = {.cq = side->cq};
    struct via_runner *runner = new_runner(side, MOMENT_MS);
    struct via_handler *handler = new_handler(runner, poll_for_ever, &spinner);
    assert_ok(via_handler_wake(handler));
    assert_ptr_equal(next_event(side).handler, handler);
    spinner.stop = true;
    assert_soon(!via_handler_destroy(handler));
}

static void process_can_exit_with_a_stuck_handler(struct side *side)
{
    pid_t child = fork_child();
    if (!child) {
        static struct gate gate;
        side_open_nic(side);
        new_stuck_handler(new_runner(side, VIA_FOREVER), &gate);
        exit(0);
    }
    reap(child, 0);
}

const struct test ending_tests[] = {
    TEST(destroy_and_close_wait_for_the_run, ALONE | BARE),
    TEST(handler_that_is_due_never_starts, ALONE),
    TEST(handler_destroys_itself, ALONE),
    TEST(two_handlers_destroy_each_other, ALONE),
    TEST(wait_that_is_over_is_no_deadlock, ALONE),
    TEST(second_destroyer_is_refused, ALONE),
    TEST(destroyed_at_any_moment, ALONE),
    TEST(overdue_handler_is_not_waited_for, ALONE),
    TEST(handler_that_polls_for_ever_is_reported_too, ALONE),
    TEST(process_can_exit_with_a_stuck_handler, ALONE | BARE),
    {0},
};
