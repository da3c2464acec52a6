#include "fd.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include "process.h"
#include "range.h"
#include "sanitizers.h"

enum { NUMBERS = 1 << 20 }; /* the kernel's usual limit; higher ones only close on exec */
enum { NAP_NS = 20000, NAPS_MAX = 5000 };
enum state { NOT_OURS, KEPT, LOST };

static _Atomic uint8_t states[NUMBERS];
static atomic_uint numbers_end; /* past the highest that was ever kept */

static void *_Atomic holder;        /* a thread */
static atomic_uint waiting_holders; /* our threads go first, or a program that keeps closing would starve them */
static unsigned placeholders;       /* the holder's: a bit for each of 0, 1 and 2 that it has filled */

/* Returns false if this thread is the holder. It also gives up in the end, since the holder may be stopped, or be the
 * parent of a bare clone(). */
static bool await_release(bool yields_to_ours)
{
    for (unsigned naps = 0; holder || (yields_to_ours && waiting_holders); naps++) {
        if (naps == NAPS_MAX || holder == __builtin_thread_pointer())
            return false;
        nap_ns(NAP_NS);
    }
    return true;
}

static bool become_holder(bool yields_to_ours)
{
    while (await_release(yields_to_ours))
        if (atomic_compare_exchange_strong(&holder, &(void *){NULL}, __builtin_thread_pointer()))
            return true;
    return false;
}

void fd_await_holder(void)
{
    await_release(false);
}

bool fd_exclude(void)
{
    return become_holder(true);
}

bool fd_hold(void)
{
    struct pollfd standard[] = {{.fd = STDIN_FILENO}, {.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};

    waiting_holders++;
    bool held = become_holder(false);
    waiting_holders--;
    if (!held)
        return false;
    RAW_SYSCALL(ppoll, standard, STDERR_FILENO + 1, &(struct timespec){0}, NULL);
    for (int i = 0; i <= STDERR_FILENO; i++) {
        long fd = standard[i].revents & POLLNVAL ? RAW_SYSCALL(openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC) : -1;

        if (fd > STDERR_FILENO)
            RAW_SYSCALL(close, fd);
        else if (fd >= 0)
            placeholders |= 1U << fd;
    }
    return true;
}

void fd_release(bool held)
{
    if (!held)
        return;
    for (; placeholders; placeholders &= placeholders - 1)
        RAW_SYSCALL(close, __builtin_ctz(placeholders));
    holder = NULL;
}

static enum state state_of(int fd)
{
    return fd >= 0 && fd < NUMBERS ? atomic_load_explicit(&states[fd], memory_order_relaxed) : NOT_OURS;
}

/* Not close(), which is a cancellation point and is hooked. ThreadSanitizer must hear of it all the same, or it would
 * report a race with whichever thread gets the number next. */
static void close_number(int fd)
{
    if (__sanitizer_syscall_pre_impl_close)
        __sanitizer_syscall_pre_impl_close(fd);
    RAW_SYSCALL(close, fd);
}

/* Duplicates `fd`, avoiding lost numbers: some struct of ours still holds each of those, and must not find another of
 * our files there. */
static int copy_from(int fd, int lowest)
{
    for (;;) {
        while (state_of(lowest) == LOST)
            lowest++;

        int copy = (int)RAW_SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC, lowest);
        if (state_of(copy) != LOST)
            return copy;
        RAW_SYSCALL(close, copy);
        lowest = copy;
    }
}

/* Moves `fd` to the upper half of what select() can take, since programs wait on some of ours. When that is full, any
 * number will do but the standard three. Returns `fd`, a copy, or -errno. */
static int place(int fd)
{
    bool may_stay = fd > STDERR_FILENO && state_of(fd) != LOST;
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    int lowest = (int)greatest(STDERR_FILENO + 1, least(limit.rlim_cur, FD_SETSIZE) / 2);
    if (may_stay && fd >= lowest)
        return fd;

    int copy = copy_from(fd, lowest);
    if (copy >= 0 && copy < FD_SETSIZE)
        return copy;
    if (copy >= 0)
        RAW_SYSCALL(close, copy);
    return may_stay ? fd : copy_from(fd, STDERR_FILENO + 1);
}

int fd_adopt(int fd)
{
    if (fd < 0)
        return fd;

    int kept = place(fd);
    if (kept != fd)
        close_number(fd);
    if (kept < 0) {
        errno = EMFILE;
        return -1;
    }
    if (kept < NUMBERS) {
        for (unsigned end = numbers_end; end <= (unsigned)kept;)
            atomic_compare_exchange_weak(&numbers_end, &end, (unsigned)kept + 1);
        states[kept] = KEPT;
    }
    return kept;
}

int fd_adopt_pair(int failed, int fds[2])
{
    for (int i = 0; i < 2; i++)
        fds[i] = failed ? -1 : fd_adopt(fds[i]);
    if (fds[0] >= 0 && fds[1] >= 0)
        return 0;
    for (int i = 0; i < 2; i++) {
        fd_close(fds[i]);
        fds[i] = -1;
    }
    return -1;
}

void fd_close(int fd)
{
    if (fd >= 0 && (fd >= NUMBERS || atomic_exchange(&states[fd], NOT_OURS) != LOST))
        close_number(fd);
}

int fd_if_ours(int fd)
{
    return state_of(fd) == LOST ? -1 : fd;
}

static bool lose(unsigned fd)
{
    return atomic_compare_exchange_strong(&states[fd], &(uint8_t){KEPT}, LOST);
}

void fd_lose_all(void)
{
    for (unsigned fd = 0; fd < numbers_end; fd++)
        lose(fd);
}

int fd_poll(struct pollfd *fds, size_t count, const struct timespec *timeout)
{
    static const struct timespec at_once;

    for (size_t i = 0; i < count; i++) {
        if (state_of(fds[i].fd) == LOST) {
            fds[i].fd = -1;
            timeout = &at_once;
        }
    }

    int ready = ppoll(fds, count, timeout, NULL);
    for (size_t i = 0; i < count && ready > 0; i++)
        if (fds[i].revents & POLLNVAL && state_of(fds[i].fd) == KEPT)
            fd_lose_all();
    return ready;
}

/* After vfork() the table is a copy, which the child may do with as it likes. */
bool fd_is_kept(int fd)
{
    return state_of(fd) == KEPT && process_is_own();
}

unsigned fd_close_around(unsigned first, unsigned last)
{
    unsigned end = (unsigned)least(numbers_end, last + UINT64_C(1));

    while (end > first && !fd_is_kept((int)end - 1))
        end--;
    for (; first < end; first++)
        if (state_of((int)first) != KEPT)
            RAW_SYSCALL(close, first);
    return first;
}

/* A copy in the child would keep a socket from hanging up when its owner dies. */
static void close_in_child(void)
{
    waiting_holders = 0;
    fd_release(true);
    for (unsigned fd = 0; fd < numbers_end; fd++)
        if (lose(fd))
            RAW_SYSCALL(close, fd);
}

static __attribute__((constructor)) void watch_forks(void)
{
    pthread_atfork(NULL, NULL, close_in_child);
}
