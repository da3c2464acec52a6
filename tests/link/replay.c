#include "link/net/replay.h"

#include "unit.h"

/* Against a twin that remembers every number. */
static void accepts_each_recent_number_once(void **state)
{
    (void)state;
    enum { NUMBERS = 1 << 22 };
    static bool seen[NUMBERS];
    static const uint64_t reaches[] = {3, 70, REPLAY_WINDOW + 70, 3 * REPLAY_WINDOW};
    struct replay replay = {0};
    uint64_t seed = 1, highest = 0;
    while (highest < NUMBERS - 3 * REPLAY_WINDOW) {
        uint64_t distance = next_random(&seed) % reaches[next_random(&seed) % COUNT(reaches)];
        bool ahead = distance > highest || next_random(&seed) % 200 == 0;
        uint64_t number = ahead ? highest + distance : highest - distance;
        bool fresh = !seen[number] && (ahead || distance < REPLAY_WINDOW);
        assert_int_equal(replay_is_fresh(&replay, number), fresh);
        if (!fresh)
            continue;
        replay_accept(&replay, number);
        seen[number] = true;
        highest = number > highest ? number : highest;
    }

    replay_accept(&replay, UINT64_MAX);
    assert_false(replay_is_fresh(&replay, UINT64_MAX));
    assert_true(replay_is_fresh(&replay, UINT64_MAX - REPLAY_WINDOW + 1));
    assert_false(replay_is_fresh(&replay, UINT64_MAX - REPLAY_WINDOW));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(accepts_each_recent_number_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
