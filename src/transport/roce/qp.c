/* RoCE's struct transport, and the round robin among its queue pairs. */
#include <stdlib.h>

#include "roce.h"

/* With this many requests under way, one more can wait for the next pass, and so share its system call. Their
 * acknowledgement brings that pass, if the program does not. */
enum { BUSY_REQUESTS = 4 };

struct roce roce_begin(const struct roce_qp *qp, uint32_t psn)
{
    const struct via_qp *base = &qp->native.base;

    return (struct roce){qp_is_reliable(base) ? ROCE_RC : ROCE_UC, .target_qp = base->attr.remote_number, .psn = psn,
                         .traffic_class = base->attr.traffic_class};
}

uint8_t *roce_qp_queue(struct roce_qp *qp, const struct roce *roce)
{
    struct via_peer_counters *counters = &qp->native.peer->info.counters;

    counters->packets_sent++;
    counters->bytes_sent += roce_bytes(roce);
    qp->channel->base.statistics.datagrams_sent++;
    return roce_queue(qp->link, qp->channel, roce);
}

void roce_schedule(struct roce_qp *qp)
{
    if (qp->has_turn)
        return;
    qp->has_turn = qp->link->base.warm = true;
    TAILQ_INSERT_TAIL(&qp->link->turns, qp, turn_entry);
    engine_note_activity(qp->link->nic->engine);
}

static void unschedule(struct roce_qp *qp)
{
    if (qp->has_turn)
        TAILQ_REMOVE(&qp->link->turns, qp, turn_entry);
    qp->has_turn = false;
}

/* A tap counts packets as they leave. */
static __attribute__((noinline)) bool is_held_back(struct roce_qp *qp)
{
    roce_flush(qp->link);
    return taps_run(qp->link->nic, &(struct tap_event){TAP_RESERVE, .peer = qp->native.peer, .lane = LANE_REQUEST})
        ->verdict;
}

/* False if a tap holds it back. */
static bool take_turn(struct roce_qp *qp)
{
    if ((qp->link->is_held_back = UNLIKELY(qp->link->nic->taps) && is_held_back(qp))) {
        roce_schedule(qp);
        return false;
    }
    unschedule(qp);

    bool has_answers = roce_send_answers(qp), has_requests = roce_send_requests(qp);
    if ((has_answers || has_requests) && qp_is_connected(&qp->native.base))
        roce_schedule(qp);
    return true;
}

bool roce_give_turns(struct roce_link *link)
{
    enum { TURNS_MAX = 16 };
    int turns = 0;

    while (turns < TURNS_MAX && !TAILQ_EMPTY(&link->turns) && take_turn(TAILQ_FIRST(&link->turns)))
        turns++;
    return turns;
}

/* Acknowledgements follow the requests, so that a reply is not kept waiting by them. */
static void transmit(struct via_qp *base, uint32_t posted)
{
    struct roce_qp *qp = roce_qp_of(base);
    struct engine *engine = engine_of(&base->object);

    if (!posted ||
        (base->sq.next - base->sq.head >= BUSY_REQUESTS && base->sq.tail - base->sq.next < ROCE_TURN_PACKETS)) {
        roce_schedule(qp);
        return;
    }
    take_turn(qp);
    roce_acknowledge_all(qp->link);
    roce_flush(qp->link);
    engine_note_activity(engine);
}

/* Payloads are always copied. */
static void release(struct via_qp *base, const struct wqe *wqe)
{
    (void)base, (void)wqe;
}

static void update(struct via_qp *base)
{
    struct roce_qp *qp = roce_qp_of(base);

    if (!qp->requester.has_begun && !qp->responder.has_heard)
        qp->mtu = base->attr.path_mtu ? base->attr.path_mtu : qp->link->mtu;
}

/* The native transport has found the peer, and attached the queue pair to it. */
static int take_over(struct via_qp *base, const struct via_qp_attr *attr)
{
    struct roce_qp *qp = roce_qp_of(base);
    struct link_channel *channel = qp->native.peer->channel;

    base->transport = &roce_transport;
    qp->link = roce_link_of(channel->link);
    qp->channel = roce_channel_of(channel);
    qp->native.source = qp->native.peer;
    qp->responder.expected = attr->receive_sequence;
    update(base);
    return 0;
}

/* What it has executed is still acknowledged, as a card would have done long since. */
static void halt(struct via_qp *base)
{
    struct roce_qp *qp = roce_qp_of(base);

    if (qp->responder.answers)
        qp->responder.answers->head = qp->responder.answers->tail;
    if (qp->is_owing) {
        roce_acknowledge(qp);
        roce_flush(qp->link);
    }
    unschedule(qp);
    if (qp->is_waiting)
        TAILQ_REMOVE(&qp->link->waiting, qp, waiting_entry);
    qp->is_waiting = false;
}

/* Until it connects again, it is the native transport's. */
static void reset(struct via_qp *base)
{
    struct roce_qp *qp = roce_qp_of(base);

    free(qp->responder.answers);
    memset(&qp->link, 0, sizeof *qp - offsetof(struct roce_qp, link));
    base->transport = &native_transport;
    native_transport.reset(base);
}

static struct remote describe(const struct via_qp *base)
{
    return peer_describe(roce_qp_of(base)->native.peer);
}

const struct transport roce_transport = {
    .qp_bytes = sizeof(struct roce_qp),
    .transmit = transmit,
    .release = release,
    .connect = take_over,
    .update = update,
    .halt = halt,
    .reset = reset,
    .describe = describe,
};
