/* A runner: a thread for the program's functions, apart from the one that serves peers, which they could hold up. It
 * waits as a program does: it makes the NIC's passes itself while work keeps coming, and then sleeps. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/range.h"
#include "base/thread.h"
#include "engine/waiting.h"
#include "handler.h"

enum { DEFAULT_LIMIT_MS = 1000 };

static _Thread_local struct via_runner *current;

struct via_runner *runner_current(void)
{
    return current;
}

/* ---- The thread ---- */

static void run_invocation(struct via_runner *runner)
{
    struct invocation *invocation = runner->invocation = TAILQ_FIRST(&runner->invocations);
    uint64_t (*function)(void *) = invocation->function;
    void *argument = invocation->argument;

    TAILQ_REMOVE(&runner->invocations, invocation, entry);
    runner_begin(runner);
    uint64_t result = function(argument);
    if (!runner_end(runner) || !runner->invocation)
        return;
    runner->invocation = NULL;
    invocation->result = result;
    waitable_set(runner->object.nic->engine, &invocation->done, true);
}

static void *run(void *argument)
{
    struct via_runner *runner = current = argument;
    struct via_nic *nic = runner->object.nic;

    prctl(PR_SET_NAME, "viaduct-runner");
    lock_acquire(&nic->engine->lock);
    /* Invocations and handlers take turns, so that neither can starve the other. */
    for (bool after_invocation = false; !nic->is_defunct && !runner->is_stopping;) {
        bool has_handler = !TAILQ_EMPTY(&runner->queue) && !nic->handlers_paused;

        after_invocation = !TAILQ_EMPTY(&runner->invocations) && !(after_invocation && has_handler);
        if (after_invocation) {
            run_invocation(runner);
        } else if (has_handler) {
            handler_run_next(runner);
        } else {
            waitable_set(nic->engine, &runner->work, false);
            waitable_wait(&runner->object, &runner->work, LINK_NEVER);
        }
    }
    runner->has_stopped = true;
    lock_release(&nic->engine->lock);
    return NULL;
}

/* ---- Runs that do not end ---- */

static bool is_overdue(const struct via_runner *runner)
{
    return runner->is_busy && runner->overdue_run == runner->runs;
}

/* Returns when to look again. */
static uint64_t run_timers(struct via_runner *runner, uint64_t now_ns)
{
    if (!runner->is_busy || is_overdue(runner) || runner->limit_ns == LINK_NEVER)
        return LINK_NEVER;
    if (runner->seen_run != runner->runs) {
        runner->seen_run = runner->runs;
        runner->seen_ns = now_ns;
    }
    if (now_ns < runner->seen_ns + runner->limit_ns)
        return runner->seen_ns + runner->limit_ns;
    runner->overdue_run = runner->runs;
    event_raise(runner->object.nic,
                (struct via_event){.kind = VIA_EVENT_HANDLER_OVERDUE,
                                   .handler = runner->handler,
                                   .reason = "a function has run for longer than its runner's limit"});
    return LINK_NEVER;
}

static struct via_runner *runner_of(struct object *object)
{
    return CONTAINER_OF(object, struct via_runner, object);
}

uint64_t runners_run_timers(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns)
{
    struct object *object;

    LIST_FOREACH(object, &nic->objects[OBJECT_RUNNER], entry)
        due_ns = least(due_ns, run_timers(runner_of(object), now_ns));
    return due_ns;
}

/* We look for ourselves, since we may be the very thread that does the timers. */
static int check_in_time(struct via_runner *runner)
{
    run_timers(runner, nic_now_ns(runner->object.nic));
    return is_overdue(runner) ? via_fail(-EBUSY, "a function is overdue on its runner, and is still running") : 0;
}

/* ---- Waiting for another runner ---- */

static bool is_met(const struct dependence *dependence)
{
    if (dependence->invocation)
        return dependence->invocation->done.ready;
    return !dependence->runner->is_busy || dependence->runner->runs != dependence->run;
}

static struct via_runner *current_of(const struct via_nic *nic)
{
    return current && current->object.nic == nic ? current : NULL;
}

/* Refuses to close a circle. A dependence that is met is no part of one, though its runner has yet to wake. */
static int depend(struct dependence dependence)
{
    struct via_runner *self = current_of(dependence.runner->object.nic);

    if (!self)
        return 0;
    for (const struct dependence *each = &dependence; each->runner && !is_met(each); each = &each->runner->awaited)
        if (each->runner == self)
            return via_fail(-EDEADLK, "the function that would have to return first is the caller, or waits for it");
    self->awaited = dependence;
    return 0;
}

static void stop_depending(const struct via_nic *nic)
{
    if (current_of(nic))
        current->awaited.runner = NULL;
}

int runner_await_run(struct via_runner *runner)
{
    struct dependence run = {.runner = runner, .run = runner->runs};
    int error = depend(run);

    while (!error && !is_met(&run) && !(error = check_in_time(runner)))
        nic_nap(runner->object.nic);
    stop_depending(runner->object.nic);
    return error;
}

/* ---- Beginning and end ---- */

static void ask_to_stop(struct via_runner *runner)
{
    runner->is_stopping = true;
    waitable_set(runner->object.nic->engine, &runner->work, true);
}

static void dispose_runner(struct object *object)
{
    struct via_runner *runner = runner_of(object);

    ask_to_stop(runner);
    while (runner->has_started && !runner->has_stopped)
        nic_nap(object->nic);
    if (runner->has_started)
        pthread_join(runner->id, NULL);
    waitable_fini(&runner->work);
}

