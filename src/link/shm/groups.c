/* Who is in a multicast group. Each NIC with members binds a name, and the kernel's list of sockets is the register. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shm.h"

enum { NAME_BYTES = INET6_ADDRSTRLEN + 32 };

/* Up to the slot. */
static int write_name(char name[NAME_BYTES], const char *prefix, const uint8_t group[16])
{
    char ip[INET6_ADDRSTRLEN];

    return snprintf(name, NAME_BYTES, "%sgroup/%s/", prefix, inet_ntop(AF_INET6, group, ip, sizeof ip));
}

int shm_join(struct link *base, const uint8_t group[16], void **claim)
{
    char name[NAME_BYTES];
    int length = write_name(name, "", group);

    (void)snprintf(name + length, sizeof name - (size_t)length, "%u", base->slot);
    return shm_claim(shm_link_of(base), shm_socket_listen(name), claim);
}

int shm_survey(struct link *base, const uint8_t group[16], uint64_t slots[LINK_SLOTS / 64])
{
    char name[NAME_BYTES], line[256];
    int length = write_name(name, " @viaduct/", group);
    FILE *sockets = fopen("/proc/thread-self/net/unix", "rce"); /* "c": no cancellation point */

    (void)base;
    memset(slots, 0, LINK_SLOTS / 8);
    if (!sockets)
        return -errno;
    while (fgets(line, sizeof line, sockets)) {
        const char *found = strstr(line, name);
        unsigned long slot = found ? strtoul(found + length, NULL, 10) : LINK_SLOTS;

        if (slot < LINK_SLOTS)
            slots[slot / 64] |= UINT64_C(1) << slot % 64;
    }

    int error = ferror(sockets) ? -errno : 0;
    (void)fclose(sockets);
    return error;
}
