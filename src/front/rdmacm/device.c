/* The devices, and the ids that are bound to each. As in librdmacm, all open at first need, and stay open. */
#include <stdlib.h>
#include <string.h>

#include "cm.h"

static struct ibv_context *contexts[DEVICES_MAX + 1]; /* ends with NULL */
static struct ibv_pd *pds[DEVICES_MAX];               /* made for the first id */
static _Atomic int count;                             /* 0 until all are open */
static struct cm_devices common;

void devices_leave_to_parent(void)
{
    count = 0;
    memset(pds, 0, sizeof pds);
}

static int describe(struct ibv_context *context)
{
    struct ibv_device_attr limits;
    int error = ibv_query_device(context, &limits);

    if (!error)
        common = (struct cm_devices){bridge_nic(context), (uint8_t)limits.max_qp_rd_atom};
    return -error;
}

static int open_all(struct ibv_device **list)
{
    int opened = 0;

    while (list[opened] && (contexts[opened] = ibv_open_device(list[opened])))
        opened++;

    int result = list[opened] ? -errno : opened ? describe(contexts[0]) : -ENODEV;
    for (int i = 0; i < opened; i++) {
        if (result)
            ibv_close_device(contexts[i]);
        else
            bridge_count_ids(contexts[i], 0);
    }
    count = result ? 0 : opened;
    return result;
}

int cm_open(void)
{
    if (count)
        return 0;
    cm_join_process();

    struct ibv_device **list = ibv_get_device_list(NULL);
    if (!list)
        return -errno;

    int result = open_all(list);
    ibv_free_device_list(list);
    return result;
}

const struct cm_devices *cm_devices(void)
{
    return &common;
}

static void recover_all(void)
{
    for (int i = 0; i < count; i++)
        bridge_count_ids(contexts[i], 0);
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
    cm_enter(__func__);

    int result = cm_open();
    struct ibv_context **list = result ? NULL : malloc(sizeof contexts);
    if (list)
        memcpy(list, contexts, sizeof contexts);
    else if (!result)
        result = refuse_memory();
    if (num_devices)
        *num_devices = list ? count : 0;
    recover_all();
    cm_unlock(result);
    return list;
}

void rdma_free_devices(struct ibv_context **list)
{
    free(list);
}

int cm_device_for(const struct via_address *address, struct via_device_info *info)
{
    int device = via_device_find(common.nic, address);
    int error = device < 0 ? device : bridge_describe(contexts[device], info);

    return error ? error : device;
}

int id_take_device(struct id *id, const struct via_address *address)
{
    struct via_device_info info;

    if (id->context)
        return 0;
    recover_all();

    int device = cm_device_for(address, &info);
    if (device < 0)
        return device;
    if (info.has_failed)
        return via_fail(-ENODEV, "%s has failed, and the program has yet to release what it has there",
                        ibv_get_device_name(contexts[device]->device));
    if (!pds[device] && !(pds[device] = ibv_alloc_pd(contexts[device])))
        return -errno;
    id->cm.verbs = id->context = contexts[device];
    id->cm.pd = id->cm.pd ? id->cm.pd : pds[device];
    id->cm.port_num = CM_PORT;
    bridge_count_ids(id->context, 1);
    return 0;
}

void id_release_device(struct id *id)
{
    if (id->context)
        bridge_count_ids(id->context, -1);
}

/* A dead card sends nothing, so peers hear of it only when the program destroys its ids. */
void cm_remove_device(unsigned device)
{
    struct via_device_info info;

    /* A thread that has failed to open them holds the lock, and waits for this one to end. */
    if (!count)
        return;
    cm_lock();
    if (!bridge_describe(contexts[device], &info) && info.has_failed) {
        for (struct handle *handle = NULL; (handle = handle_next(handle));) {
            struct id *id = handle->kind == HANDLE_ID ? CONTAINER_OF(handle, struct id, handle) : NULL;

            if (!id || id->context != contexts[device] || !id->call)
                continue;
            if (id->listener)
                via_listener_destroy(id->listener);
            id->listener = NULL;
            event_post(id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
        }
    }
    cm_unlock(0);
}
