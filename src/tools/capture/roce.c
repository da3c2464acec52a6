/* One packet of RoCE v2: Ethernet, IP, UDP, InfiniBand's transport headers, the payload, and the invariant checksum. */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "base/address.h"
#include "capture.h"

enum {
    ROCE_PORT = 4791,
    SOURCE_PORTS = 0xc000,
    IPV4_BYTES = 20,
    IPV6_BYTES = 40,
    UDP_BYTES = 8,
    BASE_HEADER_BYTES = 12,
    CHECKSUM_BYTES = 4,
    DONT_FRAGMENT = 0x4000,
    SOLICITED = 0x80,
    MIGRATED = 0x40,
    ACKNOWLEDGE = 0x80,
    DEFAULT_PARTITION = 0xffff,
};
#define CRC_POLYNOMIAL UINT32_C(0xedb88320)

/* Row n is for a byte with n more after it. */
static uint32_t crc_table[8][256];

static void make_crc_table(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;

        for (int row = 0; row < 8; row++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? CRC_POLYNOMIAL : 0);
            crc_table[row][byte] = crc;
        }
    }
}

static uint32_t add_to_crc(uint32_t crc, const uint8_t *bytes, size_t length)
{
    for (uint64_t word; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            crc ^= crc_table[7 - i][word >> 8 * i & 0xff];
    }
    while (length--)
        crc = crc >> 8 ^ crc_table[0][(crc ^ *bytes++) & 0xff];
    return crc;
}

/* It covers a stand-in for InfiniBand's local header, and has ones for all that a router may change. */
static uint32_t invariant_checksum(const uint8_t *ip, size_t ip_bytes, const uint8_t *end)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static const uint8_t variant_ipv4[IPV6_BYTES] = {[1] = 0xff, [8] = 0xff, [10] = 0xff, 0xff};
    static const uint8_t variant_ipv6[IPV6_BYTES] = {0x0f, 0xff, 0xff, 0xff, [7] = 0xff};
    static const uint8_t variant_rest[UDP_BYTES + BASE_HEADER_BYTES] = {[6] = 0xff, 0xff, [UDP_BYTES + 4] = 0xff};
    const uint8_t *variant = ip_bytes == IPV4_BYTES ? variant_ipv4 : variant_ipv6;
    uint8_t masked[sizeof(uint64_t) + IPV6_BYTES + sizeof variant_rest];
    uint8_t *at = put_big_endian(masked, UINT64_MAX, sizeof(uint64_t));

    pthread_once(&once, make_crc_table);
    for (size_t i = 0; i < ip_bytes; i++)
        *at++ = *ip++ | variant[i];
    for (size_t i = 0; i < sizeof variant_rest; i++)
        *at++ = *ip++ | variant_rest[i];
    return ~add_to_crc(add_to_crc(UINT32_MAX, masked, (size_t)(at - masked)), ip, (size_t)(end - ip));
}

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

static uint8_t *put_transport(uint8_t *at, const struct roce *roce, size_t padding)
{
    *at++ = (uint8_t)roce->opcode;
    *at++ = (uint8_t)((roce->is_solicited ? SOLICITED : 0U) | MIGRATED | padding << 4);
    at = put_big_endian(at, DEFAULT_PARTITION << 8, 3);
    at = put_big_endian(at, roce->target_qp, 3);
    *at++ = roce->wants_acknowledgement ? ACKNOWLEDGE : 0;
    at = put_big_endian(at, roce->psn, 3);
    at = mempcpy(at, roce->headers, roce->header_length);
    if (roce->length)
        at = mempcpy(at, roce->payload, roce->length);
    return put_big_endian(at, 0, padding);
}

void capture_write(struct capture *capture, const struct roce *roce)
{
    if (capture->is_muted)
        return;

    bool is_ipv4 = address_is_ipv4(&capture->from.address) && address_is_ipv4(&capture->to.address);
    size_t padding = -roce->length % 4;
    size_t udp_length = UDP_BYTES + BASE_HEADER_BYTES + roce->header_length + roce->length + padding + CHECKSUM_BYTES;
    uint8_t *start = capture_file_reserve(&capture->file);
    uint8_t *ip = put_big_endian(put_mac(put_mac(start, &capture->to), &capture->from),
                                 is_ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, 2);
    uint8_t *udp = is_ipv4 ? put_ipv4(ip, capture, udp_length) : put_ipv6(ip, capture, udp_length);

    uint8_t *at = put_big_endian(udp, SOURCE_PORTS | (roce->source_qp ^ roce->target_qp), 2);
    at = put_big_endian(at, ROCE_PORT, 2);
    at = put_big_endian(at, udp_length << 16, 4); /* RoCE leaves UDP's checksum out */
    at = put_transport(at, roce, padding);

    uint32_t crc = invariant_checksum(ip, (size_t)(udp - ip), at);
    at = mempcpy(at, &crc, sizeof crc);
    capture_file_add(&capture->file, (size_t)(at - start), roce->comment);
}
