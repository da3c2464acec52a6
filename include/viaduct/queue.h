/* A queue pair's states, retries and counters, and shared receive queues.
 *
 * viaduct.h includes this header, and its conventions apply. */
#ifndef VIADUCT_API_QUEUE_H
#define VIADUCT_API_QUEUE_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Queue pairs ---- */

/* The states of a queue pair. Verbs calls them RESET, INIT, RTR, RTS, SQD and ERR. */
enum via_qp_state {
    VIA_QP_RESET,     /* It takes nothing. On the move here, its work and its unpolled completions vanish. */
    VIA_QP_IDLE,      /* It takes receives. A new queue pair starts here. */
    VIA_QP_RECEIVING, /* It also knows its peer, and serves the peer's requests. */
    VIA_QP_READY,     /* It also takes requests. */
    /* It takes requests, but holds them back. Those that it had begun go on, retries included, and VIA_EVENT_DRAINED
     * says when they have finished. */
    VIA_QP_DRAINING,
    VIA_QP_ERROR, /* It serves nobody, and completes all requests and receives with VIA_STATUS_FLUSHED. */
};

/* A retry timeout, or a count of retries for want of a receive, that never runs out. */
#define VIA_RETRY_FOREVER UINT32_MAX

/* A queue pair's state and settings. */
struct via_qp_attr {
    enum via_qp_state state;
    unsigned access;                   /* The remote rights of enum via_access that the peer has. */
    struct via_address remote_address; /* The peer's host. */
    uint32_t remote_number;            /* The number of the peer's queue pair. */
    uint32_t receive_sequence;         /* It must equal the peer's `send_sequence`. */
    uint32_t send_sequence;            /* The sequence number of the first request. The default is random. */
    /* A request to a queue pair that is not ready is retried for (retry_count + 1) * retry_timeout_us. The defaults are
     * 7 and one second, and the timeout may be VIA_RETRY_FOREVER.
     *
     * A request to a peer that has died, or has destroyed its queue pair, fails after 50 ms, or sooner if these
     * settings say so. That lets a program finish that ends with requests to spare. On a dialled or accepted connection
     * it fails at once. A peer on this host that is only stopped is waited for. */
    uint32_t retry_count, retry_timeout_us;
    /* A request that finds no receive is retried for this end's rnr_retry_count times the peer's rnr_delay_us. The
     * defaults are VIA_RETRY_FOREVER and 1000, so a send waits for a receive for as long as it takes. */
    uint32_t rnr_retry_count, rnr_delay_us;
    uint32_t qkey;      /* A datagram that names another qkey is dropped. The default is 0. */
    uint32_t gid_index; /* On a listed device: the place of the source address among the device's `gids`. */
    /* For layers: a power of two from 256 to 4096. If the two ends differ, a message that is longer than the smaller
     * value fails. The default is 0, which agrees with any. */
    uint16_t path_mtu;
    /* For layers: how many reads and atomics it may have under way, and how many it has room to serve. Only the checker
     * uses them. */
    uint8_t read_depth, served_read_depth;
    uint8_t traffic_class; /* The IP traffic class of the packets that it sends by RoCE. */
    uint8_t reserved[7];
};

/* The bits that tell via_qp_modify() which members of struct via_qp_attr to set. Most are named after theirs. */
enum via_qp_field {
    VIA_QP_STATE = 1 << 0,
    VIA_QP_ACCESS = 1 << 1,
    /* It sets `remote_address`, `remote_number`, `receive_sequence` and `gid_index`. The move from VIA_QP_IDLE to
     * VIA_QP_RECEIVING needs it, and no other change may have it. Datagram queue pairs never have it. */
    VIA_QP_REMOTE = 1 << 2,
    VIA_QP_SEND_SEQUENCE = 1 << 3, /* It may come no later than the move to VIA_QP_READY. */
    VIA_QP_RETRY_COUNT = 1 << 4,
    VIA_QP_RETRY_TIMEOUT = 1 << 5,
    VIA_QP_RNR_RETRY_COUNT = 1 << 6,
    VIA_QP_RNR_DELAY = 1 << 7,
    VIA_QP_QKEY = 1 << 8,
    VIA_QP_PATH_MTU = 1 << 9,
    VIA_QP_READ_DEPTHS = 1 << 10, /* It sets `read_depth` and `served_read_depth`. */
    VIA_QP_TRAFFIC_CLASS = 1 << 11,
};

/* What a queue pair has done. A direct access is counted by its requester alone. */
struct via_qp_counters {
    /* The requests that it accepted; those that succeeded, signalled or not; and the bytes of the latter. */
    uint64_t requests_posted, requests_completed, request_bytes;
    uint64_t requests_served, served_bytes; /* The peer's requests that it executed. */
    uint64_t retries, rnr_retries; /* New tries because the peer was not ready, and because it had no receive. */
    uint64_t failures;             /* Completions that were neither a success nor flushed. */
    uint64_t drops;                /* Unreliable messages that it could not send, or could not take. */
    uint64_t reserved[2];
};

