/* Copies to and from registered memory, which may fault. */
#pragma once

#include <string.h>

#include "umem.h"

enum {
    SHORT_COPY_MAX = 128,     /* up to here, a call of memcpy() would cost as much as the copy */
    UNCACHED_FROM = 32 << 20, /* of a message: more than any cache would keep */
};

extern void *(*libc_memcpy)(void *, const void *, size_t) __attribute__((visibility("hidden")));
/* Longer copies are cut into pieces of this length. */
extern size_t libc_memcpy_max __attribute__((visibility("hidden")));

/* Once, before the first copy. */
void copy_prepare(void);

/* These two are of type guarded_function. From a `message_length` of UNCACHED_FROM, stores bypass the cache, since the
 * bytes would be evicted before the rest has arrived. */
void copy_run(void *to, const void *from, size_t length, size_t message_length);
/* The same for part of a write, whose tail it stores last. */
void copy_run_in_order(void *to, const void *from, size_t length, size_t message_length);

/* Programs spin on the last byte or word of a write, and then read the rest. So its tail, the part within its last
 * aligned 8 bytes, is stored after all else. */
static inline uint32_t tail_length(uint64_t address, uint32_t length)
{
    uint32_t tail = (uint32_t)((address + length - 1) % 8) + 1;

    return tail < length ? tail : length;
}

WITHOUT_TSAN static inline void store_tail(void *to, const void *from, uint32_t length)
{
    for (uint32_t i = 0; i < length; i++)
        TELL_TSAN(release, (uint8_t *)to + i);
    if (length == sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, from, sizeof word);
        atomic_store_explicit((_Atomic uint64_t *)to, word, memory_order_release);
    } else if (length == sizeof(uint32_t) && (uintptr_t)to % sizeof(uint32_t) == 0) {
        uint32_t word;
        memcpy(&word, from, sizeof word);
        atomic_store_explicit((_Atomic uint32_t *)to, word, memory_order_release);
    } else {
        for (uint32_t i = 0; i < length; i++)
            atomic_store_explicit((_Atomic uint8_t *)to + i, ((const uint8_t *)from)[i], memory_order_release);
    }
}

/* For 4 to 7 bytes, or 17 to SHORT_COPY_MAX. */
bool copy_short_in_place(void *to, const void *from, size_t length);

/* These two are for an accessor that has entered quickly, and return false after a fault. A call costs more than a
 * short copy does. */
ALWAYS_INLINE bool copy_in_place(struct accessor *accessor, void *to, const void *from, size_t length,
                                 size_t message_length)
{
#if HAS_GUARDED_MOVES
    if (length - 8 <= 8) {
        GUARDED_MOVES(MOVE(movq, 0) MOVE_LAST(movq, 8), to, from, length, fault);
        return true;
    fault:
        return false;
    }
    if (__builtin_constant_p(length) && length > 32 && length <= 48) { /* a datagram's header */
        GUARDED_MOVES(MOVE(movups, 0) MOVE(movups, 16) MOVE_LAST(movups, 16), to, from, length, fault);
        return true;
    }
    if (length - 4 <= SHORT_COPY_MAX - 4)
        return copy_short_in_place(to, from, length);
    if (message_length < UNCACHED_FROM && length <= libc_memcpy_max)
        return guard_leaf_call(to, from, length, libc_memcpy);
#endif
    return guard_call(to, from, length, message_length, copy_run, &accessor->stack);
}

ALWAYS_INLINE bool copy_in_place_in_order(struct accessor *accessor, void *to, const void *from, size_t length,
                                          size_t message_length)
{
#if HAS_GUARDED_MOVES
    /* This processor keeps stores in order. */
    if (length >= 8 && ((uintptr_t)to + length) % 8 == 0) {
        if (length > 8 && !copy_in_place(accessor, to, from, length - 8, message_length))
            return false;
        GUARDED_MOVES(MOVE_LAST(movq, 8), to, from, length, fault);
        return true;
    fault:
        return false;
    }
#endif
    return guard_call(to, from, length, message_length, copy_run_in_order, &accessor->stack);
}

/* For a link that refers to registered memory. With no `umem`, the memory is known to stay. */
/* Copies it from wherever it now lies. */
bool umem_read(const struct umem *umem, void *to, const void *from, size_t length);
/* Calls `function`, unless any of the umem has left its place. */
bool umem_call(const struct umem *umem, guarded_function *function, void *to, const void *from, size_t length);
