/* Completion queues, and the notifiers that they wake. */
#pragma once

#include "base/invariant.h"
#include "object.h"
#include "waitable.h"

struct cq_entry {
    struct via_completion completion;
    /* As on hardware, polling a completion is what frees places in the work queue that it came from. */
    uint32_t *free_slots;
    uint32_t slots;
    bool was_oldest, was_newest; /* it was at that end of the queue when the queue last notified */
};

struct via_notifier {
    struct object object; /* its users are completion queues */
    struct waitable waitable;
    TAILQ_HEAD(, via_cq) notifying;
    struct via_cq *any_cq; /* only while an engine is split: one of its users */
    bool waits_in_call;    /* the program last waited in via_notifier_wait(), not on the descriptor */
};

/* Reasons for a new completion to call cq_signal(). One test of the word keeps them all off the fast path. */
enum cq_interest {
    CQ_SLEEPER = 1 << 0,
    CQ_ARMED_ANY = 1 << 1,
    CQ_ARMED_SOLICITED = 1 << 2,
    CQ_TIMESTAMPS = 1 << 3,
    CQ_HANDLED = 1 << 4,
};

/* For `viaduct stat`: which completion was the oldest at its last snapshot, and since when. */
struct cq_mark {
    uint32_t head, since_ms;
    bool is_set, was_stranded, is_judged;
};

struct via_cq {
    struct object object; /* its users are queue pairs, and its handler */
    struct cq_entry *entries;
    uint32_t head, tail, mask;
    uint32_t depth;       /* 0 once overrun */
    uint32_t plain_depth; /* the same, but 0 if the NIC is tapped, so that one test guards the fast path */
    uint32_t delayed;     /* entries beyond `tail`, which a tap holds back */
    unsigned interest;
    struct waitable waitable;
    struct via_notifier *notifier;
    TAILQ_ENTRY(via_cq) notifying_entry;
    uint32_t notifications;
    uint32_t no_free_slots; /* for the entries whose queue pair is gone */
    void *context;
    void *poller;         /* the thread that last polled it without the lock's bias, or NULL */
    struct via_cq *group; /* only while an engine is split; see src/engine/ownership.c */
    uint8_t group_flags;
    struct via_handler *handler;
    LIST_ENTRY(via_cq) handler_entry;
    uint32_t number;
    struct cq_mark mark;
};

__attribute__((cold)) void cq_push_slowly(struct via_cq *cq, struct cq_entry entry);
void cq_signal(struct via_cq *cq, bool solicited);
/* For a queue that was just armed: notifies for the completions that are in it already, unless it has notified for them
 * all and none has been polled since. */
void cq_report_waiting(struct via_cq *cq);
/* Makes the notification that the call above has put off, if any, unless its completions were polled meanwhile. */
void cq_report_postponed(struct engine *engine);
/* Drops the completions of `qp`, except for successes that it `is_leaving_completions`; and those that would free a
 * place in `free_slots`. Either may be NULL. */
void cq_purge(struct via_cq *cq, const struct via_qp *qp, const uint32_t *free_slots);

/* ---- cq_delay.c ---- */

void cq_push_tapped(struct via_cq *cq, const struct cq_entry *entry);
void cq_show_delayed(struct via_cq *cq);
void cqs_show_due(struct engine *engine, uint64_t now_ns);

/* ---- notifier.c ---- */

void notifier_add(struct via_cq *cq);
void notifier_forget(struct via_cq *cq);
/* The queue that gave the oldest notification, of which there must be one. */
struct via_cq *notifier_take(struct via_notifier *notifier);

/* ---- The fast path ---- */

static inline bool cq_is_overrun(const struct via_cq *cq)
{
    return !cq->depth;
}

static inline bool is_solicited(const struct via_completion *completion)
{
    return completion->status || completion->flags & VIA_SOLICITED;
}

ALWAYS_INLINE void cq_push(struct via_cq *cq, struct cq_entry entry)
{
    if (UNLIKELY(cq->tail - cq->head >= cq->plain_depth)) {
        cq_push_slowly(cq, entry);
        return;
    }
    DEBUG_ASSERT(lock_is_held(&engine_of(&cq->object)->lock));
    cq->entries[cq->tail++ & cq->mask] = entry;
    if (UNLIKELY(cq->interest))
        cq_signal(cq, is_solicited(&entry.completion));
}

/* The rest of cq_take(), for a queue that is tapped or overrun. */
__attribute__((cold)) int cq_end_take(struct via_cq *cq, int taken);

static inline int cq_take(struct via_cq *cq, struct via_completion *completions, int count)
{
    const struct cq_entry *entries = cq->entries;
    uint32_t head = cq->head, tail = cq->tail, mask = cq->mask;
    int taken = 0;

    for (; taken < count && head != tail; taken++) {
        const struct cq_entry *entry = &entries[head++ & mask];
        /* Member by member, as copy_pieces() does. */
        const volatile struct via_completion *from = &entry->completion;

        completions[taken] = (struct via_completion){from->id,
                                                     from->qp,
                                                     from->qp_number,
                                                     from->status,
                                                     from->op,
                                                     from->flags,
                                                     from->length,
                                                     from->immediate,
                                                     from->source_number,
                                                     from->source_lid,
                                                     from->service_level,
                                                     from->time_ns};
        *entry->free_slots += entry->slots;
    }
    cq->head = head;
    return UNLIKELY(!cq->plain_depth) ? cq_end_take(cq, taken) : taken;
}
