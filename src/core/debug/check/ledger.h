/* The ledger: which registered memory has been freed or unmapped. One serves the whole process. */
#ifndef VIADUCT_CHECK_LEDGER_H
#define VIADUCT_CHECK_LEDGER_H

#include <stdbool.h>

#include "stack.h"

enum { HOLES_MAX = 6 }; /* a registration cache rounds out to pages, and so takes in neighbours that come and go */

struct range {
    uintptr_t start, end;
};

struct hole {
    struct range range;
    bool is_unmapped; /* and not only freed */
    struct stack *stack;
};

/* One region's memory. Its owner sets `range`, and the rest is the ledger's. */
struct ledger_entry {
    struct range range;
    struct ledger_entry *children[2];
    uintptr_t furthest_end; /* of it and all below it */
    atomic_uint hole_count;
    struct hole holes[HOLES_MAX]; /* oldest first */
};

static inline struct range range_at(const void *address, size_t length)
{
    return (struct range){(uintptr_t)address, (uintptr_t)address + length};
}

static inline bool ranges_overlap(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end;
}

void ledger_add(struct ledger_entry *entry);
void ledger_remove(struct ledger_entry *entry);
/* Whether some of `range` is gone. If so, fills in *hole. */
bool ledger_find_hole(struct ledger_entry *entry, struct range range, struct hole *hole);
/* Whether anything calls via_check_memory(). */
bool ledger_is_told(void);

#endif
