/* Addresses, to and from text. */
#include "address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "error.h"

bool address_from_socket(const struct sockaddr *socket_address, struct via_address *address)
{
    const void *any = socket_address;

    if (socket_address && socket_address->sa_family == AF_INET) {
        *address = (struct via_address){{IPV4_ANY}};
        memcpy(address->bytes + IPV4_AT, &((const struct sockaddr_in *)any)->sin_addr, sizeof(struct in_addr));
        return true;
    }
    if (!socket_address || socket_address->sa_family != AF_INET6)
        return false;
    memcpy(address->bytes, &((const struct sockaddr_in6 *)any)->sin6_addr, sizeof address->bytes);
    return true;
}

int via_address_parse(const char *text, struct via_address *address)
{
    char name[256], rest;
    struct addrinfo *found;

    /* People paste spaces around an address, and brackets around an IPv6 one. */
    if (!text || (sscanf(text, " [%255[^]]] %c", name, &rest) != 1 && sscanf(text, " %255s %c", name, &rest) != 1))
        return OUTERMOST(via_fail(-EINVAL, "\"%.64s\" is not an address or a host name", text ? text : ""));
    if (strchr(name, '%'))
        return OUTERMOST(
            via_fail(-EINVAL, "\"%.64s\" has a zone: leave it out, and choose the interface with --address", name));

    int error = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &found);
    if (error)
        return OUTERMOST(via_fail(-EINVAL, "cannot resolve \"%.64s\": %s", name, gai_strerror(error)));

    /* IPv4 first, so that both ends read a name such as localhost alike. */
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        if (each == found || each->ai_family == AF_INET)
            address_from_socket(each->ai_addr, address);
        if (each->ai_family == AF_INET)
            break;
    }
    freeaddrinfo(found);
    return 0;
}

const char *via_address_format(const struct via_address *address, char text[VIA_ADDRESS_TEXT_MAX])
{
    if (address_is_ipv4(address))
        return inet_ntop(AF_INET, address->bytes + IPV4_AT, text, VIA_ADDRESS_TEXT_MAX);
    return inet_ntop(AF_INET6, address->bytes, text, VIA_ADDRESS_TEXT_MAX);
}
