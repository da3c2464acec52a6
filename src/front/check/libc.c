/* Preloaded by `viaduct run --check`: tells the checker what the program frees and allocates. Each function
 * goes on to the next definition of its own name, so sanitizers and other allocators still do the work. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "viaduct/check.h"

/* Volatile, since the compiler takes it that dlsym() cannot call back into this file. */
static volatile struct {
    __typeof__(malloc) *malloc, *valloc, *pvalloc;
    __typeof__(calloc) *calloc, *memalign, *aligned_alloc;
    __typeof__(posix_memalign) *posix_memalign;
    __typeof__(realloc) *realloc;
    __typeof__(free) *free;
} next;

/* Other allocators have ways in that we do not see, such as their own operator new, so what they free and hand out
 * again would look freed for good. */
static bool follows_heap;
static size_t page_size;

#define FIND(function) (next.function = dlsym(RTLD_NEXT, #function))

/* Before glibc 2.34, dlsym() calls calloc(), and does without if that fails. */
static void *refuse(size_t count, size_t size)
{
    (void)count, (void)size;
    return NULL;
}

/* At the first call, which comes before any second thread. */
static void find_next(void)
{
    if (next.calloc)
        return;
    next.calloc = refuse;
    FIND(malloc), FIND(valloc), FIND(pvalloc), FIND(memalign), FIND(aligned_alloc);
    FIND(posix_memalign), FIND(realloc), FIND(free), FIND(calloc);
}

static __attribute__((constructor)) void start(void)
{
    Dl_info allocator, libc;

    find_next();
    page_size = (size_t)getpagesize();
    follows_heap = dladdr(next.free, &allocator) && dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc) &&
                   allocator.dli_fbase == libc.dli_fbase;
}

static void *allocated(void *block)
{
    if (follows_heap && block)
        via_check_memory(VIA_MEMORY_ALLOCATED, block, malloc_usable_size(block));
    return block;
}

static bool starts_page(const void *address)
{
    return page_size && !((uintptr_t)address & (page_size - 1));
}

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */

void *malloc(size_t size)
{
    find_next();
    return allocated(next.malloc(size));
}

void *valloc(size_t size)
{
    find_next();
    return allocated(next.valloc(size));
}

void *pvalloc(size_t size)
{
    find_next();
    return allocated(next.pvalloc(size));
}

void *calloc(size_t count, size_t size)
{
    find_next();
    return allocated(next.calloc(count, size));
}

void *memalign(size_t alignment, size_t size)
{
    find_next();
    return allocated(next.memalign(alignment, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    find_next();
    return allocated(next.aligned_alloc(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    find_next();

    int error = next.posix_memalign(block, alignment, size);
    if (!error)
        allocated(*block);
    return error;
}

/* Freed first: afterwards, another thread might have the old block already. */
void *realloc(void *block, size_t size)
{
    find_next();
    if (follows_heap && block)
        via_check_memory(VIA_MEMORY_FREED, block, malloc_usable_size(block));

    void *resized = next.realloc(block, size);
    allocated(resized || !size ? resized : block);
    return resized;
}

/* Only a block that glibc has mapped by itself ends with a page, and such a block is unmapped at once. */
void free(void *block)
{
    find_next();
    if (follows_heap && block) {
        size_t size = malloc_usable_size(block);
        via_check_memory(starts_page((char *)block + size) ? VIA_MEMORY_UNMAPPED : VIA_MEMORY_FREED, block, size);
    }
    next.free(block);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop
