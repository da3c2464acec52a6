/* Finding the peer for an address, and counting its references. peer_events.c has what its link tells us. */
#include "peer.h"

#include <stdlib.h>

#include "base/address.h"
#include "known_peers.h"
#include "tapped.h"
#include "ud.h"

struct peer *peer_adopt(struct native *native, struct link_channel *channel)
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
        *peer = channel->owner ? channel->owner : peer_adopt(native, channel);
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
    int cancellable;

    memcpy(where.ip, &ip, sizeof where.ip);
    /* This may be a program's post or poll, and opens sockets. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    int error = check_reachable(native->nic, &ip);
    if (!error)
        error = peer_find(native, &where, peer);
    pthread_setcancelstate(cancellable, NULL);
    return error;
}

struct peer *peer_of_slot(struct native *native, uint16_t slot)
{
    struct link_channel *channel;
    int cancellable;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    int error = native->link->ops->connect(native->link, &(struct link_address){.slot = slot}, &channel);
    pthread_setcancelstate(cancellable, NULL);
    return error ? NULL : channel->owner ? channel->owner : peer_adopt(native_of_host(channel->link->host), channel);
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
