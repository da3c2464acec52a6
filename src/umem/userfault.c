/* Mappings are registered for write protection, which is never used, so no page fault comes this way. They are
 * registered whole: a part would be split off, and mremap() refuses a range that spans two. */
#include "userfault.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/sanitizers.h"
#include "base/thread.h"
#include "pool.h"
#include "umem.h"

enum {
    /* A watched mapping no longer merges with new neighbours, and a process may have only 65,530. */
    WATCHED_MAX = 8192,
    NAP_NS = 20000,
    EVENTS = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE,
    FEATURE_WP_ASYNC = 1 << 15, /* Linux 6.7: any kind of mapping can then be registered */
};

_Static_assert(sizeof(struct interval) <= POOL_RECORD_BYTES, "it fits");

static _Atomic enum state { STOPPED, STARTING, RUNNING, STOPPING } state;
static pthread_t thread;
static int events_fd = -1;
static int stop_fds[2] = {-1, -1}; /* a pipe, whose hanging up also tells the thread that our descriptors are lost */
static struct interval *watched;   /* these do not overlap */
static unsigned watched_count;

static long control(unsigned long request, const void *argument)
{
    return RAW_SYSCALL(ioctl, fd_if_ours(events_fd), request, argument);
}

static void remember(struct range range)
{
    struct interval *interval = range.start < range.end ? pool_take() : NULL;

    if (!interval)
        return;
    interval->range = range;
    watched = intervals_add(watched, interval);
    watched_count++;
}

static void forget(struct range range, bool unregistering)
{
    for (struct interval *interval; (interval = intervals_next(watched, range, NULL));) {
        struct range whole = interval->range, part = range_common(whole, range);

        if (unregistering)
            control(UFFDIO_UNREGISTER, &(struct uffdio_range){part.start, part.end - part.start});
        watched = intervals_remove(watched, interval);
        watched_count--;
        pool_give(interval);
        remember((struct range){whole.start, part.start});
        remember((struct range){part.end, whole.end});
    }
}

bool userfault_watches(struct range range)
{
    return intervals_next(watched, range, NULL);
}

void userfault_watch(struct range range, bool exactly)
{
    if (state != RUNNING || watched_count >= WATCHED_MAX)
        return;

    const struct interval *known = intervals_next(watched, range, NULL);
    if (known && known->range.start <= range.start && known->range.end >= range.end)
        return;
    /* Remembered even if the kernel refuses, since asking again would be no use. */
    range = exactly ? (struct range){page_down(range.start), page_up(range.end)} : mappings_around(range);
    control(UFFDIO_REGISTER,
            &(struct uffdio_register){{range.start, range.end - range.start}, UFFDIO_REGISTER_MODE_WP, 0});
    forget(range, false);
    remember(range);
}

void userfault_unwatch(struct range range)
{
    forget(range, true);
}

/* This ioctl is only a probe. It fails with EAGAIN while an event is on its way, and otherwise refuses the empty
 * range. */
void userfault_catch_up(struct range range)
{
    while (state == RUNNING && userfault_watches(range) &&
           control(UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect){0}) == -EAGAIN) {
        umem_unlock();
        nap_ns(NAP_NS);
        umem_lock();
    }
}

/* The thread that unmapped goes on once we have read its event, and may map something else there. So accesses stop
 * first. */
static void take_event(void)
{
    struct uffd_msg message = {0};

    umem_lock();
    accessors_freeze();
    if (RAW_SYSCALL(read, fd_if_ours(events_fd), &message, sizeof message) == sizeof message &&
        (message.event == UFFD_EVENT_UNMAP || message.event == UFFD_EVENT_REMOVE)) {
        bool is_unmapped = message.event == UFFD_EVENT_UNMAP; /* or else about to be dropped, by madvise() */
        struct range range = {message.arg.remove.start, message.arg.remove.end};

        departure_record(range, is_unmapped ? DEPARTURE_PAST : DEPARTURE_PRIVATE, NULL);
        if (is_unmapped)
            forget(range, false);
    }
    accessors_thaw();
    umem_unlock();
}

/* Any thread may be waiting for this one, with any lock held. So it calls nothing of libc's. */
static void *listen_for_events(void *unused)
{
    struct pollfd fds[] = {{events_fd, POLLIN, 0}, {stop_fds[0], POLLIN, 0}};

    prctl(PR_SET_NAME, "viaduct-unmaps");
    state = RUNNING;
    while (!fds[1].revents && !(fds[0].revents & ~POLLIN) && fd_if_ours(fds[0].fd) >= 0)
        if (RAW_SYSCALL(ppoll, fds, 2, NULL, NULL) > 0 && fds[0].revents == POLLIN)
            take_event();
    if (state != STOPPING && fds[1].revents && fd_if_ours(fds[1].fd) >= 0)
        fd_lose_all();
    umem_lock();
    forget((struct range){0, UINT64_MAX}, false);
    fd_close(events_fd); /* which ends all watching */
    events_fd = -1;
    state = STOPPED;
    umem_unlock();
    return unused;
}

static int open_with(uint64_t features)
{
    /* For faults in user mode only, it needs no privilege. */
    int fd = fd_keep((int)RAW_SYSCALL(userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY));

    if (fd >= 0 && !RAW_SYSCALL(ioctl, fd, UFFDIO_API, &((struct uffdio_api){UFFD_API, features, 0})))
        return fd;
    fd_close(fd);
    return -1;
}

static void close_pipe(void)
{
    for (int i = 0; i < 2; i++) {
        fd_close(stop_fds[i]);
        stop_fds[i] = -1;
    }
}

static bool start(void)
{
    if (is_under_valgrind()) /* it would complain of the call */
        return false;
    if ((events_fd = open_with(EVENTS | FEATURE_WP_ASYNC)) < 0)
        events_fd = open_with(EVENTS);
    if (events_fd >= 0 && !fd_keep_pair(pipe2(stop_fds, O_CLOEXEC), stop_fds) &&
        !thread_spawn(&thread, listen_for_events, NULL))
        return true;
    fd_close(events_fd);
    events_fd = -1;
    close_pipe();
    return false;
}

void userfault_start(void)
{
    if (state != STOPPED)
        return;
    userfault_stop(); /* it may have ended by itself, on losing its descriptors */
    state = STARTING;
    if (!start())
        state = STOPPED;
    /* A thread that is starting may need the allocator. */
    while (state == STARTING)
        sched_yield();
}

void userfault_stop(void)
{
    bool will_end = stop_fds[1] >= 0 && (state == STOPPED || fd_if_ours(stop_fds[1]) >= 0);

    atomic_compare_exchange_strong(&state, &(enum state){RUNNING}, STOPPING);
    /* A byte or the hang-up stops the thread. The hang-up alone would not come while a child that has yet to exec holds
     * the pipe. */
    RAW_SYSCALL(write, fd_if_ours(stop_fds[1]), "", 1);
    fd_close(stop_fds[1]);
    stop_fds[1] = -1;
    if (will_end)
        pthread_join(thread, NULL);
    close_pipe();
}

/* A child's mappings are not watched. */
static void reset_in_child(void)
{
    state = STOPPED;
    events_fd = stop_fds[0] = stop_fds[1] = -1;
    watched = NULL;
    watched_count = 0;
}

static __attribute__((constructor)) void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
