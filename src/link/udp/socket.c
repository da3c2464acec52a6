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

#include "base/address.h"

/* Asked for; the kernel grants twice as much, or twice net.core.rmem_max and wmem_max if they are lower. */
enum { BUFFER_BYTES = 8 << 20 };

void udp_ip_from_v4(uint8_t ip[16], const struct in_addr *v4)
{
    memcpy(ip, (const uint8_t[IPV4_AT]){IPV4_ANY}, IPV4_AT);
    memcpy(ip + IPV4_AT, v4, sizeof *v4);
}

static bool is_v4(const uint8_t ip[16])
{
    return address_is_ipv4((const struct via_address *)ip);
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
    memcpy(&address->v4.sin_addr, ip + IPV4_AT, sizeof address->v4.sin_addr);
    return is_v4(ip) || udp_ip_is_any(ip) ? sizeof address->v4 : 0;
}

uint32_t udp_datagram_bytes(const uint8_t ip[16], uint32_t mtu)
{
    uint32_t headers = (is_v4(ip) ? sizeof(struct ip) : sizeof(struct ip6_hdr)) + sizeof(struct udphdr);
    return (uint32_t)least(excess(mtu, headers), CARRIER_GSO_BYTES);
}

uint16_t udp_address_read(const union udp_address *address, uint8_t ip[16])
{
    if (address->any.sa_family == AF_INET) {
        udp_ip_from_v4(ip, &address->v4.sin_addr);
        return ntohs(address->v4.sin_port);
    }
    memcpy(ip, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    return ntohs(address->v6.sin6_port);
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
     * path's MTU to the link, so that a forged ICMP message cannot stop our datagrams. */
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
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        if (options[i].level == SOL_IPV6 && udp->family != AF_INET6)
            continue;
        if (!set_option(udp->fd, options[i].level, options[i].name, options[i].value))
            return -errno;
    }

    set_option(udp->fd, SOL_UDP, UDP_GRO, 1); /* without it, datagrams simply come one by one */
    udp->segments = set_option(udp->fd, SOL_UDP, UDP_SEGMENT, 0);
    int granted = get_option(udp->fd, SOL_SOCKET, SO_RCVBUF);
    udp->buffer_bytes = (uint32_t)granted;
    return granted < 0 ? granted : 0;
}

