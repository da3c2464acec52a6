#include "worker.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/thread.h"

static _Thread_local const struct worker *current;

struct waiter {
    struct wait wait;
    struct worker *worker;
    const int *fds;
    size_t fd_count;
    uint64_t until_ns;
    bool has_slept;
};

static struct waiter *waiter_of(struct wait *wait)
{
    return CONTAINER_OF(wait, struct waiter, wait);
}

/* ---- Life ---- */

int worker_open(struct worker *worker, const struct via_nic_options *options, uint32_t cq_depth)
{
    pthread_mutex_init(&worker->lock, NULL);
    worker->pid = getpid();
    worker->cq_depth = cq_depth;
    worker->kick_fd = fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    worker->timer_fd = fd_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    if (worker->kick_fd < 0 || worker->timer_fd < 0)
        return via_fail(-errno, "cannot create a descriptor: %m");

    int error = via_nic_open(options, &worker->nic);
    if (error)
        worker->nic = NULL;
    if (!error)
        error = via_nic_watch_peers(worker->nic);
    if (!error)
        error = via_domain_create(worker->nic, &worker->domain);
    if (!error)
        error = via_notifier_create(worker->nic, &worker->notifier);
    if (!error)
        error = via_cq_create(worker->nic, &(struct via_cq_options){.depth = cq_depth, .notifier = worker->notifier},
                              &worker->cq);
    if (error)
        return error;
    worker->notifier_fd = via_notifier_fd(worker->notifier);
    return worker->notifier_fd < 0 ? worker->notifier_fd : 0;
}

void worker_destroy(struct worker *worker)
{
    if (worker->nic)
        via_nic_close(worker->nic);
    fd_close(worker->kick_fd);
    fd_close(worker->timer_fd);
    pthread_mutex_destroy(&worker->lock);
    worker->dispose(worker);
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    current = worker;
    prctl(PR_SET_NAME, "viaduct-stream");
    /* Until worker_start() has stored our id. */
    pthread_mutex_lock(&worker->lock);
    pthread_mutex_unlock(&worker->lock);
    worker->run(worker);

    /* By the last callback, the port is free again. */
    struct via_nic *nic = worker->nic;
    worker->nic = NULL;
    via_nic_close(nic);
    worker_tell(worker, VIA_STREAM_CLOSED, 0, 0, NULL);
    if (worker->closes_itself) {
        pthread_detach(pthread_self());
        worker_destroy(worker);
    }
    return NULL;
}

int worker_start(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    int error = thread_spawn(&worker->thread, work, worker);
    return worker_leave(worker, error ? via_fail(error, "there is no room for another thread") : 0);
}

int worker_close(struct worker *worker)
{
    int error = worker_enter(worker), cancellable;

    if (error)
        return error;
    if (worker->closing)
        return worker_leave(worker, 0);
    worker->closing = true;
    worker->closes_itself = current == worker;
    worker_kick(worker);
    worker_leave(worker, 0);
    if (current == worker)
        return 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    pthread_join(worker->thread, NULL);
    worker_destroy(worker);
    pthread_setcancelstate(cancellable, NULL);
    return 0;
}

/* ---- The program's side ---- */

static int check_process(const struct worker *worker)
{
    return worker->pid == getpid() ? 0 : via_fail(-ENODEV, "this belongs to the parent process; open another");
}

int worker_enter(struct worker *worker)
{
    int error = check_process(worker);

    if (!error)
        pthread_mutex_lock(&worker->lock);
    return error;
}

int worker_enter_open(struct worker *worker)
{
    int error = worker_enter(worker);

    if (!error && worker->closing)
        return worker_leave(worker, via_fail(-ESHUTDOWN, "the %s is closing", worker->sender ? "sender" : "receiver"));
    return error;
}

int worker_leave(struct worker *worker, int result)
{
    pthread_mutex_unlock(&worker->lock);
    return result;
}

int worker_cpu_ns(struct worker *worker, uint64_t *cpu_ns)
{
    struct via_nic_info info;
    clockid_t clock;
    int error = check_process(worker);

    if (error)
        return error;
    /* The last callback comes after the NIC has closed. */
    if (worker->nic && !via_nic_query(worker->nic, &info))
        worker->nic_cpu_ns = info.thread_cpu_ns;
    *cpu_ns = worker->nic_cpu_ns + (pthread_getcpuclockid(worker->thread, &clock) ? 0 : read_clock_ns(clock));
    return 0;
}

void worker_kick(struct worker *worker)
{
    if (!atomic_exchange(&worker->kicked, true) && current != worker)
        eventfd_raise(worker->kick_fd);
}

/* A timer that is set to 0 is off. */
static void set_timer(struct worker *worker)
{
    struct itimerspec when = {.it_value = timespec_of(worker->due_ns == WAIT_NEVER ? 0 : worker->due_ns + 1)};

    if (worker->watchers)
        timerfd_settime(fd_if_ours(worker->timer_fd), TFD_TIMER_ABSTIME, &when, NULL);
}

void worker_set_due(struct worker *worker, uint64_t due_ns)
{
    if (worker->due_ns == due_ns)
        return;
    worker->due_ns = due_ns;
    set_timer(worker);
}

void worker_watch(struct worker *worker)
{
    worker->watchers++;
    set_timer(worker);
}

