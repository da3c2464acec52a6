/* The calls by which glibc's allocator gives memory back. They are among a program's most frequent. */
#include "hooks.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "umem/heap.h"

static inline bool is_followed(const void *block)
{
    return atomic_load_explicit(&heap_is_followed, memory_order_relaxed) && block;
}

static void free_first(void *block);
static void (*_Atomic next_free)(void *) = free_first;

static void *(*_Atomic next_realloc)(void *, size_t);
static atomic_bool has_begun_lookup;

/* dlsym() may itself call free(), for the record of an earlier error, and so may dlerror(). So this does not nest, and
 * what is freed while it runs is leaked. */
static __attribute__((cold)) void find_next(void)
{
    if (atomic_exchange(&has_begun_lookup, true))
        return;
    next_realloc = NEXT(realloc);
    next_free = NEXT(free);
}

static void free_first(void *block)
{
    find_next();
    if (next_free != free_first)
        next_free(block);
}

static inline void free_in_heap(void *block)
{
    next_free(block);
    heap_check_trim();
}

/* The first heap of the block's arena, or NULL if it is of no arena. */
static inline const struct arena_heap *first_heap_of(const void *block)
{
    bool is_in_arena = (block_header(block) & (BLOCK_IS_MAPPED | BLOCK_IS_NOT_MAIN)) == BLOCK_IS_NOT_MAIN;

    return is_in_arena && heap_has_plain_arenas ? arena_heap_around(arena_heap_around(block)->arena) : NULL;
}

static __attribute__((noinline)) void free_elsewhere(void *block)
{
    const struct arena_heap *heap = first_heap_of(block);
    size_t size = heap ? heap->size : 0;

    if (UNLIKELY(block_header(block) & BLOCK_IS_MAPPED))
        heap_unmap_block(block, 0);
    next_free(block);
    if (heap && UNLIKELY(heap->size < size))
        heap_note_arena_trim(heap, size);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

/* No branch here depends on the block's size, which a processor could not predict. */
HOOK void free(void *block)
{
    if (!is_followed(block))
        next_free(block);
    else if (block_header(block) & (BLOCK_IS_MAPPED | BLOCK_IS_NOT_MAIN))
        free_elsewhere(block);
    else
        free_in_heap(block);
}

/* glibc would call mremap(), which may move the pages away from their region. Copying leaves them to it, through
 * free(). */
static void *grow_by_copying(void *block, size_t length)
{
    void *larger = malloc(length);

    if (larger) {
        memcpy(larger, block, malloc_usable_size(block));
        free(block);
    }
    return larger;
}

HOOK void *realloc(void *block, size_t length)
{
    while (UNLIKELY(!next_realloc))
        find_next();
    if (!is_followed(block))
        return next_realloc(block, length);
    if (UNLIKELY(block_header(block) & BLOCK_IS_MAPPED)) {
        if (length <= malloc_usable_size(block))
            heap_unmap_block(block, length);
        else if (heap_block_is_registered(block))
            return grow_by_copying(block, length);
    }

    const struct arena_heap *heap = first_heap_of(block);
    size_t size = heap ? heap->size : 0;
    void *resized = next_realloc(block, length);
    if (heap && UNLIKELY(heap->size < size))
        heap_note_arena_trim(heap, size);
    heap_check_trim();
    return resized;
}

HOOK int malloc_trim(size_t spare)
{
    return heap_trim_watched(NEXT(malloc_trim), spare);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
