/* What libibverbs has gained since release 39, the oldest whose header we build with. A newer header declares some of
 * it, so the names here are our own, and each function takes its real one from a label. */
#pragma once

#include <infiniband/verbs.h>

#define WR_ATOMIC_WRITE ((enum ibv_wr_opcode)15)
#define WC_ATOMIC_WRITE ((enum ibv_wc_opcode)9)

enum {
    QP_EX_WITH_ATOMIC_WRITE = 1 << 12,
    ACCESS_FLUSH_GLOBAL = 1 << 8,
    ACCESS_FLUSH_PERSISTENT = 1 << 9,
    ODP_SUPPORT_ATOMIC_WRITE = 1 << 7,
    PARENT_DOMAIN_ALLOW_CC_UNPROTECTED_ALLOC = 1 << 2,
};

/* The members of struct ibv_qp_ex that follow wr_abort. */
struct newer_qp_calls {
    void (*wr_atomic_write)(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, const void *value);
};

static inline struct newer_qp_calls *newer_qp_calls(struct ibv_qp_ex *qp)
{
    return (void *)((char *)qp + offsetof(struct ibv_qp_ex, wr_abort) + sizeof qp->wr_abort);
}

enum mr_init_mask {
    REG_MR_IOVA = 1 << 0,
    REG_MR_ADDR = 1 << 1,
    REG_MR_FD = 1 << 2,
    REG_MR_FD_OFFSET = 1 << 3,
    REG_MR_DMAH = 1 << 4,
    REG_MR_BUF = 1 << 5,
};

/* A program's may be shorter, so read only the members that `comp_mask` names. */
struct mr_init_attr {
    size_t length;
    int access;
    uint64_t comp_mask;
    uint64_t iova;
    void *addr;
    int fd;
    uint64_t fd_offset;
    void *dmah;
    struct buf *buf;
};

#pragma GCC visibility push(default)
struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, const struct mr_init_attr *attr) __asm__("ibv_reg_mr_ex");
void *alloc_buf(struct ibv_pd *pd, size_t size, struct buf **buf) __asm__("ibv_alloc_buf");
void free_buf(struct buf *buf) __asm__("ibv_free_buf");
struct ibv_mr *reg_buf_mr(struct ibv_pd *pd, struct buf *buf, void *address, size_t length,
                          int access) __asm__("ibv_reg_buf_mr");
int export_buf_dmabuf_fd(struct buf *buf) __asm__("ibv_export_buf_dmabuf_fd");
int query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed) __asm__("ibv_query_port_speed");
#pragma GCC visibility pop
