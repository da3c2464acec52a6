/* The ring that holds posted requests. A transport takes them from `next`, and retires them at `head`. */
#pragma once

#include "nak.h"
#include "operation.h"
#include "path.h"

enum { DATAGRAM_KEPT_BYTES = 256 }; /* a datagram this short always has room to become inline */

/* Why a request is not simply sent. It is dealt with once all before it have finished. */
enum deferral { DEFER_NONE, DEFER_BAD_LENGTH, DEFER_LOCAL, DEFER_TAPPED, DEFER_UNMAPPED };

/* The transport's: an unreliable request has left once that path has sent this far. */
struct wqe_unsent {
    void *path;
    uint64_t end;
};

/* A work queue element: a posted request. */
struct wqe {
    uint64_t id;
    union {
        uint64_t remote_address;
        struct path_fields path_fields; /* of a datagram */
    };
    uint32_t remote_key; /* of an unreliable datagram: its qkey */
    uint32_t length;
    uint32_t immediate;
    uint8_t op, flags;
    uint8_t deferral;
    bool is_unsent; /* unreliable types only */
    union {
        struct atomic_operands operands;
        struct via_address destination;
        struct wqe_unsent unsent;
        uint32_t *position; /* of a reliable datagram that is taken: the transport's note of it, for qp_exchange() */
    };
    uint32_t remote_number;
    uint8_t gid_index;         /* of a datagram */
    struct via_piece pieces[]; /* an inline request has one, and its bytes after that; a bind has its binding here */
};

/* Requests in [head, next) are sent and unanswered, and `next` is sent up to `offset`. Positions run freely.
 * Where no order is kept, they are only in the transport's hands, and each is brought to `head` when it finishes. */
struct send_queue {
    uint8_t *wqes;
    uint32_t stride, mask;
    uint32_t head, next, tail;
    uint32_t offset;
    uint32_t free_slots;
    uint32_t unreported;    /* requests that succeeded since the last completion */
    uint32_t head_sequence; /* the sequence number of the request at `head` */
    uint32_t fetched;       /* how much of its data has come */
    uint32_t end;           /* if it `has_end`: the first request that is not to start */
    uint16_t next_member;   /* of a datagram to a group: the place to go on from */
    uint8_t nak;            /* enum nak: why nothing has moved since nak_ns */
    bool has_end;           /* it is DRAINING, or a tap holds requests back; see reorder.h */
    uint32_t syndrome;      /* that came with `nak` */
    uint64_t nak_ns;
    uint32_t begun; /* if it `may_rewind_far`: the first request of which nothing has ever left */
    bool may_rewind_far;
    void *transport_requests;
};

static inline struct wqe *wqe_at(const struct send_queue *sq, uint32_t position)
{
    return (struct wqe *)(void *)(sq->wqes + (size_t)(position & sq->mask) * sq->stride);
}

/* A reliable datagram's lies in the last word of its place. */
static inline uint32_t *wqe_qkey(const struct send_queue *sq, const struct wqe *wqe)
{
    return (uint32_t *)(void *)((uint8_t *)wqe + sq->stride - sizeof(uint64_t));
}

/* Returns their total length. It copies member by member: the program has just written them with narrow stores, which a
 * wider load would have to wait for, along with all earlier stores to the peer's ring. */
static inline uint64_t copy_pieces(struct via_piece *to, const volatile struct via_piece *from, uint32_t count)
{
    uint64_t length = 0;

    if (count == 1) {
        *to = (struct via_piece){from->address, from->length, from->key};
        return to->length;
    }
    for (uint32_t i = 0; i < count; i++) {
        to[i] = (struct via_piece){from[i].address, from[i].length, from[i].key};
        length += to[i].length;
    }
    return length;
}
