/* The call by which a program posts requests. */
#include "device/qp_state.h"
#include "device/request.h"
#include "progress.h"

enum { POSTS_PER_PASS = 32 };

static __attribute__((noinline)) void transmit_slowly(struct via_qp *qp, uint32_t posted, int error)
{
    struct via_nic *nic = qp->object.nic;

    for (uint32_t position = qp->sq.tail - posted; nic->taps && position != qp->sq.tail; position++)
        TAP(nic, TAP_POST, .qp = qp, .wqe = wqe_at(&qp->sq, position), .position = position);
    if (error == -ENOSPC)
        TAP(nic, TAP_FULL, .qp = qp);
    if (qp->attr.state == VIA_QP_ERROR)
        qp_flush(qp);
    else if (qp->has_send_error)
        qp_flush_requests(qp);
    else if (posted && nic->taps && (!nic->taps->allows_batches || nic->taps->next))
        qp->transport->transmit(qp, 0); /* at once, so that what is seen does not depend on timing */
    else if (posted)
        qp->transport->transmit(qp, posted);
    /* Unreliable requests complete at once, so a busy program may never find its queue empty, and never poll. */
    if (!qp_is_reliable(qp) && qp->counters.requests_posted % POSTS_PER_PASS < posted) {
        native_pass(engine_of(&qp->object)->native);
        progress_note_busy(progress_of(engine_of(&qp->object)));
    }
}

int via_qp_post(struct via_qp *qp, const struct via_request *requests, int count)
{
    struct via_nic *nic = qp->object.nic;
    struct engine *engine = object_enter(&qp->object);
    int posted = 0, error;

    if (UNLIKELY(!engine))
        return OUTERMOST(-ENODEV);
    if (UNLIKELY(qp->attr.state < VIA_QP_READY))
        error = via_fail(-ENOTCONN, "a queue pair takes no requests before it is READY");
    else if (UNLIKELY(qp_is_closed_to_work(qp)))
        error = via_fail(-ENOTCONN, "an EFA takes no requests once its queue pair has been moved to the error state");
    else
        error = taps_ask_post(nic, __func__);
    while (!error && posted < count && !(error = qp_enqueue(qp, &requests[posted])))
        posted++;
    if (UNLIKELY(error) && posted && requests->flags & VIA_TOGETHER) {
        qp->sq.tail -= (uint32_t)posted;
        qp->sq.free_slots += (uint32_t)posted;
        posted = 0;
    }

    qp->counters.requests_posted += (uint64_t)posted;
    turns_note_work(&engine->turns, posted);
    if (UNLIKELY(qp->is_unusual || qp->attr.state == VIA_QP_ERROR))
        transmit_slowly(qp, (uint32_t)posted, error);
    else if (posted)
        qp->transport->transmit(qp, (uint32_t)posted);
    lock_release(&engine->lock);
    return OUTERMOST(posted ? posted : error);
}
