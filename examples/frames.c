/* A second of video and sound, from one process to another.
 *
 *   frames PORT         receives, and prints what came
 *   frames HOST PORT    sends; either may start first */
#include <unistd.h>
#include <viaduct/media.h>

#include "example.h"

enum { VIDEO, AUDIO, FRAMES = 50, FRAME_US = 20000 };

static const struct via_media media[] = {
    [VIDEO] = {VIA_MEDIA_VIDEO, .rate = 50, .depth = 8, .width = 1280, .height = 720, .sampling = "YCbCr-4:2:2"},
    [AUDIO] = {VIA_MEDIA_AUDIO, .rate = 48000, .depth = 16, .channels = 2},
};

/* From here on, the frame's memory may be used again. */
static void on_frame(const struct via_frame_result *result, void *context)
{
    (void)context;
    if (result->outcome == VIA_FRAME_FAILED)
        warnx("a frame failed: %s", result->reason);
}

static void send_frames(struct via_destination destination)
{
    static char picture[1280 * 720 * 2], sound[960 * 4];
    const struct iovec parts[] = {[VIDEO] = {picture, sizeof picture}, [AUDIO] = {sound, sizeof sound}};
    struct via_stream_statistics statistics;
    struct via_sender *sender;

    check(via_sender_open(&(struct via_sender_options){.destinations = &destination, .on_frame = on_frame}, &sender));
    check(via_sender_set_media(sender, VIDEO, &media[VIDEO]));
    check(via_sender_set_media(sender, AUDIO, &media[AUDIO]));
    for (uint64_t i = 0; i < FRAMES; i++, usleep(FRAME_US)) {
        for (int stream = VIDEO; stream <= AUDIO; stream++) {
            struct via_frame frame = {.parts = &parts[stream],
                                      .part_count = 1,
                                      .stream = (uint16_t)stream,
                                      .timestamp_ns = i * FRAME_US * 1000,
                                      .deadline_us = FRAME_US};

            check(via_sender_wait(sender, frame.stream, 0, VIA_FOREVER)); /* for a connection, and for room */
            check(via_sender_submit(sender, &frame));
        }
    }
    check(via_sender_drain(sender, VIA_FOREVER));
    check(via_sender_statistics(sender, 0, &statistics));
    printf("sent %d frames; %d were late, and the slowest took %.2f ms\n", (int)statistics.total.frames,
           (int)statistics.total.late, (double)statistics.total.max_ns / 1e6);
    check(via_sender_close(sender));
}

static void receive_frames(uint16_t port)
{
    const struct via_received_frame *frame;
    struct via_receiver *receiver;
    size_t bytes = 0;

    /* With a delay, each picture comes out together with its sound. */
    check(via_receiver_open(&(struct via_receiver_options){.port = port, .delay_ms = 40}, &receiver));
    while (!via_receiver_wait(receiver, VIA_FOREVER, &frame)) { /* until the sender goes */
        if (frame->format) {
            printf("stream %u is ", frame->stream);
            print_text(frame->format, frame->format_length);
        }
        bytes += frame->length;
        check(via_receiver_release(receiver, frame));
    }
    check(via_receiver_ending(receiver, NULL)); /* fails if the sender died */
    printf("received %zu bytes\n", bytes);
    check(via_receiver_close(receiver));
}

int main(int argc, char **argv)
{
    if (argc == 2)
        receive_frames(parse_port(argv[1]));
    else if (argc == 3)
        send_frames((struct via_destination){argv[1], parse_port(argv[2])});
    else
        errx(2, "usage: frames [HOST] PORT");
    return 0;
}
