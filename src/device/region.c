#include "region.h"

#include <inttypes.h>

#include "blob.h"
#include "block.h"
#include "domain.h"
#include "tap.h"
#include "window.h"

enum { DRAWS_FOR_AN_ENTRY = 16 };

struct via_region {
    struct object object; /* its users are the windows that are bound to it */
    struct via_domain *domain;
    uint32_t key; /* never changes, and so a hook may read it without the lock */
    struct mkey mkey;
    struct direct_region *published; /* NULL if peers cannot reach it directly */
    struct umem umem;                /* unless it is on demand */
    uint64_t last_block_serial;      /* the NIC's, when the umem was opened */
};

static struct range memory_of(const struct mkey *mkey)
{
    return range_at((const void *)(uintptr_t)(mkey->address + mkey->shift), mkey->length);
}

static bool has_umem(const struct mkey *mkey)
{
    return !(mkey->access & VIA_ACCESS_ON_DEMAND);
}

/* An on-demand region may well cover everything, and does not mind memory going away. */
static void count_in_blocks(const struct via_region *region, int change)
{
    if (has_umem(&region->mkey))
        blocks_add_users(region->object.nic, memory_of(&region->mkey), region->last_block_serial, change);
}

static bool wants_publishing(const struct mkey *mkey)
{
    return mkey->access & MKEY_PLAIN && mkey->access & (VIA_ACCESS_ALL & ~VIA_ACCESS_LOCAL_WRITE);
}

/* NULL unless peers could use this mkey directly, and its place in the direct table is free. */
static struct direct_region *vacant_direct_entry(struct via_nic *nic, const struct mkey *mkey)
{
    struct direct_table *direct_table = nic->link->direct_table;
    struct direct_region *published = direct_table ? &direct_table->regions[mkey->key % DIRECT_REGIONS] : NULL;

    return published && wants_publishing(mkey) && !atomic_load(&published->key) ? published : NULL;
}

static void publish(struct via_nic *nic, struct via_region *region)
{
    const struct mkey *mkey = &region->mkey;
    const struct block *block = block_around(nic, memory_of(mkey));

    region->published->mkey = *mkey;
    region->published->block = block ? block->name : (struct block_name){0};
    atomic_store_explicit(&region->published->key, mkey->key, memory_order_release);
}

/* The place may have gone to another region since, if the memory has changed. Needs no lock. */
static void unpublish(const struct via_region *region)
{
    struct direct_table *direct_table = region->object.nic->link->direct_table;
    uint32_t key = region->key;

    if (direct_table)
        atomic_compare_exchange_strong(&direct_table->regions[key % DIRECT_REGIONS].key, &key, 0);
}

static void withdraw_umem(struct umem *umem)
{
    unpublish(CONTAINER_OF(umem, struct via_region, umem));
}

static void pause_peers(struct accessor *accessor, bool paused)
{
    struct link *link = CONTAINER_OF(accessor, struct engine, dma.accessor)->link;

    if (link->direct)
        link->direct->pause(link, paused);
}

int regions_attach(struct engine *engine)
{
    struct accessor *accessor = &engine->dma.accessor;

    *accessor = (struct accessor){.pause = pause_peers, .withdraw = withdraw_umem};

    int error = umem_attach(accessor);
    if (error)
        accessor->pause = NULL;
    return error ? fail_to(error, "open /proc/self/maps") : 0;
}

void regions_detach(struct engine *engine)
{
    if (engine->dma.accessor.pause)
        umem_detach(&engine->dma.accessor);
}

const struct umem *umem_of_key(const struct via_nic *nic, uint32_t key)
{
    const struct mkey *mkey = mkey_find(&nic->mkeys, key);
    struct object *owner = key && mkey->key == key ? mkey->owner : NULL;

    if (owner && owner->kind == OBJECT_WINDOW)
        owner = window_region(owner);
    if (!owner || owner->kind != OBJECT_REGION)
        return NULL;

    const struct via_region *region = CONTAINER_OF(owner, struct via_region, object);
    return has_umem(&region->mkey) ? &region->umem : NULL;
}

/* The checked options of a region that is being registered or changed. */
struct plan {
    struct mkey mkey;
    unsigned sharing;
    bool is_in_block, keeps_umem;
};

static void install_mkey(struct via_region *region, struct via_domain *domain, const struct plan *plan)
{
    struct via_nic *nic = region->object.nic;
    const struct mkey *mkey = &plan->mkey;

    region->domain = domain;
    region->mkey = *mkey;
    region->mkey.owner = &region->object;
    mkey_add(&nic->mkeys, &region->mkey);
    TAP(nic, TAP_ADD_MKEY, .mkey = &region->mkey);
    domain->object.users++;
    if (!plan->keeps_umem)
        region->last_block_serial = nic->last_block_serial;
    count_in_blocks(region, 1);
    region->published = plan->keeps_umem && region->umem.has_changed ? NULL : vacant_direct_entry(nic, mkey);
    if (region->published)
        publish(nic, region);
    if (region->published && plan->keeps_umem && region->umem.has_changed) /* by another thread, just now */
        unpublish(region);
    if (has_umem(mkey) && !plan->keeps_umem)
        umem_open(&region->umem, &nic->engine->dma.accessor, memory_of(mkey), plan->sharing, plan->is_in_block);
}

