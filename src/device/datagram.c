#include "datagram.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "base/address.h"

enum {
    TRANSPORT_BYTES = 24, /* InfiniBand's headers, and its checksum */
    UDP_BYTES = 8,
    NEXT_IS_INFINIBAND = 0x1b,
};

union ip_fields {
    struct ip6_hdr six;
    struct {
        uint8_t unused[VIA_DATAGRAM_HEADER - sizeof(struct iphdr)];
        struct iphdr four;
    };
};

/* Of a header whose own is 0. */
static uint16_t ip_checksum(const struct iphdr *header)
{
    uint32_t words[sizeof *header / sizeof(uint32_t)];

    memcpy(words, header, sizeof words);
    uint64_t sum = (uint64_t)words[0] + words[1] + words[2] + words[3] + words[4];
    return (uint16_t)(UINT16_MAX - sum % UINT16_MAX);
}

static void fill_ipv4(struct iphdr *header, const struct datagram_path *path, uint32_t length)
{
    *header = (struct iphdr){.version = IPVERSION,
                             .ihl = sizeof *header / 4,
                             .tos = (uint8_t)(path->fields.flow >> VIA_FLOW_LABEL_BITS),
                             .tot_len = htons((uint16_t)(sizeof *header + UDP_BYTES + length)),
                             .ttl = path->fields.hop_limit,
                             .protocol = IPPROTO_UDP};
    memcpy(&header->saddr, path->source.bytes + IPV4_AT, sizeof header->saddr);
    memcpy(&header->daddr, path->destination.bytes + IPV4_AT, sizeof header->daddr);
    header->check = ip_checksum(header);
}

/* InfiniBand's header has the same layout. */
static void fill_ipv6(struct ip6_hdr *header, const struct datagram_path *path, uint32_t length)
{
    bool is_ip = path->fields.header_kind == VIA_KIND_IP;

    header->ip6_flow = htonl(6U << SERVICE_LEVEL_AT | path->fields.flow % (1U << SERVICE_LEVEL_AT));
    header->ip6_plen = htons((uint16_t)(is_ip ? UDP_BYTES + length : length));
    header->ip6_nxt = is_ip ? IPPROTO_UDP : NEXT_IS_INFINIBAND;
    header->ip6_hlim = path->fields.hop_limit;
    memcpy(&header->ip6_src, &path->source, sizeof path->source);
    memcpy(&header->ip6_dst, &path->destination, sizeof path->destination);
}

void grh_make(struct grh *grh, uint32_t length)
{
    const struct datagram_path *path = &grh->path;
    unsigned kind = path->fields.header_kind;
    union ip_fields header;

    memset(&header, 0, sizeof header);
    grh->flags = 0;
    if (kind == VIA_KIND_IP && address_is_ipv4(&path->source) && address_is_ipv4(&path->destination)) {
        fill_ipv4(&header.four, path, TRANSPORT_BYTES + length);
        grh->flags = VIA_HEADER | VIA_HEADER_IPV4;
    } else if (kind < VIA_KIND_NONE) {
        fill_ipv6(&header.six, path, TRANSPORT_BYTES + length);
        grh->flags = VIA_HEADER | (kind == VIA_KIND_IP ? 0U : VIA_HEADER_GRH);
    }
    memcpy(grh->bytes, &header, sizeof grh->bytes);
    grh->total = VIA_DATAGRAM_HEADER + length;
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
        return OUTERMOST(via_fail(-EINVAL, "these 40 bytes are not a datagram's header"));
    }
    if (source)
        *source = both[0];
    if (destination)
        *destination = both[1];
    return 0;
}

bool datagram_scatter(struct dma *dma, const struct via_piece *pieces, const struct grh *grh, const uint8_t *payload)
{
    return scatter(dma, pieces, 0, grh->bytes, sizeof grh->bytes, 0) &&
           scatter(dma, pieces, sizeof grh->bytes, payload, grh->total - VIA_DATAGRAM_HEADER, 0);
}
