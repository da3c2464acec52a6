/* Who may touch which memory. The responder, the requester and a peer's direct access all ask here. */
#ifndef VIADUCT_PROTECTION_H
#define VIADUCT_PROTECTION_H

#include <stdatomic.h>

#include "wire.h"

/* What a key permits. */
struct grant {
    uint64_t address, length;
    uint32_t key;
    uint32_t domain; /* never 0, so an empty grant permits nothing */
    uint32_t access;
};

/* Keys are 32 random bits. Each is drawn so that it has a place of its own, and a look-up is a single probe. */
struct grant_table {
    struct grant *grants;
    uint32_t mask, count;
};

enum fault { FAULT_NONE, FAULT_KEY, FAULT_DOMAIN, FAULT_RIGHT, FAULT_RANGE, FAULTS };

static inline enum fault grant_check(const struct grant *grant, uint32_t key, uint32_t domain, unsigned right,
                                     uint64_t address, uint64_t length)
{
    if (UNLIKELY(grant->key != key || grant->domain != domain))
        return grant->key != key || !grant->domain ? FAULT_KEY : FAULT_DOMAIN;
    if (UNLIKELY((grant->access & right) != right))
        return FAULT_RIGHT;
    /* An address below the region wraps to a huge offset. */
    uint64_t offset = address - grant->address;
    return UNLIKELY(offset > grant->length || length > grant->length - offset) ? FAULT_RANGE : FAULT_NONE;
}

static inline struct grant *grant_find(const struct grant_table *table, uint32_t key)
{
    return &table->grants[key & table->mask];
}

/* Judges a one-sided request, given its queue pair's rights and domain. An empty one needs no region. */
static inline enum refusal remote_check(unsigned qp_access, uint32_t domain, const struct grant *grant, unsigned op,
                                        const struct frame_extent *extent, enum fault *fault)
{
    if (UNLIKELY(!(qp_access & op_right(op))))
        return REFUSAL_QP_ACCESS;
    if (UNLIKELY(op_is_atomic(op) && extent->address % sizeof(uint64_t)))
        return REFUSAL_MISALIGNED;
    if (extent->length)
        *fault = grant_check(grant, extent->key, domain, op_right(op), extent->address, extent->length);
    return extent->length && *fault ? REFUSAL_ACCESS : REFUSAL_NONE;
}

ALWAYS_INLINE enum fault piece_check(const struct grant_table *table, uint32_t domain, unsigned right,
                                     const struct via_piece *piece, uint32_t length)
{
    return grant_check(grant_find(table, piece->key), piece->key, domain, right, (uintptr_t)piece->address, length);
}

enum fault several_pieces_check(const struct grant_table *table, uint32_t domain, unsigned right,
                                const struct via_piece *piece, uint32_t length);

/* Checks the first `length` bytes of a list of pieces, which must be that long. */
ALWAYS_INLINE enum fault pieces_check(const struct grant_table *table, uint32_t domain, unsigned right,
                                      const struct via_piece *pieces, uint32_t length)
{
    if (length && length <= pieces->length)
        return piece_check(table, domain, right, pieces, length);
    return several_pieces_check(table, domain, right, pieces, length);
}

const char *fault_text(enum fault fault, bool remote);
int grant_table_init(struct grant_table *table);
/* Makes room for one more. */
int grant_table_grow(struct grant_table *table);

/* The notice board: copies of grants and of queue pairs' settings, which peers read to check their direct accesses.
 * A notice is only a short cut. Whatever the board does not allow is sent as packets, and judged by the responder. */

enum { REGION_NOTICES = 8192 };

/* Memory from via_alloc(). */
struct block_name {
    uint64_t offset; /* the link's name for it; 0 for other memory */
    uint64_t address, length;
};

struct region_notice {
    _Atomic uint32_t key; /* written last, and 0 once withdrawn */
    struct grant grant;
    struct block_name block;
};

struct qp_notice {
    _Atomic uint32_t remote_number; /* likewise */
    _Atomic uint32_t access, domain, first_sequence;
};

struct board {
    struct qp_notice qps[QP_INDEXES];
    struct region_notice regions[REGION_NOTICES];
};

/* Names a direct access to its target, who waits for it when withdrawing either notice. */
static inline uint64_t access_token(uint32_t qp_number, uint32_t key)
{
    return (uint64_t)qp_number << 32 | key;
}

#endif
