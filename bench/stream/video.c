/* video viaduct|tcp SIZE SECONDS [NAME=NUMBER...]
 * Sends frames of that size at 60 a second to another process, which under scripts/two-hosts is on host B. `settings`
 * has the names, which are for Viaduct alone.
 *
 * A frame's latency runs from the moment that it is due until the receiving program has all of it. So a sender that
 * falls behind is charged for that. The sender goes round several buffers, and stamps each frame in every 64 KiB; a
 * frame that does not arrive in order and with its stamps is lost. Nothing is pinned. */
#include <err.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <viaduct/stream.h>

#include "common.h"

enum { FPS = 60, BUFFERS = 4, STAMP_BYTES = 64 << 10, WARM_UP_FRAMES = 15 };

static unsigned own_buffers; /* the receiving program supplies the frames' memory */
static unsigned senders = 1; /* each sends frames of its share of the size, to the one receiver */

static const struct setting settings[] = {{"own_buffers", &own_buffers}, {"senders", &senders}, {0}};

static size_t frame_bytes, frame_count; /* the warm-up included */
static struct {
    sem_t listening;
    uint16_t port;
    double start, core_share;
    size_t intact;
    double latencies[];
} * shared;

static void check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", via_last_error());
}

static double due_time(size_t index)
{
    return shared->start + (double)index / FPS;
}

/* ---- Receiving ---- */

static void note_arrival(size_t index, const char *frame, size_t length)
{
    static double first_cpu, first_time;
    double now = now_seconds(), cpu = (double)clock() / CLOCKS_PER_SEC;
    bool intact = length == frame_bytes;

    for (size_t at = 0; intact && at + sizeof index <= length; at += STAMP_BYTES)
        intact = !memcmp(frame + at, &index, sizeof index);
    if (index < WARM_UP_FRAMES) {
        first_cpu = cpu;
        first_time = now;
    } else if (intact) {
        shared->latencies[shared->intact++] = now - due_time(index);
        shared->core_share = (cpu - first_cpu) / (now - first_time);
    }
}

static void receive_frames(void)
{
    const struct via_received_frame *frame;
    struct via_frame_buffer buffers[BUFFERS * VIA_SENDERS_MAX];
    struct via_receiver_options options = {.buffers = own_buffers ? buffers : NULL, .senders = senders};
    struct via_receiver *receiver;

    move_to_host_b();
    for (unsigned i = 0; own_buffers && i < BUFFERS * senders; i++)
        buffers[options.buffer_count++] =
            (struct via_frame_buffer){allocate_touched(frame_bytes), frame_bytes, .source = i % senders};
    check(via_receiver_open(&options, &receiver));
    shared->port = via_receiver_port(receiver);
    sem_post(&shared->listening);
    for (size_t left = frame_count * senders; left && !via_receiver_wait(receiver, VIA_FOREVER, &frame); left--) {
        note_arrival(frame->sequence, frame->data, frame->length);
        check(via_receiver_release(receiver, frame));
    }
    check(via_receiver_close(receiver));
}

static void receive_tcp(void)
{
    char *frame = allocate_touched(frame_bytes);

    move_to_host_b();

    int listener = tcp_listen(&shared->port);
    sem_post(&shared->listening);

    int fd = tcp_accept(listener);
    for (size_t index = 0; index < frame_count; index++)
        note_arrival(index, frame, (size_t)must(recv(fd, frame, frame_bytes, MSG_WAITALL), "recv"));
    free(frame);
}

/* ---- Sending ---- */

/* A sender that is still at it a second after the end gives up, and the rest is lost. */
static bool is_in_time(size_t index)
{
    return index <= WARM_UP_FRAMES || (index < frame_count && now_seconds() < due_time(frame_count) + 1);
}

/* Returns the next frame, once it is due. */
static struct iovec produce(size_t index)
{
    static char *buffers[BUFFERS];

