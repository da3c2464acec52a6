/* Fault injection's tap: follows the rules in force, and hands each sighting to the part that it concerns. */
#include <inttypes.h>
#include <stdlib.h>

#include "fault.h"

enum { LOOK_FOR_RULES_NS = 10000000 };

static void adopt(struct fault_tap *faults, struct rule_set *set)
{
    struct via_nic *nic = faults->tap.nic;
    struct wire *wire = &faults->wire;
    struct object *object;

    faults->set = set;
    faults->adopted_ns = nic_now_ns(nic);
    faults->timed_rules = 0;
    wire->latency = wire->bandwidth = NULL;
    wire->in_free_ns = wire->out_free_ns = wire->answered_ns = 0;
    FOR_EACH_RULE(rule, set) {
        if (rule->is_for_others)
            continue;
        if (rule->at_ns != RULE_UNSET)
            faults->timed_rules |= UINT64_C(1) << (rule - set->rules);
        if (rule->kind == RULE_LATENCY && (!wire->latency || rule->time_ns > wire->latency->time_ns))
            wire->latency = rule;
        if (rule->kind == RULE_BANDWIDTH && (!wire->bandwidth || rule->limit < wire->bandwidth->limit))
            wire->bandwidth = rule;
    }
    LIST_FOREACH(object, &nic->objects[OBJECT_QP], entry)
        work_count_anew(faults, CONTAINER_OF(object, struct via_qp, object));
    nic_retry_by(nic, faults->adopted_ns);
}

static int check_call(struct fault_tap *faults, const char *call)
{
    faults->call = call;
    if (faults->timed_rules || faults->outage)
        outage_tend(faults, nic_now_ns(faults->tap.nic));

    int error = outage_check_call(faults, call);
    return error ? error : via_fault_call(call);
}

static uint64_t page_bytes(void)
{
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

/* As the kernel counts them: every page that is touched, and once for each region. */
static uint64_t pages_of(const struct grant *grant)
{
    uint64_t start = grant->address + grant->shift;

    if (!grant->length || grant->access & VIA_ACCESS_ON_DEMAND)
        return 0;
    return (start + grant->length - 1) / page_bytes() - start / page_bytes() + 1;
}

/* A change of rights alone locks nothing anew. */
static bool keeps_its_memory(const struct fault_tap *faults, const struct grant *grant)
{
    const struct grant_table *table = &faults->tap.nic->grants;

    if (strcmp(faults->call, "via_region_change") != 0)
        return false;
    for (const struct grant *old = table->grants; old <= table->grants + table->mask; old++)
        if (old->access & GRANT_REGION && old->address + old->shift == grant->address + grant->shift &&
            pages_of(old) == pages_of(grant))
            return true;
    return false;
}

static int check_memlock(struct fault_tap *faults, const struct grant *grant)
{
    uint64_t locked = fault_pages_locked, wanted = pages_of(grant);

    FOR_EACH_RULE(rule, faults->set) {
        if (rule->kind != RULE_MEMLOCK || rule->is_for_others || !wanted)
            continue;
        rule->seen++;
        if (locked + wanted <= rule->limit / page_bytes() || keeps_its_memory(faults, grant))
            continue;
        rule_fire(rule);
        return via_fail(-ENOMEM,
                        "%" PRIu64 " KiB of pages are locked, and %" PRIu64 " more would exceed the limit: injected "
                        "fault '%s'",
                        locked * page_bytes() / 1024, wanted * page_bytes() / 1024, rule->text);
    }
    return 0;
}

static uint64_t tend(struct fault_tap *faults, uint64_t now_ns)
{
    uint64_t due_ns = outage_tend(faults, now_ns);

    due_ns = earlier(due_ns, wire_deliver(faults, now_ns));
    due_ns = earlier(due_ns, work_wake(faults, now_ns));
    /* A program that has set rules may do so again, and nothing tells an idle NIC. */
    return faults->set->is_from_environment ? due_ns : earlier(due_ns, now_ns + LOOK_FOR_RULES_NS);
}

static void see(struct tap *tap, struct sighting *sighting)
{
    struct fault_tap *faults = CONTAINER_OF(tap, struct fault_tap, tap);
    enum sighting_kind kind = sighting->kind;

    /* New rules are taken on between things, never in the middle of one. */
    if ((kind == SEEN_CALL || kind == SEEN_TIME || kind == SEEN_ARRIVAL) && faults->set != rules_in_force())
        adopt(faults, rules_in_force());
    switch (kind) {
    case SEEN_CALL:
        sighting->error = check_call(faults, sighting->call);
        break;
    case SEEN_CREATE:
        faults->newest = sighting->object;
        break;
    case SEEN_CLEAR:
        work_clear_qp(faults, sighting->qp);
        break;
    case SEEN_DESTROY:
        faults->newest = NULL;
        if (sighting->object->kind == OBJECT_QP)
            work_forget_qp(faults, CONTAINER_OF(sighting->object, struct via_qp, object));
        break;
    case SEEN_REGISTER:
        sighting->error = check_memlock(faults, sighting->grant);
        break;
    case SEEN_GRANT:
        fault_pages_locked += pages_of(sighting->grant);
        break;
    case SEEN_REVOKE:
        fault_pages_locked -= pages_of(sighting->grant);
        break;
    case SEEN_POST:
        work_decide(faults, sighting->qp, sighting->position);
        break;
    case SEEN_HELD:
        work_meet_fate(faults, sighting->qp);
        break;
    case SEEN_FRAME:
        sighting->refusal = arrival_judge(faults, sighting->qp, sighting->frame);
        break;
    case SEEN_COMPLETION:
        sighting->due_ns = later(sighting->due_ns, work_delay(faults, &sighting->entry->completion));
        break;
    case SEEN_RESERVE:
        sighting->verdict = wire_reserve(faults, sighting->lane);
        break;
    case SEEN_SEND:
        wire_send(faults, sighting->lane, sighting->length);
        break;
    case SEEN_ARRIVAL:
    case SEEN_NOTE:
        wire_arrive(faults, sighting);
        break;
    case SEEN_PARTING:
        wire_part(faults, sighting->peer);
        break;
    case SEEN_TIME:
        sighting->due_ns = earlier(sighting->due_ns, tend(faults, sighting->now_ns));
        break;
    case SEEN_END:
        wire_fini(faults);
        free(faults);
        break;
    default:
        break;
    }
}

int fault_open(struct via_nic *nic)
{
    /* Until its first call, by when it has a thread to keep the time. */
    static struct rule_set no_rules;
    int error = rules_check();

    if (error || !via_fault_is_on())
        return error;
    error = via_fault_call("via_nic_open");
    if (error)
        return error;

    struct fault_tap *faults = calloc(1, sizeof *faults);
    if (!faults)
        return fail_to(-ENOMEM, "inject faults");
    faults->tap.see = see;
    faults->set = &no_rules;
    faults->call = "";
    tap_attach(nic, &faults->tap);
    return 0;
}
