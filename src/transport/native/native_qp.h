/* A queue pair's state in the native transport. */
#pragma once

#include "device/qp.h"
#include "native.h"

/* How a requester that was refused gets going again. */
enum retry_state {
    RETRY_NONE,
    RETRY_BACKING_OFF, /* until retry_ns */
    RETRY_PROBE,       /* may send one packet, since the next will probably be refused too */
    RETRY_PROBED,
};

struct native_qp {
    struct via_qp base;
    struct peer *peer; /* where its requests go: from RECEIVING on, unless it is for datagrams */
    uint8_t packet_kind;
    bool has_turn;
    bool has_moved;              /* `peer` is not the one that it was connected to; see migration.h and extended.h */
    uint32_t messages_at_attach; /* see successor.h */
    LIST_ENTRY(native_qp) peer_entry;
    TAILQ_ENTRY(native_qp) turn_entry;

    /* As a requester. */
    uint32_t executed; /* how many requests from sq.head on the peer has acknowledged; a read may yet lack its data */
    uint32_t fetching; /* bytes of reads and atomics that are asked for and yet to come */
    uint16_t attempt;
    bool is_direct;          /* sq.offset counts a direct access, which takes no sequence number */
    uint8_t retry;           /* enum retry_state */
    bool may_take_successor; /* see successor.h */
    bool stays_home;         /* see extended.h */
    uint64_t retry_ns;
    union {
        TAILQ_ENTRY(native_qp) backoff_entry; /* of the reliable types */
        TAILQ_ENTRY(native_qp) unsent_entry;  /* of the others */
    };

    /* As a responder. */
    struct peer *source;     /* of the latest requests; holds no reference, and so is good only while they execute */
    uint16_t source_attempt; /* theirs */
    uint8_t message_kind;    /* the operation and flags that the other frames of a message must have too */

    /* Of the unreliable types. */
    bool is_unsent;
    bool has_dropped_packet; /* since the last that was kept */
    bool awaited_is_lost;
    uint32_t overflow_bytes;    /* kept for it, in its receive queue */
    uint32_t inlined_until;     /* how far inline_short_datagrams() has got */
    const struct peer *awaited; /* whom the datagram at sq.next waits for, or NULL */
};

extern const struct transport native_transport, srd_transport;

/* The state of every transport starts with it. */
static inline struct native_qp *native_qp_of(const struct via_qp *qp)
{
    return CONTAINER_OF(qp, struct native_qp, base);
}

static inline struct native *native_of(const struct native_qp *qp)
{
    return engine_of(&qp->base.object)->native;
}

/* NULL for one of another engine too. */
static inline struct native_qp *native_find_qp(const struct native *native, uint32_t number)
{
    struct via_qp *qp = qp_find(native->nic, number);

    return qp && engine_of(&qp->object) == native->engine ? native_qp_of(qp) : NULL;
}

/* Either its old peer or the new one may be NULL. */
void qp_set_peer(struct native_qp *qp, struct peer *peer);
/* Takes an idle queue pair to RECEIVING. */
void qp_attach(struct native_qp *qp, struct peer *peer, uint32_t remote_number, uint32_t sequence);
