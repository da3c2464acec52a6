/* Faults that take something out of service: a queue pair, a port, or a whole device. */
#include "cm/message.h"
#include "device/qp_state.h"
#include "fault.h"
#include "transport/native/ud.h"

static void announce(struct fault_tap *faults, uint32_t device, bool *cause, bool is_down, const char *reason,
                     const struct rule *rule)
{
    const char *name = faults->tap.nic->ports[device].name;

    via_explain("%s%s%s: injected fault '%s'", name, *name ? ": " : "", reason, rule->text);
    port_set_down(faults->tap.nic, device, cause, is_down, reason);
}

/* NULL if it is another device's. */
static struct via_qp *qp_on(uint32_t device, struct object *object)
{
    struct via_qp *qp = CONTAINER_OF(object, struct via_qp, object);

    return qp->options.device == device ? qp : NULL;
}

static void break_qp(struct rule *rule, struct via_qp *qp)
{
    rule_fire(rule);
    via_explain("queue pair 0x%06x is broken: injected fault '%s'", qp->number, rule->text);
    qp_fail(qp, VIA_EVENT_QP_BROKEN, "an injected fault broke it");
}

static void break_qps(struct fault_tap *faults, struct rule *rule, uint32_t device)
{
    OBJECTS_FOREACH(object, faults->tap.nic, OBJECT_QP) {
        struct via_qp *qp = qp_on(device, object);
        const struct faulty_qp *faulty = qp ? faulty_qp_of(faults, qp) : NULL;

        if (faulty && qp_is_connected(qp) && (!rule->qp || rule->qp == faulty->ordinal) && rule_take(rule))
            break_qp(rule, qp);
    }
}

/* Outages that overlap are one. A message that has begun to leave is left to finish. */
static void take_port_down(struct fault_tap *faults, struct rule *rule, uint32_t device)
{
    struct via_nic *nic = faults->tap.nic;
    struct faulty_device *faulty = &faults->devices[device];

    faulty->up_ns = greatest(faulty->up_ns, time_after(nic_now_ns(nic), rule->time_ns));
    engine_retry_by(nic->engine, faulty->up_ns);
    if (faulty->outage)
        return;
    faulty->outage = rule;
    announce(faults, device, &nic->ports[device].is_taken_down, true, "the port is down", rule);
    OBJECTS_FOREACH(object, nic, OBJECT_QP) {
        struct via_qp *qp = qp_on(device, object);

        for (uint32_t position = qp ? qp->sq.next : 0; qp && position != qp->sq.tail; position++)
            if (position != qp->sq.next || !(qp->sq.offset || qp->sq.next_member))
                request_defer(faults, qp, position);
    }
}

static void bring_port_up(struct fault_tap *faults, uint32_t device, uint64_t now_ns)
{
    struct via_nic *nic = faults->tap.nic;
    struct faulty_device *faulty = &faults->devices[device];
    struct faulty_qp *waiting;

    announce(faults, device, &nic->ports[device].is_taken_down, false, "the port is up again", faulty->outage);
    faulty->outage = NULL;
    faulty->up_ns = least(faulty->up_ns, now_ns);
    LIST_FOREACH(waiting, &faults->waiting, waiting_entry)
        waiting->wake_ns = now_ns;
    engine_retry_by(nic->engine, now_ns);
}

static void fail_device(struct fault_tap *faults, struct rule *rule, uint32_t device)
{
    struct via_nic *nic = faults->tap.nic;

    faults->devices[device].failure = rule;
    announce(faults, device, &nic->ports[device].has_failed, true, "the device has failed", rule);
    OBJECTS_FOREACH(object, nic, OBJECT_QP)
        if (qp_on(device, object))
            qp_stop(qp_on(device, object), DEVICE_HAS_FAILED);
}

static void inject_in_device(struct fault_tap *faults, struct rule *rule, uint32_t device)
{
    if (faults->devices[device].failure)
        return;
    rule_fire(rule);
    if (rule->kind == RULE_PORT_DOWN)
        take_port_down(faults, rule, device);
    else
        fail_device(faults, rule, device);
}

void outage_inject(struct fault_tap *faults, struct rule *rule, struct via_qp *qp)
{
    if (rule->kind == RULE_QP_BREAK)
        break_qp(rule, qp);
    else
        inject_in_device(faults, rule, qp->options.device);
}

void outage_start_clock(struct fault_tap *faults, uint32_t device, uint64_t now_ns)
{
    struct faulty_device *faulty = &faults->devices[device];

    faulty->started_ns = now_ns;
    faulty->timed_rules = 0;
    FOR_EACH_RULE(rule, faults->set)
        if (!rule->is_for_others && rule->at_ns != RULE_UNSET &&
            rule_is_for_device(rule, device, faults->tap.nic->ports[device].name))
            faulty->timed_rules |= UINT64_C(1) << (rule - faults->set->rules);
    engine_retry_by(faults->tap.nic->engine, now_ns);
}

void outage_end_failure(struct fault_tap *faults, uint32_t device)
{
    struct via_nic *nic = faults->tap.nic;
    struct faulty_device *faulty = &faults->devices[device];

    if (faulty->outage)
        bring_port_up(faults, device, nic_now_ns(nic));
    announce(faults, device, &nic->ports[device].has_failed, false, "the device is sound again", faulty->failure);
    faulty->failure = NULL;
    outage_start_clock(faults, device, nic_now_ns(nic));
}

