/* viaduct recv: writes frames to stdout. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "commands.h"
#include "stream.h"

enum { KEY_DELAY = 0x100, KEY_MEMORY };
enum { DELAY_MAX_SECONDS = 10 };

struct receiving {
    struct via_receiver_options options;
    struct via_receiver *receiver;
    uint64_t written; /* bytes */
    bool is_live, has_gaps;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct receiving *receiving = state->input;
    struct via_receiver_options *options = &receiving->options;

    if (key == KEY_DELAY) {
        options->delay_ms = (parse_microseconds(state, "delay", argument, DELAY_MAX_SECONDS) + 999) / 1000;
    } else if (key == KEY_MEMORY) {
        options->memory_bytes = parse_bytes(state, "memory", argument, UINT32_C(2) << 30);
    } else if (key == ARGP_KEY_ARG && !state->arg_num) {
        struct via_destination place = parse_place(state, argument, 0);
        options->host = place.host;
        options->port = place.port;
    } else if (key == ARGP_KEY_NO_ARGS) {
        argp_error(state, "give a PORT to listen on");
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* Some file systems report a full disk only now. */
static void close_output(void)
{
    if (close(STDOUT_FILENO))
        status_fail("cannot write the output: %m");
}

static void write_out(const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = write(STDOUT_FILENO, bytes + done, length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            status_fail("cannot write the output: %m");
    }
}

/* Returns whether more is to come. */
static bool take(struct receiving *receiving, const struct via_received_frame *frame)
{
    bool is_end = !frame->length;

    if (frame->format)
        receiving->is_live =
            frame->format_length == sizeof LIVE_FORMAT && !memcmp(frame->format, LIVE_FORMAT, sizeof LIVE_FORMAT);
    if (frame->missed)
        status_warn("%" PRIu64 " frames did not come here", frame->missed);
    write_out(frame->data, frame->length);
    receiving->written += frame->length;
    receiving->has_gaps |= frame->missed || (is_end && frame->user_data && frame->user_data != receiving->written);
    if (is_end)
        close_output();
    via_receiver_release(receiving->receiver, frame);
    return !is_end;
}

/* A connection has ended with no empty frame. Returns whether more is to come. */
static bool take_ending(struct receiving *receiving)
{
    if (!via_receiver_ending(receiving->receiver, NULL)) {
        close_output();
        return false;
    }
    if (!receiving->is_live)
        status_fail("the sender has gone before the end, after %" PRIu64 " bytes: %s", receiving->written,
                    via_last_error());
    status_warn("the sender has gone; waiting for another");
    receiving->has_gaps = true;
    return true;
}

static void receive_all(struct receiving *receiving)
{
    for (bool more = true; more;) {
        const struct via_received_frame *frame;
        int error = via_receiver_wait(receiving->receiver, VIA_FOREVER, &frame);

        if (!error)
            more = take(receiving, frame);
        else if (error == -ECONNRESET)
            more = take_ending(receiving);
        else if (error != -EINTR)
            status_fail("%s", via_last_error());
    }
}

int recv_command(int argc, char **argv)
{
    static const struct argp_option known[] = {
        {"delay", KEY_DELAY, "MS",
         .doc = "Smooth jitter: hold frames back for about this long, and write them at the pace at which they were "
                "sent. A time such as 40, 500us or 2s, up to 10s. Default: 0."},
        {"memory", KEY_MEMORY, "BYTES",
         .doc = "Keep at most this much of frames, such as 64M (a power of 1024), up to 2G. Default: 512M."},
        {0},
    };
    const struct argp parser = {
        .options = known,
        .parser = parse_option,
        .args_doc = "[ADDRESS:]PORT",
        .doc = "Write what 'viaduct send' sends to the standard output.\v"
               "With no ADDRESS, it listens on all of the host's. Write an IPv6 address as [::1]:9000. Port 0 picks a "
               "free one, and prints it. If a sender that had --fps goes away, this waits for another.\n\n"
               "Exit status:\n"
               "  0   Every byte of the sender's input was written out.\n"
               "  1   Some were not, or the NIC cannot open.\n" EXIT_USAGE_HELP,
        .children = status_settings(),
    };
    struct receiving receiving = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &receiving);
    status_init(STDOUT_FILENO);
    /* Fail with a reason instead. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES); /* a smaller pipe is only slower */
    if (via_receiver_open(&receiving.options, &receiving.receiver))
        status_fail("%s", via_last_error());
    if (!receiving.options.port)
        status_warn("listening on port %u", via_receiver_port(receiving.receiver));
    status_waiting("waiting for a sender on port %u", via_receiver_port(receiving.receiver));
    status_start(NULL, receiving.receiver);
    receive_all(&receiving);
    status_stop();
    via_receiver_close(receiving.receiver);
    if (receiving.has_gaps)
        status_fail("part of the input is missing from the output");
    return EXIT_SUCCESS;
}
