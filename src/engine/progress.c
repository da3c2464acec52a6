#include "progress.h"

#include <sched.h>
#include <stdlib.h>

#include "device/qp_state.h"
#include "thread.h"

enum {
    WARM_PASSES = 4, /* a program that looks once or twice and then sleeps is not polling */
    IDLE_PASSES_PER_YIELD = 4 * IDLE_PASSES_PER_TIMERS,
    BUSY_CHECK_NS = 100000, /* how often a busy program should read the clock */
    BUSY_STRIDE_MAX = 1024,
    CHECKS_PER_PASS = 4,
    APART_BYTES = 128, /* processors fetch cache lines in pairs */
};

/* Tells the peers on this host. Only the engine's thread sets the poll mode of the network link. */
static void tell_peers(struct progress *progress, enum link_poll_mode mode)
{
    const struct native *native = &progress->native;

    for (unsigned i = 0; i < native->link_count; i++)
        if (native->links[i] != native->network)
            native->links[i]->ops->set_poll_mode(native->links[i], mode);
}

enum policy_action progress_decide(struct progress *progress, struct observation seen)
{
    struct engine *engine = &progress->engine;
    const struct policy *policy = &progress->policy;
    const struct link *network = progress->native.network;
    uint64_t alarm_ns = policy->alarm_ns;
    enum link_poll_mode told = policy_told_mode(policy);

    DEBUG_ASSERT(lock_is_held(&engine->lock));
    seen.may_ignore_network = network && network->warm && !progress->exit_step;
    progress->policy = policy_next(*policy, &seen);
    engine->is_armed = policy->is_armed;
    if (engine->poll_mode != policy->mode) {
        engine->poll_mode = policy->mode;
        progress->warm_passes = 0;
    }
    if (told != policy_told_mode(policy))
        tell_peers(progress, policy_told_mode(policy));
    if (alarm_ns != policy->alarm_ns)
        thread_set_alarm(progress, policy->alarm_ns);
    if (policy->action == POLICY_WAKE_THREAD)
        thread_wake(progress);
    return policy->action;
}

static enum policy_action decide_now(struct progress *progress, enum policy_event event)
{
    return progress_decide(progress, (struct observation){.event = event, .now_ns = nic_now_ns(progress->engine.nic)});
}

uint64_t progress_run_timers(struct progress *progress, uint64_t now_ns)
{
    struct engine *engine = &progress->engine;
    struct via_nic *nic = engine->nic;
    bool retrying = now_ns >= engine->next_retry_ns;

    if (engine->has_overrun_cqs)
        qps_fail_overrun(engine);
    if (retrying)
        engine->next_retry_ns = LINK_NEVER; /* whatever is not due yet asks again */

    uint64_t due_ns = native_run_timers(&progress->native, now_ns, retrying);
    if (engine->has_delayed_completions)
        cqs_show_due(engine, now_ns);
    cq_report_postponed(engine);
    if (nic->taps && engine == nic->engine) { /* others may be left from before the tap came */
        uint64_t wanted_ns =
            taps_run(nic, &(struct tap_event){TAP_TIME, .now_ns = now_ns, .due_ns = LINK_NEVER})->due_ns;
        if (wanted_ns != LINK_NEVER)
            engine_retry_by(engine, wanted_ns);
    }
    if (engine == nic->engine)
        due_ns = nic->ops->run_timers(nic, now_ns, due_ns);
    return least(engine->next_retry_ns, due_ns);
}

/* How many polls to let pass before reading the clock again. A busy program takes anything from nanoseconds to a
 * millisecond between them, so the number adapts. */
static uint32_t next_stride(uint32_t stride, uint64_t elapsed_ns)
{
    return (uint32_t)least((stride + UINT64_C(1)) * BUSY_CHECK_NS / greatest(elapsed_ns, BUSY_CHECK_NS / 2),
                           BUSY_STRIDE_MAX);
}

