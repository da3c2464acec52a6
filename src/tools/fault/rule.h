/* Fault rules: what they say, and which things they choose. Nothing here knows of NICs, or needs a lock. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "viaduct/fault.h"

#define RULE_FOREVER UINT64_MAX
#define RULE_UNSET (UINT64_MAX - 1)
#define SHARE_ALL (UINT64_C(1) << 53)

enum rule_kind {
    RULE_WR_ERROR,
    RULE_CALL,
    RULE_CM_EVENT,
    RULE_DELAY,
    RULE_RNR,
    RULE_QP_BREAK,
    RULE_PORT_DOWN,
    RULE_DEVICE_FAIL,
    RULE_DROP,
    RULE_LATENCY,
    RULE_BANDWIDTH,
    RULE_MEMLOCK,
    RULE_KINDS,
};

struct rule {
    enum rule_kind kind;
    struct rule_set *set;
    const char *text;

    /* Which things it chooses. A 0 sets no condition. */
    uint64_t nth, every, after, times;
    uint64_t share;         /* of SHARE_ALL */
    uint64_t ops;           /* a bit for each enum via_op */
    uint64_t qp;            /* from 1, in the order in which the process makes them */
    uint64_t at_ns;         /* instead, a time since the NIC took the rule on; or RULE_UNSET */
    uint64_t rank;          /* or RULE_UNSET */
    uint64_t device;        /* its number, or else the hash of its name; or RULE_UNSET */
    uint64_t is_for_others; /* its `rank` or `program` is not this process */

    /* What it does to them. */
    uint64_t status, error;
    uint64_t call; /* for call_name() */
    uint64_t time_ns;
    uint64_t limit; /* bytes, or bits a second */

    _Atomic uint64_t seen, chosen, fired;
};

/* Once in force it is never freed, since other threads may be reading it. */
struct rule_set {
    struct rule_set *replaced;
    uint64_t seed, rank;
    bool is_from_environment;
    bool is_from_program; /* by via_fault_set(), which does not tell the NICs of a change */
    int count;
    struct rule rules[];
};

#define FOR_EACH_RULE(rule, set)                                                                                       \
    for (struct rule * (rule) = (set)->rules; (rule) != (set)->rules + (set)->count; (rule)++)

/* A request, arrival, completion or call that a rule may choose. A random draw depends on this and the seed, so
 * nothing here may depend on timing. */
struct subject {
    uint64_t qp;     /* as in a rule */
    uint64_t number; /* within its queue pair's requests, arrivals or completions */
    uint64_t part;   /* which of its packets; for a completion, whether it is a receive's */
    unsigned op;
    uint32_t device;
    const char *device_name;
};

/* value.c. Each reader returns NULL, or what it would have taken. */
bool is_word(const char *typed, const char *word);
const char *read_count(const char *text, uint64_t *count);
const char *read_number(const char *text, uint64_t *number);
const char *read_share(const char *text, uint64_t *share);
const char *read_time(const char *text, uint64_t *time_ns);
const char *read_size(const char *text, uint64_t *bytes);
const char *read_speed(const char *text, uint64_t *bits_per_s);

/* names.c. The same. */
const char *read_ops(const char *text, uint64_t *ops);
const char *read_status(const char *text, uint64_t *status);
const char *read_errno(const char *text, uint64_t *error);
const char *read_call(const char *text, uint64_t *call);
const char *read_cm_event(const char *text, uint64_t *call);
const char *call_name(uint64_t call);
/* Such a call asks for faults only if there were rules when its device opened. */
bool call_is_on_data_path(uint64_t call);

/* parse.c. The set is one allocation. */
int rules_parse(const char *text, struct rule_set **result);

/* rule.c */
/* Puts rules from another process in force. */
int rules_inject(const char *text, uint64_t seed);
/* NULL if there are none. */
struct rule_set *rules_in_force(void);
/* 0, or -EINVAL after via_fail() if the environment's were to be in force, and are wrong. */
int rules_check(void);
const char *read_device(const char *text, uint64_t *device);
bool rule_is_for_device(const struct rule *rule, uint32_t device, const char *name);
/* Counts the subject, if the rule is about such. */
bool rule_chooses(struct rule *rule, struct subject subject);
/* Only the draw: whether the subject falls into the rule's share, at that attempt. */
bool rule_draws(const struct rule *rule, struct subject subject, uint64_t attempt);
/* Uses up one of its `times`, if any is left. */
bool rule_take(struct rule *rule);
void rule_fire(struct rule *rule);

/* Totals of all of the process's NICs. A forked child starts from 0. */
extern _Atomic uint64_t fault_qps_made, fault_pages_locked;
