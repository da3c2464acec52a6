/* The lifetime of a context's objects. */
#include <stdlib.h>

#include "front.h"

void *object_new(struct ibv_context *context, enum object_kind kind, size_t handle_size)
{
    struct object *object = calloc(1, sizeof *object + handle_size);
    if (!object)
        return NULL;
    object->context = context_of(context);
    object->kind = kind;
    return object + 1;
}

static int destroy_native(struct object *object)
{
    switch (object->kind) {
    case OBJECT_PD:
        return via_domain_destroy(object->native.domain);
    case OBJECT_MR:
        return via_region_deregister(object->native.region);
    case OBJECT_CHANNEL:
        return via_notifier_destroy(object->native.notifier);
    case OBJECT_CQ:
        return via_cq_destroy(object->native.cq);
    case OBJECT_SRQ:
        return via_srq_destroy(object->native.srq);
    case OBJECT_QP:
        return via_qp_destroy(object->native.qp);
    }
    return -EINVAL;
}

static int remember(struct object *object)
{
    struct context *context = object->context;
    int cancel_state = context_lock(context);
    HASH_ADD_PTR(context->objects, native.any, object);
    bool added = object->hh.tbl;
    context_unlock(context, cancel_state);
    if (added)
        return 0;
    destroy_native(object);
    return -ENOMEM;
}

static void forget(struct object *object, bool await_acknowledgements)
{
    struct context *context = object->context;
    int cancel_state = context_lock(context);
    HASH_DEL(context->objects, object);
    event_drop_all(object);
    while (await_acknowledgements && object->unacknowledged > 0)
        pthread_cond_wait(&context->acknowledged, &context->verbs.context.mutex);
    context_unlock(context, cancel_state);
    free(object);
}

void *object_finish(void *handle, int result)
{
    if (!result)
        result = remember(object_of(handle));
    if (!result)
        return handle;
    free(object_of(handle));
    return verbs_null(result);
}

void *object_find(struct context *context, enum object_kind kind, const void *native)
{
    struct object *object;
    HASH_FIND_PTR(context->objects, &native, object);
    return object && object->kind == kind ? object + 1 : NULL;
}

void object_acknowledge(void *handle, unsigned events)
{
    struct object *object = object_of(handle);
    struct context *context = object->context;
    int cancel_state = context_lock(context);
    object->unacknowledged -= (int)events;
    pthread_cond_broadcast(&context->acknowledged);
    context_unlock(context, cancel_state);
}

int object_destroy(void *handle)
{
    /* Without the lock: this waits for a running event callback, which takes it. */
    int result = destroy_native(object_of(handle));
    if (!result)
        forget(object_of(handle), true);
    return verbs_error(result);
}

/* Newest first, because an object can only depend on older ones. */
void object_destroy_all(struct context *context)
{
    while (context->objects) {
        const UT_hash_table *table = context->objects->hh.tbl;
        struct object *newest = ELMT_FROM_HH(table, table->tail);
        destroy_native(newest);
        forget(newest, false);
    }
}