bool progress_poll_slowly(struct progress *progress)
{
    struct link *link = progress->native.link;
    bool is_starting = progress->engine.poll_mode != LINK_PROGRAM_POLLS;
    uint32_t idle = progress->idle_passes;

    if (is_starting && ++progress->warm_passes < WARM_PASSES)
        return false;

    /* Its queue may never be empty, if its requests complete at once. The others' answers must still be read. */
    if (++progress->checks_without_pass % CHECKS_PER_PASS == 0)
        native_pass(&progress->native);

    uint64_t now_ns = nic_now_ns(progress->engine.nic);
    if (is_starting || !idle)
        progress->busy_polls_left = progress->busy_stride =
            is_starting ? 0 : next_stride(progress->busy_stride, now_ns - progress->policy.polled_ns);

    bool shares_core = link->ops->shares_core && link->ops->shares_core(link);
    enum policy_action action = progress_decide(
        progress, (struct observation){.event = POLICY_PROGRAM_POLLS,
                                       .now_ns = now_ns,
                                       .core = sched_getcpu(),
                                       .shares_core = shares_core,
                                       .is_idle = idle && (shares_core || idle % IDLE_PASSES_PER_YIELD == 0)});
    progress_run_timers(progress, now_ns);
    return action == POLICY_YIELD;
}

void progress_hand_over(struct progress *progress)
{
    int passes = 0;

    progress->warm_passes = 0;
    batch_end(&progress->native, &progress->native.batch);
    if (progress->engine.poll_mode != LINK_PROGRAM_POLLS)
        return;
    decide_now(progress, POLICY_PROGRAM_SLEEPS);
    /* Peers did not ring for what is here already, and it may be more than one pass can take. */
    while (passes < 2 && native_pass(&progress->native))
        passes++;
    if (passes == 2)
        thread_wake(progress);
}

static void yield(struct progress *progress, bool is_told)
{
    if (is_told)
        tell_peers(progress, LINK_YIELDED);
    lock_release(&progress->engine.lock);
    sched_yield();
    lock_acquire(&progress->engine.lock);
    if (is_told)
        tell_peers(progress, policy_told_mode(&progress->policy));
}

/* Peers are told only if it happens often, since the news costs each of them a cache miss. */
struct engine *progress_yield(const struct object *object)
{
    struct engine *engine = engine_of(object);

    yield(progress_of(engine), progress_of(engine)->policy.shares_core);
    if (engine == engine_of(object))
        return engine;
    lock_release(&engine->lock);
    return object_lock(object);
}

int via_nic_yield(struct via_nic *nic)
{
    struct progress *progress = progress_of(nic->engine);
    int error = nic_lock(nic);

    if (error)
        return OUTERMOST(error);

    /* If the pass finds work, more may follow, and the core would not come back soon. So it then does not yield. */
    bool worked = native_pass(&progress->native);
    progress_decide(progress, (struct observation){.event = POLICY_PROGRAM_YIELDS});
    progress->idle_passes |= 1; /* counts as idle, at a count that asks for no yield of its own */
    progress_poll_slowly(progress);
    if (!worked)
        yield(progress, true);
    lock_release(&nic->engine->lock);
    return 0;
}

static void arm(struct engine *engine)
{
    decide_now(progress_of(engine), POLICY_ACTIVITY);
}

static void wake(struct engine *engine)
{
    thread_wake(progress_of(engine));
}

static bool is_own_thread(const struct engine *engine)
{
    return thread_is_current(progress_of(engine));
}

static void flush(struct engine *engine)
{
    batch_end(engine->native, &engine->native->batch);
}

struct progress *progress_create(struct via_nic *nic, const struct link_host *host, const struct native_cm_ops *cm)
{
    static const struct engine_ops ops = {.arm = arm, .wake = wake, .is_own_thread = is_own_thread, .flush = flush};
    struct progress *progress = aligned_alloc(APART_BYTES, (sizeof *progress / APART_BYTES + 1) * APART_BYTES);

    if (!progress)
        return NULL;
    *progress = (struct progress){
        .engine = {.nic = nic, .ops = &ops, .next_retry_ns = LINK_NEVER, .dma = {.mkeys = &nic->mkeys, .nic = nic}}};
    lock_init(&progress->engine.lock);
    native_init(&progress->native, &progress->engine, host, cm);
    return progress;
}

void progress_destroy(struct progress *progress)
{
    ASSERT(!progress->thread);
    lock_fini(&progress->engine.lock);
    free(progress);
}
