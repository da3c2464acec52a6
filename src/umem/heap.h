/* Following glibc's allocator. It gives memory back to the kernel by internal calls, which pass no hook. So the hooks
 * of free() and realloc() work that out from its own records. Any other allocator calls munmap() or madvise() as a
 * program does. */
#pragma once

#include <stdatomic.h>

#include "base/range.h"

/* glibc's: where the main heap ends. */
extern void *__curbrk;
/* Whether the allocator is glibc's, and anything has been registered. */
extern atomic_bool heap_is_followed SHARED(heap_is_followed);
/* Registered pages have left the main heap once it ends at or below this. */
extern _Atomic uintptr_t heap_low_water SHARED(heap_low_water);

/* The bits of the word that glibc keeps before each block, beside the block's size. */
enum { BLOCK_IS_MAPPED = 2, BLOCK_IS_NOT_MAIN = 4, BLOCK_FLAGS = 7 };

static inline size_t block_header(const void *block)
{
    return ((const size_t *)block)[-1];
}

/* Threads other than the first allocate from *arenas*. An arena has heaps of this size and alignment, which start with
 * this record. It lies in the first of them itself, and that one is never unmapped. */
enum { ARENA_HEAP_BYTES = 64 << 20 };
struct arena_heap {
    const void *arena, *previous;
    volatile size_t size;
};

/* Whether arenas are laid out so. A tunable gives them heaps of huge pages instead. */
extern atomic_bool heap_has_plain_arenas SHARED(heap_has_plain_arenas);

static inline const struct arena_heap *arena_heap_around(const void *address)
{
    return (const struct arena_heap *)((uintptr_t)address & -(uintptr_t)ARENA_HEAP_BYTES);
}

/* For an arena's first heap, which has shrunk. Its later heaps are left to userfaultfd. */
void heap_note_arena_trim(const struct arena_heap *heap, size_t old_size) SHARED(heap_note_arena_trim);
/* Calls malloc_trim(), which drops free pages from anywhere in a heap. Only the kernel can tell which. */
int heap_trim_watched(int (*trim)(size_t spare), size_t spare) SHARED(heap_trim_watched);
/* For a block that has a mapping of its own, and is about to be freed, or cut down to `length` bytes. */
void heap_unmap_block(void *block, size_t length) SHARED(heap_unmap_block);
/* Whether any of such a block is registered. */
bool heap_block_is_registered(const void *block) SHARED(heap_block_is_registered);
void heap_note_trim(void) SHARED(heap_note_trim);

/* Call it after anything that may have lowered the main heap's end. Noticing that late is harmless: only the allocator
 * can reuse those addresses, and a card too would write to a freed block's next owner. */
static inline void heap_check_trim(void)
{
    if (UNLIKELY((uintptr_t)__curbrk <= atomic_load_explicit(&heap_low_water, memory_order_relaxed)))
        heap_note_trim();
}

/* ---- For the rest of src/umem ---- */

void heap_learn_allocator(void);
/* Whether the hooks are sure to see the range leave, so that userfaultfd need not watch it. */
bool heap_is_covered_by_hooks(struct range range);
/* Both under umem_lock(). The first records a trim that has gone unnoticed. The second is for a new umem. */
void heap_catch_up(void);
void heap_include(struct range range);
/* Once there is no accessor. Nothing would then lower heap_low_water, and free() could take its slow path for ever. */
void heap_forget(void);
