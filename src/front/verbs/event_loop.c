/* libc's calls that wait for descriptors. A thread that has armed a completion queue is likely to be waiting for its
 * channel, and so does the NIC's work meanwhile. For any other thread, these only go on to the next definition. */
#include "hooks/hooks.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/range.h"
#include "base/thread.h"
#include "front.h"

#define FOREVER UINT64_MAX
#define INVALID (UINT64_MAX - 1) /* a timeout that is left to the kernel to judge */

enum { STACK_FDS = 64, SETS = 3 };

/* ---- Which threads ---- */

/* In this model, its first use allocates nothing. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    bool has_armed;
    bool knows_mask; /* no wait has had another since it was read */
    uint64_t mask;   /* of signals, as it was at an arming */
} self;

static uint64_t bits_of(const sigset_t *mask)
{
    uint64_t bits;

    memcpy(&bits, mask, sizeof bits);
    return bits;
}

void event_loop_note_arming(void)
{
    sigset_t mask;

    if (self.knows_mask)
        return;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    self.mask = bits_of(&mask);
    self.has_armed = self.knows_mask = true;
}

/* A signal handler may have interrupted malloc(), or one of our calls, so it must not do the NIC's work. A handler runs
 * with its own signal blocked, and never arms a queue. So any mask but that of the last arming may be a handler's. */
static bool may_be_in_handler(const sigset_t *mask)
{
    self.knows_mask = bits_of(mask) == self.mask;
    return !self.knows_mask;
}

#define IS_EVENT_LOOP() (self.has_armed && !process_is_our_code(__builtin_return_address(0)))

/* ---- Waiting ---- */

/* The first member of the arguments of each kind of call. */
struct call {
    /* Makes it, and returns as libc does. `mask` may be NULL. */
    int (*make)(struct call *call, uint64_t timeout_ns, const sigset_t *mask);
    /* Copies its descriptors, of which there are at most `fd_count`, and returns how many. */
    size_t (*list)(struct call *call, struct pollfd *fds);
    size_t fd_count;
    uint64_t timeout_ns;
    const sigset_t *mask;
    bool may_admit_signal; /* which was pending before the call */
    /* What must be undone, however the call ends. */
    struct nic *nic;
    struct pollfd *memory;
    sigset_t own_mask;
};

static int check(void *context)
{
    struct call *call = context;
    int result = call->make(call, 0, NULL);

    /* A busy loop may never get as far as sleeping. */
    if (!result && call->may_admit_signal)
        result = NEXT(ppoll)(NULL, 0, &(struct timespec){0}, call->mask);
    call->may_admit_signal = false;
    return result < 0 ? -errno : result;
}

static void release_resources(struct call *call)
{
    if (call->memory)
        free(call->memory);
    if (call->nic)
        nic_release(call->nic);
    call->memory = NULL;
    call->nic = NULL;
}

static void finish(void *argument)
{
    struct call *call = argument;

    release_resources(call);
    pthread_sigmask(SIG_SETMASK, &call->own_mask, NULL);
}

/* As via_nic_wait_fds(). */
static int wait_with_nic(struct call *call)
{
    struct pollfd few[STACK_FDS + VIA_FD_WAIT_SPARE];
    struct via_fd_wait wait = {check, call, few, 0, call->timeout_ns, call->mask};

    if (may_be_in_handler(&call->own_mask) || !(call->nic = nic_hold_if_open()))
        return -EAGAIN;
    if (call->fd_count > STACK_FDS)
        wait.fds = call->memory = reallocarray(NULL, call->fd_count + VIA_FD_WAIT_SPARE, sizeof *few);

    int result = -EAGAIN;
    if (wait.fds) {
        wait.count = call->list(call, wait.fds);
        result = via_nic_wait_fds(call->nic->native, &wait);
    }
    call->timeout_ns = wait.timeout_ns;
    release_resources(call);
    return result;
}

/* Signals get in only while the kernel waits. So each one interrupts the call, as it would have, and none finds us with
 * a lock. */
HOLDS_CLEANUP static int make_as_event_loop(struct call *call)
{
    struct _pthread_cleanup_buffer cleanup;
    int error = errno;

    thread_block_handlers(&call->own_mask);
    call->mask = call->mask ? call->mask : &call->own_mask;
    call->may_admit_signal = bits_of(&call->own_mask) & ~bits_of(call->mask);
    _pthread_cleanup_push(&cleanup, finish, call);

    int result = wait_with_nic(call);
    if (result == -EAGAIN && (result = call->make(call, call->timeout_ns, call->mask)) < 0)
        result = -errno;
    _pthread_cleanup_pop(&cleanup, 1);
    errno = result < 0 ? -result : error;
    return result < 0 ? -1 : result;
}

