#include "cq.h"

#include <stdlib.h>

#include "qp.h"

enum { DEFAULT_DEPTH = 1024 };

static bool is_armed_for(const struct via_cq *cq, bool solicited)
{
    return cq->interest & CQ_ARMED_ANY || (cq->interest & CQ_ARMED_SOLICITED && solicited);
}

static void notify(struct via_cq *cq)
{
    cq->interest &= ~(unsigned)(CQ_ARMED_ANY | CQ_ARMED_SOLICITED);
    cq->entries[cq->head & cq->mask].was_oldest = true;
    cq->entries[(cq->tail - 1) & cq->mask].was_newest = true;
    notifier_add(cq);
}

void cq_signal(struct via_cq *cq, bool solicited)
{
    if (cq->interest & CQ_TIMESTAMPS && !cq_is_overrun(cq))
        cq->entries[(cq->tail - 1) & cq->mask].completion.time_ns = nic_now_ns(cq->object.nic);
    if (cq->interest & CQ_HANDLED)
        cq->object.nic->ops->note_completion(cq->handler);
    if (cq->interest & CQ_SLEEPER) {
        cq->interest &= ~(unsigned)CQ_SLEEPER;
        waitable_set(engine_of(&cq->object), &cq->waitable, true);
    }
    if (is_armed_for(cq, solicited))
        notify(cq);
}

static bool is_unpolled_since_notifying(const struct via_cq *cq)
{
    return cq->head != cq->tail && cq->entries[cq->head & cq->mask].was_oldest;
}

/* Notifies for completions that are already in the queue. That needs a new completion or a poll since the last
 * notification, or a program that only arms and waits would spin. */
static void notify_for_waiting(struct via_cq *cq)
{
    bool only_new = is_unpolled_since_notifying(cq);

    for (uint32_t position = cq->tail; position != cq->head; position--) {
        const struct cq_entry *entry = &cq->entries[(position - 1) & cq->mask];

        if (only_new && entry->was_newest)
            return;
        if (is_armed_for(cq, is_solicited(&entry->completion))) {
            notify(cq);
            return;
        }
    }
}

void cq_report_postponed(struct engine *engine)
{
    struct via_cq *cq = engine->postponed_cq;

    engine->postponed_cq = NULL;
    if (cq && cq->interest & (CQ_ARMED_ANY | CQ_ARMED_SOLICITED))
        notify_for_waiting(cq);
}

/* A program that has yet to poll what it was told of is most likely about to drain the queue, and a notification would
 * wake it once more for nothing. So that one is put off until the program waits, or the timers run. */
void cq_report_waiting(struct via_cq *cq)
{
    struct engine *engine = engine_of(&cq->object);

    TAP(engine->nic, TAP_ARM, .cq = cq);
    if (!is_unpolled_since_notifying(cq)) {
        notify_for_waiting(cq);
    } else if (cq->tail - cq->head > 1 && engine->postponed_cq != cq) {
        cq_report_postponed(engine);
        engine->postponed_cq = cq;
        engine_note_activity(engine);
    }
}

/* Its queue pairs are failed only when the timers next run, since one of them is in the middle of completing
 * something. */
static void overrun(struct via_cq *cq)
{
    struct via_nic *nic = cq->object.nic;
    struct engine *engine = engine_of(&cq->object);

    engine->has_overrun_cqs = true;
    engine->ops->wake(engine);
    if (cq_is_overrun(cq))
        return;
    via_explain("a completion queue of %u entries overran, and has lost completions: poll it sooner, or make it deeper",
                cq->depth);
    cq_show_delayed(cq);
    cq->depth = cq->plain_depth = 0;
    event_raise(nic, (struct via_event){.kind = VIA_EVENT_CQ_OVERRUN,
                                        .cq = cq,
                                        .reason = "a completion arrived when its completion queue was full"});
    cq_signal(cq, true);
}

void cq_push_slowly(struct via_cq *cq, struct cq_entry entry)
{
    if (cq->tail + cq->delayed - cq->head < cq->depth) {
        cq_push_tapped(cq, &entry);
        return;
    }
    *entry.free_slots += entry.slots;
    overrun(cq);
}

