/* Memory regions. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "front.h"

static_assert((int)IBV_ACCESS_LOCAL_WRITE == VIA_ACCESS_LOCAL_WRITE &&
                  (int)IBV_ACCESS_REMOTE_WRITE == VIA_ACCESS_REMOTE_WRITE &&
                  (int)IBV_ACCESS_REMOTE_READ == VIA_ACCESS_REMOTE_READ &&
                  (int)IBV_ACCESS_REMOTE_ATOMIC == VIA_ACCESS_REMOTE_ATOMIC,
              "rights pass through unconverted");

/* Returns the native access, or an error. */
static int convert_access(unsigned access)
{
    const unsigned known = VIA_ACCESS_ALL | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
                           IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;
    if (access & (ACCESS_FLUSH_GLOBAL | ACCESS_FLUSH_PERSISTENT))
        return -EOPNOTSUPP;
    if (access & known & ~(unsigned)(EFA_ACCESS | IBV_ACCESS_OPTIONAL_RANGE) &&
        efa_lacks("access but local write, remote read and remote write"))
        return -EOPNOTSUPP;
    if (access & ~known)
        return via_fail(-EINVAL, "access bits 0x%x are unknown", access & ~known);
    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE))
        return via_fail(-EINVAL, "remote write and remote atomic need IBV_ACCESS_LOCAL_WRITE too");
    return (int)(access & VIA_ACCESS_ALL) | (access & IBV_ACCESS_MW_BIND ? VIA_ACCESS_BIND : 0) |
           (access & IBV_ACCESS_ON_DEMAND ? VIA_ACCESS_ON_DEMAND : 0);
}

struct ibv_mr *mr_create(struct ibv_pd *pd, struct ibv_dm *dm, void *address, size_t length, uint64_t base,
                         unsigned access)
{
    int native_access = convert_access(access);
    if (native_access < 0)
        return verbs_null_in("ibv_reg_mr", native_access);
    if (!object_is(pd, OBJECT_PD, dm ? dm->context : NULL))
        return verbs_null_in("ibv_reg_mr", -EINVAL);
    if (!length && is_efa())
        return verbs_null_in("ibv_reg_mr", via_fail(-EINVAL, "an EFA takes no region of 0 bytes"));
    struct mr *mr = object_new(pd->context, OBJECT_MR, sizeof *mr);
    if (!mr)
        return NULL;
    mr->dm = dm;
    mr->options = (struct via_region_options){
        .domain = object_of(pd)->native.domain,
        .address = address,
        .length = length,
        .base = access & IBV_ACCESS_ZERO_BASED ? 0 : base,
        .access = (unsigned)native_access,
    };
    mr->verbs = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = dm ? NULL : address, .length = length};
    object_use(mr, pd);
    object_use(mr, dm);
    struct via_region **region = &object_of(mr)->native.region;
    int result = via_region_create(&mr->options, region);
    if (!result && !(access & IBV_ACCESS_ON_DEMAND))
        checked_region(length);
    if (!result)
        mr->verbs.lkey = mr->verbs.rkey = via_region_key(*region);
    return object_finish(mr, result);
}

