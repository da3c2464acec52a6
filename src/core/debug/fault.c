#include "viaduct/fault.h"
#include "core/tap.h"

int fault_open(struct via_nic *nic)
{
    (void)nic;
    return 0;
}

int via_fault_validate(const char *rules)
{
    (void)rules;
    return via_fail(-ENOSYS, "this build cannot inject faults");
}

int via_fault_set(const char *rules, uint64_t seed)
{
    (void)seed;
    return via_fault_validate(rules);
}

int via_fault_query(struct via_fault_info *rules, int count)
{
    (void)rules;
    (void)count;
    return 0;
}

int via_fault_is_on(void)
{
    return 0;
}

int via_fault_call(const char *name)
{
    (void)name;
    return 0;
}
