/* The frames of a stream, one way. Its own threads do the work, so ours sleep. Frames stay where they land, in the
 * receiver's memory; only the last is copied out, to be checked. */
#include "way.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <viaduct/stream.h>

static struct via_sender *sender;
static struct via_receiver *receiver;
static const struct via_received_frame *last;
static sem_t delivered;

static void check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", via_last_error());
}

static void on_frame(const struct via_frame_result *result, void *context)
{
    (void)context;
    if (result->outcome == VIA_FRAME_FAILED)
        errx(EXIT_FAILURE, "%s", result->reason);
    sem_post(&delivered);
}

void way_open(void)
{
    struct via_destination ours = {0}, theirs;

    require(plan.op == SEND && plan.qps * plan.threads * plan.pieces == 1 && !plan.both && !plan.waits && !plan.cold &&
            plan.size <= VIA_FRAME_BYTES_MAX / 4);
    if (plan.end) {
        /* Room for a window and the frame that we hold, and no more, since a warm-up must touch it all. */
        size_t room = (plan.window + 2) * (plan.size + (size_t)getpagesize());
        check(via_receiver_open(&(struct via_receiver_options){.depth = plan.window + 2, .memory_bytes = room},
                                &receiver));
        ours.port = via_receiver_port(receiver);
    }
    swap(&ours, &theirs, sizeof ours);
    theirs.host = host_address(true);
    sem_init(&delivered, 0, 0);
    if (!plan.end)
        check(via_sender_open(
            &(struct via_sender_options){.destinations = &theirs, .depth = plan.window, .on_frame = on_frame},
            &sender));
}

void way_post(struct lane *lane, unsigned qp, const struct message *message)
{
    const struct via_frame frame = {.parts = message->pieces, .part_count = 1};
    int result;

    (void)lane, (void)qp;
    while ((result = via_sender_submit(sender, &frame)) == -ENOTCONN || result == -ENOBUFS)
        check(via_sender_wait(sender, 0, 0, VIA_FOREVER));
    check(result);
}

void way_expect(const struct message *message)
{
    (void)message;
}

void way_poll(struct lane *lane)
{
    if (sender) {
        if (lane->completed == lane->posted)
            sched_yield();
        else if (!sem_wait(&delivered))
            note_completed(lane);
        return;
    }

    const struct via_received_frame *frame;
    int result = via_receiver_wait(receiver, is_owed_sends() ? 1 : 0, &frame);
    if (result == -ETIMEDOUT)
        return;
    check(result);
    if (last)
        check(via_receiver_release(receiver, last));
    last = frame;
    arrived++;
}

void way_close(void)
{
    if (last)
        memcpy(landing(0), last->data, last->length);
}