static int make_socket(sa_family_t family)
{
    return fd_keep(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static sa_family_t family_of(const struct carrier_path *path)
{
    return is_v4(path->remote_ip) ? AF_INET : AF_INET6;
}

/* Closes it on failure. */
static int bind_to(struct udp_socket *udp, const uint8_t ip[16], uint16_t port, uint32_t scope)
{
    union udp_address address;
    socklen_t length = udp_address_make(&address, udp->family, ip, port, scope);
    int error = length ? configure(udp) : -EAFNOSUPPORT;
    bool v4 = udp->family == AF_INET;
    if (!error && (!set_option(udp->fd, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_PKTINFO : IPV6_RECVPKTINFO, 1) ||
                   bind(udp->fd, &address.any, length)))
        error = -errno;
    if (error)
        udp_socket_close(udp);
    return error;
}

int udp_socket_open(struct udp_socket *udp, const uint8_t ip[16], uint16_t port)
{
    *udp = (struct udp_socket){.fd = make_socket(AF_INET6), .family = AF_INET6};
    if (udp->fd < 0 && errno == EAFNOSUPPORT)
        *udp = (struct udp_socket){.fd = make_socket(AF_INET), .family = AF_INET};
    return udp->fd < 0 ? -errno : bind_to(udp, ip, port, 0);
}

static bool join_v4(int fd, const union udp_address *group, uint32_t interface)
{
    const struct ip_mreqn request = {group->v4.sin_addr, .imr_ifindex = (int)interface};
    return !setsockopt(fd, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof request) &&
           !setsockopt(fd, SOL_IP, IP_MULTICAST_IF, &request, sizeof request) &&
           set_option(fd, SOL_IP, IP_MULTICAST_LOOP, 0) && set_option(fd, SOL_IP, IP_MULTICAST_ALL, 0);
}

/* Binding to a link-local group ties the socket to its interface. */
static bool join_v6(int fd, const union udp_address *group, uint32_t interface)
{
    const struct ipv6_mreq request = {group->v6.sin6_addr, interface};
    return !setsockopt(fd, SOL_IPV6, IPV6_ADD_MEMBERSHIP, &request, sizeof request) &&
           set_option(fd, SOL_IPV6, IPV6_MULTICAST_LOOP, 0);
}

int udp_socket_join(struct udp_socket *udp, const struct carrier_path *path)
{
    union udp_address group;
    *udp = (struct udp_socket){.fd = make_socket(family_of(path)), .family = family_of(path), .is_of_group = true};
    udp_address_make(&group, udp->family, path->remote_ip, path->remote_port, path->scope);
    if (udp->fd >= 0 && set_option(udp->fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
        (udp->family == AF_INET ? join_v4 : join_v6)(udp->fd, &group, path->scope))
        return bind_to(udp, path->remote_ip, path->remote_port, path->scope);
    int error = -errno;
    udp_socket_close(udp);
    return error;
}

static int connect_to(int fd, sa_family_t family, const struct carrier_path *path)
{
    union udp_address address;
    socklen_t length = udp_address_make(&address, family, path->remote_ip, path->remote_port, path->scope);
    return syscall(SYS_connect, fd, &address, length) ? -errno : 0;
}

/* Returns the port. */
static uint16_t read_own_address(int fd, uint8_t ip[16])
{
    union udp_address address = {0};
    getsockname(fd, &address.any, &(socklen_t){sizeof address});
    return udp_address_read(&address, ip);
}

/* The port is open to sharing only for this moment, and only with our own user. */
static int bind_beside(const struct udp_socket *udp, const struct udp_socket *bound, const struct carrier_path *path)
{
    uint8_t bound_ip[16];
    uint16_t port = read_own_address(bound->fd, bound_ip);
    union udp_address address;
    socklen_t length = udp_address_make(&address, udp->family,
                                        udp_ip_is_any(path->local_ip) ? bound_ip : path->local_ip, port, path->scope);

    set_option(bound->fd, SOL_SOCKET, SO_REUSEPORT, 1);
    set_option(udp->fd, SOL_SOCKET, SO_REUSEPORT, 1);
    int error = bind(udp->fd, &address.any, length) ? -errno : 0;
    set_option(udp->fd, SOL_SOCKET, SO_REUSEPORT, 0);
    set_option(bound->fd, SOL_SOCKET, SO_REUSEPORT, 0);
    return error;
}

int udp_socket_connect(struct udp_socket *udp, const struct udp_socket *bound, const struct carrier_path *path)
{
    *udp = (struct udp_socket){.fd = make_socket(family_of(path)), .family = family_of(path), .connected = true};
    if (udp->fd < 0)
        return -errno;
    int error = configure(udp);
    if (!error)
        error = bind_beside(udp, bound, path);
    if (!error)
        error = connect_to(udp->fd, udp->family, path);
    if (error) {
        udp_socket_close(udp);
        return error;
    }
    udp->path = *path;
    read_own_address(udp->fd, udp->path.local_ip);
    return 0;
}

void udp_socket_close(struct udp_socket *udp)
{
    fd_close(udp->fd);
    udp->fd = -1;
}

int udp_datagram_limit(const struct carrier_path *path)
{
    /* Only a connected socket has a route to ask about. Connecting sends nothing. */
    sa_family_t family = family_of(path);
    int fd = make_socket(family);
    if (fd < 0)
        return -errno;
    int result = connect_to(fd, family, path);
    if (!result)
        result = family == AF_INET ? get_option(fd, SOL_IP, IP_MTU) : get_option(fd, SOL_IPV6, IPV6_MTU);
    fd_close(fd);
    return result < 0 ? result : (int)udp_datagram_bytes(path->remote_ip, (uint32_t)result);
}
