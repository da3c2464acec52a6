#pragma once

#include <time.h>

/* Old waits know only CLOCK_REALTIME. Setting that clock during one makes it longer or shorter. */
static inline struct timespec realtime_deadline(clockid_t clock, const struct timespec *deadline)
{
    const long second_ns = 1000000000;
    struct timespec now, real;

    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &real);

    long ns = real.tv_nsec + deadline->tv_nsec - now.tv_nsec + second_ns;
    return (struct timespec){real.tv_sec + deadline->tv_sec - now.tv_sec - 1 + ns / second_ns, ns % second_ns};
}
