#include "native.h"

#include <stdlib.h>

#include "multicast.h"
#include "pass.h"
#include "rc_completer.h"
#include "schedule.h"
#include "shared_qp.h"
#include "srd.h"
#include "ud.h"

void native_init(struct native *native, struct engine *engine, const struct link_host *host,
                 const struct native_cm_ops *cm)
{
    *native = (struct native){.nic = engine->nic, .engine = engine, .host = *host, .cm = cm};
    engine->native = native;
    TAILQ_INIT(&native->backlog);
    TAILQ_INIT(&native->backing_off);
    TAILQ_INIT(&native->flows_backing_off);
    TAILQ_INIT(&native->queued_datagrams);
    TAILQ_INIT(&native->unsent);
    TAILQ_INIT(&native->overflowing);
    peers_init(native);
}

void native_add_link(struct native *native, struct link *link)
{
    ASSERT(native->link_count <= ENGINES_MAX);
    native->links[native->link_count++] = link;
    link->host = &native->host;
}

void native_fini(struct native *native)
{
    groups_fini(native);
    peers_fini(native);
    ASSERT(TAILQ_EMPTY(&native->backing_off) && TAILQ_EMPTY(&native->queued_datagrams) && !native->overflow_bytes);
    free(native->known_peers);
}

bool native_send_backlog(struct native *native)
{
    bool worked = false;

    for (struct native_qp *qp = TAILQ_FIRST(&native->queued_datagrams), *next; qp; qp = next) {
        next = TAILQ_NEXT(qp, turn_entry);
        worked |= datagrams_send(qp);
    }
    for (struct peer *peer = TAILQ_FIRST(&native->backlog), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, backlog_entry);
        worked |= peer_transmit(peer);
    }
    return worked;
}

void native_loop_back(struct native *native, struct link *link)
{
    enum { EXCHANGES_MAX = 3 }; /* one executes, the next completes, and the last finds nothing */
    struct engine *engine = native->engine;
    int exchanges = 0;

    while (exchanges < EXCHANGES_MAX && native_exchange(native))
        exchanges++;
    link->polls_next = false;
    if (exchanges == EXCHANGES_MAX && engine->poll_mode < LINK_PROGRAM_POLLS)
        engine->ops->wake(engine);
}

uint64_t native_run_timers(struct native *native, uint64_t now_ns, bool retrying)
{
    uint64_t due_ns = LINK_NEVER;

    if (retrying) {
        rc_retry_due(native, now_ns);
        srd_retry_due(native, now_ns);
        remote_members_run_timers(native, now_ns);
        shared_qps_notify(native);
    }
    batch_run_timer(&native->batch, now_ns);
    for (unsigned i = 0; i < native->link_count; i++)
        due_ns = least(due_ns, native->links[i]->ops->run_timers(native->links[i], now_ns));
    /* Unreliable messages that wait are retried by a pass, and only then ask for their next time. */
    return unsent_retire_all(native) || retrying ? now_ns : due_ns;
}

bool native_has_sent_all(struct native *native)
{
    struct peer *peer;

    TAILQ_FOREACH(peer, &native->backlog, backlog_entry)
        if (!peer_is_stalled(peer))
            return false;
    return TAILQ_EMPTY(&native->queued_datagrams);
}
