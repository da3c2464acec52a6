/* The descriptor for event loops: an epoll set of the job's notifier and a timer.
 *
 * A poll or a wait ends by *arming* it, just as a wait prepares to sleep. Whatever may then make a function due without
 * a completion, or uses up the wake-ups that were asked for, raises it by letting the timer expire. */
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/error.h"
#include "records.h"
#include "thread.h"
#include "transport.h"

enum { LOOK_MIN_NS = NS_PER_MS, LOOK_MAX_NS = 512 * NS_PER_MS };

static void set_timer(const struct descriptor *descriptor, uint64_t delay_ns)
{
    timerfd_settime(fd_if_ours(descriptor->timer_fd), 0, &(struct itimerspec){.it_value = timespec_of(delay_ns)}, NULL);
}

void descriptor_raise_now(struct descriptor *descriptor)
{
    descriptor->is_armed = false;
    set_timer(descriptor, 1);
}

/* A write may cross the news that we sleep, so the timer makes the program look again, ever less often. */
void descriptor_arm(struct via_job *job)
{
    struct descriptor *descriptor = &job->descriptor;
    uint64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);
    struct via_cq *cq;

    descriptor->is_armed = false;
    via_notifier_wait(job->notifier, 0, &cq);
    for (int i = 0; i < job->used_count; i++)
        if (rank_announce_sleep(job->used[i]))
            descriptor->announced_ns = now_ns;
    via_cq_arm(job->cq, VIA_ARM_ANY);
    set_timer(descriptor, least(greatest(now_ns - descriptor->announced_ns, LOOK_MIN_NS), LOOK_MAX_NS));
    descriptor->is_armed = true;
    if (job_pass(job))
        descriptor_raise(job);
}

void descriptor_close(struct descriptor *descriptor)
{
    fd_close(descriptor->fd);
    fd_close(descriptor->timer_fd);
    descriptor->fd = descriptor->timer_fd = -1;
}

static int watch(const struct descriptor *descriptor, int fd)
{
    return epoll_ctl(descriptor->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

static int open_descriptor(struct via_job *job)
{
    struct descriptor *descriptor = &job->descriptor;

    if ((descriptor->fd = fd_keep(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
        (descriptor->timer_fd = fd_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK))) < 0 ||
        watch(descriptor, descriptor->timer_fd) || watch(descriptor, job->notifier_fd)) {
        descriptor_close(descriptor);
        return fail_to(-errno, "create the job's descriptor");
    }
    descriptor_raise_now(descriptor);
    return descriptor->fd;
}

int via_job_fd(struct via_job *job)
{
    job_enter(job);
    return OUTERMOST(job_exit(job, job->descriptor.fd >= 0 ? job->descriptor.fd : open_descriptor(job)));
}
