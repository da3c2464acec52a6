/* Whether a peer is our own user.
 *
 * A daemon opens its card as root and then becomes somebody else, and the card goes on working. So a NIC counts as both
 * the user that opened it and the one that its process now is. Two NICs are joined if they have a user in common. The
 * kernel vouches for a listener's first user, and for a caller's present one; the other is looked up if need be. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "shm.h"

#define CALLER_PREFIX "caller/"

struct shm_slot_name shm_slot_name(unsigned slot)
{
    struct shm_slot_name name;

    (void)snprintf(name.text, sizeof name.text, "nic/%u", slot);
    return name;
}

/* A caller that has changed its user says, by its own name, where its first one can be seen. */
int shm_call_slot(const struct shm_link *link, unsigned slot)
{
    struct shm_slot_name own_name;
    unsigned salt = 0;

    if (geteuid() == link->opener)
        return shm_socket_connect(shm_slot_name(slot).text);
    link->base.host->random(link->base.host, &salt, sizeof salt);
    (void)snprintf(own_name.text, sizeof own_name.text, CALLER_PREFIX "%u/%x", link->base.slot, salt);
    return shm_socket_connect_from(own_name.text, shm_slot_name(slot).text);
}

static struct ucred credentials_of(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ? (struct ucred){.uid = (uid_t)-1} : peer;
}

int32_t shm_peer_pid(int fd)
{
    return credentials_of(fd).pid;
}

/* Reads the number in the given column, counted from 0, of a file's first line. */
static unsigned long read_number(const char *path, int column, unsigned long otherwise)
{
    char line[64];
    bool held = fd_hold();
    FILE *file = fopen(path, "re");
    char *cursor = file ? fgets(line, sizeof line, file) : NULL;

    for (int i = 0; cursor && i <= column; i++)
        otherwise = strtoul(cursor, &cursor, 10);
    if (file)
        (void)fclose(file);
    fd_release(held);
    return otherwise;
}

static const char *vet(const struct shm_link *link, uid_t user)
{
    if (user != link->opener && user != geteuid())
        return "the peer belongs to another user, and shared memory joins only the processes of one user";
    /* Every user that our namespace does not map is reported as the overflow uid. */
    if (user == read_number("/proc/sys/kernel/overflowuid", 0, 65534) &&
        read_number("/proc/self/uid_map", 2, 0) != UINT32_MAX)
        return "the peer's user is not mapped in this user namespace, so it may be another user";
    return NULL;
}

/* A listener that root opened may since have become our user. Nobody else can change users. */
const char *shm_vet_listener(const struct shm_link *link, int fd)
{
    struct ucred first = credentials_of(fd);
    const char *objection = vet(link, first.uid);
    char status[512];

    if (!objection || first.uid || !shm_read_process(first.pid, status, sizeof status, "status"))
        return objection;

    char *cursor = strstr(status, "\nUid:");
    if (!cursor)
        return objection;
    (void)strtoul(cursor + strlen("\nUid:"), &cursor, 10); /* the real one, before the effective one */
    return vet(link, (uid_t)strtoul(cursor, NULL, 10));
}

const char *shm_vet_caller(const struct shm_link *link, int fd)
{
    static const char prefix[] = SHM_NAME_PREFIX CALLER_PREFIX;
    struct ucred present = credentials_of(fd);
    const char *objection = vet(link, present.uid);
    struct sockaddr_un name = {0};

    if (!objection || !present.pid || getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name - 1}) ||
        strncmp(name.sun_path + 1, prefix, strlen(prefix)) != 0)
        return objection;

    int slot_fd = shm_socket_connect(shm_slot_name((unsigned)strtoul(name.sun_path + sizeof prefix, NULL, 10)).text);
    struct ucred first = credentials_of(slot_fd);
    fd_close(slot_fd);
    return first.pid == present.pid ? vet(link, first.uid) : objection;
}
