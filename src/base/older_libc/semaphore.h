#pragma once

#include_next <semaphore.h>

#if !__GLIBC_PREREQ(2, 30)
#include "realtime_deadline.h"

__attribute__((weak)) int sem_clockwait(sem_t *, clockid_t, const struct timespec *);

static inline int older_sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline)
{
    if (sem_clockwait)
        return sem_clockwait(semaphore, clock, deadline);

    struct timespec real = realtime_deadline(clock, deadline);
    return sem_timedwait(semaphore, &real);
}
#define sem_clockwait older_sem_clockwait
#endif
