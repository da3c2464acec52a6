/* Driving an engine. Any thread that holds its lock can make a *pass*, which takes the packets that have arrived and
 * sends those that have room. A pass reads no clock. Now and then the thread also runs the timers, and asks the policy
 * what to do. */
#pragma once

#include "base/wait.h"
#include "policy.h"
#include "transport/native/pass.h"

enum {
    /* An empty pass takes a few nanoseconds. The timers run once a prompt answer is overdue, so as not to delay it. */
    IDLE_PASSES_PER_TIMERS = 512,
    /* On a shared core, only enough for the program to have looked at each of its completion queues. */
    IDLE_PASSES_ON_SHARED_CORE = 16,
    PASSES_PER_SYSTEM_CALL = 8,
    LOOP_POLLS_PER_PASS = 8,
};

/* What a program that is ending waits for the engine's thread to do. */
enum exit_step { EXIT_NOT, EXIT_SETTLE, EXIT_LEAVE };

/* Whether threads keep taking the lock from each other; see split.h. */
struct contention {
    void *poller; /* the last thread that polled without the bias */
    uint32_t polls;
    bool has_other_pollers;
    uint64_t since_ns;
    struct backoff backoff; /* from trying to split */
};

/* See event_loop.c. */
struct event_loop {
    bool is_entered;
    uint32_t iterations;
    uint32_t work, waited_work; /* engine.turns.work, at the last iteration and at the last wait */
    uint64_t worked_ns;         /* when that had last changed */
    uint32_t skipped_passes;
    uint32_t batch_runs; /* the transport's count, at the loop's last pass */
    bool is_slow;
    struct wait_history history;
    struct backoff yielding;
    uint32_t failed_spins; /* in a row, while it does not yield */
};

/* The whole of an engine. It changes under its lock, except for `is_woken` and `exit_step`. */
struct progress {
    struct engine engine;
    struct native native;
    struct policy policy;
    uint32_t warm_passes; /* the program's first few, before it counts as polling */
    uint32_t idle_passes;
    uint32_t busy_stride, busy_polls_left; /* between two readings of the clock, and until the next */
    uint32_t checks_without_pass;
    struct contention contention;
    struct event_loop loop;
    void *_Atomic user;   /* the thread that it was split off for; NULL for the first, and while it has no queues */
    uint64_t swept_ns;    /* of the first: when it last looked for others that are idle */
    atomic_bool is_woken; /* its thread has events to deliver, or must stop */
    _Atomic enum exit_step exit_step;
    struct engine_thread *thread; /* NULL if the owner makes all the progress */
};

static inline struct progress *progress_of(const struct engine *engine)
{
    return CONTAINER_OF(engine, struct progress, engine);
}

/* An engine that is not listed yet, and has no link; or NULL. */
struct progress *progress_create(struct via_nic *nic, const struct link_host *host, const struct native_cm_ops *cm);
/* Once its link is closed. */
void progress_destroy(struct progress *progress);
/* Asks the policy, and carries its decision out, except for what the result leaves to the caller. */
enum policy_action progress_decide(struct progress *progress, struct observation seen);
/* Returns when they are next due. */
uint64_t progress_run_timers(struct progress *progress, uint64_t now_ns);
/* The rest of progress_poll(), once the program has just begun to poll, or has been busy or idle for a while: runs the
 * timers and asks the policy. Returns whether to yield. */
__attribute__((cold)) bool progress_poll_slowly(struct progress *progress);
/* The program is about to sleep. */
void progress_hand_over(struct progress *progress);
/* Lets others have the core, and meanwhile the lock. Returns the object's engine, which it has locked again. */
__attribute__((cold)) struct engine *progress_yield(const struct object *object);

/* For a program that is at work, and so may never find its queue empty. It still counts as polling. */
static inline void progress_note_busy(struct progress *progress)
{
    progress->idle_passes = 0;
    if (UNLIKELY(!progress->busy_polls_left-- || progress->engine.poll_mode != LINK_PROGRAM_POLLS))
        progress_poll_slowly(progress);
}

/* Whether a poll should make no pass. In an event loop, the program polls until it finds nothing, and then waits, which
 * makes a pass anyway. Between hosts, an extra pass would cost system calls, and send at once what could share a
 * datagram with the program's next posts. */
static inline bool progress_skips_pass(struct progress *progress)
{
    const struct link *network = progress->native.network;

    return UNLIKELY(network && network->warm && progress->policy.loops) && !progress->policy.loop_is_asleep &&
           ++progress->loop.skipped_passes % LOOP_POLLS_PER_PASS;
}

/* One pass on behalf of a polling program. Returns whether it should call progress_yield(). */
static inline bool progress_poll(struct progress *progress)
{
    const struct link *network = progress->native.network;
    bool worked = native_pass(&progress->native);
    /* A pass that makes a system call takes as long as several that do not, and so counts as that many. */
    uint32_t skipped = network && network->warm ? PASSES_PER_SYSTEM_CALL - 1 : 0;
    uint32_t idle = progress->idle_passes = worked ? 0 : (progress->idle_passes | skipped) + 1;
    bool is_due = worked ? !progress->busy_polls_left--
                         : idle % IDLE_PASSES_ON_SHARED_CORE == 0 &&
                               (progress->policy.shares_core || idle % IDLE_PASSES_PER_TIMERS == 0);

    progress->checks_without_pass = 0;
    return UNLIKELY(is_due || progress->engine.poll_mode != LINK_PROGRAM_POLLS) && progress_poll_slowly(progress);
}