static uintptr_t page_offset(uintptr_t address)
{
    return address & ((uintptr_t)getpagesize() - 1);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
    if (page_offset(iova) != page_offset((uintptr_t)addr)) /* hardware translates whole pages */
        return verbs_null(via_fail(-EINVAL, "the iova and the address must lie equally far into their pages"));
    return mr_create(pd, NULL, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

static int check_init_attr(const struct ibv_pd *pd, const struct mr_init_attr *attr)
{
    const uint64_t dmabuf = REG_MR_FD | REG_MR_FD_OFFSET | REG_MR_IOVA;
    const uint64_t known = dmabuf | REG_MR_ADDR | REG_MR_BUF;
    if (attr->comp_mask & ~known || attr->comp_mask == dmabuf)
        return -EOPNOTSUPP;
    if (!(attr->comp_mask & REG_MR_ADDR) || attr->comp_mask & (REG_MR_FD | REG_MR_FD_OFFSET))
        return via_fail(-EINVAL, "comp_mask must name an address, and then no descriptor or offset");
    return attr->comp_mask & REG_MR_BUF ? buf_check(attr->buf, pd, attr->addr, attr->length) : 0;
}

struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, const struct mr_init_attr *attr)
{
    int result = check_init_attr(pd, attr);
    if (result)
        return verbs_null(result);
    uint64_t iova = attr->comp_mask & REG_MR_IOVA ? attr->iova : (uintptr_t)attr->addr;
    return ibv_reg_mr_iova2(pd, attr->addr, attr->length, iova, (unsigned)attr->access);
}

static int change(struct mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length, int access)
{
    struct via_region_options options = mr->options;
    int native_access = flags & IBV_REREG_MR_CHANGE_ACCESS ? convert_access((unsigned)access) : (int)options.access;
    if (!(flags & IBV_REREG_MR_CHANGE_PD))
        pd = mr->verbs.pd;
    if (efa_lacks("ibv_rereg_mr"))
        return -EOPNOTSUPP;
    if (native_access < 0)
        return native_access;
    if (!object_is(pd, OBJECT_PD, mr->verbs.context))
        return -EINVAL;
    if (!flags)
        return via_fail(-EINVAL, "the flags name no change");
    if (mr->dm)
        return via_fail(-EINVAL, "a region of device memory cannot change");
    if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
        options = (struct via_region_options){.address = address, .length = length, .base = (uintptr_t)address};
    if (access & IBV_ACCESS_ZERO_BASED)
        options.base = 0;
    options.domain = object_of(pd)->native.domain;
    options.access = (unsigned)native_access;

    struct via_region_options asked = options;
    asked.access |= flags & IBV_REREG_MR_CHANGE_TRANSLATION ? 0 : VIA_ACCESS_SAME_PAGES;
    int result = fault_check_device(mr->verbs.context, "ibv_rereg_mr");
    if (!result)
        result = via_region_change(object_of(mr)->native.region, &asked);
    if (result)
        return result;
    mr->options = options;
    mr->verbs.pd = pd;
    mr->verbs.addr = options.address;
    mr->verbs.length = options.length;

    /* Other threads read these to say what keeps an object busy. */
    int cancel_state = context_lock(context_of(pd->context));
    object_drop_uses(mr);
    object_use(mr, pd);
    context_unlock(context_of(pd->context), cancel_state);
    return 0;
}

/* What libibverbs checks before it asks the kernel. */
static int check_change(int flags, const void *address, size_t length, int access)
{
    if (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED || (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS)))
        return via_fail(-EINVAL, "flags 0x%x name an unknown change, or not that of the access", (unsigned)flags);
    if (flags & IBV_REREG_MR_CHANGE_TRANSLATION && (!address || !length))
        return via_fail(-EINVAL, "the new address and length must not be 0");
    return 0;
}

/* Either failure leaves the region as it was, though a card promises that only for the first. */
int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access)
{
    if (verbs_error(check_change(flags, addr, length, access)))
        return IBV_REREG_MR_ERR_INPUT;
    int result = object_is(mr, OBJECT_MR, NULL) ? change((struct mr *)mr, flags, pd, addr, length, access) : -EINVAL;
    return verbs_error(result) ? IBV_REREG_MR_ERR_CMD : 0;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    return object_destroy(mr, OBJECT_MR);
}

static bool find_region(struct ibv_context *verbs, uint32_t key, struct via_region_options *region)
{
    struct context *context = context_of(verbs);
    int cancel_state = context_lock(context);
    const struct mr *mr = object_find(context, OBJECT_MR, key);
    if (mr)
        *region = mr->options;
    context_unlock(context, cancel_state);
    return mr;
}

static int prefetch(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, const struct ibv_sge *range)
{
    bool writes = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    struct via_region_options region;
    if (!find_region(pd->context, range->lkey, &region))
        return via_fail(-ENOENT, "key 0x%08x names no region", range->lkey);
    if (!(region.access & VIA_ACCESS_ON_DEMAND))
        return via_fail(-EINVAL, "the region is not on demand");
    if (region.domain != object_of(pd)->native.domain || (writes && !(region.access & VIA_ACCESS_LOCAL_WRITE)))
        return via_fail(-EPERM, "the region is of another protection domain, or lacks local write");
    uint64_t offset = range->addr - region.base;
    if (offset > region.length || range->length > region.length - offset)
        return via_fail(-EFAULT, "the range reaches outside its region");
    if (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) /* pages that are present are as ready as can be */
        return 0;
    uintptr_t start = (uintptr_t)region.address + offset, slack = page_offset(start);
    /* EINVAL is from a kernel that cannot populate; it was only advice. */
    int failed =
        madvise((void *)(start - slack), range->length + slack, writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
    return failed && errno != EINVAL ? via_fail(-EFAULT, "part of the range is not mapped") : 0;
}

int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags, struct ibv_sge *ranges,
              uint32_t count)
{
    if (!object_is(pd, OBJECT_PD, NULL))
        return verbs_error(-EINVAL);
    if (flags & ~(uint32_t)IBV_ADVISE_MR_FLAG_FLUSH || !count)
        return verbs_error(via_fail(-EINVAL, "it needs a range, and no flag but IBV_ADVISE_MR_FLAG_FLUSH"));
    int result = advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT ? -EOPNOTSUPP : 0;
    for (uint32_t i = 0; i < count && !result; i++)
        result = prefetch(pd, advice, &ranges[i]);
    return verbs_error(result);
}

/* Nothing is pinned, so fork() needs no preparation. */
enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}
