/* One NIC serves all of a process's contexts. It opens with the first, and closes with the last. */
#include <stdlib.h>

#include "base/backoff.h"
#include "front.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct nic *_Atomic current;
static _Atomic unsigned readers; /* of `current` without the lock, who may be about to hold it */

/* The thread that held the lock may not exist in the child. */
static void leave_to_parent(void)
{
    pthread_mutex_init(&lock, NULL);
    if (current)
        current->inherited = true;
    current = NULL;
    readers = 0;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, leave_to_parent);
}

static int open_current(struct nic **result)
{
    struct nic *nic = calloc(1, sizeof *nic);
    if (!nic)
        return refuse_memory();
    const struct via_device_options *devices = devices_list()->options;
    int error = via_nic_open(
        &(struct via_nic_options){.address = devices->address, .devices = devices, .card = the_card()->which},
        &nic->native);
    if (!error && (error = via_nic_on_event(nic->native, event_deliver, nic)))
        via_nic_close(nic->native);
    if (error) {
        free(nic);
        return error;
    }
    pthread_mutex_init(&nic->xrc_lock, NULL);
    via_nic_query(nic->native, &nic->info);
    nic->users = 1;
    current = *result = nic;
    return 0;
}

struct nic *nic_hold_if_open(void)
{
    readers++;

    struct nic *nic = current;
    unsigned users = nic ? nic->users : 0;
    while (users && !atomic_compare_exchange_weak(&nic->users, &users, users + 1))
        continue;
    readers--;
    return users ? nic : NULL;
}

int nic_acquire(struct nic **nic)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    pthread_mutex_lock(&lock);
    int result = (*nic = nic_hold_if_open()) ? 0 : open_current(nic);
    pthread_mutex_unlock(&lock);
    return result;
}

void nic_hold(struct nic *nic)
{
    nic->users++;
}

static void report(const struct nic *nic)
{
    port_counters_save(nic);
    counters_report(nic->native);
}

void nic_release(struct nic *nic)
{
    if (--nic->users)
        return;
    pthread_mutex_lock(&lock);
    if (nic == current)
        current = NULL;
    pthread_mutex_unlock(&lock);
    for (unsigned looks = 0; readers; looks++)
        backoff_pause(looks);
    if (!nic->inherited)
        report(nic);
    via_nic_close(nic->native);
    free(nic);
}

void nic_add_context(struct context *context)
{
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&context->nic->contexts, context, entry);
    pthread_mutex_unlock(&lock);
}

void nic_remove_context(struct context *context)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(context, entry);
    pthread_mutex_unlock(&lock);
}

/* Also if the NIC refuses to say. */
static bool has_failed(struct nic *nic, unsigned device)
{
    struct via_device_info info;
    return via_device_query(nic->native, device, &info) || info.has_failed;
}

void nic_announce(struct nic *nic, unsigned device, enum ibv_event_type type)
{
    struct context *context;
    pthread_mutex_lock(&lock);
    /* A failure that is over is no news for the contexts that have come since. */
    bool is_current = type != IBV_EVENT_DEVICE_FATAL || has_failed(nic, device);
    LIST_FOREACH(context, &nic->contexts, entry)
        if (is_current && context->device == device)
            event_raise_general(context, type);
    pthread_mutex_unlock(&lock);
}

/* rdma_cm never closes its contexts, or frees the protection domain that it has in each. */
static bool holds_device(struct context *context)
{
    int cancel_state = context_lock(context);
    bool holds = !context->is_of_cm || context->cm_ids || context->objects.count > 1;
    context_unlock(context, cancel_state);
    return holds;
}

void nic_recover(struct nic *nic, unsigned device)
{
    if (!via_fault_is_on() || nic->inherited)
        return;
    pthread_mutex_lock(&lock);
    struct context *holder = LIST_FIRST(&nic->contexts);
    while (holder && (holder->device != device || !holds_device(holder)))
        holder = LIST_NEXT(holder, entry);
    if (!holder)
        via_device_reset(nic->native, device);
    pthread_mutex_unlock(&lock);
}

/* Many programs exit with their device open. One may do so from a signal handler, while it holds the lock. */
static __attribute__((destructor)) void report_at_exit(void)
{
    if (pthread_mutex_trylock(&lock))
        return;
    if (current)
        report(current);
    pthread_mutex_unlock(&lock);
}
