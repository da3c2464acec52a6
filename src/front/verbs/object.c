/* The lifetime of a context's objects. */
#include <stdlib.h>

#include "base/patience.h"
#include "front.h"

enum { KEPT_HANDLES = 1024 };

/* Where the kernel's number for an object would be; 0 for the kinds that have none. */
static const size_t number_offsets[OBJECT_KINDS] = {
    [OBJECT_MW] = offsetof(struct ibv_mw, handle),     [OBJECT_QP] = offsetof(struct ibv_qp, handle),
    [OBJECT_SRQ] = offsetof(struct ibv_srq, handle),   [OBJECT_AH] = offsetof(struct ibv_ah, handle),
    [OBJECT_MR] = offsetof(struct ibv_mr, handle),     [OBJECT_DM] = offsetof(struct ibv_dm, handle),
    [OBJECT_CQ] = offsetof(struct ibv_cq, handle),     [OBJECT_PD] = offsetof(struct ibv_pd, handle),
    [OBJECT_PARENT] = offsetof(struct ibv_pd, handle),
};

static const struct {
    const char *noun, *creator, *destroyer;
} names[OBJECT_KINDS] = {
    [OBJECT_MW] = {"memory window", "ibv_alloc_mw", "ibv_dealloc_mw"},
    [OBJECT_QP] = {"queue pair", "ibv_create_qp", "ibv_destroy_qp"},
    [OBJECT_SRQ] = {"shared receive queue", "ibv_create_srq", "ibv_destroy_srq"},
    [OBJECT_AH] = {"address handle", "ibv_create_ah", "ibv_destroy_ah"},
    [OBJECT_MR] = {"memory region", "ibv_reg_mr", "ibv_dereg_mr"},
    [OBJECT_DM] = {"device memory", "ibv_alloc_dm", "ibv_free_dm"},
    [OBJECT_CQ] = {"completion queue", "ibv_create_cq", "ibv_destroy_cq"},
    [OBJECT_CHANNEL] = {"completion channel", "ibv_create_comp_channel", "ibv_destroy_comp_channel"},
    [OBJECT_PARENT] = {"parent domain", "ibv_alloc_parent_domain", "ibv_dealloc_pd"},
    [OBJECT_TD] = {"thread domain", "ibv_alloc_td", "ibv_dealloc_td"},
    [OBJECT_PD] = {"protection domain", "ibv_alloc_pd", "ibv_dealloc_pd"},
    [OBJECT_XRCD] = {"XRC domain", "ibv_open_xrcd", "ibv_close_xrcd"},
};

static uint32_t *number_in_handle(struct object *object)
{
    size_t offset = number_offsets[object->kind];
    return offset ? (uint32_t *)((char *)(object + 1) + offset) : &object->number;
}

void *object_new(struct ibv_context *context, enum object_kind kind, size_t handle_size)
{
    bool is_absent_on_efa = kind == OBJECT_MW || kind == OBJECT_DM || kind == OBJECT_XRCD;
    if (is_absent_on_efa && efa_lacks(names[kind].noun))
        return verbs_null_in(names[kind].creator, -EOPNOTSUPP);
    if (verbs_error_in(names[kind].creator, fault_check_device(context, names[kind].creator)))
        return NULL;
    struct object *object = calloc(1, sizeof *object + handle_size);
    if (!object)
        return verbs_null_in(names[kind].creator, refuse_memory());
    object->context = context_of(context);
    object->kind = kind;
    return object + 1;
}

static const char *report_destroyed(enum object_kind kind)
{
    via_check_report(VIA_CHECK_ERROR, "use-after-destroy", "a %s is used after %s", names[kind].noun,
                     names[kind].destroyer);
    return "damaged, destroyed or something else";
}

