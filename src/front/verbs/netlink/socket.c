/* The socket that stands for NETLINK_RDMA is a real one of NETLINK_USERSOCK, so binding, options, polling and peeking
 * need no help. Nobody has the kernel's address in that family, so a request fails with ECONNREFUSED. Only then do we
 * look at it, and the socket sends the answers to itself.
 *
 * Any user may send to such a socket. So it has a filter, which admits only datagrams that end with a random cookie,
 * and cuts that off. The filter is also how we know the socket again, with no table to keep through dup() and fork().
 */
#include "hooks/hooks.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "../front.h"
#include "netlink.h"

enum { FILTER_STEPS = 10, FIRST_COOKIE_STEP = 4, SECOND_COOKIE_STEP = 6 };

struct filter {
    struct sock_filter steps[FILTER_STEPS];
};

static struct filter filter_for(const uint32_t cookie[2])
{
    return (struct filter){{
        BPF_STMT(BPF_LD | BPF_W | BPF_LEN, 0),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, 2 * sizeof *cookie),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, 0),
        [FIRST_COOKIE_STEP] = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, cookie[0], 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, sizeof *cookie),
        [SECOND_COOKIE_STEP] = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, cookie[1], 0, 2),
        BPF_STMT(BPF_MISC | BPF_TXA, 0),
        BPF_STMT(BPF_RET | BPF_A, 0),
        BPF_STMT(BPF_RET | BPF_K, 0),
    }};
}

static int open_stand_in(int type)
{
    uint32_t cookie[2];
    if (getrandom(cookie, sizeof cookie, 0) < 0)
        return -1;
    struct filter filter = filter_for(cookie);
    struct sock_fprog program = {FILTER_STEPS, filter.steps};
    int fd = NEXT(socket)(AF_NETLINK, type, NETLINK_USERSOCK);
    if (fd < 0 || !setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program))
        return fd;
    fd_close(fd);
    return -1;
}

/* Whether `fd` is a stand-in. Keeps errno. */
static bool find_client(int fd, struct netlink_client *client)
{
    struct filter found = {0};
    struct sockaddr_nl address = {0};
    int error = errno, caps_errors = 0;
    /* SO_GET_FILTER counts in steps. */
    bool has_filter = !getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, &found, &(socklen_t){FILTER_STEPS});
    *client =
        (struct netlink_client){fd, .cookie = {found.steps[FIRST_COOKIE_STEP].k, found.steps[SECOND_COOKIE_STEP].k}};
    struct filter expected = filter_for(client->cookie);
    bool is_ours = has_filter && !memcmp(&found, &expected, sizeof found) &&
                   !getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    if (is_ours)
        getsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &caps_errors, &(socklen_t){sizeof caps_errors});
    client->port = address.nl_pid;
    client->caps_errors = caps_errors;
    errno = error;
    return is_ours;
}

int netlink_deliver(const struct netlink_client *client, const void *bytes, size_t length)
{
    uint32_t cookie[] = {htonl(client->cookie[0]), htonl(client->cookie[1])};
    struct sockaddr_nl self = {AF_NETLINK, .nl_pid = client->port};
    struct iovec parts[] = {{(void *)bytes, length}, {cookie, sizeof cookie}};
    struct msghdr message = {&self, sizeof self, parts, .msg_iovlen = 2};
    long result = RAW_SYSCALL(sendmsg, client->fd, &message, MSG_DONTWAIT);
    return result < 0 ? (int)result : 0;
}

/* For a send that has failed with ECONNREFUSED, by when the kernel has checked the program's pointers. */
static __attribute__((noinline, cold)) ssize_t serve(int fd, const struct iovec *parts, size_t count)
{
    struct netlink_client client;
    size_t length = 0;
    if (!find_client(fd, &client))
        return -1;
    for (size_t i = 0; i < count; i++)
        length += parts[i].iov_len;
    char *datagram = malloc(length + 1), *end = datagram;
    if (!datagram)
        return -1;
    for (size_t i = 0; i < count; i++)
        end = parts[i].iov_len ? mempcpy(end, parts[i].iov_base, parts[i].iov_len) : end;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    nldev_serve(&client, datagram, length);
    pthread_setcancelstate(cancel_state, NULL);
    free(datagram);
    return (ssize_t)length;
}

static bool was_refused(ssize_t result)
{
    return UNLIKELY(result < 0) && errno == ECONNREFUSED;
}

/* Careful programs drop what does not come from the kernel, whose address is 0. */
static __attribute__((noinline, cold)) void pose_as_kernel(int fd, struct sockaddr_nl *sender)
{
    struct netlink_client client;
    if (find_client(fd, &client))
        sender->nl_pid = 0;
}

static ssize_t note_sender(ssize_t result, int fd, struct sockaddr_nl *sender, socklen_t room, const socklen_t *length)
{
    if (result >= 0 && room >= sizeof *sender && *length == sizeof *sender &&
        UNLIKELY(sender->nl_family == AF_NETLINK && sender->nl_pid))
        pose_as_kernel(fd, sender);
    return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

HOOK int socket(int family, int type, int protocol)
{
    return family == AF_NETLINK && protocol == NETLINK_RDMA ? open_stand_in(type)
                                                            : NEXT(socket)(family, type, protocol);
}

HOOK ssize_t send(int fd, const void *bytes, size_t length, int flags)
{
    ssize_t result = NEXT(send)(fd, bytes, length, flags);
    return was_refused(result) ? serve(fd, &(struct iovec){(void *)bytes, length}, 1) : result;
}

HOOK ssize_t sendto(int fd, const void *bytes, size_t length, int flags, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    ssize_t result = NEXT(sendto)(fd, bytes, length, flags, address, size);
    return was_refused(result) ? serve(fd, &(struct iovec){(void *)bytes, length}, 1) : result;
}

HOOK ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    ssize_t result = NEXT(sendmsg)(fd, message, flags);
    return was_refused(result) ? serve(fd, message->msg_iov, message->msg_iovlen) : result;
}

HOOK ssize_t recvfrom(int fd, void *restrict bytes, size_t length, int flags, __SOCKADDR_ARG address,
                      socklen_t *restrict size)
{
    socklen_t room = address.__sockaddr__ && size ? *size : 0;
    return note_sender(NEXT(recvfrom)(fd, bytes, length, flags, address, size), fd, (void *)address.__sockaddr__, room,
                       size);
}

/* Its name under _FORTIFY_SOURCE, which knows how long the buffer is. */
ssize_t __recvfrom_chk(int fd, void *bytes, size_t length, size_t room, int flags, __SOCKADDR_ARG address,
                       socklen_t *size);

HOOK ssize_t __recvfrom_chk(int fd, void *bytes, size_t length, size_t room, int flags, __SOCKADDR_ARG address,
                            socklen_t *size)
{
    return length > room ? NEXT(__recvfrom_chk)(fd, bytes, length, room, flags, address, size)
                         : recvfrom(fd, bytes, length, flags, address, size);
}

HOOK ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    socklen_t room = message && message->msg_name ? message->msg_namelen : 0;
    ssize_t result = NEXT(recvmsg)(fd, message, flags);
    return room ? note_sender(result, fd, message->msg_name, room, &message->msg_namelen) : result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* As with rdma-core, there is none unless the socket can be had: some sandboxes lack its family. */
int ibv_get_device_index(struct ibv_device *device)
{
    unsigned number = device_number(device);
    int fd = number < devices_list()->count ? open_stand_in(SOCK_RAW | SOCK_CLOEXEC) : -1;
    fd_close(fd);
    return fd < 0 ? -1 : (int)number;
}
