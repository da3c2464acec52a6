/* System calls that go straight to the kernel. No hook sees them, ours or another library's; they leave errno alone;
 * and they are no cancellation points. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>

#include "common.h"

enum { SYSCALL_ARGUMENTS = 6 };

/* Returns the result, or -errno. */
ALWAYS_INLINE long raw_syscall(long number, const uintptr_t arguments[SYSCALL_ARGUMENTS])
{
#if defined(__x86_64__)
    register uintptr_t r10 __asm__("r10"), r8 __asm__("r8"), r9 __asm__("r9");
    /* Loaded first: a sanitizer's check would be a call, which may overwrite those registers. */
    uintptr_t a0 = arguments[0], a1 = arguments[1], a2 = arguments[2];
    uintptr_t a3 = arguments[3], a4 = arguments[4], a5 = arguments[5];

    r10 = a3, r8 = a4, r9 = a5;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a0), "S"(a1), "d"(a2), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#else
    register uintptr_t x0 __asm__("x0"), x1 __asm__("x1"), x2 __asm__("x2"), x3 __asm__("x3");
    register uintptr_t x4 __asm__("x4"), x5 __asm__("x5"), x8 __asm__("x8");
    uintptr_t a0 = arguments[0], a1 = arguments[1], a2 = arguments[2];
    uintptr_t a3 = arguments[3], a4 = arguments[4], a5 = arguments[5];

    x0 = a0, x1 = a1, x2 = a2, x3 = a3, x4 = a4, x5 = a5, x8 = (uintptr_t)number;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
    return (long)x0;
#endif
}

/* Gives such a result as libc would: a failure is -1, and sets errno. */
static inline int syscall_result(long result)
{
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : (int)result;
}

/* RAW_SYSCALL(close, fd). Signed arguments and pointers are converted. */
#define RAW_SYSCALL(name, ...) RAW_SYSCALL_6(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define RAW_SYSCALL_6(number, a, b, c, d, e, f, ...)                                                                   \
    raw_syscall(number, (const uintptr_t[]){(uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d),            \
                                            (uintptr_t)(e), (uintptr_t)(f)})
