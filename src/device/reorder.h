/* Changing when a queue pair's requests go, and in which order. */
#pragma once

#include "base/hash.h"
#include "viaduct.h"

/* ---- Where no order is kept ---- */

/* One request in `one_in`, or with 0 none, is overtaken by up to `most` of those that follow it. */
struct overtaking {
    uint64_t seed;
    uint32_t one_in, most; /* powers of two */
};

/* How many later requests overtake the queue pair's request of that ordinal. */
static inline uint32_t overtaking_draw(const struct overtaking *overtaking, uint32_t ordinal)
{
    uint64_t draw = hash_mix(overtaking->seed, (uint64_t)ordinal << 32);

    return !overtaking->one_in || draw & (overtaking->one_in - 1)
               ? 0
               : 1 + ((uint32_t)(draw >> 32) & (overtaking->most - 1));
}

/* The request at `position` changes places with the oldest, so that the send queue is in the order of completion. */
void qp_exchange(struct via_qp *qp, uint32_t position);

/* ---- For taps, on a queue pair that is READY. Requests still complete in their order. ---- */

/* A read that is made twice, as a card's is when it is resent: once in its turn, which decides whether it is allowed,
 * and again after the request that follows it. Meanwhile the two have changed places in the send queue. */
struct swap {
    uint32_t position; /* the read's own */
    bool is_planned, is_on;
    uint8_t status; /* of the other, once it has finished */
};

/* Requests from `position` on, none of which has begun, wait until the release or a change of state. */
void qp_hold(struct via_qp *qp, uint32_t position);
bool qp_is_held(const struct via_qp *qp);
void qp_release_hold(struct via_qp *qp);
/* Moves the hold to just after the read at `position`. If that finishes before the release, the swap begins, with
 * TAP_SWAP, and it is the second read that is held. */
void qp_plan_swap(struct via_qp *qp, uint32_t position);
/* For a queue that has just been rewound: the read must not wait for a request that was refused. */
void qp_give_up_swap(struct via_qp *qp);
/* qp_retire(), on a NIC that is tapped. */
void qp_retire_tapped(struct via_qp *qp, enum via_status status);
