/* Compiler attributes and small helpers that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Ends the declaration of something that libviaduct.so holds for the whole process, and lends to our other libraries.
 * It is no part of the API, and its symbol is one that no program's can collide with. */
#define SHARED(name) __asm__("viaduct_private_" #name) __attribute__((visibility("default")))

/* On x86-64, gcc has it only since 11. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ < 11
#define __builtin_thread_pointer()                                                                                     \
    ({                                                                                                                 \
        void *thread_;                                                                                                 \
        __asm__("mov %%fs:0, %0" : "=r"(thread_));                                                                     \
        thread_;                                                                                                       \
    })
#endif

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

static inline uint32_t power_of_two_from(uint32_t count)
{
    return count <= 1 ? 1 : UINT32_C(1) << (32 - __builtin_clz(count - 1));
}
