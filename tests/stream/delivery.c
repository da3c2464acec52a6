/* What becomes of frames while both ends stay up. */
#include <poll.h>
#include <sys/mman.h>

#include "fixture.h"

static struct via_stream_statistics sender_statistics(struct via_sender *sender, uint32_t destination)
{
    struct via_stream_statistics statistics;

    assert_int_equal(via_sender_statistics(sender, destination, &statistics), 0);
    return statistics;
}

static void submit_in_parts(struct pair *pair, uint64_t *seed, uint16_t stream, size_t index, size_t length)
{
    struct iovec parts[100];
    uint32_t count = 1 + draw(seed, 100);

    for (size_t i = 0, done = 0; i < count; done += parts[i++].iov_len)
        parts[i] = (struct iovec){(void *)(pattern(index) + done),
                                  i + 1 == count ? length - done : draw(seed, (uint32_t)(length - done) / 8 + 1)};

    struct via_frame frame = {parts, count, stream, 3 * index, index, .context = (void *)index};
    assert_int_equal(via_sender_submit(pair->sender, &frame), 0);
}

/* The arena is small, and frames are released in any order, so every part of it is used many times. */
static void frames_arrive_whole_and_in_order(void **state)
{
    enum { FRAMES = 400, STREAMS = 12, BATCH = 20 };
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.memory_bytes = 8 * MIB}, BATCH);
    const struct via_received_frame *kept = NULL;
    uint64_t seed = 1, bytes = 0, sequences[STREAMS] = {0}, next[STREAMS] = {0};
    size_t lengths[FRAMES];
    uint32_t streams[FRAMES];

    for (size_t i = 0; i < FRAMES; i++) {
        bytes += lengths[i] = draw(&seed, 2U << (draw(&seed, 2) ? 17 + draw(&seed, 4) : draw(&seed, 17)));
        streams[i] = draw(&seed, draw(&seed, 2) ? STREAMS : 2);
        submit_in_parts(pair, &seed, (uint16_t)(5000 * streams[i]), i, lengths[i]);
        for (int taken = 0; i % BATCH == BATCH - 1 && taken < BATCH; taken++) {
            const struct via_received_frame *frame = next_frame(pair->receiver);
            size_t index = frame->user_data;

            assert_in_range(index, 0, i);
            assert_in_range(index, next[streams[index]], i);
            next[streams[index]] = index + 1;
            assert_int_equal(frame->stream, 5000 * streams[index]);
            assert_int_equal(frame->sequence, sequences[streams[index]]++);
            assert_int_equal(frame->missed, 0);
            assert_int_equal(frame->timestamp_ns, 3 * index);
            assert_int_equal(frame->length, lengths[index]);
            assert_int_equal((uintptr_t)frame->data % 4096, 0);
            assert_false(memcmp(frame->data, pattern(index), frame->length));
            if (!kept || draw(&seed, 4) == 0) {
                const struct via_received_frame *older = kept;
                kept = frame;
                frame = older;
            }
            if (frame) {
                assert_false(memcmp(frame->data, pattern(frame->user_data), frame->length));
                release(pair->receiver, frame);
            }
        }
        await_count(&pair->sent.callbacks, (unsigned)((i + 1) / BATCH * BATCH));
    }
    assert_int_equal(via_sender_drain(pair->sender, MOMENT_MS), -ETIMEDOUT);
    release(pair->receiver, kept);
    assert_int_equal(via_receiver_release(pair->receiver, kept), -EINVAL);
    assert_int_equal(via_sender_drain(pair->sender, PATIENCE_MS), 0);
    for (size_t i = 0; i < FRAMES; i++) {
        assert_int_equal(pair->sent.calls[i], 1);
        assert_int_equal(pair->sent.results[i].outcome, VIA_FRAME_DELIVERED);
    }
    assert_int_equal(sender_statistics(pair->sender, 0).total.bytes, bytes);
}

