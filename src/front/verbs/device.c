/* The device list, and contexts. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "front.h"
#include "unsupported.h"

#define DEVICE_NAME "viaduct0"

static struct {
    struct ibv_device verbs;
    char padding[128]; /* libmlx5 and libefa read a private pointer here, to see whether the device is theirs */
} only_device = {
    .verbs.node_type = IBV_NODE_CA,
    .verbs.transport_type = IBV_TRANSPORT_IB,
    .verbs.name = DEVICE_NAME,
    .verbs.dev_name = DEVICE_NAME,
    .verbs.dev_path = "/sys/class/infiniband_verbs/" DEVICE_NAME,
    .verbs.ibdev_path = "/sys/class/infiniband/" DEVICE_NAME,
};

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct ibv_device **list = calloc(2, sizeof(struct ibv_device *));
    if (list)
        list[0] = &only_device.verbs;
    if (num_devices)
        *num_devices = list ? 1 : 0;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    (void)device;
    struct nic *nic;
    if (verbs_error(nic_acquire(&nic)))
        return 0;
    __be64 guid = nic_guid(nic);
    nic_release(nic);
    return guid;
}

static void fill_verbs(struct verbs_context *verbs, struct ibv_device *device, int async_fd)
{
    *verbs = (struct verbs_context){
        .query_port = query_port,
        .query_device_ex = query_device,
        .priv = unsupported_private_operations(),
        .sz = sizeof *verbs,
        .context.device = device,
        .context.ops.post_send = post_send,
        .context.ops.post_recv = post_recv,
        .context.ops.post_srq_recv = post_srq_recv,
        .context.ops.poll_cq = poll_cq,
        .context.ops.req_notify_cq = req_notify_cq,
        .context.cmd_fd = -1,
        .context.async_fd = async_fd,
        .context.num_comp_vectors = COMPLETION_VECTORS,
        .context.mutex = PTHREAD_MUTEX_INITIALIZER,
        .context.abi_compat = __VERBS_ABI_IS_EXTENDED,
    };
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (device != &only_device.verbs)
        return verbs_null(-ENODEV);
    struct context *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    int result = nic_acquire(&context->nic);
    if (result)
        goto free_context;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        result = -errno;
        explain("cannot open the device: %s", strerror(errno));
        goto release_nic;
    }
    TAILQ_INIT(&context->events);
    pthread_cond_init(&context->acknowledged, NULL);
    context->event_bell = ends[1];
    fill_verbs(&context->verbs, device, ends[0]);
    return &context->verbs.context;

release_nic:
    nic_release(context->nic);
free_context:
    free(context);
    return verbs_null(result);
}

int ibv_close_device(struct ibv_context *context)
{
    struct context *ours = context_of(context);
    if (ours->nic->inherited) /* one of the parent's threads may have held it */
        pthread_mutex_init(&context->mutex, NULL);
    object_destroy_all(ours);
    nic_release(ours->nic);
    close(context->async_fd);
    close(ours->event_bell);
    free(ours);
    return 0;
}

int context_lock(struct context *context)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&context->verbs.context.mutex);
    return cancel_state;
}

void context_unlock(struct context *context, int cancel_state)
{
    pthread_mutex_unlock(&context->verbs.context.mutex);
    pthread_setcancelstate(cancel_state, NULL);
}