/* ---- Timeouts ---- */

static uint64_t ns_of_ms(int timeout_ms)
{
    return timeout_ms < 0 ? FOREVER : (uint64_t)timeout_ms * NS_PER_MS;
}

static uint64_t ns_of(time_t seconds, long fraction, long ns_per_unit)
{
    if (seconds < 0 || seconds > INT32_MAX || fraction < 0 || fraction >= NS_PER_S / ns_per_unit)
        return INVALID;
    return (uint64_t)seconds * NS_PER_S + (uint64_t)(fraction * ns_per_unit);
}

static uint64_t ns_of_timespec(const struct timespec *timeout)
{
    return timeout ? ns_of(timeout->tv_sec, timeout->tv_nsec, 1) : FOREVER;
}

#define TIMESPEC_OR_NULL(ns) ((ns) == FOREVER ? NULL : (struct timespec[]){timespec_of(ns)})

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

/* ---- epoll ---- */

struct epoll_call {
    struct call call;
    int set;
    struct epoll_event *events;
    int count;
};

static int make_epoll(struct call *call, uint64_t timeout_ns, const sigset_t *mask)
{
    const struct epoll_call *own = (struct epoll_call *)call;
    int timeout_ms = timeout_ns == FOREVER ? -1 : (int)((timeout_ns + NS_PER_MS - 1) / NS_PER_MS);

    return NEXT(epoll_pwait)(own->set, own->events, own->count, timeout_ms, mask);
}

static size_t list_epoll(struct call *call, struct pollfd *fds)
{
    *fds = (struct pollfd){((struct epoll_call *)call)->set, POLLIN, 0};
    return 1;
}

static int loop_by_epoll(int set, struct epoll_event *events, int count, int timeout_ms, const sigset_t *mask)
{
    struct epoll_call own = {{make_epoll, list_epoll, 1, ns_of_ms(timeout_ms), .mask = mask}, set, events, count};

    return make_as_event_loop(&own.call);
}

HOOK int epoll_wait(int set, struct epoll_event *events, int count, int timeout_ms)
{
    return IS_EVENT_LOOP() ? loop_by_epoll(set, events, count, timeout_ms, NULL)
                           : NEXT(epoll_wait)(set, events, count, timeout_ms);
}

HOOK int epoll_pwait(int set, struct epoll_event *events, int count, int timeout_ms, const sigset_t *mask)
{
    return IS_EVENT_LOOP() ? loop_by_epoll(set, events, count, timeout_ms, mask)
                           : NEXT(epoll_pwait)(set, events, count, timeout_ms, mask);
}

/* ---- poll ---- */

struct poll_call {
    struct call call;
    struct pollfd *fds;
};

static int make_poll(struct call *call, uint64_t timeout_ns, const sigset_t *mask)
{
    return NEXT(ppoll)(((struct poll_call *)call)->fds, call->fd_count, TIMESPEC_OR_NULL(timeout_ns), mask);
}

static size_t list_poll(struct call *call, struct pollfd *fds)
{
    memcpy(fds, ((struct poll_call *)call)->fds, call->fd_count * sizeof *fds);
    return call->fd_count;
}

static int loop_by_poll(struct pollfd *fds, nfds_t count, uint64_t timeout_ns, const sigset_t *mask)
{
    struct poll_call own = {{make_poll, list_poll, count, timeout_ns, .mask = mask}, fds};

    return make_as_event_loop(&own.call);
}

HOOK int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    return count && IS_EVENT_LOOP() ? loop_by_poll(fds, count, ns_of_ms(timeout_ms), NULL)
                                    : NEXT(poll)(fds, count, timeout_ms);
}

HOOK int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    return count && IS_EVENT_LOOP() && ns_of_timespec(timeout) != INVALID
               ? loop_by_poll(fds, count, ns_of_timespec(timeout), mask)
               : NEXT(ppoll)(fds, count, timeout, mask);
}

/* The names of those two under _FORTIFY_SOURCE, which know how long the array is. */
int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t bytes);
int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask, size_t bytes);

