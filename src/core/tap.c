/* Showing things to a NIC's taps, and standing between a tapped NIC and its links. */
#include "qp.h"

int taps_open(struct via_nic *nic)
{
    int error = fault_open(nic);

    if (!error)
        error = check_open(nic);
    return error ? error : capture_open(nic);
}

struct sighting *taps_show(struct via_nic *nic, struct sighting *sighting)
{
    int cancellable;

    /* Taps write to files, also on the fast path. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    for (struct tap *tap = nic->taps, *next; tap; tap = next) {
        next = tap->next;
        tap->see(tap, sighting);
    }
    pthread_setcancelstate(cancellable, NULL);
    return sighting;
}

static enum link_verdict show_packet(enum sighting_kind kind, struct peer *peer, enum link_lane lane, const void *bytes,
                                     size_t length)
{
    struct sighting sighting = {kind, .peer = peer, .lane = lane, .bytes = bytes, .length = length};

    return taps_show(peer->nic, &sighting)->verdict;
}

static void *reserve(struct link_channel *channel, enum link_lane lane, size_t *length, size_t part)
{
    struct peer *peer = channel->owner;

    if (show_packet(SEEN_RESERVE, peer, lane, NULL, 0))
        return NULL;
    return peer->reserved[lane] = channel->link->ops->reserve(channel, lane, length, part);
}

static void commit(struct link_channel *channel, enum link_lane lane, size_t length)
{
    struct peer *peer = channel->owner;

    if (!show_packet(SEEN_SEND, peer, lane, peer->reserved[lane], length))
        channel->link->ops->commit(channel, lane, length);
}

static void flush(struct link_channel *channel)
{
    channel->link->ops->flush(channel);
}

const struct link_ops tapped_link_ops = {.reserve = reserve, .commit = commit, .flush = flush};

static enum link_verdict received(struct link_channel *channel, enum link_lane lane, const void *packet, size_t length)
{
    struct peer *peer = channel->owner;
    enum link_verdict verdict = peer ? show_packet(SEEN_ARRIVAL, peer, lane, packet, length) : LINK_MALFORMED;

    if (verdict)
        return verdict;
    verdict = peer_receive(channel, lane, packet, length);
    if (lane == LANE_REQUEST)
        peer->was_blocked = verdict == LINK_BLOCKED;
    return verdict;
}

void tap_attach(struct via_nic *nic, struct tap *tap)
{
    struct tap **place = &nic->taps;

    while (*place)
        place = &(*place)->next;
    *place = tap;
    tap->nic = nic;
    nic->host.received = received;
    nic->lock.can_favour = false; /* which closes via_qp_receive()'s short cut */
}