/* Stops direct accesses, and waits for those under way. Packets still get through, so the key stays taken. */
static void unpublish_and_wait(struct via_region *region)
{
    if (!region->published)
        return;
    unpublish(region);
    region->published = NULL;
    direct_await_accesses(region->object.nic, access_token(0, region->key), access_token(0, UINT32_MAX));
}

static void revoke_mkey(struct via_region *region, bool keeps_umem)
{
    TAP(region->object.nic, TAP_REVOKE, .mkey = &region->mkey);
    nic_end_zero_copy(region->object.nic);
    if (has_umem(&region->mkey) && !keeps_umem)
        umem_close(&region->umem);
    mkey_remove(&region->object.nic->mkeys, region->key);
    count_in_blocks(region, -1);
    region->domain->object.users--;
}

static void dispose_region(struct object *object)
{
    struct via_region *region = CONTAINER_OF(object, struct via_region, object);

    /* No window may be bound to it while the lock is released. */
    mkey_find(&object->nic->mkeys, region->key)->access = 0;
    unpublish_and_wait(region);
    revoke_mkey(region, false);
}

int check_access(unsigned access, unsigned known)
{
    return access & ~known ? via_fail(-EINVAL, "access bits 0x%x do not apply", access & ~known) : 0;
}

/* Releases the lock meanwhile, since a file's pages may have to be read in. Our own blocks need none of that. */
static int check_memory(struct via_nic *nic, struct plan *plan)
{
    static const char *const faults[] = {
        [MAPPING_MISSING] = "is not mapped, or not accessible",
        [MAPPING_READ_ONLY] = "is read-only, but the rights asked for writing",
        [MAPPING_UNBACKED] = "reaches past the end of its file, or its file system has no room for it",
    };
    struct range memory = memory_of(&plan->mkey);

    plan->sharing = HAS_SHARED_PAGES;
    plan->is_in_block = block_around(nic, memory);
    if (plan->is_in_block)
        return 0;
    unsigned depth = nic_unlock(nic);
    struct mapping_verdict verdict = mappings_check(memory, plan->mkey.access & VIA_ACCESS_LOCAL_WRITE);
    nic_relock(nic, depth);
    plan->sharing = verdict.sharing;
    return verdict.fault ? via_fail(-EFAULT, "the memory at 0x%" PRIx64 " %s", verdict.address, faults[verdict.fault])
                         : 0;
}

/* `old` is the umem that the region is to keep, or NULL. */
static int make_plan(const struct via_region_options *options, const struct umem *old, struct plan *plan)
{
    struct mkey *mkey = &plan->mkey;
    uint64_t address = (uintptr_t)options->address;

    plan->keeps_umem = old;
    *mkey = (struct mkey){.address = options->base,
                          .length = options->length,
                          .domain = options->domain->id,
                          .access = options->access | MKEY_REGION,
                          .shift = address - options->base};
    if (CHECK_RESERVED(options) ||
        check_access(options->access, VIA_ACCESS_ALL | VIA_ACCESS_BIND | VIA_ACCESS_ON_DEMAND))
        return -EINVAL;
    if (address + options->length < address || options->base + options->length < options->base)
        return via_fail(-EINVAL, "%zu bytes at %p wrap around the address space", options->length, options->address);
    if (options->access & (VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_ATOMIC))
        mkey->access |= VIA_ACCESS_LOCAL_WRITE;

    struct via_nic *nic = options->domain->object.nic;
    int error = has_umem(mkey) && !(old && old->has_changed) ? check_memory(nic, plan) : 0;
    if (!error && nic->taps) {
        mkey->access |= MKEY_TAPPED;
        error = taps_run(nic, &(struct tap_event){TAP_REGISTER, .mkey = mkey})->error;
    }
    if (!mkey->shift && has_umem(mkey) && !nic->taps)
        mkey->access |= MKEY_PLAIN;
    return error;
}

static int add_region(const struct via_region_options *options, struct via_region **result)
{
    struct via_nic *nic = options->domain->object.nic;
    struct plan plan;
    int error = make_plan(options, NULL, &plan);

    if (error)
        return error;
    if (mkey_table_grow(&nic->mkeys))
        return fail_to(-ENOMEM, "register memory");

    struct via_region *region = object_create(nic, OBJECT_REGION, sizeof *region, dispose_region);
    if (!region)
        return -ENOMEM;
    /* A key decides its place in the direct table too, so try for one whose place there is vacant. */
    plan.mkey.key = mkey_draw_key(nic);
    for (int draws = 1;
         draws < DRAWS_FOR_AN_ENTRY && wants_publishing(&plan.mkey) && !vacant_direct_entry(nic, &plan.mkey); draws++)
        plan.mkey.key = mkey_draw_key(nic);
    region->key = plan.mkey.key;
    install_mkey(region, options->domain, &plan);
    *result = region;
    return 0;
}

