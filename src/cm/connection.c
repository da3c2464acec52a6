#include "connection.h"

#include <stdlib.h>

#include "device/qp_state.h"
#include "dial.h"
#include "engine/linger.h"
#include "engine/split.h"
#include "engine/waiting.h"
#include "message.h"

/* The outcome of a queue pair's latest dial. It lasts as long as the queue pair, since a thread may wait on it. */
struct dial {
    struct waitable waitable; /* ready once there is one */
    int error;
    const char *reason;
    struct via_greeting answer;
};

static void end_dial(struct via_qp *qp, int error, const char *reason, const struct via_greeting *answer)
{
    qp->is_dialling = false;
    qp->dial->error = error;
    qp->dial->reason = reason;
    qp->dial->answer = *answer;
    waitable_set(qp->object.nic->engine, &qp->dial->waitable, true);
}

static void set_local_side(struct via_call *call, const struct via_qp *qp)
{
    call->info.local.qp_number = qp->number;
    call->is_plain = true;
    if (!call_crosses_roce(call))
        call->info.local.sequence = qp->attr.send_sequence;
}

static void own(struct via_qp *qp, struct via_call *call)
{
    qp->call = call;
    call->qp = qp;
}

void connection_begin(struct via_call *call)
{
    struct via_qp *qp = call->qp;

    if (call_crosses_roce(call))
        qp->attr.send_sequence = call->info.local.sequence;
    qp_attach(native_qp_of(qp), call->peer, call->info.remote.qp_number, call->info.remote.sequence);
    qp_set_ready(qp);
    binding_drop(qp->object.nic, &call->binding);
    if (call->state == CALL_REP_RECEIVED)
        call_confirm(call);
    if (qp->is_dialling)
        end_dial(qp, 0, NULL, &call->info.greeting);
}

/* The last acknowledgement may have ridden on a request, which a hang-up would overtake. */
static void repeat_ack(const struct via_qp *qp)
{
    struct packet_header header = {PACKET_RESPONSES,       {0},        native_qp_of(qp)->source_attempt,
                                   qp->attr.remote_number, qp->number, qp->inbound.sequence};

    control_send(native_qp_of(qp)->peer, &(struct control){.header = header});
}

void connection_end(struct via_qp *qp)
{
    if (!qp->call)
        return;
    if (native_qp_of(qp)->peer && qp->call->peer && !qp->object.nic->closing)
        repeat_ack(qp);
    object_free(&qp->call->object);
}

/* Whether no message has been taken since one found no receive. */
static bool lacks_receive(const struct via_qp *qp)
{
    return qp->call->has_lacked_receive && qp->call->lacking_sequence == qp->inbound.sequence;
}

static void report_no_receive(struct via_qp *qp)
{
    event_raise(qp->object.nic,
                (struct via_event){.kind = VIA_EVENT_NO_RECEIVE, .qp = qp, .reason = "a message found no receive"});
}

/* A reliable message is not lost until its sender gives up. */
void connection_note_no_receive(struct via_qp *qp)
{
    if (!qp->call || !qp->options.reports_no_receive)
        return;
    if (qp->options.type == VIA_QP_UNRELIABLE && !lacks_receive(qp))
        report_no_receive(qp);
    qp->call->has_lacked_receive = true;
    qp->call->lacking_sequence = qp->inbound.sequence;
}

static void connection_fail(struct via_call *call)
{
    struct via_qp *qp = call->qp;

    if (qp->is_dialling) {
        end_dial(qp, call->info.error, call->info.reason, &call->info.greeting);
        connection_end(qp);
    } else {
        if (qp->options.type != VIA_QP_UNRELIABLE && qp_is_connected(qp) && lacks_receive(qp))
            report_no_receive(qp);
        qp_fail(qp, VIA_EVENT_DISCONNECTED, call->info.reason);
    }
}

void connection_lost(struct via_call *call)
{
    enum { OTHER_CHANNEL_NS = 1000000 };

    /* Its last acknowledgements come by another channel than the DREQ, and so get time to be read. */
    if (engine_of(&call->qp->object) != call->object.nic->engine || native_qp_of(call->qp)->has_moved)
        call_start_timer(call, OTHER_CHANNEL_NS);
    else
        connection_fail(call);
}

void connection_run_timer(struct via_call *call)
{
    struct engine *engine = engine_of(&call->qp->object);

    if (engine == call->object.nic->engine) {
        connection_fail(call);
        return;
    }
    /* That engine may not have run meanwhile. The first now makes a pass over its link, before the timers next run. */
    engine_merge(engine);
    call_start_timer(call, 1);
}

void dial_abort(struct via_qp *qp)
{
    if (!qp->is_dialling)
        return;
    end_dial(qp, -ECANCELED, "the queue pair was stopped while it dialled", &(struct via_greeting){0});
    connection_end(qp);
}