static void parts_may_be_many_and_far_apart(void **state)
{
    static struct iovec parts[VIA_FRAME_PARTS_MAX];
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    uint8_t *apart = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), on_stack;

    for (size_t i = 0; i < VIA_FRAME_PARTS_MAX; i++)
        parts[i] = (struct iovec){(void *)(pattern(0) + i), 1};
    for (size_t i = 0; i < 3; i++) {
        parts[1000 * i].iov_base = i == 0 ? apart : i == 1 ? apart + MIB - 1 : &on_stack;
        *(uint8_t *)parts[1000 * i].iov_base = pattern(0)[1000 * i];
    }
    assert_int_equal(mprotect(apart + MIB / 2, MIB / 4, PROT_NONE), 0);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){parts, .part_count = VIA_FRAME_PARTS_MAX}), 0);
    expect_frame(pair->receiver, 0, VIA_FRAME_PARTS_MAX);
    await_result(&pair->sent, 0);

    struct via_frame unreadable = {&(struct iovec){apart, MIB}, 1, .context = (void *)1};
    assert_int_equal(via_sender_submit(pair->sender, &unreadable), 0);
    assert_int_equal(await_result(&pair->sent, 1)->error, -EFAULT);
    munmap(apart, MIB);
}

/* Far more messages than a lane has receives, both ways at once. The releases come newest first. */
static void bursts_of_small_frames_arrive(void **state)
{
    enum { FRAMES = 1000 };
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.depth = FRAMES}, FRAMES);
    const struct via_received_frame *held[FRAMES];
    struct via_stream_statistics theirs;

    for (size_t i = 0; i < 2 * FRAMES; i++) {
        struct via_frame frame = {&(struct iovec){(void *)pattern(i), 8}, 1, .user_data = i, .deadline_us = 1,
                                  .context = (void *)i};

        assert_int_equal(via_sender_submit(pair->sender, &frame), 0);
        if (i == FRAMES - 1)
            await_count(&pair->sent.callbacks, FRAMES);
    }
    for (size_t first = 0; first < 2 * FRAMES; first += FRAMES) {
        for (size_t i = 0; i < FRAMES; i++)
            held[i] = expect_frame(pair->receiver, first + i, 8);
        for (size_t i = FRAMES; i--;)
            release(pair->receiver, held[i]);
    }
    assert_int_equal(via_sender_drain(pair->sender, PATIENCE_MS), 0);

    /* This one follows the last timing, none of which may be missing. */
    assert_int_equal(submit(pair->sender, 0, 0, 0), 0);
    expect_frame(pair->receiver, 0, 0);
    assert_int_equal(via_receiver_statistics(pair->receiver, &theirs), 0);
    assert_int_equal(theirs.total.late, 2 * FRAMES);
}

static void apart_largest_frame(void **state)
{
    enum { PARTS = VIA_FRAME_BYTES_MAX / PATTERN_BYTES };
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    struct iovec parts[PARTS + 1] = {[PARTS] = {(void *)pattern(0), 1}};

    for (size_t i = 0; i < PARTS; i++)
        parts[i] = (struct iovec){(void *)pattern(i), PATTERN_BYTES};
    assert_int_equal(via_sender_set_format(pair->sender, 0, pattern(0), VIA_FORMAT_BYTES_MAX), 0);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){parts, .part_count = PARTS + 1}), -EMSGSIZE);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){parts, .part_count = PARTS}), 0);

    const struct via_received_frame *frame = next_frame(pair->receiver);
    assert_int_equal(frame->length, VIA_FRAME_BYTES_MAX);
    for (size_t i = 0; i < PARTS; i++)
        assert_false(memcmp((char *)frame->data + i * PATTERN_BYTES, pattern(i), PATTERN_BYTES));
    assert_memory_equal(frame->format, pattern(0), VIA_FORMAT_BYTES_MAX);
}

