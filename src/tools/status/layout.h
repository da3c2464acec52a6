/* A snapshot's file: the header, a record for each peer, and then one for each queue pair. Those of the completion
 * queues lie beyond the room for the most of both. */
#pragma once

#include "device/bounds.h"
#include "device/nak.h"
#include "viaduct/status.h"

#define STATUS_FILE "viaduct-status"

enum { STATUS_VERSION = 5, STATUS_PEERS_MAX = 4096, STATUS_CQS_MAX = 4096, STATUS_TEXT_BYTES = 2048 };

/* Why a queue pair makes no progress. The first are the values of enum nak. */
enum cause {
    CAUSE_NONE = NAK_NONE,
    CAUSE_PEER_GONE = NAK_CODES,
    CAUSE_SENDER_GONE,
    CAUSE_NO_CHANNEL,
    CAUSE_NO_ROOM,
    CAUSE_UNANSWERED,
    CAUSE_LISTENING, /* which is no trouble, unless the peer is stopped */
    CAUSE_DIALLING,
    CAUSE_DRAINED,
    CAUSE_SENDS_UNPOLLED,
    CAUSE_RECEIVES_UNPOLLED,
    CAUSE_UNSIGNALLED,
    CAUSES,
};

struct status_header {
    _Atomic uint32_t sequence; /* odd while the rest is being written */
    uint32_t version;
    uint64_t time_ns, host_id;
    struct via_address address;
    uint32_t slot, regions, cqs;
    uint32_t peer_count, qp_count, cq_count;
    uint32_t rank, ranks, waits_in, waiting_since_ms;
    uint8_t is_idle, is_down;
    struct via_port_counters ports[VIA_DEVICES_MAX];
    char texts[STATUS_TEXT_BYTES]; /* strings, which records name by their places; 0 is for none */
};

struct peer_record {
    struct via_address address;
    uint32_t slot, qps;
    int32_t pid, error;
    uint32_t link, reason;
    struct via_peer_counters counters;
    struct via_path_info path;
};

/* Small, since there may be 16,384. */
struct qp_record {
    uint64_t requests_posted, requests_completed, request_bytes, requests_served, served_bytes;
    uint32_t retries, rnr_retries, failures, drops;
    uint32_t number, remote_number;
    uint32_t send_depth, sends, unpolled, receive_depth, receives;
    uint32_t since_ms;
    uint16_t peer; /* from 1 */
    uint16_t reason;
    uint8_t type, state, cause, unused;
};

struct cq_record {
    uint32_t number, depth, completions, notifications, qp_number, since_ms;
    uint8_t has_notifier, arming, is_stranded, unused;
};

static inline size_t status_bytes(size_t peers, size_t qps)
{
    return sizeof(struct status_header) + peers * sizeof(struct peer_record) + qps * sizeof(struct qp_record);
}

static inline size_t status_cq_place(size_t index)
{
    return status_bytes(STATUS_PEERS_MAX, QP_INDEXES) + index * sizeof(struct cq_record);
}

/* qp.c. All but the `reason`. */
struct qp_record status_record_qp(struct via_qp *qp, uint32_t now_ms, bool *has_moved);
/* cq.c. *is_settled is false while the mere passing of time may change the record, or bring an explanation. */
struct cq_record status_record_cq(struct via_cq *cq, uint32_t now_ms, bool *is_settled);

/* read.c. Fills in what the file says, and leaves in each queue pair's `wait` its enum cause. Returns 0,
 * -ENOMEM, or -EPROTO if it is no snapshot. `nic` must be freed either way. */
int status_read(int fd, struct via_nic_status *nic);
void status_free(const struct via_nic_status *nic);

/* waits.c. Turns that cause into the public `wait`, and its words. */
int status_describe_wait(struct via_qp_status *qp);
