/* Faults in requests and completions. */
#include <inttypes.h>
#include <stdlib.h>

#include "device/qp_state.h"
#include "fault.h"
#include "transport/native/unsent.h"

enum { TRIES_MAX = 1000 };

static void follow_qp(struct fault_tap *faults, struct via_qp *qp, uint64_t ordinal)
{
    struct faulty_qp *faulty = calloc(1, sizeof *faulty + (qp->sq.mask + (size_t)1) * sizeof *faulty->plans);

    faults->qps[qp->index] = faulty;
    if (!faulty) {
        via_explain("queue pair 0x%06x gets no faults: there is no memory for them", qp->number);
        return;
    }
    faulty->qp = qp;
    faulty->ordinal = ordinal;
}

/* The list has the newest first, so the ordinals count down. */
void request_follow_all(struct fault_tap *faults)
{
    uint64_t count = faults->tap.nic->object_counts[OBJECT_QP],
             ordinal = atomic_fetch_add(&fault_qps_made, count) + count;

    OBJECTS_FOREACH(object, faults->tap.nic, OBJECT_QP)
        follow_qp(faults, CONTAINER_OF(object, struct via_qp, object), ordinal--);
}

void request_clear_qp(struct fault_tap *faults, struct via_qp *qp)
{
    struct faulty_qp *faulty = faulty_qp_of(faults, qp);

    if (faulty)
        faulty->has_arrival = false;
    else if (faults->newest == &qp->object)
        follow_qp(faults, qp, ++fault_qps_made);
}

void request_reset_counts(struct fault_tap *faults, struct via_qp *qp)
{
    struct faulty_qp *faulty = faulty_qp_of(faults, qp);

    if (!faulty)
        return;
    faulty->requests = faulty->arrivals = faulty->completions[0] = faulty->completions[1] = 0;
    faulty->has_arrival = false;
}

void request_forget_qp(struct fault_tap *faults, struct via_qp *qp)
{
    struct faulty_qp *faulty = faulty_qp_of(faults, qp);

    if (!faulty)
        return;
    if (faulty->wake_ns)
        LIST_REMOVE(faulty, waiting_entry);
    faults->qps[qp->index] = NULL;
    free(faulty);
}

static struct fault_plan *plan_at(struct faulty_qp *faulty, uint32_t position)
{
    return &faulty->plans[position & faulty->qp->sq.mask];
}

/* Nothing answers an unreliable request, so it cannot get the status of a remote error. */
static bool can_fail(const struct rule *rule, const struct via_qp *qp)
{
    if (rule->kind == RULE_WR_ERROR)
        return qp_is_reliable(qp) || rule->status < VIA_STATUS_REMOTE_ACCESS || rule->status >= VIA_STATUS_BIND;
    return rule->kind == RULE_QP_BREAK || rule->kind == RULE_PORT_DOWN || rule->kind == RULE_DEVICE_FAIL;
}

struct rule *request_choose_failure(struct fault_tap *faults, const struct via_qp *qp, struct subject subject)
{
    struct rule *first = NULL;

    FOR_EACH_RULE(rule, faults->set)
        if (can_fail(rule, qp) && rule_chooses(rule, subject) && !first)
            first = rule;
    return first;
}

/* A rule with a `rate` may drop the resent packet too. One with `nth` or `every` drops it once. */
static void lose_packet(struct fault_plan *plan, struct rule *rule, const struct via_qp *qp, struct subject subject)
{
    uint64_t tries = qp_is_reliable(qp) ? least(qp->attr.retry_count + UINT64_C(1), TRIES_MAX) : 1;
    uint32_t losses = 1;

    while (losses < tries && !rule->nth && !rule->every && rule_draws(rule, subject, losses) && rule_take(rule))
        losses++;
    plan->drop = rule;
    plan->losses += losses;
    plan->runs_out_of_retries = qp_is_reliable(qp) && losses == tries;
}

static void choose_losses(struct fault_tap *faults, struct fault_plan *plan, const struct via_qp *qp,
                          struct subject subject, uint32_t length)
{
    uint64_t packets = card_packets(length); /* as a card cuts it: our own cuts differ from run to run */