bool object_is(const void *handle, enum object_kind kind, const struct ibv_context *context)
{
    struct object *object = handle ? object_of(handle) : NULL;
    const char *problem = NULL;
    if (!object)
        problem = "NULL";
    else if (object->is_destroyed)
        problem = report_destroyed(kind);
    else if ((object->kind != kind && !(object->kind == OBJECT_PARENT && kind == OBJECT_PD)) ||
             *number_in_handle(object) != object->number)
        problem = "damaged, destroyed or something else";
    else if (object->context->is_closed)
        problem = "gone with its device context";
    else if (context && context != &object->context->verbs.context)
        problem = "of another device context";
    if (problem)
        via_fail(-EINVAL, "the %s is %s", names[kind].noun, problem);
    return !problem;
}

void object_use(void *handle, void *used)
{
    if (!used)
        return;
    void **place = object_of(handle)->uses;
    while (*place)
        place++;
    *place = used;
    object_of(used)->users++;
}

void object_drop_uses(void *handle)
{
    void **uses = object_of(handle)->uses;
    for (int i = 0; i < OBJECT_USES_MAX && uses[i]; i++) {
        object_of(uses[i])->users--;
        uses[i] = NULL;
    }
}

static int release(struct object *object)
{
    void *handle = object + 1;
    switch (object->kind) {
    case OBJECT_MW:
        return via_window_destroy(object->native.window);
    case OBJECT_QP:
        return qp_release(handle);
    case OBJECT_SRQ:
        return via_srq_destroy(object->native.srq);
    case OBJECT_AH:
        return ah_release(handle);
    case OBJECT_MR:
        return via_region_deregister(object->native.region);
    case OBJECT_DM:
        return dm_release(handle);
    case OBJECT_CQ:
        return cq_release(handle);
    case OBJECT_CHANNEL:
        return channel_release(handle);
    case OBJECT_PD:
        return via_domain_destroy(object->native.domain);
    case OBJECT_XRCD:
        return xrc_release_domain(handle);
    default:
        return 0;
    }
}

/* A region's key; the native pointer of a completion queue or a queue pair; or else the object's address. */
static uintptr_t key_of(const struct object *object)
{
    if (object->kind == OBJECT_MR)
        return via_region_key(object->native.region);
    return object->kind == OBJECT_CQ || object->kind == OBJECT_QP ? (uintptr_t)object->native.any : (uintptr_t)object;
}

static uint64_t key_in_table(enum object_kind kind, uintptr_t key)
{
    return key * OBJECT_KINDS + kind;
}

static struct object *object_at(struct hash_entry *entry)
{
    return HASH_RECORD(entry, struct object, entry);
}

static void remember(struct object *object)
{
    struct context *context = object->context;
    uint64_t key = key_in_table(object->kind, key_of(object));
    int cancel_state = context_lock(context);
    *number_in_handle(object) = object->number = ++context->last_number;
    hash_table_add(&context->objects, &object->entry, key);
    context_unlock(context, cancel_state);
}

static void forget(struct object *object)
{
    struct context *context = object->context;
    int cancel_state = context_lock(context);
    hash_table_remove(&context->objects, &object->entry);
    event_drop_all(object);
    context_unlock(context, cancel_state);
    object_drop_uses(object + 1);
}

void *object_finish(void *handle, int result)
{
    if (!result) {
        remember(object_of(handle));
        return handle;
    }
    const char *call = names[object_of(handle)->kind].creator;
    object_drop_uses(handle);
    free(object_of(handle));
    return verbs_null_in(call, result);
}

void *object_find(struct context *context, enum object_kind kind, uintptr_t key)
{
    struct object *object = object_at(hash_table_find(&context->objects, key_in_table(kind, key)));
    return object ? object + 1 : NULL;
}

void object_acknowledge(void *handle, unsigned events)
{
    struct object *object = object_of(handle);
    struct context *context = object->context;
    int cancel_state = context_lock(context);
    object->unacknowledged -= (int)events;
    if (object->unacknowledged < 0) {
        static const char mistake[] =
            "more events were acknowledged than were taken: with a card, destroying their queue would hang";
        if (via_check_is_on())
            via_check_report(VIA_CHECK_WARNING, "over-acknowledged", "%s", mistake);
        else
            via_explain("%s", mistake);
        object->unacknowledged = 0;
    }
    pthread_cond_broadcast(&context->acknowledged);
    context_unlock(context, cancel_state);
}

