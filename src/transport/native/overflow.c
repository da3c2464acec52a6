#include "overflow.h"

#include <stdlib.h>

#include "control.h"

enum {
    PAUSE_BYTES = 64 << 10, /* a queue pair sends a pause each time that it has kept this much more */
    /* What is on its way when a pause is asked for must fit. */
    QP_BYTES_MAX = 16 << 20,
    NIC_BYTES_MAX = 64 << 20,
};

enum {
    PAUSE_BUDGET_NS = 200000000,
    WAITING_PROGRAM_FACTOR = 20,    /* the budget runs out this much faster if is_program_waiting() */
    BUDGET_PER_RECEIVE_NS = 100000, /* what each receive that is used earns back */
    QUIET_NS_PER_BUDGET_NS = 4,     /* and so does time without a pause */
    LOOK_AGAIN_NS = 500000,
    LOOK_MAX_NS = 4 * LOOK_AGAIN_NS, /* between two looks; beyond that, this process was not running */
};

/* How long unreliable messages have been kept, waiting for a receive; see qp_awaits_receive(). */
struct pause_budget {
    uint32_t head; /* the queue's, when it was last found empty */
    bool is_running;
    uint64_t used_ns, looked_ns;
};

/* Of a receive queue that an unreliable message has found empty. */
struct overflow {
    struct pause_budget budget;
    TAILQ_HEAD(, kept_packet) packets;
    TAILQ_ENTRY(overflow) entry; /* while it has packets */
};

struct kept_packet {
    TAILQ_ENTRY(kept_packet) entry;
    struct native_qp *qp;
    struct peer *peer;
    unreliable_executor *execute;
    struct queued_control *resume; /* for its sender, if that was asked to pause */
    bool follows_drop;
    struct packet_header header;
    struct datagram_path path; /* if it has datagrams */
    size_t length, at;
    uint64_t bytes[];
};

static size_t size_of(size_t length)
{
    return sizeof(struct kept_packet) + length;
}

static int tell_sender(const struct kept_packet *kept, enum packet_kind kind, struct queued_control **spare)
{
    struct control message = {.header = {.kind = (uint8_t)kind, .source_qp = kept->header.target_qp}};

    return kept->peer->channel ? control_send_with(kept->peer, &message, spare) : -ECONNRESET;
}

static void pause_sender(struct kept_packet *kept)
{
    kept->resume = malloc(sizeof *kept->resume);
    if (kept->resume && tell_sender(kept, PACKET_PAUSE, &(struct queued_control *){NULL})) {
        free(kept->resume);
        kept->resume = NULL;
    }
}

static void release(struct kept_packet *kept)
{
    struct native_qp *qp = kept->qp;
    struct native *native = native_of(qp);

    TAILQ_REMOVE(&qp->base.rq->overflow->packets, kept, entry);
    qp->overflow_bytes -= (uint32_t)size_of(kept->length);
    native->overflow_bytes -= size_of(kept->length);
    if (TAILQ_EMPTY(&qp->base.rq->overflow->packets))
        TAILQ_REMOVE(&native->overflowing, qp->base.rq->overflow, entry);
    if (kept->resume)
        tell_sender(kept, PACKET_RESUME, &kept->resume);
    peer_release(kept->peer);
    free(kept->resume);
    free(kept);
}

static bool drain(struct overflow *overflow)
{
    bool moved = false;

    for (struct kept_packet *kept = TAILQ_FIRST(&overflow->packets), *next; kept; kept = next) {
        struct native_qp *qp = kept->qp;
        size_t start = kept->at;

        /* Unreliable frames bear no number, so a message that has begun would be finished by the tail of another. */
        if (kept->follows_drop)
            abandon_message(&qp->base);
        kept->follows_drop = false;
        grh_set_path(&kept->peer->grh, &kept->path);
        if (kept->execute(kept->peer, qp, kept->header, (const uint8_t *)kept->bytes, kept->length, &kept->at) ==
            LINK_BLOCKED)
            return moved || kept->at != start;
        next = TAILQ_NEXT(kept, entry);
        release(kept);
        moved = true;
    }
    return moved;
}

void overflow_keep(struct peer *peer, struct native_qp *qp, unreliable_executor *execute, struct packet_header header,
                   struct iovec packet, size_t at)
{
    struct native *native = native_of(qp);
    size_t size = size_of(packet.iov_len), before = qp->overflow_bytes;
    bool fits = before + size <= QP_BYTES_MAX && native->overflow_bytes + size <= NIC_BYTES_MAX;
    struct kept_packet *kept = fits ? malloc(size) : NULL;

