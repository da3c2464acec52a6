#include "policy.h"

enum {
    /* A program that stops polling is noticed this soon. While it polls it keeps putting the alarm off, since waking
     * only to find it busy would cost it several percent. */
    ALARM_NS = 1000000,
    POLLING_NS = 300000,       /* a program that was seen this lately still counts as polling */
    SHARING_FACTOR = 4,        /* both are this much longer for a program that has to wait its turn for a core */
    YIELDING_FACTOR = 8,       /* and for one that calls via_nic_yield(), whatever the network does */
    SPIN_NS = 200000,          /* after the last packet */
    YIELD_NS = 2000000,        /* after waking the program, which the kernel often queues on the thread's own core */
    EXPECTED_NS = 10000000,    /* a program that stops polling unannounced may only be waiting for its core */
    LOOP_SLEEP_NS = 100000000, /* after a loop has slept this long, the thread listens too */
    PROMPT_ITERATIONS = 8,     /* a loop that is late at most once in so many was only held up */
    PREEMPTED_NS = 500000,     /* a spinning thread that has lost this much time has no core of its own */
    FIRST_BACKOFF_NS = 1000000,
    LONGEST_BACKOFF_NS = 128000000,
};

/* Lengthens a time for a program that shares its core. But descriptors that the thread ignores cannot wait that
 * long. */
static uint64_t stretched(const struct policy *policy, const struct observation *seen, uint64_t ns)
{
    if (policy->loops)
        return ns;
    if (policy->yields_core)
        return YIELDING_FACTOR * ns;
    return policy->shares_core && !seen->may_ignore_network ? SHARING_FACTOR * ns : ns;
}

/* Whether the thread can leave wake-ups to the program, and rely on the alarm. Once a loop has slept for long, the
 * thread listens again, so that an idle program needs no alarm, and one that has left by longjmp() is still served. */
static bool may_ignore(const struct policy *policy, const struct observation *seen)
{
    bool has_just_slept = policy->loop_is_asleep && seen->now_ns < policy->polled_ns + LOOP_SLEEP_NS;

    return (policy->mode == LINK_PROGRAM_POLLS || has_just_slept) && !backoff_is_on(&policy->ignoring, seen->now_ns);
}

/* Peers on this host ring only when nobody polls, but any datagram would wake the thread. */
static bool should_ignore_network(const struct policy *policy, const struct observation *seen)
{
    return seen->may_ignore_network && may_ignore(policy, seen);
}

/* Setting the alarm is a system call, so it is put off only once it is near. */
static void arm(struct policy *policy, const struct observation *seen)
{
    if (!policy->is_armed || policy->alarm_ns < seen->now_ns + stretched(policy, seen, POLLING_NS))
        policy->alarm_ns = seen->now_ns + stretched(policy, seen, ALARM_NS);
    policy->is_armed = true;
    if (!policy->ignores_network && should_ignore_network(policy, seen))
        policy->action = POLICY_WAKE_THREAD;
}

static void set_mode(struct policy *policy, const struct observation *seen, enum link_poll_mode mode)
{
    bool was_stretched = policy->mode != mode && (policy->shares_core || policy->yields_core);

    policy->mode = mode;
    if (!was_stretched)
        return;
    policy->shares_core = policy->yields_core = policy->is_armed = false;
    arm(policy, seen);
}

static void program_polls(struct policy *policy, const struct observation *seen)
{
    set_mode(policy, seen, LINK_PROGRAM_POLLS);
    policy->polled_ns = seen->now_ns;
    policy->expected_until_ns = seen->now_ns + EXPECTED_NS;
    policy->program_core = seen->core;
    policy->shares_core = seen->shares_core;
    if (policy->is_armed)
        arm(policy, seen);
    if (seen->is_idle && policy->action == POLICY_GO_ON)
        policy->action = POLICY_YIELD;
}

static void program_sleeps(struct policy *policy, const struct observation *seen)
{
    policy->expected_until_ns = 0;
    if (policy->mode != LINK_PROGRAM_POLLS)
        return;
    set_mode(policy, seen, LINK_ASLEEP);
    if (policy->loop_is_asleep)
        return;
    policy->loops = false;
    if (policy->ignores_network || policy->ignores_doorbell)
        policy->action = POLICY_WAKE_THREAD;
}

static void loop_runs(struct policy *policy, const struct observation *seen)
{
    policy->loop_is_asleep = false;
    policy->loops = !backoff_is_on(&policy->ignoring, seen->now_ns);
    program_polls(policy, seen);
    if (!policy->is_armed)
        arm(policy, seen);
}

static void loop_sleeps(struct policy *policy, const struct observation *seen)
{
    policy->loop_is_asleep = true;
    policy->polled_ns = seen->now_ns;
    set_mode(policy, seen, LINK_ASLEEP);
}

/* Whether spinning could keep the program from its core. With two cores, ours is either the program's or that of the
 * peer who rang. */
static bool would_displace_program(const struct policy *policy, const struct observation *seen)
{
    return seen->now_ns < policy->expected_until_ns && (policy->cores <= 2 || seen->core == policy->program_core);
}

