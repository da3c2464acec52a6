#include <errno.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "group.h"

enum { ARRIVALS = 32 };

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

struct port {
    struct roce_socket socket;
    struct group group;
    struct roce_arrival arrivals[ARRIVALS];
    struct mmsghdr messages[ARRIVALS];
    struct inbox {
        union ip_address source;
        struct iovec iov;
        _Alignas(struct cmsghdr) char control[sizeof(union control)];
        _Alignas(64) uint8_t bytes[ROCE_PACKET_BYTES];
    } inboxes[ARRIVALS];
};

static struct port *port_of(struct roce_socket *socket)
{
    return CONTAINER_OF(socket, struct port, socket);
}

static int send_trains(struct roce_socket *socket, const struct roce_train *trains, size_t count)
{
    struct mmsghdr messages[ROCE_TRAINS];
    struct outbox {
        union ip_address destination;
        struct iovec iov;
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint16_t))];
    } outboxes[ROCE_TRAINS];

    for (size_t i = 0; i < count; i++) {
        struct outbox *outbox = &outboxes[i];
        struct msghdr *message = &messages[i].msg_hdr;

        outbox->iov = (struct iovec){(void *)trains[i].bytes, trains[i].length};
        *message =
            (struct msghdr){.msg_name = &outbox->destination,
                            .msg_namelen = group_address(&port_of(socket)->group, trains[i].ip, &outbox->destination),
                            .msg_iov = &outbox->iov,
                            .msg_iovlen = 1};
        if (trains[i].length == trains[i].packet_bytes)
            continue;
        message->msg_control = memset(outbox->control, 0, sizeof outbox->control);
        message->msg_controllen = sizeof outbox->control;

        struct cmsghdr *header = CMSG_FIRSTHDR(message);
        *header = (struct cmsghdr){CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT};
        memcpy(CMSG_DATA(header), &(uint16_t){(uint16_t)trains[i].packet_bytes}, sizeof(uint16_t));
    }

    int sent = (int)RAW_SYSCALL(sendmmsg, fd_if_ours(socket->fds[0]), messages, count, 0);
    /* Before Linux 6.11, trains need an interface that computes checksums. */
    if ((sent == -EIO || sent == -EINVAL) && trains->length != trains->packet_bytes)
        socket->has_trains = false;
    return sent;
}

static void prepare(struct port *port, size_t index)
{
    struct inbox *inbox = &port->inboxes[index];

    inbox->iov = (struct iovec){inbox->bytes, sizeof inbox->bytes};
    port->messages[index].msg_hdr =
        (struct msghdr){&inbox->source, sizeof inbox->source, &inbox->iov, 1, inbox->control, sizeof inbox->control, 0};
}

/* One that was too long has length 0. */
static struct roce_arrival arrival_of(const struct inbox *inbox, const struct mmsghdr *message)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message->msg_hdr);
    struct roce_arrival arrival = {inbox->bytes, message->msg_hdr.msg_flags & MSG_TRUNC ? 0 : message->msg_len,
                                   .ip = {[10] = 0xff, 0xff}, .port = ntohs(inbox->source.four.sin_port),
                                   .traffic_class = header ? *CMSG_DATA(header) : 0};

    if (inbox->source.any.sa_family == AF_INET)
        memcpy(arrival.ip + 12, &inbox->source.four.sin_addr, sizeof inbox->source.four.sin_addr);
    else
        memcpy(arrival.ip, &inbox->source.six.sin6_addr, sizeof arrival.ip);
    return arrival;
}

/* Fills up to `most` places from `first` on, and returns how many. */
static size_t receive_from(struct port *port, int fd, size_t first, size_t most)
{
    long count = RAW_SYSCALL(recvmmsg, fd_if_ours(fd), port->messages + first, most, 0, NULL);

    for (size_t i = first; (long)(i - first) < count; i++) {
        port->arrivals[i] = arrival_of(&port->inboxes[i], &port->messages[i]);
        prepare(port, i);
    }
    return count < 0 ? 0 : (size_t)count;
}

static size_t receive(struct roce_socket *socket, struct roce_arrival **arrivals)
{
    *arrivals = port_of(socket)->arrivals;
    return receive_from(port_of(socket), socket->fds[0], 0, ARRIVALS);
}