static int check_unused(const struct object *object)
{
    if (object->kind == OBJECT_QP && !LIST_EMPTY(&((const struct qp *)(object + 1))->groups))
        return via_fail(-EBUSY, "the queue pair is still attached to a multicast group");
    if (!object->users)
        return 0;
    for (const struct object *user = object_at(object->context->objects.oldest); user;
         user = object_at(user->entry.newer))
        for (int i = 0; i < OBJECT_USES_MAX; i++)
            if (user->uses[i] == object + 1)
                return via_fail(-EBUSY, "a %s still uses the %s, and must go first", names[user->kind].noun,
                                names[object->kind].noun);
    return via_fail(-EBUSY, "the %s is still in use", names[object->kind].noun);
}

static void explain_wait(const struct object *object)
{
    bool is_completion = object->last_event == COMPLETION_EVENT;
    via_explain(
        "%s has waited a second, and goes on waiting, until %s acknowledges %d event%s that %s gave for this %s%s%s",
        names[object->kind].destroyer, is_completion ? "ibv_ack_cq_events" : "ibv_ack_async_event",
        object->unacknowledged, object->unacknowledged > 1 ? "s" : "",
        is_completion ? "ibv_get_cq_event" : "ibv_get_async_event", names[object->kind].noun,
        is_completion ? "" : "; the last was: ",
        is_completion ? "" : ibv_event_type_str((enum ibv_event_type)object->last_event));
}

/* The thread that took an event may go on using the object until it acknowledges that. */
static void await_acknowledgements(struct object *object)
{
    struct context *context = object->context;
    int cancel_state = context_lock(context);
    object->closing = true;
    event_drop_all(object);
    for (struct patience patience = {0}; object->unacknowledged > 0 && !context->nic->inherited;)
        if (patience_runs_out(&patience, &context->acknowledged, &context->verbs.context.mutex) &&
            object->unacknowledged > 0)
            explain_wait(object);
    context_unlock(context, cancel_state);
}

int object_destroy(void *handle, enum object_kind kind)
{
    const char *call = names[kind].destroyer;
    if (!object_is(handle, kind, NULL))
        return verbs_error_in(call, -ENOENT);
    struct object *object = object_of(handle);
    int cancel_state = context_lock(object->context);
    int result = check_unused(object);
    context_unlock(object->context, cancel_state);
    if (result)
        via_check_not_destroyed(object, call, via_last_error());
    else
        result = via_fault_call(call);
    if (result)
        return verbs_error_in(call, result);
    await_acknowledgements(object);
    /* Without the lock: this waits for a running event callback, which takes it. No kind that has events refuses now.
     */
    result = release(object);
    if (result)
        return verbs_error_in(call, result);
    struct context *context = object->context;
    forget(object);
    via_check_destroyed(object);
    object->is_destroyed = true;
    (via_check_is_on() ? free_later : free)(object);
    if (context->is_of_cm)
        nic_recover(context->nic, context->device);
    return 0;
}

void free_later(void *memory)
{
    static _Atomic(void *) kept[KEPT_HANDLES];
    static _Atomic unsigned count;
    free(atomic_exchange(&kept[count++ % KEPT_HANDLES], memory));
}

void object_destroy_all(struct context *context)
{
    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++) {
        for (struct object *object = object_at(context->objects.newest), *older; object; object = older) {
            older = object_at(object->entry.older);
            if (object->kind != kind)
                continue;
            if (kind == OBJECT_QP)
                qp_leave_groups((struct qp *)(object + 1));
            release(object);
            forget(object);
            free_later(object);
        }
    }
}