void dial_discard(struct via_qp *qp)
{
    if (!qp->dial)
        return;
    waitable_fini(&qp->dial->waitable);
    free(qp->dial);
}

static int check_connectable(const struct via_qp *qp, enum via_space space)
{
    if (space != VIA_SPACE_CONNECTIONS)
        return via_fail(-EINVAL, "datagrams have no connections: use via_call_dial() and via_call_answer()");
    return check_idle(qp);
}

static int accept_call(struct via_call *call, struct via_qp *qp, const void *greeting, size_t length)
{
    if (qp->object.nic != call->object.nic)
        return via_fail(-EINVAL, "the queue pair belongs to another NIC");
    if (greeting_check(greeting, length) || check_connectable(qp, call->space))
        return -EINVAL;
    if (call_crosses_roce(call) && qp->options.type == VIA_QP_EXTENDED)
        return via_fail(-EOPNOTSUPP, "XRC does not cross RoCE");
    if (call->state == CALL_REQ_RECEIVED)
        set_local_side(call, qp);

    int error = call_answer(call, greeting, length);
    if (error == -ECONNRESET)
        object_free(&call->object);
    if (error)
        return error;
    own(qp, call);
    connection_begin(call);
    return 0;
}

int via_call_accept(struct via_call *call, struct via_qp *qp, const void *greeting, size_t length)
{
    struct via_nic *nic = call->object.nic;
    int error = qp->object.nic == nic ? qp_enter(qp) : nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, accept_call(call, qp, greeting, length)));
}

static int start(struct via_qp *qp, const struct via_dial *request, struct via_address address)
{
    struct via_nic *nic = qp->object.nic;
    int error = check_connectable(qp, request->space);

    if (error)
        return error;

    struct via_call *call = call_create(nic, NULL, NULL);
    if (call && !qp->dial && (qp->dial = calloc(1, sizeof *qp->dial)))
        waitable_init(&qp->dial->waitable);
    if (!call || !qp->dial) {
        if (call)
            object_free(&call->object);
        return fail_to(-ENOMEM, "dial");
    }
    set_local_side(call, qp);
    own(qp, call);
    qp->is_dialling = true;
    waitable_set(nic->engine, &qp->dial->waitable, false);
    error = dial_start(call, request, address);
    if (error) {
        end_dial(qp, -EINVAL, "the queue pair's dial did not start", &(struct via_greeting){0});
        connection_end(qp);
    }
    return error;
}

int via_qp_dial(struct via_qp *qp, const struct via_dial *dial)
{
    struct via_address address;
    int error = dial_parse(dial, &address);

    if (!error)
        error = qp_enter(qp);
    return OUTERMOST(error ? error : nic_leave(qp->object.nic, start(qp, dial, address)));
}

static int refuse_undialled(void)
{
    return via_fail(-EINVAL, "the queue pair has not dialled");
}

static int await_outcome(struct via_qp *qp, int timeout_ms, struct via_greeting *answer)
{
    struct dial *dial = qp->dial;
    int error = waitable_wait(&qp->object, &dial->waitable, wait_deadline_ns(timeout_ms));

    if (error == -ETIMEDOUT && timeout_ms && qp->call && !qp->call->peer && !qp->call->binding.is_held)
        return via_fail(error, "the wait timed out, and no listener has been found: if it is on another host, the keys "
                               "may differ, or a firewall be in the way");
    if (error)
        return error;
    waitable_set(engine_of(&qp->object), &dial->waitable, true);
    if (answer)
        *answer = dial->answer;
    return dial->error ? via_fail(dial->error, "%s", dial->reason) : 0;
}

int via_qp_dial_wait(struct via_qp *qp, int timeout_ms, struct via_greeting *answer)
{
    if (!object_enter(&qp->object))
        return OUTERMOST(-ENODEV);

    int error = qp->dial ? await_outcome(qp, timeout_ms, answer) : refuse_undialled();
    lock_release(&engine_of(&qp->object)->lock);
    return OUTERMOST(error);
}

int via_qp_dial_fd(struct via_qp *qp)
{
    struct via_nic *nic = qp->object.nic;
    int error = nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, qp->dial ? waitable_fd(&qp->dial->waitable) : refuse_undialled()));
}

int via_qp_disconnect(struct via_qp *qp)
{
    int error = qp_enter(qp);

    if (error)
        return OUTERMOST(error);
    qp_linger(qp, LINGER_UNTIL_ANSWERED);
    connection_end(qp);
    qp_stop(qp, "the program disconnected it");
    qp_await_accesses(qp);
    return OUTERMOST(nic_leave(qp->object.nic, 0));
}
