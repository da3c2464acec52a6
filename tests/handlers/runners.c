/* A runner's thread, and calls to it. */
#include "topics.h"

#include <sched.h>
#include <signal.h>

static uint64_t call(struct via_runner *runner, uint64_t (*function)(void *), void *argument)
{
    uint64_t result = 0;
    assert_ok(via_runner_call(runner, function, argument, PATIENCE_MS, &result));
    return result;
}

static uint64_t thread_id(void *unused)
{
    (void)unused;
    return (uint64_t)gettid();
}

static enum via_next tell_thread_id(struct via_handler *self, void *sync)
{
    (void)self;
    assert_ok(via_sync_set(sync, thread_id(NULL)));
    return VIA_NEXT_WAIT;
}

static uint64_t call_again(void *runner)
{
    return call(runner, thread_id, NULL);
}

static void call_runs_on_the_handlers_thread(struct side *side)
{
    struct via_runner *runner = new_runner(side, 0), *other = new_runner(side, 0);
    struct via_sync *sync = new_sync(side);
    assert_ok(via_handler_wake(new_handler(runner, tell_thread_id, sync)));
    await_value(sync, 1);
    uint64_t id = value_of(sync);
    assert_int_not_equal(id, thread_id(NULL));
    assert_int_not_equal(id, call(other, thread_id, NULL));
    assert_int_equal(id, call(runner, thread_id, NULL));
    assert_int_equal(id, call(runner, call_again, runner));
    assert_int_equal(id, call(other, call_again, runner));
    assert_fails(via_runner_call(runner, NULL, NULL, 0, NULL), -EINVAL);
}

static uint64_t call_for_ever(void *runner)
{
    return (uint64_t)-via_runner_call(runner, thread_id, NULL, VIA_FOREVER, NULL);
}

static uint64_t be_called_back(void *argument)
{
    struct via_runner **runners = argument;
    return call(runners[1], call_for_ever, runners[0]);
}

static void runners_that_call_each_other_do_not_hang(struct side *side)
{
    struct via_runner *runners[] = {new_runner(side, VIA_FOREVER), new_runner(side, VIA_FOREVER)};
    assert_int_equal(call(runners[0], be_called_back, runners), EDEADLK);
    assert_int_equal(call(runners[1], call_for_ever, runners[0]), 0);
}

static uint64_t call_gate(void *gate)
{
    return wait_at_gate(NULL, gate);
}

static void call_that_times_out_says_whether_it_began(struct side *side)
{
    struct gate begun = {0}, unbegun = {.open = true};
    struct via_runner *runner = new_runner(side, MOMENT_MS);
    assert_soon(via_runner_call(runner, call_gate, &begun, MOMENT_MS, NULL) == -EINPROGRESS);
    assert_fails(via_runner_call(runner, call_gate, &unbegun, MOMENT_MS, NULL), -ETIMEDOUT);
    struct via_event event = next_event(side);
    assert_true(event.kind == VIA_EVENT_HANDLER_OVERDUE && !event.handler);
    assert_fails(via_runner_destroy(runner), -EBUSY);
    begun.open = true;
    settle(runner);
    assert_true(begun.left == 1 && !unbegun.entered);
    assert_ok(via_runner_destroy(runner));
}

static uint64_t read_cores(void *cores)
{
    return (uint64_t)sched_getaffinity(0, sizeof(cpu_set_t), cores);
}

static void it_can_be_pinned(struct side *side)
{
    struct via_runner *runner = NULL;
    struct via_runner_options options = {.pinned = 1, .core = (uint32_t)sched_getcpu()};
    cpu_set_t cores;
    assert_int_equal(read_cores(&cores), 0);
    if (sched_setaffinity(0, sizeof cores, &cores)) { /* a sandbox forbids it, and we must hear of that */
        int error = -errno;
        assert_fails(via_runner_create(side->nic, &options, &runner), error);
        return;
    }
    assert_ok(via_runner_create(side->nic, &options, &runner));
    assert_int_equal(call(runner, read_cores, &cores), 0);
    assert_true(CPU_COUNT(&cores) == 1 && CPU_ISSET(options.core, &cores));
    options.core = UINT32_MAX;
    assert_fails(via_runner_create(side->nic, &options, &runner), -EINVAL);
    assert_contains(via_last_error(), "no core 4294967295");
}