/* All the devices whose time has come use up one of the rule's `times` together. Returns when the next one's comes. */
static uint64_t run_timed_rule(struct fault_tap *faults, struct rule *rule, uint64_t now_ns)
{
    uint64_t bit = UINT64_C(1) << (rule - faults->set->rules), due_ns = LINK_NEVER;
    bool has_asked = false, fires = false;

    for (uint32_t device = 0; device < faults->tap.nic->port_count; device++) {
        struct faulty_device *faulty = &faults->devices[device];
        uint64_t at_ns = faulty->timed_rules & bit ? time_after(faulty->started_ns, rule->at_ns) : LINK_NEVER;

        if (now_ns < at_ns) {
            due_ns = least(due_ns, at_ns);
            continue;
        }
        faulty->timed_rules &= ~bit;
        rule->seen++;
        fires = has_asked ? fires : rule->kind != RULE_QP_BREAK && rule_take(rule);
        has_asked = true;
        if (rule->kind == RULE_QP_BREAK)
            break_qps(faults, rule, device);
        else if (fires)
            inject_in_device(faults, rule, device);
    }
    return due_ns;
}

uint64_t outage_run_timers(struct fault_tap *faults, uint64_t now_ns)
{
    uint32_t count = faults->tap.nic->port_count;
    uint64_t due_ns = LINK_NEVER, timed_rules = 0;

    for (uint32_t device = 0; device < count; device++) {
        const struct faulty_device *faulty = &faults->devices[device];

        /* An outage ends with its rule too. */
        if (faulty->outage && (now_ns >= faulty->up_ns || faulty->outage->set != faults->set))
            bring_port_up(faults, device, now_ns);
        timed_rules |= faulty->timed_rules;
    }
    for (; timed_rules; timed_rules &= timed_rules - 1)
        due_ns = least(due_ns, run_timed_rule(faults, &faults->set->rules[__builtin_ctzll(timed_rules)], now_ns));
    for (uint32_t device = 0; device < count; device++)
        if (faults->devices[device].outage)
            due_ns = least(due_ns, faults->devices[device].up_ns);
    return due_ns;
}

/* By the clock, because a process that was kept waiting looks at its packets before it does its timers. */
bool outage_lasts(const struct fault_tap *faults, uint32_t device)
{
    const struct faulty_device *faulty = &faults->devices[device];

    return faulty->failure || (faulty->outage && nic_now_ns(faults->tap.nic) < faulty->up_ns);
}

static bool has_any(const char *call, const char *const *parts)
{
    while (*parts && !strstr(call, *parts))
        parts++;
    return *parts;
}

static int refuse_failed(const struct rule *failure)
{
    return failure ? via_fail(-EIO, "the device has failed: injected fault '%s'", failure->text) : 0;
}

/* A failed device takes on nothing new. What looks, stops or destroys still works, so that a program can clean up.
 * Only the layer that lists devices knows which of them a call is for, and so that layer refuses it. */
int outage_check_call(const struct fault_tap *faults, const char *call)
{
    static const char *const creating_calls[] = {"_create", "_alloc",  "_change",  "_resize", "_join",
                                                 "_import", "_accept", "_advance", NULL};
    const struct rule *failure = faults->devices[0].failure;

    return failure && !*faults->tap.nic->ports[0].name && has_any(call, creating_calls) ? refuse_failed(failure) : 0;
}

int outage_check_dial(const struct fault_tap *faults, uint32_t device)
{
    const struct faulty_device *faulty = &faults->devices[device];

    if (faulty->outage && !faulty->failure)
        return via_fail(-ENETDOWN, "the port is down: injected fault '%s'", faulty->outage->text);
    return refuse_failed(faulty->failure);
}

/* A connection request is rejected, not dropped: the link under it works, so its caller would wait for ever. */
static bool refuses_call(const struct fault_tap *faults, struct peer *peer, const void *packet, size_t length)
{
    struct control message = {0};

    copy_untrusted(&message, packet, least(length, sizeof message));

    uint32_t device = port_serving(faults->tap.nic, &message.address);
    if (message.type != CM_REQ || !outage_lasts(faults, device))
        return false;
    if (peer->control_count < QP_INDEXES) /* or else it is flooding us */
        cm_reject(peer, &message, faults->devices[device].failure ? REJECTION_NO_LISTENER : REJECTION_PORT_DOWN);
    return true;
}

/* Reliable requests are refused later, by arrival_inject(), so that their senders retry. */
bool outage_drops(const struct fault_tap *faults, struct peer *peer, const void *packet, size_t length)
{
    struct packet_header header;

    if (length < sizeof header)
        return false;
    copy_untrusted(&header, packet, sizeof header);
    if (header.kind == PACKET_CONTROL)
        return refuses_call(faults, peer, packet, length);
    if (header.kind == PACKET_DATAGRAMS ? !datagrams_note_path(peer, header, packet, length)
                                        : header.kind != PACKET_UNRELIABLE)
        return false;

    /* Unreliable frames bear no number, so a message that has begun would be finished by the tail of another. */
    const struct via_qp *qp = qp_find(faults->tap.nic, header.target_qp);
    return qp && outage_lasts(faults, qp->options.device) && !qp->inbound.offset && !native_qp_of(qp)->overflow_bytes;
}
