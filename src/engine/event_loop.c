/* Waiting for a program's own descriptors, as its event loop does, while doing an engine's work. Otherwise a message
 * would wake the engine's thread, and that would wake the program: two wake-ups where a socket has one.
 *
 * A wait first makes the program's own call with a timeout of 0. It then polls the engine for a while, and repeats that
 * call whenever a pass has raised a descriptor. In the end it sleeps on the program's descriptors and the links'
 * together, and the engine's thread leaves those alone meanwhile. What is ready is always the kernel's answer to the
 * program's own call. That costs several system calls a message, but keeps readiness exact for every thread.
 *
 * One thread at a time does this for an engine. The others sleep as they would anyway, and its work wakes them. Signals
 * are blocked except while the kernel waits, so each one interrupts the call, and none finds a lock held. */
#include <sched.h>
#include <signal.h>

#include "base/fd.h"
#include "base/thread.h"
#include "base/wait.h"
#include "progress.h"

enum {
    SLOW_NS = 250000,    /* after a wait this long, the next is not worth spinning for */
    IDLE_NS = 100000000, /* a loop that has not used the NIC for this long is left to its other descriptors */
    /* A yield that takes this long went to a thread that keeps the core, and none is tried for many times as long. */
    SLICE_NS = 1000000,
    FIRST_BACKOFF_NS = 2000000,
    LONGEST_BACKOFF_NS = NS_PER_S,
    /* Meanwhile it spins only for as long as a peer on another busy core takes to answer, and seldom if that has
     * failed. */
    CROWDED_SPIN_NS = 20000,
    FAILED_SPINS_MAX = 2,
    WAITS_PER_SPIN_RETRY = 32,
    SPURIOUS_WAKEUPS_MAX = 4,
    LOOKS_PER_CHECK = 16, /* of the program's other descriptors */
};

struct waiter {
    struct wait wait;
    struct via_fd_wait *call;
    struct progress *progress;
    unsigned looks, busy_looks, spurious_wakeups;
    bool must_check, has_slept;
    int result;
};

static struct waiter *waiter_of(struct wait *wait)
{
    return CONTAINER_OF(wait, struct waiter, wait);
}

static uint32_t work_of(const struct progress *progress)
{
    return atomic_load_explicit(&progress->engine.turns.work, memory_order_relaxed);
}

static void decide_at(struct progress *progress, enum policy_event event, uint64_t now_ns)
{
    progress_decide(progress, (struct observation){event, now_ns, .shares_core = progress->policy.shares_core,
                                                   .core = sched_getcpu()});
}

static void decide(struct progress *progress, enum policy_event event)
{
    decide_at(progress, event, nic_now_ns(progress->engine.nic));
}

static bool poll_as_loop(struct progress *progress)
{
    if (UNLIKELY(progress->engine.poll_mode != LINK_PROGRAM_POLLS || progress->policy.loop_is_asleep))
        decide(progress, POLICY_LOOP_RUNS);
    bool should_yield = progress_poll(progress);
    progress->loop.skipped_passes = 0;
    progress->loop.batch_runs = progress->native.batch.runs;
    return should_yield;
}

/* For calls that are slow, or are cancellation points, or may run signal handlers. */
#define UNLOCKED(progress, call)                                                                                       \
    ({                                                                                                                 \
        lock_release(&(progress)->engine.lock);                                                                        \
        int result_ = (call);                                                                                          \
        lock_acquire(&(progress)->engine.lock);                                                                        \
        result_;                                                                                                       \
    })

static int poll_with_signals(const struct waiter *waiter, size_t count, uint64_t until_ns)
{
    struct timespec left = timespec_of(excess(until_ns, read_clock_ns(CLOCK_MONOTONIC)));
    int ready = ppoll(waiter->call->fds, count, &left, waiter->call->signal_mask);

    return ready < 0 ? -errno : ready;
}

/* Its queues may have gone back to the first engine. */
static bool is_in_use(const struct progress *progress)
{
    return !progress->engine.nic->is_defunct && progress->native.link_count;
}

static enum wait_look look(struct wait *wait)
{
    struct waiter *waiter = waiter_of(wait);
    struct progress *progress = waiter->progress;
    struct engine *engine = &progress->engine;

    if (UNLIKELY(!waiter->result && !is_in_use(progress)))
        waiter->result = -EAGAIN;
    if (UNLIKELY(waiter->result))
        return WAIT_READY;

