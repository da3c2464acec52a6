/* The handlers of struct link_host: a peer's packets go to their kinds' receivers, and its channel's fate to whatever
 * depends on it. */
#include <stdio.h>

#include "control.h"
#include "device/qp_state.h"
#include "direct.h"
#include "extended.h"
#include "known_peers.h"
#include "multicast.h"
#include "overflow.h"
#include "rc_completer.h"
#include "rc_requester.h"
#include "rc_responder.h"
#include "rc_response.h"
#include "shared_qp.h"
#include "srd.h"
#include "uc.h"
#include "ud.h"
#include "zero_copy.h"

static bool accepted(struct link_host *host, struct link_channel *channel)
{
    return peer_adopt(native_of_host(host), channel);
}

enum link_verdict peer_receive(struct link_channel *channel, enum link_lane lane, const void *packet, size_t length)
{
    struct peer *peer = channel->owner;
    struct packet_header header;
    enum link_verdict verdict = LINK_MALFORMED;

    if (UNLIKELY(!peer || length < sizeof header || length % 8))
        return LINK_MALFORMED;
    copy_untrusted(&header, packet, sizeof header);
    if (lane == LANE_REQUEST && (header.kind == PACKET_REQUESTS || header.kind == PACKET_ACKNOWLEDGING_REQUESTS))
        verdict = responder_receive(peer, native_find_qp(peer->native, header.target_qp), header, packet, length);
    else if (lane == LANE_REQUEST && header.kind == PACKET_DATAGRAMS)
        verdict = datagrams_receive(peer, header, packet, length);
    else if (lane == LANE_REQUEST && header.kind == PACKET_UNRELIABLE)
        verdict = uc_receive(peer, header, packet, length);
    else if (lane == LANE_RESPONSE && header.kind == PACKET_RESPONSES)
        verdict = completer_receive(peer, header, packet, length);
    else if (lane == LANE_REQUEST && header.kind == PACKET_SRD_REQUESTS)
        verdict = srd_receive_requests(peer, header, packet, length);
    else if (lane == LANE_RESPONSE && header.kind == PACKET_SRD_RESPONSES)
        verdict = srd_receive_responses(peer, header, packet, length);
    else if (lane == LANE_REQUEST && header.kind == PACKET_EXTENDED)
        verdict = extended_receive(peer, header, packet, length);
    else if (lane == LANE_RESPONSE && header.kind == PACKET_SHARED_QP && channel->link == peer->nic->link)
        verdict = shared_qp_take_notice(peer, header);
    else if (lane == LANE_RESPONSE && header.kind == PACKET_CONTROL && !channel->link->is_sibling)
        verdict = peer->native->cm->receive(peer, packet, length);
    else if (lane == LANE_RESPONSE && header.kind == PACKET_RULES && channel->link == peer->nic->link)
        verdict = peer->nic->ops->take_rules(peer, packet, length);
    else if (lane == LANE_RESPONSE && (header.kind == PACKET_PAUSE || header.kind == PACKET_RESUME))
        verdict = peer_take_pause(peer, header);
    if (verdict == LINK_CONSUMED) {
        peer->info.counters.packets_received++;
        peer->info.counters.bytes_received += length;
    }
    return verdict;
}

static void detach(struct peer *peer, int error, const char *reason)
{
    peer_note_channel(peer);
    peer->channel = NULL;
    peer->info.error = error;
    peer->reason = reason;
    peer->response = (struct response){0};
    response_settle(peer);
    control_queue_drop(peer);
    known_peers_forget(peer);
    datagrams_forget_peer(peer);
}

static void report_link_fault(struct native *native, const char *preface, const char *reason)
{
    char line[EXPLANATION_BYTES];

    (void)snprintf(line, sizeof line, "%s%s", preface, reason);
    explain_as(reason, line);
    event_raise(native->nic, (struct via_event){.kind = VIA_EVENT_LINK_FAULT, .reason = reason});
}

/* As on hardware, a queue pair with nothing outstanding does not notice, and its receives stay posted. */
static void closed(struct link_channel *channel, int error, const char *reason)
{
    struct peer *peer = channel->owner;

    TAP(peer->nic, TAP_PEER_LOST, .peer = peer);
    if (channel->link == peer->nic->link && channel->address.slot < LINK_SLOTS)
        groups_forget_slot(peer->native, channel->address.slot);
    if (channel->link == peer->nic->network)
        remote_members_forget(peer);
    detach(peer, error, reason);
    if (error != -ECONNRESET && error != -ECONNREFUSED)
        report_link_fault(peer->native, "", reason);
    for (struct native_qp *qp = LIST_FIRST(&peer->qps), *next; qp; qp = next) {
        next = LIST_NEXT(qp, peer_entry);
        direct_publish_qp(qp);
        qp_unschedule(qp);
        qp_transmit_to_nobody(qp);
    }
    srd_give_up(peer, error, reason);
    if (!channel->link->is_sibling)
        peer->native->cm->lose_peer(peer);
    peer_release(peer);
}

