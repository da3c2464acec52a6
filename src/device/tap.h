/* Taps: how the checker, fault injection and capture watch a NIC, and interfere with it.
 *
 * They are attached when the NIC opens, or for faults at any time. They run under its lock, where they must pass no
 * cancellation point. A tapped NIC has one engine, and takes the slow path everywhere: it makes and allows no direct
 * access, and uses no ACK mailbox. That keeps tests for taps out of the fast paths. */
#pragma once

#include "nic.h"

/* Each says which members of the event are set, and after "->" which a tap may set. */
enum tap_event_kind {
    TAP_CALL,         /* call, is_post -> error, from via_fail(). Polls are not shown. */
    TAP_DIAL,         /* device: a call is about to leave by it -> error, from via_fail() */
    TAP_RESET,        /* device: it has failed, and is to be sound again */
    TAP_CREATE,       /* object, of which only that first member is filled in */
    TAP_DESTROY,      /* object, still whole */
    TAP_BUSY,         /* object: its destruction is refused, for the reason in via_last_error() */
    TAP_RESET_QP,     /* qp: the program is about to move it to RESET */
    TAP_CLEAR,        /* qp: it is new or being reset, and its queues are empty */
    TAP_REGISTER,     /* mkey, without its key -> error, from via_fail() */
    TAP_ADD_MKEY,     /* mkey: a region's comes into force */
    TAP_REVOKE,       /* mkey: and ends, by deregistration or a change */
    TAP_ACCESS,       /* mkey, bytes, length, writing: about to be made -> error, for a protection fault */
    TAP_WRITE,        /* qp, mkey, bytes, length, target: a peer's -> length, less by the end that the tap has placed */
    TAP_POST,         /* qp, wqe, position: accepted, and not yet sent -> wqe->deferral, to DEFER_TAPPED */
    TAP_DEFERRED,     /* the same: it is the oldest. The tap ends the deferral or the request, or transmits later. */
    TAP_SWAP,         /* qp: a swap that was planned has begun; see reorder.h */
    TAP_OVERTAKE,     /* qp: a reliable datagram goes before one that was posted earlier */
    TAP_EXCHANGE,     /* qp, position: that request and the oldest have changed places; see reorder.h */
    TAP_FULL,         /* qp: its send queue had no room for a request */
    TAP_RETIRE,       /* qp, wqe, position, status: signalled or not */
    TAP_RECEIVE,      /* rq, position: posted */
    TAP_FRAME,        /* qp, frame: a connected peer's, about to be executed -> NAK */
    TAP_NAK,          /* peer, qp or NULL, NAK: of a request */
    TAP_COMPLETION,   /* cq, entry -> due_ns, before which it does not show; overtakes */
    TAP_POLL,         /* cq, entry: given to the program */
    TAP_ARM,          /* cq: it is armed, and about to notify for the completions that wait */
    TAP_WAKE,         /* cq: the program takes a notification */
    TAP_PEER,         /* peer: a new one */
    TAP_RESERVE,      /* peer, lane -> verdict: LINK_BLOCKED for no room, until the tap asks for another pass */
    TAP_SEND,         /* peer, lane, bytes, length: a packet */
    TAP_ARRIVAL,      /* the same, and untrusted -> verdict: LINK_BLOCKED to leave it, and so see it again; is_taken */
    TAP_ROCE_SEND,    /* envelope, bytes, length: one of RoCE's own packets is about to leave */
    TAP_ROCE_ARRIVAL, /* arrival: one has come intact -> is_taken */
    TAP_MAILBOX,      /* peer, mailbox: the link has read the peer's -> is_taken */
    TAP_PEER_LOST,    /* peer: its channel is about to be gone, and must not be used */
    TAP_TIME,         /* now_ns: timers are being done -> due_ns, by which they are to be done again */
    TAP_END,          /* the last: the tap frees itself */
    TAP_EXIT,         /* the process ends with the NIC open. Without the lock, which this thread may hold. */
    TAP_FORK,         /* the last, in a child: close descriptors, and touch nothing that the parent shares */
};

/* Members that no kind has together share their place, since clearing the event is much of what a tap costs. */
struct tap_event {
    enum tap_event_kind kind : 8;
    enum link_lane lane : 8;
    bool writing, is_post;
    bool is_taken; /* the tap will hand it to the transport itself, or never */
    union {
        uint32_t device;
        uint32_t position; /* in its queue */
    };
    union {
        const char *call;
        struct object *object;
        const struct mkey *mkey;
        struct wqe *wqe;
        struct receive_queue *rq;
        const struct frame *frame;
        struct via_cq *cq;
        const struct roce_envelope *envelope;
        const struct roce_arrival *arrival;
    };
    struct via_qp *qp;
    union {
        const struct cq_entry *entry;
        struct peer *peer;
        void *target;
    };
    const void *bytes;
    union {
        size_t length;
        uint64_t now_ns;
    };
    union {
        uint64_t mailbox;
        uint64_t due_ns;
    };
    enum via_status status;
    union {
        int error;
        enum nak nak;
        enum link_verdict verdict;
        uint32_t overtakes; /* how many of the completions that are held back; the others keep their order */
    };
};

/* The first member of a tap's own state. */
struct tap {
    void (*see)(struct tap *tap, struct tap_event *event);
    struct via_nic *nic;
    struct tap *next;
    bool allows_batches; /* what it does need not repeat packet for packet */
};

void tap_attach(struct via_nic *nic, struct tap *tap);
/* Returns `event`. */
struct tap_event *taps_run(struct via_nic *nic, struct tap_event *event);
/* Arguments: the NIC, the kind, and the event's members. */
#define TAP(nic, ...)                                                                                                  \
    do {                                                                                                               \
        if (UNLIKELY((nic)->taps))                                                                                     \
            taps_run(nic, &(struct tap_event){.kind = __VA_ARGS__});                                                   \
    } while (0)

/* Returns 0, or the error with which a tap refuses the call. */
static inline int taps_ask_call(struct via_nic *nic, const char *call)
{
    return UNLIKELY(nic->taps) ? taps_run(nic, &(struct tap_event){TAP_CALL, .call = call})->error : 0;
}

/* The same, for a call that posts requests or receives. */
static inline int taps_ask_post(struct via_nic *nic, const char *call)
{
    return UNLIKELY(nic->taps) ? taps_run(nic, &(struct tap_event){TAP_CALL, .is_post = true, .call = call})->error : 0;
}
