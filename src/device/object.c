#include "object.h"

#include <stdlib.h>

#include "base/invariant.h"
#include "tap.h"

void *object_create(struct via_nic *nic, enum object_kind kind, size_t size, void (*dispose)(struct object *))
{
    static const char *const plurals[OBJECT_KINDS] = {
        [OBJECT_QP] = "queue pairs",       [OBJECT_CALL] = "calls",
        [OBJECT_LISTENER] = "listeners",   [OBJECT_SRQ] = "shared receive queues",
        [OBJECT_CQ] = "completion queues", [OBJECT_NOTIFIER] = "notifiers",
        [OBJECT_REGION] = "regions",       [OBJECT_BLOCK] = "allocations",
        [OBJECT_INBOX] = "inboxes",        [OBJECT_DOMAIN] = "domains",
        [OBJECT_WINDOW] = "windows",       [OBJECT_HANDLER] = "handlers",
        [OBJECT_RUNNER] = "runners",       [OBJECT_SYNC] = "sync events",
    };
    uint32_t limit = kind == OBJECT_QP ? nic->info.limits.qps : OBJECTS_MAX;

    if (nic->object_counts[kind] == limit) {
        via_fail(-ENOMEM, "the NIC already has %u %s, which is its limit", limit, plurals[kind]);
        return NULL;
    }

    struct object *object = calloc(1, size);
    if (!object) {
        via_fail(-ENOMEM, "there is no memory for more %s", plurals[kind]);
        return NULL;
    }
    *object = (struct object){.nic = nic, .engine = nic->engine, .dispose = dispose, .kind = kind};
    LIST_INSERT_HEAD(&nic->objects[kind], object, entry);
    nic->object_counts[kind]++;
    TAP(nic, TAP_CREATE, .object = object);
    return object;
}

void object_free(struct object *object)
{
    ASSERT(object->nic->object_counts[object->kind]);
    TAP(object->nic, TAP_DESTROY, .object = object);
    LIST_REMOVE(object, entry);
    if (object->dispose)
        object->dispose(object);
    object->nic->object_counts[object->kind]--;
    free(object);
}

int object_destroy(struct object *object, const char *busy_reason)
{
    struct via_nic *nic = object->nic;
    int error = nic_enter(nic);

    if (error)
        return error;
    if (object->users) {
        error = via_fail(-EBUSY, "%s", busy_reason);
        TAP(nic, TAP_BUSY, .object = object);
    } else {
        object_free(object);
    }
    return nic_leave(nic, error);
}

struct engine *object_lock_slowly(const struct object *object)
{
    for (;;) {
        struct engine *engine = object->engine;
        bool is_handover = !lock_was_ours(&engine->lock);

        if (is_handover)
            turns_await(&engine->turns);
        lock_acquire_slowly(&engine->lock);
        if (is_handover)
            turns_note_handover(&engine->turns);
        if (engine == engine_of(object))
            return engine;
        lock_release(&engine->lock);
    }
}

struct engine *object_enter_slowly(const struct object *object)
{
    struct engine *engine = object_lock_slowly(object);

    return UNLIKELY(object->nic->is_defunct || engine->is_idle) && nic_admit(engine) ? NULL : engine;
}
