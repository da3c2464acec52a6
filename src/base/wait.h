/* The one wait, behind every call that blocks: spin, yield, and in the end sleep, until something is ready.
 *
 * The caller says how to check for that (a *look*), how to arm a wake-up and how to sleep. All else is decided by
 * wait_decide(), which reads no clock. A wait belongs to one thread, and holds nothing that needs to be freed. */
#pragma once

#include <errno.h>
#include <poll.h>

#include "backoff.h"

#define WAIT_NEVER UINT64_MAX

enum {
    WAIT_SPIN_NS = 100000, /* longer than a peer takes to wake, or two sleepers would keep each other asleep */
    WAIT_LOOKS_PER_CLOCK = 16,
    WAIT_LOOKS_PER_YIELD = 128,
    WAIT_CROWDED_POLLS_PER_YIELD = 4, /* a program that polls may have other work */
};

/* What a thread has learnt about its core, from how long its yields took. It outlasts a wait, and starts as zeroes. */
struct wait_history {
    unsigned neighbours;    /* set by the caller: threads that may share the core, and yield as promptly as this one */
    unsigned crowding;      /* not 0 while others want the core: then a wait yields after each look */
    unsigned empty_polls;   /* in a row */
    struct backoff backoff; /* from yielding at all */
};

struct wait {
    /* Set by the caller. A look may change any but `is_brief`. */
    uint64_t deadline_ns; /* 0 for one look */
    uint64_t spin_ns;     /* without progress, before it sleeps */
    /* If a wake-up can be lost, sleeps start short and double up to this. Otherwise 0. */
    uint64_t sleep_max_ns;
    struct wait_history *history; /* with NULL, it yields only when a look asks for that */
    bool is_brief;                /* spin_ns holds even if other threads take most of that time */

    /* The rest starts as zeroes, and again after progress. */
    struct wait_idle {
        unsigned looks, yields;
        uint64_t since_ns, now_ns; /* the first and the latest decision */
        uint64_t sleep_ns;         /* of the current sleep, at most; 0 while it spins */
    } idle;
    bool is_armed; /* this look is the last before a sleep */
};

enum wait_look {
    WAIT_IDLE,
    WAIT_CROWDED,  /* the same, and whoever we wait for may need this core */
    WAIT_PROGRESS, /* not ready, but more may follow soon */
    WAIT_READY,
};

/* Each finds its own state from `wait`, with CONTAINER_OF(). Only `look` and `sleep` are needed. */
struct wait_ops {
    /* Makes progress, on everything that is waited for. */
    enum wait_look (*look)(struct wait *wait);
    /* Between two looks while it spins. */
    void (*pause)(struct wait *wait);
    /* Needed with a history, or for WAIT_CROWDED. */
    void (*yield)(struct wait *wait);
    /* Makes sure that whatever the next look misses ends the sleep after it. */
    void (*arm)(struct wait *wait);
    /* May return 0 early. Anything else ends the wait, unless one more look finds it ready. */
    int (*sleep)(struct wait *wait, uint64_t until_ns);
    /* In place of CLOCK_MONOTONIC. */
    uint64_t (*now_ns)(struct wait *wait);
};

/* ---- The policy ---- */

enum wait_step { WAIT_SPIN, WAIT_YIELD, WAIT_SLEEP, WAIT_TIME_OUT };

static inline bool wait_is_spinning(const struct wait *wait)
{
    return !wait->idle.sleep_ns && !(wait->history && wait->history->crowding);
}

/* Counts a look that found nothing, and returns whether a decision is due. Reading the clock costs more than a look. */
static inline bool wait_must_decide(struct wait *wait)
{
    return !wait_is_spinning(wait) || !wait->spin_ns || !wait->deadline_ns ||
           ++wait->idle.looks % (wait->history ? WAIT_LOOKS_PER_YIELD : WAIT_LOOKS_PER_CLOCK) == 0;
}

enum wait_step wait_decide(struct wait *wait, enum wait_look look, uint64_t now_ns) SHARED(wait_decide);
void wait_note_yield(struct wait_history *history, uint64_t start_ns, uint64_t end_ns) SHARED(wait_note_yield);

/* For a program that polls by itself: counts a poll, and returns whether to yield. */
static inline bool wait_note_poll(struct wait_history *history, bool has_progressed)
{
    history->empty_polls = has_progressed ? 0 : history->empty_polls + 1;
    return !has_progressed &&
           history->empty_polls % (history->crowding ? WAIT_CROWDED_POLLS_PER_YIELD : WAIT_LOOKS_PER_YIELD) == 0;
}

/* After WAIT_SLEEP. */
static inline uint64_t wait_sleep_end_ns(const struct wait *wait)
{
    return wait->idle.now_ns + least(wait->idle.sleep_ns, wait->deadline_ns - wait->idle.now_ns);
}

/* ---- Waiting ---- */

/* From a timeout as poll() takes it. */
static inline uint64_t wait_deadline_ns(int64_t timeout_ms)
{
    if (timeout_ms <= 0)
        return timeout_ms ? WAIT_NEVER : 0;
    return read_clock_ns(CLOCK_MONOTONIC) + (uint64_t)timeout_ms * NS_PER_MS;
}

/* A sleep on kept descriptors, and a cancellation point. Returns -EINTR or 0. */
int wait_on_fds(struct pollfd *fds, size_t count, uint64_t until_ns) SHARED(wait_on_fds);

ALWAYS_INLINE uint64_t wait_now_ns(struct wait *wait, const struct wait_ops *ops)
{
    return ops->now_ns ? ops->now_ns(wait) : read_clock_ns(CLOCK_MONOTONIC);
}

/* Returns 0 once a look finds it ready, or else -ETIMEDOUT or what a sleep returned; it may then be resumed. Give it
 * constant `ops`, so that a look costs no indirect call. */
ALWAYS_INLINE int wait_run(struct wait *wait, const struct wait_ops *ops)
{
    for (int error = 0;;) {
        enum wait_look look = ops->look(wait);
        bool was_armed = wait->is_armed;

        wait->is_armed = false;
        if (look == WAIT_READY || error)
            return look == WAIT_READY ? 0 : error;
        if (look == WAIT_PROGRESS) {
            wait->idle = (struct wait_idle){0};
            continue;
        }
        if (was_armed) {
            error = ops->sleep(wait, wait_sleep_end_ns(wait));
            continue;
        }

        bool is_due = look == WAIT_CROWDED || wait_must_decide(wait);
        switch (is_due ? wait_decide(wait, look, wait_now_ns(wait, ops)) : WAIT_SPIN) {
        case WAIT_SPIN:
            if (ops->pause)
                ops->pause(wait);
            break;
        case WAIT_YIELD:
            if (ops->yield)
                ops->yield(wait);
            if (wait->history)
                wait_note_yield(wait->history, wait->idle.now_ns, wait_now_ns(wait, ops));
            break;
        case WAIT_SLEEP:
            if (ops->arm)
                ops->arm(wait);
            wait->is_armed = true;
            break;
        case WAIT_TIME_OUT:
            return -ETIMEDOUT;
        }
    }
}
