#include "block.h"

#include <search.h>

#include "nic.h"

/* Ranges that overlap are equal. */
static int compare_blocks(const void *left, const void *right)
{
    const struct block_name *a = &((const struct block *)left)->name, *b = &((const struct block *)right)->name;

    return (a->address >= b->address + b->length) - (b->address >= a->address + a->length);
}

/* A block that overlaps the range, or NULL. */
static struct block *block_find(struct via_nic *nic, uint64_t address, uint64_t length)
{
    struct block **node =
        tfind(&(struct block){.name = {.address = address, .length = length}}, &nic->blocks, compare_blocks);

    return node ? *node : NULL;
}

const struct block *block_around(struct via_nic *nic, struct range memory)
{
    const struct block *block = block_find(nic, memory.start, 1);

    return block && memory.end <= block->name.address + block->name.length ? block : NULL;
}

/* The tree gives any block that overlaps, so the search is repeated below each that it finds. */
static struct block *lowest_block_in(struct via_nic *nic, struct range memory)
{
    struct block *lowest = NULL, *block;

    while (memory.start < memory.end && (block = block_find(nic, memory.start, memory.end - memory.start))) {
        lowest = block;
        memory.end = block->name.address;
    }
    return lowest;
}

void blocks_add_users(struct via_nic *nic, struct range memory, uint64_t last_serial, int change)
{
    for (struct block *block; (block = lowest_block_in(nic, memory));) {
        if (block->serial <= last_serial)
            block->object.users += (uint32_t)change;
        memory.start = block->name.address + block->name.length;
    }
}

static void dispose_block(struct object *object)
{
    struct block *block = CONTAINER_OF(object, struct block, object);
    struct link *link = object->nic->link;

    if (!block->name.offset)
        return;
    tdelete(block, &object->nic->blocks, compare_blocks);
    link->direct->release(link, (void *)(uintptr_t)block->name.address, block->name.length, block->name.offset);
}

static int allocate(struct via_nic *nic, size_t length, void **memory)
{
    struct block *block = object_create(nic, OBJECT_BLOCK, sizeof *block, dispose_block);

    if (!block)
        return -ENOMEM;

    int error = nic->link->direct->allocate(nic->link, length, memory, &block->name.offset);
    if (!error) {
        block->name.address = (uintptr_t)*memory;
        block->name.length = length;
        block->serial = ++nic->last_block_serial;
        if (tsearch(block, &nic->blocks, compare_blocks))
            return 0;
    }
    object_free(&block->object);
    return fail_to(error ? error : -ENOMEM, "allocate shared memory");
}

int via_alloc(struct via_nic *nic, size_t length, void **memory)
{
    int error = length ? nic_enter(nic) : via_fail(-EINVAL, "cannot allocate 0 bytes");

    return OUTERMOST(error ? error : nic_leave(nic, allocate(nic, length, memory)));
}

int via_free(struct via_nic *nic, void *memory)
{
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);

    struct block *block = block_find(nic, (uintptr_t)memory, 1);
    if (!block || block->name.address != (uintptr_t)memory)
        error = via_fail(-EINVAL, "%p did not come from via_alloc() on this NIC", memory);
    else if (block->object.users)
        error = via_fail(-EBUSY, "a region still covers this memory");
    else
        object_free(&block->object);
    return OUTERMOST(nic_leave(nic, error));
}
