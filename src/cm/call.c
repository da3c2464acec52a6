#include "call.h"

#include <search.h>
#include <stdlib.h>

#include "connection.h"
#include "dial.h"
#include "inbox.h"
#include "listener.h"
#include "message.h"
#include "name.h"

static int compare_keys(const void *left, const void *right)
{
    const struct call_key *a = left, *b = right;

    if (a->caller != b->caller)
        return (uintptr_t)a->caller < (uintptr_t)b->caller ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

struct via_call *call_find(struct via_nic *nic, struct peer *caller, uint32_t number)
{
    struct call_key **found = tfind(&(struct call_key){caller, number}, &nic->cm->calls, compare_keys);

    return found ? CONTAINER_OF(*found, struct via_call, key) : NULL;
}

static void unregister(struct via_call *call)
{
    if (call_find(call->object.nic, call->key.caller, call->key.number) == call)
        tdelete(&call->key, &call->object.nic->cm->calls, compare_keys);
}

int call_register(struct via_call *call, struct peer *caller, uint32_t number)
{
    unregister(call);
    call->key = (struct call_key){caller, number};
    return tsearch(&call->key, &call->object.nic->cm->calls, compare_keys) ? 0 : fail_to(-ENOMEM, "call");
}

void call_set_peer(struct via_call *call, struct peer *peer)
{
    if (peer)
        peer->references++;
    if (call->peer) {
        LIST_REMOVE(call, peer_entry);
        peer_release(call->peer);
    }
    call->peer = peer;
    if (peer)
        LIST_INSERT_HEAD(&peer->calls, call, peer_entry);
}

struct control call_message(const struct via_call *call, enum control_type type, const void *greeting, size_t length)
{
    const struct via_call_info *info = &call->info;
    struct control message = {.header = {.kind = PACKET_CONTROL,
                                         .source_qp = info->local.qp_number,
                                         .sequence = (call_crosses_roce(call) ? info->remote : info->local).sequence},
                              .is_plain = call->is_plain,
                              .call = call->key.number,
                              .type = (uint8_t)type,
                              .from_caller = !call->key.caller};

    cm_set_greeting(&message, greeting, length);
    return message;
}

void call_advance(struct via_call *call, enum call_state state)
{
    static const enum via_call_stage stages[] = {
        [CALL_RESOLVING] = VIA_CALL_REQ_SENT,        [CALL_REQ_SENT] = VIA_CALL_REQ_SENT,
        [CALL_REP_RECEIVED] = VIA_CALL_REP_RECEIVED, [CALL_REQ_RECEIVED] = VIA_CALL_REQ_RECEIVED,
        [CALL_REP_SENT] = VIA_CALL_REP_SENT,         [CALL_ESTABLISHED] = VIA_CALL_ESTABLISHED,
    };
    /* The states from which each can be reached. A caller that is rejected may try another NIC. Peer to peer, one of
     * the two callers becomes the listener's side. */
    static const unsigned sources[] = {
        [CALL_RESOLVING] = 1 << CALL_NEW | 1 << CALL_RESOLVING | 1 << CALL_REQ_SENT,
        [CALL_REQ_SENT] = 1 << CALL_NEW | 1 << CALL_RESOLVING | 1 << CALL_REQ_SENT,
        [CALL_REP_RECEIVED] = 1 << CALL_REQ_SENT,
        [CALL_REQ_RECEIVED] = 1 << CALL_NEW | 1 << CALL_RESOLVING | 1 << CALL_REQ_SENT,
        [CALL_REP_SENT] = 1 << CALL_REQ_RECEIVED,
        [CALL_ESTABLISHED] = 1 << CALL_REP_RECEIVED | 1 << CALL_REP_SENT,
        [CALL_CLOSED] = 0,
    };

    ASSERT(sources[state] >> call->state & 1);
    call->state = state;
    call->info.stage = stages[state];
}

void call_stop_timer(struct via_call *call)
{
    if (call->due_ns)
        TAILQ_REMOVE(&call->object.nic->cm->timers, call, timer_entry);
    call->due_ns = 0;
}

void call_start_timer(struct via_call *call, uint64_t delay_ns)
{
    struct via_nic *nic = call->object.nic;
    struct call_list *timers = &nic->cm->timers;

    call_stop_timer(call);
    call->due_ns = nic_now_ns(nic) + delay_ns;

    struct via_call *earlier = TAILQ_LAST(timers, call_list);
    while (earlier && earlier->due_ns > call->due_ns)
        earlier = TAILQ_PREV(earlier, call_list, timer_entry);
    if (earlier)
        TAILQ_INSERT_AFTER(timers, earlier, call, timer_entry);
    else
        TAILQ_INSERT_HEAD(timers, call, timer_entry);
    engine_note_activity(nic->engine);
}

uint64_t cm_run_timers(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns)
{
    struct via_call *call;
    int cancellable;

    while ((call = TAILQ_FIRST(&nic->cm->timers)) && call->due_ns <= now_ns) {
        call_stop_timer(call);
        if (call->state == CALL_CLOSED && call->qp) {
            connection_run_timer(call);
        } else if (call->state == CALL_CLOSED) {
            call_tell(call, VIA_NEWS_SETTLED);
        } else if (call->state == CALL_RESOLVING) {
            /* This may be a program's poll, and opens sockets. The links must then be serviced again. */
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
            dial_search(call);
            pthread_setcancelstate(cancellable, NULL);
            due_ns = now_ns;
        }
    }
    return names_run_timers(nic, now_ns, call ? least(call->due_ns, due_ns) : due_ns);
}

static void finish(struct via_call *call)
{
    struct link *link = call->object.nic->link;

    if (call->state == CALL_RESOLVING && link->ops->forget_look_up)
        link->ops->forget_look_up(link, call->key.number);
    call_stop_timer(call);
    call->state = CALL_CLOSED;
    unregister(call);
    call_set_peer(call, NULL);
    binding_drop(call->object.nic, &call->binding);
    if (!call->is_unseen)
        listener_release_call(call);
}

void call_hang_up(struct via_call *call, enum rejection why, const void *greeting, size_t length)
{
    /* When the whole NIC closes, the channel's end says it, and only after our last requests. */
    if (call->peer && !call->object.nic->closing) {
        struct control message = call_message(call, CM_DREQ, greeting, length);

        message.rejection = (uint8_t)why;
        control_send_with(call->peer, &message, &call->spare_dreq);
    }
    finish(call);
}

void call_fail(struct via_call *call, int error, const char *reason)
{
    call->info.error = error;
    call->info.reason = reason;
    finish(call);
    call_tell(call, VIA_NEWS_ENDED);
    if (call->qp)
        connection_lost(call);
    else if (call->is_unseen && call->inbox == call->listener->own_inbox)
        object_free(&call->object);
}

static void dispose_call(struct object *object)
{
    struct via_call *call = CONTAINER_OF(object, struct via_call, object);

    call_hang_up(call, call->is_unseen ? REJECTION_NO_LISTENER : REJECTION_BY_PROGRAM, NULL, 0);
    listener_release_call(call);
    call_set_inbox(call, NULL);
    if (call->qp)
        call->qp->call = NULL;
    free(call->spare_dreq);
}

struct via_call *call_create(struct via_nic *nic, struct via_inbox *inbox, void *context)
{
    struct queued_control *spare_dreq = malloc(sizeof *spare_dreq);

    if (!spare_dreq) {
        fail_to(-ENOMEM, "call");
        return NULL;
    }

    struct via_call *call = object_create(nic, OBJECT_CALL, sizeof *call, dispose_call);
    if (!call) {
        free(spare_dreq);
        return NULL;
    }
    call->spare_dreq = spare_dreq;
    STAILQ_INIT(&call->news);
    call_set_inbox(call, inbox);
    call->context = context;
    call->info.local.sequence = nic_random(nic) & NUMBER_MASK;
    return call;
}

static void take_greeting(struct via_call *call, const struct control *message)
{
    call->info.greeting = (struct via_greeting){.length = message->greeting_length};
    memcpy(call->info.greeting.bytes, message->greeting, message->greeting_length);
}

static void take_remote_side(struct via_call *call, const struct control *message)
{
    call->info.remote.qp_number = message->header.source_qp;
    if (call_crosses_roce(call)) {
        call->info.remote.sequence = call->info.local.sequence;
        call->info.local.sequence = message->header.sequence;
    } else {
        call->info.remote.sequence = message->header.sequence;
    }
    take_greeting(call, message);
}

int call_take(struct via_call *call, struct peer *peer, const struct control *message)
{
    struct via_nic *nic = peer->nic;
    bool is_near = peer->channel->link == nic->link;
    int error = call_register(call, peer, message->call);

    if (error)
        return error;
    call_set_peer(call, peer);
    take_remote_side(call, message);
    call_advance(call, CALL_REQ_RECEIVED);
    call->space = message->space;
    call->is_plain = message->is_plain;
    /* Between hosts, a NAT may have changed either address. */
    bool is_ours = message->port && (is_near || nic->has_address(&nic->info, &message->address));
    call->info.local.endpoint = (struct via_endpoint){is_ours ? message->address : nic->info.address, message->port};
    call->info.remote.endpoint =
        (struct via_endpoint){is_near ? message->source_address : peer->info.address, message->source_port};
    return 0;
}

static int send_rep_or_rtu(struct via_call *call, enum control_type type, const void *greeting, size_t length)
{
    struct control message = call_message(call, type, greeting, length);
    int error = control_send(call->peer, &message);

    if (error)
        return error;
    call_advance(call, type == CM_REP ? CALL_REP_SENT : CALL_ESTABLISHED);
    call->may_settle = call->space == VIA_SPACE_CONNECTIONS;
    if (call->space == VIA_SPACE_DATAGRAMS)
        finish(call);
    return 0;
}

int call_answer(struct via_call *call, const void *greeting, size_t length)
{
    if (call->state == CALL_CLOSED && call->info.error)
        return via_fail(-ECONNRESET, "the caller has given up, or its process has ended");
    if (call->state != CALL_REQ_RECEIVED)
        return via_fail(-EINVAL, "the call does not wait for an answer");
    return send_rep_or_rtu(call, CM_REP, greeting, length);
}

int call_confirm(struct via_call *call)
{
    if (call->state == CALL_CLOSED && call->info.error) {
        if (call->info.stage == VIA_CALL_REP_RECEIVED)
            call->info.stage = VIA_CALL_ESTABLISHED;
        return 0; /* the news of its end follows */
    }
    if (call->state != CALL_REP_RECEIVED)
        return via_fail(-EINVAL, "the call has no answer to confirm");
    return send_rep_or_rtu(call, CM_RTU, NULL, 0);
}

static void take_req(struct peer *peer, const struct control *message)
{
    struct binding *binding = message->port ? binding_find(peer->nic, message) : name_find(peer, message);

    if (!binding && !message->port)
        name_refer(peer, message);
    else if (!binding || (binding->dial && !message->peer_to_peer))
        cm_reject(peer, message, REJECTION_NO_LISTENER);
    else if (!binding->dial && message->peer_to_peer)
        cm_reject(peer, message, REJECTION_NOT_A_DIAL);
    else if (binding->dial)
        dial_take_crossing(binding->dial, peer, message);
    else
        listener_take_call(CONTAINER_OF(binding, struct via_listener, binding), peer, message);
}

static void take_rep(struct via_call *call, const struct control *message)
{
    take_remote_side(call, message);
    call_advance(call, CALL_REP_RECEIVED);
    call_tell(call, VIA_NEWS_ANSWERED);
    if (call->qp)
        connection_begin(call);
    else if (call->space == VIA_SPACE_DATAGRAMS)
        finish(call);
}

static void take_dreq(struct via_call *call, const struct control *message)
{
    if (call->state == CALL_REQ_SENT &&
        (message->rejection == REJECTION_NO_LISTENER || message->rejection == REJECTION_PORT_DOWN)) {
        call->info.is_peer_down = message->rejection == REJECTION_PORT_DOWN;
        dial_refused(call, message);
        return;
    }
    if (message->rejection == REJECTION_UNANSWERED) {
        call_fail(call, -EHOSTUNREACH,
                  "that host does not answer; it must speak RoCE v2 to our address, on UDP port 4791");
        return;
    }
    /* In other states, the program may be yet to read the greeting that is there. */
    if (call->state == CALL_REQ_SENT || call->state == CALL_REP_SENT)
        take_greeting(call, message);
    if (call->state != CALL_REQ_SENT)
        call_fail(call, -ECONNRESET, "the peer disconnected");
    else if (message->rejection == REJECTION_FULL)
        call_fail(call, -EUSERS, "the listener is at its limit of connections");
    else if (message->rejection == REJECTION_NOT_A_DIAL)
        call_fail(call, -ECONNREFUSED, "a listener has that port: call it without an own_port");
    else
        call_fail(call, -ECONNABORTED, "the listener rejected the call");
}

/* A message for a call that we have ended needs no reply: our hang-up is on its way. */
void calls_receive(struct peer *peer, const struct control *message)
{
    struct via_call *call = call_find(peer->nic, message->from_caller ? peer : NULL, message->call);

    if (!call && message->type == CM_REQ)
        take_req(peer, message);
    if (!call || call->peer != peer)
        return;
    if (message->type == CM_DREQ) {
        take_dreq(call, message);
    } else if (message->type == CM_REP && call->state == CALL_REQ_SENT) {
        take_rep(call, message);
    } else if (message->type == CM_RTU && call->state == CALL_REP_SENT) {
        call_advance(call, CALL_ESTABLISHED);
        call_tell(call, VIA_NEWS_CONFIRMED);
    }
}
