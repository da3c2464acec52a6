#include "slot_copy.h"

#include <string.h>

#include "base/clock.h"
#include "base/range.h"
#include "wire.h"

#if defined(__x86_64__)
#include <emmintrin.h>

enum { TIMED_BYTES_MIN = 8 << 10, COPIES_PER_TRIAL = 31 };

static void copy_uncached(uint8_t *slot, const uint8_t *data, size_t length)
{
    size_t done = 0;

    for (; length - done >= sizeof(__m128i); done += sizeof(__m128i))
        _mm_stream_si128((void *)(slot + done), _mm_loadu_si128((const void *)(data + done)));
    _mm_sfence();
    memcpy(slot + done, data + done, length - done);
}

void slot_copy(struct slot_copier *copier, uint8_t *slot, const uint8_t *data, size_t length)
{
    if (length < TIMED_BYTES_MIN) {
        memcpy(slot, data, length);
        return;
    }

    /* It must win clearly, since its readers then have to go to memory. */
    bool has_won = 3 * copier->ns_per_slot[true] < 2 * copier->ns_per_slot[false];
    bool is_uncached = has_won != (++copier->copies % COPIES_PER_TRIAL == 0);
    uint64_t start_ns = read_clock_ns(CLOCK_MONOTONIC), *usual_ns = &copier->ns_per_slot[is_uncached];

    if (is_uncached)
        copy_uncached(slot, data, length);
    else
        memcpy(slot, data, length);

    /* One that met a page fault or an interrupt must not count for much. */
    uint64_t taken_ns = (read_clock_ns(CLOCK_MONOTONIC) - start_ns) * SLOT_BYTES / length;
    *usual_ns = *usual_ns ? (3 * *usual_ns + least(taken_ns, 2 * *usual_ns)) / 4 : taken_ns;
}
#else
void slot_copy(struct slot_copier *copier, uint8_t *slot, const uint8_t *data, size_t length)
{
    (void)copier;
    memcpy(slot, data, length);
}
#endif
