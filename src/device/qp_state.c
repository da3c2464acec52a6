#include "qp_state.h"

#include <string.h>

#include "diagnosis.h"
#include "direct_table.h"
#include "region.h"
#include "srq.h"

enum { ALL_FIELDS = VIA_QP_TRAFFIC_CLASS * 2 - 1 };

static const char *const state_names[] = {"RESET", "IDLE", "RECEIVING", "READY", "DRAINING", "ERROR"};

void qp_set_remote(struct via_qp *qp, const struct via_address *address, uint32_t number, uint32_t sequence)
{
    ASSERT(qp->attr.state == VIA_QP_IDLE);
    qp->attr.state = VIA_QP_RECEIVING;
    qp->attr.remote_address = *address;
    qp->attr.remote_number = number;
    qp->attr.receive_sequence = qp->inbound.sequence = sequence;
}

void qp_set_ready(struct via_qp *qp)
{
    ASSERT(qp->attr.state == VIA_QP_RECEIVING && qp->sq.head == qp->sq.tail);
    qp->attr.state = VIA_QP_READY;
}

static void flush_receive(struct via_qp *qp, uint64_t id)
{
    qp_complete_receive(qp, (struct via_completion){.id = id, .status = VIA_STATUS_FLUSHED, .op = VIA_OP_RECEIVE});
}

void qp_flush_requests(struct via_qp *qp)
{
    while (qp->sq.head != qp->sq.tail)
        qp_retire(qp, VIA_STATUS_FLUSHED);
    qp->sq.next = qp->sq.tail;
}

/* A shared queue's receives stay posted, for its other queue pairs. */
void qp_flush(struct via_qp *qp)
{
    qp_flush_requests(qp);
    if (qp->inbound.has_claimed)
        flush_receive(qp, qp->inbound.claimed->id);
    qp->inbound.has_claimed = false;
    while (qp->own_rq.head != qp->own_rq.tail)
        flush_receive(qp, receive_at(&qp->own_rq, qp->own_rq.head++)->id);
}

static void set_state(struct via_qp *qp, enum via_qp_state state)
{
    qp->attr.state = state;
    qp->has_send_error = false;
    qp->sq.has_end = qp->is_draining = state == VIA_QP_DRAINING;
    qp->is_unusual = qp->is_draining || qp->options.type != VIA_QP_RELIABLE || qp->object.nic->taps;
}

void qp_check_drained(struct via_qp *qp)
{
    if (!qp->is_draining || qp->sq.head != qp->sq.end)
        return;
    qp->is_draining = false;
    event_raise(qp->object.nic, (struct via_event){.kind = VIA_EVENT_DRAINED, .qp = qp, .reason = "it has drained"});
}

/* Whether the next request to be sent is under way. The oldest is if it was refused, though it has been rewound, or if
 * an injected fault keeps it: a card would be resending it. */
static bool next_has_begun(const struct send_queue *sq)
{
    if (sq->offset || sq->next_member)
        return true;
    return sq->next == sq->head && sq->next != sq->tail && (sq->nak || wqe_at(sq, sq->next)->deferral == DEFER_TAPPED);
}

/* Moves to any state but RESET and ERROR. */
static void advance(struct via_qp *qp, enum via_qp_state state)
{
    struct send_queue *sq = &qp->sq;
    bool resuming = qp->attr.state == VIA_QP_DRAINING;

    if (state == qp->attr.state && !qp->has_send_error)
        return;
    set_state(qp, state);
    sq->end = sq->next + next_has_begun(sq);
    if (sq->may_rewind_far && sq->begun - sq->end <= sq->tail - sq->end)
        sq->end = sq->begun;
    qp_check_drained(qp);
    if (resuming && sq->next != sq->tail)
        qp->transport->transmit(qp, 0);
}

static void halt(struct via_qp *qp, enum via_qp_state state)
{
    set_state(qp, state);
    qp->transport->halt(qp);
}