/* No count of the host's threads says whether this one has a core: it may be in a container. So it spins until it
 * finds that it was kept waiting, and then backs off for at least as long. */
static bool may_spin(struct policy *policy, const struct observation *seen)
{
    uint64_t elapsed_ns = seen->now_ns - policy->woke_ns, used_ns = seen->cpu_ns - policy->cpu_ns;

    if (policy->mode == LINK_THREAD_POLLS && elapsed_ns > used_ns + PREEMPTED_NS)
        backoff_fail(&policy->spinning, seen->now_ns, least(elapsed_ns - used_ns, LONGEST_BACKOFF_NS),
                     LONGEST_BACKOFF_NS);
    policy->woke_ns = seen->now_ns;
    policy->cpu_ns = seen->cpu_ns;
    return policy->cores > 1 && !would_displace_program(policy, seen) &&
           !backoff_is_on(&policy->spinning, seen->now_ns);
}

static void thread_wakes(struct policy *policy, const struct observation *seen)
{
    bool was_polled = policy->mode == LINK_PROGRAM_POLLS;

    policy->is_armed = true;
    /* The program was only held up, or stopped so lately that the next alarm will tell. */
    if (was_polled && seen->now_ns < policy->polled_ns + stretched(policy, seen, POLLING_NS)) {
        policy->action = POLICY_STOP;
        return;
    }
    if (policy->loop_is_asleep && !was_polled)
        return;
    /* Packets lay waiting while they were ignored. The program probably spins on its own memory between polls, or
     * sleeps in a call that we do not see. */
    if (was_polled && seen->worked && !policy->yields_core &&
        (policy->loops ? seen->loop_iterations - policy->late_iteration < PROMPT_ITERATIONS : policy->ignores_network))
        backoff_fail(&policy->ignoring, seen->now_ns, FIRST_BACKOFF_NS, LONGEST_BACKOFF_NS);
    if (policy->loops)
        policy->late_iteration = seen->loop_iterations;
    policy->loops = false;
    if (seen->is_rung || seen->worked)
        policy->worked_ns = seen->now_ns;
    if (seen->is_rung || policy->mode == LINK_THREAD_POLLS)
        set_mode(policy, seen, may_spin(policy, seen) ? LINK_THREAD_POLLS : LINK_NO_CORE);
    else if (was_polled)
        set_mode(policy, seen, LINK_ASLEEP);
}

static void thread_passes(struct policy *policy, const struct observation *seen)
{
    if (seen->has_woken)
        policy->yield_until_ns = seen->now_ns + YIELD_NS;
    if (seen->worked)
        policy->worked_ns = seen->now_ns;
    if (policy->mode != LINK_THREAD_POLLS)
        return;
    if (seen->now_ns - policy->worked_ns >= SPIN_NS)
        set_mode(policy, seen, LINK_ASLEEP);
    else if (seen->now_ns < policy->yield_until_ns)
        policy->action = POLICY_YIELD;
}

static void thread_rests(struct policy *policy, const struct observation *seen)
{
    uint64_t now_ns = seen->now_ns, due_ns = seen->due_ns;

    policy->ignores_network = should_ignore_network(policy, seen);
    policy->ignores_doorbell = policy->loops && may_ignore(policy, seen);
    if (policy->ignores_network || policy->ignores_doorbell)
        due_ns = least(due_ns, policy->polled_ns + LOOP_SLEEP_NS);
    if (policy->mode == LINK_PROGRAM_POLLS)
        due_ns = now_ns + (policy->yields_core ? YIELDING_FACTOR : 1) * (uint64_t)ALARM_NS;
    else if (seen->worked || due_ns <= now_ns)
        return;
    /* An alarm that rings early does no harm. */
    if (policy->alarm_ns <= now_ns || policy->alarm_ns > due_ns)
        policy->alarm_ns = due_ns == LINK_NEVER ? 0 : due_ns;
    policy->is_armed = policy->alarm_ns && policy->alarm_ns <= now_ns + ALARM_NS;
    policy->action = POLICY_STOP;
}

struct policy policy_next(struct policy policy, const struct observation *seen)
{
    policy.action = POLICY_GO_ON;
    switch (seen->event) {
    case POLICY_ACTIVITY:
        arm(&policy, seen);
        break;
    case POLICY_PROGRAM_POLLS:
        program_polls(&policy, seen);
        break;
    case POLICY_PROGRAM_YIELDS:
        policy.yields_core = policy.mode == LINK_PROGRAM_POLLS;
        break;
    case POLICY_PROGRAM_SLEEPS:
        program_sleeps(&policy, seen);
        break;
    case POLICY_LOOP_RUNS:
        loop_runs(&policy, seen);
        break;
    case POLICY_LOOP_SLEEPS:
        loop_sleeps(&policy, seen);
        break;
    case POLICY_THREAD_WAKES:
        thread_wakes(&policy, seen);
        break;
    case POLICY_THREAD_PASSES:
        thread_passes(&policy, seen);
        break;
    case POLICY_THREAD_RESTS:
        thread_rests(&policy, seen);
        break;
    }
    return policy;
}
