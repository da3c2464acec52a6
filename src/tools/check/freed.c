/* Every malloc() and free() of a checked program comes here. So nothing here allocates, and a filter keeps most calls
 * away from the lock. */
#include "freed.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "viaduct/check.h"

enum { CHUNK_BITS = 18, CHUNKS = 4096 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t owner;
static struct interval *root;
static atomic_uint chunks[CHUNKS]; /* how many entries touch each, with addresses taken modulo the table */
static atomic_uint total_holes;
static atomic_bool is_hooked;

/* The filter: adds `change` to the count of each chunk. Returns whether any of them was in use. */
static bool count_chunks(struct range range, int change)
{
    uintptr_t first = range.start >> CHUNK_BITS;
    unsigned used = 0;

    for (uintptr_t chunk = first; chunk <= (range.end - 1) >> CHUNK_BITS && chunk < first + CHUNKS; chunk++)
        used |=
            change ? atomic_fetch_add(&chunks[chunk % CHUNKS], (unsigned)change) : atomic_load(&chunks[chunk % CHUNKS]);
    return used;
}

static void forget_hole(struct tracked_memory *entry, unsigned index)
{
    memmove(&entry->holes[index], &entry->holes[index + 1], (--entry->hole_count - index) * sizeof *entry->holes);
    total_holes--;
}

/* With no room, it replaces the oldest hole that was freed, and not unmapped. */
static void add_hole(struct tracked_memory *entry, const struct hole *hole)
{
    for (unsigned i = 0; entry->hole_count == HOLES_MAX && i < HOLES_MAX; i++)
        if (!entry->holes[i].is_unmapped)
            forget_hole(entry, i);
    if (entry->hole_count == HOLES_MAX)
        return;
    entry->holes[entry->hole_count++] = *hole;
    total_holes++;
}

/* Of a hole that this splits, the longer part stays. */
static void shrink_holes(struct tracked_memory *entry, const struct hole *allocated)
{
    for (unsigned i = entry->hole_count; i--;) {
        struct range *range = &entry->holes[i].range;

        if (entry->holes[i].is_unmapped || !range_overlaps(*range, allocated->range))
            continue;
        if ((intptr_t)(allocated->range.start - range->start) > (intptr_t)(range->end - allocated->range.end))
            range->end = allocated->range.start;
        else
            range->start = allocated->range.end;
        if (range->start >= range->end || !range_overlaps(*range, entry->interval.range))
            forget_hole(entry, i);
    }
}

/* Calls `act`, unless it is NULL, on each entry that overlaps. Returns whether there is one. */
static bool visit_all(const struct hole *hole, void (*act)(struct tracked_memory *, const struct hole *))
{
    if (pthread_mutex_trylock(&mutex)) {
        /* Another fork handler may run before ours, while a thread that the child lacks has the lock. */
        if (owner != getpid())
            return false;
        pthread_mutex_lock(&mutex);
    }

    bool found = intervals_next(root, hole->range, NULL);
    if (act)
        INTERVALS_FOREACH(each, root, hole->range)
            act(CONTAINER_OF(each, struct tracked_memory, interval), hole);
    pthread_mutex_unlock(&mutex);
    return found;
}

void via_check_memory(enum via_memory_change change, const void *address, size_t length)
{
    struct hole hole = {.range = range_at(address, length), .is_unmapped = change == VIA_MEMORY_UNMAPPED};

    if (!is_hooked)
        is_hooked = true;
    if (!length || (change == VIA_MEMORY_ALLOCATED && !total_holes) || !count_chunks(hole.range, 0))
        return;
    if (change == VIA_MEMORY_ALLOCATED) {
        visit_all(&hole, shrink_holes);
    } else if (visit_all(&hole, NULL)) {
        int saved_errno = errno;

        hole.stack = stack_take(); /* without the lock, since the unwinder may call free() */
        visit_all(&hole, add_hole);
        errno = saved_errno;
    }
}

bool allocator_is_hooked(void)
{
    return is_hooked;
}

/* A child has none of its parent's regions. */
static void reset_in_child(void)
{
    pthread_mutex_init(&mutex, NULL);
    root = NULL;
    memset(chunks, 0, sizeof chunks);
    total_holes = 0;
    owner = getpid();
}

static void watch_forks(void)
{
    owner = getpid();
    pthread_atfork(NULL, NULL, reset_in_child);
}

void freed_track(struct tracked_memory *entry)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&mutex);
    root = intervals_add(root, &entry->interval);
    count_chunks(entry->interval.range, 1);
    pthread_mutex_unlock(&mutex);
}

void freed_untrack(struct tracked_memory *entry)
{
    pthread_mutex_lock(&mutex);
    root = intervals_remove(root, &entry->interval);
    count_chunks(entry->interval.range, -1);
    total_holes -= entry->hole_count;
    pthread_mutex_unlock(&mutex);
}

bool freed_find_hole(struct tracked_memory *entry, struct range range, struct hole *hole)
{
    bool found = false;

    if (!entry->hole_count)
        return false;
    pthread_mutex_lock(&mutex);
    for (unsigned i = 0; i < entry->hole_count && !found; i++) {
        found = range_overlaps(entry->holes[i].range, range);
        if (found)
            *hole = entry->holes[i];
    }
    pthread_mutex_unlock(&mutex);
    return found;
}
