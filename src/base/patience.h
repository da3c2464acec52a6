/* A wait on a condition variable that never times out, but lets its caller warn the user after a second. */
#pragma once

#include <errno.h>
#include <pthread.h>

#include "clock.h"

struct patience {
    uint64_t end_ns; /* 0 at first */
    bool has_run_out;
};

/* As pthread_cond_wait(). Returns true once, when the waits have come to a second. */
static inline bool patience_runs_out(struct patience *patience, pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    if (patience->has_run_out) {
        pthread_cond_wait(condition, mutex);
        return false;
    }
    if (!patience->end_ns)
        patience->end_ns = read_clock_ns(CLOCK_MONOTONIC) + NS_PER_S;

    struct timespec end = timespec_of(patience->end_ns);
    return patience->has_run_out = pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &end) == ETIMEDOUT;
}
