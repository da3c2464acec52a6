/* Multicast groups. */
#include <stdlib.h>

#include "base/address.h"
#include "front.h"

/* Kept so that closing a context can leave the groups that would keep its queue pairs busy. */
struct membership {
    LIST_ENTRY(membership) entry;
    struct via_address group;
};

static struct membership *find_membership(const struct qp *qp, const struct via_address *group)
{
    struct membership *membership = LIST_FIRST(&qp->groups);
    while (membership && !address_equals(&membership->group, group))
        membership = LIST_NEXT(membership, entry);
    return membership;
}

static int join(struct qp *qp, const struct via_address *group)
{
    if (find_membership(qp, group))
        return 0;
    struct membership *membership = malloc(sizeof *membership);
    int result = membership ? via_qp_join(object_of(qp)->native.qp, group) : refuse_memory();
    if (result) {
        free(membership);
        return result;
    }
    membership->group = *group;
    LIST_INSERT_HEAD(&qp->groups, membership, entry);
    return 0;
}

static int leave(struct qp *qp, const struct via_address *group)
{
    struct membership *membership = find_membership(qp, group);
    if (!membership)
        return via_fail(-EINVAL, "the queue pair is not attached to that group");
    int result = via_qp_leave(object_of(qp)->native.qp, group);
    LIST_REMOVE(membership, entry);
    free(membership);
    return result;
}

static int change_membership(const char *call, struct ibv_qp *qp, const union ibv_gid *gid,
                             int (*change)(struct qp *, const struct via_address *))
{
    if (!object_is(qp, OBJECT_QP, NULL))
        return verbs_error_in(call, -EINVAL);
    if (efa_lacks("multicast"))
        return verbs_error_in(call, -EOPNOTSUPP);
    int result = qp->qp_type != IBV_QPT_UD ? via_fail(-EINVAL, "only a UD queue pair has groups")
                 : change == join          ? fault_check_device(qp->context, call)
                                           : 0;
    if (result)
        return verbs_error_in(call, result);
    struct via_address group;
    memcpy(&group, gid, sizeof group);
    pthread_mutex_lock(&qp->mutex);
    result = change((struct qp *)qp, &group);
    pthread_mutex_unlock(&qp->mutex);
    return verbs_error_in(call, result);
}

/* The GID alone names a group. */
int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    (void)lid;
    return change_membership("ibv_attach_mcast", qp, gid, join);
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    (void)lid;
    return change_membership("ibv_detach_mcast", qp, gid, leave);
}

void qp_leave_groups(struct qp *qp)
{
    for (struct membership *membership = LIST_FIRST(&qp->groups), *next; membership; membership = next) {
        next = LIST_NEXT(membership, entry);
        via_qp_leave(object_of(qp)->native.qp, &membership->group);
        free(membership);
    }
    LIST_INIT(&qp->groups);
}