    if (!kept) {
        qp->has_dropped_packet = true;
        qp->base.counters.drops++;
        return;
    }
    *kept = (struct kept_packet){.qp = qp,
                                 .peer = peer,
                                 .execute = execute,
                                 .header = header,
                                 .path = peer->grh.path,
                                 .length = packet.iov_len,
                                 .at = at,
                                 .follows_drop = qp->has_dropped_packet};
    qp->has_dropped_packet = false;
    memcpy(kept->bytes, packet.iov_base, packet.iov_len);
    peer->references++;
    if (TAILQ_EMPTY(&qp->base.rq->overflow->packets))
        TAILQ_INSERT_TAIL(&native->overflowing, qp->base.rq->overflow, entry);
    TAILQ_INSERT_TAIL(&qp->base.rq->overflow->packets, kept, entry);
    qp->overflow_bytes += (uint32_t)size;
    native->overflow_bytes += size;
    if (before / PAUSE_BYTES != qp->overflow_bytes / PAUSE_BYTES)
        pause_sender(kept);
}

bool overflows_drain(struct native *native)
{
    bool worked = false;

    for (struct overflow *each = TAILQ_FIRST(&native->overflowing), *next; each; each = next) {
        next = TAILQ_NEXT(each, entry);
        worked |= drain(each);
    }
    return worked;
}

void overflow_discard(struct native_qp *qp)
{
    struct kept_packet *kept = qp->overflow_bytes ? TAILQ_FIRST(&qp->base.rq->overflow->packets) : NULL;

    for (struct kept_packet *next; qp->overflow_bytes; kept = next) {
        next = TAILQ_NEXT(kept, entry);
        if (kept->qp == qp)
            release(kept);
    }
    free(qp->base.own_rq.overflow);
    qp->base.own_rq.overflow = NULL;
}

/* Pauses are counted, since each is ended by itself. */
enum link_verdict peer_take_pause(struct peer *peer, struct packet_header header)
{
    if (!peer->pauses && !(peer->pauses = calloc(QP_INDEXES, sizeof *peer->pauses)))
        return LINK_CONSUMED; /* then the peer may have to drop some */

    uint16_t *count = &peer->pauses[header.source_qp % QP_INDEXES];
    if (header.kind == PACKET_PAUSE && *count < UINT16_MAX)
        ++*count;
    else if (header.kind == PACKET_RESUME && *count)
        --*count;
    return LINK_CONSUMED;
}

/* Whether the program has collected its completions, and is polling or waiting for more. If not, it may be just about
 * to replace its receives, and only lack a core. */
static bool is_program_waiting(const struct native_qp *qp)
{
    const struct via_cq *cq = qp->base.receive_cq;

    return cq->head == cq->tail && (cq->interest & CQ_SLEEPER || !nic_is_own_thread(qp->base.object.nic));
}

/* A message that waits holds up its sender's later ones, so waiting has a budget. Once that is spent, messages are
 * dropped until one has found a receive again. */
bool qp_awaits_receive(struct native_qp *qp)
{
    struct native *native = native_of(qp);
    struct receive_queue *rq = qp->base.rq;

    if (!rq->overflow) {
        if (!(rq->overflow = calloc(1, sizeof *rq->overflow)))
            return false;
        TAILQ_INIT(&rq->overflow->packets);
    }

    struct pause_budget *budget = &rq->overflow->budget;
    uint32_t taken = rq->head - budget->head;

    if (!taken && !budget->is_running)
        return false;

    uint64_t now_ns = nic_now_ns(native->nic), elapsed_ns = now_ns - budget->looked_ns;
    if (taken) {
        uint64_t earned_ns = (uint64_t)taken * BUDGET_PER_RECEIVE_NS + elapsed_ns / QUIET_NS_PER_BUDGET_NS;
        budget->used_ns = excess(budget->used_ns, earned_ns);
    } else {
        budget->used_ns += least(elapsed_ns, LOOK_MAX_NS) * (is_program_waiting(qp) ? WAITING_PROGRAM_FACTOR : 1);
    }
    budget->head = rq->head;
    budget->looked_ns = now_ns;
    budget->is_running = budget->used_ns < PAUSE_BUDGET_NS;
    if (budget->is_running)
        engine_retry_by(native->engine, now_ns + LOOK_AGAIN_NS);
    else
        budget->used_ns = PAUSE_BUDGET_NS;
    return budget->is_running;
}
