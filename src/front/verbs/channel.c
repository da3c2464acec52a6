/* Completion channels. */
#include <fcntl.h>

#include "front.h"

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct ibv_comp_channel *channel = object_new(context, OBJECT_CHANNEL, sizeof *channel);
    if (!channel)
        return NULL;
    struct via_notifier **notifier = &object_of(channel)->native.notifier;
    if (!object_finish(channel, via_notifier_create(context_of(context)->nic->native, notifier)))
        return NULL;
    int fd = via_notifier_fd(*notifier);
    if (fd < 0) {
        object_destroy(channel, OBJECT_CHANNEL);
        return verbs_null(fd);
    }
    *channel = (struct ibv_comp_channel){.context = context, .fd = fd};
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    return object_destroy(channel, OBJECT_CHANNEL);
}

int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    if (!cq->channel) /* allowed, though nobody can hear it */
        return 0;
    return verbs_error(via_cq_arm(object_of(cq)->native.cq, solicited_only ? VIA_ARM_SOLICITED : VIA_ARM_ANY));
}

/* Counts an event against its queue, which then cannot be freed. NULL if another thread has just destroyed it. */
static struct ibv_cq *claim(struct ibv_comp_channel *channel, const struct via_cq *native)
{
    struct context *context = context_of(channel->context);
    int cancel_state = context_lock(context);
    struct ibv_cq *cq = object_find(context, OBJECT_CQ, (uintptr_t)native);
    if (cq && cq->channel == channel)
        object_of(cq)->unacknowledged++;
    else
        cq = NULL;
    context_unlock(context, cancel_state);
    return cq;
}

/* Like the read() that a kernel driver needs, this heeds O_NONBLOCK, SA_RESTART and cancellation. */
int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    pthread_testcancel();
    int timeout_ms = fcntl(channel->fd, F_GETFL) & O_NONBLOCK ? 0 : VIA_FOREVER;
    for (;;) {
        struct via_cq *native;
        int result = via_notifier_wait(object_of(channel)->native.notifier, timeout_ms, &native);
        if (result < 0)
            return verbs_minus_one(result == -ETIMEDOUT ? -EAGAIN : result);
        *cq = claim(channel, native);
        if (*cq) {
            *cq_context = (*cq)->cq_context;
            return 0;
        }
    }
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    object_acknowledge(cq, nevents);
}