    bool should_yield = !wait->is_armed && poll_as_loop(progress);
    bool worked = wait->is_armed ? native_pass(&progress->native) : !progress->idle_passes;
    /* If the pass has woken another thread than this one, that thread may need this core. */
    bool has_woken = engine->has_woken;
    if (has_woken || waiter->must_check || ++waiter->looks % LOOKS_PER_CHECK == 0) {
        engine->has_woken = waiter->must_check = false;
        waiter->result = UNLOCKED(progress, waiter->call->check(waiter->call->context));
    }
    /* A peer's writes may keep it busy for ever, with nothing for the program. */
    if (!waiter->result && worked && ++waiter->busy_looks % LOOKS_PER_CHECK == 0)
        waiter->result = read_clock_ns(CLOCK_MONOTONIC) >= wait->deadline_ns
                             ? -EAGAIN
                             : UNLOCKED(progress, poll_with_signals(waiter, 0, 0));
    if (!waiter->result && has_woken && wait->history)
        wait->history->crowding = 1;
    return waiter->result                  ? WAIT_READY
           : worked                        ? WAIT_PROGRESS
           : should_yield && wait->history ? WAIT_CROWDED
                                           : WAIT_IDLE;
}

static void let_others_in(struct wait *wait)
{
    UNLOCKED(waiter_of(wait)->progress, 0);
}

static void yield(struct wait *wait)
{
    struct progress *progress = waiter_of(wait)->progress;
    uint32_t work = work_of(progress);

    UNLOCKED(progress, sched_yield());

    uint64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);
    /* The program's other threads make passes too, so their time is not lost. */
    if (work != work_of(progress))
        wait->idle.now_ns = now_ns;
    else if (now_ns - wait->idle.now_ns >= SLICE_NS)
        backoff_fail(&progress->loop.yielding, now_ns, FIRST_BACKOFF_NS, LONGEST_BACKOFF_NS);
    waiter_of(wait)->must_check = true;
}

static void announce_sleep(struct wait *wait)
{
    struct progress *progress = waiter_of(wait)->progress;
    struct link *network = progress->native.network;

    waiter_of(wait)->has_slept = true;
    decide(progress, POLICY_LOOP_SLEEPS);
    if (network)
        network->ops->set_poll_mode(network, LINK_ASLEEP);
}

static int sleep_until(struct wait *wait, uint64_t until_ns)
{
    struct waiter *waiter = waiter_of(wait);
    struct progress *progress = waiter->progress;
    struct link *link = progress->engine.link, *network = progress->native.network;
    struct pollfd *ours = waiter->call->fds + waiter->call->count;
    uint64_t now_ns = nic_now_ns(progress->engine.nic), due_ns = progress_run_timers(progress, now_ns);

    if (due_ns <= now_ns)
        return 0;
    ours[0] = (struct pollfd){fd_if_ours(link->fds[0]), POLLIN, 0};
    ours[1] = (struct pollfd){network ? fd_if_ours(network->fds[0]) : -1, POLLIN, 0};
    /* Setting an early timer is slow. Within a host, the alarm is soon enough for all but retries. */
    until_ns = least(until_ns, network && network->warm ? due_ns : progress->engine.next_retry_ns);

    int woken = UNLOCKED(progress, poll_with_signals(waiter, waiter->call->count + VIA_FD_WAIT_SPARE, until_ns));
    if (ours[0].revents && is_in_use(progress))
        link->ops->answer_doorbell(link);
    if (network && ours[1].revents && is_in_use(progress))
        network->ops->answer_doorbell(network);
    waiter->must_check = true;
    /* The program's call need not report all that ends this sleep: select() leaves some hang-ups out. */
    waiter->spurious_wakeups += woken > !!ours[0].revents + !!ours[1].revents;
    if (woken < 0 || waiter->spurious_wakeups > SPURIOUS_WAKEUPS_MAX)
        waiter->result = woken == -EINTR ? -EINTR : -EAGAIN;
    return 0;
}

/* Releases the lock. */
static void leave(struct progress *progress, bool will_return)
{
    progress->loop.is_entered = false;
    if (!progress->engine.nic->is_defunct) {
        if (progress->policy.loop_is_asleep)
            decide(progress, POLICY_LOOP_RUNS);
        if (!will_return || !progress->policy.loops)
            progress_hand_over(progress);
    }
    lock_release(&progress->engine.lock);
}

