/* Calls that stay with the program: they introduce two queue pairs, and leave the rest to it. */
#include "dial.h"
#include "inbox.h"
#include "message.h"

enum { SETTLE_NS = 500000000 };

int via_call_create(struct via_inbox *inbox, void *context, struct via_call **call)
{
    struct via_nic *nic = inbox->object.nic;
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);
    *call = call_create(nic, inbox, context);
    return OUTERMOST(nic_leave(nic, *call ? 0 : -ENOMEM));
}

static int start(struct via_call *call, uint32_t qp_number, const struct via_dial *dial, struct via_address address)
{
    if (call->state != CALL_NEW)
        return via_fail(-EINVAL, "a call can be dialled only once");
    if (dial->own_port || dial->own_name.bytes)
        return via_fail(-EINVAL, "only a queue pair can dial peer to peer");
    call->info.local.qp_number = qp_number;
    call->is_plain = !dial->has_params;
    return dial_start(call, dial, address);
}

int via_call_dial(struct via_call *call, uint32_t qp_number, const struct via_dial *dial)
{
    struct via_address address;
    int error = dial_parse(dial, &address);

    if (!error)
        error = nic_enter(call->object.nic);
    return OUTERMOST(error ? error : nic_leave(call->object.nic, start(call, qp_number, dial, address)));
}

static int enter_with_greeting(struct via_call *call, const void *greeting, size_t length)
{
    int error = greeting_check(greeting, length);

    return error ? error : nic_enter(call->object.nic);
}

int via_call_answer(struct via_call *call, uint32_t qp_number, const void *greeting, size_t length)
{
    int error = enter_with_greeting(call, greeting, length);

    if (error)
        return OUTERMOST(error);
    if (call->state == CALL_REQ_RECEIVED)
        call->info.local.qp_number = qp_number;
    return OUTERMOST(nic_leave(call->object.nic, call_answer(call, greeting, length)));
}

int via_call_confirm(struct via_call *call)
{
    int error = nic_enter(call->object.nic);

    return OUTERMOST(error ? error : nic_leave(call->object.nic, call_confirm(call)));
}

int via_call_hang_up(struct via_call *call, const void *greeting, size_t length)
{
    struct via_nic *nic = call->object.nic;
    int error = enter_with_greeting(call, greeting, length);

    if (error)
        return OUTERMOST(error);
    if (call->state != CALL_CLOSED) {
        call_hang_up(call, REJECTION_BY_PROGRAM, greeting, length);
        call->info.reason = "the program hung up";
        if (call->may_settle)
            call_tell(call, VIA_NEWS_ENDED);
    }
    if (call->may_settle) {
        call->may_settle = false;
        call_start_timer(call, SETTLE_NS);
    }
    return OUTERMOST(nic_leave(nic, 0));
}

int via_call_reject(struct via_call *call, const void *greeting, size_t length)
{
    struct via_nic *nic = call->object.nic;
    int error = enter_with_greeting(call, greeting, length);

    if (error)
        return OUTERMOST(error);
    call_hang_up(call, REJECTION_BY_PROGRAM, greeting, length);
    object_free(&call->object);
    return OUTERMOST(nic_leave(nic, 0));
}

int via_call_query(struct via_call *call, struct via_call_info *info)
{
    int error = nic_enter(call->object.nic);

    if (error)
        return OUTERMOST(error);
    *info = call->info;
    if (call->state == CALL_RESOLVING || call->state == CALL_REQ_SENT)
        info->greeting = (struct via_greeting){0};
    return OUTERMOST(nic_leave(call->object.nic, 0));
}
