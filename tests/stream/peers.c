/* Several senders of one receiver, and destinations that come and go. */
#include "fixture.h"

static struct via_sender *join(struct pair *pair)
{
    struct via_destination to = destination_at(via_receiver_port(pair->receiver));
    struct via_sender *sender;

    assert_int_equal(via_sender_open(&(struct via_sender_options){.destinations = &to}, &sender), 0);
    assert_int_equal(via_sender_wait(sender, 0, 0, PATIENCE_MS), 0);
    return sender;
}

/* They all use stream 0, and the first is never given its memory back. */
static void senders_do_not_hold_each_other_up(void **state)
{
    enum { SENDERS = 3, FRAMES = 10 };
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.memory_bytes = MIB, .senders = SENDERS}, 0);
    struct via_sender *senders[SENDERS] = {pair->sender};
    struct via_stream_statistics statistics;

    assert_int_equal(submit(senders[0], 0, 0, MIB) | submit(senders[0], 0, 1, MIB), 0);

    const struct via_received_frame *hoarded = expect_frame(pair->receiver, 0, MIB);
    for (size_t source = 1; source < SENDERS; source++)
        senders[source] = join(pair);
    for (size_t i = 0; i < FRAMES; i++) {
        uint32_t seen = 0;

        for (size_t source = 1; source < SENDERS; source++)
            assert_int_equal(submit(senders[source], 0, source * FRAMES + i, MIB), 0);
        while (seen != 6) {
            const struct via_received_frame *frame = next_frame(pair->receiver);

            assert_int_equal(frame->user_data, frame->source * FRAMES + i);
            assert_int_equal(frame->sequence, i);
            assert_false(frame->missed || memcmp(frame->data, pattern(frame->user_data), MIB));
            seen |= 1U << frame->source;
            release(pair->receiver, frame);
        }
    }
    assert_false(hoarded->source || memcmp(hoarded->data, pattern(0), MIB));
    assert_int_equal(via_receiver_statistics(pair->receiver, &statistics), 0);
    assert_int_equal(statistics.connected, SENDERS);
    assert_int_equal(statistics.total.frames, 1 + 2 * FRAMES);
    assert_int_equal(statistics.total.reconnections, 0);
    for (uint32_t source = SENDERS; --source;) {
        assert_int_equal(via_sender_drain(senders[source], PATIENCE_MS) | via_sender_close(senders[source]), 0);
        expect_end(pair->receiver, source, 0);
    }
    close_sender(pair);
    expect_end(pair->receiver, 0, -ECONNRESET);
}

static void note_source(struct notes *notes, const struct via_stream_change *change)
{
    if (change->state == VIA_STREAM_CONNECTED)
        *(uint64_t *)notes->own = change->source;
}

static void a_newcomer_spares_the_index_of_a_lost_sender(void **state)
{
    static struct notes notes;
    static uint64_t source;
    struct pair *pair = *state;

    pair->received.own = &source;
    pair->received.after_state = note_source;
    connect_pair(state, (struct via_receiver_options){.depth = 1, .senders = 2}, 0);
    assert_int_equal(submit(pair->sender, 0, 0, 1) | submit(pair->sender, 0, 1, 1), 0);
    expect_frame(pair->receiver, 0, 1);
    close_sender(pair);
    expect_end(pair->receiver, 0, -ECONNRESET);

    struct via_sender *second = join(pair);
    await_count(&pair->received.connections, 2);
    assert_int_equal(source, 1);

    struct via_sender *third = join(pair);
    await_count(&pair->received.connections, 3);
    assert_int_equal(source, 0);

    uint16_t port = via_receiver_port(pair->receiver);
    pair->sender = open_sender((struct via_sender_options){0}, &port, &notes);
    await_error(&notes, -EBUSY);
    via_sender_close(second);
    await_count(&pair->received.connections, 4);
    assert_int_equal(source, 1);
    via_sender_close(third);
}

static void add(struct via_sender *sender, struct via_receiver *receiver, int index)
{
    struct via_destination to = destination_at(via_receiver_port(receiver));

    assert_int_equal(via_sender_add(sender, &to), index);
    assert_int_equal(via_sender_wait(sender, 0, 1U << index, PATIENCE_MS), 0);
}

