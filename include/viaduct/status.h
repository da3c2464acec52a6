/* A survey of this user's running NICs, taken from outside their processes.
 *
 * It has what `viaduct stat` shows. Each NIC keeps a snapshot of itself, which it renews a few times a second, and a
 * survey reads those. docs/stat.md is the guide, and the conventions of viaduct.h apply. */
#ifndef VIADUCT_STATUS_H
#define VIADUCT_STATUS_H

#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* What a stuck queue pair waits for. It is stuck when two snapshots in a row find it at the same point. */
enum via_wait {
    VIA_WAIT_NOTHING,    /* It is not stuck. */
    VIA_WAIT_RECEIVE,    /* The peer's queue pair has no receive. */
    VIA_WAIT_PEER_READY, /* The peer's queue pair is not connected yet. */
    /* The peer's queue pair is in error, is destroyed, is connected to another, or expects another sequence number. */
    VIA_WAIT_PEER_WRONG,
    VIA_WAIT_PEER_GONE, /* The peer's NIC is gone. */
    VIA_WAIT_CHANNEL,   /* The channel between the two NICs is not up yet, or has no room. */
    VIA_WAIT_RESPONSE,  /* The peer has not responded to what it sent. */
    VIA_WAIT_MESSAGE,   /* It has posted receives, and the peer's process is stopped. */
    VIA_WAIT_ANSWER,    /* Its dial has had no answer. */
    VIA_WAIT_RESUME,    /* It has drained, and holds requests back until it is made ready again. */
    VIA_WAIT_POLL,      /* One of its queues is full of finished work whose completions nobody polls. */
    VIA_WAIT_SIGNAL,    /* Its send queue is full of unsignalled requests, so no completion can ever make room. */
};

/* A queue pair's own requests and those that it served, each second since the earlier survey. Without an earlier
 * survey, all are 0. */
struct via_qp_rates {
    double requests, request_bytes, served, served_bytes;
    uint64_t reserved[2];
};

/* One peer of a surveyed NIC. */
struct via_peer_status {
    struct via_peer_info info;                    /* If the peer's NIC is in this survey too, `pid` is that NIC's. */
    const char *reason;                           /* Why the peer is lost. Otherwise it is NULL. */
    int is_stopped;                               /* Whether the peer's process is known to be stopped. */
    double sent_rate, received_rate, direct_rate; /* Bytes a second, since the earlier survey. */
    uint64_t reserved[4];
};

/* One queue pair of a surveyed NIC. */
struct via_qp_status {
    uint32_t number, remote_number;
    enum via_qp_type type;
    enum via_qp_state state;
    const struct via_peer_status *peer; /* It is NULL if the queue pair has no peer. */
    /* The send queue's places; how many of them hold unfinished requests; and how many hold finished ones, until a
     * completion is polled. */
    uint32_t send_depth, sends, unpolled;
    uint32_t receive_depth, receives; /* These are the shared receive queue's, if it has one. */
    struct via_qp_counters counters;  /* The counts of retries, failures and drops stop at UINT32_MAX. */
    struct via_qp_rates rates;
    const char *reason; /* Why it is in error. Otherwise it is NULL. */
    enum via_wait wait;
    uint32_t waited_ms;    /* How long it has been stuck. */
    const char *waits_for; /* What it waits for, in words. It is NULL unless it is stuck. */
    uint64_t reserved[4];
};

/* Whether a completion queue is armed, and for which completions. */
enum via_arming { VIA_UNARMED, VIA_ARMED, VIA_ARMED_SOLICITED };

/* One completion queue of a surveyed NIC. */
struct via_cq_status {
    uint32_t number;                     /* Queues are numbered from 1, in the order in which they were made. */
    uint32_t depth;                      /* It is 0 once the queue has overrun. */
    uint32_t completions, notifications; /* How many of each wait to be taken. */
    int has_notifier;
    enum via_arming arming;
    uint32_t qp_number;   /* The queue pair of the oldest completion, or 0. */
    uint32_t stranded_ms; /* How long that completion has been the oldest, if two snapshots found it so. Otherwise 0. */
    uint64_t reserved[2];
};

/* What has crossed one device's port. It counts the payload of the messages that succeeded, in packets of up to 4096
 * bytes. A direct access is counted by its requester's NIC alone, for the ports at both of its ends. The port counters
 * that verbs programs see under /sys are sums of these. */
struct via_port_counters {
    uint64_t packets_sent, bytes_sent;
    uint64_t packets_received, bytes_received;
    uint64_t rnr_retries;
    uint64_t reserved[3];
};

/* One surveyed NIC. */
struct via_nic_status {
    uint64_t id; /* No other NIC on this host has it at the same time. */
    int32_t pid;
    char name[16];  /* The process's name, which may hold any bytes. All other text in a survey is printable. */
    int is_stopped; /* Whether a signal or a debugger has stopped the process. */
    int is_idle;    /* Whether nothing has happened since the last snapshot. */
    /* Whether the process stopped while it wrote a snapshot. Queue pairs may then be missing, or older than the
     * rest. */
    int is_torn;
    int is_down;      /* Whether all of its devices are down. */
    uint64_t time_ns; /* When all this was true, on CLOCK_MONOTONIC. */
    uint64_t host_id;
    struct via_address address;
    uint32_t slot, regions, cqs; /* The top 10 bits of its queue pairs' numbers, and its counts of those objects. */
    uint32_t peer_count, qp_count;
    const struct via_peer_status *peers;
    const struct via_qp_status *qps;       /* They are in the order of their numbers. */
    const struct via_port_counters *ports; /* There are VIA_DEVICES_MAX of them, one for each possible device. */
    const struct via_cq_status *queues; /* Its newest `queue_count` completion queues, in the order of their numbers. */
    const char *waits_in;               /* The function in which a rank of a job sleeps. Otherwise it is NULL. */
    uint32_t queue_count, waited_ms;    /* The length of `queues`, and how long the rank has slept. */
    uint32_t rank, ranks;               /* Its place in a job. `ranks` is 0 if it belongs to none. */
    uint64_t reserved[3];
};

/* All the NICs that a survey found. */
struct via_survey {
    uint32_t nic_count;
    const struct via_nic_status *nics; /* They are in the order of their processes. */
    uint64_t reserved[4];
};

/* Surveys this user's running NICs. It needs no NIC of its own, and disturbs none. To get rates, pass an `earlier`
 * survey; otherwise pass NULL. Free the result with via_survey_free(). */
int via_survey_take(const struct via_survey *earlier, struct via_survey **survey);

/* Frees a survey and everything that it points to. It takes NULL too. */
void via_survey_free(struct via_survey *survey);

/* Gives the `id` and the port counters of one of this process's own NICs. Unlike a survey's, they are up to date. If
 * the NIC is busy, the call soon gives those of the last snapshot instead, so it is safe on the way out of a signal
 * handler. Fails with -ENODATA if the NIC keeps no snapshot. */
int via_nic_count_ports(struct via_nic *nic, uint64_t *id, struct via_port_counters ports[VIA_DEVICES_MAX]);

/* Has surveys show a NIC as one rank of a job. This is for layers. From now on they show the rank as waiting in the
 * function `call`, or in none if that is NULL. */
int via_nic_show_rank(struct via_nic *nic, uint32_t rank, uint32_t ranks, const char *call);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
