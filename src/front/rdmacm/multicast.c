/* Multicast. As in RoCE v2, a group's GID is its IP address. */
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "cm.h"

struct group {
    union {
        union ibv_gid gid;
        struct via_address address;
    };
    int32_t serial; /* names it in its event, which may be taken after it is gone */
    bool receives;
    void *context;
    LIST_ENTRY(group) entry;
};

static struct group *find_group(const struct id *id, const struct via_address *address)
{
    struct group *group;

    LIST_FOREACH(group, &id->groups, entry)
        if (address_equals(&group->address, address))
            break;
    return group;
}

static int add_group(struct id *id, const struct sockaddr *address, bool receives, void *context)
{
    static uint32_t last_serial;
    struct via_endpoint endpoint;

    if (!id_is_datagram(id) || !id->cm.verbs || !endpoint_from_socket(address, &endpoint) ||
        !address_is_multicast(&endpoint.address))
        return via_fail(-EINVAL, "it needs an RDMA_PS_UDP id with an address, and a multicast group");
    if (find_group(id, &endpoint.address))
        return via_fail(-EADDRINUSE, "the id has joined that group already");

    struct group *group = malloc(sizeof *group);
    if (!group)
        return refuse_memory();
    *group = (struct group){
        .address = endpoint.address, .serial = (int32_t)++last_serial, .receives = receives, .context = context};

    int error = event_post(id, RDMA_CM_EVENT_MULTICAST_JOIN, group->serial);
    if (error)
        free(group);
    else
        LIST_INSERT_HEAD(&id->groups, group, entry);
    return error;
}

int rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *mc_join_attr, void *context)
{
    const struct rdma_cm_join_mc_attr_ex *attr = mc_join_attr;
    struct id *ours;
    int result = id_enter_as("rdma_join_multicast", id, &ours);

    if (!result && attr->comp_mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED)
        result = -EOPNOTSUPP;
    if (!result && (attr->comp_mask != (RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) ||
                    attr->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED))
        result = via_fail(-EINVAL, "comp_mask must name the address and the flags, and those must be known");
    if (!result)
        result = add_group(ours, attr->addr, attr->join_flags == RDMA_MC_JOIN_FLAG_FULLMEMBER, context);
    return id_complete(ours, result);
}

int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    return id_complete(ours, result ? result : add_group(ours, addr, true, context));
}

/* That takes milliseconds, for which other ids need not wait. The count keeps this one from being freed meanwhile. */
static int attach(struct id *id, union ibv_gid gid)
{
    struct ibv_qp *qp = id->cm.qp;

    id->unacknowledged++;
    cm_drop_lock();

    int error = ibv_attach_mcast(qp, &gid, 0);
    cm_retake_lock();
    id->unacknowledged--;
    return -error;
}

bool take_join(struct id *id, int32_t serial, struct event *event)
{
    struct group *group;

    LIST_FOREACH(group, &id->groups, entry)
        if (group->serial == serial)
            break;
    if (!group)
        return false;
    event->cm.param.ud = (struct rdma_ud_param){.private_data = group->context,
                                                .ah_attr = id_path_to(id, &group->address),
                                                .qp_num = VIA_GROUP_NUMBER,
                                                .qkey = RDMA_UDP_QKEY};
    if (id->cm.qp && group->receives)
        event->cm.status = attach(id, group->gid);
    if (event->cm.status)
        event->cm.event = RDMA_CM_EVENT_MULTICAST_ERROR;
    return true;
}

static int leave(struct id *id, const struct sockaddr *address)
{
    struct via_endpoint endpoint;

    if (!endpoint_from_socket(address, &endpoint))
        return via_fail(-EINVAL, "the group's address is neither IPv4 nor IPv6");

    struct group *group = find_group(id, &endpoint.address);
    if (!group)
        return via_fail(-EADDRNOTAVAIL, "the id has not joined that group");
    if (id->cm.qp && group->receives)
        ibv_detach_mcast(id->cm.qp, &group->gid, 0);
    LIST_REMOVE(group, entry);
    free(group);
    return 0;
}

int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    return cm_unlock(result ? result : leave(ours, addr));
}

void groups_free(struct id *id)
{
    for (struct group *group = LIST_FIRST(&id->groups), *next; group; group = next) {
        next = LIST_NEXT(group, entry);
        free(group);
    }
}
