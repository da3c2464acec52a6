/* Completion channels. */
#include <fcntl.h>
#include <stdlib.h>

#include "front.h"

/* What a thread in ibv_get_cq_event() needs. As when the kernel's descriptor closes, such a thread sleeps on after its
 * channel and its context have gone, so this lasts until the last one leaves. */
struct event_source {
    struct nic *nic;
    struct via_notifier *notifier;
    _Atomic unsigned holders;
    atomic_bool was_nonblocking;      /* when last asked */
    pthread_mutex_t lock;             /* taken before the context's */
    struct ibv_comp_channel *channel; /* NULL once destroyed */
};

struct channel {
    struct ibv_comp_channel verbs;
    struct event_source *source;
};

static void source_release(void *held)
{
    struct event_source *source = held;
    if (atomic_fetch_sub(&source->holders, 1) > 1)
        return;
    if (source->notifier)
        via_notifier_destroy(source->notifier);
    nic_release(source->nic);
    free(source);
}

static int add_source(struct channel *channel, struct nic *nic)
{
    struct event_source *source = channel->source = malloc(sizeof *source);
    if (!source)
        return refuse_memory();
    *source =
        (struct event_source){.nic = nic, .holders = 1, .lock = PTHREAD_MUTEX_INITIALIZER, .channel = &channel->verbs};
    nic_hold(nic);
    int result = via_notifier_create(nic->native, &source->notifier);
    if (!result)
        result = channel->verbs.fd = via_notifier_fd(source->notifier);
    if (result < 0) {
        source_release(source);
        return result;
    }
    object_of(channel)->native.notifier = source->notifier;
    return 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct channel *channel = object_new(context, OBJECT_CHANNEL, sizeof *channel);
    if (!channel)
        return NULL;
    channel->verbs.context = context;
    return object_finish(channel, add_source(channel, context_of(context)->nic));
}

int channel_release(struct ibv_comp_channel *channel)
{
    struct event_source *source = ((struct channel *)channel)->source;
    if (source->nic->inherited)
        return refuse_inherited();
    pthread_mutex_lock(&source->lock);
    source->channel = NULL;
    pthread_mutex_unlock(&source->lock);
    source_release(source);
    return 0;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    return object_destroy(channel, OBJECT_CHANNEL);
}

int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    if (solicited_only && efa_lacks("solicited event"))
        return verbs_error(-EOPNOTSUPP);
    if (!cq->channel) /* allowed, though nobody can hear it */
        return 0;
    event_loop_note_arming();
    /* As on ConnectX. UCX arms and sleeps, and does not poll in between. */
    return verbs_error(
        via_cq_arm(object_of(cq)->native.cq, solicited_only ? VIA_ARM_WAITING_SOLICITED : VIA_ARM_WAITING));
}

/* Counts an event against its queue, which then cannot be freed. NULL if another thread has just destroyed it. */
static struct ibv_cq *claim(struct ibv_comp_channel *channel, const struct via_cq *native)
{
    struct context *context = context_of(channel->context);
    int cancel_state = context_lock(context);
    struct ibv_cq *cq = object_find(context, OBJECT_CQ, (uintptr_t)native);
    if (cq && cq->channel == channel && !object_of(cq)->closing) {
        object_of(cq)->unacknowledged++;
        object_of(cq)->last_event = COMPLETION_EVENT;
    } else {
        cq = NULL;
    }
    context_unlock(context, cancel_state);
    return cq;
}

static int await_event(struct event_source *source, int timeout_ms, struct ibv_cq **cq)
{
    do {
        struct via_cq *native;
        int result = via_notifier_wait(source->notifier, timeout_ms, &native);
        if (result < 0)
            return result == -ETIMEDOUT ? -EAGAIN : result;
        pthread_mutex_lock(&source->lock);
        *cq = source->channel ? claim(source->channel, native) : NULL;
        pthread_mutex_unlock(&source->lock);
    } while (!*cq);
    return 0;
}

/* Like the read() that a kernel driver needs, this heeds O_NONBLOCK, SA_RESTART and cancellation. */
int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    pthread_testcancel();
    struct event_source *source = ((struct channel *)channel)->source;
    int fd = channel->fd, result;
    if (verbs_fault("ibv_get_cq_event"))
        return -1;
    atomic_fetch_add(&source->holders, 1);
    pthread_cleanup_push(source_release, source);
    /* Asking costs a system call, and the answer matters only if there is no event. */
    bool has_looked = atomic_load_explicit(&source->was_nonblocking, memory_order_relaxed);
    result = has_looked ? await_event(source, 0, cq) : -EAGAIN;
    if (result == -EAGAIN) {
        bool is_nonblocking = fcntl(fd, F_GETFL) & O_NONBLOCK;
        atomic_store_explicit(&source->was_nonblocking, is_nonblocking, memory_order_relaxed);
        if (!is_nonblocking || !has_looked)
            result = await_event(source, is_nonblocking ? 0 : VIA_FOREVER, cq);
    }
    pthread_cleanup_pop(1);
    if (!result)
        *cq_context = (*cq)->cq_context;
    return verbs_minus_one(result);
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    object_acknowledge(cq, nevents);
}
