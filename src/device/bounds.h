/* The limits of one NIC. */
#pragma once

#include "base/infiniband.h"
#include "link/link.h"

enum {
    QP_INDEX_BITS = 24 - LINK_SLOT_BITS, /* a queue pair's number is its NIC's slot, then this index */
    QP_INDEXES = 1 << QP_INDEX_BITS,
    NUMBER_MASK = 0xffffff, /* of queue numbers and first sequence numbers, as in InfiniBand */
    OBJECTS_MAX = 1 << 20,  /* of each kind but queue pairs */
    QUEUE_DEPTH_MAX = 1 << 16,
    CQ_DEPTH_MAX = 1 << 22,
    PIECES_MAX = LINK_PIECES_MAX,
    INLINE_BYTES_MIN = 64,
    INLINE_BYTES_MAX = 1024,
    DATAGRAM_BYTES = 4096,
    EFA_DATAGRAM_BYTES = 8928,
    /* An EFA's queue pair numbers have 16 bits, and libfabric keeps no more. Each half is a slot, and an index. */
    EFA_INDEX_BITS = 8,
    EFA_NICS_MAX = 254,
    ENGINES_MAX = LINK_SIBLINGS_MAX,
};
#define MESSAGE_BYTES_MAX (UINT32_C(1) << 31)
