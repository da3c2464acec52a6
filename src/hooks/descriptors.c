/* The calls by which the program would close our descriptors. A daemon closes all that it does not know of, and on a
 * card its queues survive that. */
#include "hooks.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <unistd.h>

#include "base/fd.h"
#include "descriptors.h"

bool descriptors_exclude(long call)
{
    switch (call) {
    case SYS_close: /* it may block, and so must not keep us waiting in turn */
        fd_await_holder();
        return false;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
    case SYS_close_range:
        return fd_exclude();
    default:
        return false;
    }
}

/* Fails as the kernel does when it is just giving that number out. */
static bool is_taken(int fd)
{
    bool is_kept = fd_is_kept(fd);

    if (is_kept)
        errno = EBUSY;
    return is_kept;
}

bool descriptors_intercept(long call, uintptr_t *arguments, long *result)
{
    unsigned last = (unsigned)arguments[1];

    *result = 0;
    switch (call) {
    case SYS_close:
        return fd_is_kept((int)arguments[0]);
    case SYS_close_range:
        /* Other threads keep theirs, if the caller wants a table of its own. */
        if (arguments[2] & CLOSE_RANGE_CLOEXEC || (unsigned)arguments[0] > last ||
            (arguments[2] & CLOSE_RANGE_UNSHARE && RAW_SYSCALL(unshare, CLONE_FILES)))
            return false;
        arguments[0] = fd_close_around((unsigned)arguments[0], last);
        return arguments[0] > last;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
        *result = -1;
        return is_taken((int)arguments[1]);
    default:
        return false;
    }
}

static int older_close_range(unsigned first, unsigned last, int flags)
{
    return syscall_result(RAW_SYSCALL(close_range, first, last, flags));
}

static void older_closefrom(int first)
{
    if (RAW_SYSCALL(close_range, first, UINT_MAX, 0))
        for (int fd = first, end = getdtablesize(); fd < end; fd++)
            RAW_SYSCALL(close, fd);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

HOOK int close(int fd)
{
    descriptors_exclude(SYS_close);
    return fd_is_kept(fd) ? 0 : NEXT(close)(fd);
}

HOOK void closefrom(int first)
{
    bool held = descriptors_exclude(SYS_close_range);

    NEXT_SINCE("2.34", closefrom, older_closefrom)((int)fd_close_around(first < 0 ? 0 : (unsigned)first, INT_MAX));
    fd_release(held);
}

HOOK int close_range(unsigned first, unsigned last, int flags)
{
    uintptr_t arguments[] = {first, last, (unsigned)flags};
    bool held = descriptors_exclude(SYS_close_range);
    long result;

    if (!descriptors_intercept(SYS_close_range, arguments, &result))
        result = NEXT_SINCE("2.34", close_range, older_close_range)((unsigned)arguments[0], last, flags);
    fd_release(held);
    return (int)result;
}

HOOK int dup2(int fd, int copy)
{
    bool held = descriptors_exclude(SYS_dup3);
    int result = is_taken(copy) ? -1 : NEXT(dup2)(fd, copy);

    fd_release(held);
    return result;
}

HOOK int dup3(int fd, int copy, int flags)
{
    bool held = descriptors_exclude(SYS_dup3);
    int result = is_taken(copy) ? -1 : NEXT(dup3)(fd, copy, flags);

    fd_release(held);
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
