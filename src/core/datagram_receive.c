/* Taking datagrams in, behind the IP header that RoCE v2 would show. */
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "copy.h"
#include "datagram.h"
#include "diagnosis.h"
#include "receive.h"

enum { IPV4_AT = 12, HOP_LIMIT = 64, TRANSPORT_BYTES = 32 /* UDP's and InfiniBand's headers, and the checksum */ };

union ip_fields {
    struct ip6_hdr six;
    struct {
        uint8_t unused[VIA_DATAGRAM_HEADER - sizeof(struct iphdr)];
        struct iphdr four;
    };
};

struct datagram {
    struct packet_header header;
    struct frame frame;
    const uint8_t *payload;
    struct ip_header *ip;
};

static uint16_t ip_checksum(const struct iphdr *header)
{
    uint32_t words[sizeof *header / sizeof(uint32_t)];

    memcpy(words, header, sizeof words);
    uint64_t sum = (uint64_t)words[0] + words[1] + words[2] + words[3] + words[4];
    return (uint16_t)(UINT16_MAX - sum % UINT16_MAX);
}

static void fill_fields(union ip_fields *header, const struct via_address *source,
                        const struct via_address *destination, uint32_t payload_length)
{
    uint16_t length = (uint16_t)(TRANSPORT_BYTES + payload_length);

    memset(header, 0, sizeof *header);
    if (address_is_ipv4(source) && address_is_ipv4(destination)) {
        header->four = (struct iphdr){.version = IPVERSION,
                                      .ihl = sizeof header->four / 4,
                                      .tot_len = htons((uint16_t)(sizeof header->four + length)),
                                      .ttl = HOP_LIMIT,
                                      .protocol = IPPROTO_UDP};
        memcpy(&header->four.saddr, source->bytes + IPV4_AT, sizeof header->four.saddr);
        memcpy(&header->four.daddr, destination->bytes + IPV4_AT, sizeof header->four.daddr);
        header->four.check = ip_checksum(&header->four);
        return;
    }
    header->six.ip6_vfc = 6 << 4;
    header->six.ip6_plen = htons(length);
    header->six.ip6_nxt = IPPROTO_UDP;
    header->six.ip6_hlim = HOP_LIMIT;
    memcpy(&header->six.ip6_src, source, sizeof *source);
    memcpy(&header->six.ip6_dst, destination, sizeof *destination);
}

static __attribute__((noinline)) void make_header(struct ip_header *header, const struct via_address *source,
                                                  const struct via_address *destination, uint32_t length)
{
    union ip_fields fields;

    fill_fields(&fields, source, destination, length);
    memcpy(header->bytes, &fields, sizeof header->bytes);
    header->total = VIA_DATAGRAM_HEADER + length;
    header->flags = VIA_HEADER | (fields.six.ip6_vfc ? 0U : VIA_HEADER_IPV4);
}

int via_datagram_addresses(const void *header, struct via_address *source, struct via_address *destination)
{
    struct via_address both[2] = {{{IPV4_ANY}}, {{IPV4_ANY}}};
    union ip_fields ip;

    memcpy(&ip, header, sizeof ip);
    if (ip.six.ip6_vfc >> 4 == 6) {
        memcpy(&both[0], &ip.six.ip6_src, sizeof *both);
        memcpy(&both[1], &ip.six.ip6_dst, sizeof *both);
    } else if (ip.four.version == IPVERSION) {
        memcpy(both[0].bytes + IPV4_AT, &ip.four.saddr, sizeof ip.four.saddr);
        memcpy(both[1].bytes + IPV4_AT, &ip.four.daddr, sizeof ip.four.daddr);
    } else {
        return via_fail(-EINVAL, "these 40 bytes are not a datagram's header");
    }
    if (source)
        *source = both[0];
    if (destination)
        *destination = both[1];
    return 0;
}

ALWAYS_INLINE bool is_for(const struct via_qp *qp, const struct datagram *datagram)
{
    return qp && qp->options.type == VIA_QP_DATAGRAM && qp_is_connected(qp) &&
           qp->attr.qkey == datagram->header.sequence;
}

