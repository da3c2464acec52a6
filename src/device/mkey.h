/* Memory keys: who may touch which memory. The responder, the requester and a peer's direct access all ask here. */
#pragma once

#include "nak.h"
#include "operation.h"

/* Beside the VIA_ACCESS_ bits. */
enum {
    MKEY_REGION = 1 << 16, /* not a window, and so good for pieces too */
    MKEY_PLAIN = 1 << 17,  /* a region with a umem, no shift and no tap: the fast path */
    MKEY_SYNC = 1 << 18,   /* a sync event, which must hear of changes */
    MKEY_TAPPED = 1 << 19, /* each access is shown to the NIC's taps */
};

/* What a key permits. */
struct mkey {
    uint64_t address, length;
    uint32_t key;
    uint32_t domain; /* never 0, so an empty mkey permits nothing; it keeps its last key, for explanations */
    uint32_t access;
    uint32_t qp_number;   /* the only queue pair that it serves, or 0 */
    uint64_t shift;       /* from its addresses to where the memory lies */
    struct object *owner; /* the region, the window or the sync event */
};

/* Keys are 32 random bits. Each is drawn so that it has a place of its own in the table, and a look-up is a single
 * probe. The place does not depend on the low bits, since the program may change those of a window's key. */
enum { KEY_TAG_BITS = 8 };

/* It changes only under all of the NIC's locks, except for a window's entry. So a NIC with windows has one engine. */
struct mkey_table {
    struct mkey *mkeys;
    uint32_t mask, count;
};

enum violation {
    VIOLATION_NONE,
    VIOLATION_KEY,
    VIOLATION_REVOKED,
    VIOLATION_DOMAIN,
    VIOLATION_RIGHT,
    VIOLATION_RANGE,
    VIOLATION_UNMAPPED,
    VIOLATIONS
};

static inline enum violation mkey_check(const struct mkey *mkey, uint32_t key, uint32_t domain, unsigned right,
                                        uint64_t address, uint64_t length)
{
    if (UNLIKELY(mkey->key != key || mkey->domain != domain))
        return mkey->key != key || !key ? VIOLATION_KEY : mkey->domain ? VIOLATION_DOMAIN : VIOLATION_REVOKED;
    if (UNLIKELY((mkey->access & right) != right))
        return VIOLATION_RIGHT;
    /* An address below the region wraps to a huge offset. */
    uint64_t offset = address - mkey->address;
    return UNLIKELY(offset > mkey->length || length > mkey->length - offset) ? VIOLATION_RANGE : VIOLATION_NONE;
}

static inline struct mkey *mkey_find(const struct mkey_table *table, uint32_t key)
{
    return &table->mkeys[key >> KEY_TAG_BITS & table->mask];
}

/* What a queue pair lets its peer do. */
struct qp_rights {
    uint32_t number, domain, access;
};

/* Judges a one-sided request. An empty one needs no region. */
static inline enum nak remote_check(struct qp_rights qp, const struct mkey *mkey, unsigned op,
                                    const struct extent *extent, enum violation *violation)
{
    if (UNLIKELY(!(qp.access & op_right(op))))
        return NAK_QP_ACCESS;
    if (UNLIKELY(op_is_on_word(op) && extent->address % sizeof(uint64_t)))
        return NAK_MISALIGNED;
    if (!extent->length)
        return NAK_NONE;
    *violation = mkey_check(mkey, extent->key, qp.domain, op_right(op), extent->address, extent->length);
    if (UNLIKELY(!*violation && mkey->qp_number && mkey->qp_number != qp.number))
        *violation = VIOLATION_DOMAIN;
    if (UNLIKELY(*violation))
        return NAK_ACCESS;
    return UNLIKELY(op_is_on_word(op) && mkey->shift % sizeof(uint64_t)) ? NAK_MISALIGNED : NAK_NONE;
}

const char *violation_text(enum violation violation, bool remote);
int mkey_table_init(struct mkey_table *table);
/* Makes room for one more. */
int mkey_table_grow(struct mkey_table *table);
/* A key whose place is free. */
uint32_t mkey_draw_key(struct via_nic *nic);
void mkey_add(struct mkey_table *table, const struct mkey *mkey);
void mkey_remove(struct mkey_table *table, uint32_t key);
/* After mkey_check(): shows the access to the taps, which may fail it as if the memory were unmapped. */
enum violation mkey_probe(struct via_nic *nic, const struct mkey *mkey, uint64_t address, uint64_t length,
                          bool writing);
