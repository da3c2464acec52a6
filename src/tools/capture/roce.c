/* One packet of RoCE v2: Ethernet, IP, UDP, InfiniBand's transport headers, the payload, and the invariant checksum. */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "base/address.h"
#include "capture.h"

enum {
    SOURCE_PORTS = 0xc000,
    IPV4_BYTES = 20,
    UDP_BYTES = 8,
    DONT_FRAGMENT = 0x4000,
};

/* Made up, and different for each NIC of a host. */
static uint8_t *put_mac(uint8_t *at, const struct capture_end *end)
{
    at = put_big_endian(at, address_is_multicast(&end->address) ? 0x0300 : 0x0200, 2);
    return put_big_endian(mempcpy(at, end->address.bytes + 14, 2), end->slot, 2);
}

static uint8_t *put_ipv4(uint8_t *start, const struct roce_envelope *envelope, size_t udp_length)
{
    uint8_t *at =
        put_big_endian(start, 0x4500U | envelope->traffic_class, 2); /* the version, and the header's length */
    uint32_t sum = 0;

    at = put_big_endian(at, IPV4_BYTES + udp_length, 2);
    at = put_big_endian(at, (uint32_t)envelope->id << 16 | DONT_FRAGMENT, 4);
    at = put_big_endian(at, VIA_DEFAULT_HOP_LIMIT << 24 | IPPROTO_UDP << 16, 4);
    at = mempcpy(at, envelope->source->bytes + IPV4_AT, 4);
    at = mempcpy(at, envelope->destination->bytes + IPV4_AT, 4);
    for (int i = 0; i < IPV4_BYTES; i += 2)
        sum += (uint32_t)start[i] << 8 | start[i + 1];
    put_big_endian(start + 10, UINT16_MAX - 1 - (sum - 1) % UINT16_MAX, 2);
    return at;
}

static uint8_t *put_ipv6(uint8_t *at, const struct roce_envelope *envelope, size_t udp_length)
{
    at = put_big_endian(at, 6U << 28 | (uint32_t)envelope->traffic_class << VIA_FLOW_LABEL_BITS, 4);
    at = put_big_endian(at, udp_length << 16 | IPPROTO_UDP << 8 | VIA_DEFAULT_HOP_LIMIT, 4);
    at = mempcpy(at, envelope->source, sizeof *envelope->source);
    return mempcpy(at, envelope->destination, sizeof *envelope->destination);
}

/* Returns where the transport headers go. */
static uint8_t *put_envelope(uint8_t *at, const struct capture *capture, const struct roce_envelope *envelope,
                             size_t length)
{
    bool is_ipv4 = address_is_ipv4(envelope->source) && address_is_ipv4(envelope->destination);

    at = put_big_endian(put_mac(put_mac(at, &capture->to), &capture->from), is_ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, 2);
    at = (is_ipv4 ? put_ipv4 : put_ipv6)(at, envelope, UDP_BYTES + length);
    at = put_big_endian(at, (uint32_t)envelope->source_port << 16 | ROCE_PORT, 4);
    return put_big_endian(at, (UDP_BYTES + length) << 16, 4); /* RoCE leaves UDP's checksum out */
}

void capture_write(struct capture *capture, const struct roce *roce)
{
    if (capture->skips_writing)
        return;

    const struct roce_envelope envelope = {&capture->from.address, &capture->to.address,
                                           .source_port =
                                               (uint16_t)(SOURCE_PORTS | (roce->source_qp ^ roce->target_qp))};
    size_t length = roce_bytes(roce);
    uint8_t *start = capture_file_reserve(&capture->file), *at = put_envelope(start, capture, &envelope, length);

    roce_put(at, roce);
    roce_seal(envelope, at, length);
    capture_file_add(&capture->file, (size_t)(at - start) + length, roce->comment);
}

void capture_copy(struct capture *capture, const struct roce_envelope *envelope, const void *packet, size_t length)
{
    uint8_t *start = capture_file_reserve(&capture->file);

    capture->from = (struct capture_end){*envelope->source, 0};
    capture->to = (struct capture_end){*envelope->destination, 0};

    uint8_t *end = mempcpy(put_envelope(start, capture, envelope, length), packet, length);
    capture_file_add(&capture->file, (size_t)(end - start), NULL);
}