/* `cause`, unless it is NULL, is raised before the event that follows from it. */
static void stop(struct via_qp *qp, const char *reason, const struct via_event *cause)
{
    if (cause)
        event_raise(qp->object.nic, *cause);
    if (qp->attr.state == VIA_QP_ERROR)
        return;
    qp->reason = reason;
    qp->failure = cause ? (uint8_t)(cause->kind + 1) : 0;
    halt(qp, VIA_QP_ERROR);
    if (qp->is_dialling)
        qp->object.nic->ops->abort_dial(qp);
    qp_flush(qp);
    if (qp->options.srq)
        event_raise(qp->object.nic, (struct via_event){.kind = VIA_EVENT_LAST_RECEIVE, .qp = qp, .reason = reason});
}

void qp_stop(struct via_qp *qp, const char *reason)
{
    stop(qp, reason, NULL);
}

void qp_fail(struct via_qp *qp, enum via_event_kind kind, const char *reason)
{
    stop(qp, reason, &(struct via_event){.kind = kind, .qp = qp, .reason = reason, .op = qp->inbound.refused_op});
}

static void retire_failed(struct via_qp *qp, enum via_status status, const char *reason)
{
    explain_request(qp, status, reason);
    qp->counters.failures++;
    qp_retire(qp, status);
}

void qp_fail_request_at(struct via_qp *qp, uint32_t position, enum via_status status, const char *reason)
{
    qp_exchange(qp, position);
    retire_failed(qp, status, reason);
    qp_check_drained(qp);
}

void qp_fail_request(struct via_qp *qp, enum via_status status, const char *reason)
{
    if (!qp_keeps_order(qp)) {
        qp_fail_request_at(qp, qp->sq.next++, status, reason);
        return;
    }
    retire_failed(qp, status, reason);
    qp_fail(qp, VIA_EVENT_QP_FAILED, reason);
}

void qp_fail_bad_request(struct via_qp *qp, enum via_status status, const char *reason)
{
    if (qp_is_reliable(qp) || !qp->options.fails_as_card) {
        qp_fail_request(qp, status, reason);
        return;
    }
    retire_failed(qp, status, reason);
    halt(qp, VIA_QP_READY);
    qp->has_send_error = true;
    qp_flush_requests(qp);
    qp->sq.offset = qp->sq.next_member = 0;
}

void qps_fail_overrun(struct engine *engine)
{
    engine->has_overrun_cqs = false;
    OBJECTS_FOREACH(object, engine->nic, OBJECT_QP) {
        struct via_qp *qp = CONTAINER_OF(object, struct via_qp, object);
        if (engine_of(object) == engine && qp_is_connected(qp) &&
            (cq_is_overrun(qp->options.send_cq) || cq_is_overrun(qp->receive_cq)))
            qp_fail(qp, VIA_EVENT_QP_OVERRUN, "its completion queue overran");
    }
}

void qp_clear(struct via_qp *qp)
{
    struct send_queue *sq = &qp->sq;

    if (qp->inbound.has_claimed)
        qp->rq->free_slots++;
    qp->inbound = (struct inbound){.claimed = qp->inbound.claimed};
    qp->own_rq.head = qp->own_rq.tail = 0;
    qp->own_rq.free_slots = qp->options.receive_depth;
    qp->attr.send_sequence = nic_random(qp->object.nic) & NUMBER_MASK;
    *sq = (struct send_queue){.wqes = sq->wqes,
                              .transport_requests = sq->transport_requests,
                              .stride = sq->stride,
                              .mask = sq->mask,
                              .free_slots = qp->options.send_depth,
                              .head_sequence = qp->attr.send_sequence};
    qp->reason = NULL;
    qp->peer_read_depth = 0;
    qp->swap = (struct swap){0};
    set_state(qp, qp->attr.state);
    TAP(qp->object.nic, TAP_CLEAR, .qp = qp);
}

