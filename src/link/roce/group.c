#include "group.h"

#include <errno.h>
#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"

enum {
    BUFFER_BYTES = 4 << 20,
    PATIENCE_MS = 3000,
    ANSWER_MS = 100, /* after which another member is asked */
    NAP_MS = 2,
};

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(ROCE_SLOTS * sizeof(int))];
};

socklen_t group_address(const struct group *group, const struct via_address *host, union ip_address *address)
{
    if (address_is_ipv4(host)) {
        address->v4 = (struct sockaddr_in){AF_INET, htons(ROCE_PORT), {0}, {0}};
        memcpy(&address->v4.sin_addr, host->bytes + IPV4_AT, sizeof address->v4.sin_addr);
        return sizeof address->v4;
    }
    address->v6 = (struct sockaddr_in6){AF_INET6, htons(ROCE_PORT), .sin6_scope_id = group->scope};
    memcpy(&address->v6.sin6_addr, host, sizeof *host);
    return sizeof address->v6;
}

socklen_t group_name(const struct group *group, const char *kind, unsigned number, struct sockaddr_un *name)
{
    char text[VIA_ADDRESS_TEXT_MAX];

    *name = (struct sockaddr_un){.sun_family = AF_UNIX};

    int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "viaduct-roce-1/%s/%s/%u",
                          via_address_format(&group->address, text), kind, number);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Returns `fd`, or else closes it and returns -errno. */
static int keep_if(bool has_worked, int fd)
{
    if (fd >= 0 && has_worked)
        return fd;
    fd_close(fd);
    return -errno;
}

int group_claim(const struct group *group, int type, const char *kind, unsigned number)
{
    struct sockaddr_un name;
    socklen_t length = group_name(group, kind, number, &name);
    int fd = fd_keep(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));

    return keep_if(fd >= 0 && !bind(fd, (struct sockaddr *)&name, length), fd);
}

static bool set(int fd, int level, int option, int value)
{
    return !setsockopt(fd, level, option, &value, sizeof value);
}

/* It is never connected, and never fragments: only then are IPv4's ids known, which RoCE's checksum covers. */
static bool prepare_to_send(int fd, bool is_ipv4)
{
    return set(fd, SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES) &&
           (is_ipv4
                ? set(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) && set(fd, IPPROTO_IP, IP_TOS, IPTOS_ECN_ECT0)
                : set(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO) &&
                      set(fd, IPPROTO_IPV6, IPV6_TCLASS, IPTOS_ECN_ECT0));
}

/* A source only sends, and so needs no room to receive. */
static bool prepare_source(int fd, bool is_ipv4)
{
    return prepare_to_send(fd, is_ipv4) && set(fd, SOL_SOCKET, SO_RCVBUF, 0);
}

/* Like a card, it leaves UDP's checksum out, which keeps the peer's kernel from joining its packets. */
static bool prepare_member(int fd, bool is_ipv4)
{
    if (!prepare_to_send(fd, is_ipv4) || !set(fd, SOL_SOCKET, SO_REUSEPORT, 1) ||
        !set(fd, SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES))
        return false;
    set(fd, IPPROTO_UDP, UDP_GRO, 1); /* without it, packets simply come one by one */
    if (is_ipv4)
        return set(fd, IPPROTO_IP, IP_RECVTOS, 1) && set(fd, SOL_SOCKET, SO_NO_CHECK, 1);
    return set(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1) && set(fd, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1) &&
           set(fd, IPPROTO_UDP, UDP_NO_CHECK6_TX, 1);
}

/* The port lies in the same place in both families' addresses. */
static int open_socket(const struct group *group, bool (*prepare)(int fd, bool is_ipv4), uint16_t port)
{
    union ip_address address;
    socklen_t length = group_address(group, &group->address, &address);
    int fd = fd_keep(socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));

    address.v4.sin_port = htons(port);
    return keep_if(fd >= 0 && prepare(fd, address_is_ipv4(&group->address)) && !bind(fd, &address.any, length), fd);
}

int group_open_source(const struct group *group, uint16_t *port)
{
    union ip_address address = {0};
    int fd = open_socket(group, prepare_source, 0);

    if (fd >= 0)
        fd = keep_if(!getsockname(fd, &address.any, &(socklen_t){sizeof address}), fd);
    *port = fd < 0 ? 0 : ntohs(address.v4.sin_port);
    return fd;
}

/* Offsets count from the base transport header. */
static int steer(int fd)
{
    enum { QP_AT = 4, ATTRIBUTE_AT = 36, FIRST_ID_AT = 44, SECOND_ID_AT = 48, QP_SLOT_AT = 14 };
    enum { MANAGEMENT_QP = 1, REQ = 0x10, SIDR_REQ = 0x17, SIDR_REP = 0x18 };
    static struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, QP_AT),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xffffff),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MANAGEMENT_QP, 2, 0),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, QP_SLOT_AT),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ROCE_SLOTS, 9, 8),
        /* The connection manager's: a request names no NIC, and the rest have our id. */
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, ATTRIBUTE_AT),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, REQ, 7, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SIDR_REQ, 6, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SIDR_REP, 0, 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, FIRST_ID_AT),
        BPF_STMT(BPF_JMP | BPF_JA, 1),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SECOND_ID_AT),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, ROCE_ID_SLOT_AT),
        BPF_STMT(BPF_RET | BPF_A, 0),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    const struct sock_fprog program = {sizeof code / sizeof *code, code};

    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program) ? -errno : 0;
}

