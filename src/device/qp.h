/* Queue pairs. */
#pragma once

#include "cq.h"
#include "receive_queue.h"
#include "reorder.h"
#include "tap.h"
#include "traffic.h"
#include "transport.h"

/* The message that is arriving. */
struct inbound {
    uint32_t sequence;
    uint32_t offset; /* not 0 in the middle of a message */
    /* A copy of the receive that a longer message has taken: a shared queue moves on meanwhile. */
    struct posted_receive *claimed;
    bool has_claimed;
    bool is_established; /* VIA_EVENT_ESTABLISHED has been raised */
    uint8_t refused_op;  /* the one-sided operation that it failed on */
    uint32_t syndrome;   /* for the peer, once the queue pair has failed on it */
};

/* It and its queues all belong to one engine. */
struct via_qp {
    struct object object;
    const struct transport *transport;
    struct via_qp_attr attr;
    struct via_qp_options options;
    uint32_t number, domain_id;
    uint32_t served_domain;  /* this and receive_cq follow the shared queue that an EXTENDED one's peer names */
    uint16_t postable;       /* a bit for each operation that its type takes */
    bool is_unusual;         /* leaves the fast path: not RELIABLE, or DRAINING, or its NIC is tapped */
    bool is_draining;        /* VIA_EVENT_DRAINED is yet to come */
    bool has_send_error;     /* InfiniBand's SQE: it is READY, but only receives */
    uint8_t mtu_units;       /* attr.path_mtu, in multiples of PATH_MTU_MIN */
    uint8_t peer_read_depth; /* its served_read_depth, once it has answered a read or an atomic; else 0 */
    struct send_queue sq;
    struct receive_queue *rq; /* own_rq, or a shared one */
    struct via_cq *receive_cq;
    struct inbound inbound;
    struct via_qp_counters counters;
    struct receive_queue own_rq;
    struct traffic request_correction, served_correction;
    struct via_domain *domain;
    LIST_ENTRY(via_qp) selector_entry;
    const char *reason;
    bool is_leaving_completions; /* it is being destroyed, and its options ask for that */
    bool has_changed_cq;         /* EXTENDED: its completions may lie in any queue, not only in receive_cq */
    /* src/cm keeps these three. */
    bool is_dialling;
    struct dial *dial;        /* or NULL */
    struct via_call *call;    /* if it dials, or was dialled or accepted */
    struct shared_qp *shared; /* the transport's, if other NICs serve it too; then its number may be another's */
    uint16_t index;           /* in the NIC's table */
    uint8_t failure;          /* 1 more than the kind of event that its move to ERROR raised, or 0 */
    struct swap swap;
    uint32_t mark, marked_ms; /* for `viaduct stat`: how far it had got, and since when */
};

/* Under all locks. Its completion queues and shared queue must be of one engine. */
int qp_create(struct via_domain *domain, struct via_qp_options options, const struct transport *transport,
              struct via_qp **result);

static inline struct via_qp *qp_find(const struct via_nic *nic, uint32_t number)
{
    struct via_qp *qp = nic->qps[number % QP_INDEXES];

    return qp && qp->number == number ? qp : NULL;
}

static inline struct dma *qp_dma(const struct via_qp *qp)
{
    return &engine_of(&qp->object)->dma;
}

static inline const struct via_address *qp_gid(const struct via_qp *qp, uint32_t index)
{
    return port_gid(&qp->object.nic->ports[qp->options.device], index);
}

static inline bool qp_is_reliable(const struct via_qp *qp)
{
    return qp->options.type != VIA_QP_UNRELIABLE && qp->options.type != VIA_QP_DATAGRAM;
}

/* Whether each request names its own destination. */
static inline bool qp_is_for_datagrams(const struct via_qp *qp)
{
    return qp->options.type == VIA_QP_DATAGRAM || qp->options.type == VIA_QP_RELIABLE_DATAGRAM;
}

/* If not, its requests finish in any order, and each fails alone. attr.remote_number is then the peer whose request is
 * being handled. */
static inline bool qp_keeps_order(const struct via_qp *qp)
{
    return qp->options.type != VIA_QP_RELIABLE_DATAGRAM;
}

static inline bool qp_is_connected(const struct via_qp *qp)
{
    return qp->attr.state >= VIA_QP_RECEIVING && qp->attr.state <= VIA_QP_DRAINING;
}