/* No pointer is kept across a nap, since the event callback may destroy a runner meanwhile. */
int runners_stop(struct via_nic *nic)
{
    struct object *object;
    int error = 0;

    if (current_of(nic))
        return via_fail(-EDEADLK, "a NIC cannot be closed from one of its own runners");
    nic->handlers_paused = true;
    for (bool waiting = true; waiting && !error;) {
        waiting = false;
        LIST_FOREACH(object, &nic->objects[OBJECT_RUNNER], entry) {
            waiting |= runner_of(object)->is_busy || !TAILQ_EMPTY(&runner_of(object)->invocations);
            error = error ? error : check_in_time(runner_of(object));
        }
        if (waiting)
            nic_nap(nic);
    }
    if (error) {
        nic->handlers_paused = false;
        LIST_FOREACH(object, &nic->objects[OBJECT_RUNNER], entry)
            waitable_set(nic->engine, &runner_of(object)->work, true);
        return error;
    }
    for (bool waiting = true; waiting;) {
        waiting = false;
        LIST_FOREACH(object, &nic->objects[OBJECT_RUNNER], entry) {
            ask_to_stop(runner_of(object));
            waiting |= !runner_of(object)->has_stopped;
        }
        if (waiting)
            nic_nap(nic);
    }
    return 0;
}

static int refuse_closing(void)
{
    return via_fail(-ESHUTDOWN, "the NIC is being closed");
}

static int start(struct via_runner *runner, const struct via_runner_options *options)
{
    int error = thread_spawn(&runner->id, run, runner);
    cpu_set_t cores;

    if (error)
        return fail_to(error, "start a runner's thread");
    runner->has_started = true;
    if (!options->pinned) {
        thread_unpin(runner->id);
        return 0;
    }
    CPU_ZERO(&cores);
    CPU_SET(options->core, &cores);
    error = pthread_setaffinity_np(runner->id, sizeof cores, &cores);
    if (error == EINVAL)
        return via_fail(-EINVAL, "there is no core %u that this process may use", options->core);
    return error ? fail_to(-error, "pin a runner") : 0;
}

static int create(struct via_nic *nic, struct via_runner_options options, struct via_runner **result)
{
    if (nic->handlers_paused)
        return refuse_closing();

    struct via_runner *runner = object_create(nic, OBJECT_RUNNER, sizeof *runner, dispose_runner);
    if (!runner)
        return -ENOMEM;
    TAILQ_INIT(&runner->queue);
    TAILQ_INIT(&runner->invocations);
    waitable_init(&runner->work);
    runner->limit_ns = options.limit_ms < 0
                           ? LINK_NEVER
                           : (uint64_t)(options.limit_ms ? options.limit_ms : DEFAULT_LIMIT_MS) * NS_PER_MS;

    int error = start(runner, &options);
    if (error)
        object_free(&runner->object);
    else
        *result = runner;
    return error;
}

int via_runner_create(struct via_nic *nic, const struct via_runner_options *options, struct via_runner **runner)
{
    int error = options ? CHECK_RESERVED(options) : 0;

    if (!error)
        error = nic_enter(nic);
    return OUTERMOST(error ? error
                           : nic_leave(nic, create(nic, options ? *options : (struct via_runner_options){0}, runner)));
}

static int destroy(struct via_runner *runner)
{
    int error = runner == current || !runner->object.users ? runner_await_run(runner) : 0;

    if (error)
        return error;
    if (runner->object.users)
        return via_fail(-EBUSY, "the runner still has handlers, or a call is waiting for it");
    object_free(&runner->object);
    return 0;
}

int via_runner_destroy(struct via_runner *runner)
{
    struct via_nic *nic = runner->object.nic;
    int error = nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, destroy(runner)));
}

/* ---- Calls ---- */

static int send_invocation(struct via_runner *runner, struct invocation *invocation, int timeout_ms)
{
    struct via_nic *nic = runner->object.nic;
    uint64_t deadline_ns = wait_deadline_ns(timeout_ms);
    int error = runner->is_stopping ? refuse_closing() : depend((struct dependence){runner, invocation, 0});

    if (error)
        return error;
    waitable_init(&invocation->done);
    TAILQ_INSERT_TAIL(&runner->invocations, invocation, entry);
    waitable_set(nic->engine, &runner->work, true);
    runner->object.users++;
    nic_unlock_others(nic);
    while ((error = waitable_wait(&runner->object, &invocation->done, deadline_ns)) == -EINTR)
        continue;
    nic_lock_others(nic);
    stop_depending(nic);
    runner->object.users--;
    waitable_fini(&invocation->done);
    if (error && runner->invocation == invocation) {
        runner->invocation = NULL;
        return via_fail(-EINPROGRESS, "the wait timed out while the function was running");
    }
    if (error)
        TAILQ_REMOVE(&runner->invocations, invocation, entry);
    return error;
}

int via_runner_call(struct via_runner *runner, uint64_t (*function)(void *argument), void *argument, int timeout_ms,
                    uint64_t *result)
{
    struct via_nic *nic = runner->object.nic;
    struct invocation invocation = {.function = function, .argument = argument};

    if (!function)
        return OUTERMOST(via_fail(-EINVAL, "a call needs a function"));

    int error = nic_enter(nic);
    if (!error)
        error = nic_leave(nic, runner == current ? 0 : send_invocation(runner, &invocation, timeout_ms));
    if (error)
        return OUTERMOST(error);
    if (runner == current)
        invocation.result = function(argument);
    if (result)
        *result = invocation.result;
    return 0;
}