HOOK int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t bytes)
{
    return count && count <= bytes / sizeof *fds && IS_EVENT_LOOP()
               ? loop_by_poll(fds, count, ns_of_ms(timeout_ms), NULL)
               : NEXT(__poll_chk)(fds, count, timeout_ms, bytes);
}

HOOK int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask,
                     size_t bytes)
{
    return count && count <= bytes / sizeof *fds && IS_EVENT_LOOP() && ns_of_timespec(timeout) != INVALID
               ? loop_by_poll(fds, count, ns_of_timespec(timeout), mask)
               : NEXT(__ppoll_chk)(fds, count, timeout, mask, bytes);
}

/* ---- select ---- */

struct select_call {
    struct call call;
    int count;
    fd_set *sets[SETS]; /* the program's, each of which may be NULL, and only as long as `count` needs */
    fd_set given[SETS];
};

static size_t set_bytes(const struct select_call *own)
{
    return (size_t)(own->count + NFDBITS - 1) / NFDBITS * sizeof(fd_mask);
}

/* select() empties the sets when nothing is ready. So they are restored after each try but the last, which has a mask.
 */
static int make_select(struct call *call, uint64_t timeout_ns, const sigset_t *mask)
{
    struct select_call *own = (struct select_call *)call;
    int result =
        NEXT(pselect)(own->count, own->sets[0], own->sets[1], own->sets[2], TIMESPEC_OR_NULL(timeout_ns), mask);

    for (int i = 0; i < SETS && !result && !mask; i++)
        if (own->sets[i])
            memcpy(own->sets[i], &own->given[i], set_bytes(own));
    return result;
}

/* With no `fds`, it only counts. */
static size_t list_select(struct call *call, struct pollfd *fds)
{
    static const short events[SETS] = {POLLIN, POLLOUT, POLLPRI};
    const struct select_call *own = (struct select_call *)call;
    size_t count = 0;

    for (int i = 0; i < SETS; i++) {
        for (int word = 0; own->sets[i] && word * NFDBITS < own->count; word++) {
            for (unsigned long bits = (unsigned long)own->given[i].fds_bits[word]; bits; bits &= bits - 1, count++) {
                int fd = word * NFDBITS + __builtin_ctzl(bits);
                if (fds)
                    fds[count] = (struct pollfd){fd < own->count ? fd : -1, events[i], 0};
            }
        }
    }
    return count;
}

static int loop_by_select(int count, fd_set *const sets[SETS], uint64_t timeout_ns, const sigset_t *mask)
{
    struct select_call own = {
        {make_select, list_select, 0, timeout_ns, .mask = mask}, count, .sets = {sets[0], sets[1], sets[2]}};

    for (int i = 0; i < SETS; i++)
        if (sets[i])
            memcpy(&own.given[i], sets[i], set_bytes(&own));
    own.call.fd_count = list_select(&own.call, NULL);
    return make_as_event_loop(&own.call);
}

HOOK int pselect(int count, fd_set *restrict readable, fd_set *restrict writable, fd_set *restrict urgent,
                 const struct timespec *restrict timeout, const sigset_t *restrict mask)
{
    return count > 0 && count <= FD_SETSIZE && IS_EVENT_LOOP() && ns_of_timespec(timeout) != INVALID
               ? loop_by_select(count, (fd_set *[]){readable, writable, urgent}, ns_of_timespec(timeout), mask)
               : NEXT(pselect)(count, readable, writable, urgent, timeout, mask);
}

/* As on Linux, it leaves in `timeout` what is left. */
HOOK int select(int count, fd_set *restrict readable, fd_set *restrict writable, fd_set *restrict urgent,
                struct timeval *restrict timeout)
{
    bool is_event_loop = count > 0 && count <= FD_SETSIZE && IS_EVENT_LOOP();
    uint64_t timeout_ns = is_event_loop && timeout ? ns_of(timeout->tv_sec, timeout->tv_usec, NS_PER_US) : FOREVER;

    if (!is_event_loop || timeout_ns == INVALID)
        return NEXT(select)(count, readable, writable, urgent, timeout);

    uint64_t start_ns = read_clock_ns(CLOCK_MONOTONIC);
    int result = loop_by_select(count, (fd_set *[]){readable, writable, urgent}, timeout_ns, NULL);
    if (timeout) {
        struct timespec left = timespec_of(excess(start_ns + timeout_ns, read_clock_ns(CLOCK_MONOTONIC)));
        *timeout = (struct timeval){left.tv_sec, left.tv_nsec / NS_PER_US};
    }
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
