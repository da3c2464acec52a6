/* The playout clock, on a time that the test makes up, and then in a receiver. */
#include "stream/playout.h"
#include "fixture.h"

#define MS INT64_C(1000000)
#define DELAY (100 * MS)
#define PERIOD (40 * MS)
#define SKEW (30 * MS) /* by which a picture arrives after its sound */
#define START (1000 * MS)

/* The sound has the first slot, or the picture has. */
struct show {
    struct playout playout;
    uint8_t sound;
    uint64_t timestamp_ns, now_ns;
};

/* Returns how long it is held. */
static int64_t schedule(struct show *show, uint8_t slot, uint64_t timestamp_ns, uint64_t now_ns)
{
    int64_t held_ns = (int64_t)(playout_schedule(&show->playout, slot, timestamp_ns, now_ns, DELAY) - now_ns);

    assert_in_range(held_ns, 0, 2 * DELAY);
    return held_ns;
}

/* Plays pairs that arrive `step_ns` apart, and returns how long after its sound the last picture is due. */
static int64_t play(struct show *show, int pairs, int64_t step_ns)
{
    int64_t apart_ns = 0;

    for (int i = 0; i < pairs; i++, show->timestamp_ns += PERIOD, show->now_ns += (uint64_t)step_ns) {
        apart_ns = SKEW - schedule(show, show->sound, show->timestamp_ns, show->now_ns);
        apart_ns += schedule(show, !show->sound, show->timestamp_ns, show->now_ns + SKEW);
    }
    return apart_ns;
}

static void equal_timestamps_are_due_together(void **state)
{
    (void)state;
    for (uint8_t sound = 0; sound < 2; sound++) {
        struct show show = {.sound = sound, .now_ns = START};

        for (int i = 0; i < 100; i++)
            assert_int_equal(play(&show, 1, PERIOD + (i % 2 ? -9 : 9) * MS), 0);
        assert_int_equal(schedule(&show, sound, show.timestamp_ns, show.now_ns), DELAY);
    }
}

/* The clock slips by 1 ms for each pair, and that is all that may part them. */
static void drift_does_not_part_streams(void **state)
{
    (void)state;
    for (uint8_t round = 0; round < 4; round++) {
        struct show show = {.sound = round % 2, .now_ns = START};

        for (int i = 0; i < 1000; i++)
            assert_in_range(play(&show, 1, PERIOD + (round < 2 ? MS : -MS)), 0, MS);
    }
}

static void streams_come_together_after_a_jump_or_a_stall(void **state)
{
    static const int64_t jumps[] = {150 * MS, -150 * MS, 250 * MS, 5000 * MS, -5000 * MS, INT64_MIN};

    (void)state;
    for (uint8_t sound = 0; sound < 2; sound++) {
        struct show show = {.sound = sound, .timestamp_ns = START, .now_ns = START};

        for (size_t i = 0; i < sizeof jumps / sizeof *jumps; i++) {
            assert_int_equal(play(&show, 4, PERIOD), 0);
            show.timestamp_ns += (uint64_t)jumps[i];
        }
        assert_int_equal(play(&show, 4, PERIOD), 0);
        /* What a stall has held up then comes in a burst, one stream after the other. */
        show.now_ns += 50 * PERIOD;
        for (uint8_t slot = 0; slot < 2; slot++)
            for (uint64_t i = 0; i < 50; i++)
                schedule(&show, slot, show.timestamp_ns + i * PERIOD, show.now_ns);
        show.timestamp_ns += 50 * PERIOD;
        assert_int_equal(play(&show, 4, PERIOD), 0);
    }
}

static void unrelated_clocks_are_each_smoothed(void **state)
{
    struct show show = {0};
    uint64_t seed = 1;

    (void)state;
    for (uint64_t i = 0; i < 100; i++) {
        int64_t jitter_ns = i ? draw(&seed, PERIOD) : 0;
        uint64_t now_ns = START + i * PERIOD + (uint64_t)jitter_ns;

        assert_int_equal(schedule(&show, 0, 0, now_ns), DELAY);
        assert_int_equal(schedule(&show, 1, 7000 * MS + i * PERIOD, now_ns), DELAY - jitter_ns);
        assert_int_equal(schedule(&show, 2, (UINT64_C(1) << 60) + i * PERIOD, now_ns), DELAY - jitter_ns);
    }
}

/* Each frame is submitted after the one that it has to precede. */
static void a_receiver_orders_streams_by_their_timestamps(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.delay_ms = 500}, 0);
    uint64_t start_ns = now_ns();

    for (uint16_t stream = 0; stream < 3; stream++) {
        struct via_frame frame = {.stream = stream, .timestamp_ns = (uint64_t)(START - stream * MS)};

        assert_int_equal(via_sender_submit(pair->sender, &frame), 0);
        await_count(&pair->sent.callbacks, stream + 1U);
    }

    struct via_stream_statistics statistics = {0};
    while (statistics.total.frames < 3 && !usleep(100))
        assert_int_equal(via_receiver_statistics(pair->receiver, &statistics), 0);

    /* On a machine so busy that a frame came too late, it can only be next. */
    bool were_in_time = now_ns() - start_ns < 490 * MS;
    for (uint16_t stream = 3; stream--;)
        assert_true(next_frame(pair->receiver)->stream == stream || !were_in_time);
}

int test_playout(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_timestamps_are_due_together),
        cmocka_unit_test(drift_does_not_part_streams),
        cmocka_unit_test(streams_come_together_after_a_jump_or_a_stall),
        cmocka_unit_test(unrelated_clocks_are_each_smoothed),
        PAIR_TEST(a_receiver_orders_streams_by_their_timestamps),
    };

    return cmocka_run_group_tests_name("playout", tests, NULL, NULL);
}
