/* What is particular to AWS's Elastic Fabric Adapter: libefa's calls, and where its verbs differ. See docs/efa.md. */
#pragma once

#include "abi.h"
#include "viaduct.h"

enum {
    EFA_RECEIVE_PIECES = 3, /* of one receive */
    EFA_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    EFA_COMMON_ATTRIBUTES =
        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY,
    EFA_ATTRIBUTES = EFA_COMMON_ATTRIBUTES | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY,
    EFA_QUERIED_ATTRIBUTES = EFA_COMMON_ATTRIBUTES | IBV_QP_CAP,
};

/* ---- device.c ---- */

/* Whether the card is an EFA, and so has no `what`. Programs probe for features, so this is a clue and no explanation.
 */
bool efa_lacks(const char *what);
/* For one of libefa's calls: 0, -EOPNOTSUPP on another card, or -EINVAL if the program's struct is too short. */
int efa_admit(uint32_t size, size_t least_size);
/* The same for a struct that is read, and starts with a comp_mask. What we do not know of it must be zeroes. */
int efa_read_struct(void *ours, size_t our_size, const void *theirs, uint32_t size, size_t least_size);

#define END_OF(type, member) (offsetof(type, member) + sizeof((type){0}.member))

/* ---- qp.c ---- */

/* Returns 0 or -EINVAL. */
int efa_check_qp(const struct ibv_qp_init_attr_ex *init);
/* What a queue pair gets that asks for this. */
struct ibv_qp_cap efa_round_up(struct ibv_qp_cap cap);

/* ---- cq.c ---- */

void efa_convert(const struct via_completion *from, struct ibv_wc *to);
