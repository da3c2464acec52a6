/* The parts of an arena that are free, as ranges in order, none of which touch. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uint64_t start, end;
};

struct space {
    struct span *spans;
    size_t count;
};

/* For an arena of that many units, of which spans are made. None is free at first. Only this needs memory. */
bool space_open(struct space *space, size_t units);
void space_close(struct space *space);
/* Both fail, and change nothing, unless none of it, or all of it, is free. */
bool space_give(struct space *space, struct span span);
bool space_take(struct space *space, struct span span);
/* The lowest free place that ends by `limit`: the same few pages then stay in use. */
bool space_find_low(const struct space *space, uint64_t length, uint64_t limit, struct span *found);
/* The highest that does. */
bool space_find_high(const struct space *space, uint64_t length, uint64_t limit, struct span *found);
