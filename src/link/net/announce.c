/* Announcements: initiations that want no response, sent by IP multicast. They tell NICs on other hosts who has members
 * of a group, and who is looking for them. No data travels this way. */
#include <errno.h>
#include <string.h>

#include "base/address.h"
#include "net_link.h"

enum { PORT = 25087 };

static const uint8_t all_nics_ipv4[16] = {IPV4_ANY, 239, 255, 86, 68};
static const uint8_t all_nics_ipv6[16] = {0xff, 0x12, [14] = 0x56, 0x44};

int net_announce_on(struct link *base, const struct link_source *source)
{
    struct net_link *link = net_link_of(base);
    struct carrier_path path = {.scope = source->interface_index, .remote_port = PORT};
    bool is_ipv4 = address_is_ipv4((const struct via_address *)source->ip);

    memcpy(path.remote_ip, is_ipv4 ? all_nics_ipv4 : all_nics_ipv6, sizeof path.remote_ip);
    if (source->is_bound)
        memcpy(path.local_ip, source->ip, sizeof path.local_ip);
    for (struct carrier_path *known = link->announcing; known < link->announcing + link->announcing_count; known++) {
        if (known->scope != path.scope)
            continue;
        if (!memcmp(known->remote_ip, path.remote_ip, sizeof path.remote_ip))
            memcpy(known->local_ip, path.local_ip, sizeof path.local_ip);
        return 0;
    }
    if (!link->carrier->ops->open_group || link->announcing_count == NET_INTERFACES_MAX)
        return -EOPNOTSUPP;

    int socket_id = link->carrier->ops->open_group(link->carrier, &path);
    if (socket_id < 0)
        return socket_id;
    path.socket_id = (uint16_t)socket_id;
    link->announcing[link->announcing_count++] = path;
    return 0;
}

void net_announce(struct link *base, const uint8_t group[16], bool is_query)
{
    struct net_link *link = net_link_of(base);
    struct wire_parameters ours = net_own_parameters(link, 0);
    struct handshake handshake = link->keyed;
    uint8_t message[NET_HANDSHAKE_BYTES];

    ours.flags |= is_query ? WIRE_QUERY : WIRE_REPORT;
    memcpy(ours.listener.ip, group, sizeof ours.listener.ip);
    if (net_write_initiation(link, &handshake, &ours, message))
        for (unsigned i = 0; i < link->announcing_count; i++)
            link->carrier->ops->send(link->carrier, &link->announcing[i], message, sizeof message, sizeof message);
    explicit_bzero(&handshake, sizeof handshake);
}

bool net_is_for_announcements(const struct net_link *link, uint16_t socket_id)
{
    for (unsigned i = 0; i < link->announcing_count; i++)
        if (link->announcing[i].socket_id == socket_id)
            return true;
    return false;
}

void net_take_announcement(struct net_link *link, const struct carrier_arrival *arrival)
{
    struct link_host *host = link->base.host;
    struct wire_parameters peer;

    for (size_t start = 0; start < arrival->length; start += arrival->datagram_bytes) {
        struct handshake handshake = link->keyed;
        size_t length = least(arrival->datagram_bytes, arrival->length - start);
        bool is_authentic = net_read_initiation(link, &handshake, arrival->bytes + start, length, &peer);

        explicit_bzero(&handshake, sizeof handshake);
        if (!is_authentic || !(peer.flags & (WIRE_QUERY | WIRE_REPORT)) || net_incompatibility(link, &peer))
            continue;

        struct link_address member = {.slot = peer.slot, .identity = peer.identity};
        memcpy(member.ip, arrival->path.remote_ip, sizeof member.ip);
        host->announced(host, peer.listener.ip, peer.flags & WIRE_REPORT ? &member : NULL);
    }
}
