/* Protection domains, and the regions in them. */
#include "nic.h"

enum { DRAWS_FOR_A_NOTICE = 16 };

struct via_region {
    struct object object;
    struct via_domain *domain;
    struct grant grant;
    struct region_notice *notice; /* NULL if peers cannot reach it directly */
};

int via_domain_create(struct via_nic *nic, struct via_domain **domain)
{
    int error = nic_enter(nic);

    if (error)
        return error;
    if (nic->last_domain_id == UINT32_MAX)
        return nic_leave(nic, fail(-ENOMEM, "this NIC has used up its domain numbers"));
    *domain = object_create(nic, OBJECT_DOMAIN, sizeof **domain, NULL);
    if (*domain)
        (*domain)->id = ++nic->last_domain_id;
    return nic_leave(nic, *domain ? 0 : -ENOMEM);
}

int via_domain_destroy(struct via_domain *domain)
{
    return object_destroy(&domain->object, "the domain still has regions, queue pairs or shared receive queues");
}

/* Counts a region in or out of each block that it overlaps. */
static void use_blocks(struct via_nic *nic, uint64_t start, uint64_t end, int change)
{
    while (start < end) {
        struct block *first = NULL;

        for (struct block *block; (!first || first->name.address > start) &&
                                  (block = block_find(nic, start, (first ? first->name.address : end) - start));)
            first = block;
        if (!first)
            return;
        first->object.users += (uint32_t)change;
        start = first->name.address + first->name.length;
    }
}

static void dispose_region(struct object *object)
{
    struct via_region *region = CONTAINER_OF(object, struct via_region, object);
    struct via_nic *nic = object->nic;
    const struct grant *grant = &region->grant;

    *grant_find(&nic->grants, grant->key) = (struct grant){0};
    nic->grants.count--;
    if (region->notice) {
        atomic_store(&region->notice->key, 0);
        nic_await_accesses(nic, access_token(0, grant->key), access_token(0, UINT32_MAX));
    }
    use_blocks(nic, grant->address, grant->address + grant->length, -1);
    region->domain->object.users--;
}

/* Draws a key that has a free place in the table and, if it comes soon, on the board too. */
static void draw_key(struct via_nic *nic, struct via_region *region)
{
    struct board *board = nic->link->board;
    bool wants_notice = board && region->grant.access & ~(unsigned)VIA_ACCESS_LOCAL_WRITE;

    for (int draws = 0;; draws++) {
        uint32_t key = region->grant.key = nic_random(nic);

        if (!key || grant_find(&nic->grants, key)->domain)
            continue;
        if (!wants_notice || draws >= DRAWS_FOR_A_NOTICE)
            return;
        if (!atomic_load(&board->regions[key % REGION_NOTICES].key)) {
            region->notice = &board->regions[key % REGION_NOTICES];
            return;
        }
    }
}

static void post_notice(struct via_nic *nic, struct via_region *region)
{
    const struct grant *grant = &region->grant;
    const struct block *block = block_find(nic, grant->address, 1);

    if (block && grant->address + grant->length > block->name.address + block->name.length)
        block = NULL;
    region->notice->grant = *grant;
    region->notice->block = block ? block->name : (struct block_name){0};
    atomic_store_explicit(&region->notice->key, grant->key, memory_order_release);
}

static int add_region(struct via_domain *domain, struct grant grant, struct via_region **result)
{
    struct via_nic *nic = domain->object.nic;
    int error = mapping_check(nic->maps_fd, grant.address, grant.length, grant.access & VIA_ACCESS_LOCAL_WRITE);

    if (error)
        return error;
    if (grant_table_grow(&nic->grants))
        return fail_to(-ENOMEM, "register memory");

    struct via_region *region = object_create(nic, OBJECT_REGION, sizeof *region, dispose_region);
    if (!region)
        return -ENOMEM;
    region->domain = domain;
    region->grant = grant;
    draw_key(nic, region);
    *grant_find(&nic->grants, region->grant.key) = region->grant;
    nic->grants.count++;
    domain->object.users++;
    use_blocks(nic, grant.address, grant.address + grant.length, 1);
    if (region->notice)
        post_notice(nic, region);
    *result = region;
    return 0;
}

int check_access(unsigned access)
{
    unsigned unknown = access & ~(unsigned)VIA_ACCESS_ALL;

    return unknown ? fail(-EINVAL, "unknown access bits 0x%x", unknown) : 0;
}

int via_region_register(struct via_domain *domain, void *address, size_t length, unsigned access,
                        struct via_region **region)
{
    struct grant grant = {.address = (uintptr_t)address, .length = length, .domain = domain->id, .access = access};

    if (check_access(access))
        return -EINVAL;
    if (grant.address + length < grant.address)
        return fail(-EINVAL, "%zu bytes at %p wrap around the address space", length, address);
    if (access & (VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_ATOMIC))
        grant.access |= VIA_ACCESS_LOCAL_WRITE;

    int error = nic_enter(domain->object.nic);
    return error ? error : nic_leave(domain->object.nic, add_region(domain, grant, region));
}

int via_region_deregister(struct via_region *region)
{
    return object_destroy(&region->object, NULL);
}

uint32_t via_region_key(const struct via_region *region)
{
    return region->grant.key;
}

int via_region_export(const struct via_region *region, struct via_blob *blob)
{
    const struct grant *grant = &region->grant;
    struct via_remote_region remote = {grant->address, grant->length, grant->key, grant->access};

    blob_pack(blob, BLOB_REGION, &remote, sizeof remote);
    return 0;
}

int via_region_import(const struct via_blob *blob, struct via_remote_region *remote)
{
    return blob_unpack(blob, BLOB_REGION, remote, sizeof *remote);
}
