#include "fixture.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <time.h>

static int descriptors_before;

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    while (folder && readdir(folder))
        count++;
    return folder && !closedir(folder) ? count : -1;
}

int pair_setup(void **state)
{
    descriptors_before = count_descriptors();
    *state = calloc(1, sizeof(struct pair));
    return !*state || descriptors_before < 0;
}

int pair_teardown(void **state)
{
    struct pair *pair = *state;

    if (pair->sender)
        close_sender(pair);
    if (pair->receiver)
        close_receiver(pair);
    /* An end that closed itself is still tidying up after its last callback. */
    for (int waited = 0; count_descriptors() > descriptors_before && waited < PATIENCE_MS; waited++)
        usleep(1000);
    assert_int_equal(count_descriptors(), descriptors_before);
    free(pair);
    return 0;
}

static void note_frame(const struct via_frame_result *result, void *context)
{
    struct notes *notes = context;
    size_t index = (uintptr_t)result->context;

    notes->results[index] = *result;
    if (notes->after_frame)
        notes->after_frame(notes, result);
    notes->calls[index]++;
    notes->callbacks++;
}

static void note_state(const struct via_stream_change *change, void *context)
{
    struct notes *notes = context;

    if (notes->after_state)
        notes->after_state(notes, change);
    if (change->state == VIA_STREAM_DISCONNECTED)
        notes->error = change->error;
    ++*(change->state == VIA_STREAM_CONNECTED      ? &notes->connections
        : change->state == VIA_STREAM_DISCONNECTED ? &notes->disconnections
                                                   : &notes->closings);
}

static void enter_network(int fd)
{
    assert_int_equal(setns(fd, CLONE_NEWNET), 0);
    close(fd);
}

struct via_receiver *open_receiver(struct via_receiver_options options, struct notes *notes)
{
    const char *network = getenv("VIADUCT_TEST_NETNS");
    int home = network ? open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC) : -1;
    struct via_receiver *receiver;

    options.on_state = notes ? note_state : NULL;
    options.context = notes;
    if (network)
        enter_network(open(network, O_RDONLY | O_CLOEXEC));

    int error = via_receiver_open(&options, &receiver);
    if (network)
        enter_network(home);
    if (error)
        fail_msg("%s", via_last_error());
    return receiver;
}

struct via_destination destination_at(uint16_t port)
{
    return (struct via_destination){getenv("VIADUCT_TEST_NETNS") ? getenv("HOST_B") : NULL, port};
}

struct via_sender *open_sender(struct via_sender_options options, const uint16_t *ports, struct notes *notes)
{
    struct via_destination destinations[VIA_RECEIVERS_MAX];
    struct via_sender *sender;

    for (uint32_t i = 0; ports && (!i || i < options.destination_count); i++)
        destinations[i] = destination_at(ports[i]);
    options.destinations = ports ? destinations : options.destinations;
    options.on_frame = note_frame;
    options.on_state = note_state;
    options.context = notes;
    if (via_sender_open(&options, &sender))
        fail_msg("%s", via_last_error());
    return sender;
}

void connect_sender(struct pair *pair, uint32_t depth)
{
    uint16_t port = via_receiver_port(pair->receiver);
    unsigned connections = pair->sent.connections;

    pair->sender = open_sender((struct via_sender_options){.depth = depth}, &port, &pair->sent);
    await_count(&pair->sent.connections, connections + 1);
}

struct pair *connect_pair(void **state, struct via_receiver_options options, uint32_t depth)
{
    struct pair *pair = *state;

    pair->receiver = open_receiver(options, &pair->received);
    connect_sender(pair, depth);
    return pair;
}

void close_sender(struct pair *pair)
{
    assert_int_equal(via_sender_close(pair->sender), 0);
    pair->sender = NULL;
}

void close_receiver(struct pair *pair)
{
    assert_int_equal(via_receiver_close(pair->receiver), 0);
    pair->receiver = NULL;
}

uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void await_count(const atomic_uint *count, unsigned least)
{
    for (uint64_t end_ns = now_ns() + PATIENCE_MS * UINT64_C(1000000); *count < least; usleep(50))
        assert_true(now_ns() < end_ns);
}

void await_error(const struct notes *notes, int error)
{
    for (unsigned seen = 0; notes->error != error;)
        await_count(&notes->disconnections, ++seen);
}

const struct via_frame_result *await_result(struct notes *notes, size_t index)
{
    await_count(&notes->calls[index], 1);
    return &notes->results[index];
}

uint32_t draw(uint64_t *seed, uint32_t below)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)((*seed >> 32) * below >> 32);
}

static uint64_t words[PATTERN_BYTES / sizeof(uint64_t) + RESULTS_MAX];

/* Before there is a thread, so a sanitizer would spend its time for nothing. */
__attribute__((constructor, no_sanitize("thread"))) static void fill_pattern(void)
{
    uint64_t word = 1;

    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = word = (word ^ word >> 29) * 6364136223846793005 + i;
}

const uint8_t *pattern(size_t index)
{
    return (const uint8_t *)words + index;
}

int submit(struct via_sender *sender, uint16_t stream, size_t index, size_t length)
{
    struct iovec part = {(void *)pattern(index), length};
    struct via_frame frame = {&part, 1, stream, .user_data = index, .context = (void *)index};

    return via_sender_submit(sender, &frame);
}

const struct via_received_frame *next_frame(struct via_receiver *receiver)
{
    const struct via_received_frame *frame = NULL;

    assert_int_equal(via_receiver_wait(receiver, PATIENCE_MS, &frame), 0);
    return frame;
}

const struct via_received_frame *expect_frame(struct via_receiver *receiver, size_t index, size_t length)
{
    const struct via_received_frame *frame = next_frame(receiver);

    assert_int_equal(frame->user_data, index);
    assert_int_equal(frame->length, length);
    assert_false(memcmp(frame->data, pattern(index), length));
    return frame;
}

void expect_wait(struct via_receiver *receiver, int error)
{
    const struct via_received_frame *frame;

    assert_int_equal(via_receiver_wait(receiver, error == -ETIMEDOUT ? MOMENT_MS : PATIENCE_MS, &frame), error);
}

void expect_end(struct via_receiver *receiver, uint32_t source, int ending)
{
    uint32_t whose = UINT32_MAX;

    expect_wait(receiver, -ECONNRESET);
    assert_int_equal(via_receiver_ending(receiver, &whose), ending);
    assert_int_equal(whose, source);
}

void release(struct via_receiver *receiver, const struct via_received_frame *frame)
{
    assert_int_equal(via_receiver_release(receiver, frame), 0);
}
