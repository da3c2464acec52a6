#include "umem.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "heap.h"
#include "pool.h"
#include "userfault.h"

/* Of ranges that are moved aside. Each takes one of the process's mappings, of which it may have 65,530. */
enum { ASIDES_MAX = 4096 };

/* Pages that left their addresses together. */
struct departure {
    struct range range;
    uintptr_t aside; /* where they lie now, or 0 */
    void *note;
    size_t users; /* holes, and whoever began it */
};

/* Those of one umem do not overlap. */
struct hole {
    struct interval interval;
    struct departure *departure;
};

_Static_assert(sizeof(struct departure) <= POOL_RECORD_BYTES && sizeof(struct hole) <= POOL_RECORD_BYTES, "they fit");

static const struct range everywhere = {0, UINT64_MAX};

static struct interval *umems;
static unsigned aside_count;
static void *(*_Atomic take_note)(void);

static struct umem *umem_of(struct interval *interval)
{
    return CONTAINER_OF(interval, struct umem, interval);
}

static struct hole *first_hole(const struct umem *umem, struct range range)
{
    return (struct hole *)intervals_next(umem->holes, range, NULL);
}

/* ---- Departures ---- */

/* The first run within `range` that is still in place, or an empty one. */
static struct range first_intact(const struct umem *umem, struct range range)
{
    range = range_common(range, umem->interval.range);
    for (const struct hole *hole; (hole = first_hole(umem, range)); range.start = hole->interval.range.end)
        if (hole->interval.range.start > range.start)
            return (struct range){range.start, hole->interval.range.start};
    return range;
}

static bool is_affected(const struct umem *umem, struct range range, enum departure_kind kind)
{
    struct range intact = first_intact(umem, range);

    if (kind == DEPARTURE_PRIVATE && umem->sharing & HAS_SHARED_PAGES)
        return false;
    return intact.start < intact.end && !umem->is_lost;
}

bool umem_overlaps(struct range range)
{
    INTERVALS_FOREACH(each, umems, range)
        if (is_affected(umem_of(each), range, DEPARTURE_PAST))
            return true;
    return false;
}

void umems_watch(struct range range, bool exactly)
{
    INTERVALS_FOREACH(each, umems, range)
        if (is_affected(umem_of(each), range, DEPARTURE_PAST))
            userfault_watch(first_intact(umem_of(each), range), exactly);
}

static void add_holes(struct umem *umem, struct range range, struct departure *departure)
{
    if (!umem->has_changed) {
        umem->has_changed = true;
        accessors_slow_down(1);
        umem->accessor->withdraw(umem);
    }
    while (is_affected(umem, range, DEPARTURE_PAST)) {
        struct range run = first_intact(umem, range);
        struct hole *hole = departure ? pool_take() : NULL;

        range.start = run.end;
        umem->is_lost = !hole;
        if (hole) {
            *hole = (struct hole){{.range = run}, departure};
            umem->holes = intervals_add(umem->holes, &hole->interval);
            departure->users++;
        }
    }
}

/* Moves the pages to new addresses. The old ones stay mapped, so that the program's own call, and other libraries'
 * hooks, still find a mapping there. Shared pages are then visible at both. */
static void move_aside(struct departure *departure)
{
    struct range range = departure->range;
    size_t length = range.end - range.start;
    long aside = RAW_SYSCALL(mremap, range.start, length, length, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);

    if (aside < 0)
        return;
    departure->aside = (uintptr_t)aside;
    aside_count++;
    RAW_SYSCALL(madvise, aside, length, MADV_DONTFORK);

    /* What lies between the regions is not kept. */
    uint64_t kept_end = range.start;
    INTERVALS_FOREACH(each, umems, range) {
        if (page_down(each->range.start) > kept_end)
            RAW_SYSCALL(madvise, departure->aside + (kept_end - range.start), page_down(each->range.start) - kept_end,
                        MADV_DONTNEED);
        kept_end = greatest(kept_end, page_up(each->range.end));
    }
}

struct departure *departure_begin(struct range range, enum departure_kind kind, void *note)
{
    struct range hull = {UINT64_MAX, 0};
    unsigned sharing = 0;

    INTERVALS_FOREACH(each, umems, range) {
        for (struct range rest = range; is_affected(umem_of(each), rest, kind);) {
            struct range run = first_intact(umem_of(each), rest);

            hull = (struct range){least(hull.start, page_down(run.start)), greatest(hull.end, page_up(run.end))};
            sharing |= umem_of(each)->sharing;
            rest.start = run.end;
        }
    }
    if (!hull.end)
        return NULL;

    struct departure *departure = pool_take();
    if (departure)
        *departure = (struct departure){.range = range_common(hull, range), .note = note, .users = 1};
    accessors_freeze();
    INTERVALS_FOREACH(each, umems, range)
        if (is_affected(umem_of(each), range, kind))
            add_holes(umem_of(each), range, departure);
    if (departure && aside_count < ASIDES_MAX &&
        (kind == DEPARTURE_SURE || (kind == DEPARTURE_LIKELY && sharing == HAS_SHARED_PAGES)))
        move_aside(departure);
    accessors_thaw();
    return departure;
}

