/* Blocks: memory from via_alloc(), which peers on this host map. */
#pragma once

#include "direct_table.h"
#include "object.h"

struct block {
    struct object object; /* its users are regions */
    struct block_name name;
    uint64_t serial; /* counts up, from nic->last_block_serial */
};

/* The block that holds all of the memory, or NULL. */
const struct block *block_around(struct via_nic *nic, struct range memory);
/* Counts a region in or out of each block that its memory overlaps, up to that serial number. A block that is newer
 * than the region can only have the addresses of memory that has been unmapped under it. */
void blocks_add_users(struct via_nic *nic, struct range memory, uint64_t last_serial, int change);
