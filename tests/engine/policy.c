/* The progress policy on modelled hosts, with a clock that only the test moves, and no thread. */
#include "engine/policy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define US(count) ((count) * (uint64_t)NS_PER_US)
#define MS(count) ((count) * (uint64_t)NS_PER_MS)

struct host {
    unsigned cores;       /* that the thread may use */
    uint64_t run_ns;      /* a spinning thread loses its core after this long; 0 for never */
    uint64_t off_core_ns; /* and for this long */
};

struct world {
    struct policy policy;
    uint64_t now_ns, cpu_ns;
    bool network_is_warm;
    unsigned alarms_set;
};

static struct world on_cores(unsigned cores)
{
    return (struct world){.policy.cores = cores, .now_ns = MS(1000)};
}

static enum policy_action see(struct world *world, struct observation seen)
{
    uint64_t alarm_ns = world->policy.alarm_ns;

    seen.now_ns = world->now_ns;
    seen.cpu_ns = world->cpu_ns;
    seen.may_ignore_network = world->network_is_warm;
    world->policy = policy_next(world->policy, &seen);
    world->alarms_set += world->policy.alarm_ns != alarm_ns;
    return world->policy.action;
}
#define SEE(world, ...) see(world, (struct observation){.event = __VA_ARGS__})

/* A peer writes for a second, and the program never calls. Returns the percentage of that time in which peers are told
 * that the thread polls, and with `stalled` the percentage in which they are told so although it has no core. */
static unsigned serve_for_a_second(struct host host, unsigned *stalled)
{
    struct world world = on_cores(host.cores);
    uint64_t spun_ns = 0, stalled_ns = 0, running_ns = 0;

    for (uint64_t end_ns = world.now_ns + MS(1000); world.now_ns < end_ns;) {
        SEE(&world, POLICY_THREAD_WAKES, .is_rung = world.policy.mode != LINK_THREAD_POLLS, .worked = true);
        world.now_ns += US(250);
        if (world.policy.mode != LINK_THREAD_POLLS) {
            assert_int_equal(world.policy.mode, LINK_NO_CORE);
            running_ns = 0;
            continue;
        }
        world.cpu_ns += US(250);
        spun_ns += US(250);
        SEE(&world, POLICY_THREAD_PASSES, .worked = true);
        if (host.run_ns && (running_ns += US(250)) >= host.run_ns) {
            running_ns = 0;
            world.now_ns += host.off_core_ns;
            stalled_ns += host.off_core_ns;
        }
    }
    *stalled = (unsigned)(stalled_ns / MS(10));
    return (unsigned)((spun_ns + stalled_ns) / MS(10));
}

static void the_thread_never_spins_on_one_core(void **state)
{
    unsigned stalled;

    (void)state;
    assert_int_equal(serve_for_a_second((struct host){.cores = 1}, &stalled), 0);
}

static void it_spins_on_a_free_core_of_two_or_sixty_four(void **state)
{
    unsigned stalled;

    (void)state;
    assert_int_equal(serve_for_a_second((struct host){.cores = 2}, &stalled), 100);
    assert_int_equal(serve_for_a_second((struct host){.cores = 64}, &stalled), 100);
}

static void it_backs_off_when_both_cores_are_busy(void **state)
{
    unsigned stalled;

    (void)state;
    assert_in_range(serve_for_a_second((struct host){2, MS(1), MS(3)}, &stalled), 1, 10);
    assert_in_range(stalled, 1, 5);
}

/* The host has far more runnable threads than the container has cores, and they seldom touch those. */
static void it_spins_in_a_container_with_four_cores_of_a_busy_host(void **state)
{
    unsigned stalled;

    (void)state;
    assert_in_range(serve_for_a_second((struct host){4, MS(50), MS(1)}, &stalled), 95, 100);
}

static void it_backs_off_in_a_container_whose_four_cores_are_shared(void **state)
{
    unsigned stalled;

    (void)state;
    serve_for_a_second((struct host){4, MS(3), MS(12)}, &stalled);
    assert_in_range(stalled, 1, 20);
}