/* What via_qp_query() says about a queue pair. */
struct via_qp_info {
    uint32_t number;               /* It has 24 bits, and is unique on this host. */
    struct via_qp_options options; /* The defaults are filled in. */
    struct via_qp_attr attr;
    struct via_qp_counters counters;
    const char *reason; /* Why it is in error, as a constant string. Otherwise it is NULL. */
    int draining;       /* In VIA_QP_DRAINING: whether requests are still under way. */
    int has_send_error; /* With `fails_as_card`: whether it flushes requests until it is made ready again. */
    uint32_t next_send_sequence, next_receive_sequence; /* They count the messages that travel to and from the peer. */
    uint64_t reserved[3];
};

/* Changes a queue pair's state or settings. `fields` has bits of enum via_qp_field, and only the members of `attr` that
 * they name are read. It sets all of them, or on failure none.
 *
 * The states go from RESET through IDLE and RECEIVING to READY, between READY and DRAINING, and from any to ERROR or
 * RESET. The functions that connect make these moves for you. Use this one to change a retry setting, to set up a
 * datagram queue pair, or to use a queue pair again after an error.
 *
 *   -EINVAL       The move is not allowed, a bit of `fields` is unknown, or a value is wrong.
 *   -ENETUNREACH  The NIC has no way to reach the remote address. */
int via_qp_modify(struct via_qp *qp, const struct via_qp_attr *attr, unsigned fields);

/* Describes a queue pair: its number, state, settings and counters, and why it is in error. */
int via_qp_query(struct via_qp *qp, struct via_qp_info *info);

/* ---- Completion queues ---- */

/* Changes a completion queue's depth, and keeps the completions that wait in it. Fails with -EINVAL if they would not
 * fit, and with -EOVERFLOW if the queue has overrun. */
int via_cq_resize(struct via_cq *cq, uint32_t depth);

/* ---- Shared receive queues ----
 *
 * A server with many connections can post its buffers once, for all of them. A queue pair with an `srq` in its options
 * takes its receives from there, and each completion's `qp` says which connection the message came by. Before you
 * destroy such a queue pair, move it to error and poll its completions. Otherwise they vanish with it, and you do not
 * learn which buffers it had taken. */

/* The options of via_srq_create(). */
struct via_srq_options {
    uint32_t depth;  /* How many receives it holds. The default is 256. */
    uint32_t pieces; /* The most pieces of one receive. The default is 1. */
    /* Together with `cq`, this makes a queue for the VIA_QP_EXTENDED queue pairs of this domain, which have no receives
     * of their own. Each request from their peers names such a queue by its number, in `remote_number`. The queue then
     * supplies the receive, the completion queue, and the domain in which keys are checked. Naming any other queue
     * fails with VIA_STATUS_REMOTE_INVALID_REQUEST.
     *
     * Such a queue serves no other type of queue pair. It may be destroyed at any time, and its unpolled completions
     * then vanish. */
    struct via_domain *extended_domain;
    struct via_cq *cq; /* With `extended_domain`: the queue that gets the completions of these receives. */
    void *context;     /* Any pointer of yours, for via_srq_context(). */
    uint64_t reserved[4];
};

/* What via_srq_query() says about a shared receive queue. */
struct via_srq_info {
    uint32_t number; /* It has 24 bits, and is unique within the NIC; with an `extended_domain`, on this host. */
    struct via_srq_options options; /* The defaults are filled in. */
    uint32_t limit;                 /* What via_srq_arm() set, or 0 if the queue is not armed. */
    uint64_t reserved[4];
};

/* Makes a shared receive queue. */
int via_srq_create(struct via_domain *domain, const struct via_srq_options *options, struct via_srq **srq);

/* Destroys a shared receive queue. Fails with -EBUSY while a queue pair has it as its `srq`. */
int via_srq_destroy(struct via_srq *srq);

/* Describes a shared receive queue. */
int via_srq_query(struct via_srq *srq, struct via_srq_info *info);

/* Returns the `context` that a shared receive queue was made with. */
void *via_srq_context(const struct via_srq *srq);

/* Changes a shared receive queue's depth, and keeps its receives. Fails with -EINVAL if they, its unpolled completions
 * or its limit would not fit. */
int via_srq_resize(struct via_srq *srq, uint32_t depth);

/* Asks for a warning before a shared receive queue runs dry. VIA_EVENT_SRQ_LIMIT comes once, when a message leaves
 * fewer than `limit` receives. A limit of 0 withdraws the request, and one above the depth gives -EINVAL. */
int via_srq_arm(struct via_srq *srq, uint32_t limit);

/* Posts receives to a shared receive queue. Returns how many it accepted, or refuses as via_qp_post() does. */
int via_srq_receive(struct via_srq *srq, const struct via_receive *receives, int count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
