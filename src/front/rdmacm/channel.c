/* Event channels, and waiting on them. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm.h"

/* The blocking channel that this thread last slept on, unless it has destroyed that since. */
static _Thread_local const struct rdma_event_channel *last_awaited;

void channels_leave_to_parent(void)
{
    last_awaited = NULL;
}

static void free_if_unused(struct channel *channel)
{
    if (channel->handle.pointer || channel->waiters)
        return;
    if (channel->inbox)
        via_inbox_destroy(channel->inbox);
    free(channel);
}

int channel_create(struct channel **result)
{
    int error = cm_open();
    if (error)
        return error;

    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return refuse_memory();
    error = via_inbox_create(cm_devices()->nic, &channel->inbox);
    if (!error && (channel->cm.fd = via_inbox_fd(channel->inbox)) < 0)
        error = channel->cm.fd;
    if (error) {
        free_if_unused(channel);
        return error;
    }
    handle_add(&channel->handle, HANDLE_CHANNEL, &channel->cm);
    *result = channel;
    return 0;
}

struct channel *channel_find(struct rdma_event_channel *cm)
{
    struct handle *handle = handle_find(HANDLE_CHANNEL, cm);

    return handle ? CONTAINER_OF(handle, struct channel, handle) : NULL;
}

/* As when the kernel's descriptor closes, its ids end, and a thread that waits on it sleeps on. */
void channel_destroy(struct channel *channel)
{
    for (struct id *id; (id = LIST_FIRST(&channel->ids)); id_close(id))
        id->is_synchronous = false; /* or it would destroy the channel again */
    if (last_awaited == &channel->cm)
        last_awaited = NULL;
    handle_remove(&channel->handle);
    free_if_unused(channel);
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    struct channel *channel = NULL;
    int result = cm_enter(__func__);

    return cm_unlock(result ? result : channel_create(&channel)) ? NULL : &channel->cm;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    cm_lock();

    struct channel *ours = channel_find(channel);
    if (ours)
        channel_destroy(ours);
    cm_unlock(0);
}

static void stop_waiting(void *waited)
{
    struct channel *channel = waited;

    cm_lock();
    channel->waiters--;
    free_if_unused(channel);
    cm_unlock(0);
}

/* Releases the lock meanwhile. Like the kernel's descriptor, this heeds O_NONBLOCK, SA_RESTART and cancellation. */
static int await_news(struct channel *channel)
{
    int result;

    last_awaited = fcntl(channel->cm.fd, F_GETFL) & O_NONBLOCK ? NULL : &channel->cm;
    if (!last_awaited)
        return -EAGAIN;
    channel->waiters++;
    cm_unlock(0);
    pthread_cleanup_push(stop_waiting, channel);
    result = via_inbox_wait(channel->inbox, VIA_FOREVER, NULL);
    pthread_cleanup_pop(1);
    cm_lock();
    return result;
}

/* Programs destroy a channel just after their event thread's last acknowledgement, and trust that thread to be waiting
 * again by then. With a kernel's slow teardown it is, so we treat it as if it were. */
static int refuse_channel(const struct rdma_event_channel *channel)
{
    if (!channel || channel != last_awaited)
        return via_fail(-EBADF, "the event channel is NULL or destroyed");
    cm_unlock(0);
    pause();
    cm_lock();
    return -EINTR;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    pthread_testcancel();

    int result = cm_enter(__func__);
    if (!event)
        result = via_fail(-EINVAL, "it needs a place for the event");
    while (!result) {
        struct channel *ours = channel_find(channel);

        result = ours ? event_take(ours, event) : refuse_channel(channel);
        if (!ours || result != -ETIMEDOUT)
            break;
        result = await_news(ours);
    }
    return cm_unlock(result);
}
