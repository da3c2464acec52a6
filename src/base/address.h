/* Classifying addresses. Each has 16 bytes, and an IPv4 one is written ::ffff:a.b.c.d. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

#include "viaduct.h"

/* To initialise an address's 16 bytes with, inside braces. */
#define IPV4_ANY [10] = 0xff, 0xff
#define IPV4_EMBEDDED 0xfe, 0x80, [10] = 0x5e, 0xfe
#define IPV4_LOOPBACK IPV4_ANY, 127, 0, 0, 1

enum { IPV4_AT = 12 };

/* Returns false for a family other than IPv4 and IPv6. */
bool address_from_socket(const struct sockaddr *socket_address, struct via_address *address);

/* These are inline, so that the front ends, which are other libraries, have them too. */

static inline bool address_equals(const struct via_address *a, const struct via_address *b)
{
    return !memcmp(a, b, sizeof *a);
}

/* For tsearch(), among things that start with an address. */
static inline int address_compare(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct via_address));
}

static inline bool address_is_ipv4(const struct via_address *address)
{
    static const uint8_t prefix[IPV4_AT] = {IPV4_ANY};

    return !memcmp(address->bytes, prefix, IPV4_AT);
}

static inline bool address_is_wildcard(const struct via_address *address)
{
    size_t start = address_is_ipv4(address) ? IPV4_AT : 0;

    return !memcmp(address->bytes + start, &in6addr_any, sizeof address->bytes - start);
}

static inline bool address_is_loopback(const struct via_address *address)
{
    return address_is_ipv4(address) ? address->bytes[IPV4_AT] == IN_LOOPBACKNET
                                    : !memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes);
}

static inline bool address_is_multicast(const struct via_address *address)
{
    return address_is_ipv4(address) ? address->bytes[IPV4_AT] >> 4 == 0xe : address->bytes[0] == 0xff;
}

static inline bool address_is_link_local(const struct via_address *address)
{
    return address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
}

/* The link-local address that holds an IPv4 one: fe80::5efe:a.b.c.d, as in RFC 5214. */
static inline struct via_address address_embed_ipv4(const struct via_address *ipv4)
{
    struct via_address address = {{IPV4_EMBEDDED}};

    memcpy(address.bytes + IPV4_AT, ipv4->bytes + IPV4_AT, sizeof address - IPV4_AT);
    return address;
}

/* The reverse. Any other address stays as it is. */
static inline struct via_address address_extract_ipv4(const struct via_address *address)
{
    struct via_address result = *address;

    if (!memcmp(result.bytes, (const uint8_t[IPV4_AT]){IPV4_EMBEDDED}, IPV4_AT))
        memcpy(result.bytes, (const uint8_t[IPV4_AT]){IPV4_ANY}, IPV4_AT);
    return result;
}