    for (size_t i = 0; !index && i < BUFFERS; i++)
        buffers[i] = allocate_touched(frame_bytes);
    /* What the start cost, in page faults and in opening the window, is not carried over. */
    if (!index || index == WARM_UP_FRAMES)
        shared->start = now_seconds() + (index ? 0.1 : 0) - (double)index / FPS;
    for (size_t at = 0; at + sizeof index <= frame_bytes; at += STAMP_BYTES)
        memcpy(buffers[index % BUFFERS] + at, &index, sizeof index);

    double due = due_time(index);
    struct timespec when = {(time_t)due, (long)((due - (double)(time_t)due) * 1e9)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when, NULL)) {
    }
    return (struct iovec){buffers[index % BUFFERS], frame_bytes};
}

static void on_frame(const struct via_frame_result *result, void *free_buffers)
{
    (void)result;
    sem_post(free_buffers);
}

static void send_frames(void)
{
    struct via_destination destination = {server_address(), shared->port};
    struct via_sender *all[VIA_SENDERS_MAX];
    sem_t free_buffers[VIA_SENDERS_MAX];
    const unsigned count = senders;

    for (unsigned i = 0; i < count; i++) {
        struct via_sender_options options = {
            .destinations = &destination, .on_frame = on_frame, .context = &free_buffers[i]};

        sem_init(&free_buffers[i], 0, BUFFERS);
        check(via_sender_open(&options, &all[i]));
        check(via_sender_wait(all[i], 0, 0, VIA_FOREVER));
    }
    for (size_t index = 0; is_in_time(index); index++) {
        for (unsigned i = 0; i < count; i++)
            sem_wait(&free_buffers[i]);

        struct iovec part = produce(index);
        for (unsigned i = 0; i < count; i++)
            check(via_sender_submit(all[i], &(struct via_frame){.parts = &part, .part_count = 1}));
    }
    /* The receiver counts what is lost, and stops at the first close. */
    for (unsigned i = 0; i < count; i++)
        via_sender_drain(all[i], VIA_FOREVER);
    for (unsigned i = 0; i < count; i++)
        check(via_sender_close(all[i]));
}

static void send_tcp(void)
{
    int fd = tcp_connect(shared->port);

    for (size_t index = 0; is_in_time(index); index++) {
        struct iovec part = produce(index);
        for (size_t done = 0; done < part.iov_len;)
            done += (size_t)must(send(fd, (char *)part.iov_base + done, part.iov_len - done, 0), "send");
    }
    close(fd);
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double percentile_us(size_t percent)
{
    return 1e6 * shared->latencies[(shared->intact * percent + 99) / 100 - 1];
}

int main(int argc, char **argv)
{
    bool tcp = argc == 4 && !strcmp(argv[1], "tcp");

    if (!tcp && (argc < 4 || strcmp(argv[1], "viaduct") != 0))
        errx(2, "usage: video viaduct|tcp SIZE SECONDS [NAME=NUMBER...]");
    for (int i = 4; i < argc; i++)
        read_setting(settings, argv[i]);
    if (!senders || senders > VIA_SENDERS_MAX)
        errx(2, "from 1 to %d senders", VIA_SENDERS_MAX);

    size_t measured = (size_t)(parse_number(argv[3]) * FPS);
    frame_count = WARM_UP_FRAMES + measured;
    frame_bytes = (size_t)parse_number(argv[2]) / senders;
    shared = allocate_shared(sizeof *shared + frame_count * senders * sizeof(double));
    sem_init(&shared->listening, 1, 0);

    pid_t child = child_start(tcp ? receive_tcp : receive_frames);
    sem_wait(&shared->listening);
    (tcp ? send_tcp : send_frames)();
    must(waitpid(child, NULL, 0), "waitpid");
    if (!shared->intact)
        errx(EXIT_FAILURE, "no frame arrived");
    qsort(shared->latencies, shared->intact, sizeof(double), compare);
    printf("frames %zu\n", measured * senders - shared->intact); /* lost */
    printf("p50_us %g\np99_us %g\nmax_us %g\n", percentile_us(50), percentile_us(99), percentile_us(100));
    printf("%%core %g\n", 100 * shared->core_share);
    return 0;
}