void qp_await_accesses(struct via_qp *qp)
{
    if (qp->options.type == VIA_QP_RELIABLE)
        direct_await_accesses(qp->object.nic, access_token(qp->number, 0), access_token(UINT32_MAX, 0));
}

/* Each place of a work queue is free, has work that is not reported yet, or is held by a completion. So a completion
 * queue needs searching only if the first two do not add up to the depth. */
static void purge_completions(struct via_qp *qp)
{
    const struct send_queue *sq = &qp->sq;
    const struct receive_queue *rq = qp->rq;

    if (qp->object.nic->closing)
        return;
    if (sq->free_slots + (sq->tail - sq->head) + sq->unreported != qp->options.send_depth)
        cq_purge(qp->options.send_cq, qp, NULL);
    if (rq != &qp->own_rq || qp->options.features & VIA_QP_WRITES_TAKE_NO_RECEIVE ||
        rq->free_slots + (rq->tail - rq->head) != qp->options.receive_depth)
        cq_purge(qp->receive_cq, qp, NULL);
    if (qp->has_changed_cq)
        OBJECTS_FOREACH(object, qp->object.nic, OBJECT_CQ)
            cq_purge(CONTAINER_OF(object, struct via_cq, object), qp, NULL);
}

void qp_reset(struct via_qp *qp)
{
    const struct nic_ops *ops = qp->object.nic->ops;
    bool was_connected = qp->attr.state >= VIA_QP_RECEIVING;

    ops->abort_dial(qp);
    ops->disconnect(qp);
    halt(qp, VIA_QP_RESET);
    qp->transport->reset(qp);
    purge_completions(qp);
    qp_clear(qp);
    if (qp->options.type == VIA_QP_EXTENDED)
        srq_deselect(qp);
    if (was_connected)
        qp_await_accesses(qp);
}

static bool is_legal_move(enum via_qp_state from, enum via_qp_state to)
{
    if (to == VIA_QP_RESET || to == VIA_QP_ERROR)
        return true;
    return to == from + 1 || (to == from && to != VIA_QP_RECEIVING) || (from == VIA_QP_DRAINING && to == VIA_QP_READY);
}

static int check_move(const struct via_qp *qp, const struct via_qp_attr *attr, unsigned fields)
{
    enum via_qp_state from = qp->attr.state, to = fields & VIA_QP_STATE ? attr->state : from;

    if (fields & ~(unsigned)ALL_FIELDS || to > VIA_QP_ERROR)
        return via_fail(-EINVAL, "unknown field or state");
    if (fields & VIA_QP_STATE && !is_legal_move(from, to))
        return via_fail(-EINVAL, "a queue pair cannot go from %s to %s", state_names[from], state_names[to]);
    if (qp_is_for_datagrams(qp) && fields & VIA_QP_REMOTE)
        return via_fail(-EINVAL, "a datagram queue pair is not connected to another");
    if (!qp_is_for_datagrams(qp) && (from == VIA_QP_IDLE && to == VIA_QP_RECEIVING) != !!(fields & VIA_QP_REMOTE))
        return via_fail(-EINVAL, "the remote queue pair is set with, and only with, the move from IDLE to RECEIVING");
    if (fields & VIA_QP_SEND_SEQUENCE && from >= VIA_QP_READY)
        return via_fail(-EINVAL, "the first sequence number cannot change in state %s", state_names[from]);
    if (fields & (VIA_QP_REMOTE | VIA_QP_SEND_SEQUENCE) && qp->is_dialling)
        return via_fail(-EINVAL, "the queue pair is dialling");
    if (fields & VIA_QP_REMOTE && attr->remote_number > NUMBER_MASK)
        return via_fail(-EINVAL, "queue pair number 0x%x has more than 24 bits", attr->remote_number);
    if (fields & VIA_QP_PATH_MTU && attr->path_mtu &&
        (attr->path_mtu < PATH_MTU_MIN || attr->path_mtu > PATH_MTU_MAX || attr->path_mtu & (attr->path_mtu - 1)))
        return via_fail(-EINVAL, "a path MTU is a power of two from 256 to 4096, not %u", attr->path_mtu);
    return fields & VIA_QP_ACCESS ? check_access(attr->access, VIA_ACCESS_ALL) : 0;
}

