#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h>

#include "link/udp/socket.h"

static void prepare(struct msghdr *message, struct udp_inbox *inbox)
{
    inbox->piece = (struct iovec){inbox->bytes, sizeof inbox->bytes};
    *message = (struct msghdr){
        .msg_name = &inbox->address,
        .msg_namelen = sizeof inbox->address,
        .msg_iov = &inbox->piece,
        .msg_iovlen = 1,
        .msg_control = inbox->control,
        .msg_controllen = sizeof inbox->control,
    };
}

static void read_remote(const union udp_address *address, struct carrier_path *path)
{
    path->remote_port = udp_address_read(address, path->remote_ip);
    path->scope = address->any.sa_family == AF_INET6 ? address->v6.sin6_scope_id : 0;
}

static bool is(const struct cmsghdr *control, int level, int type)
{
    return control->cmsg_level == level && control->cmsg_type == type;
}

static void read_train(const struct udp_socket *udp, struct msghdr *message, struct udp_inbox *inbox, uint32_t length,
                       struct carrier_arrival *arrival)
{
    *arrival = (struct carrier_arrival){.bytes = inbox->bytes, .length = length, .datagram_bytes = length ? length : 1};
    arrival->path = udp->path;
    if (!udp->exclusive)
        read_remote(&inbox->address, &arrival->path);
    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control; control = CMSG_NXTHDR(message, control)) {
        const void *data = CMSG_DATA(control);
        if (is(control, SOL_UDP, UDP_GRO))
            arrival->datagram_bytes = *(const uint32_t *)data;
        else if (is(control, SOL_IPV6, IPV6_PKTINFO))
            memcpy(arrival->path.local_ip, &((const struct in6_pktinfo *)data)->ipi6_addr, sizeof(struct in6_addr));
        else if (is(control, SOL_IP, IP_PKTINFO))
            udp_ip_from_v4(arrival->path.local_ip, &((const struct in_pktinfo *)data)->ipi_addr);
        else if (is(control, SOL_IP, IP_TOS))
            arrival->congested = IPTOS_ECN(*(const uint8_t *)data) == IPTOS_ECN_CE;
        else if (is(control, SOL_IPV6, IPV6_TCLASS))
            arrival->congested = IPTOS_ECN(*(const int *)data) == IPTOS_ECN_CE;
    }
}

/* False for this host's own errors, which send() has returned already. */
static bool read_report(struct msghdr *message, struct udp_inbox *inbox, uint32_t length,
                        struct carrier_arrival *arrival)
{
    const struct sock_extended_err *report = NULL;
    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control; control = CMSG_NXTHDR(message, control)) {
        if (is(control, SOL_IP, IP_RECVERR) || is(control, SOL_IPV6, IPV6_RECVERR))
            report = (const void *)CMSG_DATA(control);
    }
    if (!report || (report->ee_origin != SO_EE_ORIGIN_ICMP && report->ee_origin != SO_EE_ORIGIN_ICMP6))
        return false;

    *arrival = (struct carrier_arrival){.news = CARRIER_UNREACHABLE, .bytes = inbox->bytes, .length = length};
    read_remote(&inbox->address, &arrival->path);
    if (report->ee_errno == ECONNREFUSED) {
        arrival->news = CARRIER_REFUSED;
    } else if (report->ee_errno == EMSGSIZE) {
        arrival->news = CARRIER_TOO_BIG;
        arrival->datagram_bytes = udp_datagram_bytes(arrival->path.remote_ip, report->ee_info);
    }
    return true;
}

static size_t receive_reports(struct udp_socket *udp, struct udp_inbox *inboxes, struct carrier_arrival *arrivals,
                              size_t count)
{
    size_t found = 0;
    while (found < count && udp->has_reports) {
        struct msghdr message;
        prepare(&message, &inboxes[found]);
        long length = syscall(SYS_recvmsg, udp->fd, &message, MSG_ERRQUEUE);
        if (length < 0)
            udp->has_reports = false;
        else if (read_report(&message, &inboxes[found], (uint32_t)length, &arrivals[found]))
            found++;
    }
    return found;
}

static size_t receive_trains(struct udp_socket *udp, struct udp_inbox *inboxes, struct carrier_arrival *arrivals,
                             size_t count)
{
    struct mmsghdr messages[UDP_BATCH];
    for (size_t i = 0; i < count; i++) {
        prepare(&messages[i].msg_hdr, &inboxes[i]);
        if (udp->exclusive)
            messages[i].msg_hdr.msg_name = NULL;
    }
    long result = count == 1 ? syscall(SYS_recvmsg, udp->fd, &messages->msg_hdr, 0)
                             : syscall(SYS_recvmmsg, udp->fd, messages, count, 0, NULL);
    if (result < 0) {
        udp->has_reports |= errno != EAGAIN;
        udp->exclusive |= udp->connected && errno == EAGAIN;
        return 0;
    }
    size_t found = count == 1 ? 1 : (size_t)result;
    for (size_t i = 0; i < found; i++)
        read_train(udp, &messages[i].msg_hdr, &inboxes[i], count == 1 ? (uint32_t)result : messages[i].msg_len,
                   &arrivals[i]);
    return found;
}

size_t udp_socket_receive(struct udp_socket *udp, struct udp_inbox *inboxes, struct carrier_arrival *arrivals,
                          size_t count)
{
    /* A peer's last datagrams go before the report that it has gone, but an error hides them from one call. */
    size_t found = receive_trains(udp, inboxes, arrivals, count);
    if (!udp->has_reports)
        return found;
    if (!found)
        found = receive_trains(udp, inboxes, arrivals, count);
    return found + receive_reports(udp, inboxes + found, arrivals + found, count - found);
}
