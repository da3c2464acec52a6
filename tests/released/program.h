/* What the programs here share. They use nothing but libc and what the manual of release 0.1.0 shows. */
#pragma once

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 60000 };

#define require(condition) ((condition) ? (void)0 : errx(1, "%s:%d: %s does not hold", __FILE__, __LINE__, #condition))
#define check(call) checked(call, #call, via_last_error) /* not for VIPL */

static inline int checked(int result, const char *call, const char *(*last_error)(void))
{
    if (result < 0)
        errx(1, "%s: %s", call, last_error());
    return result;
}

static inline int becomes_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MS) == 1;
}
