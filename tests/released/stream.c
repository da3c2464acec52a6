/* From docs/streams.md of release 0.1.0. */
#include <semaphore.h>
#include <unistd.h>
#include <viaduct/stream.h>

#include "program.h"

static sem_t connected, delivered;

static void on_state(const struct via_stream_change *change, void *context)
{
    (void)context;
    if (change->state == VIA_STREAM_CONNECTED)
        sem_post(&connected);
}

static void on_frame(const struct via_frame_result *result, void *context)
{
    (void)context;
    require(result->outcome == VIA_FRAME_DELIVERED || result->outcome == VIA_FRAME_LATE);
    sem_post(result->context);
}

int main(void)
{
    static char picture[2 * VIA_FRAME_SMALL_BYTES];
    struct via_destination to = {"localhost", 9000};
    struct via_stream_statistics statistics;
    const struct via_received_frame *frame;
    struct via_receiver *receiver;
    struct via_sender *sender;

    sem_init(&connected, 0, 0);
    sem_init(&delivered, 0, 0);
    check(via_sender_open(&(struct via_sender_options){&to, .on_frame = on_frame, .on_state = on_state}, &sender));
    require(via_sender_submit(sender, &(struct via_frame){&(struct iovec){picture, 1}, 1}) == -ENOTCONN);
    check(via_receiver_open(&(struct via_receiver_options){.port = 9000, .delay_ms = 5}, &receiver));
    check(via_sender_set_format(sender, 7, "uyvy", 4));
    require(!sem_wait(&connected));

    for (uint64_t i = 0; i < 3; i++) {
        memset(picture, 'a' + (int)i, sizeof picture);
        check(via_sender_submit(sender, &(struct via_frame){&(struct iovec){picture, sizeof picture}, 1, .stream = 7,
                                                            .timestamp_ns = i * 1000000, .user_data = 100 + i,
                                                            .deadline_us = 16667, .context = &delivered}));
        require(!sem_wait(&delivered) && becomes_readable(via_receiver_fd(receiver)));
        check(via_receiver_wait(receiver, 0, &frame));
        require(frame->length == sizeof picture && !memcmp(frame->data, picture, sizeof picture));
        require((uintptr_t)frame->data % (uintptr_t)getpagesize() == 0);
        require(frame->stream == 7 && frame->timestamp_ns == i * 1000000 && frame->user_data == 100 + i);
        require(frame->sequence == i && !frame->missed);
        require(i ? !frame->format : frame->format_length == 4 && !memcmp(frame->format, "uyvy", 4));
        check(via_receiver_release(receiver, frame));
    }
    check(via_sender_drain(sender, PATIENCE_MS));
    check(via_sender_statistics(sender, 0, &statistics));
    require(statistics.connected && statistics.total.frames == 3 && statistics.total.bytes == 3 * sizeof picture);
    check(via_sender_close(sender));
    require(via_receiver_wait(receiver, PATIENCE_MS, &frame) == -ECONNRESET);
    require(via_receiver_wait(receiver, 0, &frame) == -ETIMEDOUT);
    check(via_receiver_close(receiver));
    return 0;
}
