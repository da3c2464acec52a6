/* Abstract Unix sockets: they need no file, vanish with their process, and say who is at the other end. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "shm.h"

enum { ACCEPT_PAUSE_US = 200 };

union fd_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(SHM_FDS * sizeof(int))];
};

void shm_close_fds(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fd_close(fds[i]);
}

static socklen_t make_address(struct sockaddr_un *address, const char *name)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};

    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, SHM_NAME_PREFIX "%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* With no `name` to connect to, it listens. */
int shm_socket_connect_from(const char *own_name, const char *name)
{
    struct sockaddr_un address;
    int fd = fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (fd < 0)
        return -errno;
    if ((own_name && bind(fd, (struct sockaddr *)&address, make_address(&address, own_name))) ||
        (name ? connect(fd, (struct sockaddr *)&address, make_address(&address, name)) : listen(fd, SOMAXCONN))) {
        int error = -errno;
        fd_close(fd);
        return error;
    }
    return fd;
}

int shm_socket_listen(const char *name)
{
    return shm_socket_connect_from(name, NULL);
}

int shm_socket_connect(const char *name)
{
    return shm_socket_connect_from(NULL, name);
}

/* A caller that is left in the queue would wait for ever, since no new edge need come. This makes one. */
static void accept_later(struct shm_link *link, int listening_fd)
{
    struct shm_socket *socket = LIST_FIRST(&link->sockets);

    while (socket->fd != listening_fd)
        socket = LIST_NEXT(socket, entry);
    usleep(ACCEPT_PAUSE_US);
    epoll_ctl(link->epoll_fd, EPOLL_CTL_MOD, listening_fd, &(struct epoll_event){EPOLLIN | EPOLLET, {.ptr = socket}});
}

/* Once nobody else is waiting, or the rest must be taken later, returns -EAGAIN; or -EMFILE if it turned any away. */
int shm_socket_accept(struct shm_link *link, int listening_fd)
{
    int outcome = -EAGAIN;

    for (;; outcome = -EMFILE) {
        if (link->spare_fd < 0) /* another thread took its place */
            link->spare_fd = fd_keep(eventfd(0, EFD_CLOEXEC));

        int fd = fd_keep(accept4(listening_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (fd >= 0 || errno == EAGAIN)
            return fd >= 0 ? fd : outcome;
        if ((errno != EMFILE && errno != ENFILE) || link->spare_fd < 0)
            break;

        fd_close(link->spare_fd);
        fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC);
        fd_close(fd);
        link->spare_fd = fd_keep(eventfd(0, EFD_CLOEXEC));
        if (fd < 0)
            break;
        link->base.host->refused(link->base.host, -EMFILE,
                                 "a peer was turned away: this process has run out of descriptors");
    }
    accept_later(link, listening_fd);
    return outcome;
}

/* Takes `fd`, even on failure. Edge-triggered: the handler reads until there is nothing left, or closes. */
int shm_socket_watch(struct shm_link *link, struct shm_socket *socket, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = socket};

    if (epoll_ctl(link->epoll_fd, EPOLL_CTL_ADD, fd, &event)) {
        int error = -errno;
        fd_close(fd);
        return error;
    }
    socket->fd = fd;
    LIST_INSERT_HEAD(&link->sockets, socket, entry);
    return 0;
}

/* Gives the descriptor back. */
int shm_socket_unwatch(struct shm_link *link, struct shm_socket *socket)
{
    int fd = socket->fd;

    epoll_ctl(link->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    LIST_REMOVE(socket, entry);
    socket->fd = -1;
    return fd;
}

void shm_socket_close(struct shm_link *link, struct shm_socket *socket)
{
    if (socket->fd < 0)
        return;
    /* A child that is on its way to exec still holds a copy, which would delay the hang-up. */
    shutdown(socket->fd, SHUT_RDWR);
    fd_close(shm_socket_unwatch(link, socket));
}

int shm_hello_send(int fd, const struct shm_hello *hello, const int *fds, size_t fd_count)
{
    union fd_message control = {
        .header = {.cmsg_len = CMSG_LEN(fd_count * sizeof *fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct iovec piece = {(void *)hello, sizeof *hello};
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(fd_count * sizeof *fds)};

    memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof *fds);
    if (sendmsg(fd, &message, MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == EPIPE ? -ECONNRESET : -errno;
}

/* Returns 0 with exactly `fd_count` descriptors; -EAGAIN; -ECONNRESET; -EMFILE; or -EPROTO. */
static int receive_hello(int fd, struct shm_hello *hello, int *fds, size_t fd_count)
{
    union fd_message control = {0};
    struct iovec piece = {hello, sizeof *hello};
    struct msghdr message = {
        .msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);

    if (length <= 0)
        return length < 0 && errno == EAGAIN ? -EAGAIN : -ECONNRESET;

    int received[sizeof control / sizeof(int)];
    size_t count = 0;
    if (message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
        count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(received, CMSG_DATA(&control.header), count * sizeof(int));
    if (length == sizeof *hello && hello->version == SHM_VERSION && hello->slot < LINK_ALL_SLOTS && count == fd_count) {
        bool are_kept = true;

        for (size_t i = 0; i < count; i++)
            are_kept &= (fds[i] = fd_adopt(received[i])) >= 0;
        if (!are_kept)
            shm_close_fds(fds, count);
        return are_kept ? 0 : -EMFILE;
    }
    shm_close_fds(received, count);
    return count < fd_count && message.msg_flags & MSG_CTRUNC ? -EMFILE : -EPROTO;
}

int shm_hello_receive(int fd, struct shm_hello *hello, int *fds, size_t fd_count)
{
    return WITH_FDS_HELD(receive_hello(fd, hello, fds, fd_count));
}
