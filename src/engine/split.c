#include "split.h"

#include <sched.h>

#include "device/region.h"
#include "ownership.h"
#include "thread.h"
#include "transport/native/migration.h"

enum {
    /* So many polls without the bias, by more than one thread and within this time, are contention. */
    CONTENDED_POLLS = 128,
    CONTENDED_NS = 50000000,
    FIRST_BACKOFF_NS = 500000, /* about as long as a new channel takes to come up */
    LONGEST_BACKOFF_NS = NS_PER_S,
    /* All engines wait while outstanding requests finish: for DRAIN_NS at most, or STALLED_NS if nothing moves. */
    DRAIN_NS = 20000000,
    STALLED_NS = 1000000,
    IDLE_NS = 200000000, /* an engine without work for this long is merged */
};

static const enum object_kind queue_kinds[] = {OBJECT_QP, OBJECT_SRQ, OBJECT_CQ, OBJECT_NOTIFIER};

bool split_note_poll(struct progress *progress, struct via_cq *cq)
{
    struct contention *contention = &progress->contention;
    void *self = cq->poller = __builtin_thread_pointer();

    contention->has_other_pollers |= contention->poller && contention->poller != self;
    contention->poller = self;
    if (++contention->polls % CONTENDED_POLLS || !contention->has_other_pollers || progress->engine.nic->taps)
        return false;

    uint64_t now_ns = nic_now_ns(progress->engine.nic);
    bool is_due = now_ns - contention->since_ns < CONTENDED_NS && !backoff_is_on(&contention->backoff, now_ns);
    contention->since_ns = now_ns;
    contention->has_other_pollers = false;
    if (is_due) /* unless it turns out to succeed */
        backoff_fail(&contention->backoff, now_ns, greatest(contention->backoff.delay_ns, FIRST_BACKOFF_NS),
                     LONGEST_BACKOFF_NS);
    return is_due;
}

/* ---- Merging ---- */

void engine_merge(struct engine *engine)
{
    struct via_nic *nic = engine->nic;
    struct engine *first = nic->engine;

    if (!progress_of(engine)->user)
        return;
    nic_lock_others(nic);
    engine->ops->flush(engine);
    cq_report_postponed(engine);
    migration_move_link(engine->native, first->native, engine->link);
    for (size_t i = 0; i < sizeof queue_kinds / sizeof *queue_kinds; i++)
        OBJECTS_FOREACH(each, nic, queue_kinds[i])
            if (engine_of(each) == engine)
                each->engine = first;
    ASSERT(LIST_EMPTY(&engine->native->peers) && TAILQ_EMPTY(&engine->native->backing_off));
    first->has_overrun_cqs |= engine->has_overrun_cqs;
    progress_of(engine)->user = NULL;
    progress_of(first)->contention.backoff = (struct backoff){0};
    thread_wake(progress_of(engine));
    thread_wake(progress_of(first));
    nic_unlock_others(nic);
}

void engines_merge(struct via_nic *nic)
{
    for (struct engine *engine = nic->engine->next; engine; engine = engine->next)
        engine_merge(engine);
}

bool engines_are_split(const struct via_nic *nic)
{
    for (const struct engine *engine = nic->engine->next; engine; engine = engine->next)
        if (progress_of(engine)->user)
            return true;
    return false;
}

uint64_t engines_run_timers(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns)
{
    struct progress *first = progress_of(nic->engine);

    if (!engines_are_split(nic))
        return due_ns;
    if (now_ns >= first->swept_ns + IDLE_NS) {
        nic_lock_others(nic);
        for (struct engine *engine = nic->engine->next; engine; engine = engine->next)
            if (greatest(progress_of(engine)->policy.polled_ns, progress_of(engine)->policy.worked_ns) <
                first->swept_ns)
                engine_merge(engine);
        nic_unlock_others(nic);
        first->swept_ns = now_ns;
    }
    return least(due_ns, first->swept_ns + IDLE_NS);
}

int qp_enter_as(struct via_qp *qp, const char *call)
{
    int error = nic_enter_as(qp->object.nic, call);

    if (!error)
        engine_merge(engine_of(&qp->object));
    return error;
}

/* ---- Splitting ---- */

/* It starts as a merged one: the first engine polls its link. */
static struct progress *add_engine(struct via_nic *nic, struct engine *last, unsigned place)
{
    struct native *first = nic->engine->native;
    struct progress *progress = progress_create(nic, &first->host, first->cm);

    if (!progress)
        return NULL;

    struct engine *engine = &progress->engine;
    if (nic->link->ops->open_sibling(nic->link, place, &engine->link) || regions_attach(engine) ||
        thread_start(progress)) {
        regions_detach(engine);
        if (engine->link)
            engine->link->ops->close(engine->link);
        progress_destroy(progress);
        return NULL;
    }
    lock_acquire_briefly(&engine->lock);
    progress->native.link = engine->link;
    last->next = engine;
    native_add_link(first, engine->link);
    engine->link->ops->set_poll_mode(engine->link, nic->engine->poll_mode);
    thread_wake(progress_of(nic->engine));
    return progress;
}

