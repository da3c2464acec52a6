#include "batch.h"

#include "schedule.h"
#include "ud.h"

enum {
    REQUESTS_MAX = 64,
    BYTES_MAX = FRAME_PAYLOAD_MAX - 1024, /* a packet, less some headers */
    PROMPT_NS = 20000,
    PROMPT_RUN_MIN = 32, /* a late batch after so many prompt ones is put down to an interrupt */
    FIRST_SUSPENSION_NS = 250000,
    LONGEST_SUSPENSION_NS = NS_PER_S,
};

static bool may_batch(const struct native_qp *qp)
{
    const struct native *native = native_of(qp);
    const struct peer *peer = qp->peer;

    if (native->engine->poll_mode != LINK_PROGRAM_POLLS || native->batch.is_suspended)
        return false;
    if (qp_is_for_datagrams(&qp->base))
        return true;
    /* The network link batches by itself. A one-sided request with none before it may go direct. */
    return peer->channel && peer->channel->link->direct &&
           (peer->is_self || wqe_at(&qp->base.sq, qp->base.sq.tail - 1)->op == VIA_OP_SEND ||
            qp->base.sq.head != qp->base.sq.next || qp->base.options.type == VIA_QP_UNRELIABLE);
}

static __attribute__((noinline)) bool join(struct native_qp *qp)
{
    struct native *native = native_of(qp);
    struct batch *batch = &native->batch;

    if ((!batch->was_long && batch->posts <= BATCH_LONG_POSTS) || !may_batch(qp))
        return false;
    if (!batch->requests) {
        batch->since_ns = nic_now_ns(native->nic);
        engine_note_activity(native->engine);
    }
    if (qp->peer)
        qp_schedule(qp);
    else if (qp_keeps_order(&qp->base)) /* reliable datagrams have their turns already */
        datagrams_queue(qp);
    return true;
}

static __attribute__((noinline)) void add(struct native *native, struct native_qp *qp, uint32_t posted)
{
    const struct send_queue *sq = &qp->base.sq;
    struct batch *batch = &native->batch;
    uint64_t bytes = (uint64_t)posted * wqe_at(sq, sq->tail - 1)->length; /* a guess, that all are alike */
    bool is_small = posted < BATCH_LONG_POSTS && bytes <= BYTES_MAX / 2;
    if (!is_small || !((batch->requests && qp->has_turn && qp->peer) || join(qp))) {
        qp_transmit(qp);
        return;
    }
    batch->requests += posted;
    batch->bytes += (uint32_t)bytes;
    if (batch->requests >= REQUESTS_MAX || batch->bytes + bytes > BYTES_MAX)
        batch_send(native);
}

void batch_transmit(struct via_qp *base, uint32_t posted)
{
    struct native_qp *qp = native_qp_of(base);

    if (posted && native_of(qp)->batch.posts++)
        add(native_of(qp), qp, posted);
    else
        qp_transmit(qp);
}

void batch_send(struct native *native)
{
    struct batch *batch = &native->batch;
    uint64_t now_ns = nic_now_ns(native->nic);

    if (now_ns - batch->since_ns <= PROMPT_NS) {
        batch->prompt_run++;
    } else {
        if (batch->prompt_run < PROMPT_RUN_MIN)
            backoff_fail(&batch->backoff, now_ns, FIRST_SUSPENSION_NS, LONGEST_SUSPENSION_NS);
        batch->prompt_run = 0;
        batch_run_timer(batch, now_ns);
    }
    batch->requests = batch->bytes = 0;
    native_send_backlog(native);
}
