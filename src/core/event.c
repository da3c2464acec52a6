/* Asynchronous events: queued wherever they arise, and delivered by the NIC's thread with the lock released. */
#include <stdlib.h>

#include "nic.h"

void event_raise(struct via_nic *nic, struct via_event event)
{
    struct pending_event *pending = nic->on_event ? malloc(sizeof *pending) : NULL;

    if (!pending)
        return;
    pending->event = event;
    STAILQ_INSERT_TAIL(&nic->events, pending, entry);
    thread_summon(nic);
}

void events_deliver(struct via_nic *nic)
{
    for (struct pending_event *pending; (pending = STAILQ_FIRST(&nic->events)); free(pending)) {
        void (*callback)(const struct via_event *, void *) = nic->on_event;
        void *context = nic->event_context;

        STAILQ_REMOVE_HEAD(&nic->events, entry);
        if (!callback || nic->forked)
            continue;
        nic->running_event = &pending->event;
        lock_release(&nic->lock);
        callback(&pending->event, context);
        lock_acquire_briefly(&nic->lock);
        nic->running_event = NULL;
    }
}

static bool concerns(const struct via_event *event, const void *subject)
{
    return !subject || event->qp == subject || event->cq == subject || event->srq == subject ||
           event->handler == subject;
}

/* A `subject` of NULL stands for all. */
void events_forget(struct via_nic *nic, const void *subject)
{
    struct pending_event *pending = STAILQ_FIRST(&nic->events);

    STAILQ_INIT(&nic->events);
    for (struct pending_event *next; pending; pending = next) {
        next = STAILQ_NEXT(pending, entry);
        if (concerns(&pending->event, subject))
            free(pending);
        else
            STAILQ_INSERT_TAIL(&nic->events, pending, entry);
    }
    while (nic->running_event && concerns(nic->running_event, subject) && !thread_is_current(nic))
        nic_nap(nic);
}

int via_nic_on_event(struct via_nic *nic, void (*callback)(const struct via_event *event, void *context), void *context)
{
    int error = nic_enter(nic);

    if (error)
        return error;
    nic->on_event = callback;
    nic->event_context = context;
    if (!callback)
        events_forget(nic, NULL);
    return nic_leave(nic, 0);
}
