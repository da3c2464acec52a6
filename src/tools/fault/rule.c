/* The rules that are in force in this process, and the choices that they make. */
#include "rule.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "tools/tally.h"
#include "tools/taps.h"

enum { DEFAULT_SEED = 1 };

int seed_from_environment(uint64_t *seed)
{
    const char *text = secure_getenv("VIADUCT_SEED");

    *seed = DEFAULT_SEED;
    return text && *text && read_number(text, seed)
               ? via_fail(-EINVAL, "VIADUCT_SEED must be a whole number, not '%.40s'", text)
               : 0;
}

_Atomic uint64_t fault_qps_made, fault_pages_locked;

static _Atomic(struct rule_set *) newest;
static atomic_bool is_on, environment_is_wrong;
static pthread_once_t started = PTHREAD_ONCE_INIT;

static uint64_t own_rank(void)
{
    static const char *const variables[] = {"VIADUCT_RANK", "PMIX_RANK", "PMI_RANK", "RANK", NULL};
    uint64_t rank;

    for (const char *const *variable = variables; *variable; variable++) {
        const char *text = secure_getenv(*variable);

        if (text && !read_number(text, &rank))
            return rank;
    }
    return RULE_UNSET;
}

static void forget_counts(void)
{
    struct rule_set *set = newest;

    fault_qps_made = fault_pages_locked = 0;
    if (!set)
        return;
    FOR_EACH_RULE(rule, set)
        rule->seen = rule->chosen = rule->fired = 0;
}

static void put_in_force(struct rule_set *set, uint64_t seed)
{
    set->seed = seed;
    set->rank = own_rank();
    FOR_EACH_RULE(rule, set)
        rule->is_for_others |= rule->rank != RULE_UNSET && rule->rank != set->rank;
    set->replaced = newest;
    while (!atomic_compare_exchange_weak(&newest, &set->replaced, set))
        continue;
}

static int follow_environment(void)
{
    const char *rules = secure_getenv("VIADUCT_FAULTS");
    uint64_t seed;
    struct rule_set *set;

    if (!rules || !*rules)
        return 0;
    if (seed_from_environment(&seed))
        return -EINVAL;

    int error = rules_parse(rules, &set);
    if (error)
        return error;
    set->is_from_environment = true;
    put_in_force(set, seed);
    is_on = true;
    return 0;
}

static void start(void)
{
    int saved_errno = errno;

    pthread_atfork(NULL, NULL, forget_counts);
    environment_is_wrong = follow_environment();
    errno = saved_errno;
}

/* Taps ask for every request. */
static inline void start_once(void)
{
    static atomic_bool has_started;

    if (atomic_load_explicit(&has_started, memory_order_acquire))
        return;
    pthread_once(&started, start);
    atomic_store_explicit(&has_started, true, memory_order_release);
}

int via_fault_is_on(void)
{
    start_once();
    return is_on;
}

struct rule_set *rules_in_force(void)
{
    start_once();
    return newest;
}

int rules_check(void)
{
    /* Reading them again gives this thread the reason. */
    return !rules_in_force() && environment_is_wrong ? follow_environment() : 0;
}

int via_fault_validate(const char *rules)
{
    struct rule_set *set;
    int result = rules_parse(rules ? rules : "", &set);

    if (result)
        return OUTERMOST(result);
    result = set->count;
    free(set);
    return OUTERMOST(result);
}

int via_fault_set(const char *rules, uint64_t seed)
{
    struct rule_set *set;
    int error = rules_parse(rules ? rules : "", &set);

    if (error)
        return OUTERMOST(error);
    pthread_once(&started, start);
    set->is_from_program = true;
    put_in_force(set, seed);
    is_on = rules;
    return 0;
}

int rules_inject(const char *text, uint64_t seed)
{
    static atomic_bool came_late;
    struct rule_set *set;
    int error = rules_parse(text, &set);

    if (error)
        return error;
    came_late = came_late || !via_fault_is_on();
    FOR_EACH_RULE(rule, set)
        if (came_late && rule->kind == RULE_CALL && call_is_on_data_path(rule->call))
            error = via_fail(-EINVAL, "%s can fail only in a program that was started with some --fault",
                             call_name(rule->call));
    if (error) {
        free(set);
        return error;
    }
    put_in_force(set, seed);
    is_on = true;
    return 0;
}

int via_fault_query(struct via_fault_info *rules, int count)
{
    const struct rule_set *set = rules_in_force();

    for (int i = 0; set && i < set->count && i < count; i++)
        rules[i] = (struct via_fault_info){
            .rule = set->rules[i].text, .seen = set->rules[i].seen, .fired = set->rules[i].fired};
    return set ? set->count : 0;
}

/* There is no generator whose state threads could race for: a draw is a hash of what it is about. */
bool rule_draws(const struct rule *rule, struct subject subject, uint64_t attempt)
{
    const struct rule_set *set = rule->set;
    const uint64_t words[] = {set->seed,    set->rank, (uint64_t)(rule - set->rules), subject.qp, subject.number,
                              subject.part, attempt};
    uint64_t hash = 0;

    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = hash_mix(hash, words[i]);
    return hash % SHARE_ALL < rule->share;
}

bool rule_take(struct rule *rule)
{
    return !rule->times || rule->chosen++ < rule->times;
}

const char *read_device(const char *text, uint64_t *device)
{
    if (read_number(text, device))
        *device = hash_bytes(text, strlen(text));
    else if (*device >= VIA_DEVICES_MAX)
        text = "";
    return *text ? NULL : "a device's name, or its number from 0 to 15";
}

bool rule_is_for_device(const struct rule *rule, uint32_t device, const char *name)
{
    return rule->device == RULE_UNSET || rule->device == device || rule->device == hash_bytes(name, strlen(name));
}

bool rule_chooses(struct rule *rule, struct subject subject)
{
    if (rule->is_for_others || rule->at_ns != RULE_UNSET || !(rule->ops >> subject.op & 1) ||
        (rule->qp && rule->qp != subject.qp) || !rule_is_for_device(rule, subject.device, subject.device_name))
        return false;

    uint64_t count = ++rule->seen;
    if (count <= rule->after)
        return false;
    count -= rule->after;
    if (!subject.qp)
        subject.number = count;
    return (!rule->nth || count == rule->nth) && (!rule->every || count % rule->every == 0) &&
           rule_draws(rule, subject, 0) && rule_take(rule);
}

void rule_fire(struct rule *rule)
{
    rule->fired++;
    if (rule->set->is_from_environment)
        tally_count_firing((size_t)(rule - rule->set->rules));
}

int via_fault_call(const char *name)
{
    struct rule_set *set = rules_in_force();
    struct rule *first = NULL;

    if (!set)
        return 0;
    FOR_EACH_RULE(rule, set)
        if ((rule->kind == RULE_CALL || rule->kind == RULE_CM_EVENT) && !strcmp(name, call_name(rule->call)) &&
            rule_chooses(rule, (struct subject){.device_name = ""}) && !first)
            first = rule;
    if (!first)
        return 0;
    rule_fire(first);
    return via_fail(-(int)first->error, "injected fault '%s'", first->text);
}
