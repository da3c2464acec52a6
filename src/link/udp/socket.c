/* Here and in the files beside this one, calls that libc makes cancellation points go through syscall(): a thread that
 * was cancelled in one would take the NIC's lock with it. */
#include "link/udp/socket.h"

#include <errno.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Asked for; the kernel grants twice as much, or twice net.core.rmem_max and wmem_max if they are lower. */
enum { BUFFER_BYTES = 8 << 20 };

static const uint8_t v4_prefix[12] = {[10] = 0xff, 0xff};

void udp_ip_from_v4(uint8_t ip[16], const struct in_addr *v4)
{
    memcpy(ip, v4_prefix, sizeof v4_prefix);
    memcpy(ip + sizeof v4_prefix, v4, sizeof *v4);
}

bool udp_ip_is_v4(const uint8_t ip[16])
{
    return !memcmp(ip, v4_prefix, sizeof v4_prefix);
}

bool udp_ip_is_any(const uint8_t ip[16])
{
    return !memcmp(ip, &in6addr_any, sizeof in6addr_any);
}

socklen_t udp_address_make(union udp_address *address, sa_family_t family, const uint8_t ip[16], uint16_t port,
                           uint32_t scope)
{
    if (family == AF_INET6) {
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = scope};
        memcpy(&address->v6.sin6_addr, ip, sizeof address->v6.sin6_addr);
        return sizeof address->v6;
    }
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    memcpy(&address->v4.sin_addr, ip + sizeof v4_prefix, sizeof address->v4.sin_addr);
    return udp_ip_is_v4(ip) || udp_ip_is_any(ip) ? sizeof address->v4 : 0;
}

uint32_t udp_datagram_bytes(const uint8_t ip[16], uint32_t mtu)
{
    uint32_t headers = (udp_ip_is_v4(ip) ? sizeof(struct ip) : sizeof(struct ip6_hdr)) + sizeof(struct udphdr);
    if (mtu < headers)
        return 0;
    return mtu - headers < CARRIER_TRAIN_BYTES ? mtu - headers : CARRIER_TRAIN_BYTES;
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static int get_option(int fd, int level, int name)
{
    int value = 0;
    socklen_t length = sizeof value;
    return getsockopt(fd, level, name, &value, &length) ? -errno : value;
}

static int configure(struct udp_socket *udp)
{
    /* An IPv6 socket follows the IPv4 options for its IPv4 traffic. PMTUDISC_PROBE forbids fragments, but leaves the
     * path's MTU to the link, so that a forged ICMP message cannot lower it. */
    static const struct {
        int level, name, value;
    } options[] = {
        {SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES},
        {SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES},
        {SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE},
        {SOL_IP, IP_RECVERR, 1},
        {SOL_IP, IP_RECVTOS, 1},
        {SOL_IP, IP_TOS, IPTOS_ECN_ECT0},
        {SOL_IPV6, IPV6_V6ONLY, 0},
        {SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE},
        {SOL_IPV6, IPV6_DONTFRAG, 1},
        {SOL_IPV6, IPV6_RECVERR, 1},
        {SOL_IPV6, IPV6_RECVTCLASS, 1},
        {SOL_IPV6, IPV6_TCLASS, IPTOS_ECN_ECT0},
        {SOL_IPV6, IPV6_RECVPKTINFO, 1},
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        if (options[i].level == SOL_IPV6 && udp->family != AF_INET6)
            continue;
        if (!set_option(udp->fd, options[i].level, options[i].name, options[i].value))
            return -errno;
    }
    if (udp->family == AF_INET && !set_option(udp->fd, SOL_IP, IP_PKTINFO, 1))
        return -errno;

    set_option(udp->fd, SOL_UDP, UDP_GRO, 1); /* without it, datagrams simply come one by one */
    udp->segments = set_option(udp->fd, SOL_UDP, UDP_SEGMENT, 0);
    int granted = get_option(udp->fd, SOL_SOCKET, SO_RCVBUF);
    udp->buffer_bytes = (uint32_t)granted;
    return granted < 0 ? granted : 0;
}

static int make_socket(sa_family_t family)
{
    return socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int udp_socket_open(struct udp_socket *udp, const uint8_t ip[16], uint16_t port)
{
    *udp = (struct udp_socket){.fd = make_socket(AF_INET6), .family = AF_INET6};
    if (udp->fd < 0 && errno == EAFNOSUPPORT)
        *udp = (struct udp_socket){.fd = make_socket(AF_INET), .family = AF_INET};
    if (udp->fd < 0)
        return -errno;

    union udp_address address;
    socklen_t length = udp_address_make(&address, udp->family, ip, port, 0);
    int error = length ? configure(udp) : -EAFNOSUPPORT;
    if (!error && bind(udp->fd, &address.any, length))
        error = -errno;
    if (error)
        udp_socket_close(udp);
    return error;
}

void udp_socket_close(struct udp_socket *udp)
{
    syscall(SYS_close, udp->fd);
    udp->fd = -1;
}

int udp_socket_datagram_limit(const struct udp_socket *udp, const struct carrier_path *path)
{
    bool v4 = udp_ip_is_v4(path->remote_ip);
    sa_family_t family = v4 ? AF_INET : udp->family;
    union udp_address address;
    socklen_t length = udp_address_make(&address, family, path->remote_ip, path->remote_port, path->scope);
    if (!length)
        return -EAFNOSUPPORT;

    /* Only a connected socket has a route to ask about. Connecting sends nothing. */
    int fd = make_socket(family);
    if (fd < 0)
        return -errno;
    int mtu = syscall(SYS_connect, fd, &address, length) ? -errno
              : v4                                       ? get_option(fd, SOL_IP, IP_MTU)
                                                         : get_option(fd, SOL_IPV6, IPV6_MTU);
    syscall(SYS_close, fd);
    return mtu < 0 ? mtu : (int)udp_datagram_bytes(path->remote_ip, (uint32_t)mtu);
}
