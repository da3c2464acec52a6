/* libefa's calls and structs, as release 65 of rdma-core has them. Older headers lack most, so we do without theirs. A
 * program's struct may be shorter or longer than ours, and each call is told its size. */
#pragma once

#include <stdbool.h>

#include "../bridge.h"

enum {
    EFADV_CAN_READ = 1 << 0,
    EFADV_CAN_SET_RNR_RETRY = 1 << 1,
    EFADV_CAN_GIVE_SGID = 1 << 2,
    EFADV_CAN_WRITE = 1 << 3,
    EFADV_CAN_WRITE_UNSOLICITED = 1 << 4,
};

struct efadv_device_attr {
    uint64_t comp_mask;
    uint32_t max_sq_wr, max_rq_wr;
    uint16_t max_sq_sge, max_rq_sge, inline_buf_size, inline_buf_size_ex;
    uint32_t device_caps, max_rdma_size;
};

struct efadv_ah_attr {
    uint64_t comp_mask;
    uint16_t ahn;
};

struct efadv_mr_attr {
    uint64_t comp_mask;
    uint16_t ic_id_validity, recv_ic_id, rdma_read_ic_id, rdma_recv_ic_id;
};

enum { EFADV_DEPTH_WITH_INLINE_WRITE = 1 << 0 };

struct efadv_sq_depth_attr {
    uint64_t comp_mask;
    uint32_t flags, max_send_sge, max_rdma_sge, max_inline_data;
};

struct efadv_rq_depth_attr {
    uint64_t comp_mask;
    uint32_t max_recv_sge;
};

enum { EFADV_TYPE_SRD = 0 };
enum { EFADV_QP_UNSOLICITED_WRITES = 1 << 0, EFADV_QP_INLINE_WRITES = 1 << 1 };
enum { EFADV_WR_WITH_HINTS = 1 << 0 };

struct efadv_qp_init_attr {
    uint64_t comp_mask;
    uint32_t driver_qp_type;
    uint16_t flags;
    uint8_t sl, reserved;
    uint64_t wr_flags;
};

struct efadv_qp {
    uint64_t comp_mask;
    void (*wr_set_processing_hints)(struct efadv_qp *qp, uint32_t hints);
};

enum { EFADV_WC_WITH_SGID = 1 << 0, EFADV_WC_WITH_IS_UNSOLICITED = 1 << 1 };

struct efadv_cq_init_attr {
    uint64_t comp_mask, wc_flags, flags;
    uint64_t external_memory[4];
};

struct efadv_cq {
    uint64_t comp_mask;
    int (*wc_read_sgid)(struct efadv_cq *cq, union ibv_gid *sgid);
    bool (*wc_is_unsolicited)(struct efadv_cq *cq);
};

#pragma GCC visibility push(default)
int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size);
int efadv_query_ah(struct ibv_ah *ah, struct efadv_ah_attr *attr, uint32_t size);
int efadv_query_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr, uint32_t size);
int efadv_get_max_sq_depth(struct ibv_context *context, struct efadv_sq_depth_attr *attr, uint32_t size);
int efadv_get_max_rq_depth(struct ibv_context *context, struct efadv_rq_depth_attr *attr, uint32_t size);
struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init, uint32_t type);
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init,
                                  struct efadv_qp_init_attr *efa_init, uint32_t size);
struct efadv_qp *efadv_qp_from_ibv_qp_ex(struct ibv_qp_ex *qp);
struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *init,
                                  struct efadv_cq_init_attr *efa_init, uint32_t size);
struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *cq);
#pragma GCC visibility pop
