/* Which registered memory has been freed or unmapped. One interval tree serves the whole process. */
#pragma once

#include <stdbool.h>

#include "base/intervals.h"
#include "stack.h"

enum { HOLES_MAX = 6 }; /* a registration cache rounds out to pages, and so takes in neighbours that come and go */

/* A part of a region that is gone. */
struct hole {
    struct range range;
    bool is_unmapped; /* and not only freed */
    struct stack *stack;
};

/* One region's memory. Its owner sets the range, and freed.c keeps the rest. */
struct tracked_memory {
    struct interval interval;
    atomic_uint hole_count;
    struct hole holes[HOLES_MAX]; /* oldest first */
};

void freed_track(struct tracked_memory *entry);
void freed_untrack(struct tracked_memory *entry);
/* Whether some of `range` is gone. If so, fills in *hole. */
bool freed_find_hole(struct tracked_memory *entry, struct range range, struct hole *hole);
/* Whether anything calls via_check_memory(). */
bool allocator_is_hooked(void);
