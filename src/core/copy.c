#include "copy.h"

void copy_long(void *to, const void *from, size_t length, size_t message_length)
{
    (void)message_length;
    memcpy(to, from, length);
}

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
