/* What all of a process's ids share. */
#include "base/patience.h"
#include "cm.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
static _Thread_local int cancel_state;

static struct hash_table handles;

static _Thread_local const char *current_call = "rdma_cm";

void cm_lock(void)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
}

int cm_enter(const char *call)
{
    cm_lock();
    current_call = call;
    return via_fault_call(call);
}

int cm_unlock(int result)
{
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    if (!result)
        return 0;
    errno = -refusal_explain(current_call, result);
    return -1;
}

void cm_drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

void cm_retake_lock(void)
{
    pthread_mutex_lock(&lock);
}

void cm_await_acknowledgements(const char *call, const struct id *id, const unsigned *count)
{
    for (struct patience patience = {0}; *count;)
        if (patience_runs_out(&patience, &acknowledged, &lock) && *count)
            via_explain("%s has waited a second, and goes on waiting, until rdma_ack_cm_event acknowledges %u event%s "
                        "of this id; the last was %s",
                        call, *count, *count > 1 ? "s" : "", rdma_event_str(id->last_event));
}

void cm_announce_acknowledgement(void)
{
    pthread_cond_broadcast(&acknowledged);
}

/* All that there was is the parent's, and the thread that held the lock may not exist in the child. */
static void reset_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&acknowledged, NULL);
    handles = (struct hash_table){0};
    devices_leave_to_parent();
    channels_leave_to_parent();
}

static void join_process(void)
{
    static const struct bridge_hooks hooks = {.destroying = id_forget_qp, .failed = cm_remove_device};

    bridge_set_hooks(&hooks);
    pthread_atfork(NULL, NULL, reset_in_child);
}

void cm_join_process(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, join_process);
}

void handle_add(struct handle *handle, enum handle_kind kind, const void *pointer)
{
    handle->pointer = pointer;
    handle->kind = kind;
    hash_table_add(&handles, &handle->entry, (uintptr_t)pointer);
}

void handle_remove(struct handle *handle)
{
    if (handle->pointer && handles.count)
        hash_table_remove(&handles, &handle->entry);
    handle->pointer = NULL;
}

struct handle *handle_find(enum handle_kind kind, const void *pointer)
{
    struct handle *handle = HASH_RECORD(hash_table_find(&handles, (uintptr_t)pointer), struct handle, entry);

    return handle && handle->kind == kind ? handle : NULL;
}

struct handle *handle_next(const struct handle *handle)
{
    return HASH_RECORD(handle ? handle->entry.newer : handles.oldest, struct handle, entry);
}
