/* A checksum of a buffer, by which the checker sees that the program has changed it. */
#include "check.h"

/* Fletcher's sums in eight lanes, which are as fast as memory. A race with the program's writes is what the checker
 * looks for, so ThreadSanitizer must not report it. */
static __attribute__((no_sanitize("thread"))) uint64_t add_to_digest(uint64_t digest, const uint8_t *bytes,
                                                                     size_t length)
{
    typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t word __attribute__((aligned(1), may_alias));
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    pair sums[4] = {0}, totals[4] = {0};
    size_t at = 0;

    for (; at + sizeof sums <= length; at += sizeof sums) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            totals[i] += sums[i] += ((const pair *)(bytes + at))[i];
    }
    if (at) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            digest =
                (((digest * odd + sums[i][0]) * odd + sums[i][1]) * odd + totals[i][0] * 2) * odd + totals[i][1] * 2;
    }
    for (; at + sizeof(word) <= length; at += sizeof(word))
        digest = digest * odd + *(const word *)(bytes + at);
    for (; at < length; at++)
        digest = digest * odd + bytes[at];
    return digest;
}

static void digest_run(void *digest, const void *bytes, size_t length, size_t detail)
{
    (void)detail;
    *(uint64_t *)digest = add_to_digest(*(uint64_t *)digest, bytes, length);
}

bool digest_memory(const struct checked_region *region, const void *bytes, size_t length, uint64_t *digest)
{
    return umem_access(region->umem->accessor, NULL, false, digest_run, digest, bytes, length, 0);
}
