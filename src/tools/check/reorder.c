/* The liberties that delay and reorder requests, completions and bytes. Injected faults have delays of their own, so
 * while those are on, no request starts late and nothing overtakes. */
#include "check.h"
#include "tools/tally.h"
#include "viaduct/fault.h"

enum { TORN_FROM_BYTES = 16, TORN_TAIL_BYTES = 8, TORN_NS_MAX = 200000, QPS_SEARCHED = 16 };

static void restart_hold_timer(struct checker *checker)
{
    checker->held_until_ns = nic_now_ns(checker->tap.nic) + checker->held_for_ns;
    engine_retry_by(checker->tap.nic->engine, checker->held_until_ns);
}

static void hold(struct checker *checker, struct via_qp *qp, uint32_t position, uint64_t delay_ns)
{
    qp_hold(qp, position);
    checker->held = qp;
    checker->held_for_ns = delay_ns;
    restart_hold_timer(checker);
}

static void overtake_read(struct checker *checker, struct via_qp *qp, uint32_t position)
{
    const struct wqe *read = wqe_at(&qp->sq, position - 1), *wqe = wqe_at(&qp->sq, position);

    if (!qp_keeps_order(qp) || qp->swap.is_planned || qp->swap.is_on || read->op != VIA_OP_READ || read->deferral ||
        !read->length || wqe->op > VIA_OP_WRITE || wqe->flags & (VIA_FENCE | VIA_INVALIDATE) ||
        !liberty_is_allowed(VIA_LIBERTY_READ_ORDER))
        return;
    qp_plan_swap(qp, position - 1);
    restart_hold_timer(checker);
}

/* The peer gets time to act on what has overtaken the read. */
void reorder_swap(struct checker *checker)
{
    tally_note_liberty(VIA_LIBERTY_READ_ORDER);
    restart_hold_timer(checker);
}

/* Whether another queue pair could overtake it. Its own peer cannot. With many queue pairs, it is assumed. */
static bool has_other_sender(const struct via_qp *qp)
{
    int left = QPS_SEARCHED;

    OBJECTS_FOREACH(object, qp->object.nic, OBJECT_QP) {
        const struct via_qp *other = CONTAINER_OF(object, struct via_qp, object);

        if (!left-- || (other != qp && other->number != qp->attr.remote_number && qp_is_sending(other)))
            return true;
    }
    return false;
}

/* A send that starts late would hide a receive that comes late, so it needs another sender, and is never the first. */
static bool may_start_late(const struct via_qp *qp, const struct wqe *wqe, uint32_t position)
{
    if ((wqe->op != VIA_OP_SEND && !(wqe->flags & VIA_IMMEDIATE)) || !qp_keeps_order(qp))
        return true;
    return position && qp->options.type != VIA_QP_DATAGRAM && has_other_sender(qp);
}

/* One queue pair at a time, so that the others overtake it. */
void reorder_post(struct checker *checker, struct via_qp *qp, uint32_t position)
{
    const struct wqe *wqe = wqe_at(&qp->sq, position);

    if (!qp->options.fails_as_card || qp->attr.state != VIA_QP_READY || qp->has_send_error)
        return;

    /* Each has its draws whether they are used or not, so that the seed alone decides them. */
    uint64_t late_ns = liberty_draw_delay_ns(checker, VIA_LIBERTY_LATE_START);
    uint64_t read_ns = wqe->op == VIA_OP_READ ? liberty_draw_delay_ns(checker, VIA_LIBERTY_READ_ORDER) : 0;
    if ((!late_ns && !read_ns && !qp->sq.has_end) || via_fault_is_on())
        return;
    if (qp_is_held(qp)) {
        overtake_read(checker, qp, position);
    } else if (!checker->held && late_ns && may_start_late(qp, wqe, position)) {
        hold(checker, qp, position, late_ns);
        tally_note_liberty(VIA_LIBERTY_LATE_START);
    } else if (!checker->held && read_ns) {
        hold(checker, qp, position, read_ns);
    }
}

static void release(struct checker *checker)
{
    struct via_qp *qp = checker->held;

    checker->held = NULL;
    checker->is_releasing = checker->has_released = true;
    qp_release_hold(qp);
    checker->is_releasing = false;
}

/* On a card all calls but posts and polls go through the kernel, which takes longer than any request waits. */
void reorder_call(struct checker *checker)
{
    if (checker->held)
        release(checker);
}

uint64_t reorder_run_timer(struct checker *checker, uint64_t now_ns)
{
    if (checker->held && now_ns >= checker->held_until_ns)
        release(checker);
    return checker->held ? checker->held_until_ns : LINK_NEVER;
}

/* Only requests complete late. A card shows a receive before it acknowledges it, and programs rely on that. */
static void delay_completion(struct checker *checker, struct tap_event *event)
{
    uint64_t delay_ns = liberty_draw_delay_ns(checker, VIA_LIBERTY_LATE_COMPLETION);
    bool is_late = checker->has_released || event->due_ns;

    checker->has_released = false;
    if (!delay_ns || is_late)
        return;
    event->due_ns = nic_now_ns(checker->tap.nic) + delay_ns;
    tally_note_liberty(VIA_LIBERTY_LATE_COMPLETION);
}

/* How many delayed completions the entry may overtake: the latest, back to one of its own work queue. */
static uint32_t count_passable(const struct via_cq *cq, const struct cq_entry *entry)
{
    uint32_t count = 0;

    while (count < cq->delayed &&
           cq->entries[(cq->tail + cq->delayed - 1 - count) & cq->mask].free_slots != entry->free_slots)
        count++;
    return count;
}

void reorder_completion(struct checker *checker, struct tap_event *event)
{
    const struct via_completion *completion = &event->entry->completion;
    struct via_cq *send_cq = completion->qp->options.send_cq;
    bool is_receive = completion->op >= VIA_OP_RECEIVE;

    if (!completion->status && !is_receive)
        delay_completion(checker, event);
    if ((!event->cq->delayed && !send_cq->delayed) || via_fault_is_on())
        return;

    bool may_overtake = completion->qp->options.fails_as_card && liberty_is_allowed(VIA_LIBERTY_COMPLETION_ORDER);
    /* perftest takes it that on one channel a request's event comes before its answer's, as it does with cards. */
    if (is_receive && send_cq != event->cq && send_cq->notifier &&
        (!may_overtake || send_cq->notifier == event->cq->notifier))
        cq_show_delayed(send_cq);
    if (may_overtake && !completion->status && !event->due_ns) {
        event->overtakes = count_passable(event->cq, event->entry);
        if (event->overtakes || (is_receive && send_cq != event->cq && send_cq->delayed))
            tally_note_liberty(VIA_LIBERTY_COMPLETION_ORDER);
    }
}

/* A program that spins on the last byte sees it during the nap. */
void reorder_write(struct checker *checker, struct tap_event *write)
{
    uint64_t delay_ns = write->length >= TORN_FROM_BYTES ? liberty_draw_delay_ns(checker, VIA_LIBERTY_BYTE_ORDER) : 0;
    size_t body = write->length - TORN_TAIL_BYTES;

    if (!delay_ns || !copy_memory(qp_dma(write->qp), &write->mkey->key, COPY_IN, (uint8_t *)write->target + body,
                                  (const uint8_t *)write->bytes + body, TORN_TAIL_BYTES, 0))
        return;
    write->length = body;
    tally_note_liberty(VIA_LIBERTY_BYTE_ORDER);
    nap_ns(least(delay_ns, TORN_NS_MAX));
}
