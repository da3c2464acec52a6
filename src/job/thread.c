/* A thread that makes progress while the program is busy with other things: it answers calls, writes what was left, and
 * spreads the news of a death. It never runs the program's functions, and sleeps when there is nothing to do. */
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/thread.h"
#include "thread.h"
#include "transport.h"

enum { LOOK_MIN_MS = 1, LOOK_MAX_MS = 4, BUSY_LOOKS_MAX = 16 };

void job_thread_kick(struct job_thread *thread)
{
    atomic_store(&thread->has_timer, true);
    eventfd_raise(thread->kick_fd);
}

/* Either we get the lock, or the program sees on its way out that our timer is off. Returns whether we got
 * somewhere. */
static bool take_over(struct via_job *job, bool has_calls)
{
    struct job_thread *thread = &job->thread;
    bool worked = false;

    if (has_calls) {
        atomic_store(&job->has_calls, true);
        atomic_store(&thread->ignores_inbox, true);
    }
    atomic_store(&thread->has_timer, false);
    if (!lock_try_briefly(&job->lock))
        return false;
    while (!job->error && job_progress(job))
        worked = true;
    if (worked)
        descriptor_raise(job);
    atomic_store(&thread->ignores_inbox, job->error);
    if (!TAILQ_EMPTY(&job->pending) && !job->error)
        atomic_store(&thread->has_timer, true);
    lock_release(&job->lock);
    return worked;
}

static void *run(void *argument)
{
    struct via_job *job = argument;
    struct job_thread *thread = &job->thread;
    struct pollfd fds[] = {{.fd = thread->kick_fd, .events = POLLIN}, {.fd = job->inbox_fd, .events = POLLIN}};
    int look_ms = LOOK_MIN_MS, busy_looks = 0;

    prctl(PR_SET_NAME, "viaduct job");
    while (!atomic_load(&thread->is_stopping)) {
        unsigned passes = atomic_load_explicit(&job->passes, memory_order_relaxed);
        bool ignores_inbox = atomic_load(&thread->ignores_inbox);

        fd_poll_ms(fds, ignores_inbox ? 1 : 2, atomic_load(&thread->has_timer) ? look_ms : -1);
        if (fds[0].revents) {
            eventfd_lower(thread->kick_fd);
            atomic_store(&thread->ignores_inbox, false);
            look_ms = LOOK_MIN_MS;
            continue;
        }

        bool has_calls = !ignores_inbox && fds[1].revents;
        look_ms = look_ms < LOOK_MAX_MS ? 2 * look_ms : LOOK_MAX_MS;
        if (!has_calls && passes != atomic_load_explicit(&job->passes, memory_order_relaxed) &&
            ++busy_looks < BUSY_LOOKS_MAX)
            continue; /* the program does it all by itself */
        busy_looks = 0;
        if (take_over(job, has_calls))
            look_ms = LOOK_MIN_MS;
    }
    return NULL;
}

int job_thread_start(struct via_job *job)
{
    struct job_thread *thread = &job->thread;

    thread->kick_fd = fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (thread->kick_fd < 0)
        return via_fail(-errno, "cannot create a descriptor for the job's thread");

    int error = thread_spawn(&thread->id, run, job);
    if (!error)
        return 0;
    fd_close(thread->kick_fd);
    return via_fail(error, "cannot start the job's thread");
}

void job_thread_stop(struct via_job *job)
{
    struct job_thread *thread = &job->thread;

    atomic_store(&thread->is_stopping, true);
    job_thread_kick(thread);
    pthread_join(thread->id, NULL);
    fd_close(thread->kick_fd);
}