static void late_frames_are_delivered_and_counted(void **state)
{
    enum { FRAMES = 100 };
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    struct via_stream_statistics theirs;

    for (size_t i = 0; i < FRAMES; i++) {
        struct via_frame frame = {&(struct iovec){(void *)pattern(i), 5000 * i}, 1, .user_data = i,
                                  .deadline_us = i % 4 == 3 ? 1 : UINT32_MAX, .context = (void *)i};
        assert_int_equal(via_sender_submit(pair->sender, &frame), 0);
        release(pair->receiver, expect_frame(pair->receiver, i, 5000 * i));
        assert_int_equal(await_result(&pair->sent, i)->outcome, i % 4 == 3 ? VIA_FRAME_LATE : VIA_FRAME_DELIVERED);
    }

    struct via_stream_statistics ours = sender_statistics(pair->sender, 0);
    const uint64_t percentiles[][2] = {
        {50, ours.total.p50_ns}, {90, ours.total.p90_ns}, {99, ours.total.p99_ns}, {100, ours.total.max_ns}};
    for (size_t p = 0; p < 4; p++) {
        uint64_t within = 0, well_within = 0;
        for (size_t i = 0; i < FRAMES; i++) {
            within += pair->sent.results[i].latency_ns <= percentiles[p][1];
            well_within += pair->sent.results[i].latency_ns * 102 < percentiles[p][1] * 100;
        }
        assert_in_range(percentiles[p][0], well_within + 1, within);
    }
    assert_true(ours.connected && ours.total.load > 0);
    assert_int_equal(ours.interval.frames, FRAMES);
    assert_int_equal(ours.interval.late, FRAMES / 4);
    ours = sender_statistics(pair->sender, 0);
    assert_int_equal(ours.interval.frames + ours.interval.late + ours.interval.max_ns + ours.interval.p99_ns, 0);
    assert_int_equal(ours.total.frames, FRAMES);

    /* This one follows the last timing on its lane. */
    assert_int_equal(submit(pair->sender, 0, FRAMES, MIB), 0);
    expect_frame(pair->receiver, FRAMES, MIB);
    assert_int_equal(via_receiver_statistics(pair->receiver, &theirs), 0);
    assert_int_equal(theirs.total.frames, FRAMES + 1);
    assert_int_equal(theirs.total.bytes, ours.total.bytes + MIB);
    assert_int_equal(theirs.total.late, FRAMES / 4);
    assert_true(theirs.total.max_ns >= ours.total.max_ns);
}

/* The receiver takes 3 frames of 1 MiB, and the sender queues 2 more. */
static void hoard(void **state, struct via_receiver_options options)
{
    struct pair *pair = connect_pair(state, options, 2);
    const struct via_received_frame *held[3];

    for (size_t i = 0; i < 5; i++) {
        assert_int_equal(submit(pair->sender, 0, i, MIB), 0);
        if (i < 3) {
            held[i] = expect_frame(pair->receiver, i, MIB);
            await_result(&pair->sent, i);
        }
    }
    expect_wait(pair->receiver, -ETIMEDOUT);
    assert_int_equal(submit(pair->sender, 0, 5, MIB), -ENOBUFS);
    assert_non_null(strstr(via_last_error(), "the queue is full"));
    assert_int_equal(submit(pair->sender, 1, 6, VIA_FRAME_SMALL_BYTES), 0);
    expect_frame(pair->receiver, 6, VIA_FRAME_SMALL_BYTES);
    for (size_t i = 3; i < 5; i++) {
        release(pair->receiver, held[5 - i]);
        assert_int_equal(expect_frame(pair->receiver, i, MIB)->missed, 0);
    }
    assert_false(memcmp(held[0]->data, pattern(0), MIB));
    close_sender(pair);
    assert_int_equal(pair->sent.callbacks, 6);
}

static void hoarding_memory_fills_the_queue(void **state)
{
    hoard(state, (struct via_receiver_options){.memory_bytes = 3 * MIB});
}

static void hoarding_frames_fills_the_queue(void **state)
{
    hoard(state, (struct via_receiver_options){.depth = 3});
}

static void expect_format(struct pair *pair, size_t index, const char *format)
{
    const struct via_received_frame *frame = expect_frame(pair->receiver, index, 10);

    assert_int_equal(frame->format_length, format ? strlen(format) + 1 : 0);
    assert_true(format ? !strcmp(frame->format, format) : !frame->format);
}

