#include "protection.h"

#include <errno.h>
#include <stdlib.h>

enum { FIRST_GRANTS = 64 };

const char *fault_text(enum fault fault, bool remote)
{
    static const char *const texts[FAULTS][2] = {
        [FAULT_KEY] = {"a piece's key names no region; it may have been deregistered",
                       "the peer used a key that names no region; it may have been deregistered"},
        [FAULT_DOMAIN] = {"a piece's region is in another domain than its queue",
                          "the peer used a region of another domain than the queue pair's"},
        [FAULT_RIGHT] = {"a piece's region lacks local write", "the peer used a region that lacks the right it needed"},
        [FAULT_RANGE] = {"a piece reaches outside its region", "the peer reached outside a region"},
    };

    return texts[fault][remote];
}

enum fault several_pieces_check(const struct grant_table *table, uint32_t domain, unsigned right,
                                const struct via_piece *piece, uint32_t length)
{
    enum fault fault = FAULT_NONE;

    for (; length && !fault; piece++) {
        uint32_t part = piece->length < length ? piece->length : length;
        if (part)
            fault = piece_check(table, domain, right, piece, part);
        length -= part;
    }
    return fault;
}

int grant_table_init(struct grant_table *table)
{
    *table = (struct grant_table){.grants = calloc(FIRST_GRANTS, sizeof *table->grants), .mask = FIRST_GRANTS - 1};
    return table->grants ? 0 : -ENOMEM;
}

/* At most half full, so that two draws find a place. Keys that differ in their low bits still do in one bit more. */
int grant_table_grow(struct grant_table *table)
{
    if (table->count <= table->mask / 2)
        return 0;

    struct grant_table larger = {.mask = table->mask * 2 + 1, .count = table->count};
    larger.grants = calloc((size_t)larger.mask + 1, sizeof *larger.grants);
    if (!larger.grants)
        return -ENOMEM;
    for (uint32_t i = 0; i <= table->mask; i++)
        if (table->grants[i].domain)
            *grant_find(&larger, table->grants[i].key) = table->grants[i];
    free(table->grants);
    *table = larger;
    return 0;
}