static uint64_t blocks_signals_but_not_faults(void *unused)
{
    sigset_t blocked;
    (void)unused;
    assert_ok(pthread_sigmask(SIG_BLOCK, NULL, &blocked));
    return sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGCHLD) && !sigismember(&blocked, SIGSEGV);
}

static void thread_takes_no_signals_and_ends_with_its_runner(struct side *side)
{
    int threads = count_threads();
    struct via_runner *runner = NULL;
    assert_ok(via_runner_create(side->nic, NULL, &runner));
    assert_true(call(runner, blocks_signals_but_not_faults, NULL));
    assert_int_equal(count_threads(), threads + 1);
    assert_ok(via_runner_destroy(runner));
    assert_soon(count_threads() == threads);
}

static uint64_t own_clock(void *clock)
{
    return (uint64_t)pthread_getcpuclockid(pthread_self(), clock);
}

static bool stands_still(clockid_t clock)
{
    struct timespec before, after;
    assert_ok(clock_gettime(clock, &before));
    usleep(5 * MOMENT_MS * 1000);
    assert_ok(clock_gettime(clock, &after));
    return before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec;
}

static void idle_runner_uses_no_processor_time(struct side *side)
{
    struct via_runner *runner = new_runner(side, 0);
    clockid_t clock = 0;
    assert_ok(via_handler_attach(new_handler(runner, count_run, new_sync(side)), side->cq));
    assert_int_equal(call(runner, own_clock, &clock), 0);
    assert_soon(stands_still(clock));
}

/* Before a leak checker misses what the other threads held. */
static void exit_at_once(void)
{
    _exit(0);
}

static enum via_next fork_and_return(struct via_handler *self, void *sync)
{
    pid_t child = fork_child();
    if (!child) {
        assert_fails(via_handler_wake(self), -ENODEV);
        assert_ok(atexit(exit_at_once));
        return VIA_NEXT_AGAIN;
    }
    reap(child, 0);
    return count_run(self, sync);
}

static void child_has_no_runners(struct side *side)
{
    struct via_runner *runner = new_runner(side, VIA_FOREVER);
    struct via_sync *sync = new_sync(side);
    struct gate gate = {0};
    struct via_handler *handler = new_stuck_handler(runner, &gate);
    pid_t child = fork_child();
    if (!child) {
        assert_fails(via_handler_destroy(handler), -ENODEV);
        assert_fails(via_runner_call(runner, thread_id, NULL, VIA_FOREVER, NULL), -ENODEV);
        assert_fails(via_runner_destroy(runner), -ENODEV);
        assert_fails(via_sync_wait(sync, 1, 1, VIA_FOREVER), -ENODEV);
        assert_fails(via_nic_close(side->nic), -ENODEV);
        _exit(0);
    }
    reap(child, 0);
    gate.open = true;

    handler = new_handler(runner, fork_and_return, sync);
    assert_ok(via_handler_wake(handler));
    await_value(sync, 1);
    assert_ok(via_handler_destroy(handler));
}

const struct test runner_tests[] = {
    TEST(call_runs_on_the_handlers_thread, ALONE),
    TEST(runners_that_call_each_other_do_not_hang, ALONE),
    TEST(call_that_times_out_says_whether_it_began, ALONE),
    TEST(it_can_be_pinned, ALONE),
    TEST(thread_takes_no_signals_and_ends_with_its_runner, ALONE),
    TEST(idle_runner_uses_no_processor_time, ALONE),
    TEST(child_has_no_runners, ALONE | NOT_UNDER_TSAN),
    {0},
};
