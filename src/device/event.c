#include "event.h"

#include <stdlib.h>

#include "nic.h"

/* Kept for when memory runs out, since a program may wait for ever for an event that was lost. */
enum { SPARE_EVENTS = 16 };

struct pending_event {
    TAILQ_ENTRY(pending_event) entry;
    LIST_ENTRY(pending_event) subject_entry;
    struct via_event event;
};

void events_init(struct event_queue *events)
{
    pthread_mutex_init(&events->mutex, NULL);
    TAILQ_INIT(&events->pending);
    TAILQ_INIT(&events->spares);
}

static struct object *subject_of(const struct via_event *event)
{
    void *subjects[] = {event->qp, event->cq, event->srq, event->handler};

    for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++)
        if (subjects[i])
            return subjects[i];
    return NULL;
}

static void recycle(struct via_nic *nic, struct pending_event *pending)
{
    if (nic->events.spare_count == SPARE_EVENTS) {
        free(pending);
        return;
    }
    TAILQ_INSERT_HEAD(&nic->events.spares, pending, entry);
    nic->events.spare_count++;
}

static bool enqueue(struct via_nic *nic, struct via_event event)
{
    struct pending_event *pending = malloc(sizeof *pending);
    struct object *subject = subject_of(&event);

    if (!pending && (pending = TAILQ_FIRST(&nic->events.spares))) {
        TAILQ_REMOVE(&nic->events.spares, pending, entry);
        nic->events.spare_count--;
    }
    if (!pending)
        return false;
    pending->event = event;
    TAILQ_INSERT_TAIL(&nic->events.pending, pending, entry);
    if (subject)
        LIST_INSERT_HEAD(&subject->events, pending, subject_entry);
    return true;
}

void event_raise(struct via_nic *nic, struct via_event event)
{
    if (!nic->events.callback)
        return;
    pthread_mutex_lock(&nic->events.mutex);
    bool is_queued = enqueue(nic, event);
    pthread_mutex_unlock(&nic->events.mutex);
    if (is_queued)
        nic->engine->ops->wake(nic->engine);
    else
        via_explain("out of memory: an event is lost: %s", event.reason);
}

static struct via_event dequeue(struct via_nic *nic, struct pending_event *pending)
{
    struct via_event event = pending->event;

    TAILQ_REMOVE(&nic->events.pending, pending, entry);
    if (subject_of(&event))
        LIST_REMOVE(pending, subject_entry);
    recycle(nic, pending);
    return event;
}

static bool take_oldest(struct via_nic *nic, struct via_event *event)
{
    pthread_mutex_lock(&nic->events.mutex);
    struct pending_event *oldest = TAILQ_FIRST(&nic->events.pending);
    bool is_there = oldest;
    if (oldest)
        *event = dequeue(nic, oldest); // NOLINT(clang-analyzer-unix.Malloc)
    pthread_mutex_unlock(&nic->events.mutex);
    return is_there;
}

void events_deliver(struct via_nic *nic)
{
    for (struct via_event event; take_oldest(nic, &event);) {
        void (*callback)(const struct via_event *, void *) = nic->events.callback;
        void *context = nic->events.context;

        if (!callback || nic->forked)
            continue;
        nic->events.running = &event;
        lock_release(&nic->engine->lock);
        callback(&event, context);
        lock_acquire_briefly(&nic->engine->lock);
        nic->events.running = NULL;
    }
}

static struct pending_event *first_about(struct via_nic *nic, const struct object *object)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow the lists
    return object ? LIST_FIRST(&object->events) : TAILQ_FIRST(&nic->events.pending);
}

/* Under all locks, and so without the mutex. */
static void drop(struct via_nic *nic, const struct object *object)
{
    for (struct pending_event *pending; (pending = first_about(nic, object));)
        dequeue(nic, pending);
}

/* A `subject` of NULL stands for all. More may be raised during each nap. */
void events_forget(struct via_nic *nic, void *subject)
{
    drop(nic, subject);
    while (nic->events.running && !nic_is_own_thread(nic) && (!subject || subject_of(nic->events.running) == subject)) {
        nic_nap(nic);
        drop(nic, subject);
    }
}

void events_fini(struct via_nic *nic)
{
    events_forget(nic, NULL);
    for (struct pending_event *pending = TAILQ_FIRST(&nic->events.spares), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, entry);
        free(pending);
    }
}

int via_nic_on_event(struct via_nic *nic, void (*callback)(const struct via_event *event, void *context), void *context)
{
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);
    while (callback && nic->events.spare_count < SPARE_EVENTS) {
        struct pending_event *spare = malloc(sizeof *spare);
        if (!spare)
            return OUTERMOST(nic_leave(nic, fail_to(-ENOMEM, "make room for events")));
        recycle(nic, spare);
    }
    nic->events.callback = callback;
    nic->events.context = context;
    if (!callback)
        events_forget(nic, NULL);
    return OUTERMOST(nic_leave(nic, 0));
}
