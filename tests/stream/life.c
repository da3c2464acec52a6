/* Starting, closing and restarting, at every awkward moment. */
#include <signal.h>
#include <spawn.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "fixture.h"

static void a_port_in_use_is_refused(void **state)
{
    struct pair *pair = *state;
    struct via_receiver *second;

    assert_int_equal(via_receiver_open(NULL, &pair->receiver), 0);

    struct via_receiver_options options = {.port = via_receiver_port(pair->receiver)};
    assert_int_equal(via_receiver_open(&options, &second), -EADDRINUSE);
    assert_non_null(strstr(via_last_error(), "port"));
    close_receiver(pair);
    assert_int_equal(via_receiver_open(&options, &pair->receiver), 0);
}

static void the_sender_may_start_first(void **state)
{
    struct pair *pair = *state;

    pair->receiver = open_receiver((struct via_receiver_options){0}, NULL);

    uint16_t port = via_receiver_port(pair->receiver);
    close_receiver(pair);
    pair->sender = open_sender((struct via_sender_options){0}, &port, &pair->sent);
    await_error(&pair->sent, -ECONNREFUSED);
    assert_int_equal(submit(pair->sender, 0, 0, 1), -ENOTCONN);
    usleep(1000 * MOMENT_MS);
    assert_int_equal(pair->sent.disconnections, 1);
    pair->receiver = open_receiver((struct via_receiver_options){.port = port}, &pair->received);
    await_count(&pair->sent.connections, 1);
    await_count(&pair->received.connections, 1);
    assert_int_equal(submit(pair->sender, 0, 1, 1), 0);
    assert_int_equal(expect_frame(pair->receiver, 1, 1)->missed, 0);
}

/* The second one has to write around the frame that the first left behind. */
static void a_second_sender_waits_its_turn(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.memory_bytes = 2 * MIB}, 0);
    uint16_t port = via_receiver_port(pair->receiver);
    static struct notes notes;
    struct via_sender *second = open_sender((struct via_sender_options){0}, &port, &notes);

    await_error(&notes, -EBUSY);
    assert_int_equal(submit(pair->sender, 0, 0, MIB), 0);
    await_result(&pair->sent, 0);
    close_sender(pair);
    pair->sender = second;
    await_count(&notes.connections, 1);
    assert_int_equal(submit(second, 0, 1, MIB), 0);
    assert_int_equal(submit(second, 0, 2, MIB), 0);
    await_result(&notes, 1);

    const struct via_received_frame *old = expect_frame(pair->receiver, 0, MIB);
    expect_wait(pair->receiver, -ECONNRESET);
    assert_int_equal(expect_frame(pair->receiver, 1, MIB)->sequence, 0);
    expect_wait(pair->receiver, -ETIMEDOUT);
    release(pair->receiver, old);
    expect_frame(pair->receiver, 2, MIB);
}

static void draining_tells_whether_frames_were_released(void **state)
{
    for (int releases = 0; releases < 2; releases++) {
        struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);

        assert_int_equal(submit(pair->sender, 0, 0, 1), 0);

        const struct via_received_frame *frame = next_frame(pair->receiver);
        if (releases)
            release(pair->receiver, frame);
        close_receiver(pair);
        assert_int_equal(via_sender_drain(pair->sender, VIA_FOREVER), releases ? 0 : -ECONNRESET);
        assert_int_equal(via_sender_drain(pair->sender, 0), 0);
        close_sender(pair);
    }
}

/* The case "quiet" of ./check listens to this. */
static void the_usual_ends_need_no_explanation(void **state)
{
    struct pair *pair = *state;
    char header[8] = {0};
    struct via_frame frame = {(struct iovec[]){{header, sizeof header}, {(void *)pattern(0), 200 * KIB}},
                              .part_count = 2};

    for (unsigned round = 1; round <= 10; round++) {
        pair->receiver = open_receiver((struct via_receiver_options){.memory_bytes = MIB}, NULL);
        connect_sender(pair, 0);
        assert_int_equal(via_sender_submit(pair->sender, &frame), 0);
        release(pair->receiver, next_frame(pair->receiver));
        if (round % 2)
            close_receiver(pair);
        assert_int_equal(via_sender_drain(pair->sender, PATIENCE_MS), 0);
        if (round == 1)
            await_error(&pair->sent, -ECONNREFUSED);
        close_sender(pair);
        if (!pair->receiver)
            continue;
        expect_end(pair->receiver, 0, 0);
        close_receiver(pair);
    }
}

