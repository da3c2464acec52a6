/* What the measuring programs that use verbs share. */
#pragma once

#include <infiniband/verbs.h>

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { QKEY = 1, PORT = 1 };

static inline void *made(void *object, const char *what)
{
    if (!object)
        err(EXIT_FAILURE, "%s", what);
    return object;
}

static inline void check(int error, const char *what)
{
    if (error)
        errx(EXIT_FAILURE, "%s: %s", what, strerror(abs(error)));
}

static inline void check_completion(const struct ibv_wc *completion)
{
    if (completion->status != IBV_WC_SUCCESS)
        errx(EXIT_FAILURE, "%s", ibv_wc_status_str(completion->status));
}

static inline struct ibv_context *open_first_device(void)
{
    struct ibv_device **devices = made(ibv_get_device_list(NULL), "ibv_get_device_list");
    if (!devices[0])
        errx(EXIT_FAILURE, "there is no device; use viaduct run");
    return made(ibv_open_device(devices[0]), "ibv_open_device");
}

/* The second, since the first is link-local. An EFA has only that. */
static inline uint8_t gid_index_of(struct ibv_context *context)
{
    return context->device->node_type != IBV_NODE_UNSPECIFIED;
}

static inline union ibv_gid gid_of(struct ibv_context *context)
{
    union ibv_gid gid;
    check(ibv_query_gid(context, PORT, gid_index_of(context), &gid), "ibv_query_gid");
    return gid;
}

static inline void move_to(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr attr, int mask)
{
    attr.qp_state = state;
    check(ibv_modify_qp(qp, &attr, mask | IBV_QP_STATE), "ibv_modify_qp");
}

/* Returns the address handle, for datagrams. */
static inline struct ibv_ah *connect_qp(struct ibv_qp *qp, union ibv_gid gid, uint32_t number, unsigned access)
{
    bool reliable = qp->qp_type == IBV_QPT_RC, connected = reliable || qp->qp_type == IBV_QPT_UC;
    struct ibv_qp_attr attr = {
        .path_mtu = IBV_MTU_4096,
        .qkey = QKEY,
        .dest_qp_num = number,
        .qp_access_flags = access,
        .ah_attr = {.grh = {.dgid = gid, .sgid_index = gid_index_of(qp->context), .hop_limit = 1},
                    .is_global = 1,
                    .port_num = PORT},
        .max_rd_atomic = 16,
        .max_dest_rd_atomic = 16,
        .min_rnr_timer = 1,
        .port_num = PORT,
        .timeout = 18,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
    move_to(qp, IBV_QPS_INIT, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY));
    move_to(qp, IBV_QPS_RTR, attr,
            (connected ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN : 0) |
                (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
    move_to(qp, IBV_QPS_RTS, attr,
            IBV_QP_SQ_PSN | (qp->qp_type == IBV_QPT_DRIVER ? IBV_QP_RNR_RETRY : 0) |
                (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0));
    return connected ? NULL : made(ibv_create_ah(qp->pd, &attr.ah_attr), "ibv_create_ah");
}
