/* The tap that carries fault rules out, on one NIC and under its lock. */
#pragma once

#include "base/range.h"
#include "rule.h"
#include "transport/native/peer.h"

#define WAS_INJECTED "a fault was injected"
#define DEVICE_HAS_FAILED "the device has failed, by an injected fault"

/* The faults that were chosen for a request when it was posted. They happen once the request is the oldest, so that all
 * before it have succeeded whatever the timing. */
struct fault_plan {
    struct rule *failure; /* fails it, its queue pair, the port or the device */
    struct rule *drop;    /* loses its packets */
    uint64_t resend_ns;   /* 0 until it waits for that */
    uint64_t give_up_ns;  /* 0 unless it waits for the port */
    uint32_t losses;
    bool runs_out_of_retries;
    uint8_t deferral; /* what the request had before request_defer() */
};

struct faulty_qp {
    struct via_qp *qp;
    uint64_t ordinal;                            /* as `qp` in a rule */
    uint64_t requests, arrivals, completions[2]; /* since the rules were set; of requests, and of receives */

    /* The message that is arriving. It may be refused many times, and counts once. */
    bool has_arrival;
    uint32_t arrival_sequence;
    struct rule *arrival_failure, *rnr;
    uint64_t ready_ns; /* when `rnr` ends; 0 before it has begun */

    uint64_t wake_ns; /* 0 unless it is listed */
    LIST_ENTRY(faulty_qp) waiting_entry;
    struct fault_plan plans[]; /* beside the send queue's ring */
};

/* The emulated wire between this NIC and all its peers. */
struct wire {
    struct rule *latency, *bandwidth; /* the strictest of each, or NULL */
    uint64_t in_free_ns, out_free_ns; /* when each direction has carried all that it was given */
    uint64_t answered_ns;             /* when the last data for a peer's read has left */
    size_t held_bytes;
    LIST_HEAD(, delay_line) lines;
    uint64_t discarded[LINK_PACKET_JUMBO / sizeof(uint64_t)];
};

/* The outages of one device. */
struct faulty_device {
    uint64_t started_ns;           /* from which `at` counts */
    uint64_t timed_rules;          /* a bit for each rule whose `at` is yet to come */
    struct rule *outage, *failure; /* why its port is down, and why it has failed; or NULL */
    uint64_t up_ns;                /* when the last outage ends, or ended */
};

struct fault_tap {
    struct tap tap;
    struct rule_set *set;
    const char *call;            /* the latest of the API */
    const struct object *newest; /* a queue pair that is cleared is new only if it is this */

    struct faulty_device devices[VIA_DEVICES_MAX];
    struct wire wire;
    LIST_HEAD(, faulty_qp) waiting;
    struct faulty_qp *qps[QP_INDEXES];
};

static inline uint64_t time_after(uint64_t time_ns, uint64_t span_ns)
{
    return span_ns > LINK_NEVER - time_ns ? LINK_NEVER : time_ns + span_ns;
}

/* NULL if there was no memory to follow it. */
static inline struct faulty_qp *faulty_qp_of(const struct fault_tap *faults, const struct via_qp *qp)
{
    return faults->qps[qp->index];
}

static inline struct faulty_device *faulty_device_of(struct fault_tap *faults, const struct via_qp *qp)
{
    return &faults->devices[qp->options.device];
}

static inline struct subject subject_of(const struct faulty_qp *faulty, uint64_t number, unsigned op)
{
    uint32_t device = faulty->qp->options.device;

    return (struct subject){.qp = faulty->ordinal,
                            .number = number,
                            .op = op,
                            .device = device,
                            .device_name = faulty->qp->object.nic->ports[device].name};
}

/* tap.c. Under all locks: has the NIC take on the rules that are in force, even if it was opened with none. */
int fault_follow_now(struct via_nic *nic);

/* request.c */
/* For a tap that comes after the queue pairs. */
void request_follow_all(struct fault_tap *faults);
void request_clear_qp(struct fault_tap *faults, struct via_qp *qp);
void request_reset_counts(struct fault_tap *faults, struct via_qp *qp);
void request_forget_qp(struct fault_tap *faults, struct via_qp *qp);
/* Every rule counts the subject. Returns the first that chooses it, or NULL. */
struct rule *request_choose_failure(struct fault_tap *faults, const struct via_qp *qp, struct subject subject);
void request_make_plan(struct fault_tap *faults, struct via_qp *qp, uint32_t position);
/* Has a request that has not started go through request_apply_plan() when its turn comes. */
void request_defer(struct fault_tap *faults, struct via_qp *qp, uint32_t position);
void request_apply_plan(struct fault_tap *faults, struct via_qp *qp);
/* Returns when the completion may show. */
uint64_t request_delay(struct fault_tap *faults, const struct via_completion *completion);
/* Returns when to call it next. */
uint64_t request_wake(struct fault_tap *faults, uint64_t now_ns);

/* arrival.c. Returns the NAK with which to refuse the frame, or NAK_NONE. */
enum nak arrival_inject(struct fault_tap *faults, struct via_qp *qp, struct frame frame);

/* outage.c */
/* Carries out a qp-break, port-down or device-fail that has chosen some work of `qp`. */
void outage_inject(struct fault_tap *faults, struct rule *rule, struct via_qp *qp);
/* From now, the rules' times count for that device. */
void outage_start_clock(struct fault_tap *faults, uint32_t device, uint64_t now_ns);
void outage_end_failure(struct fault_tap *faults, uint32_t device);
/* Starts and ends what is due, and returns when to call it next. */
uint64_t outage_run_timers(struct fault_tap *faults, uint64_t now_ns);
/* Whether its port is down, or it has failed. */
bool outage_lasts(const struct fault_tap *faults, uint32_t device);
int outage_check_call(const struct fault_tap *faults, const char *call);
int outage_check_dial(const struct fault_tap *faults, uint32_t device);
/* Whether a packet goes no further than the port. */
bool outage_drops(const struct fault_tap *faults, struct peer *peer, const void *packet, size_t length);

/* memlock.c */
uint64_t memlock_pages(const struct mkey *mkey);
/* Returns 0, or -ENOMEM if registering it would exceed a limit. */
int memlock_check(struct fault_tap *faults, const struct mkey *mkey);

/* wire.c */
enum link_verdict wire_reserve(struct fault_tap *faults, enum link_lane lane);
void wire_send(struct fault_tap *faults, enum link_lane lane, size_t length);
/* Of a packet or a mailbox's word. */
void wire_arrive(struct fault_tap *faults, struct tap_event *event);
/* Returns whether it has taken the packet. */
bool wire_delay_roce(struct fault_tap *faults, const struct roce_arrival *arrival);
/* Returns when to call it next. */
uint64_t wire_deliver(struct fault_tap *faults, uint64_t now_ns);
void wire_peer_lost(struct fault_tap *faults, struct peer *peer);
void wire_fini(struct fault_tap *faults);
