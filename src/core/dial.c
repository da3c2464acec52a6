/* The calling side: find the listener's NIC, call it, and wait for the answer.
 *
 * Peer to peer, each side claims its own port before it looks for the other's, so at least one finds the other. A CALL
 * then says as much as an ACCEPT does, and whichever comes first connects. */
#include <stdlib.h>

#include "connection.h"

struct dial {
    struct via_qp *qp;
    struct control message;   /* our CALL, and then the answer */
    struct claim claim;       /* peer to peer */
    struct peer *peer;        /* that we have called */
    struct waitable waitable; /* ready once there is an outcome */
    int error;
    const char *reason;
    LIST_ENTRY(dial) entry;
};

static const char nobody_listens[] = "nobody listens on that address and port";

bool dial_is_pending(const struct via_qp *qp)
{
    return qp->dial && !qp->dial->waitable.ready;
}

static uint64_t ticket_of(const struct via_qp *qp)
{
    return (uint64_t)qp->number << 32 | qp->attr.send_sequence;
}

static void release_peer(struct dial *dial)
{
    if (dial->peer)
        peer_release(dial->peer);
    dial->peer = NULL;
}

static void finish(struct dial *dial, int error, const char *reason, const struct control *answer)
{
    struct via_nic *nic = dial->qp->object.nic;

    dial->error = error;
    dial->reason = reason;
    dial->message = answer ? *answer : (struct control){0};
    if (!dial->peer && nic->link->ops->forget_look_up)
        nic->link->ops->forget_look_up(nic->link, ticket_of(dial->qp));
    claim_drop(nic, &dial->claim);
    release_peer(dial);
    LIST_REMOVE(dial, entry);
    waitable_set(nic, &dial->waitable, true);
}

/* Peer to peer, the other side may be yet to come. */
static void miss(struct dial *dial, int error, const char *reason)
{
    if (dial->message.own_port && (error == -ECONNREFUSED || error == -ECONNRESET))
        release_peer(dial);
    else
        finish(dial, error, reason, NULL);
}

void dial_found(struct link_host *host, uint64_t ticket, const struct link_address *address, int error,
                const char *reason)
{
    struct via_qp *qp = qp_find(nic_of(host), (uint32_t)(ticket >> 32));
    struct peer *peer;

    if (!qp || ticket != ticket_of(qp) || !dial_is_pending(qp) || qp->dial->peer)
        return;
    if (!error) {
        reason = "the call could not be sent, for want of memory or descriptors";
        error = peer_find(qp->object.nic, address, &peer);
    }
    if (!error) {
        struct control call = qp->dial->message;
        if (address->listener.port) {
            call.port = address->listener.port;
            memcpy(call.ip, address->listener.ip, sizeof call.ip);
        }
        error = control_send(peer, &call);
    }
    if (error) {
        miss(qp->dial, error, reason);
        return;
    }
    qp->dial->peer = peer;
    peer->references++;
}

bool dial_take_answer(struct via_qp *qp, struct peer *peer, const struct control *answer)
{
    if (!dial_is_pending(qp) || qp->dial->peer != peer)
        return false;
    if (answer->type == CONTROL_ACCEPT) {
        connection_begin(qp, peer, answer);
        finish(qp->dial, 0, NULL, answer);
    } else if (answer->rejection == REJECTION_BY_PROGRAM) {
        finish(qp->dial, -ECONNABORTED, "the listener rejected the call", answer);
    } else if (answer->rejection == REJECTION_FULL) {
        finish(qp->dial, -EUSERS, "the listener is at its limit of connections", NULL);
    } else {
        miss(qp->dial, -ECONNREFUSED, nobody_listens);
    }
    return true;
}

void dials_take_call(struct peer *peer, const struct control *call)
{
    struct dial *dial;

    LIST_FOREACH(dial, &peer->nic->dials, entry)
        if (dial->message.own_port == call->port && dial->message.port == call->own_port)
            break;
    if (!dial)
        return;

    struct control answer = control_make(CONTROL_ACCEPT, dial->qp, &call->header);
    control_set_greeting(&answer, dial->message.greeting, dial->message.greeting_length);
    int error = control_send(peer, &answer);
    if (!error)
        connection_begin(dial->qp, peer, call);
    finish(dial, error, "the answer could not be sent, for want of memory", call);
}

void dials_lose_peer(struct peer *peer)
{
    for (struct dial *dial = LIST_FIRST(&peer->nic->dials), *next; dial; dial = next) {
        next = LIST_NEXT(dial, entry);
        if (dial->peer == peer)
            miss(dial, peer->info.error, peer->reason);
    }
}

void dials_move(struct peer *from, struct peer *to)
{
    struct dial *dial;

    LIST_FOREACH(dial, &from->nic->dials, entry)
        if (dial->peer == from)
            dial->peer = to;
}

