#include "remote_members.h"

#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "multicast.h"

enum {
    REPEAT_NS = 10 * NS_PER_MS,
    REPEATS = 4,
    ANSWERS_NS = (REPEATS + 1) * REPEAT_NS,
    ROUND_NS = NS_PER_S,
    SILENT_ROUNDS_MAX = 10,
    MEMBERS_MAX = 4096,
};

/* Has the link announce from each port's chosen address of today. Returns whether it can from any. */
static bool announce_on_ports(struct native *native, bool explains)
{
    struct via_nic *nic = native->nic;
    bool has_any = false;
    int cancellable;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    for (const struct port *port = nic->ports; port < nic->ports + nic->port_count; port++) {
        const struct via_address *own = port_gid(port, VIA_GID_CHOSEN);
        struct link_source source = {.interface_index = port->interface_index, .is_bound = !nic->is_behind_nat};

        if (!strcmp(port->interface, "lo"))
            continue;
        memcpy(source.ip, own, sizeof source.ip);

        int error = native->network->ops->announce_on(native->network, &source);
        if (error && explains)
            via_explain("multicast reaches no other host through %s: %s", port->interface, strerror(-error));
        has_any |= !error;
    }
    pthread_setcancelstate(cancellable, NULL);
    return has_any;
}

/* Opens the link's sockets when a NIC first needs them. Returns whether there are any. */
static bool can_announce(struct native *native)
{
    if (native->network && !native->has_tried_announcing) {
        native->has_tried_announcing = true;
        native->is_announcing = announce_on_ports(native, true);
    }
    return native->is_announcing;
}

static void announce(struct native *native, struct group *group, uint64_t now_ns)
{
    struct remote_members *remote = &group->remote;
    struct link *network = native->network;

    if (now_ns >= remote->announce_ns && (remote->queries_left || remote->reports_left)) {
        remote->announce_ns = now_ns + REPEAT_NS;
        announce_on_ports(native, false);
        if (remote->queries_left) {
            remote->queries_left--;
            network->ops->announce(network, group->address.bytes, true);
        }
        if (remote->reports_left) {
            remote->reports_left--;
            network->ops->announce(network, group->address.bytes, false);
        }
    }
    if (remote->queries_left || remote->reports_left)
        engine_retry_by(native->engine, remote->announce_ns);
}

void remote_members_run_timers(struct native *native, uint64_t now_ns)
{
    for (struct group *group = LIST_FIRST(&native->groups); native->is_announcing && group;
         group = LIST_NEXT(group, entry))
        announce(native, group, now_ns);
}

void remote_members_report(struct native *native, struct group *group)
{
    if (!can_announce(native))
        return;
    group->remote.reports_left = REPEATS;
    group->remote.announce_ns = 0;
    announce(native, group, nic_now_ns(native->nic));
}

/* The senders on a link hear all its reports, so one query a round serves them all. A member that has missed one may be
 * on another of our links, where nobody has asked. */
static bool begin_round(struct remote_members *remote, uint64_t now_ns)
{
    if (now_ns - remote->round_ns < ROUND_NS)
        return false;
    remote->round_ns = now_ns;
    for (struct remote_member *member = remote->members; member < remote->members + remote->count; member++) {
        if (member->identity && member->silent_rounds && !remote->queries_left)
            remote->queries_left = 1;
        if (++member->silent_rounds > SILENT_ROUNDS_MAX)
            *member = (struct remote_member){0};
    }
    return true;
}

void remote_members_seek(struct native *native, struct group *group, uint64_t now_ns)
{
    struct remote_members *remote = &group->remote;

    if (!can_announce(native))
        return;
    if (!remote->known_ns) {
        remote->known_ns = now_ns + ANSWERS_NS;
        remote->round_ns = now_ns;
        remote->queries_left = REPEATS;
    } else if (begin_round(remote, now_ns) && !remote->queries_left) {
        remote->queries_left = 1;
    }
    announce(native, group, now_ns);
    if (now_ns < remote->known_ns)
        engine_retry_by(native->engine, remote->known_ns);
}

static bool is_at(const struct remote_member *member, const struct via_address *address, uint16_t slot)
{
    return member->slot == slot && address_equals(&member->address, address);
}

/* The NIC's own place, or else an empty one; or NULL. */
static struct remote_member *find_place(struct remote_members *remote, uint64_t identity)
{
    struct remote_member *empty = NULL;

    for (uint32_t i = 0; i < remote->count; i++) {
        if (remote->members[i].identity == identity)
            return &remote->members[i];
        if (!remote->members[i].identity && !empty)
            empty = &remote->members[i];
    }
    if (empty || remote->count == MEMBERS_MAX)
        return empty;

    struct remote_member *members = reallocarray(remote->members, remote->count + 1, sizeof *members);
    if (!members)
        return NULL;
    remote->members = members;
    members[remote->count] = (struct remote_member){0};
    return &members[remote->count++];
}

/* Two interfaces on one network hear each other, and this host's members are found by their names. */
static bool is_own(const struct via_nic *nic, const struct via_address *address)
{
    for (uint32_t i = 0; i < nic->info.address_count; i++)
        if (address_equals(&nic->info.addresses[i].address, address))
            return true;
    return false;
}

/* A NIC that reports on several links, or whose report is replayed from elsewhere, keeps the address that it has. One
 * that has taken another's slot takes its place too, or would get each datagram twice. */
static void take_report(struct remote_members *remote, const struct via_address *address,
                        const struct link_address *reporter)
{
    struct remote_member *member = remote->members, *end = member + remote->count;

    while (member < end && !is_at(member, address, reporter->slot))
        member++;

    bool is_there = member < end;
    if (!is_there)
        member = find_place(remote, reporter->identity);
    if (member && (is_there || !member->identity || member->silent_rounds > 1))
        *member = (struct remote_member){*address, reporter->identity, reporter->slot, .silent_rounds = 0};
}

void remote_members_hear(struct link_host *host, const uint8_t ip[16], const struct link_address *member)
{
    struct native *native = native_of_host(host);
    uint64_t now_ns = nic_now_ns(native->nic);
    struct via_address address;

    memcpy(&address, ip, sizeof address);

    struct group *group = group_find(native, &address);
    if (!group)
        return;
    if (member) {
        memcpy(&address, member->ip, sizeof address);
        if (group->remote.known_ns && !is_own(native->nic, &address))
            take_report(&group->remote, &address, member);
        return;
    }
    begin_round(&group->remote, now_ns);
    if (!LIST_EMPTY(&group->members) && !group->remote.reports_left)
        group->remote.reports_left = 1;
    announce(native, group, now_ns);
}

/* Its successor may have reported already, so we ask again. */
void remote_members_forget(const struct peer *peer)
{
    struct group *group;

    LIST_FOREACH(group, &peer->native->groups, entry)
        for (uint32_t i = 0; i < group->remote.count; i++) {
            struct remote_member *member = &group->remote.members[i];

            if (!is_at(member, &peer->info.address, (uint16_t)peer->info.slot))
                continue;
            *member = (struct remote_member){0};
            group->remote.queries_left = 1;
            engine_retry_by(peer->native->engine, 0);
        }
}
