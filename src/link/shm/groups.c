/* Who is in a multicast group. Each NIC with members binds a name, and senders find those in the kernel's list of
 * sockets. That list is long and slow to read. So each sender binds a name too, and reads the list again only when a
 * new member has connected to that name. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "shm.h"

struct group_name {
    char text[INET6_ADDRSTRLEN + 32];
};

struct watch {
    struct shm_socket socket; /* first, so that the link can free it */
    bool was_called;
};

static const char members[] = "group", senders[] = "group-sender";

static struct group_name name_of(const char *role, const uint8_t group[16], unsigned slot)
{
    struct group_name name;
    char ip[INET6_ADDRSTRLEN];

    (void)snprintf(name.text, sizeof name.text, "%s/%s/%u", role, inet_ntop(AF_INET6, group, ip, sizeof ip), slot);
    return name;
}

static int find_slots(const char *role, const uint8_t group[16], uint64_t slots[LINK_SLOTS / 64])
{
    char prefix[sizeof(struct group_name) + 16], line[256];
    int length = snprintf(prefix, sizeof prefix, " @viaduct/%s", name_of(role, group, 0).text) - 1;
    FILE *sockets = fopen("/proc/thread-self/net/unix", "rce"); /* "c": no cancellation point */

    prefix[length] = '\0';
    memset(slots, 0, LINK_SLOTS / 8);
    if (!sockets)
        return -errno;
    while (fgets(line, sizeof line, sockets)) {
        const char *found = strstr(line, prefix);
        unsigned long slot = found ? strtoul(found + length, NULL, 10) : LINK_SLOTS;

        if (slot < LINK_SLOTS)
            slots[slot / 64] |= UINT64_C(1) << slot % 64;
    }

    int error = ferror(sockets) ? -errno : 0;
    (void)fclose(sockets);
    return error;
}

static int call_senders(const uint8_t group[16])
{
    uint64_t slots[LINK_SLOTS / 64];
    int error = WITH_FDS_HELD(find_slots(senders, group, slots));

    for (unsigned slot = 0; slot < LINK_SLOTS && !error; slot++) {
        int fd = slots_contain(slots, slot) ? shm_socket_connect(name_of(senders, group, slot).text) : -EAGAIN;

        fd_close(fd);
        error = fd < 0 && fd != -EAGAIN && fd != -ECONNREFUSED ? fd : 0;
    }
    return error;
}

int shm_join(struct link *base, const uint8_t group[16], void **claim)
{
    void *made;
    int error = shm_claim(shm_link_of(base), shm_socket_listen(name_of(members, group, base->slot).text), &made);

    if (!error && (error = call_senders(group)))
        shm_unlisten(base, made);
    if (!error)
        *claim = made;
    return error;
}

static void watch_readable(struct shm_link *link, struct shm_socket *socket)
{
    long fd;

    (void)link;
    while ((fd = RAW_SYSCALL(accept4, socket->fd, NULL, NULL, SOCK_CLOEXEC)) != -EAGAIN) {
        CONTAINER_OF(socket, struct watch, socket)->was_called = true;
        if (fd < 0)
            break;
        fd_close((int)fd);
    }
}

/* Without one, every survey reads the list. */
static struct watch *start_watching(struct shm_link *link, const uint8_t group[16])
{
    struct watch *watch = malloc(sizeof *watch);
    int fd = watch ? shm_socket_listen(name_of(senders, group, link->base.slot).text) : -ENOMEM;

    if (watch)
        *watch = (struct watch){{.readable = watch_readable, .allocated = true}, .was_called = true};
    if (fd >= 0 && !shm_socket_watch(link, &watch->socket, fd))
        return watch;
    free(watch);
    return NULL;
}

int shm_survey(struct link *base, const uint8_t group[16], void **handle, uint64_t slots[LINK_SLOTS / 64])
{
    if (handle && !*handle)
        *handle = start_watching(shm_link_of(base), group);

    struct watch *watch = handle ? *handle : NULL;
    if (!watch)
        return WITH_FDS_HELD(find_slots(members, group, slots));
    watch_readable(shm_link_of(base), &watch->socket); /* the NIC's thread may be late */

    int error = watch->was_called ? WITH_FDS_HELD(find_slots(members, group, slots)) : 0;
    watch->was_called = error;
    return error;
}