void dial_abort(struct via_qp *qp)
{
    if (!dial_is_pending(qp))
        return;
    if (qp->dial->peer) {
        struct control hang_up = control_make(CONTROL_HANG_UP, qp, NULL);
        control_send(qp->dial->peer, &hang_up);
    }
    finish(qp->dial, -ECANCELED, "the queue pair was stopped while it dialled", NULL);
}

/* The dial itself stays until the queue pair goes, since another thread may be waiting on it. */
void dial_discard(struct via_qp *qp)
{
    if (!qp->dial)
        return;
    waitable_fini(&qp->dial->waitable);
    free(qp->dial);
}

static struct dial *dial_of(struct via_qp *qp)
{
    if (!qp->dial && (qp->dial = calloc(1, sizeof *qp->dial))) {
        qp->dial->qp = qp;
        waitable_init(&qp->dial->waitable);
    }
    return qp->dial;
}

static int look_up(struct via_nic *nic, const struct via_address *address, const struct link_service *service,
                   uint64_t ticket)
{
    if (!nic->network || nic->has_address(&nic->info, address)) {
        int error = nic->link->ops->look_up(nic->link, service, ticket);
        if (error != -ECONNREFUSED || !is_shared_address(nic, service->ip))
            return error;
    }
    nic_note_activity(nic);
    return nic->network->ops->look_up(nic->network, service, ticket);
}

static int start(struct via_qp *qp, const struct via_dial *request, struct via_address address)
{
    struct via_nic *nic = qp->object.nic;
    struct link_service service = {.port = request->port};

    if (address_is_wildcard(&address))
        address = nic->info.address;
    memcpy(service.ip, &address, sizeof service.ip);

    int error = check_idle(qp);
    if (!error)
        error = check_reachable(nic, &address);
    if (!error && request->own_port == request->port && nic->has_address(&nic->info, &address))
        error = fail(-EINVAL, "on one host, the two sides need different ports; both are %u", request->port);
    if (error)
        return error;

    struct claim claim = {.service.port = request->own_port};
    error = request->own_port ? claim_take(nic, &claim) : 0;
    if (error)
        return error;

    struct dial *dial = dial_of(qp);
    if (!dial) {
        claim_drop(nic, &claim);
        return fail_to(-ENOMEM, "dial");
    }
    dial->claim = claim;
    dial->message = control_make(CONTROL_CALL, qp, NULL);
    memcpy(dial->message.ip, service.ip, sizeof service.ip);
    dial->message.port = request->port;
    dial->message.own_port = request->own_port;
    control_set_greeting(&dial->message, request->greeting, request->greeting_length);
    waitable_set(nic, &dial->waitable, false);
    LIST_INSERT_HEAD(&nic->dials, dial, entry);

    error = look_up(nic, &address, &service, ticket_of(qp));
    if (error)
        miss(dial, error,
             error == -ECONNREFUSED ? nobody_listens : "there are no descriptors or memory left to dial with");
    return 0;
}

int via_qp_dial(struct via_qp *qp, const struct via_dial *dial)
{
    struct via_address address = {0};

    if (!dial || !dial->port)
        return fail(-EINVAL, "dialling needs a port");

    int error = greeting_check(dial->greeting, dial->greeting_length);
    if (!error && dial->host)
        error = via_address_parse(dial->host, &address);
    if (!error)
        error = nic_enter(qp->object.nic);
    return error ? error : nic_leave(qp->object.nic, start(qp, dial, address));
}

static int refuse_undialled(void)
{
    return fail(-EINVAL, "the queue pair has not dialled");
}

static int await_outcome(struct via_nic *nic, struct dial *dial, int timeout_ms, struct via_greeting *answer)
{
    int error = waitable_wait(nic, &dial->waitable, deadline_after(nic, timeout_ms));

    if (error)
        return error;
    waitable_set(nic, &dial->waitable, true);
    control_get_greeting(&dial->message, answer);
    return dial->error ? fail(dial->error, "%s", dial->reason) : 0;
}

int via_qp_dial_wait(struct via_qp *qp, int timeout_ms, struct via_greeting *answer)
{
    struct via_nic *nic = qp->object.nic;
    int error = nic_lock(nic);

    if (error)
        return error;
    error = qp->dial ? await_outcome(nic, qp->dial, timeout_ms, answer) : refuse_undialled();
    lock_release(&nic->lock);
    return error;
}

int via_qp_dial_fd(struct via_qp *qp)
{
    struct via_nic *nic = qp->object.nic;
    int error = nic_enter(nic);

    return error ? error : nic_leave(nic, qp->dial ? waitable_fd(nic, &qp->dial->waitable) : refuse_undialled());
}