static void leave_for_good(void *argument)
{
    struct progress *progress = argument;
    sigset_t mask;

    thread_block_signals(&mask);
    lock_acquire(&progress->engine.lock);
    leave(progress, false);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void plan_spin(struct event_loop *loop, struct wait *wait, uint64_t now_ns)
{
    bool has_worked = loop->work != loop->waited_work;

    loop->waited_work = loop->work;
    if (!has_worked)
        return;
    if (!backoff_is_on(&loop->yielding, now_ns)) {
        wait->spin_ns = loop->is_slow ? 0 : WAIT_SPIN_NS;
        wait->history = &loop->history;
    } else if (loop->failed_spins < FAILED_SPINS_MAX || loop->iterations % WAITS_PER_SPIN_RETRY == 0) {
        wait->spin_ns = CROWDED_SPIN_NS;
    }
}

static int wait_long(struct progress *progress, struct via_fd_wait *call, uint64_t start_ns)
{
    static const struct wait_ops ops = {
        .look = look, .pause = let_others_in, .yield = yield, .arm = announce_sleep, .sleep = sleep_until};
    struct event_loop *loop = &progress->loop;
    struct waiter waiter = {{.deadline_ns = start_ns + least(call->timeout_ns, IDLE_NS), .is_brief = true},
                            .call = call,
                            .progress = progress};

    plan_spin(loop, &waiter.wait, start_ns);
    if (wait_run(&waiter.wait, &ops))
        waiter.result = -EAGAIN;

    uint64_t waited_ns = read_clock_ns(CLOCK_MONOTONIC) - start_ns;
    if (waiter.wait.spin_ns)
        loop->failed_spins = waiter.has_slept ? loop->failed_spins + 1 : 0;
    /* A long wait is not slow if other threads got work done meanwhile, since this one's passes may have served
     * them. */
    loop->is_slow = waited_ns >= SLOW_NS * (1 + (uint64_t)(work_of(progress) - loop->work));
    if (call->timeout_ns != WAIT_NEVER)
        call->timeout_ns = excess(call->timeout_ns, waited_ns);
    return waiter.result;
}

/* Only a hint, since it looks without the locks. Engines last as long as their NIC. */
static struct progress *progress_for_thread(const struct via_nic *nic)
{
    for (struct engine *engine = nic->engine->next; engine; engine = engine->next)
        if (progress_of(engine)->user == __builtin_thread_pointer())
            return progress_of(engine);
    return progress_of(nic->engine);
}

/* Returns false if the loop is idle. */
static bool begin_iteration(struct progress *progress, uint64_t now_ns)
{
    const struct batch *batch = &progress->native.batch;
    struct event_loop *loop = &progress->loop;
    uint32_t work = work_of(progress);

    loop->iterations++;
    loop->worked_ns = work != loop->work ? now_ns : loop->worked_ns;
    loop->work = work;
    if (now_ns - loop->worked_ns >= IDLE_NS)
        return false;
    if (!progress->policy.loops && backoff_is_on(&progress->policy.ignoring, now_ns))
        return true;
    decide_at(progress, POLICY_LOOP_RUNS, now_ns);
    /* The program may take far longer between polls, as it handles its events, than our spinning did. */
    progress->busy_polls_left = progress->busy_stride = LOOP_POLLS_PER_PASS;
    if (batch->posts || batch->runs != loop->batch_runs || !progress_skips_pass(progress))
        poll_as_loop(progress);
    progress->engine.has_woken = false;
    return true;
}

HOLDS_CLEANUP int via_nic_wait_fds(struct via_nic *nic, struct via_fd_wait *call)
{
    struct progress *progress = progress_for_thread(nic);
    struct _pthread_cleanup_buffer cleanup;

    /* A signal handler may have interrupted one of our calls. */
    if (nic->forked || lock_is_ours(&progress->engine.lock))
        return -EAGAIN;
    lock_acquire(&progress->engine.lock);
    cq_report_postponed(&progress->engine);
    if (!is_in_use(progress) || progress->loop.is_entered) {
        /* This thread may have been polling, while the loop sleeps. */
        if (is_in_use(progress) && progress->policy.loop_is_asleep)
            progress_hand_over(progress);
        lock_release(&progress->engine.lock);
        return -EAGAIN;
    }

    uint64_t start_ns = nic_now_ns(nic);
    bool is_busy = begin_iteration(progress, start_ns);
    int result = -EAGAIN;
    if (is_busy && call->timeout_ns) {
        progress->loop.is_entered = true;
        _pthread_cleanup_push(&cleanup, leave_for_good, progress);
        if (!(result = UNLOCKED(progress, call->check(call->context))))
            result = wait_long(progress, call, start_ns);
        _pthread_cleanup_pop(&cleanup, 0);
    }
    leave(progress, is_busy && (result != -EAGAIN || !call->timeout_ns));
    return result;
}
