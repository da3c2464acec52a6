#include "checksum.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/address.h"
#include "base/error.h"
#include "wire.h"

#define LIBDEFLATE "libdeflate.so.0"
#define POLYNOMIAL UINT32_C(0xedb88320)
#define ONE UINT32_C(0x80000000) /* as a polynomial, with the bits in the CRC's order */

enum { IPV4_BYTES = 20, UDP_BYTES = 8, ID_AT = 4, DONT_FRAGMENT = 0x4000, VARIANT_AT = 4 };

static uint32_t (*crc32)(uint32_t crc, const void *bytes, size_t length);
/* Multiplying by entry n undoes the CRC's steps over 4n bytes. */
static uint32_t inverses[(IPV4_BYTES + UDP_BYTES + ROCE_PACKET_BYTES) / 4];

static void load(void)
{
    void *library = dlopen(LIBDEFLATE, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    uint32_t power = ONE;

    crc32 = library ? (__typeof__(crc32))dlsym(library, "libdeflate_crc32") : NULL;
    for (size_t i = 0; i < sizeof inverses / sizeof *inverses; i++) {
        inverses[i] = power;
        for (int bit = 0; bit < 32; bit++)
            power = power & ONE ? (power ^ POLYNOMIAL) << 1 | 1 : power << 1;
    }
}

int roce_checksum_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return crc32 ? 0 : via_fail(-ELIBACC, "RoCE's checksum needs " LIBDEFLATE ": install libdeflate0, or libdeflate");
}

/* It starts with a stand-in for InfiniBand's local header, and has ones for all that a router may change. */
static uint32_t checksum_of(struct roce_envelope envelope, const uint8_t *packet, size_t length)
{
    enum { SHORT = 128 }; /* a payload up to this long is copied, which saves a call */
    uint8_t masked[64 + ROCE_BASE_HEADER_BYTES + SHORT], *at = put_big_endian(masked, UINT64_MAX, 8);

    if (address_is_ipv4(envelope.source) && address_is_ipv4(envelope.destination)) {
        at = put_big_endian(at, 0x45ff0000 | (IPV4_BYTES + UDP_BYTES + length), 4);
        at = put_big_endian(at, (uint32_t)envelope.id << 16 | DONT_FRAGMENT, 4);
        at = put_big_endian(at, 0xff00ffff | IPPROTO_UDP << 16, 4);
        at = mempcpy(mempcpy(at, envelope.source->bytes + IPV4_AT, 4), envelope.destination->bytes + IPV4_AT, 4);
    } else {
        at = put_big_endian(at, 0x6fffffff, 4);
        at = put_big_endian(at, (UDP_BYTES + length) << 16 | IPPROTO_UDP << 8 | 0xff, 4);
        at = mempcpy(mempcpy(at, envelope.source, sizeof *envelope.source), envelope.destination,
                     sizeof *envelope.source);
    }
    at = put_big_endian(at, (uint32_t)envelope.source_port << 16 | ROCE_PORT, 4);
    at = put_big_endian(at, (UDP_BYTES + length) << 16 | 0xffff, 4);

    size_t covered = length - ROCE_CHECKSUM_BYTES;
    size_t copied = covered <= ROCE_BASE_HEADER_BYTES + SHORT ? covered : ROCE_BASE_HEADER_BYTES;
    memcpy(at, packet, copied);
    at[VARIANT_AT] = 0xff;

    uint32_t crc = crc32(0, masked, (size_t)(at - masked) + copied);
    return copied == covered ? crc : crc32(crc, packet + copied, covered - copied);
}

void roce_seal(struct roce_envelope envelope, uint8_t *packet, size_t length)
{
    uint32_t crc = checksum_of(envelope, packet, length);

    memcpy(packet + length - sizeof crc, &crc, sizeof crc);
}

static uint32_t multiply(uint32_t one, uint32_t other)
{
    uint32_t product = 0;

    for (; one; one <<= 1, other = other >> 1 ^ (-(other & 1) & POLYNOMIAL))
        product ^= -(one >> 31) & other;
    return product;
}

/* The CRC is linear. So its difference, taken back to the id's place, is how the id and the flags differ from ours. */
bool roce_is_intact(struct roce_arrival *arrival, const struct via_address *destination)
{
    size_t covered = arrival->length - ROCE_CHECKSUM_BYTES;
    uint32_t difference;

    memcpy(&difference, arrival->bytes + covered, sizeof difference);
    difference ^= checksum_of(roce_envelope_of(arrival, destination), arrival->bytes, arrival->length);
    if (!difference || !address_is_ipv4(destination))
        return !difference;
    difference = multiply(difference, inverses[(IPV4_BYTES - ID_AT + UDP_BYTES + covered) / 4]);
    arrival->id ^= __builtin_bswap16((uint16_t)difference);
    return difference <= UINT16_MAX;
}
