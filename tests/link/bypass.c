/* Whether a stream passes the cache by, with a clock that only the test moves. */
#include "base/bypass.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { PERIODS = 2000, PACKET_BYTES = 32 << 10 };

static struct bypass bypass;
static uint64_t now_ns;

static int start_afresh(void **state)
{
    (void)state;
    bypass = (struct bypass){0};
    return 0;
}

/* Given how long a period takes in each way, returns the percentage of periods that passed the cache by. */
static int stream(uint64_t cached_us, uint64_t uncached_us, int periods)
{
    int uncached = 0;

    for (int period = 0; period < periods; period++) {
        while (!bypass_count(&bypass, PACKET_BYTES))
            continue;
        uncached += bypass.is_on;
        now_ns += 1000 * (bypass.is_on ? uncached_us : cached_us);
        bypass_decide(&bypass, now_ns);
    }
    return uncached * 100 / periods;
}

static void the_faster_way_wins_and_follows_a_change(void **state)
{
    (void)state;
    for (int change = 0; change < 3; change++) {
        assert_in_range(stream(300, 110, PERIODS), 90, 100);
        assert_in_range(stream(70, 110, PERIODS), 0, 10);
    }
}

static void trials_are_rare(void **state)
{
    (void)state;
    assert_in_range(stream(40, 120, PERIODS), 0, 1);
}

static void a_tie_goes_to_the_cache(void **state)
{
    (void)state;
    assert_in_range(stream(300, 110, PERIODS), 90, 100);
    assert_in_range(stream(500, 480, PERIODS), 0, 10);
}

static void a_trickle_uses_the_cache(void **state)
{
    (void)state;
    assert_in_range(stream(300, 110, PERIODS), 90, 100);
    stream(30000, 10000, 5);
    assert_int_equal(stream(30000, 10000, 100), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_faster_way_wins_and_follows_a_change, start_afresh),
        cmocka_unit_test_setup(trials_are_rare, start_afresh),
        cmocka_unit_test_setup(a_tie_goes_to_the_cache, start_afresh),
        cmocka_unit_test_setup(a_trickle_uses_the_cache, start_afresh),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
