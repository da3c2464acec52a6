/* A sender waits for a connection and for room, by a call and by a descriptor. */
#include <poll.h>

#include "fixture.h"

static void expect_room(struct via_sender *sender, uint16_t stream, uint32_t destinations, bool has_room)
{
    struct pollfd ready = {.fd = via_sender_fd(sender, stream, destinations), .events = POLLIN};

    assert_true(ready.fd >= 0);
    assert_int_equal(poll(&ready, 1, has_room ? PATIENCE_MS : 0), has_room);
    assert_int_equal(via_sender_wait(sender, stream, destinations, has_room ? 0 : 1), has_room ? 0 : -ETIMEDOUT);
}

static void the_descriptor_follows_the_connection_and_the_queue(void **state)
{
    struct pair *pair = *state;

    pair->receiver = open_receiver((struct via_receiver_options){.depth = 1}, NULL);
    pair->sender = open_sender((struct via_sender_options){.depth = 1}, NULL, &pair->sent);
    expect_room(pair->sender, 0, 0, false);

    struct via_destination to = destination_at(via_receiver_port(pair->receiver));
    struct pollfd ready = {.fd = via_sender_fd(pair->sender, 0, 0), .events = POLLIN};
    assert_int_equal(via_sender_add(pair->sender, &to), 0);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(poll(&ready, 1, PATIENCE_MS), 1);
        assert_int_equal(submit(pair->sender, 0, i, 1), 0);
    }
    assert_int_equal(poll(&ready, 1, 0), 0);
    expect_room(pair->sender, 0, 0, false);
    expect_room(pair->sender, 1, 0, true);
    release(pair->receiver, next_frame(pair->receiver));
    assert_int_equal(poll(&ready, 1, PATIENCE_MS), 1);
    close_receiver(pair);
    await_count(&pair->sent.disconnections, 1);
    assert_int_equal(poll(&ready, 1, 0), 0);
    expect_room(pair->sender, 1, 0, false);
}

enum { THREADS = 3, FRAMES = 300 };

struct feeder {
    pthread_t thread;
    struct via_sender *sender;
    uint16_t stream;
    int error;
};

static void *feed(void *argument)
{
    struct feeder *feeder = argument;

    for (size_t i = 0; !feeder->error && i < FRAMES; i++) {
        feeder->error = via_sender_wait(feeder->sender, feeder->stream, 0, feeder->stream ? VIA_FOREVER : PATIENCE_MS);
        if (!feeder->error)
            feeder->error = submit(feeder->sender, feeder->stream, i, i);
    }
    return NULL;
}

/* The sender has no callbacks at all. */
static void a_submit_after_a_wait_is_accepted(void **state)
{
    static struct feeder feeders[THREADS];
    struct pair *pair = *state;

    pair->receiver = open_receiver((struct via_receiver_options){.depth = 1}, NULL);

    struct via_destination to = destination_at(via_receiver_port(pair->receiver));
    assert_int_equal(via_sender_open(&(struct via_sender_options){&to, .depth = 1}, &pair->sender), 0);
    for (int i = 0; i < THREADS; i++) {
        feeders[i] = (struct feeder){.sender = pair->sender, .stream = (uint16_t)i};
        assert_int_equal(pthread_create(&feeders[i].thread, NULL, feed, &feeders[i]), 0);
    }
    for (int i = 0; i < THREADS * FRAMES; i++) {
        const struct via_received_frame *frame = next_frame(pair->receiver);

        assert_int_equal(frame->length, frame->sequence);
        release(pair->receiver, frame);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(feeders[i].thread, NULL);
        assert_int_equal(feeders[i].error, 0);
    }
    assert_int_equal(via_sender_drain(pair->sender, PATIENCE_MS), 0);
}

static void *wait_for_both(void *argument)
{
    struct feeder *feeder = argument;

    feeder->error = via_sender_wait(feeder->sender, 0, 3, PATIENCE_MS);
    return NULL;
}

static void a_wait_may_name_its_destinations(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    struct via_destination absent = destination_at(1);
    struct feeder feeder = {.sender = pair->sender};

    assert_int_equal(via_sender_wait(pair->sender, 0, 2, VIA_FOREVER), -EINVAL);
    assert_int_equal(via_sender_fd(pair->sender, 0, 2), -EINVAL);
    assert_int_equal(via_sender_add(pair->sender, &absent), 1);
    assert_int_equal(pthread_create(&feeder.thread, NULL, wait_for_both, &feeder), 0);
    for (uint32_t destinations = 0; destinations < 4; destinations++)
        expect_room(pair->sender, 0, destinations, destinations < 2);

    struct pollfd ready = {.fd = via_sender_fd(pair->sender, 0, 3), .events = POLLIN};
    assert_int_equal(via_sender_remove(pair->sender, 1), 0);
    assert_int_equal(poll(&ready, 1, 0), 1);
    pthread_join(feeder.thread, NULL);
    assert_int_equal(feeder.error, -EINVAL);
}

static void try_waits(struct notes *notes, const struct via_frame_result *result)
{
    int *results = notes->own;

    results[0] = via_sender_wait(result->sender, 0, 0, 0);
    results[1] = via_sender_wait(result->sender, 0, 0, VIA_FOREVER);
}

/* The descriptor is readable while its destination is missing, since the wait then fails at once. */
static void the_descriptor_follows_an_index_that_is_used_again(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 1);
    struct via_destination to = destination_at(via_receiver_port(pair->receiver));
    struct pollfd ready = {.fd = via_sender_fd(pair->sender, 0, 1), .events = POLLIN};

    assert_int_equal(via_sender_remove(pair->sender, 0), 0);
    await_error(&pair->sent, -ECANCELED);
    assert_int_equal(poll(&ready, 1, 0), 1);
    close_receiver(pair);
    assert_int_equal(via_sender_add(pair->sender, &to), 0);
    assert_int_equal(poll(&ready, 1, 0), 0);
}

static void a_callback_may_only_look(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 1);
    int results[2];

    pair->sent.own = results;
    pair->sent.after_frame = try_waits;
    assert_int_equal(submit(pair->sender, 0, 0, 1), 0);
    await_result(&pair->sent, 0);
    assert_memory_equal(results, ((int[]){0, -EDEADLK}), sizeof results);
}

int test_room(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(the_descriptor_follows_the_connection_and_the_queue),
        PAIR_TEST(a_submit_after_a_wait_is_accepted),
        PAIR_TEST(a_wait_may_name_its_destinations),
        PAIR_TEST(the_descriptor_follows_an_index_that_is_used_again),
        PAIR_TEST(a_callback_may_only_look),
    };

    return cmocka_run_group_tests_name("room", tests, NULL, NULL);
}
