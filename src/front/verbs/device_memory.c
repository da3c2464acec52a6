/* Device memory: the NIC's own, which peers on this host map. */
#include "front.h"

enum { COPY_ALIGNMENT = 4, LOG_ALIGNMENT_MAX = 12 };

struct dm {
    struct ibv_dm verbs;
    /* Not always its context's: under the kernel, a forked child can allocate through its parent's context. */
    struct nic *nic;
    void *bytes;
    size_t length;
};

static bool holds(const struct dm *dm, uint64_t offset, size_t length)
{
    return offset <= dm->length && length <= dm->length - offset;
}

static int check_copy(const struct dm *dm, uint64_t offset, size_t length)
{
    if (dm->nic->inherited)
        return verbs_error_in("ibv_memcpy_*_dm", refuse_inherited());
    if (!holds(dm, offset, length))
        return verbs_error_in("ibv_memcpy_*_dm", via_fail(-EFAULT, "the range reaches outside the device memory"));
    return verbs_error_in("ibv_memcpy_*_dm",
                          (offset | length) % COPY_ALIGNMENT
                              ? via_fail(-EINVAL, "the offset and length must be multiples of %d", COPY_ALIGNMENT)
                              : 0);
}

static int copy_to(struct ibv_dm *verbs, uint64_t offset, const void *from, size_t length)
{
    const struct dm *dm = (struct dm *)verbs;
    int error = check_copy(dm, offset, length);
    if (!error)
        memcpy((char *)dm->bytes + offset, from, length);
    return error;
}

static int copy_from(void *to, struct ibv_dm *verbs, uint64_t offset, size_t length)
{
    const struct dm *dm = (struct dm *)verbs;
    int error = check_copy(dm, offset, length);
    if (!error)
        memcpy(to, (char *)dm->bytes + offset, length);
    return error;
}

static void return_quota(const struct dm *dm)
{
    atomic_fetch_sub(&dm->nic->device_memory_bytes, dm->length);
    nic_release(dm->nic);
}

static int allocate(struct dm *dm)
{
    int result = nic_acquire(&dm->nic);
    if (result)
        return result;
    bool fits = atomic_fetch_add(&dm->nic->device_memory_bytes, dm->length) + dm->length <= DEVICE_MEMORY_BYTES;
    result = fits ? via_alloc(dm->nic->native, dm->length, &dm->bytes)
                  : via_fail(-ENOMEM, "the device's %d bytes are used up", DEVICE_MEMORY_BYTES);
    if (result)
        return_quota(dm);
    return result;
}

struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
    if (attr->comp_mask)
        return verbs_null(-EOPNOTSUPP);
    if (attr->length > DEVICE_MEMORY_BYTES || attr->log_align_req > LOG_ALIGNMENT_MAX)
        return verbs_null(via_fail(-EINVAL, "it takes up to %d bytes, and a log_align_req of up to %d",
                                   DEVICE_MEMORY_BYTES, LOG_ALIGNMENT_MAX));
    struct dm *dm = object_new(context, OBJECT_DM, sizeof *dm);
    if (!dm)
        return NULL;
    dm->verbs = (struct ibv_dm){
        .context = context,
        .memcpy_to_dm = copy_to,
        .memcpy_from_dm = copy_from,
        .comp_mask = IBV_DM_MASK_HANDLE,
    };
    dm->length = attr->length;
    return object_finish(dm, allocate(dm));
}

int dm_release(struct ibv_dm *verbs)
{
    const struct dm *dm = (struct dm *)verbs;
    int result = via_free(dm->nic->native, dm->bytes);
    if (!result)
        return_quota(dm);
    return result;
}

int free_dm(struct ibv_dm *dm)
{
    return object_destroy(dm, OBJECT_DM);
}

struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *verbs, uint64_t offset, size_t length, unsigned access)
{
    const struct dm *dm = (struct dm *)verbs;
    if (!object_is(dm, OBJECT_DM, NULL) || !holds(dm, offset, length) || !(access & IBV_ACCESS_ZERO_BASED) ||
        access & IBV_ACCESS_ON_DEMAND)
        return verbs_null(
            via_fail(-EINVAL, "the region must lie within the device memory, and be zero-based and not on demand"));
    return mr_create(pd, verbs, (char *)dm->bytes + offset, length, 0, access);
}