/* All three connections are over before the program looks, and each end keeps its place among the frames. */
static void each_end_says_whether_it_was_clean(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.memory_bytes = MIB, .depth = 1}, 0);

    assert_int_equal(via_receiver_ending(pair->receiver, NULL), -ENOENT);
    assert_int_equal(submit(pair->sender, 0, 0, 1), 0);
    await_result(&pair->sent, 0);
    close_sender(pair);
    await_count(&pair->received.disconnections, 1);
    assert_int_equal(pair->received.error, -ESHUTDOWN);

    connect_sender(pair, 0);
    assert_int_equal(submit(pair->sender, 0, 1, 1), 0);
    assert_int_equal(submit(pair->sender, 0, 2, MIB + 1), 0);
    await_count(&pair->sent.callbacks, 3);
    close_sender(pair);

    connect_sender(pair, 0);
    assert_int_equal(submit(pair->sender, 0, 3, 1), 0);
    assert_int_equal(submit(pair->sender, 0, 4, 1), 0); /* beyond the receiver's depth, so still on its way */
    await_result(&pair->sent, 3);
    close_sender(pair);

    expect_frame(pair->receiver, 0, 1);
    expect_end(pair->receiver, 0, 0);
    expect_frame(pair->receiver, 1, 1);
    expect_end(pair->receiver, 0, -ENODATA);
    expect_frame(pair->receiver, 3, 1);
    expect_end(pair->receiver, 0, -ECONNRESET);
}

static void an_empty_connection_does_not_hide_a_broken_one(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.depth = 1}, 0);

    assert_int_equal(submit(pair->sender, 0, 0, 1) | submit(pair->sender, 0, 1, 1), 0);
    await_result(&pair->sent, 0);
    close_sender(pair);
    connect_sender(pair, 0);
    close_sender(pair);
    await_count(&pair->received.disconnections, 2);
    expect_frame(pair->receiver, 0, 1);
    expect_end(pair->receiver, 0, -ECONNRESET);
    expect_wait(pair->receiver, -ETIMEDOUT);
}

static void connecting_while_either_end_closes(void **state)
{
    struct pair *pair = *state;
    uint64_t seed = 1;

    for (unsigned round = 1; round <= 40; round++) {
        pair->receiver = open_receiver((struct via_receiver_options){0}, &pair->received);

        uint16_t port = via_receiver_port(pair->receiver);
        pair->sender = open_sender((struct via_sender_options){0}, &port, &pair->sent);
        usleep(draw(&seed, 2U << round % 11));
        (round % 2 ? close_sender : close_receiver)(pair);
        (round % 2 ? close_receiver : close_sender)(pair);
        assert_int_equal(pair->sent.closings, round);
        assert_int_equal(pair->received.closings, round);
    }
}

/* Takes what has arrived, until `error`. Whatever the sender was told about those frames has to be true. */
static void account(struct pair *pair, size_t count, bool *arrived, int error)
{
    const struct via_received_frame *frame;
    int result;

    while (!(result = via_receiver_wait(pair->receiver, error == -ETIMEDOUT ? 0 : PATIENCE_MS, &frame))) {
        assert_in_range(frame->user_data, 0, count - 1);
        assert_false(arrived[frame->user_data] || memcmp(frame->data, pattern(frame->user_data), frame->length));
        arrived[frame->user_data] = true;
        release(pair->receiver, frame);
    }
    assert_int_equal(result, error);
}

static void check_results(struct notes *notes, size_t count, const bool *arrived, bool all_were_taken)
{
    for (size_t i = 0; i < count; i++) {
        const struct via_frame_result *result = await_result(notes, i);

        assert_int_equal(atomic_exchange(&notes->calls[i], 0), 1);
        assert_true(result->outcome == VIA_FRAME_FAILED ? !arrived[i] || result->unsure
                                                        : arrived[i] || !all_were_taken);
        assert_true(!result->failed == !result->error && !result->failed == !result->reason);
    }
}

