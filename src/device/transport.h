/* The interface between a queue pair and the transport that carries it.
 *
 * The device owns what RDMA means: the queues, states, keys, placement and completions. A transport owns the packets.
 * It takes requests from the send queue with wqe_pieces() and gather(), and ends them with qp_retire() or
 * qp_fail_request(). What arrives goes to placement.h or datagram.h, which answer with an enum nak. */
#pragma once

#include "base/common.h"
#include "viaduct.h"

struct wqe;

/* Who is at the other end, for explanations. */
struct remote {
    struct via_address address;
    int32_t pid; /* 0 if unknown */
    bool is_self, is_own_user;
};

/* Each runs under the lock of the queue pair's engine, and does not release it. */
struct transport {
    size_t qp_bytes;      /* of a struct via_qp with the transport's own state behind it, which starts as zeroes */
    size_t request_bytes; /* of its own state for each place of the send queue, which does not */
    /* There are requests to send. If the program has just posted them, `posted` says how many; and else is 0. */
    void (*transmit)(struct via_qp *qp, uint32_t posted);
    /* The request is about to complete, and so the transport must let go of its memory. Only for long ones. */
    void (*release)(struct via_qp *qp, const struct wqe *wqe);
    /* Finds the way to attr's remote queue pair, and calls qp_set_remote(). */
    int (*connect)(struct via_qp *qp, const struct via_qp_attr *attr);
    /* The rights that it gives its peer have changed. */
    void (*update)(struct via_qp *qp);
    /* It has just moved to ERROR or RESET: nothing more is to be sent, retried or completed. */
    void (*halt)(struct via_qp *qp);
    /* It is new, or halted and about to be emptied: the transport forgets its peer, and all that it has kept. */
    void (*reset)(struct via_qp *qp);
    /* Only after connect(). */
    struct remote (*describe)(const struct via_qp *qp);
};
