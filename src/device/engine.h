/* An engine, as the device and the transports see it. src/engine has the rest, and drives it.
 *
 * An engine is a lock, with the queues and channels that it guards, and a thread. Every completion queue and queue pair
 * belongs to one engine, and the data path takes only that lock. What all engines read, such as the tables of mkeys and
 * of queue pairs, changes only under the locks of all. */
#pragma once

#include "base/lock.h"
#include "dma.h"
#include "turns.h"

struct engine;

/* How the layers below reach whoever drives an engine. All but wake() need its lock. */
struct engine_ops {
    /* Sets the alarm, so that a pass comes within a millisecond even if the program never calls again. */
    void (*arm)(struct engine *engine);
    /* Has its thread take the lock now. */
    void (*wake)(struct engine *engine);
    bool (*is_own_thread)(const struct engine *engine);
    /* Sends the requests that wait for their batch to fill. */
    void (*flush)(struct engine *engine);
};

struct engine {
    struct lock lock;
    struct via_nic *nic;
    struct native *native;
    const struct engine_ops *ops;
    enum link_poll_mode poll_mode;
    bool is_armed;  /* its thread is at work, or its alarm rings soon */
    bool is_idle;   /* the next call must tell the NIC's `resume`; only while the lock has no bias */
    bool has_woken; /* it has woken a thread of the program, since this was last cleared */
    bool has_overrun_cqs, has_delayed_completions;
    struct via_cq *postponed_cq; /* see cq_report_waiting() */
    struct turns turns;
    uint64_t next_retry_ns;
    struct waitable *spinning_on; /* what the thread that is making this pass waits for, or NULL */
    struct dma dma;
    struct link *link; /* its own, within this host. The first engine polls it while this one has no queues. */
    struct engine *_Atomic next; /* of the same NIC; locks are taken in this order */
};

/* Call after starting anything that must go on even if the program never calls again. */
static inline void engine_note_activity(struct engine *engine)
{
    if (UNLIKELY(!engine->is_armed))
        engine->ops->arm(engine);
}

/* Makes sure of a pass at about that time. */
static inline void engine_retry_by(struct engine *engine, uint64_t time_ns)
{
    engine->next_retry_ns = least(engine->next_retry_ns, time_ns);
    engine_note_activity(engine);
}
