/* Sharing port 4791 with no daemon.
 *
 * The port is a fixed SO_REUSEPORT group of one socket for each slot, and a filter steers each packet to its slot's.
 * If a socket were closed, the kernel would move another into its place. So every member holds all of them, reads only
 * its own, and hands the whole set to newcomers. */
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "socket.h"

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct group {
    struct via_address address;
    uint32_t scope;
    int fds[ROCE_SLOTS]; /* any member may read the first, which gets what is for no particular NIC */
    int listen_fd;       /* where a new member asks for them */
};

/* Returns its length. */
socklen_t group_address(const struct group *group, const struct via_address *host, union ip_address *address);
/* Returns a socket that only sends, from the group's address and a free port; or -errno. */
int group_open_source(const struct group *group, uint16_t *port);
/* An abstract name that belongs to the group's address. Returns its length. */
socklen_t group_name(const struct group *group, const char *kind, unsigned number, struct sockaddr_un *name);
/* Returns a descriptor that is bound to such a name, or -errno. */
int group_claim(const struct group *group, int type, const char *kind, unsigned number);
/* Makes the group, or joins it. Set `address` and `scope` first, and call group_leave() even if this fails. */
int group_join(struct group *group, uint16_t slot, char reason[ROCE_REASON_BYTES]);
/* For when `listen_fd` is readable. */
void group_admit(const struct group *group);
void group_leave(struct group *group);