/* The guest is removed just as a frame sets out, and never releases it. */
static void destinations_come_and_go_beside_a_running_stream(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    struct via_receiver *guest = open_receiver((struct via_receiver_options){0}, NULL);

    assert_int_equal(via_sender_set_format(pair->sender, 0, "720p", 4), 0);
    for (unsigned round = 0, first = 0; round < 5; round++, first += 3) {
        assert_int_equal(submit(pair->sender, 0, first, 1), 0);
        add(pair->sender, guest, 1);
        assert_int_equal(submit(pair->sender, 0, first + 1, 200 * KIB), 0);
        assert_int_equal(via_sender_remove(pair->sender, 1), 0);
        assert_int_equal(via_sender_remove(pair->sender, 1), -EINVAL);
        assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){.destinations = 2}), -EINVAL);
        assert_int_equal(submit(pair->sender, 0, first + 2, 1), 0);
        for (size_t i = 0; i < 3; i++) {
            const struct via_received_frame *frame = expect_frame(pair->receiver, first + i, i == 1 ? 200 * KIB : 1);

            assert_int_equal(frame->sequence, first + i);
            release(pair->receiver, frame);
        }

        const struct via_received_frame *frame = expect_frame(guest, first + 1, 200 * KIB);
        assert_int_equal(frame->sequence + frame->missed, 0);
        assert_int_equal(frame->format_length, 4);
        expect_end(guest, 0, 0);
        await_count(&pair->sent.disconnections, round + 1);
        assert_int_equal(pair->sent.error, -ECANCELED);
        assert_int_equal(via_sender_drain(pair->sender, PATIENCE_MS), 0);
    }
    via_receiver_close(guest);
}

static void removing_a_stuck_receiver_fails_its_frames(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.depth = 1}, 0);

    assert_int_equal(submit(pair->sender, 0, 0, 1) | submit(pair->sender, 0, 1, 1), 0);
    expect_frame(pair->receiver, 0, 1);
    assert_int_equal(via_sender_remove(pair->sender, 0), 0);
    assert_int_equal(submit(pair->sender, 0, 2, 1), -ENOTCONN);
    assert_int_equal(via_sender_statistics(pair->sender, 0, &(struct via_stream_statistics){0}), -EINVAL);
    assert_int_equal(await_result(&pair->sent, 1)->error, -ECANCELED);
    expect_end(pair->receiver, 0, -ECONNRESET);
}

static void the_most_of_each_can_connect(void **state)
{
    struct pair *pair = *state;
    uint32_t sources = 0;

    pair->receiver = open_receiver((struct via_receiver_options){.memory_bytes = 1, .senders = VIA_SENDERS_MAX}, NULL);
    assert_int_equal(via_sender_open(NULL, &pair->sender), 0);
    assert_int_equal(via_sender_add(pair->sender, NULL), -EINVAL);
    for (int i = 0; i < VIA_RECEIVERS_MAX; i++)
        add(pair->sender, pair->receiver, i);
    assert_int_equal(via_sender_add(pair->sender, &(struct via_destination){.port = 1}), -ENOMEM);
    assert_int_equal(submit(pair->sender, 0, 0, 1), 0);
    for (int i = 0; i < VIA_SENDERS_MAX; i++)
        sources |= 1U << expect_frame(pair->receiver, 0, 1)->source;
    assert_int_equal(sources, UINT32_MAX);
}

static void *submit_many(void *argument)
{
    struct pair *pair = argument;
    unsigned accepted = 0;

    while (!via_sender_wait(pair->sender, 0, 1, PATIENCE_MS))
        accepted += !submit(pair->sender, 0, 0, 100);
    return (void *)(uintptr_t)accepted;
}

/* Removals meet every stage of connecting, and frames that another thread is submitting. */
static void churn_loses_no_callback(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.memory_bytes = MIB, .senders = 4}, 0);
    struct via_destination to = destination_at(via_receiver_port(pair->receiver));
    const struct via_received_frame *frame;
    uint64_t seed = 1, sequence = 0;
    pthread_t thread;
    void *accepted;

    assert_int_equal(pthread_create(&thread, NULL, submit_many, pair), 0);
    for (int round = 0; round < VIA_RECEIVERS_MAX - 1; round++) {
        int index = via_sender_add(pair->sender, &to);

        for (uint32_t turns = draw(&seed, 2U << round % 9); turns; turns--) {
            if (via_receiver_wait(pair->receiver, PATIENCE_MS, &frame))
                continue;
            assert_true(frame->source || frame->sequence == sequence++);
            release(pair->receiver, frame);
        }
        assert_int_equal(via_sender_remove(pair->sender, (uint32_t)index), 0);
    }
    assert_int_equal(via_sender_remove(pair->sender, 0), 0);
    pthread_join(thread, &accepted);
    close_receiver(pair);
    close_sender(pair);
    assert_int_equal(pair->sent.callbacks, (uintptr_t)accepted);
}

int test_peers(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(senders_do_not_hold_each_other_up),
        PAIR_TEST(a_newcomer_spares_the_index_of_a_lost_sender),
        PAIR_TEST(destinations_come_and_go_beside_a_running_stream),
        PAIR_TEST(removing_a_stuck_receiver_fails_its_frames),
        PAIR_TEST(the_most_of_each_can_connect),
        PAIR_TEST(churn_loses_no_callback),
    };

    return cmocka_run_group_tests_name("peers", tests, NULL, NULL);
}