ALWAYS_INLINE void place(struct via_qp *qp, const struct datagram *datagram)
{
    const struct posted_receive *receive = receive_at(qp->rq, qp->rq->head);
    const struct ip_header *ip = datagram->ip;
    const struct via_piece *pieces = receive_pieces(qp, receive, ip->total);

    if (UNLIKELY(!pieces))
        return;
    if (pieces->length >= sizeof ip->bytes)
        memcpy(pieces->address, ip->bytes, sizeof ip->bytes);
    else
        scatter(pieces, 0, ip->bytes, sizeof ip->bytes, 0);
    scatter(pieces, sizeof ip->bytes, datagram->payload, datagram->frame.length, 0);
    receive_take(qp->rq);
    qp->counters.requests_served++;
    qp->counters.served_bytes += datagram->frame.length;

    unsigned flags = ip->flags | (datagram->frame.flags & (FRAME_IMMEDIATE | FRAME_SOLICITED));
    qp_complete_receive(qp, (struct via_completion){.id = receive->id,
                                                    .op = VIA_OP_RECEIVE,
                                                    .flags = flags,
                                                    .length = ip->total,
                                                    .immediate = datagram->frame.value,
                                                    .source_number = datagram->header.source_qp});
}

/* Delivers or drops it; or, if it `may_wait` for a receive and should, returns false. */
ALWAYS_INLINE bool deliver(struct via_qp *qp, const struct datagram *datagram, bool may_wait)
{
    bool wanted = is_for(qp, datagram);

    if (wanted && qp->rq->head != qp->rq->tail)
        place(qp, datagram);
    else if (wanted && may_wait && qp_awaits_receive(qp))
        return false;
    else if (qp)
        qp->counters.drops++;
    return true;
}

/* Returns false, having delivered to none, if a member is to be waited for. */
static __attribute__((noinline)) bool deliver_to_group(struct peer *peer, const uint8_t *packet,
                                                       struct datagram datagram)
{
    struct via_address address;
    const struct membership *member;
    struct ip_header ip;

    copy_untrusted(&address, packet + sizeof datagram.header, sizeof address);

    const struct group *group = group_find(peer->nic, &address);
    if (!group)
        return true;
    LIST_FOREACH(member, &group->members, entry)
        if (is_for(member->qp, &datagram) && member->qp->rq->head == member->qp->rq->tail &&
            qp_awaits_receive(member->qp))
            return false;
    make_header(&ip, &peer->info.address, &address, datagram.frame.length);
    datagram.ip = &ip;
    LIST_FOREACH(member, &group->members, entry)
        deliver(member->qp, &datagram, false);
    return true;
}

enum link_verdict datagrams_receive(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                    size_t length)
{
    struct via_qp *qp = qp_find(peer->nic, header.target_qp);
    bool to_group = header.target_qp == VIA_GROUP_NUMBER;
    size_t at = sizeof header + (to_group ? sizeof(struct via_address) : 0);

    if (UNLIKELY(at > length))
        return LINK_MALFORMED;
    for (at = peer->bookmark.offset ? peer->bookmark.offset : at; at < length;) {
        struct frame frame;

        copy_untrusted(&frame, packet + at, sizeof frame);

        size_t start = payload_start(at + sizeof frame, frame.length);
        if (UNLIKELY(frame.op != FRAME_WHOLE_SEND || frame.length > DATAGRAM_BYTES_MAX ||
                     start + frame.length > length))
            return LINK_MALFORMED;

        struct datagram datagram = {header, frame, packet + start, &peer->last_header};
        if (UNLIKELY(datagram.ip->total != VIA_DATAGRAM_HEADER + (uint32_t)frame.length))
            make_header(datagram.ip, &peer->info.address, &peer->nic->info.address, frame.length);
        if (UNLIKELY(!to_group && !is_for(qp, &datagram)))
            explain_stray(peer, qp, header);
        if (UNLIKELY(to_group) ? !deliver_to_group(peer, packet, datagram) : !deliver(qp, &datagram, true)) {
            peer->bookmark.offset = (uint32_t)at;
            return LINK_BLOCKED;
        }
        at = start + padded(frame.length);
    }
    peer->bookmark.offset = 0;
    return LINK_CONSUMED;
}
