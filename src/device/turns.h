/* Time-slicing an engine's lock, for threads that share the engine because they share a queue.
 *
 * If they took the lock call by call, each call would move the queues between cores, and cost ten times what it does
 * alone. So a thread that has just lost the lock may leave it to the other for a *turn*: a bounded time, and only while
 * that one gets work done. Whether that pays depends on what the threads do between calls, so periods with and without
 * turns are compared. */
#pragma once

#include <stdatomic.h>

#include "base/backoff.h"

/* Written under the engine's lock. Threads that wait for it read the two atomics. */
struct turns {
    _Atomic uint32_t work;     /* requests and receives posted, and completions polled */
    _Atomic uint64_t began_ns; /* the current turn; 0 while threads take none */
    uint32_t handovers;        /* in a period without turns */
    uint32_t period_work;      /* `work` when this period of measurement began, */
    uint64_t period_ns;        /* and the time */
    uint64_t plain_rate;       /* work a millisecond, in the last period without turns */
    struct backoff backoff;
};

/* `count` may be a call's error. */
static inline void turns_note_work(struct turns *turns, int count)
{
    if (count > 0)
        atomic_store_explicit(&turns->work, atomic_load_explicit(&turns->work, memory_order_relaxed) + (uint32_t)count,
                              memory_order_relaxed);
}

/* Before a thread takes the lock from another. */
void turns_await(const struct turns *turns);
/* Once it has. */
void turns_note_handover(struct turns *turns);
/* The part of that which needs the time. */
void turns_decide(struct turns *turns, uint64_t now_ns);
