/* viaduct send: cuts stdin into frames. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "arguments.h"
#include "clock.h"
#include "commands.h"
#include "stream.h"

enum { KEY_FRAME_SIZE = 0x100, KEY_FPS, KEY_DEADLINE };
enum {
    WINDOW_BYTES = 16 << 20, /* of buffers, */
    BUFFERS_MIN = 3,         /* but at least one to fill, one that moves, and one that waits, */
    BUFFERS_MAX = 256,       /* and no more than this */
    CATCH_UP_NS = 500000000, /* further behind than this, we start the schedule anew */
    DEADLINE_MAX_SECONDS = 3600,
};

struct sending {
    struct via_destination destination;
    uint32_t frame_size, deadline_us;
    bool has_deadline;
    double fps;
    bool is_live; /* --fps was given */

    struct via_sender *sender;
    uint32_t buffer_count;
    struct buffer {
        void *bytes;
        sem_t is_free;
    } buffers[BUFFERS_MAX];
    uint64_t start_ns; /* of the schedule */
    atomic_bool is_connected, is_ending;
    _Atomic uint64_t lost; /* frames */
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct sending *sending = state->input;

    sending->has_deadline |= key == KEY_DEADLINE;
    sending->is_live |= key == KEY_FPS;
    if (key == KEY_FRAME_SIZE)
        sending->frame_size = parse_bytes(state, "frame-size", argument, VIA_FRAME_BYTES_MAX);
    else if (key == KEY_FPS)
        sending->fps = parse_fps(state, argument);
    else if (key == KEY_DEADLINE)
        sending->deadline_us = parse_microseconds(state, "deadline", argument, DEADLINE_MAX_SECONDS);
    else if (key == ARGP_KEY_ARG && !state->arg_num)
        sending->destination = parse_place(state, argument, 1);
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "give the receiver's HOST:PORT");
    else if (key == ARGP_KEY_END && sending->is_live && !sending->frame_size)
        argp_error(state, "--fps needs --frame-size");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void on_frame(const struct via_frame_result *result, void *context)
{
    struct sending *sending = context;

    if (result->error == -EMSGSIZE)
        status_fail("%s; give it more with --memory", result->reason);
    if (!result->context)
        return;
    sending->lost += result->outcome == VIA_FRAME_FAILED;
    sem_post(&((struct buffer *)result->context)->is_free);
}

/* It exits by itself, because the main thread may be waiting for input. */
static void on_state(const struct via_stream_change *change, void *context)
{
    struct sending *sending = context;
    bool was_connected = atomic_exchange(&sending->is_connected, change->state == VIA_STREAM_CONNECTED);

    if (change->state != VIA_STREAM_DISCONNECTED || sending->is_ending)
        return;
    if (change->error == -EPROTO || change->error == -EPROTONOSUPPORT || change->error == -EACCES)
        status_fail("%s", change->reason);
    if (was_connected && !sending->is_live)
        status_fail("the receiver has gone before the end: %s", change->reason);
    if (was_connected)
        status_warn("the receiver has gone, and frames are lost until it is back: %s", change->reason);
    status_waiting("waiting for the receiver: %s", change->reason);
}

/* With no --frame-size, a frame is whatever one read brings, so that a trickle is not held back. */
static size_t read_frame(char *bytes, size_t frame_size)
{
    size_t length = 0;

    do {
        ssize_t count = read(STDIN_FILENO, bytes + length, frame_size ? frame_size - length : PIPE_BYTES);
        if (count > 0)
            length += (size_t)count;
        else if (!count)
            break;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            status_fail("cannot read the input: %m");
    } while (!length || length < frame_size);
    return length;
}

/* Sleeps until the frame is due, and returns its timestamp. */
static uint64_t pace(struct sending *sending, uint64_t index)
{
    uint64_t now_ns = clock_ns();

    if (!sending->is_live)
        return now_ns;

    uint64_t offset_ns = seconds_to_ns((double)index / sending->fps);
    if (!index || now_ns > sending->start_ns + offset_ns + CATCH_UP_NS)
        sending->start_ns = now_ns - offset_ns;

    uint64_t due_ns = sending->start_ns + offset_ns;
    struct timespec due = {(time_t)(due_ns / 1000000000), (long)(due_ns % 1000000000)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR) {
    }
    return due_ns;
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore)) {
    }
}