/* A new one each time, since what a stopped listener leaves unread is charged to the socket that sent it. */
static int open_courier(void)
{
    return fd_keep(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

static int pass_on(struct roce_socket *socket, uint16_t number, const struct roce_arrival *arrival)
{
    struct port *port = port_of(socket);
    struct sockaddr_un name;
    struct iovec parts[] = {{(void *)arrival->ip, sizeof arrival->ip},
                            {(void *)&arrival->port, sizeof arrival->port},
                            {(void *)arrival->bytes, arrival->length}};
    const struct msghdr message = {&name, group_name(&port->group, "port", number, &name), parts, 3, NULL, 0, 0};
    int courier = open_courier();
    long sent = courier < 0 ? -errno : RAW_SYSCALL(sendmsg, courier, &message, 0);

    fd_close(courier);
    return sent < 0 ? (int)sent : 0;
}

static bool take_passed(struct port *port, int fd, size_t index)
{
    struct roce_arrival *arrival = &port->arrivals[index];
    struct iovec parts[] = {
        {arrival->ip, sizeof arrival->ip}, {&arrival->port, sizeof arrival->port}, port->inboxes[index].iov};

    *arrival = (struct roce_arrival){port->inboxes[index].bytes, .is_passed_on = true};

    long length = RAW_SYSCALL(readv, fd_if_ours(fd), parts, 3) - (long)(parts[0].iov_len + parts[1].iov_len);
    arrival->length = (uint32_t)length;
    return length > 0;
}

static size_t serve(struct roce_socket *socket, struct roce_arrival **arrivals)
{
    struct port *port = port_of(socket);
    struct epoll_event events[ARRIVALS] = {0};
    long ready = RAW_SYSCALL(epoll_pwait, fd_if_ours(socket->fds[1]), events, ARRIVALS, 0, NULL, 0);
    size_t count = 0;

    for (long i = 0; i < ready; i++) {
        int fd = events[i].data.fd;

        if (fd == port->group.door)
            group_admit(&port->group);
        else if (fd == port->group.fds[0])
            count += receive_from(port, fd, count, 1);
        else
            count += take_passed(port, fd, count);
    }
    *arrivals = port->arrivals;
    return count;
}

static int watch(struct roce_socket *socket, int fd)
{
    return epoll_ctl(socket->fds[1], EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) ? -errno : 0;
}

static int listen_on(struct roce_socket *socket, uint16_t number)
{
    int fd = group_claim(&port_of(socket)->group, SOCK_DGRAM, "port", number), error = fd < 0 ? fd : watch(socket, fd);

    if (error)
        fd_close(fd);
    return error ? error : fd;
}

static void unlisten(struct roce_socket *socket, int handle)
{
    epoll_ctl(fd_if_ours(socket->fds[1]), EPOLL_CTL_DEL, fd_if_ours(handle), NULL);
    fd_close(handle);
}

static void close_port(struct roce_socket *socket)
{
    struct port *port = port_of(socket);

    fd_close(socket->fds[1]);
    group_leave(&port->group);
    free(port);
}

static int equip(struct port *port, uint16_t slot)
{
    struct roce_socket *self = &port->socket;
    struct ifreq interface = {.ifr_ifindex = (int)port->group.scope};

    self->fds[0] = port->group.fds[slot];
    if ((self->fds[1] = fd_keep(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
        getsockopt(self->fds[0], SOL_SOCKET, SO_RCVBUF, &self->buffer_bytes, &(socklen_t){sizeof self->buffer_bytes}))
        return -errno;
    if (!ioctl(self->fds[0], SIOCGIFNAME, &interface) && !ioctl(self->fds[0], SIOCGIFMTU, &interface))
        self->interface_mtu = (uint32_t)interface.ifr_mtu;
    for (size_t i = 0; i < ARRIVALS; i++)
        prepare(port, i);
    /* What is there was meant for the slot's last owner. Not for ever, as more may keep coming. */
    for (uint32_t left = self->buffer_bytes / 256; left && receive_from(port, self->fds[0], 0, 1); left--)
        continue;

    int error = watch(self, port->group.fds[0]);
    return error ? error : watch(self, port->group.door);
}

int roce_socket_open(const uint8_t ip[16], uint32_t interface_index, uint16_t slot, struct roce_socket **socket,
                     char reason[ROCE_REASON_BYTES])
{
    static const struct roce_socket_ops ops = {close_port, send_trains, receive, serve, listen_on, unlisten, pass_on};
    struct port *port = aligned_alloc(_Alignof(struct port), sizeof *port);

    if (!port)
        return -ENOMEM;
    port->socket = (struct roce_socket){&ops, .fds = {-1, -1}, .has_trains = true};
    port->group.scope = interface_index;
    memcpy(port->socket.ip, ip, sizeof port->socket.ip);
    memcpy(port->group.ip, ip, sizeof port->group.ip);

    int error = group_join(&port->group, slot, reason);
    if (!error)
        error = equip(port, slot);
    if (error)
        close_port(&port->socket);
    else
        *socket = &port->socket;
    return error;
}
