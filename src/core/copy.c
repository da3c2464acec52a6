#include "copy.h"

void copy_long(void *to, const void *from, size_t length, size_t message_length)
{
    (void)message_length;
    memcpy(to, from, length);
}
