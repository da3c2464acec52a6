/* The NIC's thread: it does the work when the program does not, and otherwise keeps out of the way. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "census.h"
#include "progress.h"

enum {
    TICK_NS = 500000,  /* a program that stops polling is noticed within two */
    STINT_NS = 250000, /* between looks at the descriptors, and at who else wants a core */
    SPIN_NS = 200000,  /* after the last packet */
    SLICE_NS = 100000,
    TIMER_SLACK_NS = 5000,
    PASSES_PER_CLOCK = 32,
    PASSES_PER_CHORES = 256,
    RELAPSE_NS = 5000000,
    WARY_MAX_NS = 50000000,
    NS_PER_S = 1000000000,
    NETWORK = LINK_FDS, /* places among the descriptors */
    KICK,
};

struct nic_thread {
    pthread_t id;
    struct pollfd fds[KICK + 1];
    struct census census;
    bool stopping; /* under the lock */
    uint64_t worked_ns;
    uint64_t wary_ns, wary_until_ns; /* of ignoring the network */
};

static _Thread_local const struct via_nic *served_nic;

bool thread_is_current(const struct via_nic *nic)
{
    return served_nic == nic;
}

void thread_kick(struct via_nic *nic)
{
    uint64_t one = 1;

    /* Not write(), which is a cancellation point. */
    if (nic->thread)
        syscall(SYS_write, nic->thread->fds[KICK].fd, &one, sizeof one);
}

/* Each of these is only a wish. */
static void settle_in(struct nic_thread *thread)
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
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
    /* A program pins the thread that spins, and we would inherit the one core that is never free. */
    memset(&cores, 0xff, sizeof cores);
    sched_setaffinity(0, sizeof cores, &cores);
    thread->census.cores = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
    /* Since Linux 6.12, a thread that asks for a short slice preempts a spinning one when it wakes. */
    if (!syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) && scheduling.policy == SCHED_OTHER) {
        scheduling.runtime_ns = SLICE_NS;
        syscall(SYS_sched_setattr, 0, &scheduling, 0);
    }
}

/* Datagrams lay waiting while we ignored them. If that keeps happening, the program probably spins on its own memory
 * between polls, and so we stay wakeful for longer each time. */
static void note_neglect(struct nic_thread *thread, uint64_t now_ns)
{
    if (now_ns > thread->wary_until_ns + RELAPSE_NS)
        thread->wary_ns = 0;
    else if (thread->wary_ns < WARY_MAX_NS)
        thread->wary_ns = 2 * thread->wary_ns + TICK_NS;
    thread->wary_until_ns = now_ns + thread->wary_ns;
}

/* Works for one stint, and returns whether there is more to do. `rung` says that a peer wants us. */
static bool take_over(struct via_nic *nic, bool rung)
{
    struct nic_thread *thread = nic->thread;
    bool was_spinning = nic->attention == LINK_SERVED;
    bool worked = nic_pass(nic);
    uint64_t now_ns = nic_now_ns(nic), end_ns = now_ns + STINT_NS;

    if (worked && nic->ignoring_network && nic->attention == LINK_POLLED)
        note_neglect(thread, now_ns);
    if (rung)
        thread->worked_ns = now_ns;
    if (rung || was_spinning)
        nic_attend(nic, census_has_core(&thread->census, now_ns, was_spinning) ? LINK_SERVED : LINK_CROWDED);
    else if (nic->attention == LINK_POLLED)
        nic_attend(nic, LINK_UNATTENDED);

    for (unsigned passes = 1; now_ns < end_ns; passes++) {
        lock_give_way(&nic->lock);
        if (nic->attention == LINK_POLLED)
            return false;

        bool spinning = nic->attention == LINK_SERVED;
        if (nic_pass(nic))
            worked = true;
        else if (!spinning)
            return false;
        if (passes % PASSES_PER_CLOCK)
            continue;

        now_ns = nic_now_ns(nic);
        if (worked)
            thread->worked_ns = now_ns;
        else if (spinning && now_ns - thread->worked_ns >= SPIN_NS)
            nic_attend(nic, LINK_UNATTENDED);
        else if (passes % PASSES_PER_CHORES == 0)
            nic_do_chores(nic, now_ns);
        worked = false;
        if (atomic_load_explicit(&nic->summoned, memory_order_relaxed))
            break;
    }
    return true;
}

static void serve_descriptors(struct via_nic *nic)
{
    const struct pollfd *fds = nic->thread->fds;

    if (fds[0].revents || fds[1].revents)
        nic->link->ops->service(nic->link);
    if (fds[NETWORK].revents)
        nic->network->ops->service(nic->network);
}

