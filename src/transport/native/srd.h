/* Reliable datagrams, as EFA's SRD has them: each request names its own destination, finishes in any order, and fails
 * alone.
 *
 * The requester sorts its requests into *flows*, one for each remote queue pair, so that a destination that is slow or
 * gone holds up no other. Each try of a request has a *tag*, which its answer names. The link loses and repeats
 * nothing, and every frame says all that is needed to execute it, so the responder keeps only a peer's last refusal. */
#pragma once

#include "peer.h"

TAILQ_HEAD(srd_requests, srd_request);

/* The transport's side of a request that it has taken from the send queue. */
struct srd_request {
    TAILQ_ENTRY(srd_request) entry;
    struct srd_flow *flow;
    struct srd_requests *list; /* of its flow's */
    uint64_t nak_ns;           /* when it was first refused, or 0 */
    uint32_t position;         /* in the send queue; see qp_exchange() */
    uint32_t tag;
    uint32_t offset, fetched; /* how much of it has been sent or asked for, and has come */
    uint32_t overtakers;      /* how many later ones are yet to go before it */
};

/* It has no padding, so memcmp() compares two. */
struct srd_destination {
    struct via_address address;
    uint32_t number, gid_index;
};

struct srd_flow {
    struct srd_destination destination; /* first, so that a bare one serves as a key */
    struct srd_qp *qp;
    struct peer *peer;              /* holds a reference */
    struct srd_requests waiting;    /* for a turn */
    struct srd_requests sent;       /* in the order of their tags */
    struct srd_requests refused;    /* and to be tried again, oldest first */
    struct srd_request *unfinished; /* the last of `sent`, if not all of it is */
    uint32_t waiting_count;
    uint32_t fetching; /* bytes of reads that are asked for and yet to come */
    bool has_turn;
    uint8_t nak;       /* enum nak: the latest */
    uint64_t retry_ns; /* 0 unless it is backing off */
    TAILQ_ENTRY(srd_flow) turn_entry, backoff_entry;
    LIST_ENTRY(srd_flow) peer_entry, qp_entry;
};

struct srd_qp {
    struct native_qp native; /* whose `peer` is NULL, and `source` is the peer at hand */
    void *flow_tree;         /* for tsearch() */
    LIST_HEAD(, srd_flow) flows;
    struct srd_flow *last_flow; /* or NULL */
    struct srd_request *spare;  /* a list, by `entry` */
    uint32_t requests_made;     /* of the send queue's transport_requests */
    uint32_t next_tag;
};

static inline struct srd_qp *srd_qp_of(struct native_qp *qp)
{
    DEBUG_ASSERT(qp->base.transport == &srd_transport);
    return CONTAINER_OF(qp, struct srd_qp, native);
}

/* NULL for one of another type too. */
static inline struct srd_qp *srd_find_qp(const struct native *native, uint32_t number)
{
    struct native_qp *qp = native_find_qp(native, number);

    return qp && !qp_keeps_order(&qp->base) ? srd_qp_of(qp) : NULL;
}

static inline struct wqe *srd_wqe(const struct srd_request *request)
{
    return wqe_at(&request->flow->qp->native.base.sq, request->position);
}

/* ---- srd_flow.c ---- */

/* Made if there is none. NULL after via_fail() if there is no way there. */
struct srd_flow *srd_find_flow(struct srd_qp *qp, const struct wqe *wqe);
/* Its requests are forgotten, but stay in the send queue. */
void srd_flow_free(struct srd_flow *flow);
void srd_schedule(struct srd_flow *flow);
void srd_move_flows(struct peer *from, struct peer *to);
/* The longest retry timeout among the requests that await the peer, or 0 if there is none. */
uint64_t srd_patience_ns(const struct peer *peer);
/* Whether any request that was not refused has yet to leave; or, if `is_answer_needed`, to be answered. */
bool srd_is_under_way(const struct via_qp *qp, bool is_answer_needed);
/* Does peer_note_unresponsive() for each peer that its requests wait for. */
void srd_note_unresponsive(const struct via_qp *qp);
/* That of the request at the send queue's head, or NULL if it has not been taken. */
const struct srd_flow *srd_oldest_flow(const struct via_qp *qp);

/* Takes it off the list that it is on, and puts it on `to`, which may be NULL, before `next` or else last. */
ALWAYS_INLINE void srd_move(struct srd_request *request, struct srd_requests *to, struct srd_request *next)
{
    struct srd_flow *flow = request->flow;

    if (request->list)
        TAILQ_REMOVE(request->list, request, entry);
    if (next)
        TAILQ_INSERT_BEFORE(next, request, entry);
    else if (to)
        TAILQ_INSERT_TAIL(to, request, entry);
    flow->waiting_count += (uint32_t)((to == &flow->waiting) - (request->list == &flow->waiting));
    request->list = to;
}

/* ---- srd_requester.c ---- */

/* For a queue pair whose flows have just been given requests. */
void srd_send_now(struct srd_qp *qp);
/* Until *spent reaches `most`, or the lane is full. */
void srd_give_turns(struct peer *peer, size_t *spent, size_t most);

/* ---- srd_completer.c ---- */

void srd_fail(struct srd_request *request, enum via_status status, const char *reason);
/* The peer has executed the `count` requests whose tags come before `end`. */
void srd_acknowledge(struct srd_qp *qp, const struct peer *peer, uint16_t count, uint32_t end);
enum link_verdict srd_receive_responses(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                        size_t length);
void srd_retry_due(struct native *native, uint64_t now_ns);
/* Fails all that awaits a peer which is gone, or overdue. Its flows end too. */
void srd_give_up(struct peer *peer, int error, const char *reason);

/* ---- srd_responder.c ---- */

enum link_verdict srd_receive_requests(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                       size_t length);
