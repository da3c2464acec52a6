/* Receiving into the program's own buffers. */
#include "fixture.h"

enum { VIDEO = 5, AUDIO, OTHER, GUARD = 0xa5 };

/* Each test's buffers lie in here, unaligned, with a guard byte on either side. */
static uint8_t pool[8 * MIB];

static void lay_out(struct via_frame_buffer *buffers, size_t count)
{
    uint8_t *next = pool;

    for (size_t i = 0; i < count; next += 1 + buffers[i++].length) {
        buffers[i].data = next + 1;
        next[0] = next[1 + buffers[i].length] = GUARD;
    }
}

static const struct via_received_frame *expect_in(struct pair *pair, const struct via_frame_buffer *buffer,
                                                  size_t index, size_t length)
{
    const struct via_received_frame *frame = expect_frame(pair->receiver, index, length);
    const uint8_t *data = frame->data;

    assert_ptr_equal(data, buffer->data);
    assert_true(data[-1] == GUARD && data[buffer->length] == GUARD);
    return frame;
}

static void frames_land_in_their_streams_buffers(void **state)
{
    struct via_frame_buffer buffers[] = {
        {.length = 100, .stream = VIDEO}, {.length = 3 * MIB, .stream = VIDEO}, {.length = 999, .stream = AUDIO}};

    lay_out(buffers, 3);

    struct pair *pair =
        connect_pair(state, (struct via_receiver_options){.memory_bytes = 1, .buffers = buffers, .buffer_count = 3}, 0);
    assert_int_equal(via_sender_set_format(pair->sender, VIDEO, pattern(9), VIA_FORMAT_BYTES_MAX), 0);
    assert_int_equal(submit(pair->sender, VIDEO, 0, 3 * MIB) | submit(pair->sender, VIDEO, 1, 101), 0);

    const struct via_received_frame *first = expect_in(pair, &buffers[1], 0, 3 * MIB);
    assert_int_equal(first->format_length, VIA_FORMAT_BYTES_MAX);
    assert_memory_equal(first->format, pattern(9), VIA_FORMAT_BYTES_MAX);

    /* The second waits for the only buffer that it fits, and other streams pass it. */
    assert_int_equal(via_sender_set_format(pair->sender, AUDIO, "L24", 3), 0);
    assert_int_equal(submit(pair->sender, AUDIO, 2, 0), 0);
    assert_memory_equal(expect_in(pair, &buffers[2], 2, 0)->format, "L24", 3);
    assert_int_equal(submit(pair->sender, OTHER, 3, 1), 0);
    assert_not_in_range((uintptr_t)expect_frame(pair->receiver, 3, 1)->data, (uintptr_t)pool,
                        (uintptr_t)pool + sizeof pool);
    assert_false(memcmp(first->data, pattern(0), 3 * MIB));
    release(pair->receiver, first);
    assert_null(expect_in(pair, &buffers[1], 1, 101)->format);

    assert_int_equal(submit(pair->sender, VIDEO, 4, 3 * MIB + 1) | submit(pair->sender, VIDEO, 5, 100), 0);
    assert_int_equal(await_result(&pair->sent, 4)->error, -EMSGSIZE);
    assert_int_equal(expect_in(pair, &buffers[0], 5, 100)->missed, 1);
}

static void a_held_buffer_is_kept_from_the_next_sender(void **state)
{
    struct via_frame_buffer buffers[] = {{.length = MIB}, {.length = MIB}};

    lay_out(buffers, 2);

    struct pair *pair = connect_pair(state, (struct via_receiver_options){.buffers = buffers, .buffer_count = 2}, 0);
    assert_int_equal(submit(pair->sender, 0, 0, MIB), 0);

    const struct via_received_frame *held = expect_in(pair, &buffers[0], 0, MIB);
    await_result(&pair->sent, 0);
    close_sender(pair);
    expect_end(pair->receiver, 0, 0);
    connect_sender(pair, 0);
    assert_int_equal(submit(pair->sender, 0, 1, MIB) | submit(pair->sender, 0, 2, MIB), 0);
    expect_in(pair, &buffers[1], 1, MIB);
    expect_wait(pair->receiver, -ETIMEDOUT);
    assert_false(memcmp(held->data, pattern(0), MIB));
    release(pair->receiver, held);
    expect_in(pair, &buffers[0], 2, MIB);

    /* The sender forgets the buffers with the receiver. */
    uint16_t port = via_receiver_port(pair->receiver);
    close_receiver(pair);
    pair->receiver = open_receiver((struct via_receiver_options){.port = port}, NULL);
    await_count(&pair->sent.connections, 3);
    assert_int_equal(submit(pair->sender, 0, 3, 2 * MIB), 0);
    expect_frame(pair->receiver, 3, 2 * MIB);
}

/* Each source has more than a lane has receives. */
static void each_sender_fills_its_own_buffers(void **state)
{
    enum { EACH = 200 };
    static struct via_frame_buffer buffers[2 * EACH];

    for (uint32_t i = 0; i < 2 * EACH; i++)
        buffers[i] = (struct via_frame_buffer){.length = 10, .source = i % 2};
    lay_out(buffers, 2 * EACH);

    struct via_receiver_options options = {.depth = EACH, .buffers = buffers, .buffer_count = 2 * EACH, .senders = 2};
    struct pair *pair = connect_pair(state, options, 0);
    struct via_destination again = destination_at(via_receiver_port(pair->receiver));
    assert_int_equal(via_sender_add(pair->sender, &again), 1);
    for (uint32_t i = 0; i < 2 * EACH; i++) {
        struct via_frame frame = {&(struct iovec){(void *)pattern(i), 10}, 1, .user_data = i,
                                  .destinations = 1U << i % 2};

        assert_int_equal(via_sender_wait(pair->sender, 0, frame.destinations, PATIENCE_MS), 0);
        assert_int_equal(via_sender_submit(pair->sender, &frame), 0);
        assert_int_equal(expect_in(pair, &buffers[i], i, 10)->source, i % 2);
    }
}

static void bad_buffers_are_refused(void **state)
{
    const struct {
        struct via_receiver_options options;
        int error;
    } cases[] = {
        {{.buffer_count = 1}, -EINVAL},
        {{.buffers = &(struct via_frame_buffer){pool, .length = 1}}, -EINVAL},
        {{.buffers = &(struct via_frame_buffer){pool, .length = 1}, .buffer_count = UINT32_MAX}, -EINVAL},
        {{.buffers = &(struct via_frame_buffer){pool, .length = 0}, .buffer_count = 1}, -EINVAL},
        {{.buffers = &(struct via_frame_buffer){pool, 1, .source = 1}, .buffer_count = 1}, -EINVAL},
        {{.buffers = &(struct via_frame_buffer){"constant", .length = 1}, .buffer_count = 1}, -EFAULT},
        {{.senders = VIA_SENDERS_MAX + 1}, -EINVAL},
    };
    struct via_receiver *receiver;

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(via_receiver_open(&cases[i].options, &receiver), cases[i].error);
}

int test_buffers(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(frames_land_in_their_streams_buffers),
        PAIR_TEST(a_held_buffer_is_kept_from_the_next_sender),
        PAIR_TEST(each_sender_fills_its_own_buffers),
        PAIR_TEST(bad_buffers_are_refused),
    };

    return cmocka_run_group_tests_name("buffers", tests, NULL, NULL);
}
