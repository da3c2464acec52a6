#include "peer.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/address.h"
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
#include "tapped.h"
#include "uc.h"
#include "ud.h"
#include "zero_copy.h"

static struct peer *adopt(struct native *native, struct link_channel *channel)
{
    struct peer *peer = calloc(1, sizeof *peer);

    if (!peer)
        return NULL;
    *peer =
        (struct peer){.nic = native->nic,
                      .native = native,
                      .channel = channel,
                      .link = channel->link,
                      .ops = native->nic->taps ? &tapped_link_ops : channel->link->ops,
                      .is_self = channel->link != native->nic->network && channel->address.slot == channel->link->slot,
                      .info = {.slot = channel->address.slot, .link = channel->link->name},
                      .references = 1}; /* the channel's */
    memcpy(&peer->info.address, channel->address.ip, sizeof peer->info.address);
    if (address_is_wildcard(&peer->info.address))
        peer->info.address = native->nic->info.address;
    TAILQ_INIT(&peer->turns);
    TAILQ_INIT(&peer->srd.turns);
    peer->srd.source = ADDRESS_UNNUMBERED;
    STAILQ_INIT(&peer->control_queue);
    LIST_INSERT_HEAD(&native->peers, peer, entry);
    channel->owner = peer;
    TAP(native->nic, TAP_PEER, .peer = peer);
    return peer;
}

int check_reachable(struct via_nic *nic, const struct via_address *address)
{
    char text[VIA_ADDRESS_TEXT_MAX];

    if (address_is_multicast(address))
        return via_fail(-ENETUNREACH, "%s is a group's address, not a host's", via_address_format(address, text));
    if (nic->network || nic->has_address(&nic->info, address))
        return 0;
    return via_fail(-ENETUNREACH,
                    "%s is not an address of this host, and no key is set to reach others: "
                    "make one with `viaduct keygen`, and copy it to each host",
                    via_address_format(address, text));
}

bool is_shared_address(const struct via_nic *nic, const uint8_t ip[16])
{
    return nic->is_behind_nat && !memcmp(ip, &nic->info.address, sizeof nic->info.address);
}

/* Asking whether an address is this host's takes a netlink dump, so it is asked once for each other host. */
static bool is_known_host(const struct native *native, const struct via_address *ip)
{
    const struct peer *peer;

    LIST_FOREACH(peer, &native->peers, entry)
        if (peer->is_elsewhere && !memcmp(&peer->info.address, ip, sizeof *ip))
            return true;
    return false;
}

static bool is_elsewhere(struct native *native, const struct link_address *address)
{
    struct via_address ip;

    memcpy(&ip, address->ip, sizeof ip);
    if (is_shared_address(native->nic, address->ip) && !address->identity)
        return address->slot < native->nic->slots.first ||
               address->slot >= native->nic->slots.first + native->nic->slots.count;
    return address->identity || is_known_host(native, &ip) || !native->nic->has_address(&native->nic->info, &ip);
}

static int connect_here(struct native *native, const struct link_address *address, struct link_channel **channel)
{
    struct link *network = native->network;
    int error = native->link->ops->connect(native->link, address, channel);
    if (error || !network || !(*channel)->foreign)
        return error;
    /* Other users prove the key, as other hosts do. So does whoever is denied shared memory. */
    struct link_address loopback = {.ip = {IPV4_LOOPBACK}, .slot = address->slot};
    return network->ops->connect(network, &loopback, channel);
}

int peer_find(struct native *native, const struct link_address *address, struct peer **peer)
{
    struct link_channel *channel;
    bool elsewhere = native->network && is_elsewhere(native, address);
    int error = elsewhere ? native->network->ops->connect(native->network, address, &channel)
                          : connect_here(native, address, &channel);

    if (!error) {
        *peer = channel->owner ? channel->owner : adopt(native, channel);
        error = *peer ? 0 : -ENOMEM;
    }
    if (!error && elsewhere && !address->identity && !memcmp(&(*peer)->info.address, address->ip, sizeof address->ip))
        (*peer)->is_elsewhere = true;
    if (native->network)
        engine_note_activity(native->engine);
    if (error == -EAFNOSUPPORT)
        return via_fail(-ENETUNREACH,
                        "RoCE uses only the NIC's own address, and the peer's is of the other IP version: "
                        "choose one with --address");
    return error ? fail_to(error, "open a channel to the peer") : 0;
}