    FOR_EACH_RULE(rule, faults->set) {
        bool is_first = !plan->drop;

        for (subject.part = 0; rule->kind == RULE_DROP && subject.part < packets; subject.part++)
            if (rule_chooses(rule, subject) && is_first && !plan->runs_out_of_retries)
                lose_packet(plan, rule, qp, subject);
    }
}

void request_defer(struct fault_tap *faults, struct via_qp *qp, uint32_t position)
{
    struct faulty_qp *faulty = faulty_qp_of(faults, qp);
    struct wqe *wqe = wqe_at(&qp->sq, position);

    if (!faulty || wqe->deferral == DEFER_TAPPED)
        return;
    plan_at(faulty, position)->deferral = wqe->deferral;
    wqe->deferral = DEFER_TAPPED;
}

void request_make_plan(struct fault_tap *faults, struct via_qp *qp, uint32_t position)
{
    struct faulty_qp *faulty = faulty_qp_of(faults, qp);
    const struct wqe *wqe = wqe_at(&qp->sq, position);

    if (!faulty)
        return;

    /* Those that are only flushed count too: how soon a queue pair fails is a matter of timing. */
    struct subject subject = subject_of(faulty, ++faulty->requests, wqe->op);
    struct fault_plan *plan = plan_at(faulty, position);
    *plan = (struct fault_plan){.failure = request_choose_failure(faults, qp, subject)};
    if (!wqe->deferral)
        choose_losses(faults, plan, qp, subject, wqe->length);
    if (plan->failure || plan->drop || faulty_device_of(faults, qp)->outage || faulty_device_of(faults, qp)->failure)
        request_defer(faults, qp, position);
}

static void wait_until(struct fault_tap *faults, struct faulty_qp *faulty, uint64_t time_ns)
{
    if (!faulty->wake_ns)
        LIST_INSERT_HEAD(&faults->waiting, faulty, waiting_entry);
    faulty->wake_ns = time_ns;
    engine_retry_by(faults->tap.nic->engine, time_ns);
}

uint64_t request_wake(struct fault_tap *faults, uint64_t now_ns)
{
    uint64_t due_ns = LINK_NEVER;

    for (struct faulty_qp *faulty = LIST_FIRST(&faults->waiting), *next; faulty; faulty = next) {
        next = LIST_NEXT(faulty, waiting_entry);
        if (faulty->wake_ns > now_ns) {
            due_ns = least(due_ns, faulty->wake_ns);
            continue;
        }
        LIST_REMOVE(faulty, waiting_entry);
        faulty->wake_ns = 0;
        if (qp_is_sending(faulty->qp) && faulty->qp->sq.next != faulty->qp->sq.tail)
            faulty->qp->transport->transmit(faulty->qp, 0);
    }
    return due_ns;
}

/* As on hardware, its sender is told that it went well. */
static void lose_unreliable(struct via_qp *qp, const struct rule *rule)
{
    struct wqe *wqe = wqe_at(&qp->sq, qp->sq.next++);

    via_explain("queue pair 0x%06x: request %" PRIu64 " is lost: injected fault '%s'", qp->number, wqe->id, rule->text);
    wqe->deferral = DEFER_NONE;
    qp->counters.drops++;
    qp_retire_sent(native_qp_of(qp));
}

/* This and the next return whether the request may go on. */
static bool pass_port(struct fault_tap *faults, struct faulty_qp *faulty, struct fault_plan *plan, uint64_t now_ns)
{
    struct via_qp *qp = faulty->qp;
    const struct faulty_device *device = faulty_device_of(faults, qp);

    if (device->outage && !qp_is_reliable(qp)) {
        lose_unreliable(qp, device->outage);
        return false;
    }
    if (device->outage && !plan->give_up_ns) {
        plan->give_up_ns = time_after(now_ns, qp_patience_ns(qp));
        qp->counters.retries++;
    }
    /* By when the port came up, and not by when we got to look. */
    if (plan->give_up_ns && plan->give_up_ns <= least(now_ns, device->up_ns)) {
        qp_fail_request(qp, VIA_STATUS_RETRY_EXCEEDED, "the port is down, by an injected fault");
        return false;
    }
    if (device->outage)
        wait_until(faults, faulty, least(plan->give_up_ns, device->up_ns));
    else
        plan->give_up_ns = 0;
    return !device->outage;
}

