/* Scenes for streams and jobs. */
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <viaduct/job.h>
#include <viaduct/stream.h>

#include "shortage.h"

enum { LONG_BYTES = 200 * 1024, SHORT_BYTES = 100 };

static uint8_t payload[LONG_BYTES];

static size_t length_of(unsigned index)
{
    return index ? LONG_BYTES : SHORT_BYTES;
}

/* ---- Streams ---- */

static struct via_sender *sender;
static struct via_receiver *receiver;
static atomic_int outcome; /* of the sender's last try to connect, or 1 */

static void note_state(const struct via_stream_change *change, void *context)
{
    (void)context;
    if (change->state != VIA_STREAM_CLOSED)
        outcome = change->state == VIA_STREAM_CONNECTED ? 0 : change->error;
}

static void ignore_result(const struct via_frame_result *result, void *context)
{
    (void)result;
    (void)context;
}

static void send_frames(uint16_t port)
{
    outcome = 1;
    must(via_sender_open(&(struct via_sender_options){.destinations = &(struct via_destination){server_host, port},
                                                      .on_frame = ignore_result,
                                                      .on_state = note_state},
                         &sender));
    must(via_sender_set_format(sender, 0, payload, SHORT_BYTES));
    for (; outcome > 0; keep_waiting())
        usleep(100);
    if (outcome)
        give_up("connecting", strerror(-outcome));
    for (unsigned i = 0; i < 2; i++)
        must(via_sender_submit(sender, &(struct via_frame){&(struct iovec){payload, length_of(i)}, .part_count = 1}));
    await(via_sender_drain(sender, GLANCE_MS));
}

static void receive_frames(void)
{
    const struct via_received_frame *frame = NULL;

    must(via_receiver_fd(receiver));
    for (unsigned i = 0; i < 2; i++) {
        await(via_receiver_wait(receiver, GLANCE_MS, &frame));
        if (frame->missed)
            give_up("a frame", "it was missed");
        assert_int_equal(frame->length, length_of(i));
        assert_filled(frame->data, frame->length, 1);
        if (!i)
            assert_filled(frame->format, SHORT_BYTES, 1);
        must(via_receiver_release(receiver, frame));
    }
}

static void play_stream(void)
{
    fill(payload, sizeof payload, 1);
    if (is_server)
        must(via_receiver_open(&(struct via_receiver_options){.memory_bytes = MIB}, &receiver));

    uint16_t port = is_server ? via_receiver_port(receiver) : 0;
    trade(&port, sizeof port);
    if (is_server)
        receive_frames();
    else
        send_frames(port);
    rendezvous();
}

static void clear_stream(void)
{
    assert_ok(sender ? via_sender_close(sender) : 0);
    assert_ok(receiver ? via_receiver_close(receiver) : 0);
    sender = NULL;
    receiver = NULL;
}

const struct scene stream_scene = {.name = "stream", .play = play_stream, .clear = clear_stream};

/* ---- Jobs ---- */

static struct via_job *job;
static unsigned received;
static pthread_t launcher;
static int ends[2]; /* the launcher's, and the rank's */

/* Does for two ranks what `viaduct run -n` does. */
static void *launch(void *unused)
{
    uint8_t cards[2][256];
    uint32_t length = 0;

    inject_spare_thread();
    while (recv(ends[0], &length, sizeof length, MSG_WAITALL) == sizeof length && length <= sizeof *cards &&
           recv(ends[0], cards[0], length, MSG_WAITALL) == length &&
           try_trade(memcpy(cards[1], cards[0], length), length))
        for (int rank = 0; rank < 2; rank++)
            send(ends[0], cards[rank != is_server], length, MSG_NOSIGNAL);
    shutdown(ends[0], SHUT_RDWR);
    return unused;
}

static void set_number(const char *variable, unsigned long number)
{
    char text[24];

    snprintf(text, sizeof text, "%lu", number);
    assert_ok(setenv(variable, text, 1));
}

static void prepare_job(void)
{
    struct stat status;

    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    assert_ok(fstat(ends[1], &status));
    set_number("VIADUCT_RANK", is_server);
    set_number("VIADUCT_RANKS", 2);
    set_number("VIADUCT_LAUNCHER_FD", (unsigned long)ends[1]);
    set_number("VIADUCT_LAUNCHER_INODE", status.st_ino);
    assert_ok(pthread_create(&launcher, NULL, launch, NULL));
}

static void check_message(struct via_job *unused, const struct via_job_message *message, void *context)
{
    (void)unused;
    (void)context;
    assert_int_equal(message->length, length_of(received++));
    assert_filled(message->data, message->length, 1);
}

static void play_job(void)
{
    received = 0;
    fill(payload, sizeof payload, 1);
    must(via_job_join(&(struct via_job_options){.receive = check_message}, &job));
    for (unsigned i = 0; i < 2; i++)
        must(via_job_send(job, !is_server, 0, payload, length_of(i)));
    while (received < 2)
        await(via_job_wait(job, GLANCE_MS));
    must(via_job_barrier(job));
}

static void clear_job(void)
{
    if (job)
        via_job_leave(job);
    job = NULL;
    shutdown(ends[0], SHUT_RDWR);
    assert_ok(pthread_join(launcher, NULL));
    close(ends[0]);
    close(ends[1]);
}

const struct scene job_scene = {.name = "job", .prepare = prepare_job, .play = play_job, .clear = clear_job};