/* Peers on this host ring only when nobody polls, but any datagram would wake us. While we tick, we can ignore them. */
static void mind_network(struct via_nic *nic, uint64_t now_ns)
{
    enum parting parting = atomic_load(&nic->parting);

    if (parting && nic->network->ops->settle(nic->network, parting == PARTING_LEAVE))
        atomic_store(&nic->parting, PARTING_NOT);
    nic->ignoring_network = nic->attention == LINK_POLLED && atomic_load(&nic->watching) && !parting &&
                            now_ns >= nic->thread->wary_until_ns;
    nic->thread->fds[NETWORK].fd = nic->ignoring_network ? -1 : nic->network->fds[0];
}

/* Under the lock. Returns how long to sleep. */
static uint64_t work(struct via_nic *nic, bool rung, bool polled)
{
    bool more = false;

    if (rung)
        serve_descriptors(nic);
    if (polled && nic->attention == LINK_POLLED)
        nic_pass(nic); /* it was only held up, or stopped so lately that the next wake-up will tell */
    else
        more = take_over(nic, rung);

    uint64_t now_ns = nic_now_ns(nic), due_ns = nic_do_chores(nic, now_ns);
    if (nic->network)
        mind_network(nic, now_ns);
    if (more || due_ns <= now_ns)
        return 0;
    if (atomic_load_explicit(&nic->watching, memory_order_relaxed) && due_ns - now_ns > TICK_NS)
        return TICK_NS;
    return due_ns == LINK_NEVER ? LINK_NEVER : due_ns - now_ns;
}

/* Returns whether one of the link's descriptors is readable. */
static bool doze(struct nic_thread *thread, uint64_t sleep_ns, bool *kicked)
{
    struct timespec timeout = {(time_t)(sleep_ns / NS_PER_S), (long)(sleep_ns % NS_PER_S)};
    int ready = ppoll(thread->fds, KICK + 1, sleep_ns == LINK_NEVER ? NULL : &timeout, NULL);
    eventfd_t count;

    *kicked = ready > 0 && thread->fds[KICK].revents;
    if (*kicked)
        eventfd_read(thread->fds[KICK].fd, &count);
    return ready > *kicked;
}

static void *run(void *argument)
{
    struct via_nic *nic = argument;
    struct nic_thread *thread = nic->thread;
    bool stopping = false, kicked;

    served_nic = nic;
    settle_in(thread);
    for (uint64_t sleep_ns = LINK_NEVER; !stopping;) {
        bool rung = doze(thread, sleep_ns, &kicked);
        bool summoned = atomic_exchange(&nic->summoned, false);
        bool polled = atomic_exchange(&nic->program_seen, false);

        /* Taking the lock from a busy program is costly, so as long as it polls, it gets the chores too. */
        bool may_ignore = polled && thread->fds[NETWORK].fd >= 0;
        if (!rung && !summoned && !may_ignore && sleep_ns && (polled || kicked) && atomic_load(&nic->watching)) {
            sleep_ns = polled || sleep_ns > TICK_NS ? TICK_NS : sleep_ns;
            continue;
        }
        lock_acquire_briefly(&nic->lock);
        events_deliver(nic);
        stopping = thread->stopping;
        if (!stopping)
            sleep_ns = work(nic, rung, polled);
        lock_release(&nic->lock);
    }
    return NULL;
}

int thread_start(struct via_nic *nic)
{
    struct nic_thread *thread = nic->thread = calloc(1, sizeof *thread);

    if (!thread)
        return fail_to(-ENOMEM, "start the NIC's thread");
    for (int i = 0; i < LINK_FDS; i++)
        thread->fds[i] = (struct pollfd){.fd = nic->link->fds[i], .events = POLLIN};
    thread->fds[NETWORK] = (struct pollfd){.fd = nic->network ? nic->network->fds[0] : -1, .events = POLLIN};
    census_open(&thread->census);
    thread->fds[KICK] = (struct pollfd){.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .events = POLLIN};

    int error = thread->fds[KICK].fd < 0 ? errno : 0;
    if (!error) {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before); /* the program's signals are for its own threads */
        error = pthread_create(&thread->id, NULL, run, nic);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    if (!error)
        return 0;
    thread_forget(nic);
    return fail_to(-error, "start the NIC's thread");
}

void thread_stop(struct via_nic *nic)
{
    lock_acquire_briefly(&nic->lock);
    nic->thread->stopping = true;
    thread_summon(nic);
    lock_release(&nic->lock);
    pthread_join(nic->thread->id, NULL);
}

void thread_forget(struct via_nic *nic)
{
    if (nic->thread->fds[KICK].fd >= 0)
        close(nic->thread->fds[KICK].fd);
    census_close(&nic->thread->census);
    free(nic->thread);
    nic->thread = NULL;
}

void thread_summon(struct via_nic *nic)
{
    if (!atomic_exchange(&nic->summoned, true))
        thread_kick(nic);
}
