/* Two ends with SRD queue pairs. Each has an address handle for the other, unless a test destroys it. */
#pragma once

#include <infiniband/efadv.h>

#include "../verbs/fixture.h"

enum {
    MTU = 8928,
    INLINE_BYTES = 32,
    RETRY_FOREVER = 7,
    EFA_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    /* These came after rdma-core 44. */
    UNSOLICITED_WRITES = 1 << 0,
    INLINE_WRITES = 1 << 1,
};

enum vendor_error {
    INVALID_LKEY = 5,
    LOCAL_BAD_LENGTH,
    BAD_ADDRESS,
    BAD_DEST_QPN = 9,
    RNR,
    REMOTE_BAD_LENGTH,
    UNRESPONSIVE = 13,
    UNKNOWN_PEER,
    UNREACHABLE,
    FEATURE_MISMATCH = 18,
};

/* Where a request goes. */
struct target {
    struct ibv_ah *ah;
    uint32_t number, qkey, key;
    uint64_t address;
};

extern struct target to_a, to_b;

int test_efa_device(void), test_srd(void), test_hosts(void);

int open_srd_ends(void **state);
#define WITH_SRD(test) cmocka_unit_test_setup_teardown(test, open_srd_ends, close_ends)

struct ibv_qp_init_attr_ex srd_init_attr(const struct end *end);
/* NULL if it is refused. */
struct ibv_qp *create_srd(struct end *end, struct ibv_qp_init_attr_ex *init, uint16_t flags);
/* Replaces the end's queue pair with one that is ready. A negative `rnr_retry` is not set. */
void make_srd(struct end *end, uint16_t flags, int rnr_retry);
void make_ready(struct end *end, int rnr_retry);
struct ibv_ah *ah_for(const struct end *from, union ibv_gid gid);
union ibv_gid own_gid(const struct end *end);
struct target target_of(const struct end *from, const struct end *to);

/* Returns as ibv_wr_complete() does. The id is the immediate too. */
int try_srd(struct end *from, struct target to, enum ibv_wr_opcode opcode, uint64_t id, struct ibv_sge piece);
/* Of the first bytes of the buffer. */
void post_srd(struct end *from, struct target to, enum ibv_wr_opcode opcode, uint64_t id, uint32_t length);
struct ibv_wc fail_with(struct end *end, enum ibv_wc_status status, enum vendor_error error);
/* A send from `a` to `b` must work. */
void assert_usable(void);
