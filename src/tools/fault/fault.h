/* The tap that carries fault rules out, on one NIC and under its lock. */
#pragma once

#include "rule.h"
#include "transport/native/peer.h"

#define WAS_INJECTED "a fault was injected"
#define DEVICE_HAS_FAILED "the device has failed, by an injected fault"

/* What was decided about a request when it was posted. It happens once the request is the oldest, so that all before
 * it have succeeded whatever the timing. */
struct fate {
    struct rule *blow;    /* fails it, its queue pair, the port or the device */
    struct rule *dropper; /* loses its packets */
    uint64_t resend_ns;   /* 0 until it waits for that */
    uint64_t give_up_ns;  /* 0 unless it waits for the port */
    uint32_t losses;
    bool runs_out_of_retries;
    uint8_t deferral; /* the device's own */
};

struct faulty_qp {
    struct via_qp *qp;
    uint64_t ordinal;
    uint64_t requests, arrivals, completions[2]; /* since the rules were set; of requests, and of receives */

    /* The message that is arriving. It may be refused many times, and counts once. */
    bool has_arrival;
    uint32_t arrival_sequence;
    struct rule *arrival_blow, *rnr;
    uint64_t ready_ns; /* when `rnr` ends; 0 before it has begun */

    uint64_t wake_ns; /* 0 unless it is listed */
    LIST_ENTRY(faulty_qp) waiting_entry;
    struct fate fates[]; /* beside the send queue's ring */
};

/* The way to and from all peers. */
struct wire {
    struct rule *latency, *bandwidth; /* the strictest of each, or NULL */
    uint64_t in_free_ns, out_free_ns; /* when each direction has carried all that it was given */
    uint64_t answered_ns;             /* when the last data for a peer's read has left */
    size_t held_bytes;
    LIST_HEAD(, delay_line) lines;
    uint64_t discarded[LINK_PACKET_JUMBO / sizeof(uint64_t)];
};

/* What has befallen one device. */
struct faulty_device {
    uint64_t started_ns;           /* from which `at` counts */
    uint64_t timed_rules;          /* a bit for each rule whose `at` is yet to come */
    struct rule *outage, *failure; /* why its port is down, and why it has failed; or NULL */
    uint64_t up_ns;                /* when the last outage ends, or ended */
};

struct fault_tap {
    struct tap tap;
    struct rule_set *set;
    const char *call;            /* the latest */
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

static inline uint64_t earlier(uint64_t a_ns, uint64_t b_ns)
{
    return a_ns < b_ns ? a_ns : b_ns;
}

static inline uint64_t later(uint64_t a_ns, uint64_t b_ns)
{
    return a_ns > b_ns ? a_ns : b_ns;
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
void request_count_anew(struct fault_tap *faults, struct via_qp *qp);
void request_forget_qp(struct fault_tap *faults, struct via_qp *qp);
/* Every rule counts the subject, and the first that chooses it has it. */
struct rule *request_choose_blow(struct fault_tap *faults, const struct via_qp *qp, struct subject subject);
void request_decide(struct fault_tap *faults, struct via_qp *qp, uint32_t position);
/* Makes a request that has not started come to request_meet_fate(). */
void request_hold(struct fault_tap *faults, struct via_qp *qp, uint32_t position);
void request_meet_fate(struct fault_tap *faults, struct via_qp *qp);
/* Returns when the completion may show. */
uint64_t request_delay(struct fault_tap *faults, const struct via_completion *completion);
/* Returns when to call it next. */
uint64_t request_wake(struct fault_tap *faults, uint64_t now_ns);

/* arrival.c */
enum nak arrival_judge(struct fault_tap *faults, struct via_qp *qp, struct frame frame);

/* outage.c */
/* Carries out a qp-break, port-down or device-fail that has chosen some work of `qp`. */
void outage_strike(struct fault_tap *faults, struct rule *rule, struct via_qp *qp);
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
bool outage_swallows(const struct fault_tap *faults, struct peer *peer, const void *packet, size_t length);

/* wire.c */
enum link_verdict wire_reserve(struct fault_tap *faults, enum link_lane lane);
void wire_send(struct fault_tap *faults, enum link_lane lane, size_t length);
/* Of a packet or a mailbox's word. */
void wire_arrive(struct fault_tap *faults, struct tap_event *event);
/* Returns whether it has taken the packet. */
bool wire_delay_roce(struct fault_tap *faults, const struct roce_arrival *arrival);
/* Returns when to call it next. */
uint64_t wire_deliver(struct fault_tap *faults, uint64_t now_ns);
void wire_part(struct fault_tap *faults, struct peer *peer);
void wire_fini(struct fault_tap *faults);
