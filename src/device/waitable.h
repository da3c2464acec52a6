/* Something that a program can wait for, in a call of ours or on a descriptor. src/engine/waiting.h has the waiting. */
#pragma once

#include <semaphore.h>

#include "base/wakeup.h"
#include "engine.h"

/* Under the lock of its owner's engine. */
struct waitable {
    bool ready;
    bool fd_is_readable;
    bool slow; /* the last wait was long, so the next is not worth spinning for */
    int fd;    /* -1 until the program asks for it */
    uint32_t sleepers;
    sem_t wake;
    /* Set if the program may learn of the event by polling before it is woken. Wake-ups then wait until a contended
     * lock, which is one without a bias, is released. */
    bool wakes_late;
    /* Whoever has deferred `wakeup` owns the three after it. */
    struct wakeup wakeup;
    const void *waker;
    uint32_t posts_due;
    bool is_raise_due;
};

void waitable_init(struct waitable *waitable);
void waitable_fini(struct waitable *waitable);
void waitable_set(struct engine *engine, struct waitable *waitable, bool ready);
/* Makes it ready for one more event. Even if it was ready, that is a new edge for EPOLLET. */
void waitable_add(struct engine *engine, struct waitable *waitable);
int waitable_fd(struct waitable *waitable);
