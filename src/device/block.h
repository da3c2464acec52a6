/* Blocks: memory from via_alloc(), which peers on this host map. */
#pragma once

#include "direct_table.h"
#include "object.h"

struct block {
    struct object object; /* its users are regions */
    struct block_name name;
};

/* The block that holds all of the memory, or NULL. */
const struct block *block_around(struct via_nic *nic, struct range memory);
/* Counts a region in or out of each block that its memory overlaps. */
void blocks_add_users(struct via_nic *nic, struct range memory, int change);
