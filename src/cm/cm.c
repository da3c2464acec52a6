/* What the transport tells connection management about its peers, and asks of it. */
#include "cm.h"

#include <stdlib.h>

#include "base/address.h"
#include "dial.h"
#include "message.h"

static void lose(struct via_call *call, int error, const char *reason)
{
    if (call->state == CALL_REQ_SENT)
        dial_miss(call, error, reason);
    else
        call_fail(call, error, reason);
}

static void calls_lose_peer(struct peer *peer)
{
    dials_forget_peer(peer);
    for (struct via_call *call; (call = LIST_FIRST(&peer->calls));)
        lose(call, peer->info.error, peer->reason);
}

static bool awaits_peer(const struct via_call *call)
{
    return call->state == CALL_REQ_SENT || call->state == CALL_REP_SENT;
}

static bool calls_await(const struct peer *peer)
{
    const struct via_call *call;

    LIST_FOREACH(call, &peer->calls, peer_entry)
        if (awaits_peer(call))
            return true;
    return false;
}

/* Ends the calls that await the peer, or whose queue pair has failed. The peer is told, in case it returns. */
static void calls_time_out(struct peer *peer, int error, const char *reason)
{
    dials_forget_peer(peer);
    for (struct via_call *call = LIST_FIRST(&peer->calls), *next; call; call = next) {
        next = LIST_NEXT(call, peer_entry);
        if (!awaits_peer(call) && !(call->qp && call->qp->attr.state == VIA_QP_ERROR))
            continue;

        struct control hang_up = call_message(call, CM_DREQ, NULL, 0);
        control_send(peer, &hang_up);
        lose(call, error, reason);
    }
}

static void calls_move(struct peer *from, struct peer *to)
{
    dials_forget_peer(from);
    for (struct via_call *call; (call = LIST_FIRST(&from->calls));) {
        LIST_REMOVE(call, peer_entry);
        LIST_INSERT_HEAD(&to->calls, call, peer_entry);
        call->peer = to;
    }
}

/* The peer of the call that introduced this remote queue pair, or NULL. */
static struct peer *calls_find_peer(struct via_nic *nic, const struct via_qp_attr *attr)
{
    const struct via_address address = address_extract_ipv4(&attr->remote_address);
    struct via_call *call;
    struct peer *peer;

    /* Within a host, the number alone says where to go. */
    LIST_FOREACH(peer, &nic->engine->native->peers, entry) {
        if (!peer->channel || peer->channel->link == nic->link ||
            peer->info.slot != attr->remote_number >> QP_INDEX_BITS)
            continue;
        LIST_FOREACH(call, &peer->calls, peer_entry) {
            const struct via_call_side *remote = &call->info.remote;

            if (remote->qp_number == attr->remote_number && remote->sequence == attr->receive_sequence &&
                address_equals(&remote->endpoint.address, &address))
                return peer;
        }
    }
    return NULL;
}

const struct native_cm_ops cm_native_ops = {
    .receive = control_receive,
    .lose_peer = calls_lose_peer,
    .move_calls = calls_move,
    .awaits = calls_await,
    .time_out = calls_time_out,
    .found = dial_found,
    .find_peer = calls_find_peer,
};

struct cm *cm_create(void)
{
    struct cm *cm = calloc(1, sizeof *cm);

    if (cm)
        TAILQ_INIT(&cm->timers);
    return cm;
}
