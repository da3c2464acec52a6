/* Protection domains and memory regions. */
#include <assert.h>

#include "front.h"

static_assert((int)IBV_ACCESS_LOCAL_WRITE == VIA_ACCESS_LOCAL_WRITE &&
                  (int)IBV_ACCESS_REMOTE_WRITE == VIA_ACCESS_REMOTE_WRITE &&
                  (int)IBV_ACCESS_REMOTE_READ == VIA_ACCESS_REMOTE_READ &&
                  (int)IBV_ACCESS_REMOTE_ATOMIC == VIA_ACCESS_REMOTE_ATOMIC,
              "rights pass through unconverted");

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = object_new(context, OBJECT_PD, sizeof *pd);
    if (!pd)
        return NULL;
    pd->context = context;
    return object_finish(pd, via_domain_create(context_of(context)->nic->native, &object_of(pd)->native.domain));
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return object_destroy(pd);
}

static int check_access(unsigned access)
{
    const unsigned harmless = IBV_ACCESS_OPTIONAL_RANGE | IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB;
    if (access & (IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND))
        return -EOPNOTSUPP;
    if (access & ~(VIA_ACCESS_ALL | harmless))
        return -EINVAL;
    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE))
        return -EINVAL;
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
    int result = iova == (uintptr_t)addr ? check_access(access) : -EOPNOTSUPP;
    if (result)
        return verbs_null(result);
    struct ibv_mr *mr = object_new(pd->context, OBJECT_MR, sizeof *mr);
    if (!mr)
        return NULL;
    struct via_region **region = &object_of(mr)->native.region;
    result = via_region_register(object_of(pd)->native.domain, addr, length, access & VIA_ACCESS_ALL, region);
    uint32_t key = result ? 0 : via_region_key(*region);
    *mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length, .lkey = key, .rkey = key};
    return object_finish(mr, result);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    return object_destroy(mr);
}

/* Nothing is pinned, so fork() needs no preparation. */
enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}