static void close_sockets(struct group *group)
{
    for (int i = 0; i < ROCE_SLOTS; i++) {
        fd_close(group->fds[i]);
        group->fds[i] = -1;
    }
}

/* A socket that shares nothing is bound first, since the others would join any group that is there. */
static int create_sockets(struct group *group)
{
    int fd = open_socket(group, prepare_source, ROCE_PORT);

    fd_close(fd);
    for (int i = 0; i < ROCE_SLOTS && fd >= 0; i++)
        fd = group->fds[i] = open_socket(group, prepare_member, ROCE_PORT);

    int error = fd < 0 ? fd : steer(fd);
    if (error)
        close_sockets(group);
    return error;
}

static int adopt_sockets(struct group *group, int connection)
{
    union rights rights;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};

    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC) <= 0)
        return -ECONNREFUSED;

    size_t count = message.msg_controllen ? (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    bool has_all = count == ROCE_SLOTS;
    memcpy(group->fds, CMSG_DATA(&rights.header), count * sizeof(int));
    for (size_t i = 0; i < count; i++)
        has_all &= (group->fds[i] = fd_adopt(group->fds[i])) >= 0;
    if (!has_all)
        close_sockets(group);
    return has_all ? 0 : -EMFILE;
}

static struct ucred credentials_of(int connection)
{
    struct ucred peer = {0, (uid_t)-1, (gid_t)-1};

    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

/* -ECONNREFUSED if that slot has no member. */
static int ask_member(struct group *group, unsigned slot, char reason[ROCE_REASON_BYTES])
{
    struct sockaddr_un name;
    socklen_t length = group_name(group, "slot", slot, &name);
    int fd = fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));

    fd = keep_if(fd >= 0 && !connect(fd, (struct sockaddr *)&name, length), fd);
    if (fd < 0)
        return fd == -EAGAIN ? -ETIMEDOUT : fd;

    struct ucred member = credentials_of(fd);
    int error = member.uid != geteuid() ? -EACCES
                : fd_poll_ms(&(struct pollfd){fd, POLLIN, 0}, 1, ANSWER_MS) <= 0
                    ? -ETIMEDOUT
                    : WITH_FDS_HELD(adopt_sockets(group, fd));
    if (error == -EACCES)
        (void)snprintf(reason, ROCE_REASON_BYTES, "Viaduct in process %d of user %u; each user needs an address",
                       member.pid, member.uid);
    if (error == -ETIMEDOUT)
        (void)snprintf(reason, ROCE_REASON_BYTES, "Viaduct in process %d, which is stopped, and so cannot share it",
                       member.pid);
    fd_close(fd);
    return error;
}

/* -EADDRINUSE is worth another try. */
static int get_sockets(struct group *group, char reason[ROCE_REASON_BYTES])
{
    (void)snprintf(reason, ROCE_REASON_BYTES, "%s",
                   access("/sys/module/rdma_rxe", F_OK) ? "another program, which `ss -uanp sport = 4791` names"
                                                        : "the kernel's Soft-RoCE; `rmmod rdma_rxe` frees it");
    for (unsigned slot = 1; slot < ROCE_SLOTS; slot++) {
        int error = ask_member(group, slot, reason);

        if (error != -ECONNREFUSED && error != -ETIMEDOUT)
            return error;
    }
    return create_sockets(group);
}

static int listen_for_members(struct group *group, uint16_t slot)
{
    int fd = group_claim(group, SOCK_SEQPACKET, "slot", slot);

    group->listen_fd = fd < 0 ? fd : keep_if(!listen(fd, ROCE_SLOTS), fd);
    return group->listen_fd < 0 ? group->listen_fd : 0;
}

/* Only one at a time may look for members, or two might each find none. A process that is ending may keep the port for
 * a moment after it has stopped answering. */
int group_join(struct group *group, uint16_t slot, char reason[ROCE_REASON_BYTES])
{
    uint64_t end_ns = read_clock_ns(CLOCK_MONOTONIC) + (uint64_t)PATIENCE_MS * NS_PER_MS;

    memset(group->fds, -1, sizeof group->fds);
    group->listen_fd = -1;
    (void)snprintf(reason, ROCE_REASON_BYTES, "Viaduct in a process that was stopped while it opened the port");
    for (;; nap_ns((uint64_t)NAP_MS * NS_PER_MS)) {
        int lock_fd = group_claim(group, SOCK_DGRAM, "turn", 0);
        int error = lock_fd < 0 ? lock_fd : get_sockets(group, reason);

        if (!error && (error = listen_for_members(group, slot)))
            close_sockets(group);
        fd_close(lock_fd);
        if (error != -EADDRINUSE || read_clock_ns(CLOCK_MONOTONIC) >= end_ns)
            return error == -EACCES ? -EADDRINUSE : error;
    }
}

void group_admit(const struct group *group)
{
    union rights rights = {.header = {CMSG_LEN(sizeof group->fds), SOL_SOCKET, SCM_RIGHTS}};
    const struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                                   .msg_iovlen = 1,
                                   .msg_control = &rights,
                                   .msg_controllen = sizeof rights};
    int fd = fd_keep(accept4(fd_if_ours(group->listen_fd), NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));

    memcpy(CMSG_DATA(&rights.header), group->fds, sizeof group->fds);
    if (fd >= 0 && credentials_of(fd).uid == geteuid())
        RAW_SYSCALL(sendmsg, fd, &message, MSG_NOSIGNAL);
    fd_close(fd);
}

void group_leave(struct group *group)
{
    fd_close(group->listen_fd);
    close_sockets(group);
}
