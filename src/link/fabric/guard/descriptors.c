/* Providers open descriptors that any child would inherit, and that would keep a dead process's connections alive.
 * These stand-ins make each one close on exec, and list it for a forked child to close. */
#include "descriptors.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LISTED_MAX = 1 << 20 }; /* the kernel's usual limit; higher ones still close on exec */

static _Atomic uint64_t listed[LISTED_MAX / 64];
static bool abandoned;

static int list(long fd)
{
    if (fd >= 0 && fd < LISTED_MAX)
        listed[fd / 64] |= UINT64_C(1) << fd % 64;
    return (int)fd;
}

static int list_pair(long result, const int fds[2])
{
    for (int i = 0; !result && i < 2; i++)
        list(fds[i]);
    return (int)result;
}

void descriptors_abandon(void)
{
    for (int word = 0; word < LISTED_MAX / 64; word++)
        for (uint64_t bits = listed[word]; bits; bits &= bits - 1)
            syscall(SYS_close, word * 64 + __builtin_ctzll(bits));
    abandoned = true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

/* By the time that a child's destructors run, the numbers that they remember may be the program's. */
EXPORTED int close(int fd)
{
    if (abandoned)
        return 0;
    if (fd >= 0 && fd < LISTED_MAX)
        listed[fd / 64] &= ~(UINT64_C(1) << fd % 64);
    return (int)syscall(SYS_close, fd);
}

EXPORTED int socket(int domain, int type, int protocol)
{
    return list(syscall(SYS_socket, domain, type | SOCK_CLOEXEC, protocol));
}

EXPORTED int socketpair(int domain, int type, int protocol, int fds[2])
{
    return list_pair(syscall(SYS_socketpair, domain, type | SOCK_CLOEXEC, protocol, fds), fds);
}

EXPORTED int accept4(int fd, __SOCKADDR_ARG address, socklen_t *restrict length, int flags)
{
    return list(syscall(SYS_accept4, fd, address, length, flags | SOCK_CLOEXEC));
}

EXPORTED int accept(int fd, __SOCKADDR_ARG address, socklen_t *restrict length)
{
    return accept4(fd, address, length, 0);
}

EXPORTED int epoll_create1(int flags)
{
    return list(syscall(SYS_epoll_create1, flags | EPOLL_CLOEXEC));
}

EXPORTED int epoll_create(int size)
{
    (void)size;
    return epoll_create1(0);
}

EXPORTED int eventfd(unsigned count, int flags)
{
    return list(syscall(SYS_eventfd2, count, flags | EFD_CLOEXEC));
}

EXPORTED int pipe2(int fds[2], int flags)
{
    return list_pair(syscall(SYS_pipe2, fds, flags | O_CLOEXEC), fds);
}

EXPORTED int pipe(int fds[2])
{
    return pipe2(fds, 0);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
