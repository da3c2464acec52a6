/* Back-off: pausing an optimisation that has done harm, and waiting for another thread. */
#pragma once

#include "clock.h"
#include "range.h"

/* Exponential back-off. All zeroes is one that has never failed. It reads no clock. */
struct backoff {
    uint64_t delay_ns, until_ns;
};

static inline bool backoff_is_on(const struct backoff *backoff, uint64_t now_ns)
{
    return now_ns < backoff->until_ns;
}

/* Holds back for `first_ns`. One failure may be chance, so the delay doubles, up to `most_ns`, only while each failure
 * follows soon after the last delay has ended. */
static inline void backoff_fail(struct backoff *backoff, uint64_t now_ns, uint64_t first_ns, uint64_t most_ns)
{
    bool recurs = backoff->delay_ns && now_ns < backoff->until_ns + backoff->delay_ns + 8 * first_ns;

    backoff->delay_ns = recurs ? least(2 * backoff->delay_ns, most_ns) : first_ns;
    backoff->until_ns = now_ns + backoff->delay_ns;
}

enum {
    BACKOFF_SPINS = 256, /* a few microseconds, about as long as a large copy takes */
    BACKOFF_NAP_NS = 20000,
};

/* Call it between two checks of something that another thread is about to finish, with the number of checks so far. It
 * spins at first, and then sleeps, since that thread may need this core. Safe in a signal handler. */
static inline void backoff_pause(unsigned looks)
{
    if (looks < BACKOFF_SPINS)
        cpu_relax();
    else
        nap_ns(BACKOFF_NAP_NS);
}
