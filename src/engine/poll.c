/* The calls by which a program takes completions, and so drives its queue's engine. */
#include "split.h"
#include "waiting.h"

/* Releases the lock. */
ALWAYS_INLINE int poll_entered(struct progress *progress, struct via_cq *cq, struct via_completion *completions,
                               int count)
{
    /* It makes a pass only when the queue is empty, since the program has then had the chance to replace every receive
     * that was used. */
    if (cq->head != cq->tail) {
        batch_end(&progress->native, &progress->native.batch);
        progress_note_busy(progress);
    } else if (!progress_skips_pass(progress) && progress_poll(progress)) {
        progress_yield(&cq->object);
    }

    struct engine *engine = engine_of(&cq->object);
    int taken = cq->head == cq->tail && cq->plain_depth ? 0 : cq_take(cq, completions, count);
    turns_note_work(&engine->turns, taken);
    lock_release(&engine->lock);
    return taken;
}

static __attribute__((noinline)) int poll_unbiased(struct via_cq *cq, struct via_completion *completions, int count)
{
    struct engine *engine = object_enter_slowly(&cq->object);

    if (!engine)
        return -ENODEV;

    bool should_split = split_note_poll(progress_of(engine), cq);
    int taken = poll_entered(progress_of(engine), cq, completions, count);
    if (should_split)
        split_off_thread(cq);
    return taken;
}

int via_cq_poll(struct via_cq *cq, struct via_completion *completions, int count)
{
    struct engine *engine = engine_of(&cq->object);

    if (UNLIKELY(!lock_acquire_if_biased(&engine->lock)))
        return OUTERMOST(poll_unbiased(cq, completions, count));
    return OUTERMOST(poll_entered(progress_of(engine), cq, completions, count));
}

int via_cq_wait(struct via_cq *cq, struct via_completion *completions, int count, int timeout_ms)
{
    if (count <= 0)
        return OUTERMOST(via_fail(-EINVAL, "cannot wait for %d completions", count));

    struct engine *engine = object_enter(&cq->object);
    if (!engine)
        return OUTERMOST(-ENODEV);
    if (!engine->lock.holder && split_note_poll(progress_of(engine), cq)) {
        lock_release(&engine->lock);
        split_off_thread(cq);
        engine = object_lock(&cq->object);
    }
    batch_end(engine->native, &engine->native->batch);

    int result = cq_take(cq, completions, count);
    for (uint64_t deadline_ns = result ? 0 : wait_deadline_ns(timeout_ms); !result;) {
        cq->interest |= CQ_SLEEPER;
        waitable_set(engine_of(&cq->object), &cq->waitable, false);
        result = waitable_wait(&cq->object, &cq->waitable, deadline_ns);
        if (!result)
            result = cq_take(cq, completions, count);
    }
    lock_release(&engine_of(&cq->object)->lock);
    return OUTERMOST(result);
}

int via_cq_arm(struct via_cq *cq, enum via_arm which)
{
    if (!cq->notifier)
        return OUTERMOST(via_fail(-EINVAL, "the completion queue has no notifier"));

    struct engine *engine = object_enter(&cq->object);
    if (!engine)
        return OUTERMOST(-ENODEV);

    const struct policy *policy = &progress_of(engine)->policy;
    cq->interest |= which & VIA_ARM_SOLICITED ? CQ_ARMED_SOLICITED : CQ_ARMED_ANY;
    if (which & VIA_ARM_WAITING)
        cq_report_waiting(cq);
    /* The program may now sleep on the descriptor without telling us, unless it does so in an event loop that we
     * wrap. */
    if (!cq->notifier->waits_in_call && (!policy->loops || policy->loop_is_asleep))
        progress_hand_over(progress_of(engine));
    lock_release(&engine->lock);
    return 0;
}

int via_notifier_wait(struct via_notifier *notifier, int timeout_ms, struct via_cq **cq)
{
    if (!object_enter(&notifier->object))
        return OUTERMOST(-ENODEV);
    cq_report_postponed(engine_of(&notifier->object));
    if (!notifier->waitable.ready)
        notifier->waits_in_call = timeout_ms != 0;
    else if (!timeout_ms)
        notifier->waits_in_call = false;

    int error = waitable_wait(&notifier->object, &notifier->waitable, wait_deadline_ns(timeout_ms));
    if (!error)
        *cq = notifier_take(notifier);
    lock_release(&engine_of(&notifier->object)->lock);
    return OUTERMOST(error);
}

int via_cq_take(struct via_cq *cq, struct via_completion *completions, int count)
{
    struct engine *engine = object_enter(&cq->object);

    if (UNLIKELY(!engine))
        return OUTERMOST(-ENODEV);

    int taken = cq_take(cq, completions, count);
    turns_note_work(&engine->turns, taken);
    lock_release(&engine->lock);
    return OUTERMOST(taken);
}