/* Nothing has been sent to the peer under its first name, so all that waits can simply move. */
static void merged(struct link_channel *channel, struct link_channel *into)
{
    struct peer *peer = channel->owner, *survivor = into->owner;

    if (!peer)
        return;
    if (!survivor) {
        peer->channel = into;
        into->owner = peer;
        return;
    }
    for (struct native_qp *qp; (qp = LIST_FIRST(&peer->qps));) {
        LIST_REMOVE(qp, peer_entry);
        LIST_INSERT_HEAD(&survivor->qps, qp, peer_entry);
        qp->peer = survivor;
    }
    srd_move_flows(peer, survivor);
    peer->native->cm->move_calls(peer, survivor);
    TAILQ_CONCAT(&survivor->turns, &peer->turns, turn_entry);
    STAILQ_CONCAT(&survivor->control_queue, &peer->control_queue);
    survivor->has_unreliable |= peer->has_unreliable;
    survivor->control_count += peer->control_count;
    survivor->info.qps += peer->info.qps;
    survivor->references += peer->references - 1;
    peer->references = 1;
    peer_update_backlog(survivor);
    peer_update_backlog(peer);
    peer_release(peer);
}

static bool is_used(struct link_channel *channel)
{
    const struct peer *peer = channel->owner;

    return peer && (peer->references > 1 || peer->in_backlog);
}

static bool awaits_answer(const struct native_qp *qp)
{
    return qp_is_sending(&qp->base) && qp->base.options.type != VIA_QP_UNRELIABLE &&
           qp->base.sq.head != qp_send_end(&qp->base);
}

static bool is_awaited(struct link_channel *channel)
{
    const struct peer *peer = channel->owner;
    const struct native_qp *qp;

    if (!peer)
        return false;
    LIST_FOREACH(qp, &peer->qps, peer_entry)
        if (awaits_answer(qp))
            return true;
    return srd_patience_ns(peer) || peer->native->cm->awaits(peer);
}

static uint64_t patience_ns(struct link_channel *channel)
{
    const struct peer *peer = channel->owner;
    const struct native_qp *qp;

    if (!peer)
        return LINK_NEVER;

    uint64_t longest_ns = srd_patience_ns(peer);
    LIST_FOREACH(qp, &peer->qps, peer_entry)
        if (awaits_answer(qp))
            longest_ns = greatest(longest_ns, qp_patience_ns(&qp->base));
    return longest_ns ? longest_ns : LINK_NEVER;
}

static bool is_cut_off(struct link_host *host, const uint8_t ip[16])
{
    struct via_address address;

    memcpy(&address, ip, sizeof address);
    return ports_cut_off(native_of_host(host)->nic, &address);
}

/* As on hardware, only what is outstanding has a timeout. */
static void timed_out(struct link_channel *channel, int error, const char *reason)
{
    struct peer *peer = channel->owner;
    struct native_qp *qp;

    report_link_fault(peer->native, "", reason);
    LIST_FOREACH(qp, &peer->qps, peer_entry)
        if (awaits_answer(qp))
            qp_fail_request(&qp->base, VIA_STATUS_RETRY_EXCEEDED, reason);
    srd_give_up(peer, error, reason);
    peer->native->cm->time_out(peer, error, reason);
}

static void refused(struct link_host *host, int error, const char *reason)
{
    if (error == -EACCES && native_of_host(host)->nic->network)
        return; /* it tries the network next */
    report_link_fault(native_of_host(host), "refused a peer: ", reason);
}

void peers_init(struct native *native)
{
    native->host.accepted = accepted;
    native->host.received = peer_receive;
    native->host.void_packet = packet_make_void;
    native->host.paused = response_pause;
    native->host.mailbox_read = rc_take_mailbox;
    native->host.closed = closed;
    native->host.merged = merged;
    native->host.is_used = is_used;
    native->host.is_awaited = is_awaited;
    native->host.patience_ns = patience_ns;
    native->host.is_cut_off = is_cut_off;
    native->host.timed_out = timed_out;
    native->host.found = native->cm->found;
    native->host.announced = remote_members_hear;
    native->host.refused = refused;
}

/* Only the channels' references are left. */
void peers_fini(struct native *native)
{
    for (struct peer *peer = LIST_FIRST(&native->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, entry);
        detach(peer, -ECONNRESET, NULL);
        peer_release(peer);
    }
}
