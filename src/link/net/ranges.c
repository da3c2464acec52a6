#include "ranges.h"

#include <stdlib.h>
#include <string.h>

void ranges_free(struct ranges *set)
{
    free(set->at);
    *set = (struct ranges){0};
}

/* The index of the first range that ends after `number`, or the count. */
static uint32_t first_after(const struct ranges *set, uint64_t number)
{
    uint32_t low = 0;
    uint32_t high = set->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (set->at[middle].end > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Puts `count` ranges in the place of those from `first` up to `last`. The set grows by one at most. */
static bool splice(struct ranges *set, uint32_t first, uint32_t last, const struct range *ranges, uint32_t count)
{
    uint32_t total = set->count - (last - first) + count;
    if (total > set->capacity) {
        uint32_t capacity = set->capacity ? 2 * set->capacity : 4;
        struct range *at = capacity <= RANGES_MAX ? realloc(set->at, capacity * sizeof *at) : NULL;
        if (!at)
            return false;
        set->at = at;
        set->capacity = capacity;
    }
    memmove(set->at + first + count, set->at + last, (set->count - last) * sizeof *set->at);
    memcpy(set->at + first, ranges, count * sizeof *ranges);
    set->count = total;
    return true;
}

bool ranges_add(struct ranges *set, struct range range)
{
    if (range.start >= range.end)
        return true;
    if (set->count && set->at[set->count - 1].end == range.start) {
        set->at[set->count - 1].end = range.end;
        return true;
    }
    uint32_t first = range.start ? first_after(set, range.start - 1) : 0;
    uint32_t last = first;
    for (; last < set->count && set->at[last].start <= range.end; last++) {
        range.start = least(range.start, set->at[last].start);
        range.end = greatest(range.end, set->at[last].end);
    }
    return splice(set, first, last, &range, 1);
}

bool ranges_remove(struct ranges *set, struct range range)
{
    uint32_t first = first_after(set, range.start);
    uint32_t last = first;
    while (last < set->count && set->at[last].start < range.end)
        last++;
    if (first == last || range.start >= range.end)
        return true;
    struct range rest[2];
    uint32_t count = 0;
    if (set->at[first].start < range.start)
        rest[count++] = (struct range){set->at[first].start, range.start};
    if (set->at[last - 1].end > range.end)
        rest[count++] = (struct range){range.end, set->at[last - 1].end};
    return splice(set, first, last, rest, count);
}

void ranges_remove_below(struct ranges *set, uint64_t number)
{
    (void)ranges_remove(set, (struct range){0, number}); /* splits nothing, so it cannot fail */
}

bool ranges_find(const struct ranges *set, struct range range, struct range *found)
{
    uint32_t index = first_after(set, range.start);
    if (index == set->count)
        return false;
    *found = (struct range){greatest(range.start, set->at[index].start), least(range.end, set->at[index].end)};
    return found->start < found->end;
}

bool ranges_overlap(const struct ranges *set, struct range range)
{
    struct range found;
    return set->count && range.start < set->at[set->count - 1].end && ranges_find(set, range, &found);
}