int peer_of_number(const struct via_qp *qp, uint32_t gid_index, const struct via_address *address, uint32_t number,
                   struct peer **peer)
{
    struct native *native = engine_of(&qp->object)->native;
    const struct via_address *own = qp_gid(qp, gid_index);
    struct link_address where = {.slot = nic_slot_of(native->nic, number),
                                 .source = port_source(native->nic, qp->options.device, own, address)};
    struct via_address ip = address_extract_ipv4(address);
    int error = check_reachable(native->nic, &ip);

    memcpy(where.ip, &ip, sizeof where.ip);
    return error ? error : peer_find(native, &where, peer);
}

struct peer *peer_of_slot(struct native *native, uint16_t slot)
{
    struct link_channel *channel;
    int cancellable;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    int error = native->link->ops->connect(native->link, &(struct link_address){.slot = slot}, &channel);
    pthread_setcancelstate(cancellable, NULL);
    return error ? NULL : channel->owner ? channel->owner : adopt(native_of_host(channel->link->host), channel);
}

struct remote peer_describe(const struct peer *peer)
{
    return (struct remote){peer->info.address, peer->channel ? peer->channel->pid : peer->info.pid, peer->is_self,
                           peer_is_near(peer)};
}

void peer_counters_add(struct via_peer_counters *sum, const struct via_peer_counters *counters)
{
    sum->packets_sent += counters->packets_sent;
    sum->bytes_sent += counters->bytes_sent;
    sum->packets_received += counters->packets_received;
    sum->bytes_received += counters->bytes_received;
    sum->direct_accesses += counters->direct_accesses;
    sum->direct_bytes += counters->direct_bytes;
    sum->doorbells += counters->doorbells;
}

void peer_release(struct peer *peer)
{
    ASSERT(peer->references);
    if (--peer->references)
        return;
    ASSERT(LIST_EMPTY(&peer->qps) && !peer->in_backlog);
    known_peers_forget(peer);
    datagrams_forget_peer(peer);
    peer_counters_add(&peer->native->departed, &peer->info.counters);
    LIST_REMOVE(peer, entry);
    free(peer->pauses);
    free(peer);
}

static bool accepted(struct link_host *host, struct link_channel *channel)
{
    return adopt(native_of_host(host), channel);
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

void peer_note_channel(struct peer *peer)
{
    if (!peer->channel)
        return;
    if (peer->channel->nic_slot)
        peer->info.slot = peer->channel->nic_slot;
    peer->info.pid = peer->channel->pid;
    peer->info.counters.doorbells = peer->channel->doorbells;

    const struct link_statistics *path = &peer->channel->statistics;
    peer->info.path = (struct via_path_info){.datagrams_sent = path->datagrams_sent,
                                             .datagrams_received = path->datagrams_received,
                                             .resends = path->resends,
                                             .duplicates = path->duplicates,
                                             .acknowledgements_sent = path->acknowledgements_sent,
                                             .acknowledgements_received = path->acknowledgements_received,
                                             .round_trip_ns = path->round_trip_ns,
                                             .window_bytes = path->window_bytes,
                                             .datagram_bytes = path->datagram_bytes,
                                             .unprotected = path->unprotected};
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
    struct peer *peer = channel->owner, *heir = into->owner;

    if (!peer)
        return;
    if (!heir) {
        peer->channel = into;
        into->owner = peer;
        return;
    }
    for (struct native_qp *qp; (qp = LIST_FIRST(&peer->qps));) {
        LIST_REMOVE(qp, peer_entry);
        LIST_INSERT_HEAD(&heir->qps, qp, peer_entry);
        qp->peer = heir;
    }
    srd_move_flows(peer, heir);
    peer->native->cm->move_calls(peer, heir);
    TAILQ_CONCAT(&heir->turns, &peer->turns, turn_entry);
    STAILQ_CONCAT(&heir->control_queue, &peer->control_queue);
    heir->has_unreliable |= peer->has_unreliable;
    heir->control_count += peer->control_count;
    heir->info.qps += peer->info.qps;
    heir->references += peer->references - 1;
    peer->references = 1;
    peer_update_backlog(heir);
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
