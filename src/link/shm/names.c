/* Listeners' names. Each is a socket that tells any caller its NIC's slot. Users are checked later, when the channel
 * is made. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shm.h"

struct query {
    struct shm_socket socket; /* first, so that the link can free it */
    struct link_address address;
    uint64_t ticket;
};

static int open_service(const struct link_service *service, int (*open_named)(const char *name))
{
    char ip[INET6_ADDRSTRLEN];
    char name[sizeof ip + 16];

    (void)snprintf(name, sizeof name, "port/%u/%u/%s", service->kind, service->port,
                   inet_ntop(AF_INET6, service->ip, ip, sizeof ip));
    return open_named(name);
}

static void claim_readable(struct shm_link *link, struct shm_socket *socket)
{
    for (int fd; (fd = shm_socket_accept(link, socket->fd)) >= 0; fd_close(fd))
        send(fd, &link->base.slot, sizeof link->base.slot, MSG_NOSIGNAL);
}

int shm_claim(struct shm_link *link, int fd, void **claim)
{
    struct shm_socket *socket = fd < 0 ? NULL : malloc(sizeof *socket);

    if (!socket) {
        fd_close(fd);
        return fd < 0 ? fd : -ENOMEM;
    }
    *socket = (struct shm_socket){.readable = claim_readable, .allocated = true};

    int error = shm_socket_watch(link, socket, fd);
    if (error)
        free(socket);
    else
        *claim = socket;
    return error;
}

int shm_listen(struct link *base, const struct link_service *service, void **claim)
{
    return shm_claim(shm_link_of(base), open_service(service, shm_socket_listen), claim);
}

void shm_unlisten(struct link *base, void *claim)
{
    shm_socket_close(shm_link_of(base), claim);
    free(claim);
}

bool shm_is_claimed(struct link *base, const struct link_service *service)
{
    int fd = open_service(service, shm_socket_connect);

    (void)base;
    fd_close(fd);
    return fd >= 0 || fd == -EAGAIN;
}

static void query_readable(struct shm_link *link, struct shm_socket *socket)
{
    struct query *query = CONTAINER_OF(socket, struct query, socket);
    struct link_host *host = link->base.host;
    ssize_t length = recv(socket->fd, &query->address.slot, sizeof query->address.slot, 0);

    if (length < 0 && errno == EAGAIN)
        return;
    shm_socket_close(link, socket);
    if (length == sizeof query->address.slot && query->address.slot < LINK_SLOTS)
        host->found(host, query->ticket, &query->address, 0, NULL);
    else
        host->found(host, query->ticket, NULL, -ECONNREFUSED, "the listener went away");
    free(query);
}

int shm_look_up(struct link *base, const struct link_service *service, const struct link_source *source,
                uint64_t ticket)
{
    struct query *query = malloc(sizeof *query);

    (void)source;
    if (!query)
        return -ENOMEM;
    *query = (struct query){.socket = {.readable = query_readable, .allocated = true}, .ticket = ticket};
    memcpy(query->address.ip, service->ip, sizeof service->ip);

    int fd = open_service(service, shm_socket_connect);
    int error = fd < 0 ? fd : shm_socket_watch(shm_link_of(base), &query->socket, fd);
    if (error)
        free(query);
    return error;
}

void shm_forget_look_up(struct link *base, uint64_t ticket)
{
    struct shm_socket *socket;

    LIST_FOREACH(socket, &shm_link_of(base)->sockets, entry)
        if (socket->readable == query_readable && CONTAINER_OF(socket, struct query, socket)->ticket == ticket)
            break;
    if (socket)
        shm_unlisten(base, socket);
}