static bool pass_losses(struct fault_tap *faults, struct faulty_qp *faulty, struct fault_plan *plan, uint64_t now_ns)
{
    struct via_qp *qp = faulty->qp;
    struct rule *rule = plan->drop;

    if (!rule)
        return true;
    for (uint32_t i = 0; !plan->resend_ns && i < plan->losses; i++)
        rule_fire(rule);
    if (!qp_is_reliable(qp)) {
        lose_unreliable(qp, rule);
        return false;
    }
    if (!plan->resend_ns) {
        uint64_t span_ns;
        bool is_endless = __builtin_mul_overflow(rule->time_ns, plan->losses, &span_ns) ||
                          (plan->runs_out_of_retries && qp_patience_ns(qp) == LINK_NEVER);

        plan->resend_ns = is_endless ? LINK_NEVER : time_after(now_ns, span_ns);
        qp->counters.retries += plan->losses - plan->runs_out_of_retries;
    }
    if (now_ns < plan->resend_ns) {
        wait_until(faults, faulty, plan->resend_ns);
        return false;
    }
    plan->drop = NULL;
    if (plan->runs_out_of_retries)
        qp_fail_request(qp, VIA_STATUS_RETRY_EXCEEDED, "every try of a packet was dropped, by an injected fault");
    return !plan->runs_out_of_retries;
}

static void inject_failure(struct via_qp *qp, struct rule *rule)
{
    enum via_status usual = qp_is_reliable(qp) ? VIA_STATUS_RETRY_EXCEEDED : VIA_STATUS_LOCAL_PROTECTION;

    rule_fire(rule);
    qp_fail_request(qp, rule->status ? (enum via_status)rule->status : usual, WAS_INJECTED);
}

void request_apply_plan(struct fault_tap *faults, struct via_qp *qp)
{
    struct faulty_qp *faulty = faulty_qp_of(faults, qp);
    uint32_t position = qp->sq.next;
    struct fault_plan *plan = plan_at(faulty, position);
    struct rule *failure = plan->failure;

    plan->failure = NULL;
    if (failure && failure->kind == RULE_WR_ERROR)
        inject_failure(qp, failure);
    else if (failure)
        outage_inject(faults, failure, qp);
    else if (faulty_device_of(faults, qp)->failure)
        qp_stop(qp, DEVICE_HAS_FAILED);
    if (!qp_is_sending(qp) || qp->sq.next != position) /* a reliable datagram fails alone */
        return;

    /* A request that sends nothing, or whose peer is gone, cannot lose a packet or wait for the port. */
    bool travels = !plan->deferral && (!native_qp_of(qp)->peer || native_qp_of(qp)->peer->channel);
    uint64_t now_ns = nic_now_ns(qp->object.nic);
    if (!travels || (pass_port(faults, faulty, plan, now_ns) && pass_losses(faults, faulty, plan, now_ns)))
        wqe_at(&qp->sq, qp->sq.next)->deferral = plan->deferral;
}

uint64_t request_delay(struct fault_tap *faults, const struct via_completion *completion)
{
    struct faulty_qp *faulty = completion->qp ? faulty_qp_of(faults, completion->qp) : NULL;
    bool is_receive = completion->op >= VIA_OP_RECEIVE;
    uint64_t delay_ns = 0;

    if (!faulty)
        return 0;

    struct subject subject = subject_of(faulty, ++faulty->completions[is_receive], completion->op);
    subject.part = is_receive;
    FOR_EACH_RULE(rule, faults->set) {
        if (rule->kind != RULE_DELAY || !rule_chooses(rule, subject))
            continue;
        rule_fire(rule);
        delay_ns = greatest(delay_ns, rule->time_ns);
    }
    return delay_ns ? time_after(nic_now_ns(faults->tap.nic), delay_ns) : 0;
}
