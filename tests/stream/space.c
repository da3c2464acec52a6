#include "stream/space.h"
#include "fixture.h"

enum { UNITS = 48 };

static bool all_are(const bool *is_free, struct span span, bool wanted)
{
    for (uint64_t i = span.start; i < span.end; i++)
        if (is_free[i] != wanted)
            return false;
    return span.start < span.end;
}

static void space_agrees_with_a_bitmap(void **state)
{
    struct space space;
    bool is_free[2 * UNITS] = {false};
    uint64_t seed = 1;

    (void)state;
    assert_true(space_open(&space, UNITS + 5));
    for (int step = 0; step < 20000; step++) {
        uint64_t start = draw(&seed, UNITS), length = draw(&seed, 6), lowest = UINT64_MAX, highest = UINT64_MAX;
        struct span span = {start, start + length}, found;
        bool giving = draw(&seed, 2), allowed = all_are(is_free, span, !giving);

        assert_int_equal((giving ? space_give : space_take)(&space, span), allowed);
        if (allowed)
            memset(is_free + start, giving, length);
        length++;
        for (uint64_t i = 0; i + length < sizeof is_free; i++) {
            if (!all_are(is_free, (struct span){i, i + length}, true))
                continue;
            lowest = i < lowest && i + length <= start ? i : lowest;
            highest = i + length <= 2 * start ? i : highest;
        }
        assert_int_equal(space_find_low(&space, length, start, &found) ? found.start : UINT64_MAX, lowest);
        assert_int_equal(space_find_high(&space, length, 2 * start, &found) ? found.start : UINT64_MAX, highest);
    }
    space_close(&space);
}

int test_space(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(space_agrees_with_a_bitmap)};

    return cmocka_run_group_tests_name("space", tests, NULL, NULL);
}
