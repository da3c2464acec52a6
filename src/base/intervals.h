/* A set of ranges, which may overlap, ordered by their starts. It allocates nothing, so an allocator's hook may use it.
 * The set is a pointer to its root, and NULL when empty. */
#pragma once

#include "range.h"

/* A member of what the set holds. Its owner sets `range`. */
struct interval {
    struct range range;
    struct interval *children[2];
    uint64_t furthest_end; /* in its subtree */
};

/* Both return the new root. */
struct interval *intervals_add(struct interval *set, struct interval *interval);
struct interval *intervals_remove(struct interval *set, const struct interval *interval);
/* The first that overlaps `range` and comes after `previous`, which may be NULL; or NULL. */
struct interval *intervals_next(struct interval *set, struct range range, const struct interval *previous);

#define INTERVALS_FOREACH(each, set, range)                                                                            \
    for (struct interval *each = NULL; ((each) = intervals_next(set, range, each));) /* NOLINT(bugprone-macro-*) */