/* Returns memory for the caller to unmap once it has released the lock: munmap() may wait for the userfaultfd thread,
 * which needs the lock. */
static struct range release(struct departure *departure)
{
    struct range aside = {0};

    if (--departure->users)
        return aside;
    if (departure->aside) {
        aside = range_at((void *)departure->aside, departure->range.end - departure->range.start);
        aside_count--;
    }
    pool_give(departure);
    return aside;
}

static struct range remove_hole(struct umem *umem, struct hole *hole)
{
    struct departure *departure = hole->departure;

    umem->holes = intervals_remove(umem->holes, &hole->interval);
    pool_give(hole);
    return release(departure);
}

static void undo(struct departure *departure)
{
    accessors_freeze();
    INTERVALS_FOREACH(each, umems, departure->range) {
        struct range rest = departure->range;

        for (struct hole *hole; (hole = first_hole(umem_of(each), rest));) {
            rest.start = hole->interval.range.end;
            if (hole->departure == departure)
                remove_hole(umem_of(each), hole);
        }
    }
    accessors_thaw();
}

struct range departure_end(struct departure *departure, bool has_happened)
{
    if (!has_happened)
        undo(departure);
    return release(departure);
}

void departure_record(struct range range, enum departure_kind kind, void *note)
{
    struct departure *departure = departure_begin(range, kind, note);

    if (departure)
        departure_end(departure, true);
}

void umem_on_departure(void *(*note)(void))
{
    take_note = note;
}

void *departure_note(void)
{
    void *(*note)(void) = take_note;

    return note ? note() : NULL;
}

/* ---- Opening and closing ---- */

void umem_open(struct umem *umem, struct accessor *accessor, struct range range, unsigned sharing, bool is_ours)
{
    bool needs_no_watch = is_ours || range.start == range.end || heap_is_covered_by_hooks(range);

    *umem = (struct umem){.interval.range = range, .accessor = accessor, .sharing = (uint8_t)sharing};
    /* An earlier unmapping of these addresses must be recorded first, or it would make a hole in this umem. */
    umem_lock();
    userfault_catch_up(range);
    heap_catch_up();
    umems = intervals_add(umems, &umem->interval);
    heap_include(range);
    if (!needs_no_watch)
        userfault_watch(range, false);
    umem_unlock();
}

void umem_close(struct umem *umem)
{
    umem_lock();
    umems = intervals_remove(umems, &umem->interval);
    accessors_slow_down(-umem->has_changed);
    for (struct hole *hole; (hole = first_hole(umem, everywhere));) {
        struct range aside = remove_hole(umem, hole);

        if (aside.end) {
            umem_unlock();
            RAW_SYSCALL(munmap, aside.start, aside.end - aside.start);
            umem_lock();
        }
    }
    umem_unlock();
}

static void reset_in_child(void)
{
    aside_count = 0;
    umems = NULL;
}

static __attribute__((constructor)) void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

/* ---- Accesses ---- */

/* Where the start of `range` lies now, and how much of it is there in one piece. Empty if it is gone. */
static struct range locate(const struct umem *umem, struct range range)
{
    if (!umem || !umem->has_changed)
        return range;

    const struct hole *hole = first_hole(umem, range);
    if (umem->is_lost || (hole && hole->interval.range.start <= range.start && !hole->departure->aside))
        return (struct range){0};
    if (!hole || hole->interval.range.start > range.start)
        return (struct range){range.start, hole ? hole->interval.range.start : range.end};

    uint64_t shift = hole->departure->aside - hole->departure->range.start;
    return (struct range){range.start + shift, least(range.end, hole->interval.range.end) + shift};
}

bool umem_access(struct accessor *accessor, const struct umem *umem, bool writing, guarded_function *function, void *to,
                 const void *from, size_t length, size_t detail)
{
    struct range range = range_at(writing ? to : from, length);
    bool is_there = true;

    accessor_enter(accessor);
    for (size_t done = 0, part; done < length && is_there; done += part) {
        struct range run = locate(umem, (struct range){range.start + done, range.end});

        part = run.end - run.start;
        is_there = part && guard_call(writing ? (void *)run.start : (uint8_t *)to + done,
                                      writing ? (const uint8_t *)from + done : (const void *)run.start, part, detail,
                                      function, &accessor->stack);
    }
    accessor_leave(accessor);
    return is_there;
}

bool umem_has_hole(const struct umem *umem, struct range range, void **note)
{
    accessor_enter(umem->accessor);
    const struct hole *hole = first_hole(umem, range);
    bool found = hole || umem->is_lost;
    *note = hole ? hole->departure->note : NULL;
    accessor_leave(umem->accessor);
    return found;
}
