/* Whether to copy a stream into a ring with non-temporal stores, which bypass the sender's cache.
 *
 * Between cores that share a cache, that is slower. Between some that do not, it is up to three times as fast.
 * Nothing says which two cores we have, and a hypervisor may change them at any time. So both ways are timed now and
 * then. */
#pragma once

#include "base/common.h"

enum { BYPASS_PERIOD_BYTES = 2 << 20 }; /* several laps of a wide lane */

/* Starts as zeroes. It reads no clock. */
struct bypass {
    bool is_on;
    bool is_trial;             /* this period has the way that lost last time */
    uint32_t bytes;            /* of this period, so far */
    uint32_t periods, spacing; /* since the last trial, and between two */
    uint64_t began_ns;
    uint64_t usual_ns[2]; /* of the last periods that were no trials */
};

/* Returns whether a period has ended, and bypass_decide() is due. */
static inline bool bypass_count(struct bypass *bypass, size_t bytes)
{
    return (bypass->bytes += (uint32_t)bytes) >= BYPASS_PERIOD_BYTES;
}

void bypass_decide(struct bypass *bypass, uint64_t now_ns);
