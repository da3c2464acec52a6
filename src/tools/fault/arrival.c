/* Faults in arriving messages. */
#include "fault.h"

static void count_arrival(struct fault_tap *faults, struct faulty_qp *faulty)
{
    struct subject subject = subject_of(faulty, ++faulty->arrivals, VIA_OP_RECEIVE);

    faulty->has_arrival = true;
    faulty->arrival_sequence = faulty->qp->inbound.sequence;
    faulty->arrival_failure = request_choose_failure(faults, faulty->qp, subject);
    faulty->rnr = NULL;
    faulty->ready_ns = 0;
    FOR_EACH_RULE(rule, faults->set)
        if (rule->kind == RULE_RNR && rule_chooses(rule, subject) && !faulty->rnr)
            faulty->rnr = rule;
}

static bool injects_rnr(struct faulty_qp *faulty)
{
    uint64_t now_ns = nic_now_ns(faulty->qp->object.nic);

    if (faulty->ready_ns)
        return now_ns < faulty->ready_ns;
    faulty->ready_ns = time_after(now_ns, faulty->rnr->time_ns);
    rule_fire(faulty->rnr);
    via_explain("queue pair 0x%06x answers that it has no receive: injected fault '%s'", faulty->qp->number,
                faulty->rnr->text);
    return true;
}

static enum nak fail_receive(struct via_qp *qp, struct rule *rule)
{
    enum via_status status = rule->status ? (enum via_status)rule->status : VIA_STATUS_LOCAL_PROTECTION;

    rule_fire(rule);
    via_explain("queue pair 0x%06x: %s in a receive: injected fault '%s'", qp->number, via_status_text(status),
                rule->text);
    qp->inbound.syndrome = 0;
    qp_fail_receive_as(qp, status, WAS_INJECTED);
    return status == VIA_STATUS_LOCAL_LENGTH ? NAK_TOO_LONG : NAK_BAD_RECEIVE;
}

/* For a message that needs a receive. */
static enum nak inject_in_receive(struct fault_tap *faults, struct faulty_qp *faulty)
{
    struct via_qp *qp = faulty->qp;

    if (!faulty->has_arrival || faulty->arrival_sequence != qp->inbound.sequence)
        count_arrival(faults, faulty);
    if (faulty->rnr && injects_rnr(faulty))
        return NAK_NO_RECEIVE;

    struct rule *failure = faulty->arrival_failure;
    if (!failure || (failure->kind == RULE_WR_ERROR && qp->rq->head == qp->rq->tail))
        return NAK_NONE;
    faulty->arrival_failure = NULL;
    if (failure->kind == RULE_WR_ERROR)
        return fail_receive(qp, failure);
    outage_inject(faults, failure, qp);
    return qp_is_connected(qp) ? NAK_NOT_READY : NAK_IN_ERROR;
}

/* A NAK makes the requester start its message again, so only the first frame of a new message may get one. */
enum nak arrival_inject(struct fault_tap *faults, struct via_qp *qp, struct frame frame)
{
    struct faulty_qp *faulty = faulty_qp_of(faults, qp);
    bool is_whole = frame.op == FRAME_WHOLE_SEND;

    if (!faulty || qp->inbound.offset || native_qp_of(qp)->source->resume_point.answered ||
        !(is_whole || frame.flags & FRAME_FIRST))
        return NAK_NONE;
    if (outage_lasts(faults, qp->options.device))
        return NAK_NOT_READY;
    if (is_whole || frame.op == VIA_OP_SEND || frame.flags & FRAME_IMMEDIATE)
        return inject_in_receive(faults, faulty);
    return NAK_NONE;
}
