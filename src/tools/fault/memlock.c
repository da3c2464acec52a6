/* The memlock rule: a limit on registered memory, as RLIMIT_MEMLOCK is for a card. */
#include <inttypes.h>

#include "fault.h"

static uint64_t page_bytes(void)
{
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

/* As the kernel counts them: every page that is touched, and once for each region. */
uint64_t memlock_pages(const struct mkey *mkey)
{
    uint64_t start = mkey->address + mkey->shift;

    if (!mkey->length || mkey->access & VIA_ACCESS_ON_DEMAND)
        return 0;
    return (start + mkey->length - 1) / page_bytes() - start / page_bytes() + 1;
}

/* A change of rights alone locks nothing anew. */
static bool keeps_its_memory(const struct fault_tap *faults, const struct mkey *mkey)
{
    const struct mkey_table *table = &faults->tap.nic->mkeys;

    if (strcmp(faults->call, "via_region_change") != 0)
        return false;
    for (const struct mkey *old = table->mkeys; old <= table->mkeys + table->mask; old++)
        if (old->access & MKEY_REGION && old->address + old->shift == mkey->address + mkey->shift &&
            memlock_pages(old) == memlock_pages(mkey))
            return true;
    return false;
}

int memlock_check(struct fault_tap *faults, const struct mkey *mkey)
{
    uint64_t locked = fault_pages_locked, wanted = memlock_pages(mkey);

    FOR_EACH_RULE(rule, faults->set) {
        if (rule->kind != RULE_MEMLOCK || rule->is_for_others || !wanted)
            continue;
        rule->seen++;
        if (locked + wanted <= rule->limit / page_bytes() || keeps_its_memory(faults, mkey))
            continue;
        rule_fire(rule);
        return via_fail(-ENOMEM,
                        "%" PRIu64 " KiB of pages are locked, and %" PRIu64 " more would exceed the limit: injected "
                        "fault '%s'",
                        locked * page_bytes() / 1024, wanted * page_bytes() / 1024, rule->text);
    }
    return 0;
}
