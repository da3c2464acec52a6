/* Completions that a tap holds back. They wait in their queue's ring, beyond its tail, and meanwhile their `time_ns`
 * says when they are due. */
#include "cq.h"
#include "tap.h"

static void show_until(struct via_cq *cq, uint64_t now_ns)
{
    while (cq->delayed && cq->entries[cq->tail & cq->mask].completion.time_ns <= now_ns) {
        struct via_completion *completion = &cq->entries[cq->tail++ & cq->mask].completion;

        completion->time_ns = 0;
        cq->delayed--;
        cq_signal(cq, is_solicited(completion));
    }
}

static void schedule_next(struct engine *engine, const struct via_cq *cq)
{
    if (!cq->delayed)
        return;
    engine->has_delayed_completions = true;
    engine_retry_by(engine, cq->entries[cq->tail & cq->mask].completion.time_ns);
}

void cq_push_tapped(struct via_cq *cq, const struct cq_entry *entry)
{
    struct engine *engine = engine_of(&cq->object);
    struct tap_event event = {TAP_COMPLETION, .cq = cq, .entry = entry};

    taps_run(engine->nic, &event);

    uint32_t position = cq->tail + cq->delayed++;
    for (; event.overtakes--; position--)
        cq->entries[position & cq->mask] = cq->entries[(position - 1) & cq->mask];
    cq->entries[position & cq->mask] = *entry;
    cq->entries[position & cq->mask].completion.time_ns = event.due_ns;
    show_until(cq, 0);
    schedule_next(engine, cq);
}

void cq_show_delayed(struct via_cq *cq)
{
    show_until(cq, LINK_NEVER);
}

void cqs_show_due(struct engine *engine, uint64_t now_ns)
{
    engine->has_delayed_completions = false;
    OBJECTS_FOREACH(object, engine->nic, OBJECT_CQ) {
        struct via_cq *cq = CONTAINER_OF(object, struct via_cq, object);

        show_until(cq, now_ns);
        schedule_next(engine, cq);
    }
}
