/* Reading rules: KIND:KEY=VALUE,KEY=VALUE;KIND... */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rule.h"

enum { TEXT_MAX = 1 << 16, LIST_BYTES = 192, RESEND_NS = 1000000 };

enum key {
    KEY_NAME,
    KEY_EVENT,
    KEY_ERRNO,
    KEY_STATUS,
    KEY_TIME,
    KEY_FOR,
    KEY_SIZE,
    KEY_SPEED,
    KEY_AT,
    KEY_NTH,
    KEY_EVERY,
    KEY_RATE,
    KEY_AFTER,
    KEY_TIMES,
    KEY_OP,
    KEY_QP,
    KEY_DEVICE,
    KEY_RANK,
    KEY_PROGRAM,
    KEYS,
};

enum {
    CHOOSING = 1 << KEY_NTH | 1 << KEY_EVERY | 1 << KEY_RATE,
    COUNTING = CHOOSING | 1 << KEY_AFTER | 1 << KEY_TIMES,
    ON_WORK = COUNTING | 1 << KEY_OP | 1 << KEY_QP,
    ON_DEVICE_WORK = ON_WORK | 1 << KEY_DEVICE,
    ON_PROCESSES = 1 << KEY_RANK | 1 << KEY_PROGRAM,
    REQUESTS = (1 << VIA_OP_RECEIVE) - 1,
    RECEIVES = 1 << VIA_OP_RECEIVE | 1 << VIA_OP_RECEIVE_WRITE,
    PACKETS = (1 << VIA_OP_BIND) - 1,
};

static const char blanks[] = " \t\r\n";

static const char *read_program(const char *text, uint64_t *is_another)
{
    *is_another = strcmp(basename(text), program_invocation_short_name) != 0;
    return *text ? NULL : "the name of a program";
}

static const struct {
    const char *name;
    const char *(*read)(const char *text, uint64_t *value);
    size_t member; /* of struct rule */
} keys[KEYS] = {
    [KEY_NAME] = {"name", read_call, offsetof(struct rule, call)},
    [KEY_EVENT] = {"event", read_cm_event, offsetof(struct rule, call)},
    [KEY_ERRNO] = {"errno", read_errno, offsetof(struct rule, error)},
    [KEY_STATUS] = {"status", read_status, offsetof(struct rule, status)},
    [KEY_TIME] = {"time", read_time, offsetof(struct rule, time_ns)},
    [KEY_FOR] = {"for", read_time, offsetof(struct rule, time_ns)},
    [KEY_SIZE] = {"limit", read_size, offsetof(struct rule, limit)},
    [KEY_SPEED] = {"limit", read_speed, offsetof(struct rule, limit)},
    [KEY_AT] = {"at", read_time, offsetof(struct rule, at_ns)},
    [KEY_NTH] = {"nth", read_count, offsetof(struct rule, nth)},
    [KEY_EVERY] = {"every", read_count, offsetof(struct rule, every)},
    [KEY_RATE] = {"rate", read_share, offsetof(struct rule, share)},
    [KEY_AFTER] = {"after", read_number, offsetof(struct rule, after)},
    [KEY_TIMES] = {"times", read_count, offsetof(struct rule, times)},
    [KEY_OP] = {"op", read_ops, offsetof(struct rule, ops)},
    [KEY_QP] = {"qp", read_count, offsetof(struct rule, qp)},
    [KEY_DEVICE] = {"device", read_device, offsetof(struct rule, device)},
    [KEY_RANK] = {"rank", read_number, offsetof(struct rule, rank)},
    [KEY_PROGRAM] = {"program", read_program, offsetof(struct rule, is_for_others)},
};