/* The program polls on core 0, and is not seen again. Then a peer rings. */
static enum link_poll_mode mode_when_rung(unsigned cores, int core, uint64_t after_ns, bool program_sleeps)
{
    struct world world = on_cores(cores);

    SEE(&world, POLICY_PROGRAM_POLLS, .core = 0);
    if (program_sleeps)
        SEE(&world, POLICY_PROGRAM_SLEEPS);
    world.now_ns += after_ns;
    SEE(&world, POLICY_THREAD_WAKES, .core = core, .is_rung = true, .worked = true);
    return world.policy.mode;
}

static void it_leaves_the_core_to_a_program_that_may_be_waiting_for_it(void **state)
{
    (void)state;
    assert_int_equal(mode_when_rung(2, 0, MS(1), false), LINK_NO_CORE);
    assert_int_equal(mode_when_rung(2, 1, MS(1), false), LINK_NO_CORE);
    assert_int_equal(mode_when_rung(64, 0, MS(1), false), LINK_NO_CORE);
    assert_int_equal(mode_when_rung(64, 1, MS(1), false), LINK_THREAD_POLLS);
    assert_int_equal(mode_when_rung(2, 0, MS(1), true), LINK_THREAD_POLLS);
    assert_int_equal(mode_when_rung(2, 0, MS(20), false), LINK_THREAD_POLLS);
}

static void an_idle_thread_stops_spinning_and_sets_no_alarm(void **state)
{
    struct world world = on_cores(64);

    (void)state;
    SEE(&world, POLICY_THREAD_WAKES, .is_rung = true, .worked = true);
    world.now_ns += US(199);
    SEE(&world, POLICY_THREAD_PASSES);
    assert_int_equal(world.policy.mode, LINK_THREAD_POLLS);
    world.now_ns += US(1);
    SEE(&world, POLICY_THREAD_PASSES);
    assert_int_equal(world.policy.mode, LINK_ASLEEP);
    assert_int_equal(SEE(&world, POLICY_THREAD_RESTS, .due_ns = LINK_NEVER), POLICY_STOP);
    assert_int_equal(world.policy.alarm_ns, 0);
    assert_false(world.policy.is_armed);
}

static void it_yields_for_a_while_to_a_program_that_it_woke(void **state)
{
    struct world world = on_cores(2);

    (void)state;
    SEE(&world, POLICY_THREAD_WAKES, .is_rung = true);
    assert_int_equal(SEE(&world, POLICY_THREAD_PASSES, .worked = true), POLICY_GO_ON);
    assert_int_equal(SEE(&world, POLICY_THREAD_PASSES, .worked = true, .has_woken = true), POLICY_YIELD);
    world.now_ns += MS(2);
    assert_int_equal(SEE(&world, POLICY_THREAD_PASSES, .worked = true), POLICY_GO_ON);
}

static void poll_for(struct world *world, uint64_t ns, bool shares_core)
{
    SEE(world, POLICY_ACTIVITY);
    for (uint64_t end_ns = world->now_ns + ns; world->now_ns < end_ns; world->now_ns += US(100)) {
        SEE(world, POLICY_PROGRAM_POLLS, .shares_core = shares_core);
        assert_true(world->policy.alarm_ns > world->now_ns + US(100));
    }
}

static void a_polling_program_is_left_alone_until_it_stops(void **state)
{
    static const unsigned cores[] = {1, 2, 4, 64};

    (void)state;
    for (size_t i = 0; i < sizeof cores / sizeof *cores; i++) {
        struct world world = on_cores(cores[i]);

        poll_for(&world, MS(100), false);
        assert_in_range(world.alarms_set, 100, 150);
        assert_int_equal(SEE(&world, POLICY_THREAD_WAKES, .is_rung = true), POLICY_STOP);
        assert_int_equal(world.policy.mode, LINK_PROGRAM_POLLS);

        assert_true(world.policy.alarm_ns <= world.now_ns + MS(1));
        world.now_ns += MS(1);
        assert_int_equal(SEE(&world, POLICY_THREAD_WAKES), POLICY_GO_ON);
        assert_int_equal(world.policy.mode, LINK_ASLEEP);
    }
}

