/* Providers open descriptors that any child would inherit, and that would keep a dead process's connections alive.
 * These stand-ins make each one close on exec, and have it kept as Viaduct's own are. */
#undef _FORTIFY_SOURCE /* it would define open() */

#include "descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NUMBERS = 1 << 20 }; /* the kernel's usual limit */

struct set {
    _Atomic uint64_t words[NUMBERS / 64];
};

static struct set accepted;
static bool abandoned;

static int add(struct set *set, long fd)
{
    if (fd >= 0 && fd < NUMBERS)
        set->words[fd / 64] |= UINT64_C(1) << fd % 64;
    return (int)fd;
}

static void drop(struct set *set, int fd)
{
    if (fd >= 0 && fd < NUMBERS)
        set->words[fd / 64] &= ~(UINT64_C(1) << fd % 64);
}

/* The lowest member from `fd` on, or -1. */
static int next(const struct set *set, int fd)
{
    for (; fd < NUMBERS; fd = (fd | 63) + 1) {
        uint64_t bits = set->words[fd / 64] >> fd % 64;

        if (bits)
            return fd + __builtin_ctzll(bits);
    }
    return -1;
}

/* Nothing is set while the libraries' constructors run. */
static int keep(long fd)
{
    if (fd < 0 || !viaduct_guard.keep_fd)
        return (int)fd;

    int kept = viaduct_guard.keep_fd((int)fd);
    if (kept < 0)
        errno = EMFILE; /* the loader's libc has another errno */
    return kept;
}

static int keep_pair(long result, int fds[2])
{
    if (result)
        return -1;
    for (int i = 0; i < 2; i++)
        fds[i] = keep(fds[i]);
    if (fds[0] >= 0 && fds[1] >= 0)
        return 0;
    for (int i = 0; i < 2; i++)
        close(fds[i]);
    return -1;
}

void descriptors_close_accepted(const void *address, size_t length)
{
    for (int fd = next(&accepted, 0); fd >= 0; fd = next(&accepted, fd + 1)) {
        struct sockaddr_storage name;
        socklen_t name_length = sizeof name;

        if (!getsockname(fd, (struct sockaddr *)&name, &name_length) && name_length == length &&
            !memcmp(&name, address, length))
            close(fd);
    }
}

void descriptors_abandon(void)
{
    abandoned = true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

/* By the time that a child's destructors run, the numbers that they remember may be the program's. */
EXPORTED int close(int fd)
{
    if (abandoned)
        return 0;
    drop(&accepted, fd);
    if (!viaduct_guard.close_fd)
        return (int)syscall(SYS_close, fd);
    viaduct_guard.close_fd(fd);
    return 0;
}

/* Only devices are kept. Another file may go to fdopen() or fdopendir(), and be closed where we cannot see it. */
int open_real_file(const char *path, int flags, mode_t mode)
{
    long fd = syscall(SYS_openat, AT_FDCWD, path, flags, mode);

    return strncmp(path, "/dev/", strlen("/dev/")) ? (int)fd : keep(fd);
}

int open_file(const char *path, int flags, mode_t mode) __attribute__((weak, alias("open_real_file")));

EXPORTED int open(const char *path, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it loses track in a file that is compiled twice */
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_file(path, flags | O_CLOEXEC, mode);
}

EXPORTED int open64(const char *path, int flags, ...) __attribute__((alias("open")));

EXPORTED int socket(int domain, int type, int protocol)
{
    return keep(syscall(SYS_socket, domain, type | SOCK_CLOEXEC, protocol));
}

EXPORTED int socketpair(int domain, int type, int protocol, int fds[2])
{
    return keep_pair(syscall(SYS_socketpair, domain, type | SOCK_CLOEXEC, protocol, fds), fds);
}

EXPORTED int accept4(int fd, __SOCKADDR_ARG address, socklen_t *restrict length, int flags)
{
    return add(&accepted, keep(syscall(SYS_accept4, fd, address, length, flags | SOCK_CLOEXEC)));
}

EXPORTED int accept(int fd, __SOCKADDR_ARG address, socklen_t *restrict length)
{
    return accept4(fd, address, length, 0);
}

EXPORTED int epoll_create1(int flags)
{
    return keep(syscall(SYS_epoll_create1, flags | EPOLL_CLOEXEC));
}

EXPORTED int epoll_create(int size)
{
    (void)size;
    return epoll_create1(0);
}

EXPORTED int eventfd(unsigned count, int flags)
{
    return keep(syscall(SYS_eventfd2, count, flags | EFD_CLOEXEC));
}

EXPORTED int pipe2(int fds[2], int flags)
{
    return keep_pair(syscall(SYS_pipe2, fds, flags | O_CLOEXEC), fds);
}

EXPORTED int pipe(int fds[2])
{
    return pipe2(fds, 0);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
