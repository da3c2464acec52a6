/* A handler's life: what makes it due, and what follows a run. */
#include "handler.h"

#include "engine/split.h"

/* A handler leaves the queue before it runs, so a wake-up during a run brings another. */
void handler_wake(struct via_handler *handler)
{
    struct via_runner *runner = handler->runner;

    if (handler->is_queued || handler->is_finished)
        return;
    handler->is_queued = true;
    TAILQ_INSERT_TAIL(&runner->queue, handler, queue_entry);
    waitable_set(handler->object.nic->engine, &runner->work, true);
}

/* One that is running will probably take the completion, and its queues are looked at when it returns. */
void handler_note_completion(struct via_handler *handler)
{
    if (handler->runner->handler != handler)
        handler_wake(handler);
}

static void unqueue(struct via_handler *handler)
{
    if (handler->is_queued)
        TAILQ_REMOVE(&handler->runner->queue, handler, queue_entry);
    handler->is_queued = false;
}

static void finish(struct via_handler *handler)
{
    handler->is_finished = true;
    unqueue(handler);
    watch_cancel(&handler->watch);
}

/* A poll tells of an overrun only once the queue is empty, and nothing will ever come after. That is worth one run. */
static bool take_news(struct via_handler *handler)
{
    const struct via_cq *cq;
    uint32_t overruns = 0;

    LIST_FOREACH(cq, &handler->cqs, handler_entry) {
        if (cq->head != cq->tail)
            return true;
        overruns += cq_is_overrun(cq);
    }
    if (overruns <= handler->overruns_told)
        return false;
    handler->overruns_told = overruns;
    return true;
}

void handler_run_next(struct via_runner *runner)
{
    struct via_handler *handler = runner->handler = TAILQ_FIRST(&runner->queue);
    struct via_nic *nic = runner->object.nic;

    unqueue(handler);
    runner_begin(runner);
    enum via_next next = handler->function(handler, handler->argument);
    if (!runner_end(runner) || !runner->handler)
        return;
    runner->handler = NULL;
    if (next == VIA_NEXT_FINISH)
        finish(handler);
    else if (next == VIA_NEXT_AGAIN || take_news(handler))
        handler_wake(handler);
    /* It is spinning on something, so we poll for it, and are as ready as any poller to give up the core. */
    if (next == VIA_NEXT_AGAIN && progress_poll(progress_of(nic->engine)))
        progress_yield(&runner->object);
}

static void detach(struct via_cq *cq)
{
    LIST_REMOVE(cq, handler_entry);
    cq->handler = NULL;
    cq->interest &= ~(unsigned)CQ_HANDLED;
    cq->object.users--;
}

static void dispose_handler(struct object *object)
{
    struct via_handler *handler = CONTAINER_OF(object, struct via_handler, object);

    finish(handler);
    if (handler->runner->handler == handler)
        handler->runner->handler = NULL;
    events_forget(object->nic, handler);
    while (!LIST_EMPTY(&handler->cqs))
        detach(LIST_FIRST(&handler->cqs));
    handler->runner->object.users--;
}

int via_handler_create(struct via_runner *runner, enum via_next (*function)(struct via_handler *self, void *argument),
                       void *argument, struct via_handler **handler)
{
    struct via_nic *nic = runner->object.nic;
    int error = function ? nic_enter(nic) : via_fail(-EINVAL, "a handler needs a function");

    if (error)
        return OUTERMOST(error);

    struct via_handler *made = object_create(nic, OBJECT_HANDLER, sizeof *made, dispose_handler);
    if (!made)
        return OUTERMOST(nic_leave(nic, -ENOMEM));
    made->runner = runner;
    made->function = function;
    made->argument = argument;
    made->watch.handler = made;
    runner->object.users++;
    *handler = made;
    return OUTERMOST(nic_leave(nic, 0));
}

static int destroy(struct via_handler *handler)
{
    struct via_runner *runner = handler->runner;
    bool is_running = runner->handler == handler, is_caller = is_running && runner == runner_current();

    /* It could not know that another thread was at it already. */
    if (handler->is_doomed)
        return is_caller ? 0 : via_fail(-EALREADY, "another thread is destroying the handler");
    finish(handler);
    handler->is_doomed = true;

    int error = is_running && !is_caller ? runner_await_run(runner) : 0;
    if (error)
        handler->is_doomed = false;
    else
        object_free(&handler->object);
    return error;
}

int via_handler_destroy(struct via_handler *handler)
{
    struct via_nic *nic = handler->object.nic;
    int error = nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, destroy(handler)));
}

static int attach(struct via_handler *handler, struct via_cq *cq)
{
    if (cq->object.nic != handler->object.nic)
        return via_fail(-EINVAL, "the completion queue belongs to another NIC");
    if (cq->handler)
        return via_fail(-EBUSY, "the completion queue has a handler already");
    engine_merge(engine_of(&cq->object));
    cq->handler = handler;
    cq->interest |= CQ_HANDLED;
    cq->object.users++;
    LIST_INSERT_HEAD(&handler->cqs, cq, handler_entry);
    if (cq->head != cq->tail || cq_is_overrun(cq))
        handler_note_completion(handler);
    return 0;
}

int via_handler_attach(struct via_handler *handler, struct via_cq *cq)
{
    int error = nic_enter(handler->object.nic);

    return OUTERMOST(error ? error : nic_leave(handler->object.nic, attach(handler, cq)));
}

int via_handler_detach(struct via_handler *handler, struct via_cq *cq)
{
    struct via_nic *nic = handler->object.nic;
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);
    if (cq->object.nic != nic || cq->handler != handler)
        return OUTERMOST(nic_leave(nic, via_fail(-EINVAL, "the completion queue is not attached to this handler")));
    detach(cq);
    handler->overruns_told = 0; /* it may have counted this one */
    return OUTERMOST(nic_leave(nic, 0));
}

int via_handler_await(struct via_handler *handler, struct via_sync *sync, uint64_t threshold, uint64_t mask)
{
    struct via_nic *nic = handler->object.nic;

    if (sync && sync_nic(sync) != nic)
        return OUTERMOST(via_fail(-EINVAL, "the sync event belongs to another NIC"));
    if (sync && check_threshold(threshold, mask))
        return OUTERMOST(-EINVAL);

    int error = nic_lock(nic);
    if (error)
        return OUTERMOST(error);
    watch_cancel(&handler->watch);
    if (sync && !handler->is_finished)
        watch_start(&handler->watch, sync, threshold, mask);
    lock_release(&nic->engine->lock);
    return 0;
}

int via_handler_wake(struct via_handler *handler)
{
    struct via_nic *nic = handler->object.nic;
    int error = nic_lock(nic);

    if (error)
        return OUTERMOST(error);
    handler_wake(handler);
    lock_release(&nic->engine->lock);
    return 0;
}
