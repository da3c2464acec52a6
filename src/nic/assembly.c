#include "assembly.h"

#include <stdlib.h>

#include "cm/connection.h"
#include "device/direct_table.h"
#include "device/region.h"
#include "engine/split.h"
#include "handler/handler.h"
#include "tools/fault/inject.h"
#include "tools/status/write.h"

static uint64_t run_timers(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns)
{
    due_ns = cm_run_timers(nic, now_ns, due_ns);
    due_ns = runners_run_timers(nic, now_ns, due_ns);
    due_ns = engines_run_timers(nic, now_ns, due_ns);
    due_ns = inject_run_timers(nic, now_ns, due_ns);
    return status_run_timers(nic, now_ns, due_ns);
}

static const struct nic_ops ops = {
    .abort_dial = dial_abort,
    .disconnect = connection_end,
    .discard_dial = dial_discard,
    .note_no_receive = connection_note_no_receive,
    .note_completion = handler_note_completion,
    .note_write = sync_changed,
    .take_rules = inject_receive,
    .merge_engines = engines_merge,
    .run_timers = run_timers,
    .resume = status_wake,
};

struct via_nic *nic_create(const struct link_host *host)
{
    struct via_nic *nic = calloc(1, sizeof *nic);

    if (!nic)
        return NULL;

    struct progress *first =
        nic_init(nic, &ops) || !(nic->cm = cm_create()) ? NULL : progress_create(nic, host, &cm_native_ops);
    if (!first) {
        nic_fini(nic);
        free(nic->cm);
        free(nic);
        return NULL;
    }
    nic->engine = &first->engine;
    nic->host = &first->native.host;
    return nic;
}

int nic_open_near_link(struct via_nic *nic, uint32_t slots)
{
    uint32_t start = nic_random(nic) % slots;
    int error = -EUSERS;

    for (uint32_t i = 0; i < slots && error == -EUSERS; i++)
        error = shm_link_open(nic->host, sizeof(struct direct_table), (uint16_t)(1 + (start + i) % slots), &nic->link);
    if (error == -EUSERS)
        return via_fail(error, "this host already has %u NICs open, which is the limit", slots);
    return error ? fail_to(error, "set up shared memory") : 0;
}

int nic_attach_links(struct via_nic *nic)
{
    struct native *native = nic->engine->native;

    native->link = nic->engine->link = nic->link;
    native->network = nic->network;
    native_add_link(native, nic->link);
    if (nic->network)
        native_add_link(native, nic->network);
    return regions_attach(nic->engine);
}

/* The first link is the last to close, since the others use its memory. */
static void destroy_engines(struct engine *engine, struct link *link)
{
    for (struct engine *other = engine->next, *next; other; other = next) {
        next = other->next;
        other->link->ops->close(other->link);
        progress_destroy(progress_of(other));
    }
    if (link)
        link->ops->close(link);
    lock_release(&engine->lock);
    progress_destroy(progress_of(engine));
}

void nic_destroy(struct via_nic *nic)
{
    lock_acquire_briefly(&nic->engine->lock);
    engines_merge(nic);
    nic_clear(nic);
    for (struct engine *engine = nic->engine; engine; engine = engine->next)
        regions_detach(engine);
    status_close(nic);
    native_fini(nic->engine->native);
    if (nic->network)
        nic->network->ops->close(nic->network);
    TAP(nic, TAP_END); /* only now, since a link may say goodbye as it closes */
    nic->taps = NULL;
    destroy_engines(nic->engine, nic->link);
    nic_fini(nic);
    inject_fini(nic);
    free(nic->cm);
    free(nic);
}
