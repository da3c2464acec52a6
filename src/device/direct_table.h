/* The direct table: copies of mkeys and of queue pairs' settings, which peers on this host read in order to check their
 * own accesses. An entry is only a short cut. Whatever the table does not allow is sent as packets, and judged by the
 * responder. */
#pragma once

#include <stdatomic.h>

#include "bounds.h"
#include "mkey.h"

enum { DIRECT_REGIONS = 8192 };

/* Memory from via_alloc(). */
struct block_name {
    uint64_t offset; /* the link's name for it; 0 for other memory */
    uint64_t address, length;
};

struct direct_region {
    _Atomic uint32_t key; /* written last, and 0 once withdrawn */
    struct mkey mkey;
    struct block_name block;
};

struct direct_qp {
    _Atomic uint32_t remote_number; /* likewise */
    _Atomic uint16_t access;
    _Atomic uint8_t device, mtu_units;
    _Atomic uint32_t domain, first_sequence;
};

struct direct_table {
    struct direct_qp qps[QP_INDEXES];
    struct direct_region regions[DIRECT_REGIONS];
};

/* Identifies a direct access to its target, which waits for it to end when it withdraws the queue pair's entry or the
 * key's. */
static inline uint64_t access_token(uint32_t qp_number, uint32_t key)
{
    return (uint64_t)qp_number << 32 | key;
}

/* Returns once no peer is inside a direct access that matches. May release the NIC's locks meanwhile. */
void direct_await_accesses(struct via_nic *nic, uint64_t token, uint64_t mask);
