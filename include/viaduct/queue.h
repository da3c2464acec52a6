/* A queue pair's states, retries and counters; resizing; and shared receive queues.
 * viaduct.h includes this, and its conventions apply. docs/api-queues.md is the reference. */
#ifndef VIADUCT_API_QUEUE_H
#define VIADUCT_API_QUEUE_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Queue pairs ---- */

enum via_qp_state {
    VIA_QP_RESET,     /* takes nothing */
    VIA_QP_IDLE,      /* takes receives; a new queue pair starts here */
    VIA_QP_RECEIVING, /* knows its peer, and serves it */
    VIA_QP_READY,     /* takes requests too */
    VIA_QP_DRAINING,  /* starts no more of them; VIA_EVENT_DRAINED says when those under way have finished */
    VIA_QP_ERROR,     /* completes everything as flushed */
};

#define VIA_RETRY_FOREVER UINT32_MAX

struct via_qp_attr {
    enum via_qp_state state;
    unsigned access;
    struct via_address remote_address;
    uint32_t remote_number;
    uint32_t receive_sequence; /* must equal the peer's send_sequence */
    uint32_t send_sequence;    /* random by default */
    /* A request to a queue pair that is not ready is retried for (retry_count + 1) * retry_timeout_us.
     * Defaults: 7 and one second. A timeout of VIA_RETRY_FOREVER never expires. */
    uint32_t retry_count, retry_timeout_us;
    /* A request that finds no receive is retried for our rnr_retry_count times the peer's rnr_delay_us.
     * Defaults: VIA_RETRY_FOREVER and 1000. */
    uint32_t rnr_retry_count, rnr_delay_us;
    uint32_t qkey;      /* a datagram with another is dropped */
    uint32_t gid_index; /* on a listed device: the GID that its path starts from */
    /* What a card is told, for layers. If the two ends' MTUs differ, a message longer than the smaller one fails. The
     * depths are how many reads and atomics it may have under way, and has room to serve; only the checker uses them.
     */
    uint16_t path_mtu; /* a power of two from 256 to 4096. Default 0, which agrees with any. */
    uint8_t read_depth, served_read_depth;
    uint8_t traffic_class; /* IP's, of the packets that it sends by RoCE */
    uint8_t reserved[7];
};

/* Which members of via_qp_attr a change sets. */
enum via_qp_field {
    VIA_QP_STATE = 1 << 0,
    VIA_QP_ACCESS = 1 << 1,
    VIA_QP_REMOTE = 1 << 2,        /* remote_, receive_sequence and gid_index: exactly when connecting to RECEIVING */
    VIA_QP_SEND_SEQUENCE = 1 << 3, /* before READY, or with the move to it */
    VIA_QP_RETRY_COUNT = 1 << 4,
    VIA_QP_RETRY_TIMEOUT = 1 << 5,
    VIA_QP_RNR_RETRY_COUNT = 1 << 6,
    VIA_QP_RNR_DELAY = 1 << 7,
    VIA_QP_QKEY = 1 << 8,
    VIA_QP_PATH_MTU = 1 << 9,
    VIA_QP_READ_DEPTHS = 1 << 10,
    VIA_QP_TRAFFIC_CLASS = 1 << 11,
};

/* A direct access (docs/design.md) takes none of the target's CPU, so only its requester counts it. */
struct via_qp_counters {
    uint64_t requests_posted, requests_completed, request_bytes; /* completed with success, signalled or not */
    uint64_t requests_served, served_bytes;                      /* the peer's requests */
    uint64_t retries, rnr_retries;
    uint64_t failures; /* completions with a status other than success or flushed */
    uint64_t drops;    /* unreliable messages that it could not send, or take */
    uint64_t reserved[2];
};

struct via_qp_info {
    uint32_t number;               /* 24 bits, unique on this host */
    struct via_qp_options options; /* with the defaults filled in */
    struct via_qp_attr attr;
    struct via_qp_counters counters;
    const char *reason; /* why it is in error, else NULL; a constant string */
    int draining;       /* in DRAINING: requests are still under way */
    int has_send_error; /* with `fails_as_card`: it flushes requests until it is made READY again */
    uint32_t next_send_sequence, next_receive_sequence;
    uint64_t reserved[3];
};

/* Sets the named fields, or none on failure. States go RESET, IDLE, RECEIVING, READY, or from any to ERROR or RESET,
 * and between READY and DRAINING. The ways to connect make these moves for you. -ENETUNREACH if no link reaches
 * the remote address. */
int via_qp_modify(struct via_qp *qp, const struct via_qp_attr *attr, unsigned fields);
int via_qp_query(struct via_qp *qp, struct via_qp_info *info);

/* ---- Completion queues ---- */

/* Keeps the waiting completions; -EINVAL if they would not fit. */
int via_cq_resize(struct via_cq *cq, uint32_t depth);

/* ---- Shared receive queues ---- */

struct via_srq_options {
    uint32_t depth;  /* default 256 */
    uint32_t pieces; /* per receive; default 1 */
    /* With both, the VIA_QP_EXTENDED queue pairs of `extended_domain` let their peers name this queue. */
    struct via_domain *extended_domain;
    struct via_cq *cq;
    void *context;
    uint64_t reserved[4];
};

struct via_srq_info {
    uint32_t number;                /* 24 bits, unique within the NIC; if it is extended, on this host */
    struct via_srq_options options; /* with the defaults filled in */
    uint32_t limit;                 /* 0 unless it is armed */
    uint64_t reserved[4];
};

int via_srq_create(struct via_domain *domain, const struct via_srq_options *options, struct via_srq **srq);
/* -EBUSY while a queue pair uses it. */
int via_srq_destroy(struct via_srq *srq);
int via_srq_query(struct via_srq *srq, struct via_srq_info *info);
void *via_srq_context(const struct via_srq *srq);
/* Keeps the posted receives; -EINVAL if they, or the limit, would not fit. */
int via_srq_resize(struct via_srq *srq, uint32_t depth);
/* Raises VIA_EVENT_SRQ_LIMIT, once, when a message leaves fewer than `limit` receives. 0 disarms. */
int via_srq_arm(struct via_srq *srq, uint32_t limit);
/* Returns as via_qp_post() does. */
int via_srq_receive(struct via_srq *srq, const struct via_receive *receives, int count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