static const struct kind {
    const char *name;
    unsigned keys;     /* a bit for each, beside ON_PROCESSES */
    enum key main_key; /* a value without a key is for this one */
    bool needs_main_key;
    uint64_t ops, time_ns; /* the defaults */
} kinds[RULE_KINDS] = {
    [RULE_WR_ERROR] = {"wr-error", ON_DEVICE_WORK | 1 << KEY_STATUS, KEY_STATUS, false, REQUESTS, 0},
    [RULE_CALL] = {"call", COUNTING | 1 << KEY_NAME | 1 << KEY_ERRNO, KEY_NAME, true, REQUESTS, 0},
    [RULE_CM_EVENT] = {"cm-event", COUNTING | 1 << KEY_EVENT | 1 << KEY_ERRNO, KEY_EVENT, true, REQUESTS, 0},
    [RULE_DELAY] = {"delay", ON_DEVICE_WORK | 1 << KEY_TIME, KEY_TIME, true, REQUESTS | RECEIVES, 0},
    [RULE_RNR] = {"rnr", COUNTING | 1 << KEY_QP | 1 << KEY_DEVICE | 1 << KEY_FOR, KEY_FOR, false, RECEIVES, 0},
    [RULE_QP_BREAK] = {"qp-break", ON_DEVICE_WORK | 1 << KEY_AT, KEY_AT, false, REQUESTS, 0},
    [RULE_PORT_DOWN] = {"port-down", ON_DEVICE_WORK | 1 << KEY_AT | 1 << KEY_FOR, KEY_AT, false, REQUESTS,
                        RULE_FOREVER},
    [RULE_DEVICE_FAIL] = {"device-fail", ON_DEVICE_WORK | 1 << KEY_AT, KEY_AT, false, REQUESTS, 0},
    [RULE_DROP] = {"drop", ON_DEVICE_WORK | 1 << KEY_TIME, KEY_RATE, false, PACKETS, RESEND_NS},
    [RULE_LATENCY] = {"latency", 1 << KEY_TIME, KEY_TIME, true, 0, 0},
    [RULE_BANDWIDTH] = {"bandwidth", 1 << KEY_SPEED, KEY_SPEED, true, 0, 0},
    [RULE_MEMLOCK] = {"memlock", 1 << KEY_SIZE, KEY_SIZE, true, 0, 0},
};

