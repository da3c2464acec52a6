#include "mkey.h"

#include <stdlib.h>

#include "tap.h"

enum { FIRST_MKEYS = 64 };

const char *violation_text(enum violation violation, bool remote)
{
    static const char *const texts[VIOLATIONS][2] = {
        [VIOLATION_KEY] = {"a piece's key names no region", "the peer used a key that names no region"},
        [VIOLATION_REVOKED] = {"a piece's key was deregistered", "the peer used a key that was deregistered"},
        [VIOLATION_DOMAIN] = {"a piece's region is in another domain than its queue",
                              "the peer used a region of another domain than the queue pair's"},
        [VIOLATION_RIGHT] = {"a piece's region lacks local write",
                             "the peer used a region that lacks the right it needed"},
        [VIOLATION_RANGE] = {"a piece reaches outside its region", "the peer reached outside a region"},
        [VIOLATION_UNMAPPED] = {"a piece's memory is freed, unmapped, protected or past its file's end",
                                "the peer reached memory that is freed, unmapped, protected or past its file's end"},
    };

    return texts[violation][remote];
}

enum violation mkey_probe(struct via_nic *nic, const struct mkey *mkey, uint64_t address, uint64_t length, bool writing)
{
    if (!length || !(mkey->access & MKEY_TAPPED))
        return VIOLATION_NONE;

    const void *bytes = (const void *)(uintptr_t)(address + mkey->shift);
    struct tap_event access = {TAP_ACCESS, .mkey = mkey, .bytes = bytes, .length = length, .writing = writing};
    return taps_run(nic, &access)->error ? VIOLATION_UNMAPPED : VIOLATION_NONE;
}

int mkey_table_init(struct mkey_table *table)
{
    *table = (struct mkey_table){.mkeys = calloc(FIRST_MKEYS, sizeof *table->mkeys), .mask = FIRST_MKEYS - 1};
    return table->mkeys ? 0 : -ENOMEM;
}

/* The table stays at most half full, so a free place takes two draws on average. Doubling it makes no collision, since
 * it only adds a bit to each key's index. */
int mkey_table_grow(struct mkey_table *table)
{
    if (table->count <= table->mask / 2)
        return 0;

    struct mkey_table larger = {.mask = table->mask * 2 + 1, .count = table->count};
    larger.mkeys = calloc((size_t)larger.mask + 1, sizeof *larger.mkeys);
    if (!larger.mkeys)
        return -ENOMEM;
    for (uint32_t i = 0; i <= table->mask; i++)
        if (table->mkeys[i].domain)
            *mkey_find(&larger, table->mkeys[i].key) = table->mkeys[i];
    free(table->mkeys);
    *table = larger;
    return 0;
}

uint32_t mkey_draw_key(struct via_nic *nic)
{
    for (;;) {
        uint32_t key = nic_random(nic);
        if (key >> KEY_TAG_BITS && !mkey_find(&nic->mkeys, key)->domain)
            return key;
    }
}

void mkey_add(struct mkey_table *table, const struct mkey *mkey)
{
    *mkey_find(table, mkey->key) = *mkey;
    table->count++;
}

void mkey_remove(struct mkey_table *table, uint32_t key)
{
    *mkey_find(table, key) = (struct mkey){.key = mkey_find(table, key)->key};
    table->count--;
}
