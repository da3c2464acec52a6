#include "change.h"

#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "base/process.h"
#include "heap.h"
#include "umem.h"
#include "userfault.h"

enum { DONTNEED_LOCKED = 24 }; /* MADV_DONTNEED_LOCKED, which older headers lack */

/* Empty if the kernel would refuse the address. */
static struct range pages_at(uintptr_t address, size_t length)
{
    return (struct range){address, address == page_down(address) ? address + page_up(length) : address};
}

static bool is_followed(void)
{
    return umem_users && process_is_own();
}

/* Blocks signals, since a garbage collector that stops this thread by one may then want the lock. */
void change_under_lock(void (*function)(struct range range, void *context), struct range range, void *context)
{
    uint64_t all = UINT64_MAX, before;

    if (!is_followed())
        return;
    RAW_SYSCALL(rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof all);
    if (umem_lock()) {
        function(range, context);
        umem_unlock();
    }
    RAW_SYSCALL(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof all);
}

static bool ask(bool (*question)(struct range range), struct range range)
{
    if (range.start >= range.end || !is_followed() || !umem_lock_shared())
        return false;

    bool answer = question(range);
    umem_unlock_shared();
    return answer;
}

bool change_touches_umem(struct range range)
{
    return ask(umem_overlaps, range);
}

static bool is_of_interest(struct range range)
{
    return umem_overlaps(range) || userfault_watches(range);
}

bool change_is_of_interest(struct range range)
{
    return ask(is_of_interest, range);
}

static void stop_watching(struct range range, void *unused)
{
    (void)unused;
    userfault_unwatch(range);
}

static void watch_again(struct range range, void *unused)
{
    (void)unused;
    umems_watch(range, false);
}

/* For a mapping that is about to go. Having userfaultfd report that too would cost two thread switches. */
static void unwatch(struct change *change, struct range range)
{
    change_under_lock(stop_watching, range, NULL);
    change->unwatched = change->unwatched.end ? (struct range){least(range.start, change->unwatched.start),
                                                               greatest(range.end, change->unwatched.end)}
                                              : range;
}

/* The arguments and results of the next two, which run under the lock. */
struct step {
    enum departure_kind kind;
    void *note;
    struct departure *departure;
    bool has_happened;
    struct range aside;
};

static void begin_locked(struct range range, void *context)
{
    struct step *step = context;

    step->departure = departure_begin(range, step->kind, step->note);
}

static void end_locked(struct range unused, void *context)
{
    struct step *step = context;

    (void)unused;
    step->aside = departure_end(step->departure, step->has_happened);
}

static struct departure *start_departure(struct change *change, struct range range, enum departure_kind kind)
{
    if (!change_is_of_interest(range))
        return NULL;
    if (kind == DEPARTURE_SURE || kind == DEPARTURE_LIKELY)
        unwatch(change, range);
    if (!change_touches_umem(range))
        return NULL;

    struct step step = {.kind = kind, .note = departure_note()};
    change_under_lock(begin_locked, range, &step);
    return step.departure;
}

static void finish_departure(struct departure *departure, bool has_happened)
{
    struct step step = {.departure = departure, .has_happened = has_happened};

    if (departure)
        change_under_lock(end_locked, (struct range){0}, &step);
    if (step.aside.end)
        RAW_SYSCALL(munmap, step.aside.start, step.aside.end - step.aside.start);
}

static void begin_remap(struct change *change)
{
    uintptr_t *arguments = change->arguments, address = arguments[0], flags = arguments[3];
    struct range old = pages_at(address, arguments[1]);
    uint64_t new_end = pages_at(address, arguments[2]).end;
    bool grows = new_end > old.end;
    bool moves = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) || (flags & MREMAP_MAYMOVE && grows);

    if (ask(userfault_watches, old))
        unwatch(change, old);
    /* Only the kernel knows whether a mapping can grow where it is. If it can, the call has nothing left to do. */
    if (flags == MREMAP_MAYMOVE && grows && change_touches_umem(old) &&
        RAW_SYSCALL(mremap, address, arguments[1], arguments[2], 0) == (long)address) {
        arguments[1] = arguments[2];
        return;
    }
    if (flags & MREMAP_FIXED)
        change->departures[1] = start_departure(change, pages_at(arguments[4], arguments[2]), DEPARTURE_LIKELY);
    if (!moves) /* only what it shrinks by leaves */
        old.start = new_end;
    change->departures[0] = start_departure(change, old, DEPARTURE_LIKELY);
}

static struct range segment_at(uintptr_t id, uintptr_t address)
{
    struct shmid_ds segment = {0};

    RAW_SYSCALL(shmctl, id, IPC_STAT, &segment);
    return pages_at(page_down(address), segment.shm_segsz);
}

WITHOUT_TSAN void change_begin(struct change *change)
{
    if (!umem_users)
        return;

    const uintptr_t *arguments = change->arguments;
    struct range range = pages_at(arguments[0], arguments[1]);
    struct departure **departure = change->departures;

    switch (change->call) {
    case SYS_munmap:
        /* A length that runs past the end of the address space is the one other thing that it refuses. */
        *departure = start_departure(change, range, range.end < UINT64_C(1) << 47 ? DEPARTURE_SURE : DEPARTURE_LIKELY);
        break;
    case SYS_mmap:
        if ((arguments[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED)
            *departure = start_departure(change, range, DEPARTURE_LIKELY);
        break;
    case SYS_mremap:
        begin_remap(change);
        break;
    case SYS_madvise:
        if ((int)arguments[2] == MADV_DONTNEED || (int)arguments[2] == DONTNEED_LOCKED)
            *departure = start_departure(change, range, DEPARTURE_PRIVATE);
        /* The kernel would not discard pages that a card has pinned. Advice may be ignored, so it is given for 0
         * bytes. */
        else if ((int)arguments[2] == MADV_FREE && change_touches_umem(range))
            change->arguments[1] = 0;
        break;
    case SYS_shmat:
        if (arguments[2] & SHM_REMAP)
            *departure = start_departure(change, segment_at(arguments[0], arguments[1]), DEPARTURE_LIKELY);
        break;
    case SYS_shmdt:
        range = pages_at(arguments[0], 1);
        if (range.start < range.end && is_followed())
            *departure =
                start_departure(change, (struct range){range.start, mappings_around(range).end}, DEPARTURE_LIKELY);
        break;
    case SYS_ioctl:
        /* A mapping can have only one userfaultfd, and the program's comes first. */
        if ((unsigned)arguments[1] == UFFDIO_REGISTER && arguments[2]) {
            const struct uffdio_range *wanted = &((const struct uffdio_register *)arguments[2])->range;
            change_under_lock(stop_watching, pages_at(wanted->start, wanted->len), NULL);
        }
        break;
    default:
        break;
    }
}

WITHOUT_TSAN void change_end(struct change *change, long result)
{
    if (!umem_users)
        return;
    for (size_t i = 0; i < sizeof change->departures / sizeof(struct departure *); i++)
        finish_departure(change->departures[i], result != -1);
    if (change_touches_umem(change->unwatched))
        change_under_lock(watch_again, change->unwatched, NULL);
    /* The kernel has found these addresses free, so whatever was registered there has left without our noticing. */
    if (change->call == SYS_mmap && result != -1 && !(change->arguments[3] & MAP_FIXED))
        finish_departure(start_departure(change, pages_at((uintptr_t)result, change->arguments[1]), DEPARTURE_PAST),
                         true);
    if (change->call == SYS_brk && (uintptr_t)result <= heap_low_water)
        heap_note_trim();
}
