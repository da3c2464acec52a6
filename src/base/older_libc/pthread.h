#pragma once

#include_next <pthread.h>

#if !__GLIBC_PREREQ(2, 30)
#include "realtime_deadline.h"

__attribute__((weak)) int pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t,
                                                 const struct timespec *);

/* For a condition that has the default clock. */
static inline int older_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                                       const struct timespec *deadline)
{
    if (pthread_cond_clockwait)
        return pthread_cond_clockwait(condition, mutex, clock, deadline);

    struct timespec real = realtime_deadline(clock, deadline);
    return pthread_cond_timedwait(condition, mutex, &real);
}
#define pthread_cond_clockwait older_cond_clockwait
#endif