static void formats_come_first_on_change_and_on_reconnection(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.memory_bytes = MIB}, 0);
    uint16_t port = via_receiver_port(pair->receiver);
    static const char *const set[] = {"1080p", NULL, "1080p", "2160p"}, *const got[] = {"1080p", NULL, NULL, "2160p"};

    for (size_t i = 0; i < 4; i++) {
        if (set[i])
            assert_int_equal(via_sender_set_format(pair->sender, 7, set[i], strlen(set[i]) + 1), 0);
        assert_int_equal(submit(pair->sender, 7, i, 10), 0);
    }
    for (size_t i = 0; i < 4; i++)
        expect_format(pair, i, got[i]);
    assert_int_equal(submit(pair->sender, 8, 4, 10), 0);
    expect_format(pair, 4, NULL);

    /* A frame that fails does not take the news with it. */
    assert_int_equal(via_sender_set_format(pair->sender, 7, "720p", 5), 0);
    assert_int_equal(submit(pair->sender, 7, 5, MIB + 1), 0);
    assert_int_equal(submit(pair->sender, 7, 6, 10), 0);
    expect_format(pair, 6, "720p");
    assert_int_equal(await_result(&pair->sent, 5)->error, -EMSGSIZE);

    close_receiver(pair);
    pair->receiver = open_receiver((struct via_receiver_options){.port = port}, NULL);
    await_count(&pair->sent.connections, 2);
    assert_int_equal(submit(pair->sender, 7, 7, 10), 0);
    expect_format(pair, 7, "720p");
}

enum { VIDEO_STREAMS = 10 }; /* more than there are lanes */

/* From a callback, so that no frame moves before all are submitted. */
static void submit_video_then_audio(struct notes *notes, const struct via_frame_result *result)
{
    notes->after_frame = NULL;
    for (size_t i = 1; i <= VIDEO_STREAMS + 1; i++)
        submit(result->sender, (uint16_t)i, i, i <= VIDEO_STREAMS ? 4 * MIB : 8 * KIB);
}

static void small_frames_overtake_large_ones(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);

    pair->sent.after_frame = submit_video_then_audio;
    assert_int_equal(submit(pair->sender, 0, 0, 0), 0);
    expect_frame(pair->receiver, 0, 0);
    expect_frame(pair->receiver, VIDEO_STREAMS + 1, 8 * KIB);
    for (int i = 0; i < VIDEO_STREAMS; i++)
        assert_int_equal(next_frame(pair->receiver)->length, 4 * MIB);
}

static void a_slow_receiver_does_not_hold_up_the_rest(void **state)
{
    enum { FRAMES = 20, FAST = 1, SLOW = 2, ABSENT = 4 };
    struct pair *pair = *state;
    struct via_receiver *slow = open_receiver((struct via_receiver_options){.depth = 1}, NULL);

    pair->receiver = open_receiver((struct via_receiver_options){0}, NULL);

    uint16_t ports[] = {via_receiver_port(pair->receiver), via_receiver_port(slow), 1};
    pair->sender = open_sender((struct via_sender_options){.destination_count = 3, .depth = 2}, ports, &pair->sent);
    await_count(&pair->sent.connections, 2);
    for (size_t i = 0; i < FRAMES; i++) {
        assert_int_equal(submit(pair->sender, 0, i, 200 * KIB), 0);
        release(pair->receiver, expect_frame(pair->receiver, i, 200 * KIB));
        if (i == 1 || i == 2) /* these wait for the slow one */
            while (sender_statistics(pair->sender, 0).total.frames <= i)
                usleep(100);
        else
            assert_int_equal(await_result(&pair->sent, i)->failed, i ? SLOW | ABSENT : ABSENT);
    }
    assert_int_equal(pair->sent.results[FRAMES - 1].error, -ENOBUFS);
    assert_int_equal(pair->sent.results[FRAMES - 1].unsure, 0);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){.destinations = SLOW | ABSENT}), -ENOBUFS);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){.destinations = ABSENT}), -ENOTCONN);
    for (size_t i = 0; i < 3; i++)
        release(slow, expect_frame(slow, i, 200 * KIB));
    await_count(&pair->sent.callbacks, FRAMES);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){.destinations = SLOW}), 0);
    assert_int_equal(next_frame(slow)->missed, FRAMES - 3);
    expect_wait(pair->receiver, -ETIMEDOUT);
    assert_int_equal(sender_statistics(pair->sender, 0).total.failed, 0);
    assert_int_equal(sender_statistics(pair->sender, 1).total.failed, FRAMES - 3);
    assert_int_equal(sender_statistics(pair->sender, 2).total.failed, FRAMES);
    close_sender(pair);
    via_receiver_close(slow);
}

