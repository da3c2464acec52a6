#include "heap.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "change.h"
#include "umem.h"
#include "userfault.h"

enum { HEADER_WORDS = 2, BLOCK_ALIGNMENT = 16 };

atomic_bool heap_is_followed, heap_has_plain_arenas;
_Atomic uintptr_t heap_low_water;
static bool is_glibcs;
static uintptr_t heap_start;

struct mallinfo __libc_mallinfo(void);

/* Finds out whether malloc() is glibc's. A library that only wraps it leaves malloc_usable_size() to libc, and one that
 * replaces it leaves libc's heap empty. */
void heap_learn_allocator(void)
{
    Dl_info sizer, libc;

    if (!dladdr(dlsym(RTLD_DEFAULT, "malloc_usable_size"), &sizer) ||
        !dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc) || sizer.dli_fbase != libc.dli_fbase)
        return;

    struct mallinfo usage = __libc_mallinfo(); /* not empty, since the NIC has come from somewhere */
    is_glibcs = usage.arena || usage.hblks;

    const char *tunables = getenv("GLIBC_TUNABLES");
    heap_has_plain_arenas = !tunables || !strstr(tunables, "hugetlb");
}

static __attribute__((constructor)) void find_heap(void)
{
    heap_start = (uintptr_t)RAW_SYSCALL(brk, NULL);
}

/* The part of the heap from before we were loaded is left to userfaultfd, which is safe. */
bool heap_is_covered_by_hooks(struct range range)
{
    return is_glibcs && range.start >= heap_start && range.end <= (uintptr_t)__curbrk && process_is_hooked();
}

void heap_include(struct range range)
{
    if (range.start < range.end && range.end <= page_up((uintptr_t)__curbrk))
        heap_low_water = greatest(heap_low_water, page_down(range.end - 1));
    if (is_glibcs && !heap_is_followed)
        heap_is_followed = true;
}

void heap_forget(void)
{
    heap_low_water = 0;
}

static void record_trim(uintptr_t end, void *note)
{
    if (end > heap_low_water)
        return;
    departure_record((struct range){page_up(end), page_up(heap_low_water + 1)}, DEPARTURE_PAST, note);
    heap_low_water = page_down(end - 1);
}

void heap_catch_up(void)
{
    if (heap_low_water)
        record_trim((uintptr_t)__curbrk, NULL);
}

/* Asks the kernel where the heap ends: another thread may have regrown it, or a raw call may have bypassed libc. */
static void record_main_trim(struct range unused, void *note)
{
    (void)unused;
    record_trim((uintptr_t)RAW_SYSCALL(brk, NULL), note);
}

void heap_note_trim(void)
{
    if (heap_low_water)
        change_under_lock(record_main_trim, (struct range){0}, departure_note());
}

/* Only what lies beyond the heap's present end has left, whatever other threads have done meanwhile. */
static void record_arena_trim(struct range range, void *note)
{
    const struct arena_heap *heap = arena_heap_around((const void *)range.start);

    range.start = (uintptr_t)heap + heap->size;
    departure_record(range, DEPARTURE_PAST, note);
    /* From now on the hooks report its trims, so userfaultfd need not. */
    userfault_unwatch(range_at(heap, ARENA_HEAP_BYTES));
}

void heap_note_arena_trim(const struct arena_heap *heap, size_t old_size)
{
    struct range range = range_at(heap, old_size);

    if (change_is_of_interest(range))
        change_under_lock(record_arena_trim, range, departure_note());
}

static void watch_heaps(struct range main_heap, void *unused)
{
    (void)unused;
    umems_watch(main_heap, true);
    umems_watch((struct range){main_heap.end, UINT64_MAX}, false);
}

static void unwatch_heap(struct range main_heap, void *unused)
{
    (void)unused;
    userfault_unwatch(main_heap);
}

int heap_trim_watched(int (*trim)(size_t spare), size_t spare)
{
    struct range main_heap = {page_down(heap_start), page_up((uintptr_t)__curbrk)};

    if (heap_is_followed)
        change_under_lock(watch_heaps, main_heap, NULL);

    int result = trim(spare);
    if (heap_is_followed)
        change_under_lock(unwatch_heap, main_heap, NULL);
    heap_check_trim();
    return result;
}

/* The word before the header says how far into its mapping the block was moved, to align it. */
static struct range mapping_of(const void *block)
{
    const size_t *start = (const size_t *)block - HEADER_WORDS;

    return (struct range){(uintptr_t)start - start[0], (uintptr_t)start + (start[1] & ~(size_t)BLOCK_FLAGS)};
}

bool heap_block_is_registered(const void *block)
{
    return change_touches_umem(mapping_of(block));
}

void heap_unmap_block(void *block, size_t length)
{
    volatile size_t *start = (size_t *)block - HEADER_WORDS;
    size_t header[HEADER_WORDS] = {start[0], start[1]};
    struct range range = mapping_of(block);

    /* What glibc keeps: the length, with room for a header and rounded up, and then one more word. */
    if (length)
        range.start =
            page_up((uintptr_t)start + ((length + sizeof *start + BLOCK_ALIGNMENT - 1) & -(size_t)BLOCK_ALIGNMENT) +
                    sizeof *start);
    if (range.start >= range.end)
        return;

    struct change change = {.call = SYS_munmap, .arguments = {range.start, range.end - range.start}};
    change_begin(&change);
    change_end(&change, 0);
    /* glibc has yet to read these, and their page may have been moved aside. */
    for (size_t i = 0; i < HEADER_WORDS; i++)
        start[i] = header[i];
}
