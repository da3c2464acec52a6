/* The doors, and which of them to look at. */
#include "link/udp/udp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/udp/socket.h"

enum {
    DOORS_MAX = UINT16_MAX,
    LOOK_AROUND_EVERY = 4, /* calls of receive() */
};

struct udp_carrier {
    struct carrier carrier;   /* its fd is an epoll set of the doors */
    struct udp_socket *doors; /* closed ones have an fd of -1 */
    size_t door_count, open_doors;
    uint16_t busy_door; /* where something last arrived: asked directly, which saves a system call */
    unsigned calls;
    unsigned streak; /* calls in a row that found lone datagrams */
    struct carrier_arrival arrivals[UDP_BATCH];
    struct udp_inbox inboxes[UDP_BATCH]; /* a megabyte, but only what is used is ever touched */
};

static struct udp_carrier *udp_of(struct carrier *carrier)
{
    return (struct udp_carrier *)carrier;
}

static void udp_close(struct carrier *carrier)
{
    struct udp_carrier *udp = udp_of(carrier);
    for (size_t door = 0; door < udp->door_count; door++) {
        if (udp->doors[door].fd >= 0)
            udp_socket_close(&udp->doors[door]);
    }
    syscall(SYS_close, carrier->fd);
    free(udp->doors);
    free(udp);
}

static int find_closed_door(struct udp_carrier *udp)
{
    for (size_t door = 0; udp->open_doors < udp->door_count; door++) {
        if (udp->doors[door].fd < 0)
            return (int)door;
    }
    if (udp->door_count == DOORS_MAX)
        return -EMFILE;
    struct udp_socket *doors = reallocarray(udp->doors, udp->door_count + 1, sizeof *doors);
    if (!doors)
        return -ENOMEM;
    udp->doors = doors;
    doors[udp->door_count].fd = -1;
    return (int)udp->door_count++;
}

static int udp_open_door(struct carrier *carrier, const uint8_t ip[16], uint16_t port)
{
    struct udp_carrier *udp = udp_of(carrier);
    int door = find_closed_door(udp);
    if (door < 0)
        return door;
    int error = udp_socket_open(&udp->doors[door], ip, port);
    if (error)
        return error;
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = (uint32_t)door};
    if (epoll_ctl(carrier->fd, EPOLL_CTL_ADD, udp->doors[door].fd, &event)) {
        error = -errno;
        udp_socket_close(&udp->doors[door]);
        return error;
    }
    udp->open_doors++;
    return door;
}

static void udp_close_door(struct carrier *carrier, uint16_t door)
{
    struct udp_carrier *udp = udp_of(carrier);
    /* Closing alone would leave it in the set while a child that is yet to exec holds a copy. */
    epoll_ctl(carrier->fd, EPOLL_CTL_DEL, udp->doors[door].fd, NULL);
    udp_socket_close(&udp->doors[door]);
    udp->open_doors--;
    if (udp->busy_door == door)
        udp->busy_door = CARRIER_HOME;
}

static int udp_send(struct carrier *carrier, const struct carrier_path *path, const void *bytes, size_t length,
                    size_t datagram_bytes)
{
    return udp_socket_send(&udp_of(carrier)->doors[path->door], path, bytes, length, datagram_bytes);
}

/* A batch saves system calls when lone datagrams queue up. But it delays the first of them, and a batch of trains
 * would leave the cache before it is read. */
static size_t receive_at(struct udp_carrier *udp, uint16_t door)
{
    size_t count = udp_socket_receive(&udp->doors[door], udp->inboxes, udp->arrivals, udp->streak > 1 ? UDP_BATCH : 1);
    for (size_t i = 0; i < count; i++)
        udp->arrivals[i].path.door = door;
    if (count)
        udp->busy_door = door;
    bool lone = count && udp->arrivals[count - 1].length <= udp->arrivals[count - 1].datagram_bytes;
    udp->streak = lone ? udp->streak + 1 : 0;
    return count;
}

/* epoll moves a door that it has reported to the back of its list, so ready doors take turns. */
static size_t look_around(struct udp_carrier *udp)
{
    for (size_t turn = 0; turn < udp->open_doors; turn++) {
        struct epoll_event event;
        if (syscall(SYS_epoll_pwait, udp->carrier.fd, &event, 1, 0, NULL, 0) != 1)
            break;
        udp->doors[event.data.u32].has_reports |= (event.events & EPOLLERR) != 0;
        size_t count = receive_at(udp, (uint16_t)event.data.u32);
        if (count)
            return count;
    }
    return 0;
}

static size_t udp_receive(struct carrier *carrier, bool thorough, struct carrier_arrival **arrivals)
{
    struct udp_carrier *udp = udp_of(carrier);
    *arrivals = udp->arrivals;
    if (udp->open_doors > 1 && ++udp->calls % LOOK_AROUND_EVERY == 0)
        return look_around(udp);
    size_t count = receive_at(udp, udp->busy_door);
    return count || !thorough ? count : look_around(udp);
}

static int udp_datagram_limit(struct carrier *carrier, const struct carrier_path *path)
{
    return udp_socket_datagram_limit(&udp_of(carrier)->doors[CARRIER_HOME], path);
}

int udp_carrier_open(uint16_t port, struct carrier **carrier)
{
    static const struct carrier_ops ops = {
        .close = udp_close,
        .open_door = udp_open_door,
        .close_door = udp_close_door,
        .send = udp_send,
        .receive = udp_receive,
        .datagram_limit = udp_datagram_limit,
    };
    struct udp_carrier *udp = aligned_alloc(alignof(struct udp_carrier), sizeof *udp);
    if (!udp)
        return -ENOMEM;
    memset(udp, 0, offsetof(struct udp_carrier, inboxes));
    udp->carrier = (struct carrier){.ops = &ops, .fd = epoll_create1(EPOLL_CLOEXEC)};
    int door = udp->carrier.fd < 0 ? -errno : udp_open_door(&udp->carrier, in6addr_any.s6_addr, port);
    if (door < 0) {
        udp_close(&udp->carrier);
        return door;
    }
    udp->carrier.buffer_bytes = udp->doors[CARRIER_HOME].buffer_bytes;
    *carrier = &udp->carrier;
    return 0;
}
