/* The calls that change mappings.
 *
 * UCX, Open MPI and libfabric overwrite the code of the functions that dlsym() finds, in order to intercept libc's
 * internal calls too. So ours have libc's symbol version, but not as their default: calls reach ours, while dlsym()
 * finds libc's. */
#include "hooks.h"

#include <malloc.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "umem/change.h"
#include "umem/heap.h"

#define VERSIONED_HOOK(name)                                                                                           \
    HOOK __typeof__(name) hook_##name;                                                                                 \
    __asm__(".symver hook_" #name ", " #name "@" LIBC_VERSION)

VERSIONED_HOOK(mmap);
VERSIONED_HOOK(mmap64);
VERSIONED_HOOK(munmap);
VERSIONED_HOOK(mremap);
VERSIONED_HOOK(madvise);
VERSIONED_HOOK(shmat);
VERSIONED_HOOK(shmdt);
VERSIONED_HOOK(brk);
VERSIONED_HOOK(sbrk);

/* Evaluates the expression, which may use `change`, as the system call of that name and arguments. */
#define CHANGING(expression, name, ...)                                                                                \
    ({                                                                                                                 \
        struct change change = {.call = SYS_##name, .arguments = {__VA_ARGS__}};                                       \
        change_begin(&change);                                                                                         \
        __auto_type result = expression;                                                                               \
        change_end(&change, (long)result);                                                                             \
        result;                                                                                                        \
    })

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

void *hook_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    return CHANGING(NEXT(mmap)(address, length, protection, flags, fd, offset), mmap, (uintptr_t)address, length, 0,
                    (unsigned)flags);
}

void *hook_mmap64(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    return hook_mmap(address, length, protection, flags, fd, offset);
}

int hook_munmap(void *address, size_t length)
{
    return CHANGING(NEXT(munmap)(address, length), munmap, (uintptr_t)address, length);
}

void *hook_mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    return CHANGING(NEXT(mremap)(address, change.arguments[1], new_length, flags, target), mremap, (uintptr_t)address,
                    length, new_length, (unsigned)flags, (uintptr_t)target);
}

int hook_madvise(void *address, size_t length, int advice)
{
    return CHANGING(NEXT(madvise)(address, change.arguments[1], advice), madvise, (uintptr_t)address, length,
                    (unsigned)advice);
}

void *hook_shmat(int id, const void *address, int flags)
{
    return CHANGING(NEXT(shmat)(id, address, flags), shmat, (unsigned)id, (uintptr_t)address, (unsigned)flags);
}

int hook_shmdt(const void *address)
{
    return CHANGING(NEXT(shmdt)(address), shmdt, (uintptr_t)address);
}

int hook_brk(void *end)
{
    int result = NEXT(brk)(end);

    heap_check_trim();
    return result;
}

void *hook_sbrk(intptr_t increment)
{
    void *result = NEXT(sbrk)(increment);

    heap_check_trim();
    return result;
}

HOOK int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;

    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return CHANGING(NEXT(ioctl)(fd, request, argument), ioctl, (unsigned)fd, request, (uintptr_t)argument);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
