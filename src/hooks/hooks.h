/* Hooks: our own definitions of some of libc's functions. Each tells src/base or src/umem what the program is about to
 * do, and goes on to the next definition of its own name, so that sanitizers, allocators and other hooks still see the
 * call.
 *
 * They take effect only from a library that the loader searches before libc. That may be any one of ours, so each has a
 * copy. A call that passes through two of them does no harm. */
#pragma once

#undef _FORTIFY_SOURCE /* it would define some of them inline */

#include <gnu/libc-version.h>
#include <stdatomic.h>
#include <string.h>

#include "base/common.h"

struct next {
    const char *name;
    void *_Atomic function;
};

void *next_find(struct next *next);

/* The definition that comes after ours. `used` stops the optimizer from taking an entry apart. */
#define NEXT(function_)                                                                                                \
    ({                                                                                                                 \
        static struct next entry_ __attribute__((used, section("next_functions"))) = {.name = #function_};             \
        void *found_ = atomic_load_explicit(&entry_.function, memory_order_relaxed);                                   \
        (__typeof__(&(function_)))(UNLIKELY(!found_) ? next_find(&entry_) : found_);                                   \
    })

/* For a function that glibc has had only since that release. With an older one, `older` stands in for it: a program
 * that looks for the name finds ours, and takes it to work. */
#if __GLIBC_PREREQ(2, 34)
#define NEXT_SINCE(release, function, older) ((void)(older), NEXT(function))
#else
#define NEXT_SINCE(release, function, older)                                                                           \
    (strverscmp(gnu_get_libc_version(), release) < 0 ? (older) : NEXT(function))
#endif

#define HOOK __attribute__((visibility("default")))
/* A second name for a hook. On 64-bit systems, the large-file forms are the plain ones. */
#define ALIAS(name, function) __asm__(".globl " #name "\n.set " #name ", " #function)