/* Each round closes one end with frames in flight, and the other carries on. */
static void restart(void **state, unsigned rounds, uint64_t seed)
{
    enum { FRAMES = 6 };
    struct via_receiver_options options = {.memory_bytes = MIB};
    struct pair *pair = connect_pair(state, options, FRAMES);
    struct via_stream_statistics statistics;
    unsigned senders_in_a_row = 0;

    options.port = via_receiver_port(pair->receiver);
    for (unsigned round = 1; round <= rounds; round++) {
        bool arrived[FRAMES] = {false}, restarts_sender = draw(&seed, 2);

        for (size_t i = 0; i < FRAMES; i++)
            assert_int_equal(submit(pair->sender, (uint16_t)(i % 3), i, draw(&seed, 1U << (14 + i))), 0);
        usleep(draw(&seed, 1U << draw(&seed, 11)));
        if (restarts_sender) {
            close_sender(pair);
            assert_int_equal(pair->sent.callbacks, round * FRAMES);
            account(pair, FRAMES, arrived, -ECONNRESET);
            check_results(&pair->sent, FRAMES, arrived, true);
            connect_sender(pair, FRAMES);
        } else {
            account(pair, FRAMES, arrived, -ETIMEDOUT);
            close_receiver(pair);
            check_results(&pair->sent, FRAMES, arrived, false);
            pair->receiver = open_receiver(options, &pair->received);
            await_count(&pair->sent.connections, round + 1);
        }
        senders_in_a_row = restarts_sender ? senders_in_a_row + 1 : 0;
        await_count(&pair->received.connections, round + 1);
        assert_int_equal(via_receiver_statistics(pair->receiver, &statistics), 0);
        assert_int_equal(statistics.total.reconnections, senders_in_a_row);
    }
    assert_int_equal(pair->sent.callbacks, rounds * FRAMES);
}

static void restarts_account_for_every_frame(void **state)
{
    restart(state, 50, 1);
}

/* With those 50, a thousand. One run mostly waits for its own threads, so ./check runs these two side by side. */
static void apart_restarts_left(void **state)
{
    restart(state, 475, 2);
}

static void apart_restarts_right(void **state)
{
    restart(state, 475, 3);
}

static void submit_more_and_close(struct notes *notes, const struct via_frame_result *result)
{
    int *results = notes->own;

    if (result->context) {
        results[3] |= via_sender_close(result->sender);
        return;
    }
    results[0] = submit(result->sender, 0, 1, PATTERN_BYTES) | submit(result->sender, 1, 2, PATTERN_BYTES);
    results[1] = via_sender_drain(result->sender, VIA_FOREVER);
    results[3] = via_sender_close(result->sender);
    results[2] = submit(result->sender, 0, 3, 1);
}

static void closing_from_a_frames_callback(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    struct via_sender *sender = pair->sender;
    int results[4];

    pair->sender = NULL;
    pair->sent.own = results;
    pair->sent.after_frame = submit_more_and_close;
    assert_int_equal(submit(sender, 0, 0, 1), 0);
    await_count(&pair->sent.closings, 1);
    assert_memory_equal(results, ((int[]){0, -EDEADLK, -ESHUTDOWN, 0}), sizeof results);
    assert_int_equal(pair->sent.callbacks, 3);
    assert_int_equal(pair->sent.results[1].error, -ECANCELED);
    assert_int_equal(pair->sent.results[2].unsure, 0);
    expect_frame(pair->receiver, 0, 1);
    expect_wait(pair->receiver, -ECONNRESET);
}

static void close_in_state(struct notes *notes, const struct via_stream_change *change)
{
    struct via_stream_statistics statistics;

    if (change->state < *(enum via_stream_state *)notes->own)
        return;
    if (change->sender) {
        via_sender_close(change->sender);
        via_sender_statistics(change->sender, 0, &statistics);
    } else {
        via_receiver_close(change->receiver);
        via_receiver_statistics(change->receiver, &statistics);
    }
}

/* One end closes as it connects, and the other as it hears of that. */
static void closing_from_a_state_callback(void **state)
{
    static enum via_stream_state states[] = {VIA_STREAM_CONNECTED, VIA_STREAM_DISCONNECTED};
    struct pair *pair = *state;

    pair->sent.after_state = pair->received.after_state = close_in_state;
    for (unsigned round = 1; round <= 10; round++) {
        pair->sent.own = &states[round % 2];
        pair->received.own = &states[1 - round % 2];

        uint16_t port = via_receiver_port(open_receiver((struct via_receiver_options){0}, &pair->received));
        open_sender((struct via_sender_options){0}, &port, &pair->sent);
        await_count(&pair->sent.closings, round);
        await_count(&pair->received.closings, round);
    }
}

