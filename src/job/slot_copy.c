#include "slot_copy.h"

#include <string.h>

#include "base/clock.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

void slot_copy(struct bypass *bypass, uint8_t *slot, const uint8_t *data, size_t length)
{
    size_t done = 0;

#if defined(__x86_64__)
    if (bypass->is_on) {
        for (; length - done >= sizeof(__m128i); done += sizeof(__m128i))
            _mm_stream_si128((void *)(slot + done), _mm_loadu_si128((const void *)(data + done)));
        _mm_sfence();
    }
#endif
    memcpy(slot + done, data + done, length - done);
    if (bypass_count(bypass, length))
        bypass_decide(bypass, read_clock_ns(CLOCK_MONOTONIC));
}
