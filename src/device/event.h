/* Asynchronous events. Any engine queues them, and the thread of the first delivers them with its lock released. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "base/common.h"
#include "viaduct.h"

struct event_queue {
    void (*callback)(const struct via_event *event, void *context); /* changes under all locks, as the next does */
    void *context;
    const struct via_event *running; /* under the first engine's lock */
    pthread_mutex_t mutex;           /* guards the rest, and each object's list; taken only under an engine's lock */
    TAILQ_HEAD(, pending_event) pending, spares;
    uint32_t spare_count;
};

void events_init(struct event_queue *events);
/* Under the lock of any engine. */
void event_raise(struct via_nic *nic, struct via_event event);
/* On the first engine's thread. Releases its lock around each callback. */
void events_deliver(struct via_nic *nic);
/* Drops the events of a queue pair or another queue. May release the locks, to wait for a running one. */
void events_forget(struct via_nic *nic, void *subject);
void events_fini(struct via_nic *nic);