/* Returns the bytes that were read. */
static uint64_t send_input(struct sending *sending)
{
    uint64_t total = 0;

    for (uint64_t index = 0;; index++) {
        struct buffer *buffer = &sending->buffers[index % sending->buffer_count];

        await(&buffer->is_free);

        struct iovec part = {buffer->bytes, read_frame(buffer->bytes, sending->frame_size)};
        if (!part.iov_len)
            return total;
        total += part.iov_len;

        struct via_frame frame = {.parts = &part,
                                  .part_count = 1,
                                  .timestamp_ns = pace(sending, index),
                                  .deadline_us = sending->deadline_us,
                                  .context = buffer};
        int error = via_sender_submit(sending->sender, &frame);
        if (error && (error != -ENOTCONN || !sending->is_live))
            status_fail("%s", error == -ENOTCONN ? "the receiver has gone before the end" : via_last_error());
        if (error) {
            sending->lost++;
            status_count_drop();
            sem_post(&buffer->is_free);
        }
        /* A terminal would let us read on past the end. */
        if (part.iov_len < sending->frame_size)
            return total;
    }
}

/* There is a place in the queue for this frame, beyond the buffers'. */
static bool send_end(struct sending *sending, uint64_t total)
{
    sending->is_ending = true;

    int error = via_sender_submit(sending->sender, &(struct via_frame){.user_data = total}), drained;
    while ((drained = via_sender_drain(sending->sender, VIA_FOREVER)) == -EINTR) {
    }
    return !error && !drained;
}

static void make_buffers(struct sending *sending)
{
    uint32_t size = sending->frame_size ? sending->frame_size : PIPE_BYTES, count = WINDOW_BYTES / size;

    sending->buffer_count = count < BUFFERS_MIN ? BUFFERS_MIN : count > BUFFERS_MAX ? BUFFERS_MAX : count;
    for (uint32_t i = 0; i < sending->buffer_count; i++) {
        sem_init(&sending->buffers[i].is_free, 0, 1);
        if (posix_memalign(&sending->buffers[i].bytes, (size_t)getpagesize(), size))
            status_fail("there is no memory for frames of %u bytes", size);
    }
}

int send_command(int argc, char **argv)
{
    static const struct argp_option known[] = {
        {"frame-size", KEY_FRAME_SIZE, "BYTES",
         .doc = "Cut the input into frames of this size, such as 3110400, 64k or 8M (powers of 1024), up to 256M. The "
                "last may be short. Default: whatever one read brings, up to 1M."},
        {"fps", KEY_FPS, "RATE",
         .doc = "Send this many frames a second, such as 60, 59.94 or 60000/1001: 0.001 to 1000000. It needs "
                "--frame-size. If the receiver goes away, frames are dropped until one is back. Default: as fast as "
                "the receiver takes them."},
        {"deadline", KEY_DEADLINE, "MS",
         .doc = "Count a frame that takes longer as late: a time such as 16.7, 500us or 2s, up to 3600s, or 0 for "
                "none. Default: one frame's time with --fps, and else none."},
        {0},
    };
    const struct argp parser = {
        .options = known,
        .parser = parse_option,
        .args_doc = "[HOST:]PORT",
        .doc = "Send the standard input to 'viaduct recv', which may start earlier or later."
               "\vWith no HOST, the receiver is on this host. Write an IPv6 address as [::1]:9000. A slow receiver "
               "slows the sender down.\n\n"
               "Exit status:\n"
               "  0   The receiver wrote out every byte.\n"
               "  1   It did not, or the NIC cannot open.\n" EXIT_USAGE_HELP,
        .children = status_settings(),
    };
    static struct sending sending;

    argp_parse(&parser, argc, argv, 0, NULL, &sending);
    if (sending.is_live && !sending.has_deadline)
        sending.deadline_us = (uint32_t)ceil(1e6 / sending.fps);
    status_init(STDIN_FILENO);
    /* A refusal soon replaces this. Silence does so only after the peer timeout, if ever. */
    status_waiting(
        "waiting for the receiver: no answer yet: the keys differ, a firewall is in the way, or it is stopped");
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_BYTES); /* a smaller pipe is only slower */
    make_buffers(&sending);

    struct via_sender_options options = {.destinations = &sending.destination,
                                         .depth = sending.buffer_count + 1,
                                         .on_frame = on_frame,
                                         .on_state = on_state,
                                         .context = &sending};
    if (via_sender_open(&options, &sending.sender) ||
        (sending.is_live && via_sender_set_format(sending.sender, 0, LIVE_FORMAT, sizeof LIVE_FORMAT)))
        status_fail("%s", via_last_error());
    status_start(sending.sender, NULL);
    while (via_sender_wait(sending.sender, 0, 0, VIA_FOREVER) == -EINTR) {
    }

    bool is_whole = send_end(&sending, send_input(&sending));
    status_stop();
    /* A close would tell the receiver of a clean end. */
    if (is_whole)
        via_sender_close(sending.sender);
    if (sending.lost)
        status_fail("the receiver has gone, and at least %" PRIu64 " frames were lost", (uint64_t)sending.lost);
    if (!is_whole)
        status_fail("the receiver has gone without writing out every byte");
    return EXIT_SUCCESS;
}
