/* Congestion control: how much of a bottleneck is used, and how fairly. Time is simulated, so the figures are exact. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "stream.h"

#define GBIT UINT64_C(1000000000)

enum { SENDERS_MAX = 64, MESSAGE_BYTES = 64 << 10 };

/* Senders write to one receiver, which is behind the bottleneck. */
struct path {
    unsigned senders;
    uint64_t round_trip_ns;
    struct bottleneck bottleneck;
    uint32_t buffer_bytes; /* the receiver's socket's, if not the default */
    double loss;
    uint64_t stagger_ns, warm_up_ns, measure_ns;
};

struct outcome {
    double used;     /* payload, as a part of the bottleneck's rate */
    double smallest; /* share, as a part of the mean */
    double fairness; /* Jain's index: 1 if all are equal */
    double resent;
    uint64_t overflows;
};

static struct outcome judge(const struct path *path, const double *bytes)
{
    double sum = 0;
    double squares = 0;
    double smallest = bytes[0];

    for (unsigned i = 0; i < path->senders; i++) {
        sum += bytes[i];
        squares += bytes[i] * bytes[i];
        smallest = bytes[i] < smallest ? bytes[i] : smallest;
    }
    return (struct outcome){
        .used = sum * 8 * SECOND / (double)path->measure_ns / (double)path->bottleneck.bits_per_second,
        .smallest = smallest * path->senders / sum,
        .fairness = sum * sum / (path->senders * squares),
    };
}

static struct outcome run(struct path path)
{
    struct world *world = world_create(1, path.senders + 1);
    struct node *receiver = &world->nodes[path.senders];
    struct stream *streams[SENDERS_MAX];
    double bytes[SENDERS_MAX] = {0};
    double sent = 0;
    double resent = 0;

    world->sloth_ns = 10 * US;
    world->network.latency_ns = path.round_trip_ns / 2;
    world->network.faults.loss = path.loss;
    receiver->host->bottleneck = path.bottleneck;
    if (path.buffer_bytes)
        receiver->host->carrier.buffer_bytes = path.buffer_bytes;
    for (unsigned i = 0; i <= path.senders; i++) {
        world->nodes[i].config.unprotected = true; /* only to be quick */
        node_open(&world->nodes[i]);
    }
    for (unsigned i = 0; i < path.senders; i++) {
        struct stream_options options = {.depth = 4096, .length = MESSAGE_BYTES, .bulk = true};
        streams[i] = stream_open(&world->nodes[i], receiver, &options);
        stream_allow(streams[i], UINT32_MAX);
        world_run(world, path.stagger_ns, NULL, NULL);
    }
    world_run(world, path.warm_up_ns, NULL, NULL);
    for (int sign = -1; sign <= 1; sign += 2) {
        for (unsigned i = 0; i < path.senders; i++) {
            struct via_path_info info = node_peer(&world->nodes[i]).path;
            bytes[i] += sign * (double)streams[i]->succeeded * MESSAGE_BYTES;
            sent += sign * (double)info.datagrams_sent;
            resent += sign * (double)info.resends;
        }
        world_run(world, sign < 0 ? path.measure_ns : 0, NULL, NULL);
    }

    struct outcome outcome = judge(&path, bytes);
    outcome.resent = resent / sent;
    outcome.overflows = receiver->host->overflows;
    print_message("%.1f%% used, %.2f%% resent; the smallest share is %.0f%% of the mean, and Jain's index %.3f\n",
                  100 * outcome.used, 100 * outcome.resent, 100 * outcome.smallest, outcome.fairness);
    for (unsigned i = 0; i < path.senders; i++) {
        assert_false(stream_has_failed(streams[i]));
        stream_close(streams[i]);
    }
    world_destroy(world);
    return outcome;
}

static const struct path gigabit = {.senders = 1,
                                    .round_trip_ns = 100 * US,
                                    .bottleneck = {.bits_per_second = GBIT, .queue_bytes = 625000},
                                    .warm_up_ns = 100 * MS,
                                    .measure_ns = 500 * MS};

static const struct path incast = {.senders = SENDERS_MAX,
                                   .round_trip_ns = 50 * US,
                                   .bottleneck = {.bits_per_second = 10 * GBIT, .queue_bytes = 1 << 20},
                                   .warm_up_ns = 50 * MS,
                                   .measure_ns = 300 * MS};

static const struct path long_and_fat = {.senders = 1,
                                         .round_trip_ns = 50 * MS,
                                         .bottleneck = {.bits_per_second = 10 * GBIT, .queue_bytes = 16 << 20},
                                         .warm_up_ns = 2 * SECOND,
                                         .measure_ns = 2 * SECOND};

static void assert_fair(struct outcome outcome)
{
    assert_true(outcome.used > 0.8);
    assert_true(outcome.fairness > 0.9 && outcome.smallest > 0.5);
}

static void one_sender_fills_a_gigabit_without_loss(void **state)
{
    struct outcome outcome = run(gigabit);

    (void)state;
    assert_true(outcome.used > 0.9 && outcome.resent < 0.001);
}

static void light_random_loss_costs_little(void **state)
{
    struct path path = gigabit;

    (void)state;
    path.round_trip_ns = 2 * MS;
    path.loss = 0.01;
    assert_true(run(path).used > 0.8);
}

static void a_shallow_queue_is_not_flooded(void **state)
{
    struct path path = gigabit;

    (void)state;
    path.bottleneck.queue_bytes = 20000;
    struct outcome outcome = run(path);
    assert_true(outcome.used > 0.8 && outcome.resent < 0.1);
}

static void marks_keep_a_queue_from_overflowing(void **state)
{
    struct path path = gigabit;

    (void)state;
    path.senders = 4;
    path.bottleneck.queue_bytes = 150000;
    assert_true(run(path).resent > 0);
    path.bottleneck.marking_bytes = 40000;
    struct outcome outcome = run(path);
    assert_fair(outcome);
    assert_true(outcome.resent == 0);
}

static void incast_is_shared_fairly(void **state)
{
    (void)state;
    assert_fair(run(incast));
}

static void credits_keep_incast_within_a_small_socket_buffer(void **state)
{
    struct path path = incast;

    (void)state;
    path.buffer_bytes = 2 * 212992;
    struct outcome outcome = run(path);
    assert_fair(outcome);
    assert_true(outcome.resent == 0 && outcome.overflows == 0);
}

static void one_sender_fills_a_long_fat_path(void **state)
{
    (void)state;
    assert_true(run(long_and_fat).used > 0.8);
}

static void latecomers_get_their_share_of_a_long_fat_path(void **state)
{
    struct path path = long_and_fat;

    (void)state;
    path.senders = 4;
    path.stagger_ns = SECOND;
    path.warm_up_ns = 6 * SECOND;
    assert_fair(run(path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_sender_fills_a_gigabit_without_loss),
        cmocka_unit_test(light_random_loss_costs_little),
        cmocka_unit_test(a_shallow_queue_is_not_flooded),
        cmocka_unit_test(marks_keep_a_queue_from_overflowing),
        cmocka_unit_test(incast_is_shared_fairly),
        cmocka_unit_test(credits_keep_incast_within_a_small_socket_buffer),
        cmocka_unit_test(one_sender_fills_a_long_fat_path),
        cmocka_unit_test(latecomers_get_their_share_of_a_long_fat_path),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
