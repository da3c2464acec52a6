#include "thread.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/thread.h"
#include "linger.h"

enum {
    WORK_PERIOD_NS = 250000, /* between polls of the descriptors */
    SLICE_NS = 100000,
    PASSES_PER_CLOCK = 32,
    PASSES_PER_TIMERS = 256,
    LINKS_MAX = ENGINES_MAX + 1,
};

/* Places among the descriptors. The last is the NIC's to close, and those of the links follow. */
enum { ALARM, KICK, HANG_UP, INTERFACES, OWN_FDS };

/* Only the thread itself changes it once it runs, except for `is_stopping`, which is under the lock. */
struct engine_thread {
    pthread_t id;
    bool is_stopping;
    bool ports_are_stale;
    /* The write end of the pipe that fds[HANG_UP] polls. Closing a descriptor wakes nobody who sleeps on it. But a
     * program that closes all of ours closes this one too, and the pipe then hangs up. */
    int hang_up_fd;
    unsigned link_count;
    struct link *links[LINKS_MAX]; /* as the engine had them when the thread last held the lock */
    struct pollfd fds[OWN_FDS + LINKS_MAX * LINK_FDS];
};

static _Thread_local const struct progress *served;

uint64_t thread_cpu_ns(const struct progress *progress)
{
    clockid_t clock;

    return progress->thread && !pthread_getcpuclockid(progress->thread->id, &clock) ? read_clock_ns(clock) : 0;
}

bool thread_is_current(const struct progress *progress)
{
    return served == progress;
}

void thread_wake(struct progress *progress)
{
    if (progress->thread && !atomic_exchange(&progress->is_woken, true))
        eventfd_raise(progress->thread->fds[KICK].fd);
}

void thread_set_alarm(struct progress *progress, uint64_t alarm_ns)
{
    struct itimerspec when = {.it_value = timespec_of(alarm_ns)};

    if (progress->thread)
        timerfd_settime(fd_if_ours(progress->thread->fds[ALARM].fd), TFD_TIMER_ABSTIME, &when, NULL);
}

/* Names the thread and asks for its scheduling, any of which may be refused. Returns how many cores it may run on. */
static unsigned ask_for_scheduling(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } scheduling = {0};
    cpu_set_t cores;

    prctl(PR_SET_NAME, "viaduct");
    thread_unpin(pthread_self());
    /* Since Linux 6.12, a thread that asks for a short slice preempts a spinning one when it wakes. */
    if (!syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) && scheduling.policy == SCHED_OTHER) {
        scheduling.runtime_ns = SLICE_NS;
        syscall(SYS_sched_setattr, 0, &scheduling, 0);
    }
    return sched_getaffinity(0, sizeof cores, &cores) ? 1 : (unsigned)CPU_COUNT(&cores);
}

static struct pollfd *fds_of(struct engine_thread *thread, size_t link)
{
    return &thread->fds[OWN_FDS + link * LINK_FDS];
}

static void watch_links(struct progress *progress)
{
    struct engine_thread *thread = progress->thread;
    const struct native *native = &progress->native;
    const struct policy *policy = &progress->policy;

    thread->link_count = native->link_count;
    for (unsigned i = 0; i < native->link_count; i++) {
        struct link *link = thread->links[i] = native->links[i];
        bool is_ignored = link == native->network ? policy->ignores_network
                                                  : link == progress->engine.link && policy->ignores_doorbell;

        for (int j = 0; j < LINK_FDS; j++)
            fds_of(thread, i)[j] = (struct pollfd){.fd = is_ignored && !j ? -1 : link->fds[j], .events = POLLIN};
    }
}

static void service_links(struct progress *progress)
{
    struct engine_thread *thread = progress->thread;

    for (unsigned i = 0; i < thread->link_count; i++) {
        struct link *link = thread->links[i];
        bool is_ours =
            link == progress->engine.link ? progress->native.link_count : link->host == &progress->native.host;

        if (is_ours && (fds_of(thread, i)[0].revents || fds_of(thread, i)[1].revents))
            link->ops->service(link);
    }
}

/* Returns whether there is more to do. */
static bool work_for_a_period(struct progress *progress, uint64_t now_ns)
{
    struct engine *engine = &progress->engine;
    uint64_t end_ns = now_ns + WORK_PERIOD_NS;
    bool worked = false;

    for (unsigned passes = 0; now_ns < end_ns; passes++) {
        if (passes % PASSES_PER_CLOCK == 0) {
            struct observation seen = {POLICY_THREAD_PASSES, now_ns = nic_now_ns(engine->nic), .worked = worked,
                                       .has_woken = engine->has_woken};

            if (passes && !worked && passes % PASSES_PER_TIMERS == 0)
                progress_run_timers(progress, now_ns);
            worked = engine->has_woken = false;
            if (passes && atomic_load_explicit(&progress->is_woken, memory_order_relaxed))
                break;
            if (progress_decide(progress, seen) == POLICY_YIELD && passes % (2 * PASSES_PER_CLOCK) == 0) {
                lock_release(&engine->lock);
                sched_yield();
                lock_acquire_briefly(&engine->lock);
            }
        }
        lock_give_way(&engine->lock);
        if (engine->poll_mode == LINK_PROGRAM_POLLS)
            return false;

        bool is_spinning = engine->poll_mode == LINK_THREAD_POLLS;
        if (native_pass(&progress->native))
            worked = true;
        else if (!is_spinning)
            return false;
    }
    return true;
}

