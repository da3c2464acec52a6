/* NETLINK_RDMA, by which `rdma` and UCX ask the kernel about devices. socket.c gives the program a socket in its place,
 * and nldev.c answers what is sent there. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- socket.c ---- */

struct netlink_client {
    int fd;
    uint32_t port; /* the socket's address */
    uint32_t cookie[2];
    bool caps_errors; /* it does not want a refused request sent back whole */
};

/* Queues a datagram for the client to receive. Returns 0 or -errno. */
int netlink_deliver(const struct netlink_client *client, const void *bytes, size_t length);

/* ---- nldev.c ---- */

/* Answers each request in a datagram. */
void nldev_serve(const struct netlink_client *client, const void *datagram, size_t length);
