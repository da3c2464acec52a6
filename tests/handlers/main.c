#include "topics.h"

struct via_sync *new_sync(struct side *side)
{
    struct via_sync *sync = NULL;
    assert_ok(via_sync_create(side->domain, &sync));
    return sync;
}

uint64_t value_of(struct via_sync *sync)
{
    uint64_t value = 0;
    assert_ok(via_sync_get(sync, &value));
    return value;
}

struct via_runner *new_runner(struct side *side, int limit_ms)
{
    struct via_runner *runner = NULL;
    assert_ok(via_runner_create(side->nic, &(struct via_runner_options){.limit_ms = limit_ms}, &runner));
    return runner;
}

struct via_handler *new_handler(struct via_runner *runner, enum via_next (*function)(struct via_handler *, void *),
                                void *argument)
{
    struct via_handler *handler = NULL;
    assert_ok(via_handler_create(runner, function, argument, &handler));
    return handler;
}

static uint64_t do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

/* Calls and handlers take turns. */
void settle(struct via_runner *runner)
{
    for (int i = 0; i < 5; i++)
        assert_ok(via_runner_call(runner, do_nothing, NULL, PATIENCE_MS, NULL));
}

enum via_next count_run(struct via_handler *self, void *sync)
{
    (void)self;
    assert_ok(via_sync_add(sync, 1, NULL));
    return VIA_NEXT_WAIT;
}

enum via_next wait_at_gate(struct via_handler *self, void *argument)
{
    struct gate *gate = argument;
    (void)self;
    gate->entered++;
    assert_soon(gate->open);
    gate->left++;
    return VIA_NEXT_WAIT;
}

struct via_handler *new_stuck_handler(struct via_runner *runner, struct gate *gate)
{
    struct via_handler *handler = new_handler(runner, wait_at_gate, gate);
    assert_ok(via_handler_wake(handler));
    assert_soon(gate->entered);
    return handler;
}

int main(int argc, char **argv)
{
    static const struct test *const topics[] = {sync_tests, signal_tests, handler_tests, ending_tests, runner_tests};
    return run_suite(topics, COUNT(topics), argc, argv);
}
