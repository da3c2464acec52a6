/* The queues between a receiver's thread and the program, and the calls that take from them. */
#include "base/error.h"
#include "receiver.h"

static uint64_t next_due_ns(const struct source *source)
{
    return source->ending.reason ? 0 : TAILQ_EMPTY(&source->queued) ? WAIT_NEVER : TAILQ_FIRST(&source->queued)->due_ns;
}

static struct source *next_source(struct via_receiver *receiver)
{
    struct source *next = receiver->sources;

    for (struct source *source = next + 1; source < receiver->sources + receiver->source_count; source++)
        if (next_due_ns(source) < next_due_ns(next))
            next = source;
    return next;
}

/* With no delay, due times only order the sources, and the timer need not follow each. */
static void announce(struct via_receiver *receiver)
{
    uint64_t due_ns = next_due_ns(next_source(receiver));

    worker_set_due(&receiver->worker, receiver->delay_ns || due_ns == WAIT_NEVER ? due_ns : 0);
}

/* Within a session, the queue is in the order of due times. Those of one stream never go back. */
void arrivals_queue(struct source *source, struct arrival *arrival)
{
    struct arrival *earlier = TAILQ_LAST(&source->queued, arrivals);

    while (earlier && !earlier->ending.reason && earlier->due_ns > arrival->due_ns)
        earlier = TAILQ_PREV(earlier, arrivals, entry);
    if (earlier)
        TAILQ_INSERT_AFTER(&source->queued, earlier, arrival, entry);
    else
        TAILQ_INSERT_HEAD(&source->queued, arrival, entry);
    announce(source->receiver);
}

void arrivals_mark_end(struct source *source, struct ending ending)
{
    pthread_mutex_lock(&source->receiver->worker.lock);

    struct arrival *last = TAILQ_LAST(&source->queued, arrivals);
    struct ending *mark = last ? &last->ending : &source->ending;
    /* A session with no frames must not change what is said of the frames before it. */
    if (!mark->reason)
        *mark = ending;
    announce(source->receiver);
    pthread_mutex_unlock(&source->receiver->worker.lock);
}

int via_receiver_fd(struct via_receiver *receiver)
{
    int error = worker_enter(&receiver->worker);

    if (error)
        return OUTERMOST(error);
    if (!receiver->gave_fd)
        worker_watch(&receiver->worker);
    receiver->gave_fd = true;
    return OUTERMOST(worker_leave(&receiver->worker, receiver->worker.timer_fd));
}

/* Every stream ends so, and that needs no explanation. */
static int report_end(struct source *source)
{
    int error = via_fail(-ECONNRESET, "the sender has gone");

    failure_take(error);
    source->receiver->reported = source->ending;
    source->receiver->reported_source = source->index;
    source->ending = (struct ending){0};
    return error;
}

static int take_frame(struct source *source, const struct via_received_frame **frame)
{
    struct arrival *first = TAILQ_FIRST(&source->queued);

    TAILQ_REMOVE(&source->queued, first, entry);
    first->is_taken = true;
    source->ending = first->ending;
    *frame = &first->frame;
    return 0;
}

int via_receiver_wait(struct via_receiver *receiver, int timeout_ms, const struct via_received_frame **frame)
{
    int error = worker_enter_open(&receiver->worker);

    if (error)
        return OUTERMOST(error);
    error = worker_await(&receiver->worker, timeout_ms);
    if (!error) {
        struct source *source = next_source(receiver);

        error = source->ending.reason ? report_end(source) : take_frame(source, frame);
        announce(receiver);
    }
    return OUTERMOST(worker_leave(&receiver->worker, error));
}

int via_receiver_ending(struct via_receiver *receiver, uint32_t *source)
{
    int error = worker_enter(&receiver->worker);

    if (error)
        return OUTERMOST(error);
    if (source)
        *source = receiver->reported_source;
    if (receiver->reported.error)
        error = via_fail(receiver->reported.error, "%s", receiver->reported.reason);
    return OUTERMOST(worker_leave(&receiver->worker, error));
}

/* The pointer may be anything, so it is not followed. */
static int give_back(struct via_receiver *receiver, const struct via_received_frame *frame)
{
    for (struct source *source = receiver->sources; source < receiver->sources + receiver->source_count; source++) {
        size_t unit = ((uintptr_t)frame - (uintptr_t)source->arrivals) / sizeof *source->arrivals;
        struct arrival *arrival = unit < source->units ? &source->arrivals[unit] : NULL;

        if (!arrival || &arrival->frame != frame || !arrival->is_taken)
            continue;
        arrival->is_taken = false;
        TAILQ_INSERT_TAIL(&source->released, arrival, entry);
        worker_kick(&receiver->worker);
        return 0;
    }
    return via_fail(-EINVAL, "the frame is released already, or is another's");
}

int via_receiver_release(struct via_receiver *receiver, const struct via_received_frame *frame)
{
    int error = worker_enter_open(&receiver->worker);

    return OUTERMOST(error ? error : worker_leave(&receiver->worker, give_back(receiver, frame)));
}
