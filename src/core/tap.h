/* Taps: how the checker, fault injection and capture watch a NIC, and interfere with it.
 *
 * They are attached when the NIC opens, and run under its lock, where they must pass no cancellation point.
 * A tapped NIC takes the general way everywhere: it makes
 * and allows no direct access, and leaves no notes. That is how the short ways stay free of tests for taps. */
#ifndef VIADUCT_TAP_H
#define VIADUCT_TAP_H

#include "nic.h"

/* Each says which members of the sighting are set, and after "->" which a tap may set. */
enum sighting_kind {
    SEEN_CALL,       /* call -> error, from via_fail(). Posts too, but not polls. */
    SEEN_CREATE,     /* object, of which only that first member is filled in */
    SEEN_DESTROY,    /* object, still whole */
    SEEN_CLEAR,      /* qp: it is new or being reset, and its queues are empty */
    SEEN_REGISTER,   /* grant, without its key -> error, from via_fail() */
    SEEN_GRANT,      /* grant: a region's comes into force */
    SEEN_REVOKE,     /* grant: and ends, by deregistration or a change */
    SEEN_ACCESS,     /* grant, bytes, length, writing: about to be made -> error, for a protection fault */
    SEEN_POST,       /* qp, work, position: accepted, and not yet sent -> work->hold, to HOLD_TAPPED */
    SEEN_HELD,       /* the same: it is the oldest. The tap ends the hold or the request, or transmits later. */
    SEEN_FULL,       /* qp: its send queue had no room for a request */
    SEEN_RETIRE,     /* qp, work, position, status: signalled or not */
    SEEN_RECEIVE,    /* rq, position: posted */
    SEEN_FRAME,      /* qp, frame: a connected peer's, about to be executed -> refusal */
    SEEN_REFUSAL,    /* peer, qp or NULL, refusal: of a request */
    SEEN_COMPLETION, /* cq, entry -> due_ns, before which it does not show. Those of a queue keep their order. */
    SEEN_POLL,       /* cq, entry: given to the program */
    SEEN_PEER,       /* peer: a new one */
    SEEN_RESERVE,    /* peer, lane -> verdict: LINK_BLOCKED for no room, until the tap asks for another pass */
    SEEN_SEND,       /* peer, lane, bytes, length: a packet */
    SEEN_ARRIVAL,    /* the same, and untrusted -> verdict: LINK_BLOCKED to leave it, and so see it again; is_taken */
    SEEN_NOTE,       /* peer, note: the link has read the peer's -> is_taken */
    SEEN_PARTING,    /* peer: its channel is about to be gone, and must not be used */
    SEEN_TIME,       /* now_ns: chores are being done -> due_ns, by which they are to be done again */
    SEEN_CLOSE,      /* the NIC's objects are about to be destroyed */
    SEEN_END,        /* the last: the tap frees itself */
    SEEN_EXIT,       /* the process ends with the NIC open. Without the lock, which this thread may hold. */
    SEEN_FORK,       /* the last, in a child: close descriptors, and touch nothing that the parent shares */
};

struct sighting {
    enum sighting_kind kind;
    const char *call;
    struct object *object;
    const struct grant *grant;
    struct via_qp *qp;
    struct work *work;
    struct receive_queue *rq;
    uint32_t position; /* in its queue */
    enum via_status status;
    struct frame frame;
    struct via_cq *cq;
    const struct cq_entry *entry;
    struct peer *peer;
    enum link_lane lane;
    const void *bytes;
    size_t length;
    uint64_t note;
    bool writing;
    uint64_t now_ns;

    int error;
    enum refusal refusal;
    enum link_verdict verdict;
    bool is_taken; /* the tap will hand it to the core itself, or never */
    uint64_t due_ns;
};

/* The first member of a tap's own state. */
struct tap {
    void (*see)(struct tap *tap, struct sighting *sighting);
    struct via_nic *nic;
    struct tap *next;
};

/* tap.c */
/* Attaches those that the options or the environment ask for. */
int taps_open(struct via_nic *nic);
void tap_attach(struct via_nic *nic, struct tap *tap);
/* Returns `sighting`. */
__attribute__((cold)) struct sighting *taps_show(struct via_nic *nic, struct sighting *sighting);
/* What a tapped NIC's peers have in place of their links' own. */
extern const struct link_ops tapped_link_ops;

/* Arguments: the NIC, the kind, and the sighting's members. */
#define TAP(nic, ...)                                                                                                  \
    do {                                                                                                               \
        if (UNLIKELY((nic)->taps))                                                                                     \
            taps_show(nic, &(struct sighting){.kind = __VA_ARGS__});                                                   \
    } while (0)

/* Returns 0, or the error with which a tap refuses the call. */
static inline int taps_ask_call(struct via_nic *nic, const char *call)
{
    return UNLIKELY(nic->taps) ? taps_show(nic, &(struct sighting){SEEN_CALL, .call = call})->error : 0;
}

/* debug/. Each attaches its tap if it is wanted, and otherwise only returns 0. */
int fault_open(struct via_nic *nic);
int check_open(struct via_nic *nic);
int capture_open(struct via_nic *nic);

#endif
