/* The operations of socket.h, over the kernel's UDP. group.h shares the port with other processes. */
#include <errno.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "group.h"

enum { ARRIVALS = 32, CONTROL_BYTES = 2 * CMSG_SPACE(sizeof(int)) };

struct port {
    struct roce_socket socket;
    struct group group;
    uint16_t slot;
    bool was_empty; /* at the last look */
    struct source {
        int fd;
        uint16_t port; /* 0 until it is open */
    } sources[ROCE_SLOTS];
    struct roce_arrival arrivals[ARRIVALS];
    struct mmsghdr messages[ARRIVALS];
    struct receive_buffer {
        union ip_address source;
        struct iovec iov;
        _Alignas(struct cmsghdr) char control[CONTROL_BYTES];
        _Alignas(64) uint8_t bytes[UINT16_MAX];
    } buffers[ARRIVALS];
};

static struct port *port_of(struct roce_socket *socket)
{
    return CONTAINER_OF(socket, struct port, socket);
}

static uint16_t open_source(struct roce_socket *socket, unsigned index)
{
    struct source *source = &port_of(socket)->sources[index];

    if (UNLIKELY(!source->port))
        source->fd = group_open_source(&port_of(socket)->group, &source->port);
    return source->port;
}

static void add_control(struct msghdr *message, int level, int type, const void *value, size_t length)
{
    struct cmsghdr *header = memset((char *)message->msg_control + message->msg_controllen, 0, CMSG_SPACE(length));

    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(length), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(header), value, length);
    message->msg_controllen += CMSG_SPACE(length);
}

static int send_batches(struct roce_socket *socket, unsigned source, const struct roce_gso_batch *batches, size_t count)
{
    struct port *port = port_of(socket);
    bool is_ipv4 = address_is_ipv4(&socket->address);
    struct mmsghdr messages[ROCE_GSO_BATCHES];
    struct send_header {
        union ip_address destination;
        struct iovec iov;
        _Alignas(struct cmsghdr) char control[CONTROL_BYTES];
    } headers[ROCE_GSO_BATCHES];

    for (size_t i = 0; i < count; i++) {
        const struct roce_gso_batch *batch = &batches[i];
        struct send_header *header = &headers[i];
        struct msghdr *message = &messages[i].msg_hdr;
        int traffic_class = (batch->traffic_class & ~IPTOS_ECN_MASK) | IPTOS_ECN_ECT0;

        header->iov = (struct iovec){(void *)batch->bytes, batch->length};
        *message = (struct msghdr){.msg_name = &header->destination,
                                   .msg_namelen = group_address(&port->group, batch->destination, &header->destination),
                                   .msg_iov = &header->iov,
                                   .msg_iovlen = 1,
                                   .msg_control = header->control};
        if (batch->length != batch->packet_bytes)
            add_control(message, SOL_UDP, UDP_SEGMENT, &(uint16_t){(uint16_t)batch->packet_bytes}, sizeof(uint16_t));
        if (traffic_class != IPTOS_ECN_ECT0)
            add_control(message, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_TOS : IPV6_TCLASS, &traffic_class,
                        sizeof traffic_class);
    }

    int sent = (int)RAW_SYSCALL(sendmmsg, fd_if_ours(port->sources[source].fd), messages, count, 0);
    /* Before Linux 6.11, GSO needs an interface that computes checksums. */
    if ((sent == -EIO || sent == -EINVAL) && batches->length != batches->packet_bytes)
        socket->has_gso = false;
    return sent;
}

static void prepare(struct port *port, size_t index)
{
    struct receive_buffer *buffer = &port->buffers[index];

    buffer->iov = (struct iovec){buffer->bytes, sizeof buffer->bytes};
    port->messages[index].msg_hdr = (struct msghdr){.msg_name = &buffer->source,
                                                    .msg_namelen = sizeof buffer->source,
                                                    .msg_iov = &buffer->iov,
                                                    .msg_iovlen = 1,
                                                    .msg_control = buffer->control,
                                                    .msg_controllen = sizeof buffer->control};
}

static struct roce_arrival arrival_of(const struct receive_buffer *buffer, struct mmsghdr *message)
{
    struct roce_arrival arrival = {buffer->bytes, message->msg_len, message->msg_len,
                                   .port = ntohs(buffer->source.v4.sin_port)};

    address_from_socket(&buffer->source.any, &arrival.source);
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message->msg_hdr); header;
         header = CMSG_NXTHDR(&message->msg_hdr, header))
        if (header->cmsg_level == SOL_UDP)
            memcpy(&arrival.packet_bytes, CMSG_DATA(header), sizeof arrival.packet_bytes);
        else
            arrival.traffic_class = *CMSG_DATA(header);
    return arrival;
}

