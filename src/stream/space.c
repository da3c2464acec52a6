#include "space.h"

#include <stdlib.h>
#include <string.h>

bool space_open(struct space *space, size_t units)
{
    *space = (struct space){.spans = reallocarray(NULL, units / 2 + 1, sizeof *space->spans)};
    return space->spans;
}

void space_close(struct space *space)
{
    free(space->spans);
    *space = (struct space){0};
}

/* The index of the first span that ends after `offset`. */
static size_t first_after(const struct space *space, uint64_t offset)
{
    size_t low = 0;

    for (size_t high = space->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (space->spans[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts `added` spans in the place of `removed` ones. */
static void splice(struct space *space, size_t at, size_t removed, const struct span *spans, size_t added)
{
    memmove(space->spans + at + added, space->spans + at + removed, (space->count - at - removed) * sizeof *spans);
    memcpy(space->spans + at, spans, added * sizeof *spans);
    space->count = space->count - removed + added;
}

bool space_give(struct space *space, struct span span)
{
    size_t first = first_after(space, span.start), end = first;

    if (span.start >= span.end || (end < space->count && space->spans[end].start < span.end))
        return false;
    if (end < space->count && space->spans[end].start == span.end)
        span.end = space->spans[end++].end;
    if (first && space->spans[first - 1].end == span.start)
        span.start = space->spans[--first].start;
    splice(space, first, end - first, &span, 1);
    return true;
}

bool space_take(struct space *space, struct span span)
{
    size_t at = first_after(space, span.start), kept = 0;
    struct span rest[2];

    if (span.start >= span.end || at == space->count || span.start < space->spans[at].start ||
        span.end > space->spans[at].end)
        return false;
    if (space->spans[at].start < span.start)
        rest[kept++] = (struct span){space->spans[at].start, span.start};
    if (span.end < space->spans[at].end)
        rest[kept++] = (struct span){span.end, space->spans[at].end};
    splice(space, at, 1, rest, kept);
    return true;
}

bool space_find_low(const struct space *space, uint64_t length, uint64_t limit, struct span *found)
{
    for (size_t i = 0; i < space->count; i++) {
        *found = (struct span){space->spans[i].start, space->spans[i].start + length};
        if (found->end <= space->spans[i].end)
            return found->end <= limit;
    }
    return false;
}

bool space_find_high(const struct space *space, uint64_t length, uint64_t limit, struct span *found)
{
    for (size_t i = space->count; i--;) {
        uint64_t end = space->spans[i].end < limit ? space->spans[i].end : limit;

        *found = (struct span){end - length, end};
        if (space->spans[i].start + length <= end)
            return true;
    }
    return false;
}