static enum wait_look look_at_clock(struct wait *wait)
{
    return waiter_of(wait)->worker->due_ns <= read_clock_ns(CLOCK_MONOTONIC) ? WAIT_READY : WAIT_IDLE;
}

static int sleep_on_timer(struct wait *wait, uint64_t until_ns)
{
    struct worker *worker = waiter_of(wait)->worker;
    uint64_t expiries;
    int error;

    worker_watch(worker);
    pthread_mutex_unlock(&worker->lock);
    /* Unlike poll(), read() goes on under SA_RESTART. */
    if (until_ns == WAIT_NEVER)
        error = read(fd_if_ours(worker->timer_fd), &expiries, sizeof expiries) < 0 ? -EINTR : 0;
    else
        error = wait_on_fds(&(struct pollfd){.fd = worker->timer_fd, .events = POLLIN}, 1, until_ns);
    pthread_mutex_lock(&worker->lock);
    worker->watchers--;
    set_timer(worker); /* we may have read what other watchers are yet to see */
    return error;
}

int worker_await_with(struct worker *worker, struct wait *wait, const struct wait_ops *ops, int timeout_ms)
{
    if (timeout_ms && current == worker)
        return via_fail(-EDEADLK, "a callback cannot wait for its own thread");
    wait->deadline_ns = wait_deadline_ns(timeout_ms);

    int error = wait_run(wait, ops);
    return error ? via_fail(error, error == -EINTR ? "a signal interrupted the wait" : "the wait timed out") : 0;
}

int worker_await(struct worker *worker, int timeout_ms)
{
    static const struct wait_ops ops = {.look = look_at_clock, .sleep = sleep_on_timer};
    struct waiter waiter = {.worker = worker};

    return worker_await_with(worker, &waiter.wait, &ops, timeout_ms);
}

/* ---- The thread's side ---- */

bool worker_was_kicked(struct worker *worker)
{
    return atomic_exchange(&worker->kicked, false);
}

bool worker_poll(struct worker *worker)
{
    struct via_completion completions[COMPLETIONS_PER_POLL];
    int count = via_cq_poll(worker->cq, completions, COMPLETIONS_PER_POLL);

    for (int i = 0; i < count; i++)
        worker->complete(worker, &completions[i]);
    return count > 0;
}

/* Only the caller knows what its descriptors mean, so one sleep ends the wait. */
static enum wait_look look_for_work(struct wait *wait)
{
    struct waiter *waiter = waiter_of(wait);
    struct worker *worker = waiter->worker;

    if (waiter->has_slept)
        return WAIT_READY;
    if (!wait->spin_ns && !wait->is_armed)
        return WAIT_IDLE; /* a few polls in a row would take the work from the NIC's thread */
    return worker_poll(worker) || atomic_load(&worker->kicked) ? WAIT_READY : WAIT_IDLE;
}

static void review_core(struct wait *wait)
{
    affinity_review(&waiter_of(wait)->worker->affinity, read_clock_ns(CLOCK_MONOTONIC));
}

static void arm(struct wait *wait)
{
    waiter_of(wait)->worker->affinity = (struct affinity){0};
    via_cq_arm(waiter_of(wait)->worker->cq, VIA_ARM_ANY);
}

static int sleep_on_fds(struct wait *wait, uint64_t until_ns)
{
    struct waiter *waiter = waiter_of(wait);
    struct worker *worker = waiter->worker;
    struct pollfd all[2 + VIA_RECEIVERS_MAX] = {{worker->kick_fd, POLLIN, 0}, {worker->notifier_fd, POLLIN, 0}};
    struct via_cq *cq;

    for (size_t i = 0; i < waiter->fd_count; i++)
        all[2 + i] = (struct pollfd){waiter->fds[i], POLLIN, 0};
    wait_on_fds(all, 2 + waiter->fd_count, least(until_ns, waiter->until_ns));
    if (all[0].revents)
        eventfd_lower(worker->kick_fd);
    if (all[1].revents)
        via_notifier_wait(worker->notifier, 0, &cq);
    waiter->has_slept = true;
    return 0;
}

void worker_wait(struct worker *worker, const int *fds, size_t fd_count, uint64_t spin_ns, uint64_t until_ns)
{
    static const struct wait_ops ops = {.look = look_for_work, .pause = review_core, .arm = arm, .sleep = sleep_on_fds};
    /* Unless it spins, it arms and looks even if the time has come. */
    struct waiter waiter = {
        {spin_ns ? until_ns : WAIT_NEVER, .spin_ns = spin_ns}, worker, fds, fd_count, until_ns, false};

    wait_run(&waiter.wait, &ops);
}

int worker_deepen(struct worker *worker, uint32_t cq_depth)
{
    if (cq_depth <= worker->cq_depth)
        return 0;

    int error = via_cq_resize(worker->cq, cq_depth);
    if (!error)
        worker->cq_depth = cq_depth;
    return error;
}

void worker_tell(struct worker *worker, enum via_stream_state state, uint32_t peer, int error, const char *reason)
{
    struct via_stream_change change = {.state = state,
                                       .sender = worker->sender,
                                       .receiver = worker->receiver,
                                       .destination = worker->sender ? peer : 0,
                                       .error = error,
                                       .reason = reason,
                                       .source = worker->sender ? 0 : peer};

    if (worker->on_state)
        worker->on_state(&change, worker->context);
}
