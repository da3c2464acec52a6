/* An interval tree, balanced as a treap. Each node has the highest end in its subtree. */
#include "intervals.h"

#include "hash.h"

enum { LOWER, HIGHER };

static uint64_t priority(const struct interval *interval)
{
    return hash_mix(0, (uintptr_t)interval);
}

static int side_for(const struct interval *tree, const struct interval *interval)
{
    if (interval->range.start != tree->range.start)
        return interval->range.start > tree->range.start;
    return (uintptr_t)interval > (uintptr_t)tree;
}

static struct interval *with_child(struct interval *tree, int side, struct interval *child)
{
    tree->children[side] = child;
    tree->furthest_end = tree->range.end;
    for (side = LOWER; side <= HIGHER; side++)
        if (tree->children[side])
            tree->furthest_end = greatest(tree->furthest_end, tree->children[side]->furthest_end);
    return tree;
}

/* NOLINTBEGIN(misc-no-recursion): a treap is shallow */
struct interval *intervals_add(struct interval *set, struct interval *interval)
{
    if (!set) {
        interval->children[HIGHER] = NULL;
        return with_child(interval, LOWER, NULL);
    }

    int side = side_for(set, interval);
    struct interval *child = intervals_add(set->children[side], interval);
    if (priority(child) <= priority(set))
        return with_child(set, side, child);
    return with_child(child, !side, with_child(set, side, child->children[!side]));
}

static struct interval *join(struct interval *lower, struct interval *higher)
{
    if (!lower || !higher)
        return lower ? lower : higher;
    if (priority(lower) > priority(higher))
        return with_child(lower, HIGHER, join(lower->children[HIGHER], higher));
    return with_child(higher, LOWER, join(lower, higher->children[LOWER]));
}

struct interval *intervals_remove(struct interval *set, const struct interval *interval)
{
    if (set == interval)
        return join(set->children[LOWER], set->children[HIGHER]);

    int side = side_for(set, interval);
    return with_child(set, side, intervals_remove(set->children[side], interval));
}

struct interval *intervals_next(struct interval *set, struct range range, const struct interval *previous)
{
    if (!set || set->furthest_end <= range.start || range.start >= range.end)
        return NULL;
    if (!previous || side_for(previous, set) == HIGHER) {
        struct interval *below = intervals_next(set->children[LOWER], range, previous);

        if (below || range_overlaps(set->range, range))
            return below ? below : set;
    }
    return set->range.start < range.end ? intervals_next(set->children[HIGHER], range, previous) : NULL;
}
/* NOLINTEND(misc-no-recursion) */