/* Under the lock. Returns whether there is more to do at once. */
static bool work(struct progress *progress, bool is_rung)
{
    struct engine *engine = &progress->engine;
    struct link *network = progress->native.network;

    service_links(progress);

    struct observation seen = {POLICY_THREAD_WAKES, .is_rung = is_rung, .worked = native_pass(&progress->native)};
    seen.loop_iterations = progress->loop.iterations;
    seen.core = sched_getcpu();
    seen.cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    seen.now_ns = nic_now_ns(engine->nic);
    bool has_more = progress_decide(progress, seen) != POLICY_STOP && work_for_a_period(progress, seen.now_ns);

    seen = (struct observation){POLICY_THREAD_RESTS, nic_now_ns(engine->nic), .worked = has_more};
    seen.due_ns = progress_run_timers(progress, seen.now_ns);
    linger_step(progress);
    has_more = progress_decide(progress, seen) != POLICY_STOP;
    if (network) {
        bool is_polled = (progress->policy.ignores_network || engine->poll_mode == LINK_THREAD_POLLS) &&
                         !progress->policy.loop_is_asleep;
        network->ops->set_poll_mode(network, is_polled ? engine->poll_mode : LINK_ASLEEP);
    }
    watch_links(progress);
    return has_more;
}

/* Returns whether one of the links' descriptors is readable. The alarm stays readable until it is set again. */
static bool await_work(struct engine_thread *thread, bool is_busy)
{
    int ready = fd_poll_ms(thread->fds, OWN_FDS + (size_t)thread->link_count * LINK_FDS, is_busy ? 0 : -1);

    if (ready > 0 && thread->fds[HANG_UP].revents && fd_if_ours(thread->hang_up_fd) >= 0)
        fd_lose_all();
    if (ready > 0 && thread->fds[KICK].revents)
        eventfd_lower(thread->fds[KICK].fd);
    thread->ports_are_stale |= ready > 0 && thread->fds[INTERFACES].revents;
    return ready > !!thread->fds[KICK].revents + !!thread->fds[ALARM].revents + !!thread->fds[INTERFACES].revents;
}

/* The program has closed our descriptors, and may have reused their numbers. So the links are never touched again. */
static void fail_nic(struct via_nic *nic)
{
    static const char reason[] = "the program has closed the NIC's descriptors, by a call that Viaduct cannot see";

    lock_acquire_briefly(&nic->engine->lock);
    nic_lock_others(nic);
    if (!nic->is_defunct) {
        via_explain("%s", reason);
        nic_make_defunct(nic);
        for (uint32_t device = 0; device < nic->port_count; device++)
            event_raise(nic, (struct via_event){VIA_EVENT_NIC_FAILED, .reason = reason, .device = device});
    }
    nic_unlock_others(nic);
    lock_release(&nic->engine->lock);
}

static void *run(void *argument)
{
    struct progress *progress = argument;
    struct engine *engine = &progress->engine;
    struct via_nic *nic = engine->nic;
    unsigned cores = ask_for_scheduling();

    served = progress;
    for (bool has_more = false, is_stopping = false; !is_stopping;) {
        bool is_rung = await_work(progress->thread, has_more);

        if (fd_if_ours(progress->thread->hang_up_fd) < 0)
            fail_nic(nic);
        else if (progress->thread->ports_are_stale)
            progress->thread->ports_are_stale = !ports_follow(nic);
        lock_acquire_briefly(&engine->lock);
        atomic_store(&progress->is_woken, false);
        progress->policy.cores = cores;
        engine->is_armed = true;
        if (engine == nic->engine)
            events_deliver(nic);
        /* A callback may have forked, and returned in the child. */
        is_stopping = nic->is_defunct || progress->thread->is_stopping;
        has_more = !is_stopping && work(progress, is_rung);
        lock_release(&engine->lock);
    }
    return NULL;
}

int thread_start(struct progress *progress)
{
    const struct via_nic *nic = progress->engine.nic;
    struct engine_thread *thread = progress->thread = calloc(1, sizeof *thread);

    if (!thread)
        return fail_to(-ENOMEM, "start the NIC's thread");
    watch_links(progress);
    thread->fds[KICK] = (struct pollfd){.fd = fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), .events = POLLIN};
    thread->fds[ALARM] = (struct pollfd){.fd = fd_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)), .events = POLLIN};
    thread->fds[INTERFACES] =
        (struct pollfd){.fd = &progress->engine == nic->engine ? nic->interfaces_fd : -1, .events = POLLIN};

    int ends[] = {-1, -1};
    bool failed = thread->fds[KICK].fd < 0 || thread->fds[ALARM].fd < 0 || fd_keep_pair(pipe2(ends, O_CLOEXEC), ends);
    thread->fds[HANG_UP].fd = ends[0];
    thread->hang_up_fd = ends[1];

    int error = failed ? -errno : thread_spawn(&thread->id, run, progress);
    if (!error)
        return 0;
    thread_forget(progress);
    return fail_to(error, "start the NIC's thread");
}

void thread_stop(struct progress *progress)
{
    if (!progress->thread)
        return;
    lock_acquire_briefly(&progress->engine.lock);
    progress->thread->is_stopping = true;
    thread_wake(progress);
    lock_release(&progress->engine.lock);
    pthread_join(progress->thread->id, NULL);
}

void thread_forget(struct progress *progress)
{
    if (!progress->thread)
        return;
    for (int i = 0; i < INTERFACES; i++)
        fd_close(progress->thread->fds[i].fd);
    fd_close(progress->thread->hang_up_fd);
    free(progress->thread);
    progress->thread = NULL;
}
