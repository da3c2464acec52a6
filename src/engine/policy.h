/* The progress policy: who does an engine's work, and when its thread spins, sleeps and wakes.
 *
 * The target of a write may never call the library. So whoever polls does the work, and the engine's thread takes over
 * when nobody does. A timer, the *alarm*, wakes that thread in case the program has stopped polling without notice. All
 * that is decided by policy_next(), which is pure: it has no clock, thread or descriptor. */
#pragma once

#include "base/backoff.h"
#include "link/link.h"

enum policy_event {
    POLICY_ACTIVITY,       /* something has begun that must go on, even if the program never calls again */
    POLICY_PROGRAM_POLLS,  /* and has done so for a while: core, shares_core, is_idle */
    POLICY_PROGRAM_YIELDS, /* by via_nic_yield(), and so shares its core with others */
    POLICY_PROGRAM_SLEEPS,
    POLICY_LOOP_RUNS,     /* the program waits for events, and polls meanwhile: core */
    POLICY_LOOP_SLEEPS,   /* on the links' descriptors too */
    POLICY_THREAD_WAKES,  /* and has made one pass: core, worked, is_rung, cpu_ns, loop_iterations */
    POLICY_THREAD_PASSES, /* it has made a few more: worked, has_woken */
    POLICY_THREAD_RESTS,  /* it has run the timers: worked if it has more to do, due_ns */
};

/* Besides the members that its event names, each has the first three. */
struct observation {
    enum policy_event event;
    uint64_t now_ns;
    bool may_ignore_network; /* datagrams are expected, and a polling program would take them */
    bool shares_core;        /* the program shares its core with a peer that polls too */
    bool is_idle;            /* it has found nothing for long enough to let others run */
    bool worked;
    int core;                 /* on which the observer runs */
    bool is_rung;             /* a peer has rung the doorbell */
    bool has_woken;           /* a pass has woken a thread of the program */
    uint32_t loop_iterations; /* how often the program has waited for events, in all */
    uint64_t cpu_ns;          /* that the thread has used */
    uint64_t due_ns;          /* of the next timer, or LINK_NEVER */
};

/* What whoever made the observation does next. */
enum policy_action {
    POLICY_GO_ON,
    POLICY_YIELD,
    POLICY_WAKE_THREAD,
    POLICY_STOP, /* for the thread: no more passes, or after POLICY_THREAD_RESTS, sleep */
};

/* Starts as zeroes, except for `cores`. */
struct policy {
    /* The decision. */
    enum policy_action action;
    enum link_poll_mode mode; /* never LINK_PROGRAM_LOOPS or LINK_YIELDED */
    uint64_t alarm_ns;        /* when the thread wakes by itself; 0 for never */
    bool is_armed;            /* the alarm is due soon, or the thread is awake */
    bool ignores_network;     /* the thread does not wake for datagrams */
    bool ignores_doorbell;
    bool loops;          /* the program is expected back in its event loop, and so need not say when it stops polling */
    bool loop_is_asleep; /* that loop sleeps, and whatever would wake the thread wakes it */

    /* What it remembers. */
    bool shares_core, yields_core;
    unsigned cores;             /* that the thread may run on */
    uint64_t polled_ns;         /* when the program last polled */
    uint64_t expected_until_ns; /* the program should poll again by then, unless it has said that it sleeps */
    int program_core;
    uint64_t worked_ns;      /* when the thread last found work */
    uint64_t yield_until_ns; /* the thread keeps yielding to a program that it has woken */
    uint64_t woke_ns, cpu_ns;
    uint32_t late_iteration;           /* of the loop, when the thread last had to take over from it */
    struct backoff spinning, ignoring; /* from spinning, and from ignoring descriptors, after that has done harm */
};

struct policy policy_next(struct policy policy, const struct observation *seen);

/* The poll mode that peers are told. */
static inline enum link_poll_mode policy_told_mode(const struct policy *policy)
{
    return policy->mode == LINK_PROGRAM_POLLS && policy->loops ? LINK_PROGRAM_LOOPS : policy->mode;
}
