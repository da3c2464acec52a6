#include "copy.h"

#if defined(__x86_64__)
#include <emmintrin.h>

enum {
    UNCACHED_FROM = 32 << 20, /* of a message: more than any cache would keep */
    LINE = 64,
};

/* Stores that pass the cache by do not first read what they overwrite, and leave the ring in it. */
static void copy_uncached(uint8_t *to, const uint8_t *from, size_t length)
{
    size_t done = -(uintptr_t)to % LINE;

    memcpy(to, from, done);
    for (; length - done >= LINE; done += LINE)
        for (size_t i = done; i < done + LINE; i += sizeof(__m128i))
            _mm_stream_si128((void *)(to + i), _mm_loadu_si128((const void *)(from + i)));
    memcpy(to + done, from + done, length - done);
    _mm_sfence();
}

void copy_long(void *to, const void *from, size_t length, size_t message_length)
{
    if (message_length >= UNCACHED_FROM && length >= FRAME_ALIGNED_FROM)
        copy_uncached(to, from, length);
    else
        memcpy(to, from, length);
}
#else
void copy_long(void *to, const void *from, size_t length, size_t message_length)
{
    (void)message_length;
    memcpy(to, from, length);
}
#endif

void gather_pieces(void *to, struct walk from, uint32_t length, uint32_t message_length)
{
    for (uint32_t done = 0; done < length;) {
        struct iovec run = walk_next(&from, length - done);
        copy_bytes((uint8_t *)to + done, run.iov_base, run.iov_len, message_length);
        done += (uint32_t)run.iov_len;
    }
}

void scatter_pieces(struct walk to, const void *from, uint32_t length, uint32_t message_length)
{
    for (uint32_t done = 0; done < length;) {
        struct iovec run = walk_next(&to, length - done);
        copy_bytes(run.iov_base, (const uint8_t *)from + done, run.iov_len, message_length);
        done += (uint32_t)run.iov_len;
    }
}
