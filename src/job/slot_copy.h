/* Copying into a slot, for other ranks to read.
 *
 * Where their cores share no cache with ours, stores that pass the cache by make a share twice as fast. Where they do,
 * those are slower. A hypervisor may change which it is at any time, so both ways are timed now and then. */
#pragma once

#include "base/common.h"

/* Starts as zeroes. */
struct slot_copier {
    unsigned copies;
    uint64_t ns_per_slot[2]; /* lately: through the cache, and past it */
};

/* `slot` is aligned to a cache line. */
void slot_copy(struct slot_copier *copier, uint8_t *slot, const uint8_t *data, size_t length);
