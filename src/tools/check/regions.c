/* Whether the memory behind a key is still there. */
#include <sys/mman.h>

#include "base/syscall.h"
#include "check.h"
#include "device/region.h"

static struct checked_region *find_region(struct checker *checker, uint32_t key)
{
    if (!checker->last_region || checker->last_region->key != key)
        checker->last_region = HASH_RECORD(hash_table_find(&checker->regions, key), struct checked_region, entry);
    return checker->last_region;
}

/* A region that there is no memory to note goes unchecked. */
void check_mkey(struct checker *checker, const struct mkey *mkey)
{
    struct checked_region *region =
        mkey->length && !(mkey->access & VIA_ACCESS_ON_DEMAND) ? calloc(1, sizeof *region) : NULL;

    if (!region)
        return;
    region->key = mkey->key;
    region->umem = umem_of_key(checker->tap.nic, mkey->key);
    region->registered = stack_take();
    region->memory.interval.range = range_at((const void *)(uintptr_t)(mkey->address + mkey->shift), mkey->length);
    hash_table_add(&checker->regions, &region->entry, region->key);
    freed_track(&region->memory);
}

/* Programs deregister before they destroy their queue pairs all the time, so only a later use is a mistake. */
void check_revoke(struct checker *checker, const struct mkey *mkey)
{
    struct checked_region *region = find_region(checker, mkey->key);

    checker->revocations[checker->revocation_count++ % REVOCATIONS_KEPT] = (struct revocation){mkey->key, stack_take()};
    if (!region)
        return;
    freed_untrack(&region->memory);
    hash_table_remove(&checker->regions, &region->entry);
    checker->last_region = NULL;
    free(region);
}

struct stack *revocation_of(const struct checker *checker, uint32_t key)
{
    const struct mkey *mkey = mkey_find(&checker->tap.nic->mkeys, key);

    if (mkey->key == key && mkey->domain)
        return NULL;
    for (uint64_t age = 1; age <= REVOCATIONS_KEPT; age++) {
        const struct revocation *each = &checker->revocations[(checker->revocation_count - age) % REVOCATIONS_KEPT];
        if (each->key == key)
            return each->stack;
    }
    return NULL;
}

struct checked_region *region_of_piece(struct checker *checker, const struct via_piece *piece, uint32_t domain,
                                       uint8_t **bytes)
{
    const struct mkey *mkey = mkey_find(&checker->tap.nic->mkeys, piece->key);

    if (!piece->length || mkey_check(mkey, piece->key, domain, MKEY_REGION, (uintptr_t)piece->address, piece->length))
        return NULL;
    *bytes = (uint8_t *)((uintptr_t)piece->address + mkey->shift);
    return find_region(checker, piece->key);
}

void *note_departure(void)
{
    return stack_take();
}

/* For memory that has gone by a way that nothing heard of. */
static bool is_unmapped(struct range range)
{
    return RAW_SYSCALL(msync, page_down(range.start), range.end - page_down(range.start), MS_ASYNC) == -ENOMEM;
}

static bool has_departed(const struct umem *umem, struct range range, struct hole *hole)
{
    void *note = NULL;
    bool found = umem && umem->has_changed && umem_has_hole(umem, range, &note);

    *hole = (struct hole){.is_unmapped = true, .stack = note};
    return found;
}

/* Asking the kernel is slow. With the allocator hooked it finds only what bypasses libc, so once a tick is enough. */
static __attribute__((noinline)) bool report_if_gone(struct checker *checker, struct checked_region *region,
                                                     const struct umem *umem, struct range range, const char *user,
                                                     struct stack *posted)
{
    struct hole hole;

    if (!has_departed(umem, range, &hole) && (!region || !freed_find_hole(&region->memory, range, &hole))) {
        if (region && region->probed_tick == checker->tick)
            return false;
        if (!is_unmapped(range)) {
            if (region && allocator_is_hooked())
                region->probed_tick = checker->tick;
            return false;
        }
    }

    struct stack *registered = region ? region->registered : NULL;
    const char *change = hole.is_unmapped ? "unmapped" : "freed";
    finding(MISTAKE_GONE,
            (struct evidence){{{"posted", posted}, {change, hole.stack}, {"registered", registered}},
                              hole.stack ? hole.stack : registered},
            "%s uses %zu bytes at %p, which were %s while registered", user, (size_t)(range.end - range.start),
            (void *)range.start, change);
    return true;
}

bool memory_is_gone(struct checker *checker, struct checked_region *region, const void *bytes, size_t length,
                    const char *user, struct stack *posted)
{
    if (!region->memory.hole_count && !region->umem->has_changed && region->probed_tick == checker->tick)
        return false;
    return report_if_gone(checker, region, region->umem, range_at(bytes, length), user, posted);
}

int check_nic_access(struct checker *checker, const struct tap_event *access)
{
    if (access->writing)
        note_nic_write(checker, range_at(access->bytes, access->length));

    if (checker->is_releasing && !access->writing) /* a request is looked at again when it is polled */
        return 0;

    static const char user[] = "a peer, or work that was posted earlier,";
    struct checked_region *region = find_region(checker, access->mkey->key); /* none for a window */
    const struct umem *umem = region ? region->umem : umem_of_key(checker->tap.nic, access->mkey->key);
    if (!umem)
        return 0;

    bool is_gone = region ? memory_is_gone(checker, region, access->bytes, access->length, user, NULL)
                          : report_if_gone(checker, NULL, umem, range_at(access->bytes, access->length), user, NULL);
    return is_gone ? -EFAULT : 0;
}

bool nic_has_written(const struct checker *checker, struct range range, uint64_t since)
{
    if (checker->write_count - since > WRITES_KEPT)
        return true;
    for (uint64_t i = checker->write_count; i != since; i--)
        if (range_overlaps(checker->writes[(i - 1) % WRITES_KEPT], range))
            return true;
    return false;
}
