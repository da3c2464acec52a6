#include "address_table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "nic.h"

struct numbered_address {
    struct via_address address; /* first, so that a bare one serves as a key */
    uint16_t number;
};

static bool make_room(struct address_table *table)
{
    if (table->count & (table->count + 1)) /* it has room for one less than a power of two */
        return true;

    struct numbered_address **entries = reallocarray(table->entries, 2 * table->count + 1, sizeof(void *));
    if (entries)
        table->entries = entries;
    return entries;
}

static uint16_t number_of(struct address_table *table, const struct via_address *address, uint32_t most)
{
    struct numbered_address **found = tfind(address, &table->tree, address_compare);

    if (found)
        return (*found)->number;

    struct numbered_address *entry = table->count < most && make_room(table) ? malloc(sizeof *entry) : NULL;
    if (entry)
        *entry = (struct numbered_address){*address, (uint16_t)table->count};
    if (!entry || !tsearch(entry, &table->tree, address_compare)) {
        free(entry);
        return ADDRESS_UNNUMBERED;
    }
    table->entries[table->count++] = entry;
    return entry->number;
}

int address_table_add(struct address_table *table, const struct via_address *address)
{
    uint16_t number = number_of(table, address, ADDRESS_UNNUMBERED);

    if (number != ADDRESS_UNNUMBERED)
        return number;
    return table->count < ADDRESS_UNNUMBERED
               ? fail_to(-ENOMEM, "number an address")
               : via_fail(-ENOMEM, "the NIC has numbered %d addresses, which is its limit", ADDRESS_UNNUMBERED);
}

uint16_t address_table_hear(struct address_table *table, const struct via_address *address)
{
    return number_of(table, address, ADDRESS_UNNUMBERED / 2);
}

void address_table_fini(struct address_table *table)
{
    tdestroy(table->tree, free);
    free(table->entries);
}

int via_nic_find_address(struct via_nic *nic, uint32_t number, struct via_address *address)
{
    int error = nic_lock(nic);

    if (error)
        return OUTERMOST(error);
    if (number < nic->addresses.count)
        *address = nic->addresses.entries[number]->address;
    else
        error = via_fail(-ENOENT, "no address has number %u", number);
    lock_release(&nic->engine->lock);
    return OUTERMOST(error);
}
