/* Taking datagrams in, behind the IP header that RoCE v2 would show. */
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "copy.h"
#include "datagram.h"
#include "receive.h"

enum { IPV4_AT = 12, HOP_LIMIT = 64, TRANSPORT_BYTES = 32 /* UDP's and InfiniBand's headers, and the checksum */ };

union ip_header {
    struct ip6_hdr six;
    struct {
        uint8_t unused[VIA_DATAGRAM_HEADER - sizeof(struct iphdr)];
        struct iphdr four;
    };
};

struct datagram {
    struct packet_header header;
    const struct via_address *source, *destination;
    struct frame frame;
    const uint8_t *payload;
};

static uint16_t ip_checksum(const struct iphdr *header)
{
    uint32_t words[sizeof *header / sizeof(uint32_t)];

    memcpy(words, header, sizeof words);
    uint64_t sum = (uint64_t)words[0] + words[1] + words[2] + words[3] + words[4];
    return (uint16_t)(UINT16_MAX - sum % UINT16_MAX);
}

static void make_header(const struct datagram *datagram, union ip_header *header)
{
    uint16_t length = (uint16_t)(TRANSPORT_BYTES + datagram->frame.length);

    memset(header, 0, sizeof *header);
    if (address_is_ipv4(datagram->source) && address_is_ipv4(datagram->destination)) {
        header->four = (struct iphdr){.version = IPVERSION,
                                      .ihl = sizeof header->four / 4,
                                      .tot_len = htons((uint16_t)(sizeof header->four + length)),
                                      .ttl = HOP_LIMIT,
                                      .protocol = IPPROTO_UDP};
        memcpy(&header->four.saddr, datagram->source->bytes + IPV4_AT, sizeof header->four.saddr);
        memcpy(&header->four.daddr, datagram->destination->bytes + IPV4_AT, sizeof header->four.daddr);
        header->four.check = ip_checksum(&header->four);
        return;
    }
    header->six.ip6_vfc = 6 << 4;
    header->six.ip6_plen = htons(length);
    header->six.ip6_nxt = IPPROTO_UDP;
    header->six.ip6_hlim = HOP_LIMIT;
    memcpy(&header->six.ip6_src, datagram->source, sizeof *datagram->source);
    memcpy(&header->six.ip6_dst, datagram->destination, sizeof *datagram->destination);
}

int via_datagram_addresses(const void *header, struct via_address *source, struct via_address *destination)
{
    struct via_address both[2] = {{{[10] = 0xff, 0xff}}, {{[10] = 0xff, 0xff}}};
    union ip_header ip;

    memcpy(&ip, header, sizeof ip);
    if (ip.six.ip6_vfc >> 4 == 6) {
        memcpy(&both[0], &ip.six.ip6_src, sizeof *both);
        memcpy(&both[1], &ip.six.ip6_dst, sizeof *both);
    } else if (ip.four.version == IPVERSION) {
        memcpy(both[0].bytes + IPV4_AT, &ip.four.saddr, sizeof ip.four.saddr);
        memcpy(both[1].bytes + IPV4_AT, &ip.four.daddr, sizeof ip.four.daddr);
    } else {
        return fail(-EINVAL, "these 40 bytes are not a datagram's header");
    }
    if (source)
        *source = both[0];
    if (destination)
        *destination = both[1];
    return 0;
}

static bool is_for(const struct via_qp *qp, const struct datagram *datagram)
{
    return qp && qp->options.type == VIA_QP_DATAGRAM && qp_is_connected(qp) &&
           qp->attr.qkey == datagram->header.sequence;
}

static bool must_wait(struct via_qp *qp, const struct datagram *datagram)
{
    return is_for(qp, datagram) && UNLIKELY(qp->rq->head == qp->rq->tail) && qp_awaits_receive(qp);
}

static void deliver(struct via_qp *qp, const struct datagram *datagram, const union ip_header *header)
{
    if (UNLIKELY(!is_for(qp, datagram) || qp->rq->head == qp->rq->tail)) {
        if (qp)
            qp->counters.drops++;
        return;
    }

    const struct posted_receive *receive = receive_at(qp->rq, qp->rq->head);
    uint32_t length = VIA_DATAGRAM_HEADER + (uint32_t)datagram->frame.length;
    const struct via_piece *pieces = receive_pieces(qp, receive, length);
    if (UNLIKELY(!pieces))
        return;
    scatter(pieces, 0, header, VIA_DATAGRAM_HEADER, 0);
    scatter(pieces, VIA_DATAGRAM_HEADER, datagram->payload, datagram->frame.length, 0);
    receive_take(qp->rq);
    qp->counters.requests_served++;
    qp->counters.served_bytes += datagram->frame.length;

    unsigned flags = VIA_HEADER | (header->six.ip6_vfc ? 0U : VIA_HEADER_IPV4) |
                     (datagram->frame.flags & (FRAME_IMMEDIATE | FRAME_SOLICITED));
    qp_complete_receive(qp, (struct via_completion){.id = receive->id,
                                                    .op = VIA_OP_RECEIVE,
                                                    .flags = flags,
                                                    .length = length,
                                                    .immediate = datagram->frame.value,
                                                    .source_number = datagram->header.source_qp});
}

/* Returns false, having delivered to none, if a member is to be waited for. */
static bool deliver_to_group(struct via_nic *nic, const struct datagram *datagram, const union ip_header *header)
{
    const struct group *group = group_find(nic, datagram->destination);
    const struct membership *member;

    if (!group)
        return true;
    LIST_FOREACH(member, &group->members, entry)
        if (must_wait(member->qp, datagram))
            return false;
    LIST_FOREACH(member, &group->members, entry)
        deliver(member->qp, datagram, header);
    return true;
}

enum link_verdict datagrams_receive(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                    size_t length)
{
    struct via_nic *nic = peer->nic;
    struct via_qp *qp = qp_find(nic, header.target_qp);
    struct datagram datagram = {.header = header, .source = &peer->info.address, .destination = &nic->info.address};
    bool to_group = header.target_qp == VIA_GROUP_NUMBER;
    struct via_address group;
    size_t at = sizeof header + (to_group ? sizeof group : 0);

    if (at > length)
        return LINK_MALFORMED;
    if (to_group) {
        copy_untrusted(&group, packet + sizeof header, sizeof group);
        datagram.destination = &group;
    }

    union ip_header ip;
    uint32_t ip_length = UINT32_MAX; /* of the payload that `ip` was made for */
    for (at = peer->bookmark.offset ? peer->bookmark.offset : at; at < length;) {
        copy_untrusted(&datagram.frame, packet + at, sizeof datagram.frame);

        size_t start = payload_start(at + sizeof datagram.frame, datagram.frame.length);
        if (UNLIKELY(datagram.frame.op != FRAME_WHOLE_SEND || datagram.frame.length > DATAGRAM_BYTES_MAX ||
                     start + datagram.frame.length > length))
            return LINK_MALFORMED;
        datagram.payload = packet + start;
        if (ip_length != datagram.frame.length)
            make_header(&datagram, &ip);
        ip_length = datagram.frame.length;

        if (to_group ? !deliver_to_group(nic, &datagram, &ip) : must_wait(qp, &datagram)) {
            peer->bookmark.offset = (uint32_t)at;
            return LINK_BLOCKED;
        }
        if (!to_group)
            deliver(qp, &datagram, &ip);
        at = start + padded(datagram.frame.length);
    }
    peer->bookmark.offset = 0;
    return LINK_CONSUMED;
}
