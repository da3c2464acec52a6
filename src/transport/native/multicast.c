#include "multicast.h"

#include <stdlib.h>

#include "base/address.h"

/* How long a survey is trusted. Joining takes as long, so that any datagram sent after it is seen to arrive. */
enum { SURVEY_NS = 5000000, UNUSED_SECONDS = 60 };

struct group *group_find(struct native *native, const struct via_address *address)
{
    struct group *group;

    LIST_FOREACH(group, &native->groups, entry)
        if (address_equals(&group->address, address))
            break;
    return group;
}

static void release_claim(struct native *native, void **claim)
{
    if (*claim)
        native->link->ops->unlisten(native->link, *claim);
    *claim = NULL;
}

static void free_group(struct native *native, struct group *group)
{
    for (struct membership *member = LIST_FIRST(&group->members), *next; member; member = next) {
        next = LIST_NEXT(member, entry);
        free(member);
    }
    release_claim(native, &group->handle);
    release_claim(native, &group->watch);
    LIST_REMOVE(group, entry);
    free(group->remote.members);
    free(group);
}

/* Making one also forgets those that have no members, and have not been sent to lately. */
static struct group *group_get(struct native *native, const struct via_address *address, uint64_t now_ns)
{
    struct group *group = group_find(native, address);

    if (group)
        return group;
    for (struct group *old = LIST_FIRST(&native->groups), *next; old; old = next) {
        next = LIST_NEXT(old, entry);
        if (now_ns - old->surveyed_ns >= NS_PER_S) /* a watch takes a descriptor */
            release_claim(native, &old->watch);
        if (LIST_EMPTY(&old->members) && (now_ns - old->surveyed_ns) / NS_PER_S >= UNUSED_SECONDS)
            free_group(native, old);
    }
    group = calloc(1, sizeof *group);
    if (group) {
        group->address = *address;
        LIST_INSERT_HEAD(&native->groups, group, entry);
    }
    return group;
}

struct group *group_prepare_to_send(struct native *native, const struct via_address *address)
{
    uint64_t now_ns = nic_now_ns(native->nic);
    struct group *group = native->link->ops->survey ? group_get(native, address, now_ns) : NULL;

    if (!group)
        return NULL;
    if (!group->surveyed_ns || now_ns - group->surveyed_ns >= SURVEY_NS) {
        group->surveyed_ns = now_ns;
        native->link->ops->survey(native->link, address->bytes, &group->watch, group->slots);
    }
    remote_members_seek(native, group, now_ns);
    return group;
}

uint16_t group_next_member(const struct native *native, const struct group *group, uint16_t *place,
                           const struct via_address **address)
{
    *address = &native->nic->info.address;
    for (; *place < LINK_SLOTS; ++*place)
        if (*place && slots_contain(group->slots, *place))
            return *place;
    for (; *place < LINK_SLOTS + group->remote.count; ++*place) {
        const struct remote_member *member = &group->remote.members[*place - LINK_SLOTS];

        *address = &member->address;
        if (member->identity)
            return member->slot;
    }
    return 0;
}

void groups_forget_slot(struct native *native, uint16_t slot)
{
    struct group *group;

    LIST_FOREACH(group, &native->groups, entry) {
        /* Its slot may have a new holder already, so all is looked at anew. */
        if (slots_contain(group->slots, slot))
            release_claim(native, &group->watch);
    }
}

void groups_fini(struct native *native)
{
    for (struct group *group = LIST_FIRST(&native->groups), *next; group; group = next) {
        next = LIST_NEXT(group, entry);
        free_group(native, group);
    }
}

static struct membership *membership_of(const struct group *group, const struct native_qp *qp)
{
    struct membership *member = group ? LIST_FIRST(&group->members) : NULL;

    while (member && member->qp != qp)
        member = LIST_NEXT(member, entry);
    return member;
}

static int join(struct native_qp *qp, const struct via_address *address)
{
    struct native *native = native_of(qp);

    if (qp->base.options.type != VIA_QP_DATAGRAM || !address_is_multicast(address) || !native->link->ops->join)
        return via_fail(-EINVAL, "only a datagram queue pair can join, and only a multicast address");
    if (membership_of(group_find(native, address), qp))
        return 0;

    struct group *group = group_get(native, address, nic_now_ns(native->nic));
    struct membership *member = group ? malloc(sizeof *member) : NULL;
    bool is_first = member && !group->handle;
    int error = !member    ? -ENOMEM
                : is_first ? native->link->ops->join(native->link, address->bytes, &group->handle)
                           : 0;
    if (error) {
        free(member);
        return fail_to(error, "join the group");
    }
    member->qp = qp;
    LIST_INSERT_HEAD(&group->members, member, entry);
    qp->base.object.users++;
    if (is_first) {
        remote_members_report(native, group);
        group->known_ns = nic_now_ns(native->nic) + SURVEY_NS;
    }
    for (uint64_t until_ns = group->known_ns; nic_now_ns(native->nic) < until_ns;)
        nic_nap(native->nic);
    return 0;
}

int via_qp_join(struct via_qp *qp, const struct via_address *group)
{
    int error = nic_enter(qp->object.nic);

    return OUTERMOST(error ? error : nic_leave(qp->object.nic, join(native_qp_of(qp), group)));
}

int via_qp_leave(struct via_qp *qp, const struct via_address *group)
{
    struct via_nic *nic = qp->object.nic;
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);

    struct group *joined = group_find(nic->engine->native, group);
    struct membership *member = membership_of(joined, native_qp_of(qp));
    if (!member)
        return OUTERMOST(nic_leave(nic, via_fail(-EINVAL, "the queue pair is not a member of that group")));
    LIST_REMOVE(member, entry);
    free(member);
    qp->object.users--;
    if (LIST_EMPTY(&joined->members)) {
        release_claim(nic->engine->native, &joined->handle);
        joined->remote.reports_left = 0;
    }
    return OUTERMOST(nic_leave(nic, 0));
}