static void programs_that_share_one_core_get_longer_until_they_sleep(void **state)
{
    struct world world = on_cores(1);

    (void)state;
    poll_for(&world, MS(100), true);
    assert_in_range(world.alarms_set, 25, 40);
    assert_int_equal(SEE(&world, POLICY_PROGRAM_POLLS, .shares_core = true, .is_idle = true), POLICY_YIELD);
    SEE(&world, POLICY_PROGRAM_SLEEPS);
    assert_int_equal(world.policy.mode, LINK_ASLEEP);
    assert_int_equal(world.policy.alarm_ns, world.now_ns + MS(1));
}

static void the_network_is_ignored_only_while_the_program_takes_it(void **state)
{
    struct world world = on_cores(2);

    (void)state;
    world.network_is_warm = true;
    SEE(&world, POLICY_ACTIVITY);
    assert_int_equal(SEE(&world, POLICY_PROGRAM_POLLS), POLICY_WAKE_THREAD);
    SEE(&world, POLICY_THREAD_RESTS, .due_ns = LINK_NEVER);
    assert_true(world.policy.ignores_network);
    assert_int_equal(SEE(&world, POLICY_PROGRAM_SLEEPS), POLICY_WAKE_THREAD);
    SEE(&world, POLICY_THREAD_RESTS, .due_ns = LINK_NEVER);
    assert_false(world.policy.ignores_network);

    /* This one stops without notice, and datagrams lie waiting. */
    SEE(&world, POLICY_PROGRAM_POLLS);
    SEE(&world, POLICY_THREAD_RESTS, .due_ns = LINK_NEVER);
    world.now_ns += MS(1);
    SEE(&world, POLICY_THREAD_WAKES, .worked = true);
    SEE(&world, POLICY_PROGRAM_POLLS);
    SEE(&world, POLICY_THREAD_RESTS, .due_ns = LINK_NEVER);
    assert_false(world.policy.ignores_network);
}

/* One iteration of an event loop that sleeps for a while, with the thread's part if its alarm rings meanwhile. */
static void sleep_in_loop(struct world *world, uint64_t ns)
{
    assert_int_equal(SEE(world, POLICY_LOOP_SLEEPS), POLICY_GO_ON);
    assert_int_equal(policy_told_mode(&world->policy), LINK_ASLEEP);

    uint64_t end_ns = world->now_ns + ns;
    while (world->policy.alarm_ns && world->policy.alarm_ns <= end_ns) {
        world->now_ns = world->policy.alarm_ns;
        SEE(world, POLICY_THREAD_WAKES);
        SEE(world, POLICY_THREAD_RESTS, .due_ns = LINK_NEVER);
    }
    world->now_ns = end_ns;
}

static void a_sleeping_loop_alone_is_woken_until_it_has_slept_for_long(void **state)
{
    struct world world = on_cores(2);

    (void)state;
    world.network_is_warm = true;
    SEE(&world, POLICY_LOOP_RUNS);
    SEE(&world, POLICY_THREAD_RESTS, .due_ns = LINK_NEVER);
    for (uint64_t ns = US(10); ns < MS(100); ns *= 2) {
        sleep_in_loop(&world, ns);
        assert_true(world.policy.ignores_network && world.policy.ignores_doorbell);
        assert_int_equal(SEE(&world, POLICY_LOOP_RUNS), POLICY_GO_ON);
        assert_int_equal(policy_told_mode(&world.policy), LINK_PROGRAM_LOOPS);
        assert_in_range(world.policy.alarm_ns, world.now_ns, world.now_ns + MS(1));
    }
    sleep_in_loop(&world, MS(101));
    assert_false(world.policy.ignores_network || world.policy.ignores_doorbell);
    assert_int_equal(world.policy.alarm_ns, 0);
}

