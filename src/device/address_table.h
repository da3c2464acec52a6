/* The numbers by which completions name the sources of datagrams. An address keeps its own for as long as the NIC
 * lasts, so one in a completion that waits never goes stale. */
#pragma once

#include "base/common.h"
#include "viaduct.h"

enum { ADDRESS_UNNUMBERED = VIA_SOURCE_UNKNOWN - 1 };

struct address_table {
    void *tree;                        /* for tsearch(), of `entries` */
    struct numbered_address **entries; /* by number */
    uint32_t count;
};

/* Returns its number, or -ENOMEM. */
int address_table_add(struct address_table *table, const struct via_address *address);
/* The same for the source of a datagram. Peers choose those, so they may fill only half of the table, and beyond that
 * it returns ADDRESS_UNNUMBERED. */
uint16_t address_table_hear(struct address_table *table, const struct via_address *address);
void address_table_fini(struct address_table *table);