/* Whether all queue pairs on a merged engine's link are the thread's, and so could go with it. */
static bool is_link_free(const struct engine *engine)
{
    const struct engine *first = engine->nic->engine;
    const struct native_qp *qp;
    const struct peer *peer;

    LIST_FOREACH(peer, &first->native->peers, entry)
        LIST_FOREACH(qp, &peer->qps, peer_entry)
            if (peer->link == engine->link && !ownership_includes(first, &qp->base.object))
                return false;
    return true;
}

/* The thread's own, or else one that has no queues; or NULL. */
static struct progress *choose_engine(struct via_nic *nic, void *thread)
{
    struct progress *spare = NULL;
    struct engine *last = nic->engine;
    unsigned count = 1;

    for (; last->next; count++) {
        struct progress *progress = progress_of(last = last->next);

        if (progress->user == thread)
            return progress;
        if (!progress->user && !spare && is_link_free(last))
            spare = progress;
    }
    return spare || count == ENGINES_MAX ? spare : add_engine(nic, last, count);
}

#define MOVING_QPS_FOREACH(each, nic)                                                                                  \
    OBJECTS_FOREACH(each, nic, OBJECT_QP)                                                                              \
        if (ownership_includes((nic)->engine, each))

static struct native_qp *qp_of(const struct object *object)
{
    return native_qp_of(CONTAINER_OF(object, struct via_qp, object));
}

/* Two ends that will be in one engine need only its channel to itself. */
static uint16_t far_slot(const struct native_qp *qp, const struct engine *to)
{
    const struct via_qp *partner = qp_local_partner(&qp->base);
    bool meets =
        partner && (engine_of(&partner->object) == to || ownership_includes(to->nic->engine, &partner->object));

    return meets ? to->link->slot : 0;
}

static bool are_prepared(struct via_nic *nic, struct engine *to)
{
    bool are_all = true;

    MOVING_QPS_FOREACH(each, nic)
        are_all &= migration_prepare(qp_of(each), to->native, far_slot(qp_of(each), to));
    return are_all;
}

static bool are_ready(struct via_nic *nic, const struct engine *to)
{
    MOVING_QPS_FOREACH(each, nic)
        if (!migration_is_ready(qp_of(each), to->native))
            return false;
    return true;
}

static bool pass_all(struct engine *first)
{
    bool worked = native_pass(first->native);

    for (struct engine *engine = first->next; engine; engine = engine->next)
        worked |= native_pass(engine->native);
    return worked;
}

/* Lets the requests that are outstanding finish. Their other end may be in any engine. */
static bool drain(struct via_nic *nic, const struct engine *to)
{
    uint64_t start_ns = nic_now_ns(nic), now_ns = start_ns, worked_ns = start_ns;

    MOVING_QPS_FOREACH(each, nic)
        migration_fence(qp_of(each), true);
    for (; !are_ready(nic, to) && now_ns - start_ns < DRAIN_NS && now_ns - worked_ns < STALLED_NS;
         now_ns = nic_now_ns(nic)) {
        if (pass_all(nic->engine))
            worked_ns = now_ns;
        if (worked_ns != now_ns) {
            native_run_timers(nic->engine->native, now_ns, false);
            sched_yield();
        }
    }
    MOVING_QPS_FOREACH(each, nic)
        migration_fence(qp_of(each), false);
    return are_ready(nic, to);
}

static void move(struct via_nic *nic, struct progress *to, void *thread)
{
    struct engine *first = nic->engine, *engine = &to->engine;

    cq_report_postponed(first);
    if (first->native->delayed_ack)
        response_settle(first->native->delayed_ack);
    if (!to->user)
        migration_move_link(first->native, &to->native, engine->link);
    MOVING_QPS_FOREACH(each, nic)
        migration_move(qp_of(each), &to->native, far_slot(qp_of(each), engine));
    for (size_t i = 0; i < sizeof queue_kinds / sizeof *queue_kinds; i++)
        OBJECTS_FOREACH(each, nic, queue_kinds[i])
            if (ownership_includes(first, each))
                each->engine = engine;
    engine->has_overrun_cqs |= first->has_overrun_cqs;
    if (!engines_are_split(nic))
        progress_of(first)->swept_ns = nic_now_ns(nic);
    to->user = thread;
    to->contention = (struct contention){0};
    progress_of(first)->contention.backoff = (struct backoff){0};
    thread_wake(to);
    thread_wake(progress_of(first));
}

/* A window's mkey and a sync event change on the data path, which with several engines would need all their locks. */
static bool may_split(const struct via_nic *nic)
{
    return !nic->taps && !nic->nappers && nic->link->ops->open_sibling && !nic->object_counts[OBJECT_WINDOW] &&
           !nic->object_counts[OBJECT_SYNC];
}

void split_off_thread(struct via_cq *cq)
{
    struct via_nic *nic = cq->object.nic;
    void *thread = __builtin_thread_pointer();

    if (nic_enter(nic))
        return;

    struct engine *from = engine_of(&cq->object);
    if (may_split(nic) && ownership_find(from, thread) == OWNS_SOME) {
        struct progress *to = from == nic->engine ? choose_engine(nic, thread) : NULL;

        /* Its queues have found other users, and are sorted anew from the first engine. */
        engine_merge(from);
        /* A channel that is not up yet will be by the next try; and one may have closed during the drain. */
        if (to && are_prepared(nic, &to->engine) && drain(nic, &to->engine) && are_prepared(nic, &to->engine))
            move(nic, to, thread);
    }
    nic_leave(nic, 0);
}
