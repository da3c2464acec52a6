/* Keeping our descriptors safe in a process whose program does not know of them.
 *
 * Each that outlasts a call goes through fd_keep(). It then lies far from the numbers that programs use, the hooks keep
 * the program from closing it, and a child of fork() does not have it. If it is closed all the same, by a call that
 * passes no hook, it is *lost*: nothing here touches its number again. No function here is a cancellation point, except
 * fd_poll(). */
#pragma once

#include <poll.h>

#include "clock.h"

/* The kernel gives a new descriptor the lowest free number, which the program may write to or close at any moment. So
 * between these two calls, the hooks of close() and dup2() wait, and any of 0, 1 and 2 that is closed is filled with a
 * file that can be neither read nor written. They nest, and leave errno alone. */
bool fd_hold(void) SHARED(fd_hold);
void fd_release(bool held) SHARED(fd_release);
#define WITH_FDS_HELD(expression)                                                                                      \
    ({                                                                                                                 \
        bool held_ = fd_hold();                                                                                        \
        __auto_type result_ = (expression);                                                                            \
        fd_release(held_);                                                                                             \
        result_;                                                                                                       \
    })

/* Takes a new descriptor, and returns its number from now on. Takes -1 too, and returns it with errno as it was. */
int fd_adopt(int fd) SHARED(fd_adopt);
/* The same for both ends of a pipe or a socket pair, unless the call `failed`. On failure, both are -1. */
int fd_adopt_pair(int failed, int fds[2]) SHARED(fd_adopt_pair);
/* Both take the call that creates the descriptors, as in fd_keep(eventfd(0, EFD_CLOEXEC)). */
#define fd_keep(call) WITH_FDS_HELD(fd_adopt(call))
#define fd_keep_pair(call, fds) WITH_FDS_HELD(fd_adopt_pair(call, fds))

/* Takes any descriptor that we opened, kept or not, or a negative number. Leaves errno alone. */
void fd_close(int fd) SHARED(fd_close);
/* `fd`, or -1 if it is lost. */
int fd_if_ours(int fd) SHARED(fd_if_ours);
/* As ppoll(), for kept descriptors. It finds out about those that are lost. It takes them out of `fds` before it
 * polls, and then does not sleep, so that the caller gets to notice. */
int fd_poll(struct pollfd *fds, size_t count, const struct timespec *timeout) SHARED(fd_poll);
/* The program has closed descriptors without passing a hook, and we cannot tell which. */
void fd_lose_all(void);

/* For the hooks. The first is the half of fd_hold() that keeps other threads out, and fd_release() undoes it too. */
bool fd_exclude(void) SHARED(fd_exclude);
/* Only waits until no other thread holds them. */
void fd_await_holder(void) SHARED(fd_await_holder);
bool fd_is_kept(int fd) SHARED(fd_is_kept);
/* Closes the program's descriptors from `first` on, up to `last` or to the highest of ours. Returns where it ended. */
unsigned fd_close_around(unsigned first, unsigned last) SHARED(fd_close_around);

/* As fd_poll(), with poll()'s kind of timeout. */
static inline int fd_poll_ms(struct pollfd *fds, size_t count, int timeout_ms)
{
    struct timespec timeout = timespec_of((uint64_t)timeout_ms * NS_PER_MS);

    return fd_poll(fds, count, timeout_ms < 0 ? NULL : &timeout);
}

static inline void eventfd_raise(int fd)
{
    RAW_SYSCALL(write, fd_if_ours(fd), &(uint64_t){1}, sizeof(uint64_t));
}

/* Returns whether it was raised. */
static inline bool eventfd_lower(int fd)
{
    return RAW_SYSCALL(read, fd_if_ours(fd), &(uint64_t){0}, sizeof(uint64_t)) > 0;
}
