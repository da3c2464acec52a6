#include <stdio.h>

#include "topics.h"

static char explained[8192];

void set_rules(struct side *side, const char *requesters, const char *targets)
{
    const char *rules = side->requester ? requesters : targets;

    meet(side);
    assert_ok(via_fault_set(rules ? rules : "", 1));
    via_nic_peers(side->nic, NULL, 0);
    meet(side);
}

struct via_fault_info rule_info(int index)
{
    struct via_fault_info rules[VIA_FAULT_RULES_MAX];

    assert_true(index < via_fault_query(rules, VIA_FAULT_RULES_MAX));
    return rules[index];
}

static void keep(const char *line)
{
    size_t used = strlen(explained);

    (void)snprintf(explained + used, sizeof explained - used, "%s\n", line);
}

void keep_explanations(void)
{
    via_on_explanation(keep);
}

const char *explanations(void)
{
    return explained;
}

int main(int argc, char **argv)
{
    static const struct test *const topics[] = {rule_tests, work_tests, outage_tests, wire_tests};

    return via_fault_set("", 1) ? 1 : run_suite(topics, COUNT(topics), argc, argv);
}
