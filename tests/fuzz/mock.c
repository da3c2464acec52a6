#include "mock.h"

#include <stdlib.h>

#include "transport/native/peer.h"

/* Packets and room are allocations of the exact size, so that ASan sees any step beyond. */
struct packet {
    void *bytes;
    size_t length;
};

static struct mock {
    struct link link;
    struct link_channel channel; /* closed while it has no owner */
    struct packet arrived[LANES], offered[LANES];
    size_t room;
    unsigned offers_left;
    uint64_t ticket;
    bool looking_up, breaking, has_just_consumed;
} mock;

static void replace(struct packet *packet, size_t length)
{
    free(packet->bytes);
    *packet = (struct packet){length ? malloc(length) : NULL, length};
}

static void close_link(struct link *link)
{
    (void)link;
    for (enum link_lane lane = 0; lane < LANES; lane++) {
        replace(&mock.arrived[lane], 0);
        replace(&mock.offered[lane], 0);
    }
    mock.channel = (struct link_channel){.link = &mock.link, .address.slot = PEER_SLOT, .window = 1 << 16};
    network_address(1, 0, mock.channel.address.ip);
    mock.breaking = false;
}

static int connect_to(struct link *link, const struct link_address *address, struct link_channel **channel)
{
    (void)link;
    (void)address;
    *channel = &mock.channel;
    return 0;
}

static int look_up(struct link *link, const struct link_service *service, const struct link_source *source,
                   uint64_t ticket)
{
    (void)source;
    (void)link;
    (void)service;
    mock.ticket = ticket;
    mock.looking_up = true;
    return 0;
}

static void *reserve(struct link_channel *channel, enum link_lane lane, size_t *length, size_t part)
{
    (void)channel;
    (void)part;
    if (!mock.offers_left)
        return NULL;
    mock.offers_left--;
    replace(&mock.offered[lane], *length = mock.room);
    return mock.offered[lane].bytes;
}

static void commit(struct link_channel *channel, enum link_lane lane, size_t length)
{
    (void)channel;
    REQUIRE(length >= sizeof(struct packet_header) && length <= mock.offered[lane].length && length % 8 == 0);
    replace(&mock.offered[lane], 0);
}

static void flush(struct link_channel *channel)
{
    (void)channel;
}

/* Its word acknowledges, with no NAK beside it. So it must name nothing that has not been executed. */
static bool write_mailbox(struct link_channel *channel, uint64_t word, bool sending_soon)
{
    const struct peer *peer = channel->owner;
    const struct via_qp *qp = qp_find(peer->nic, peer->response.header.source_qp);

    (void)sending_soon;
    REQUIRE(!mock.has_just_consumed || (qp && qp->inbound.sequence == (uint32_t)word));
    return false;
}

static void service(struct link *link)
{
    (void)link;
}

static bool is_reliable(const struct packet *packet)
{
    return ((const struct packet_header *)packet->bytes)->kind == PACKET_REQUESTS;
}

static bool deliver(struct link_host *host, enum link_lane lane)
{
    struct packet *packet = &mock.arrived[lane];

    if (!packet->length || mock.breaking)
        return false;
    REQUIRE(mock.channel.owner || host->accepted(host, &mock.channel));
    enum link_verdict verdict = host->received(&mock.channel, lane, packet->bytes, packet->length);
    mock.has_just_consumed = verdict == LINK_CONSUMED && is_reliable(packet);
    if (lane == LANE_REQUEST)
        host->paused(&mock.channel);
    mock.has_just_consumed = false;
    mock.breaking = verdict == LINK_MALFORMED;
    if (verdict == LINK_CONSUMED)
        replace(packet, 0);
    return verdict == LINK_CONSUMED;
}

static bool poll_link(struct link *link)
{
    bool worked = false;

    if (mock.looking_up) {
        mock.looking_up = false;
        link->host->found(link->host, mock.ticket, &mock.channel.address, 0, NULL);
    }
    for (enum link_lane lane = 0; lane < LANES; lane++)
        worked |= deliver(link->host, lane);
    if (mock.breaking && mock.channel.owner) {
        link->host->closed(&mock.channel, -EPROTO, "the channel broke");
        close_link(link);
    }
    return worked;
}

void mock_install(struct via_nic *nic)
{
    static struct link_ops ops;

    nic->network->ops->close(nic->network);
    mock = (struct mock){.room = 1024, .offers_left = 64};
    struct native *native = nic->engine->native;
    native->links[1] = native->network = nic->network = lonely_link(&mock.link, nic->link->slot);
    ops = *mock.link.ops;
    ops.close = close_link;
    ops.connect = connect_to;
    ops.look_up = look_up;
    ops.reserve = reserve;
    ops.commit = commit;
    ops.flush = flush;
    ops.write_mailbox = write_mailbox;
    ops.poll = poll_link;
    ops.service = service;
    mock.link.ops = &ops;
    mock.link.host = nic->host;
    close_link(&mock.link);
}

bool mock_is_ready(enum link_lane lane)
{
    return !mock.arrived[lane].length;
}

void mock_arrive(enum link_lane lane, const void *packet, size_t length)
{
    REQUIRE(length);
    replace(&mock.arrived[lane], length);
    memcpy(mock.arrived[lane].bytes, packet, length);
}

void mock_choose_room(struct input *input)
{
    mock.room = LINK_PACKET_MIN + 8 * take_size(input, (LINK_PACKET_MAX - LINK_PACKET_MIN) / 8);
    mock.offers_left = take_below(input, 64);
}
