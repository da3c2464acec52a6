/* For the efa provider on Viaduct's own EFA. The namespace's verbs calls go back out to the process's one Viaduct,
 * since a second copy would fight it for descriptors and thread keys, and would not hear of fork(). */
#undef _FORTIFY_SOURCE /* it would define realpath() */

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "descriptors.h"

/* No call here has more arguments, and each argument and result is a pointer or an integer, in a register. */
typedef long call(long, long, long, long, long, long);

static long call_outside(_Atomic(call *) *cache, const char *name, const long arguments[6])
{
    if (!*cache)
        *cache = (call *)viaduct_guard.find_outside(name);

    long result = (*cache)(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
    errno = *viaduct_guard.errno_outside();
    return result;
}

#define FORWARD(name)                                                                                                  \
    EXPORTED call name;                                                                                                \
    long name(long a, long b, long c, long d, long e, long f)                                                          \
    {                                                                                                                  \
        static _Atomic(call *) cache;                                                                                  \
        return call_outside(&cache, #name, (const long[]){a, b, c, d, e, f});                                          \
    }

/* All that the provider calls by name, from libfabric 1.17 to 2.6. */
FORWARD(efadv_cq_from_ibv_cq_ex)
FORWARD(efadv_create_comp_cntr)
FORWARD(efadv_create_cq)
FORWARD(efadv_create_qp_ex)
FORWARD(efadv_qp_from_ibv_qp_ex)
FORWARD(efadv_query_ah)
FORWARD(efadv_query_cq)
FORWARD(efadv_query_device)
FORWARD(efadv_query_mr)
FORWARD(efadv_query_qp_wqs)
FORWARD(ibv_ack_cq_events)
FORWARD(ibv_alloc_pd)
FORWARD(ibv_close_device)
FORWARD(ibv_create_ah)
FORWARD(ibv_create_comp_channel)
FORWARD(ibv_create_comp_cntr)
FORWARD(ibv_dealloc_pd)
FORWARD(ibv_dereg_mr)
FORWARD(ibv_destroy_ah)
FORWARD(ibv_destroy_comp_channel)
FORWARD(ibv_destroy_cq)
FORWARD(ibv_destroy_qp)
FORWARD(ibv_fork_init)
FORWARD(ibv_free_device_list)
FORWARD(ibv_get_cq_event)
FORWARD(ibv_get_device_list)
FORWARD(ibv_is_fork_initialized)
FORWARD(ibv_modify_qp)
FORWARD(ibv_open_device)
FORWARD(ibv_qp_to_qp_ex)
FORWARD(ibv_query_device)
FORWARD(ibv_query_gid)
FORWARD(ibv_query_port)
FORWARD(ibv_query_qp_data_in_order)
FORWARD(ibv_reg_dmabuf_mr)
FORWARD(ibv_reg_mr)
FORWARD(ibv_reg_mr_iova2)

static bool is_of_device(const char *path)
{
    return strstr(path, "/infiniband");
}

int open_file(const char *path, int flags, mode_t mode)
{
    static _Atomic(call *) cache;

    return is_of_device(path) ? (int)call_outside(&cache, "open", (const long[6]){(long)path, flags, mode})
                              : open_real_file(path, flags, mode);
}

/* Without a buffer the result would come from the other libc's heap. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */
EXPORTED char *realpath(const char *restrict path, char *restrict resolved)
{
    static _Atomic(call *) cache;

    if (resolved && is_of_device(path))
        return (char *)call_outside(&cache, "realpath", (const long[6]){(long)path, (long)resolved});
    return ((__typeof__(realpath) *)dlsym(RTLD_NEXT, "realpath"))(path, resolved);
}

EXPORTED char *fortified_realpath(const char *path, char *resolved, size_t room) __asm__("__realpath_chk");

char *fortified_realpath(const char *path, char *resolved, size_t room)
{
    (void)room;
    return realpath(path, resolved);
}

/* The other providers would take our objects to the real libraries. This runs after guard.c's, which has a priority. */
static __attribute__((constructor)) void choose_provider(void)
{
    setenv("FI_PROVIDER", "efa", 1);
}
