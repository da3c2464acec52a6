/* The checker's tap: hands each of a NIC's events to the rules that it concerns. */
#include "check.h"

#include <unistd.h>

#include "tools/tally.h"
#include "tools/taps.h"
#include "transport/native/wire.h"

static _Atomic pid_t checked_process; /* 0 until a checked NIC has opened */

int via_check_is_on(void)
{
    return checked_process != 0;
}

static void forget_qp(struct checker *checker, const struct via_qp *qp)
{
    forget_fetches(checker, qp);
    forget_messages(checker, qp);
    if (checker->held == qp)
        checker->held = NULL;
}

static void see_destroy(struct checker *checker, struct object *object)
{
    check_destroy(checker, object);
    if (!object->nic->closing)
        via_check_destroyed(object);
    if (object->kind == OBJECT_QP) {
        check_forget_qp(checker, CONTAINER_OF(object, struct via_qp, object));
        clue_destroy(checker, CONTAINER_OF(object, struct via_qp, object));
    }
    if (object->kind == OBJECT_CQ)
        forget_arming(checker, CONTAINER_OF(object, struct via_cq, object));
    if (object->kind == OBJECT_QP || object->kind == OBJECT_SRQ)
        checker->starved = NULL;
}

static void see_completion(struct checker *checker, struct tap_event *event)
{
    const struct via_completion *completion = &event->entry->completion;

    if (completion->op >= VIA_OP_RECEIVE) {
        check_arrival(checker, completion->qp);
        check_received(checker, completion);
    }
    reorder_completion(checker, event);
}

/* A write or an atomic may be the answer to a request, since the program may be watching its memory. */
static void see_frame(struct checker *checker, const struct via_qp *qp, unsigned op)
{
    if (op == FRAME_WHOLE_SEND || op == VIA_OP_SEND || op == VIA_OP_READ)
        return;
    check_arrival(checker, qp);
    check_answered(checker, qp);
}

static void see_poll(struct checker *checker, const struct via_completion *completion)
{
    if (!completion->qp)
        return;
    clue_poll(checker, completion);
    if (completion->op >= VIA_OP_RECEIVE) {
        check_answered(checker, completion->qp);
        check_message_polled(checker, completion);
    } else {
        check_polled(checker, completion->qp);
    }
}

static void check_leaks_at_exit(int status, void *checker)
{
    (void)status;
    check_leaks(checker);
}

static void finish_at_exit(int status, void *unused)
{
    (void)unused;
    check_refusals();
    if (!status)
        tally_count_unfinished(-1);
}

/* Other libraries' destructors may yet clean up. */
static __attribute__((destructor)) void before_exit(void)
{
    if (checked_process == getpid())
        on_exit(finish_at_exit, NULL);
}

static void see(struct tap *tap, struct tap_event *event)
{
    struct checker *checker = CONTAINER_OF(tap, struct checker, tap);

    switch (event->kind) {
    case TAP_CALL:
        if (!event->is_post)
            reorder_call(checker);
        break;
    case TAP_CREATE:
        check_create(checker, event->object);
        break;
    case TAP_DESTROY:
        see_destroy(checker, event->object);
        break;
    case TAP_BUSY:
        via_check_not_destroyed(event->object, "a destruction", via_last_error());
        break;
    case TAP_RESET_QP:
        clue_reset(checker, event->qp);
        break;
    case TAP_CLEAR:
        forget_qp(checker, event->qp);
        break;
    case TAP_ADD_MKEY:
        check_mkey(checker, event->mkey);
        break;
    case TAP_REVOKE:
        check_revoke(checker, event->mkey);
        break;
    case TAP_ACCESS:
        if (!event->error)
            event->error = check_nic_access(checker, event);
        break;
    case TAP_POST:
        clue_confirm_reset(checker);
        if (check_post(checker, event->qp, event->position))
            reorder_post(checker, event->qp, event->position);
        break;
    case TAP_SWAP:
        reorder_swap(checker);
        break;
    case TAP_OVERTAKE:
        tally_note_liberty(VIA_LIBERTY_SRD_ORDER);
        break;
    case TAP_EXCHANGE:
        check_exchange(checker, event->qp, event->position);
        exchange_fetches(checker, event->qp, event->position);
        break;
    case TAP_WRITE:
        reorder_write(checker, event);
        break;
    case TAP_ARM:
        check_arm(checker, event->cq);
        break;
    case TAP_WAKE:
        check_wake(checker, event->cq);
        break;
    case TAP_FULL:
        check_full(checker, event->qp);
        break;
    case TAP_RETIRE:
        check_retire(checker, event->qp, event->position, event->status);
        break;
    case TAP_RECEIVE:
        check_receive(checker, event->rq, event->position);
        break;
    case TAP_FRAME:
        see_frame(checker, event->qp, event->frame->op);
        break;
    case TAP_NAK:
        if (event->qp && event->nak == NAK_NO_RECEIVE && qp_keeps_order(event->qp)) /* on SRD that is routine */
            check_starved(checker, event->qp);
        break;
    case TAP_COMPLETION:
        see_completion(checker, event);
        break;
    case TAP_POLL:
        see_poll(checker, &event->entry->completion);
        break;
    case TAP_TIME:
        event->due_ns = least(event->due_ns, reorder_run_timer(checker, event->now_ns));
        checker->tick++;
        clue_confirm_reset(checker);
        break;
    case TAP_EXIT:
        if (!checker->is_exiting)
            checker->is_exiting = !on_exit(check_leaks_at_exit, checker);
        break;
    case TAP_END:
        if (!checker->is_exiting)
            free(checker);
        break;
    default:
        break;
    }
}

int check_open(struct via_nic *nic)
{
    int error = require_traffic_open(nic);

    if (!error && (is_checking() || nic->is_efa))
        error = liberties_read_settings(nic);
    if (error || !is_checking() || (error = stacks_init()))
        return error;

    struct checker *checker = calloc(1, sizeof *checker);
    if (!checker)
        return fail_to(-ENOMEM, "start the checker");
    checker->tap.see = see;
    checker->tap.allows_batches = true;
    checker->tick = 1;
    if (atomic_exchange(&checked_process, getpid()) != getpid())
        tally_count_unfinished(1);
    pthread_mutex_init(&checker->creations_mutex, NULL);
    umem_on_departure(note_departure);
    tap_attach(nic, &checker->tap);
    return 0;
}