static void ignore_signal(int number)
{
    (void)number;
}

static void a_signal_ends_a_wait(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    const struct via_received_frame *frame;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_usec = 2000}, {.tv_usec = 2000}}, NULL);
    assert_int_equal(via_receiver_wait(pair->receiver, VIA_FOREVER, &frame), -EINTR);
    expect_wait(pair->receiver, -EINTR);
    assert_int_equal(via_sender_remove(pair->sender, 0), 0);
    await_count(&pair->received.disconnections, 1);
    assert_int_equal(via_sender_wait(pair->sender, 0, 0, VIA_FOREVER), -EINTR);
    assert_int_equal(via_sender_wait(pair->sender, 0, 0, PATIENCE_MS), -EINTR);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void a_forked_child_is_refused(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    int status;
    pid_t child = fork();

    if (!child)
        _exit(via_sender_drain(pair->sender, 0) != -ENODEV || via_receiver_close(pair->receiver) != -ENODEV);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(submit(pair->sender, 0, 0, MIB), 0);
    expect_frame(pair->receiver, 0, MIB);
}

static void set_link(char *how)
{
    int status = -1;
    pid_t child;

    if (!posix_spawnp(&child, "ip", NULL, NULL, (char *[]){"ip", "link", "set", "a0", how, NULL}, environ))
        waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

/* Only under two-hosts. The receiver never gives up on its sender, so the same one replaces its own connection. */
static void apart_outage(void **state)
{
    struct pair *pair = *state;
    struct via_stream_statistics statistics;

    assert_non_null(getenv("VIADUCT_TEST_NETNS"));
    pair->receiver = open_receiver((struct via_receiver_options){.nic.peer_timeout_ms = VIA_FOREVER}, &pair->received);

    uint16_t port = via_receiver_port(pair->receiver);
    pair->sender = open_sender((struct via_sender_options){.nic.peer_timeout_ms = 1000}, &port, &pair->sent);
    await_count(&pair->sent.connections, 1);
    assert_int_equal(submit(pair->sender, 0, 0, MIB), 0);
    await_result(&pair->sent, 0);
    set_link("down");
    assert_int_equal(submit(pair->sender, 0, 1, MIB), 0);
    assert_int_equal(await_result(&pair->sent, 1)->error, -ECONNRESET);
    set_link("up");
    await_count(&pair->sent.connections, 2);
    assert_int_equal(submit(pair->sender, 0, 2, MIB), 0);
    await_result(&pair->sent, 2);
    expect_frame(pair->receiver, 0, MIB);
    expect_end(pair->receiver, 0, -ECONNRESET);
    assert_int_equal(expect_frame(pair->receiver, 2, MIB)->missed, 1);
    assert_int_equal(via_sender_statistics(pair->sender, 0, &statistics), 0);
    assert_int_equal(statistics.total.reconnections, 1);
    assert_int_equal(statistics.total.failed, 1);
}

int test_life(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_port_in_use_is_refused),
        PAIR_TEST(the_sender_may_start_first),
        PAIR_TEST(a_second_sender_waits_its_turn),
        PAIR_TEST(draining_tells_whether_frames_were_released),
        PAIR_TEST(the_usual_ends_need_no_explanation),
        PAIR_TEST(each_end_says_whether_it_was_clean),
        PAIR_TEST(an_empty_connection_does_not_hide_a_broken_one),
        PAIR_TEST(connecting_while_either_end_closes),
        PAIR_TEST(restarts_account_for_every_frame),
        PAIR_TEST(apart_restarts_left),
        PAIR_TEST(apart_restarts_right),
        PAIR_TEST(closing_from_a_frames_callback),
        PAIR_TEST(closing_from_a_state_callback),
        PAIR_TEST(a_signal_ends_a_wait),
        PAIR_TEST(a_forked_child_is_refused),
        PAIR_TEST(apart_outage),
    };

    return cmocka_run_group_tests_name("life", tests, NULL, NULL);
}
