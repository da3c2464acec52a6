/* Protection domains, and the regions in them. */
#include <inttypes.h>

#include "reference.h"
#include "tap.h"

enum { DRAWS_FOR_A_NOTICE = 16 };

struct via_region {
    struct object object; /* its users are the windows that are bound to it */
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
        return nic_leave(nic, via_fail(-ENOMEM, "this NIC has used up its domain numbers"));
    *domain = object_create(nic, OBJECT_DOMAIN, sizeof **domain, NULL);
    if (*domain)
        (*domain)->id = ++nic->last_domain_id;
    return nic_leave(nic, *domain ? 0 : -ENOMEM);
}

int via_domain_destroy(struct via_domain *domain)
{
    return object_destroy(&domain->object,
                          "the domain still has regions, windows, sync events, queue pairs or shared receive queues");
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

static uint64_t start_of(const struct grant *grant)
{
    return grant->address + grant->shift;
}

/* An on-demand region may well cover everything, and does not mind memory going away. */
static void count_in_blocks(struct via_nic *nic, const struct grant *grant, int change)
{
    if (!(grant->access & VIA_ACCESS_ON_DEMAND))
        use_blocks(nic, start_of(grant), start_of(grant) + grant->length, change);
}

static bool wants_notice(const struct grant *grant)
{
    return grant->access & GRANT_PLAIN && grant->access & (VIA_ACCESS_ALL & ~VIA_ACCESS_LOCAL_WRITE);
}

/* NULL unless peers could use a notice of this grant, and its place on the board is free. */
static struct region_notice *free_notice(struct via_nic *nic, const struct grant *grant)
{
    struct board *board = nic->link->board;
    struct region_notice *notice = board ? &board->regions[grant->key % REGION_NOTICES] : NULL;

    return notice && wants_notice(grant) && !atomic_load(&notice->key) ? notice : NULL;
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

static void put_in_force(struct via_region *region, struct via_domain *domain, const struct grant *grant)
{
    struct via_nic *nic = region->object.nic;

    region->domain = domain;
    region->grant = *grant;
    region->grant.owner = &region->object;
    grant_add(&nic->grants, &region->grant);
    TAP(nic, SEEN_GRANT, .grant = &region->grant);
    domain->object.users++;
    count_in_blocks(nic, grant, 1);
    region->notice = free_notice(nic, grant);
    if (region->notice)
        post_notice(nic, region);
}

/* Stops direct accesses, and waits for those under way. Packets still get through, so the key stays taken. */
static void withdraw_notice(struct via_region *region)
{
    if (!region->notice)
        return;
    atomic_store(&region->notice->key, 0);
    region->notice = NULL;
    nic_await_accesses(region->object.nic, access_token(0, region->grant.key), access_token(0, UINT32_MAX));
}

static void revoke_grant(struct via_region *region)
{
    TAP(region->object.nic, SEEN_REVOKE, .grant = &region->grant);
    nic_recall(region->object.nic);
    grant_remove(&region->object.nic->grants, region->grant.key);
    count_in_blocks(region->object.nic, &region->grant, -1);
    region->domain->object.users--;
}

static void dispose_region(struct object *object)
{
    struct via_region *region = CONTAINER_OF(object, struct via_region, object);

    /* No window may be bound to it while the lock is released. */
    grant_find(&object->nic->grants, region->grant.key)->access = 0;
    withdraw_notice(region);
    revoke_grant(region);
}

int check_access(unsigned access, unsigned known)
{
    return access & ~known ? via_fail(-EINVAL, "access bits 0x%x do not apply", access & ~known) : 0;
}

static int check_memory(struct via_nic *nic, const struct grant *grant)
{
    uint64_t gap = 0;
    int error =
        mapping_find_gap(nic->maps_fd, start_of(grant), grant->length, grant->access & VIA_ACCESS_LOCAL_WRITE, &gap);

    if (error == -EFAULT)
        return via_fail(error, "the memory at 0x%" PRIx64 " is not mapped, or not accessible", gap);
    if (error == -EROFS)
        return via_fail(-EFAULT, "the memory at 0x%" PRIx64 " is read-only, but the rights asked for writing", gap);
    return error ? fail_to(error, "read /proc/self/maps") : 0;
}

static int make_grant(const struct via_region_options *options, struct grant *grant)
{
    uint64_t address = (uintptr_t)options->address;

    *grant = (struct grant){.address = options->base,
                            .length = options->length,
                            .domain = options->domain->id,
                            .access = options->access | GRANT_REGION,
                            .shift = address - options->base};
    if (check_access(options->access, VIA_ACCESS_ALL | VIA_ACCESS_BIND | VIA_ACCESS_ON_DEMAND))
        return -EINVAL;
    if (address + options->length < address || options->base + options->length < options->base)
        return via_fail(-EINVAL, "%zu bytes at %p wrap around the address space", options->length, options->address);
    if (options->access & (VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_ATOMIC))
        grant->access |= VIA_ACCESS_LOCAL_WRITE;

    struct via_nic *nic = options->domain->object.nic;
    int error = options->access & VIA_ACCESS_ON_DEMAND ? 0 : check_memory(nic, grant);
    if (!error && nic->taps) {
        grant->access |= GRANT_TAPPED;
        error = taps_show(nic, &(struct sighting){SEEN_REGISTER, .grant = grant})->error;
    }
    if (!grant->shift && !(grant->access & GRANT_PROBED))
        grant->access |= GRANT_PLAIN;
    return error;
}

static int add_region(const struct via_region_options *options, struct via_region **result)
{
    struct via_nic *nic = options->domain->object.nic;
    struct grant grant;
    int error = make_grant(options, &grant);

    if (error)
        return error;
    if (grant_table_grow(&nic->grants))
        return fail_to(-ENOMEM, "register memory");

    struct via_region *region = object_create(nic, OBJECT_REGION, sizeof *region, dispose_region);
    if (!region)
        return -ENOMEM;
    grant.key = grant_draw_key(nic);
    for (int draws = 1; draws < DRAWS_FOR_A_NOTICE && wants_notice(&grant) && !free_notice(nic, &grant); draws++)
        grant.key = grant_draw_key(nic);
    put_in_force(region, options->domain, &grant);
    *result = region;
    return 0;
}

int via_region_create(const struct via_region_options *options, struct via_region **region)
{
    if (!options || !options->domain)
        return via_fail(-EINVAL, "a region needs a domain");

    struct via_nic *nic = options->domain->object.nic;
    int error = nic_enter(nic);
    return error ? error : nic_leave(nic, add_region(options, region));
}

int via_region_register(struct via_domain *domain, void *address, size_t length, unsigned access,
                        struct via_region **region)
{
    return via_region_create(&(struct via_region_options){domain, address, length, (uintptr_t)address, access}, region);
}

static const char has_windows[] = "a window is still bound to the region";

static int change_region(struct via_region *region, const struct via_region_options *options)
{
    struct grant grant;

    if (!options || !options->domain || options->domain->object.nic != region->object.nic)
        return via_fail(-EINVAL, "a region needs a domain of its own NIC");

    int error = make_grant(options, &grant);
    if (error)
        return error;
    /* This may release the lock, and so another thread may bind a window, or post a new notice. */
    while (region->notice && !region->object.users)
        withdraw_notice(region);
    if (region->object.users)
        return via_fail(-EBUSY, has_windows);
    grant.key = region->grant.key;
    revoke_grant(region);
    put_in_force(region, options->domain, &grant);
    return 0;
}

int via_region_change(struct via_region *region, const struct via_region_options *options)
{
    int error = nic_enter(region->object.nic);

    return error ? error : nic_leave(region->object.nic, change_region(region, options));
}

int via_region_deregister(struct via_region *region)
{
    return object_destroy(&region->object, has_windows);
}

uint32_t via_region_key(const struct via_region *region)
{
    return region->grant.key;
}

int via_region_export(const struct via_region *region, struct via_blob *blob)
{
    const struct grant *grant = &region->grant;
    struct via_remote_region remote = {grant->address, grant->length, grant->key, grant->access & (GRANT_REGION - 1)};

    blob_pack(blob, BLOB_REGION, &remote, sizeof remote);
    return 0;
}

int via_region_import(const struct via_blob *blob, struct via_remote_region *remote)
{
    return blob_unpack(blob, BLOB_REGION, remote, sizeof *remote);
}