/* A burst comes out at its timestamps' pace. A clock that jumps, either way, neither stalls nor reorders it. */
static void a_delay_smooths_jitter(void **state)
{
    enum { DELAY_MS = 40, MS = 1000000 };
    static const uint64_t timestamps[] = {0, 10 * MS, 20 * MS, 30 * MS, UINT64_MAX, 5, 5};
    struct pair *pair = connect_pair(state, (struct via_receiver_options){.delay_ms = DELAY_MS}, 0);
    struct pollfd ready = {.fd = via_receiver_fd(pair->receiver), .events = POLLIN};
    uint64_t start_ns = now_ns();

    for (size_t i = 0; i < 7; i++)
        assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){.timestamp_ns = timestamps[i]}), 0);
    for (size_t i = 0; i < 7; i++) {
        const struct via_received_frame *frame;

        assert_int_equal(poll(&ready, 1, PATIENCE_MS), 1);
        assert_true(now_ns() - start_ns >= DELAY_MS * MS + timestamps[i < 3 ? i : 3]);
        assert_int_equal(via_receiver_wait(pair->receiver, 0, &frame), 0);
        assert_int_equal(frame->sequence, i);
    }
    assert_int_equal(poll(&ready, 1, 0), 0);
}

static void bad_arguments_are_refused(void **state)
{
    struct pair *pair = connect_pair(state, (struct via_receiver_options){0}, 0);
    struct via_receiver *receiver;
    struct via_sender *sender;
    struct iovec parts[] = {{(void *)pattern(0), 1}, {(void *)pattern(0), SIZE_MAX}, {(void *)UINTPTR_MAX, 2}};

    assert_int_equal(via_sender_open(&(struct via_sender_options){.destination_count = 1}, &sender), -EINVAL);
    assert_int_equal(via_receiver_open(&(struct via_receiver_options){.memory_bytes = SIZE_MAX}, &receiver), -EINVAL);
    assert_int_equal(via_receiver_open(&(struct via_receiver_options){.delay_ms = 10001}, &receiver), -EINVAL);
    assert_int_equal(via_sender_submit(pair->sender, NULL), -EINVAL);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){.part_count = 1}), -EINVAL);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){parts, .part_count = 2}), -EMSGSIZE);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){parts + 2, .part_count = 1}), -EINVAL);
    assert_int_equal(via_sender_submit(pair->sender, &(struct via_frame){.destinations = 2}), -EINVAL);
    assert_int_equal(via_sender_statistics(pair->sender, 1, &(struct via_stream_statistics){0}), -EINVAL);
    assert_int_equal(via_sender_set_format(pair->sender, 0, pattern(0), VIA_FORMAT_BYTES_MAX + 1), -EINVAL);
    for (size_t i = 0; i <= VIA_STREAMS_MAX; i++)
        assert_int_equal(submit(pair->sender, (uint16_t)(UINT16_MAX - i), i, 1), i < VIA_STREAMS_MAX ? 0 : -ENOMEM);
    for (size_t i = 0; i < VIA_STREAMS_MAX; i++)
        release(pair->receiver, next_frame(pair->receiver));
    assert_int_equal(via_sender_drain(pair->sender, PATIENCE_MS), 0);
    assert_int_equal(pair->sent.callbacks, VIA_STREAMS_MAX);
}

int test_delivery(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(frames_arrive_whole_and_in_order),
        PAIR_TEST(parts_may_be_many_and_far_apart),
        PAIR_TEST(bursts_of_small_frames_arrive),
        PAIR_TEST(apart_largest_frame),
        PAIR_TEST(late_frames_are_delivered_and_counted),
        PAIR_TEST(hoarding_memory_fills_the_queue),
        PAIR_TEST(hoarding_frames_fills_the_queue),
        PAIR_TEST(formats_come_first_on_change_and_on_reconnection),
        PAIR_TEST(small_frames_overtake_large_ones),
        PAIR_TEST(a_slow_receiver_does_not_hold_up_the_rest),
        PAIR_TEST(a_delay_smooths_jitter),
        PAIR_TEST(bad_arguments_are_refused),
    };

    return cmocka_run_group_tests_name("delivery", tests, NULL, NULL);
}
