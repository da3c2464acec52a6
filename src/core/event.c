/* Asynchronous events: queued wherever they arise, and delivered by the NIC's thread with the lock released. */
#include <stdlib.h>

#include "nic.h"

/* Kept for when memory runs out, since a program may wait for ever for an event that was lost. */
enum { SPARE_EVENTS = 16 };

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
    if (nic->spare_event_count == SPARE_EVENTS) {
        free(pending);
        return;
    }
    TAILQ_INSERT_HEAD(&nic->spare_events, pending, entry);
    nic->spare_event_count++;
}

void event_raise(struct via_nic *nic, struct via_event event)
{
    if (!nic->on_event)
        return;

    struct pending_event *pending = malloc(sizeof *pending);
    if (!pending && (pending = TAILQ_FIRST(&nic->spare_events))) {
        TAILQ_REMOVE(&nic->spare_events, pending, entry);
        nic->spare_event_count--;
    }
    if (!pending) {
        via_explain("out of memory: an event is lost: %s", event.reason);
        return;
    }
    pending->event = event;
    TAILQ_INSERT_TAIL(&nic->events, pending, entry);

    struct object *subject = subject_of(&event);
    if (subject)
        LIST_INSERT_HEAD(&subject->events, pending, subject_entry);
    thread_summon(nic);
}

static struct via_event dequeue(struct via_nic *nic, struct pending_event *pending)
{
    struct via_event event = pending->event;

    TAILQ_REMOVE(&nic->events, pending, entry);
    if (subject_of(&event))
        LIST_REMOVE(pending, subject_entry);
    recycle(nic, pending);
    return event;
}

void events_deliver(struct via_nic *nic)
{
    while (!TAILQ_EMPTY(&nic->events)) {
        void (*callback)(const struct via_event *, void *) = nic->on_event;
        void *context = nic->event_context;
        struct via_event event = dequeue(nic, TAILQ_FIRST(&nic->events)); // NOLINT(clang-analyzer-unix.Malloc)

        if (!callback || nic->forked)
            continue;
        nic->running_event = &event;
        lock_release(&nic->lock);
        callback(&event, context);
        lock_acquire_briefly(&nic->lock);
        nic->running_event = NULL;
    }
}

static void drop(struct via_nic *nic, struct object *object)
{
    for (struct pending_event *pending = object ? LIST_FIRST(&object->events) : TAILQ_FIRST(&nic->events), *next;
         pending; pending = next) {
        next = object ? LIST_NEXT(pending, subject_entry) : TAILQ_NEXT(pending, entry);
        dequeue(nic, pending);
    }
}

/* A `subject` of NULL stands for all. More may be raised during each nap. */
void events_forget(struct via_nic *nic, void *subject)
{
    drop(nic, subject);
    while (nic->running_event && !thread_is_current(nic) && (!subject || subject_of(nic->running_event) == subject)) {
        nic_nap(nic);
        drop(nic, subject);
    }
}

void events_fini(struct via_nic *nic)
{
    events_forget(nic, NULL);
    for (struct pending_event *pending = TAILQ_FIRST(&nic->spare_events), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, entry);
        free(pending);
    }
}

int via_nic_on_event(struct via_nic *nic, void (*callback)(const struct via_event *event, void *context), void *context)
{
    int error = nic_enter(nic);

    if (error)
        return error;
    while (callback && nic->spare_event_count < SPARE_EVENTS) {
        struct pending_event *spare = malloc(sizeof *spare);
        if (!spare)
            return nic_leave(nic, fail_to(-ENOMEM, "make room for events"));
        recycle(nic, spare);
    }
    nic->on_event = callback;
    nic->event_context = context;
    if (!callback)
        events_forget(nic, NULL);
    return nic_leave(nic, 0);
}