static char *trimmed(char *text)
{
    text += strspn(text, blanks);
    for (size_t length = strlen(text); length && strchr(blanks, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

static void add_word(char list[LIST_BYTES], const char *word)
{
    size_t used = strlen(list);

    (void)snprintf(list + used, LIST_BYTES - used, "%s%s", used ? ", " : "", word);
}

static int find_kind(const struct rule *rule, const char *name)
{
    char list[LIST_BYTES] = "";

    for (int kind = 0; kind < RULE_KINDS; kind++) {
        if (is_word(name, kinds[kind].name))
            return kind;
        add_word(list, kinds[kind].name);
    }
    return via_fail(-EINVAL, "fault rule '%.80s': there is no fault '%.40s'; there are %s", rule->text, name, list);
}

static int find_key(const struct rule *rule, const char *name)
{
    const struct kind *kind = &kinds[rule->kind];
    char list[LIST_BYTES] = "";

    for (int key = 0; key < KEYS; key++) {
        if (!((kind->keys | ON_PROCESSES) >> key & 1))
            continue;
        if (is_word(name, keys[key].name))
            return key;
        add_word(list, keys[key].name);
    }
    return via_fail(-EINVAL, "fault rule '%.80s': %s has no '%.40s'; it takes %s", rule->text, kind->name, name, list);
}

static int parse_setting(struct rule *rule, char *setting, unsigned *given)
{
    char *value = setting;
    int key = strchr(setting, '=') ? find_key(rule, trimmed(strsep(&value, "="))) : (int)kinds[rule->kind].main_key;

    if (key < 0)
        return key;
    value = trimmed(value);

    const char *wanted = keys[key].read(value, (uint64_t *)(void *)((char *)rule + keys[key].member));
    if (wanted)
        return via_fail(-EINVAL, "fault rule '%.80s': '%s' cannot be '%.40s'; it takes %s", rule->text, keys[key].name,
                        value, wanted);
    if (*given >> key & 1)
        return via_fail(-EINVAL, "fault rule '%.80s': '%s' is given twice", rule->text, keys[key].name);
    *given |= 1U << key;
    return 0;
}

/* Returns NULL, or why the settings do not go together. */
static const char *conflict_in(const struct rule *rule, unsigned given)
{
    unsigned with_at = 1U << KEY_TIMES | (rule->kind == RULE_QP_BREAK ? 1U << KEY_QP : 0);
    bool suits_receives = rule->status == VIA_STATUS_LOCAL_LENGTH || rule->status == VIA_STATUS_LOCAL_PROTECTION ||
                          rule->status == VIA_STATUS_GENERAL || rule->status == VIA_STATUS_FATAL;

    if (__builtin_popcount(given & CHOOSING) > 1)
        return "give only one of nth, every and rate";
    if (given & 1 << KEY_AT && given & ON_WORK & ~with_at)
        return "'at' sets a time, and cannot go with a choice of requests";
    if (rule->at_ns == RULE_FOREVER || (given & 1 << KEY_TIME && rule->time_ns == RULE_FOREVER))
        return "only 'for' can be forever";
    if (rule->kind == RULE_DROP && rule->ops & ~(uint64_t)PACKETS)
        return "only send, write, read and atomic have packets to drop";
    if (rule->ops == RECEIVES && rule->status && !suits_receives)
        return "a receive can fail only with local-length, local-protection, general or fatal";
    return NULL;
}

/* Cuts `text` up. */
static int parse_rule(struct rule *rule, char *text)
{
    size_t length = strcspn(text, ":=, \t");
    char *settings = text + length + strspn(text + length, ":=, \t");
    unsigned given = 0;

    text[length] = '\0';

    int found = find_kind(rule, text);
    if (found < 0)
        return found;

    const struct kind *kind = &kinds[found];
    rule->kind = (enum rule_kind)found;
    rule->ops = kind->ops;
    rule->time_ns = kind->time_ns;
    rule->share = SHARE_ALL;
    rule->error = rule->kind == RULE_CM_EVENT ? ETIMEDOUT : ENOMEM;
    rule->at_ns = rule->rank = rule->device = RULE_UNSET;
    for (char *setting; (setting = strsep(&settings, ","));)
        if (*trimmed(setting) && parse_setting(rule, setting, &given))
            return -EINVAL;
    if (kind->needs_main_key && !(given >> kind->main_key & 1))
        return via_fail(-EINVAL, "fault rule '%.80s': %s needs '%s', which takes %s", rule->text, kind->name,
                        keys[kind->main_key].name, keys[kind->main_key].read("", &(uint64_t){0}));
    /* An outage that nothing else sets off is there from the start. */
    if (rule->kind == RULE_PORT_DOWN && !(given & (ON_WORK | 1 << KEY_AT)))
        rule->at_ns = 0;

    const char *conflict = conflict_in(rule, given);
    return conflict ? via_fail(-EINVAL, "fault rule '%.80s': %s", rule->text, conflict) : 0;
}

static int count_rules(const char *text)
{
    int count = 0;

    for (; *(text += strspn(text, "; \t\r\n")); text += strcspn(text, ";"))
        count++;
    return count;
}

int rules_parse(const char *text, struct rule_set **result)
{
    size_t size = strnlen(text, TEXT_MAX) + 1;
    int count = size > TEXT_MAX ? 0 : count_rules(text);

    if (size > TEXT_MAX || count > VIA_FAULT_RULES_MAX)
        return via_fail(-EINVAL, "fault rules are limited to %d, in %d bytes", VIA_FAULT_RULES_MAX, TEXT_MAX - 1);

    /* After the rules come their texts, and room to cut one up. */
    struct rule_set *set = calloc(1, sizeof *set + (size_t)count * sizeof *set->rules + 2 * size);
    if (!set)
        return via_fail(-ENOMEM, "there is no memory for the fault rules");

    char *rest = memcpy(set->rules + count, text, size), *scratch = rest + size;
    while (set->count < count) {
        struct rule *rule = &set->rules[set->count];

        rule->set = set;
        rule->text = trimmed(strsep(&rest, ";"));
        if (!*rule->text)
            continue;
        set->count++;
        if (parse_rule(rule, memcpy(scratch, rule->text, strlen(rule->text) + 1))) {
            free(set);
            return -EINVAL;
        }
    }
    *result = set;
    return 0;
}
