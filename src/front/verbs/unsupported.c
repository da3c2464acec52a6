/* Every name of libibverbs, librdmacm and libefa that we do not implement, sorted by how it fails. Left to the real
 * libraries, they would take our objects to the kernel. They ignore their arguments, so this file does without their
 * headers. */
#include <errno.h>
#include <pthread.h>
#include <stddef.h>

#include "unsupported.h"

/* A long is as wide as a pointer or an ssize_t, and is returned in the same register as they and an int are. */
typedef long verb(void);

static long return_zero(void)
{
    return 0;
}

static long fail_with_null(void)
{
    errno = EOPNOTSUPP;
    return 0;
}

static long fail_with_minus_one(void)
{
    errno = EOPNOTSUPP;
    return -1;
}

static long fail_with_errno(void)
{
    return errno = EOPNOTSUPP;
}

#define SAME_AS(function) __attribute__((alias(#function), visibility("default"))) verb

SAME_AS(fail_with_null)
ibv_alloc_dmah, ibv_create_comp_cntr, ibv_import_device, ibv_import_dm, ibv_import_mr, ibv_import_pd, ibv_reg_dmabuf_mr;

SAME_AS(fail_with_errno)
_ibv_query_comp_cntr_caps, ibv_dealloc_dmah, ibv_destroy_comp_cntr, ibv_inc_comp_cntr, ibv_inc_err_comp_cntr,
    ibv_qp_attach_comp_cntr, ibv_query_ece, ibv_read_comp_cntr, ibv_read_err_comp_cntr, ibv_set_comp_cntr, ibv_set_ece,
    ibv_set_err_comp_cntr;

SAME_AS(fail_with_minus_one)
ibv_dm_export_dmabuf_fd, ibv_resolve_eth_l2_from_gid;

SAME_AS(fail_with_minus_one)
rdma_query_addrinfo, rdma_resolve_addrinfo, rdma_write_cm_event;

SAME_AS(fail_with_minus_one)
raccept, rbind, rclose, rconnect, repoll_create, repoll_ctl, repoll_wait, rfcntl, rgetpeername, rgetsockname,
    rgetsockopt, riomap, riounmap, riowrite, rlisten, rpoll, rread, rreadv, rrecv, rrecvfrom, rrecvmsg, rselect, rsend,
    rsendmsg, rsendto, rsetsockopt, rshutdown, rsocket, rwrite, rwritev;

/* The first two would hand out an EFA's own queues. libfabric then posts and polls by the ordinary calls. */
SAME_AS(fail_with_errno) efadv_query_cq, efadv_query_qp_wqs;
SAME_AS(fail_with_null) efadv_create_comp_cntr;

/* These cannot fail: they free or describe what nobody can have made, or 0 is their "no promise". */
SAME_AS(return_zero)
ibv_query_qp_data_in_order, ibv_unimport_dm, ibv_unimport_mr, ibv_unimport_pd;

/* These succeed, having nothing to do: no memory is pinned, so fork() is safe. */
SAME_AS(return_zero) ibv_dofork_range, ibv_dontfork_range;

/* The real table has about a hundred entries after a short header, and its layout changes between releases. */
static verb *private_operations[256];

static void fill_private_operations(void)
{
    for (size_t i = 0; i < sizeof private_operations / sizeof *private_operations; i++)
        private_operations[i] = fail_with_errno;
}

void *unsupported_private_operations(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_private_operations);
    return private_operations;
}