void cq_purge(struct via_cq *cq, const struct via_qp *qp, const uint32_t *free_slots)
{
    uint32_t kept = cq->head;

    cq_show_delayed(cq);
    for (uint32_t i = cq->head; i != cq->tail; i++) {
        struct cq_entry entry = cq->entries[i & cq->mask];

        if ((qp && entry.completion.qp == qp) || entry.free_slots == free_slots) {
            *entry.free_slots += entry.slots;
            if (!qp || !qp->is_leaving_completions || entry.completion.status != VIA_STATUS_SUCCESS)
                continue;
            entry.completion.qp = NULL;
            entry.free_slots = &cq->no_free_slots;
        }
        cq->entries[kept++ & cq->mask] = entry;
    }
    cq->tail = kept;
}

static int resize(struct via_cq *cq, uint32_t depth)
{
    cq_show_delayed(cq);

    uint32_t count = cq->tail - cq->head;
    if (!depth || depth > CQ_DEPTH_MAX)
        return via_fail(-EINVAL, "a completion queue holds 1 to %d entries, not %u", CQ_DEPTH_MAX, depth);
    if (depth < count)
        return via_fail(-EINVAL, "%u completions are waiting, more than the new depth of %u", count, depth);

    struct cq_entry *entries = reallocarray(NULL, power_of_two_from(depth), sizeof *entries);
    if (!entries)
        return fail_to(-ENOMEM, "allocate a completion queue");
    for (uint32_t i = 0; i < count; i++)
        entries[i] = cq->entries[(cq->head + i) & cq->mask];
    free(cq->entries);
    cq->entries = entries;
    cq->mask = power_of_two_from(depth) - 1;
    cq->head = 0;
    cq->tail = count;
    cq->depth = depth;
    cq->plain_depth = cq->object.nic->taps ? 0 : depth;
    return 0;
}

static void dispose_cq(struct object *object)
{
    struct via_cq *cq = CONTAINER_OF(object, struct via_cq, object);

    events_forget(object->nic, cq);
    if (engine_of(object)->postponed_cq == cq)
        engine_of(object)->postponed_cq = NULL;
    if (cq->notifier) {
        notifier_forget(cq);
        cq->notifier->object.users--;
    }
    waitable_fini(&cq->waitable);
    free(cq->entries);
}

static int create(struct via_nic *nic, struct via_cq_options options, struct via_cq **result)
{
    if (CHECK_RESERVED(&options))
        return -EINVAL;
    if (options.notifier && options.notifier->object.nic != nic)
        return via_fail(-EINVAL, "the notifier belongs to another NIC");

    struct via_cq *cq = object_create(nic, OBJECT_CQ, sizeof *cq, dispose_cq);
    if (!cq)
        return -ENOMEM;
    waitable_init(&cq->waitable);
    cq->number = ++nic->last_cq_number;
    cq->context = options.context;
    cq->interest = options.timestamps ? CQ_TIMESTAMPS : 0;
    cq->notifier = options.notifier;
    if (cq->notifier) {
        cq->object.engine = engine_of(&cq->notifier->object);
        cq->notifier->object.users++;
    }

    int error = resize(cq, options.depth ? options.depth : DEFAULT_DEPTH);
    if (error)
        object_free(&cq->object);
    else
        *result = cq;
    return error;
}

int via_cq_create(struct via_nic *nic, const struct via_cq_options *options, struct via_cq **cq)
{
    int error = nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, create(nic, options ? *options : (struct via_cq_options){0}, cq)));
}

int via_cq_destroy(struct via_cq *cq)
{
    return OUTERMOST(object_destroy(&cq->object, "a queue pair or a handler still uses the completion queue"));
}

static int refuse_overrun(void)
{
    return via_fail(-EOVERFLOW, "the completion queue overran, and has lost completions");
}

int via_cq_resize(struct via_cq *cq, uint32_t depth)
{
    int error = nic_enter(cq->object.nic);

    return OUTERMOST(error ? error
                           : nic_leave(cq->object.nic, cq_is_overrun(cq) ? refuse_overrun() : resize(cq, depth)));
}

void *via_cq_context(const struct via_cq *cq)
{
    return cq->context;
}

int cq_end_take(struct via_cq *cq, int taken)
{
    for (uint32_t position = cq->head - (uint32_t)taken; position != cq->head; position++)
        TAP(cq->object.nic, TAP_POLL, .cq = cq, .entry = &cq->entries[position & cq->mask]);
    return cq_is_overrun(cq) && cq->head == cq->tail && !taken ? refuse_overrun() : taken;
}