/* Those that only have to be stored. */
static void set_attributes(struct via_qp *qp, const struct via_qp_attr *attr, unsigned fields)
{
    if (fields & VIA_QP_SEND_SEQUENCE)
        qp->attr.send_sequence = qp->sq.head_sequence = attr->send_sequence;
    if (fields & VIA_QP_RETRY_COUNT)
        qp->attr.retry_count = attr->retry_count;
    if (fields & VIA_QP_RETRY_TIMEOUT)
        qp->attr.retry_timeout_us = attr->retry_timeout_us;
    if (fields & VIA_QP_RNR_RETRY_COUNT)
        qp->attr.rnr_retry_count = attr->rnr_retry_count;
    if (fields & VIA_QP_RNR_DELAY)
        qp->attr.rnr_delay_us = attr->rnr_delay_us;
    if (fields & VIA_QP_QKEY)
        qp->attr.qkey = attr->qkey;
    if (fields & VIA_QP_TRAFFIC_CLASS)
        qp->attr.traffic_class = attr->traffic_class;
    if (fields & VIA_QP_READ_DEPTHS) {
        qp->attr.read_depth = attr->read_depth;
        qp->attr.served_read_depth = attr->served_read_depth;
    }
    if (fields & VIA_QP_PATH_MTU) {
        qp->attr.path_mtu = attr->path_mtu;
        qp->mtu_units = (uint8_t)(attr->path_mtu / PATH_MTU_MIN);
    }
}

int qp_modify(struct via_qp *qp, const struct via_qp_attr *attr, unsigned fields)
{
    int error = check_move(qp, attr, fields);
    if (!error && fields & VIA_QP_STATE && attr->state != VIA_QP_RESET && attr->state != VIA_QP_ERROR)
        error = taps_ask_call(qp->object.nic, "qp_advance"); /* which a failed device refuses */
    if (!error && fields & VIA_QP_REMOTE)
        error = qp->transport->connect(qp, attr);
    if (error)
        return error;

    if (fields & VIA_QP_STATE && attr->state == VIA_QP_RESET) {
        TAP(qp->object.nic, TAP_RESET_QP, .qp = qp);
        qp_reset(qp);
    } else if (fields & VIA_QP_STATE && attr->state == VIA_QP_ERROR) {
        qp_stop(qp, "the program moved it to the error state");
    } else if (fields & VIA_QP_STATE) {
        advance(qp, attr->state);
    }
    set_attributes(qp, attr, fields);

    bool revoking = fields & VIA_QP_ACCESS && qp->attr.access & ~attr->access && !(fields & VIA_QP_REMOTE);
    if (fields & VIA_QP_ACCESS)
        qp->attr.access = attr->access;
    if (fields & (VIA_QP_ACCESS | VIA_QP_PATH_MTU))
        qp->transport->update(qp);
    if (revoking)
        nic_end_zero_copy(qp->object.nic);
    if (qp->attr.state == VIA_QP_ERROR || revoking)
        qp_await_accesses(qp);
    return 0;
}

int check_idle(const struct via_qp *qp)
{
    if (qp->is_dialling)
        return via_fail(-EINVAL, "the queue pair is already dialling");
    if (qp_is_for_datagrams(qp))
        return via_fail(-EINVAL, "a datagram queue pair is not connected to another");
    if (qp->attr.state != VIA_QP_IDLE)
        return via_fail(-EINVAL, "only an IDLE queue pair can connect, and this one is %s",
                        state_names[qp->attr.state]);
    return 0;
}