/* Whether a loop stays in charge, if the thread has to stand in for it once in so many iterations. */
static bool stays_in_charge(uint32_t iterations_between)
{
    struct world world = on_cores(2);

    for (uint32_t round = 1; round <= 3; round++) {
        SEE(&world, POLICY_LOOP_RUNS);
        world.now_ns += MS(1);
        SEE(&world, POLICY_THREAD_WAKES, .worked = true, .loop_iterations = round * iterations_between);
        SEE(&world, POLICY_THREAD_RESTS, .due_ns = LINK_NEVER);
        assert_false(world.policy.ignores_doorbell);
    }
    SEE(&world, POLICY_LOOP_RUNS);
    return world.policy.loops;
}

static void a_loop_that_is_always_late_is_not_relied_on(void **state)
{
    (void)state;
    assert_true(stays_in_charge(100));
    assert_false(stays_in_charge(1));
}

/* What makes delivery certain: whatever has happened before, work that is begun has an alarm, or a thread awake. */
static void no_history_leaves_work_without_an_alarm(void **state)
{
    unsigned short seed[3] = {1};

    (void)state;
    for (int run = 0; run < 1000; run++) {
        struct world world = on_cores(1U << nrand48(seed) % 7);

        for (int step = 0; step < 200; step++) {
            long bits = nrand48(seed);
            uint64_t due_ns = bits & 1 ? LINK_NEVER : world.now_ns + US((uint64_t)bits % 20000);

            world.now_ns += US((uint64_t)nrand48(seed) % 400);
            world.network_is_warm = bits & 2;
            if (bits & 4 || (world.policy.alarm_ns && world.policy.alarm_ns <= world.now_ns)) {
                SEE(&world, POLICY_THREAD_WAKES, .is_rung = bits & 8, .worked = bits & 16);
                world.now_ns += US(200);
                SEE(&world, POLICY_THREAD_PASSES);
                if (SEE(&world, POLICY_THREAD_RESTS, .due_ns = greatest(due_ns, world.now_ns + 1)) == POLICY_STOP &&
                    due_ns != LINK_NEVER)
                    assert_in_range(world.policy.alarm_ns, world.now_ns + 1, greatest(due_ns, world.now_ns + MS(8)));
            }
            if (world.policy.ignores_network || world.policy.ignores_doorbell)
                assert_in_range(world.policy.alarm_ns, 1, world.now_ns + MS(100));
            SEE(&world, POLICY_PROGRAM_POLLS + (unsigned)(bits >> 8) % 5, .shares_core = bits & 32);
            if (!world.policy.is_armed)
                SEE(&world, POLICY_ACTIVITY);
            assert_in_range(world.policy.alarm_ns, 1, world.now_ns + MS(8));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_thread_never_spins_on_one_core),
        cmocka_unit_test(it_spins_on_a_free_core_of_two_or_sixty_four),
        cmocka_unit_test(it_backs_off_when_both_cores_are_busy),
        cmocka_unit_test(it_spins_in_a_container_with_four_cores_of_a_busy_host),
        cmocka_unit_test(it_backs_off_in_a_container_whose_four_cores_are_shared),
        cmocka_unit_test(it_leaves_the_core_to_a_program_that_may_be_waiting_for_it),
        cmocka_unit_test(an_idle_thread_stops_spinning_and_sets_no_alarm),
        cmocka_unit_test(it_yields_for_a_while_to_a_program_that_it_woke),
        cmocka_unit_test(a_polling_program_is_left_alone_until_it_stops),
        cmocka_unit_test(programs_that_share_one_core_get_longer_until_they_sleep),
        cmocka_unit_test(the_network_is_ignored_only_while_the_program_takes_it),
        cmocka_unit_test(a_sleeping_loop_alone_is_woken_until_it_has_slept_for_long),
        cmocka_unit_test(a_loop_that_is_always_late_is_not_relied_on),
        cmocka_unit_test(no_history_leaves_work_without_an_alarm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
