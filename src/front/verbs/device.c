/* The device list, and contexts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "front.h"
#include "unsupported.h"

static struct device {
    struct ibv_device verbs;
    char padding[128]; /* libmlx5 and libefa read a private pointer here, to see whether the device is theirs */
} all_devices[DEVICES_MAX];

static void fill_devices(void)
{
    for (unsigned i = 0; i < devices_list()->count; i++) {
        const char *name = devices_list()->names[i];
        struct ibv_device *device = &all_devices[i].verbs;
        *device = (struct ibv_device){.node_type = devices_node_type(),
                                      .transport_type = is_efa() ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB};
        snprintf(device->name, sizeof device->name, "%s", name);
        snprintf(device->dev_name, sizeof device->dev_name, "uverbs%u", i);
        snprintf(device->dev_path, sizeof device->dev_path, "/sys/class/infiniband_verbs/uverbs%u", i);
        snprintf(device->ibdev_path, sizeof device->ibdev_path, "/sys/class/infiniband/%s", name);
    }
}

/* DEVICES_MAX if it is not one of ours. */
unsigned device_number(const struct ibv_device *device)
{
    unsigned number = 0;
    while (number < DEVICES_MAX && device != &all_devices[number].verbs)
        number++;
    return number;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_devices);
    memlock_hide_limit();
    if (verbs_fault("ibv_get_device_list"))
        return NULL;
    unsigned count = devices_list()->count;
    struct ibv_device **list = calloc(count + 1, sizeof(struct ibv_device *));
    for (unsigned i = 0; list && i < count; i++)
        list[i] = &all_devices[i].verbs;
    if (num_devices)
        *num_devices = list ? (int)count : 0;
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
    struct device_description description;
    unsigned number = device_number(device);
    return verbs_error(devices_describe(number, &description)) ? 0 : devices_guid(description.host_id, number);
}

static void fill_verbs(struct verbs_context *verbs, struct ibv_device *device, const int ends[2])
{
    *verbs = (struct verbs_context){
        .query_port = query_port,
        .query_device_ex = query_device,
        .query_rt_values = query_rt_values,
        .alloc_td = alloc_td,
        .dealloc_td = dealloc_td,
        .alloc_parent_domain = alloc_parent_domain,
        .advise_mr = advise_mr,
        .alloc_dm = alloc_dm,
        .free_dm = free_dm,
        .reg_dm_mr = reg_dm_mr,
        .create_cq_ex = create_cq_ex,
        .create_srq_ex = create_srq_ex,
        .get_srq_num = get_srq_num,
        .create_qp_ex = create_qp_ex,
        .open_xrcd = open_xrcd,
        .close_xrcd = close_xrcd,
        .open_qp = open_qp,
        .priv = unsupported_private_operations(),
        .sz = sizeof *verbs,
        .context.device = device,
        .context.ops.alloc_mw = alloc_mw,
        .context.ops.bind_mw = bind_mw,
        .context.ops.dealloc_mw = dealloc_mw,
        .context.ops.post_send = post_send,
        .context.ops.post_recv = post_recv,
        .context.ops.post_srq_recv = post_srq_recv,
        .context.ops.poll_cq = poll_cq,
        .context.ops.req_notify_cq = req_notify_cq,
        .context.cmd_fd = ends[1], /* it takes no commands, but programs expect a descriptor */
        .context.async_fd = ends[0],
        .context.num_comp_vectors = get_nprocs_conf(), /* as cards have; ours are alike */
        .context.mutex = PTHREAD_MUTEX_INITIALIZER,
        .context.abi_compat = __VERBS_ABI_IS_EXTENDED,
    };
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (device_number(device) >= devices_list()->count)
        return verbs_null(via_fail(-ENODEV, "the device is not from ibv_get_device_list()"));
    if (verbs_fault("ibv_open_device"))
        return NULL;
    struct context *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    int result = nic_acquire(&context->nic);
    if (result)
        goto free_context;
    int ends[2];
    if (fd_keep_pair(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), ends)) {
        result = via_fail(-errno, "%s", strerror(errno));
        goto release_nic;
    }
    TAILQ_INIT(&context->events);
    pthread_cond_init(&context->acknowledged, NULL);
    context->async_write_fd = ends[1];
    fill_verbs(&context->verbs, device, ends);
    instrument_ops(&context->verbs.context.ops);
    context->device = device_number(device);
    nic_recover(context->nic, context->device);
    nic_add_context(context);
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
    if (ours->is_of_cm)
        via_check_report(VIA_CHECK_WARNING, "foreign-device",
                         "ibv_close_device was given a context of rdma_cm's, after which rdma_cm crashes if it is used "
                         "again; rdma_free_devices is all that its list needs");
    if (ours->nic->inherited) /* one of the parent's threads may have held it */
        pthread_mutex_init(&context->mutex, NULL);
    nic_remove_context(ours);
    bool leaves_handles = ours->objects.count;
    object_destroy_all(ours);
    event_drop_rest(ours);
    nic_recover(ours->nic, ours->device);
    nic_release(ours->nic);
    fd_close(context->async_fd);
    fd_close(ours->async_write_fd);
    ours->is_closed = true;
    if (leaves_handles)
        free_later(ours);
    else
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
