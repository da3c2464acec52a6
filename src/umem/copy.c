#include "copy.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <string.h>

#include "base/range.h"
#include "base/sanitizers.h"

void *(*libc_memcpy)(void *, const void *, size_t);
size_t libc_memcpy_max = SIZE_MAX;

#if defined(__x86_64__)
#include <cpuid.h>

/* As __builtin_cpu_is("amdfam19h"), which gcc has only since 10.3. */
static bool is_amd_family_19h(void)
{
    unsigned signature, unused;

    if (!__builtin_cpu_is("amd"))
        return false;
    __cpuid(1, signature, unused, unused, unused);
    return (signature >> 8 & 0xf) + (signature >> 20 & 0xff) == 0x19;
}
#endif

/* Finds libc's own memcpy(), and not a sanitizer's. A card's accesses are hidden from the program's sanitizers, which
 * would take ours for races, or for uses of freed memory. */
void copy_prepare(void)
{
    void *libc = IS_INSTRUMENTED ? NULL : dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

    libc_memcpy = libc ? dlsym(libc, "memcpy") : (void *)memcpy;
#if defined(__x86_64__)
    /* For more than that, glibc may use `rep movsb`, which on this family reads a neighbouring core's lines slowly. */
    if (is_amd_family_19h())
        libc_memcpy_max = 2048;
#endif
}

#if defined(__x86_64__)
#include <emmintrin.h>

enum {
    UNCACHED_RUN_MIN = 1024,
    LINE = 64,
};

/* Non-temporal stores do not first read what they overwrite, and do not evict the ring from the cache. */
static __attribute__((noinline)) void copy_uncached(uint8_t *to, const uint8_t *from, size_t length)
{
    size_t done = -(uintptr_t)to % LINE;

    libc_memcpy(to, from, done);
    for (; length - done >= LINE; done += LINE)
        for (size_t i = done; i < done + LINE; i += sizeof(__m128i))
            _mm_stream_si128((void *)(to + i), _mm_loadu_si128((const void *)(from + i)));
    libc_memcpy(to + done, from + done, length - done);
    _mm_sfence();
}

void copy_run(void *to, const void *from, size_t length, size_t message_length)
{
    if (message_length >= UNCACHED_FROM && length >= UNCACHED_RUN_MIN) {
        copy_uncached(to, from, length);
        return;
    }
    for (size_t done = 0, part; done < length; done += part) {
        part = least(length - done, libc_memcpy_max);
        libc_memcpy((uint8_t *)to + done, (const uint8_t *)from + done, part);
    }
}
#else
void copy_run(void *to, const void *from, size_t length, size_t message_length)
{
    (void)message_length;
    libc_memcpy(to, from, length);
}
#endif

void copy_run_in_order(void *to, const void *from, size_t length, size_t message_length)
{
    size_t body = length - tail_length((uintptr_t)to, (uint32_t)length);

    if (body)
        copy_run(to, from, body, message_length);
    store_tail((uint8_t *)to + body, (const uint8_t *)from + body, (uint32_t)(length - body));
}

#if HAS_GUARDED_MOVES
bool copy_short_in_place(void *to, const void *from, size_t length)
{
    if (length > LINE)
        GUARDED_MOVES(MOVE(movups, 0) MOVE(movups, 16) MOVE(movups, 32) MOVE(movups, 48) MOVE_LAST(movups, 64)
                          MOVE_LAST(movups, 48) MOVE_LAST(movups, 32) MOVE_LAST(movups, 16),
                      to, from, length, fault);
    else if (length > 32)
        GUARDED_MOVES(MOVE(movups, 0) MOVE(movups, 16) MOVE_LAST(movups, 32) MOVE_LAST(movups, 16), to, from, length,
                      fault);
    else if (length > 16)
        GUARDED_MOVES(MOVE(movups, 0) MOVE_LAST(movups, 16), to, from, length, fault);
    else
        GUARDED_MOVES(MOVE(movd, 0) MOVE_LAST(movd, 4), to, from, length, fault);
    return true;
fault:
    return false;
}
#endif

bool umem_read(const struct umem *umem, void *to, const void *from, size_t length)
{
    if (!umem) {
        memcpy(to, from, length);
        return true;
    }

    struct accessor *accessor = umem->accessor;
    if (UNLIKELY(!accessor_enter_quickly(accessor) || !copy_in_place(accessor, to, from, length, 0)))
        return umem_access(accessor, umem, false, copy_run, to, from, length, 0);
    accessor_leave(accessor);
    return true;
}

bool umem_call(const struct umem *umem, guarded_function *function, void *to, const void *from, size_t length)
{
    if (!umem) {
        function(to, from, length, 0);
        return true;
    }
    accessor_enter(umem->accessor);
    bool is_done = !umem->has_changed && guard_call(to, from, length, 0, function, &umem->accessor->stack);
    accessor_leave(umem->accessor);
    return is_done;
}