int via_region_create(const struct via_region_options *options, struct via_region **region)
{
    if (!options || !options->domain)
        return OUTERMOST(via_fail(-EINVAL, "a region needs a domain"));

    struct via_nic *nic = options->domain->object.nic;
    int error = nic_enter(nic);
    return OUTERMOST(error ? error : nic_leave(nic, add_region(options, region)));
}

int via_region_register(struct via_domain *domain, void *address, size_t length, unsigned access,
                        struct via_region **region)
{
    struct via_region_options options = {
        .domain = domain, .address = address, .length = length, .base = (uintptr_t)address, .access = access};

    return OUTERMOST(via_region_create(&options, region));
}

static const char has_windows[] = "a window is still bound to the region";

static int change_region(struct via_region *region, const struct via_region_options *options)
{
    struct plan plan;

    if (!options || !options->domain || options->domain->object.nic != region->object.nic)
        return via_fail(-EINVAL, "a region needs a domain of its own NIC");

    struct via_region_options wanted = *options;
    struct range memory = memory_of(&region->mkey);
    bool has_same_pages = wanted.access & VIA_ACCESS_SAME_PAGES;
    if (has_same_pages && ((uintptr_t)wanted.address != memory.start || wanted.length != memory.end - memory.start))
        return via_fail(-EINVAL, "a region that keeps its pages must keep its address and length");
    wanted.access &= ~(unsigned)VIA_ACCESS_SAME_PAGES;

    bool keeps_umem = has_same_pages && has_umem(&region->mkey) && !(wanted.access & VIA_ACCESS_ON_DEMAND);
    int error = make_plan(&wanted, keeps_umem ? &region->umem : NULL, &plan);
    if (error)
        return error;
    /* This may release the lock, and so another thread may bind a window, or publish it again. */
    while (region->published && !region->object.users)
        unpublish_and_wait(region);
    if (region->object.users)
        return via_fail(-EBUSY, has_windows);
    plan.mkey.key = region->key;
    revoke_mkey(region, plan.keeps_umem);
    install_mkey(region, options->domain, &plan);
    return 0;
}

int via_region_change(struct via_region *region, const struct via_region_options *options)
{
    int error = nic_enter(region->object.nic);

    return OUTERMOST(error ? error : nic_leave(region->object.nic, change_region(region, options)));
}

int via_region_deregister(struct via_region *region)
{
    return OUTERMOST(object_destroy(&region->object, has_windows));
}

static inline bool holds(struct range memory, const void *address, size_t length)
{
    uint64_t offset = (uintptr_t)address - memory.start, room = memory.end - memory.start;

    return offset <= room && length <= least(room - offset, UINT32_MAX);
}

static int fail_to_reach(const void *address)
{
    return via_fail(-EFAULT, "the bytes at %p are outside their region, or gone", address);
}

int via_region_load(struct via_region *region, const void *address, void *bytes, size_t length)
{
    struct engine *engine = object_enter(&region->object);

    if (!engine)
        return OUTERMOST(-ENODEV);

    bool is_loaded =
        holds(memory_of(&region->mkey), address, length) &&
        (!length || copy_memory(&engine->dma, &region->key, COPY_OUT, bytes, address, (uint32_t)length, 0));
    lock_release(&engine->lock);
    return OUTERMOST(is_loaded ? 0 : fail_to_reach(address));
}

int via_region_store(struct via_region *region, const struct via_word *words, int count)
{
    struct engine *engine = object_enter(&region->object);
    int stored = 0;

    if (UNLIKELY(!engine))
        return OUTERMOST(-ENODEV);

    struct range memory = memory_of(&region->mkey);
    for (; stored < count; stored++, words++) {
        order_after_earlier_writes();
        if (UNLIKELY((uintptr_t)words->address % sizeof words->value ||
                     !holds(memory, words->address, sizeof words->value) ||
                     !copy_memory(&engine->dma, &region->key, COPY_IN | COPY_IN_ORDER, words->address, &words->value,
                                  sizeof words->value, 0)))
            break;
    }
    lock_release(&engine->lock);
    if (stored || count <= 0)
        return OUTERMOST(stored);
    if ((uintptr_t)words->address % sizeof words->value)
        return OUTERMOST(via_fail(-EINVAL, "%p is not a multiple of 8", words->address));
    return OUTERMOST(fail_to_reach(words->address));
}

uint32_t via_region_key(const struct via_region *region)
{
    return region->key;
}

int via_region_export(const struct via_region *region, struct via_blob *blob)
{
    const struct mkey *mkey = &region->mkey;
    struct via_remote_region remote = {mkey->address, mkey->length, mkey->key, mkey->access & (MKEY_REGION - 1)};

    blob_pack(blob, BLOB_REGION, &remote, sizeof remote);
    return 0;
}

int via_region_import(const struct via_blob *blob, struct via_remote_region *remote)
{
    return OUTERMOST(blob_unpack(blob, BLOB_REGION, remote, sizeof *remote));
}