/* Fills up to `most` places from `first` on, and returns how many. */
static size_t receive_from(struct port *port, int fd, size_t first, size_t most)
{
    long count = RAW_SYSCALL(recvmmsg, fd_if_ours(fd), port->messages + first, most, 0, NULL);

    for (size_t i = first; (long)(i - first) < count; i++) {
        port->arrivals[i] = arrival_of(&port->buffers[i], &port->messages[i]);
        prepare(port, i);
    }
    return count < 0 ? 0 : (size_t)count;
}

/* Asking for more than has come costs the kernel a second look, which a lone message would wait for. */
static size_t receive(struct roce_socket *socket, struct roce_arrival **arrivals)
{
    struct port *port = port_of(socket);
    size_t count = receive_from(port, socket->fds[0], 0, port->was_empty ? 1 : ARRIVALS);

    port->was_empty = !count;
    *arrivals = port->arrivals;
    return count;
}

static int pass_on(struct roce_socket *self, uint16_t number, const struct roce_arrival *arrival)
{
    struct port *port = port_of(self);
    struct sockaddr_un name;
    struct roce_arrival passed = *arrival;
    struct iovec parts[] = {{&passed, sizeof passed}, {(void *)arrival->bytes, arrival->length}};
    const struct msghdr message = {.msg_name = &name,
                                   .msg_namelen = group_name(&port->group, "port", number, &name),
                                   .msg_iov = parts,
                                   .msg_iovlen = 2};

    passed.bytes = NULL;
    passed.passed_on_by = port->slot;

    /* A new socket each time, since what a stopped listener leaves unread is charged to the one that sent it. */
    int fd = fd_keep(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    long sent = fd < 0 ? -errno : RAW_SYSCALL(sendmsg, fd, &message, 0);

    fd_close(fd);
    return sent < 0 ? (int)sent : 0;
}

static bool take_passed(struct port *port, int fd, size_t index)
{
    struct roce_arrival *arrival = &port->arrivals[index];
    struct iovec parts[] = {{arrival, sizeof *arrival}, port->buffers[index].iov};
    long length = RAW_SYSCALL(readv, fd_if_ours(fd), parts, 2) - (long)sizeof *arrival;

    arrival->bytes = port->buffers[index].bytes;
    arrival->length = arrival->packet_bytes = (uint32_t)length;
    return length > 0 && arrival->passed_on_by;
}

static size_t serve(struct roce_socket *socket, struct roce_arrival **arrivals)
{
    struct port *port = port_of(socket);
    struct epoll_event events[ARRIVALS] = {0};
    long ready = RAW_SYSCALL(epoll_pwait, fd_if_ours(socket->fds[1]), events, ARRIVALS, 0, NULL, 0);
    size_t count = 0;

    for (long i = 0; i < ready; i++) {
        int fd = events[i].data.fd;

        if (fd == port->group.listen_fd)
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

    for (unsigned i = ROCE_PLAIN_SOURCE + 1; i < ROCE_SLOTS; i++)
        if (port->sources[i].port)
            fd_close(port->sources[i].fd);
    fd_close(socket->fds[1]);
    group_leave(&port->group);
    free(port);
}

static int configure(struct port *port)
{
    struct roce_socket *self = &port->socket;
    struct ifreq interface = {.ifr_ifindex = (int)port->group.scope};

    self->fds[0] = port->group.fds[port->slot];
    port->sources[ROCE_PLAIN_SOURCE] = (struct source){self->fds[0], ROCE_PORT};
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
    return error ? error : watch(self, port->group.listen_fd);
}

int roce_socket_open(const struct via_address *address, uint32_t interface_index, uint16_t slot,
                     struct roce_socket **socket, char reason[ROCE_REASON_BYTES])
{
    static const struct roce_socket_ops ops = {close_port, open_source, send_batches, receive,
                                               serve,      listen_on,   unlisten,     pass_on};
    struct port *port = aligned_alloc(_Alignof(struct port), sizeof *port);

    if (!port)
        return -ENOMEM;
    memset(port, 0, offsetof(struct port, arrivals));
    port->socket = (struct roce_socket){&ops, *address, .fds = {-1, -1}, .has_gso = true};
    port->group = (struct group){*address, .scope = interface_index};
    port->slot = slot;

    int error = group_join(&port->group, slot, reason);
    if (!error)
        error = configure(port);
    if (error)
        close_port(&port->socket);
    else
        *socket = &port->socket;
    return error;
}
