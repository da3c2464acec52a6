/* Fault injection's tap: follows the rules in force, and hands each event to the part that it concerns. */
#include <stdlib.h>

#include "engine/split.h"
#include "fault.h"
#include "tools/taps.h"
#include "transport/native/tapped.h"

enum { LOOK_FOR_RULES_NS = 10000000 };

static void check_device_exists(const struct via_nic *nic, const struct rule *rule)
{
    for (uint32_t device = 0; device < nic->port_count; device++)
        if (rule_is_for_device(rule, device, nic->ports[device].name))
            return;
    via_explain("fault rule '%s' can never fire: this process has no such device", rule->text);
}

static void adopt(struct fault_tap *faults, struct rule_set *set)
{
    struct via_nic *nic = faults->tap.nic;
    struct wire *wire = &faults->wire;
    struct object *object;
    uint64_t now_ns = nic_now_ns(nic);

    faults->set = set;
    wire->latency = wire->bandwidth = NULL;
    wire->in_free_ns = wire->out_free_ns = wire->answered_ns = 0;
    FOR_EACH_RULE(rule, set) {
        if (rule->is_for_others)
            continue;
        check_device_exists(nic, rule);
        if (rule->kind == RULE_LATENCY && (!wire->latency || rule->time_ns > wire->latency->time_ns))
            wire->latency = rule;
        if (rule->kind == RULE_BANDWIDTH && (!wire->bandwidth || rule->limit < wire->bandwidth->limit))
            wire->bandwidth = rule;
    }
    LIST_FOREACH(object, &nic->objects[OBJECT_QP], entry)
        request_reset_counts(faults, CONTAINER_OF(object, struct via_qp, object));
    for (uint32_t device = 0; device < nic->port_count; device++)
        outage_start_clock(faults, device, now_ns);
}

static int check_call(struct fault_tap *faults, const char *call)
{
    faults->call = call;
    for (uint32_t i = 0; i < faults->tap.nic->port_count; i++)
        if (faults->devices[i].timed_rules || faults->devices[i].outage) {
            outage_run_timers(faults, nic_now_ns(faults->tap.nic));
            break;
        }

    int error = outage_check_call(faults, call);
    return error ? error : via_fault_call(call);
}

static uint64_t run_timers(struct fault_tap *faults, uint64_t now_ns)
{
    uint64_t due_ns = outage_run_timers(faults, now_ns);

    due_ns = least(due_ns, wire_deliver(faults, now_ns));
    due_ns = least(due_ns, request_wake(faults, now_ns));
    /* A program that has set rules may do so again, and nothing tells an idle NIC. */
    return faults->set->is_from_program ? least(due_ns, now_ns + LOOK_FOR_RULES_NS) : due_ns;
}

static void see(struct tap *tap, struct tap_event *event)
{
    struct fault_tap *faults = CONTAINER_OF(tap, struct fault_tap, tap);
    enum tap_event_kind kind = event->kind;

    /* New rules are taken on only at these events, when no request or message is half handled. */
    if ((kind == TAP_CALL || kind == TAP_TIME || kind == TAP_ARRIVAL || kind == TAP_ROCE_ARRIVAL) &&
        faults->set != rules_in_force())
        adopt(faults, rules_in_force());
    switch (kind) {
    case TAP_CALL:
        event->error = check_call(faults, event->call);
        break;
    case TAP_DIAL:
        event->error = outage_check_dial(faults, event->device);
        break;
    case TAP_RESET:
        outage_end_failure(faults, event->device);
        break;
    case TAP_CREATE:
        faults->newest = event->object;
        break;
    case TAP_CLEAR:
        request_clear_qp(faults, event->qp);
        break;
    case TAP_DESTROY:
        faults->newest = NULL;
        if (event->object->kind == OBJECT_QP)
            request_forget_qp(faults, CONTAINER_OF(event->object, struct via_qp, object));
        break;
    case TAP_REGISTER:
        event->error = memlock_check(faults, event->mkey);
        break;
    case TAP_ADD_MKEY:
        fault_pages_locked += memlock_pages(event->mkey);
        break;
    case TAP_REVOKE:
        fault_pages_locked -= memlock_pages(event->mkey);
        break;
    case TAP_POST:
        request_make_plan(faults, event->qp, event->position);
        break;
    case TAP_DEFERRED:
        request_apply_plan(faults, event->qp);
        break;
    case TAP_FRAME:
        event->nak = arrival_inject(faults, event->qp, *event->frame);
        break;
    case TAP_COMPLETION:
        event->due_ns = greatest(event->due_ns, request_delay(faults, &event->entry->completion));
        break;
    case TAP_RESERVE:
        event->verdict = wire_reserve(faults, event->lane);
        break;
    case TAP_SEND:
        if (!peer_speaks_roce(event->peer))
            wire_send(faults, event->lane, event->length);
        break;
    case TAP_ROCE_SEND:
        wire_send(faults, LANE_REQUEST, event->length);
        break;
    case TAP_ROCE_ARRIVAL:
        event->is_taken = wire_delay_roce(faults, event->arrival);
        break;
    case TAP_ARRIVAL:
    case TAP_MAILBOX:
        wire_arrive(faults, event);
        break;
    case TAP_PEER_LOST:
        wire_peer_lost(faults, event->peer);
        break;
    case TAP_TIME:
        event->due_ns = least(event->due_ns, run_timers(faults, event->now_ns));
        break;
    case TAP_END:
        wire_fini(faults);
        free(faults);
        break;
    default:
        break;
    }
}

static struct fault_tap *attach(struct via_nic *nic)
{
    /* The NIC takes the rules on at its first call, by when it has a thread to run their timers. */
    static struct rule_set no_rules;
    struct fault_tap *faults = calloc(1, sizeof *faults);

    if (!faults)
        return NULL;
    faults->tap.see = see;
    faults->set = &no_rules;
    faults->call = "";
    tap_attach(nic, &faults->tap);
    return faults;
}

int fault_open(struct via_nic *nic)
{
    int error = rules_check();

    if (error || !via_fault_is_on())
        return error;
    error = via_fault_call("via_nic_open");
    return error || attach(nic) ? error : fail_to(-ENOMEM, "inject faults");
}

/* Shows the tap what it would have seen of the queue pairs and the regions that there are. */
static struct fault_tap *attach_late(struct via_nic *nic)
{
    engines_merge(nic);
    nic->engine->ops->flush(nic->engine);

    struct fault_tap *faults = attach(nic);
    if (!faults)
        return NULL;
    native_tap(nic->engine->native);
    request_follow_all(faults);
    for (const struct mkey *mkey = nic->mkeys.mkeys; mkey <= nic->mkeys.mkeys + nic->mkeys.mask; mkey++)
        if (mkey->access & MKEY_REGION)
            fault_pages_locked += memlock_pages(mkey);
    return faults;
}

int fault_follow_now(struct via_nic *nic)
{
    struct tap *tap = nic->taps;

    while (tap && tap->see != see)
        tap = tap->next;

    struct fault_tap *faults = tap ? CONTAINER_OF(tap, struct fault_tap, tap) : attach_late(nic);
    if (!faults)
        return fail_to(-ENOMEM, "inject faults");
    adopt(faults, rules_in_force());
    outage_run_timers(faults, nic_now_ns(nic));
    return 0;
}