static inline bool qp_is_sending(const struct via_qp *qp)
{
    return qp->attr.state == VIA_QP_READY || qp->attr.state == VIA_QP_DRAINING;
}

/* An EFA refuses work once the program has moved its queue pair to the error state. Other cards take it, and flush
 * it. */
static inline bool qp_is_closed_to_work(const struct via_qp *qp)
{
    return qp->attr.state == VIA_QP_ERROR && qp->object.nic->is_efa && !qp->failure;
}

static inline struct qp_rights qp_served_rights(const struct via_qp *qp)
{
    return (struct qp_rights){qp->number, qp->served_domain, qp->attr.access};
}

/* How long it retries a request that does not get through, or LINK_NEVER. */
static inline uint64_t qp_patience_ns(const struct via_qp *qp)
{
    return nak_patience_ns(&qp->attr, NAK_NOT_READY, 0);
}

/* The first request that may not go yet. */
static inline uint32_t qp_send_end(const struct via_qp *qp)
{
    return qp->sq.has_end ? qp->sq.end : qp->sq.tail;
}

/* As pieces_resolve(), and NULL too for a request that is deferred. Buffers can be deregistered at any moment. */
ALWAYS_INLINE const struct via_piece *wqe_pieces(const struct via_qp *qp, const struct wqe *wqe)
{
    if (UNLIKELY(wqe->deferral))
        return NULL;
    if (wqe->flags & VIA_INLINE)
        return wqe->pieces;
    return pieces_resolve(qp_dma(qp), qp->domain_id, op_fetches(wqe->op) ? VIA_ACCESS_LOCAL_WRITE : 0, wqe->pieces,
                          wqe->length);
}

/* Completes the oldest request, on a NIC that is known not to be tapped. */
ALWAYS_INLINE void qp_retire_plainly(struct via_qp *qp, enum via_status status)
{
    struct send_queue *sq = &qp->sq;
    const struct wqe *wqe = wqe_at(sq, sq->head);

    DEBUG_ASSERT(sq->head != sq->tail);
    sq->head++;
    if (UNLIKELY(wqe->length >= LINK_ZERO_COPY_MIN))
        qp->transport->release(qp, wqe);
    sq->unreported++;
    if (!status) {
        qp->counters.requests_completed++;
        qp->counters.request_bytes += wqe->length;
        traffic_correct(&qp->request_correction, wqe->op, wqe->length);
        if (wqe->flags & VIA_UNSIGNALLED)
            return;
    }

    struct via_completion completion = {
        .id = wqe->id, .qp = qp, .qp_number = qp->number, .status = status, .op = wqe->op, .length = wqe->length};
    cq_push(qp->options.send_cq, (struct cq_entry){completion, &sq->free_slots, .slots = sq->unreported});
    sq->unreported = 0;
}

/* Completes the oldest request. */
ALWAYS_INLINE void qp_retire(struct via_qp *qp, enum via_status status)
{
    if (UNLIKELY(qp->object.nic->taps))
        qp_retire_tapped(qp, status);
    else
        qp_retire_plainly(qp, status);
}

/* Completes those before `end`, which have succeeded. Each store here waits for earlier ones to the peer's ring, so a
 * run of short, unsignalled requests is counted in one go. */
ALWAYS_INLINE void qp_retire_until(struct via_qp *qp, uint32_t end)
{
    struct send_queue *sq = &qp->sq;

    _Static_assert((int)CARD_MTU < LINK_ZERO_COPY_MIN, "a plain message has nothing to release");
    while ((int32_t)(end - sq->head) > 0) {
        uint32_t last = sq->head;
        uint64_t bytes = 0;

        for (const struct wqe *wqe; !qp->object.nic->taps && last + 1 != end; last++, bytes += wqe->length) {
            wqe = wqe_at(sq, last);
            if (!(wqe->flags & VIA_UNSIGNALLED) || !traffic_is_plain(wqe->op, wqe->length))
                break;
        }
        if (last != sq->head) {
            qp->counters.requests_completed += last - sq->head;
            qp->counters.request_bytes += bytes;
            sq->unreported += last - sq->head;
            sq->head = last;
        }
        qp_retire(qp, VIA_STATUS_SUCCESS);
    }
}

ALWAYS_INLINE void qp_complete_receive(struct via_qp *qp, struct via_completion completion)
{
    completion.qp = qp;
    completion.qp_number = qp->number;
    cq_push(qp->receive_cq, (struct cq_entry){completion, &qp->rq->free_slots, .slots = 1});
}
