/* One packet of RoCE v2: Ethernet, IP, UDP, InfiniBand's transport headers, the payload, and the invariant checksum. */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "base/address.h"
#include "capture.h"
#include "transport/roce/checksum.h"

enum {
    SOURCE_PORTS = 0xc000,
    IPV4_BYTES = 20,
    UDP_BYTES = 8,
    DONT_FRAGMENT = 0x4000,
};

/* Made up, and different for each NIC of a host. */
static uint8_t *put_mac(uint8_t *at, const struct station *station)
{
    at = put_big_endian(at, address_is_multicast(&station->address) ? 0x0300 : 0x0200, 2);
    return put_big_endian(mempcpy(at, station->address.bytes + 14, 2), station->slot, 2);
}

static uint8_t *put_ipv4(uint8_t *start, const struct capture *capture, size_t udp_length)
{
    uint8_t *at = put_big_endian(start, 0x4500, 2); /* the version, and the header's length */
    uint32_t sum = 0;

    at = put_big_endian(at, IPV4_BYTES + udp_length, 2);
    at = put_big_endian(at, DONT_FRAGMENT, 4);
    at = put_big_endian(at, VIA_DEFAULT_HOP_LIMIT << 24 | IPPROTO_UDP << 16, 4);
    at = mempcpy(at, capture->from.address.bytes + IPV4_AT, 4);
    at = mempcpy(at, capture->to.address.bytes + IPV4_AT, 4);
    for (int i = 0; i < IPV4_BYTES; i += 2)
        sum += (uint32_t)start[i] << 8 | start[i + 1];
    put_big_endian(start + 10, UINT16_MAX - 1 - (sum - 1) % UINT16_MAX, 2);
    return at;
}

static uint8_t *put_ipv6(uint8_t *at, const struct capture *capture, size_t udp_length)
{
    at = put_big_endian(at, 6 << 28, 4);
    at = put_big_endian(at, udp_length << 16 | IPPROTO_UDP << 8 | VIA_DEFAULT_HOP_LIMIT, 4);
    at = mempcpy(at, &capture->from.address, sizeof capture->from.address);
    return mempcpy(at, &capture->to.address, sizeof capture->to.address);
}

void capture_write(struct capture *capture, const struct roce *roce)
{
    if (capture->is_muted)
        return;

    bool is_ipv4 = address_is_ipv4(&capture->from.address) && address_is_ipv4(&capture->to.address);
    size_t udp_length = UDP_BYTES + roce_bytes(roce);
    uint16_t source_port = (uint16_t)(SOURCE_PORTS | (roce->source_qp ^ roce->target_qp));
    uint8_t *start = capture_file_reserve(&capture->file);
    uint8_t *ip = put_big_endian(put_mac(put_mac(start, &capture->to), &capture->from),
                                 is_ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, 2);
    uint8_t *udp = is_ipv4 ? put_ipv4(ip, capture, udp_length) : put_ipv6(ip, capture, udp_length);

    uint8_t *at = put_big_endian(udp, source_port, 2);
    at = put_big_endian(at, ROCE_PORT, 2);
    at = put_big_endian(at, udp_length << 16, 4); /* RoCE leaves UDP's checksum out */
    roce_put(at, roce);
    roce_seal((struct roce_envelope){&capture->from.address, &capture->to.address, source_port, 0}, at,
              roce_bytes(roce));
    capture_file_add(&capture->file, (size_t)(udp - start) + udp_length, roce->comment);
}
