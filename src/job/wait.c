/* Polling and waiting.
 *
 * A write on one node raises no completion. So before we sleep we tell those ranks, and they send a report after their
 * next write. A write may cross that news, so no sleep is long. */
#include <sched.h>

#include "base/error.h"
#include "records.h"
#include "thread.h"
#include "together.h"
#include "transport.h"
#include "viaduct/status.h"

enum {
    SPIN_NS = 2 * NS_PER_MS,
    TRANSFER_SPIN_NS = 20 * NS_PER_MS, /* the NIC is at work, though we hear nothing */
    SLEEP_MAX_NS = 512 * NS_PER_MS,
    PENDING_SLEEP_MAX_NS = 4 * NS_PER_MS, /* some are due by the clock */
    LONG_SLEEP_NS = PENDING_SLEEP_MAX_NS, /* from here on, the wait may be a hang */
    ANNOUNCEMENT_NS = NS_PER_MS / 4,      /* the sleep that is worth telling one rank of */
};

struct waiter {
    struct wait wait;
    struct via_job *job;
    int (*is_over)(struct via_job *job, void *subject);
    void *subject;
    int result;
};

static struct waiter *waiter_of(struct wait *wait)
{
    return CONTAINER_OF(wait, struct waiter, wait);
}

static void yield_core(struct via_job *job)
{
    if (job->history.crowding && (job->transfers || job->node_count > 1))
        via_nic_yield(job->nic); /* which costs more, but keeps peers from waking the NIC's thread */
    else
        sched_yield();
    if (job->connecting || atomic_load_explicit(&job->thread.ignores_inbox, memory_order_relaxed))
        atomic_store_explicit(&job->has_calls, true, memory_order_relaxed);
}

static void yield(struct wait *wait)
{
    yield_core(waiter_of(wait)->job);
}

void job_show_wait(struct via_job *job, bool is_waiting)
{
    job->shows_wait = is_waiting;
    via_nic_show_rank(job->nic, (uint32_t)job->rank, (uint32_t)job->size, is_waiting ? job->call : NULL);
}

ALWAYS_INLINE int run_wait(struct waiter *waiter, const struct wait_ops *ops)
{
    int error = wait_run(&waiter->wait, ops);

    if (UNLIKELY(waiter->job->shows_wait))
        job_show_wait(waiter->job, false);
    return error;
}

/* All that we tell may wake us, and on a crowded node that costs more than short sleeps by the clock. */
static void arm(struct wait *wait)
{
    struct via_job *job = waiter_of(wait)->job;

    if (wait->idle.sleep_ns >= LONG_SLEEP_NS && !job->shows_wait) {
        job_show_wait(job, true);
        collective_tell(job);
    }
    if (wait->idle.sleep_ns >= least((uint64_t)job->used_count * ANNOUNCEMENT_NS, SLEEP_MAX_NS))
        for (int i = 0; i < job->used_count; i++)
            rank_announce_sleep(job->used[i]);
    via_cq_arm(job->cq, VIA_ARM_ANY);
}

static int sleep_until(struct wait *wait, uint64_t until_ns)
{
    struct via_job *job = waiter_of(wait)->job;
    struct pollfd fds[] = {{.fd = job->notifier_fd, .events = POLLIN}, {.fd = job->inbox_fd, .events = POLLIN}};
    struct via_cq *cq;
    int error = wait_on_fds(fds, 2, until_ns);

    if (fds[0].revents)
        via_notifier_wait(job->notifier, 0, &cq);
    if (fds[1].revents)
        atomic_store_explicit(&job->has_calls, true, memory_order_relaxed);
    return error;
}

ALWAYS_INLINE enum wait_look make_progress(struct via_job *job, struct wait *wait)
{
    if (job_pass(job) || (wait_is_spinning(wait) && job->node_count == 1 && !job->transfers && job_watch_records(job)))
        return WAIT_PROGRESS;
    wait->spin_ns = job->transfers ? TRANSFER_SPIN_NS : SPIN_NS;
    wait->sleep_max_ns = TAILQ_EMPTY(&job->pending) ? SLEEP_MAX_NS : PENDING_SLEEP_MAX_NS;
    return WAIT_IDLE;
}

static inline bool has_result(struct waiter *waiter)
{
    struct via_job *job = waiter->job;

    waiter->result = job->error ? job_failure(job) : waiter->is_over(job, waiter->subject);
    return waiter->result;
}

static inline enum wait_look look_for_result(struct wait *wait)
{
    enum wait_look look = make_progress(waiter_of(wait)->job, wait);

    return has_result(waiter_of(wait)) ? WAIT_READY : look;
}

int job_await(struct via_job *job, int (*is_over)(struct via_job *job, void *subject), void *subject)
{
    static const struct wait_ops ops = {.look = look_for_result, .yield = yield, .arm = arm, .sleep = sleep_until};
    struct waiter waiter = {{.deadline_ns = WAIT_NEVER, .history = &job->history}, job, is_over, subject, 0};

    descriptor_raise(job);
    if (!has_result(&waiter))
        while (run_wait(&waiter, &ops) == -EINTR)
            continue;
    return waiter.result < 0 ? waiter.result : 0;
}

int job_check_outside(const struct via_job *job)
{
    return job->is_calling_back ? via_fail(-EDEADLK, "a function that the job has called cannot poll or wait") : 0;
}

int via_job_poll(struct via_job *job)
{
    job_enter(job);
    if (job_check_outside(job))
        return OUTERMOST(job_exit(job, -EDEADLK));
    job->callbacks = 0;

    bool worked = job_pass(job);
    if (UNLIKELY(job->descriptor.fd >= 0)) {
        descriptor_arm(job);
    } else if (wait_note_poll(&job->history, worked)) {
        uint64_t start_ns = read_clock_ns(CLOCK_MONOTONIC);

        yield_core(job);
        wait_note_yield(&job->history, start_ns, read_clock_ns(CLOCK_MONOTONIC));
    }
    return OUTERMOST(job_exit(job, job->error ? job_failure(job) : job->callbacks));
}

static inline enum wait_look look_for_callback(struct wait *wait)
{
    struct via_job *job = waiter_of(wait)->job;
    enum wait_look look = make_progress(job, wait);
    bool is_in_vain = UNLIKELY(job->has_lost) && !job->options.lost && look == WAIT_IDLE;

    return job->callbacks || job->error || is_in_vain ? WAIT_READY : look;
}

static int wait_for_callback(struct via_job *job, int timeout_ms)
{
    static const struct wait_ops ops = {.look = look_for_callback, .yield = yield, .arm = arm, .sleep = sleep_until};
    struct waiter waiter = {{.deadline_ns = wait_deadline_ns(timeout_ms), .history = &job->history}, .job = job};

    job->callbacks = 0;

    int error = run_wait(&waiter, &ops);
    if (UNLIKELY(job->descriptor.fd >= 0))
        descriptor_arm(job);
    if (UNLIKELY(error) && !job->callbacks && !job->error)
        return via_fail(error, error == -EINTR ? "a signal interrupted the wait" : "the wait timed out");
    if (UNLIKELY(job->error))
        return job_failure(job);
    return job->callbacks ? job->callbacks : job_refuse_dead(job, job->first_dead);
}

int via_job_wait(struct via_job *job, int timeout_ms)
{
    job_enter(job);
    return OUTERMOST(job_exit(job, job_check_outside(job) ? -EDEADLK : wait_for_callback(job, timeout_ms)));
}
