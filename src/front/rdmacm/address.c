/* Addresses: binding, listening and resolving. Nothing is asked of the network before rdma_connect(). */
#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "cm.h"

enum { CALLS_MAX = 65536, EXACTLY = 2 };

static bool is_known_as_ours(const struct via_address *address)
{
    struct via_nic_info info;
    struct via_device_info device;

    if (address_is_loopback(address))
        return true;
    for (uint32_t i = cm_device_for(address, &device) < 0 ? 0 : VIA_GIDS; i--;)
        if (*device.gids[i].interface && address_equals(&device.gids[i].address, address))
            return true;
    for (uint32_t i = via_nic_query(cm_devices()->nic, &info) ? 0 : info.address_count; i--;)
        if (address_equals(&info.addresses[i].address, address))
            return true;
    return false;
}

/* Of the device that serves `address`. Zeroes if the NIC refuses to say. */
static struct via_nic_address gid_at(const struct via_address *address, int index)
{
    struct via_device_info info;

    return cm_device_for(address, &info) < 0 ? (struct via_nic_address){0} : info.gids[index];
}

bool endpoint_from_socket(const struct sockaddr *address, struct via_endpoint *endpoint)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;

    if (address && address->sa_family == AF_INET) {
        *endpoint = (struct via_endpoint){{{[10] = 0xff, 0xff}}, ntohs(v4->sin_port)};
        memcpy(endpoint->address.bytes + IPV4_AT, &v4->sin_addr, sizeof v4->sin_addr);
        return true;
    }
    if (!address || address->sa_family != AF_INET6)
        return false;
    memcpy(&endpoint->address, &v6->sin6_addr, sizeof endpoint->address);
    endpoint->port = ntohs(v6->sin6_port);
    return true;
}

static void endpoint_to_socket(const struct via_endpoint *endpoint, const struct via_address *source,
                               struct sockaddr_storage *address)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(endpoint->port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = v4.sin_port};

    memcpy(&v6.sin6_addr, endpoint->address.bytes, sizeof v6.sin6_addr);
    memcpy(&v4.sin_addr, endpoint->address.bytes + IPV4_AT, sizeof v4.sin_addr);
    if (IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr))
        v6.sin6_scope_id = gid_at(source, 0).interface_index;
    *address = (struct sockaddr_storage){0};
    if (address_is_ipv4(&endpoint->address))
        memcpy(address, &v4, sizeof v4);
    else
        memcpy(address, &v6, sizeof v6);
}

/* `destination` may be NULL. As in Linux, binding to a wildcard or to loopback gives no device, which is how libfabric
 * learns not to tell its peers that address. A host with nothing but loopback is an exception. */
int id_set_addresses(struct id *id, const struct via_endpoint *source, const struct via_endpoint *destination)
{
    struct rdma_addr *addresses = &id->cm.route.addr;
    const struct via_address *own = &source->address;
    bool has_device =
        !address_is_wildcard(own) && (destination || !address_is_loopback(own) ||
                                      address_is_loopback((struct via_address[]){gid_at(own, 1).address}));
    int error = has_device ? id_take_device(id, own) : 0;

    if (error)
        return error;
    endpoint_to_socket(source, own, &addresses->src_storage);
    if (destination) {
        endpoint_to_socket(destination, own, &addresses->dst_storage);
        addresses->addr.ibaddr.dgid = port_gid_of(&destination->address);
    }
    if (has_device) {
        addresses->addr.ibaddr.sgid = port_gid_of(own);
        addresses->addr.ibaddr.pkey = DEFAULT_PKEY;
    }
    return 0;
}

void id_set_route(struct id *id)
{
    const struct ibv_ah_attr path = id_path_to(id, NULL);
    struct ibv_port_attr port = {.active_mtu = IBV_MTU_4096};

    port_query(id->context, &port);
    id->path = (struct ibv_sa_path_rec){.dgid = id->cm.route.addr.addr.ibaddr.dgid,
                                        .sgid = id->cm.route.addr.addr.ibaddr.sgid,
                                        .dlid = htobe16(path.dlid),
                                        .slid = path.dlid ? htobe16(port.lid) : 0,
                                        .hop_limit = path.grh.hop_limit,
                                        .traffic_class = id->tos,
                                        .reversible = 1,
                                        .numb_path = 1,
                                        .pkey = DEFAULT_PKEY,
                                        .mtu_selector = EXACTLY,
                                        .mtu = (uint8_t)port.active_mtu,
                                        .packet_life_time_selector = EXACTLY,
                                        .packet_life_time = (uint8_t)(id->ack_timeout - !!id->ack_timeout)};
    id->cm.route.path_rec = &id->path;
    id->cm.route.num_paths = 1;
}

struct ibv_ah_attr id_path_to(const struct id *id, const struct via_address *group)
{
    struct via_endpoint source = {0}, destination = {0};

    endpoint_from_socket(&id->cm.route.addr.src_addr, &source);
    endpoint_from_socket(&id->cm.route.addr.dst_addr, &destination);

    struct ibv_ah_attr path = bridge_path(id->context, &source.address, group ? group : &destination.address);
    path.grh.traffic_class = id->tos;
    return path;
}

/* Whether the port is held by one of our ids that reuses its address too, and does not listen. */
static bool may_share(const struct id *id, uint16_t port)
{
    for (struct handle *handle = NULL; id->reuses_address && (handle = handle_next(handle));) {
        const struct id *other = handle->kind == HANDLE_ID ? CONTAINER_OF(handle, struct id, handle) : NULL;

        if (other && other->listener && via_listener_port(other->listener) == port && other->cm.ps == id->cm.ps &&
            other->reuses_address && other->state != ID_LISTENING)
            return true;
    }
    return false;
}

static int claim(struct id *id, struct via_endpoint source, bool listening)
{
    bool family_only = id->family_only < 0 ? address_is_ipv4(&source.address) : id->family_only;
    char text[VIA_ADDRESS_TEXT_MAX];
    struct via_listener_options options = {
        .host = address_is_wildcard(&source.address) && !family_only ? NULL : via_address_format(&source.address, text),
        .port = source.port,
        .max_connections = CALLS_MAX,
        .space = id_space(id),
        .paused = !listening,
        .inbox = id->channel->inbox,
        .context = id};

    if (id->listener)
        via_listener_destroy(id->listener);
    id->listener = NULL;

    int error = via_listener_create(cm_devices()->nic, &options, &id->listener);
    if (!error)
        source.port = via_listener_port(id->listener);
    else if (error != -EADDRINUSE || listening || !may_share(id, source.port))
        return error;
    error = id_set_addresses(id, &source, NULL);
    if (error && id->listener) {
        via_listener_destroy(id->listener);
        id->listener = NULL;
    }
    return error;
}

int id_claim(struct id *id, bool listening)
{
    struct via_endpoint source = {{{[10] = 0xff, 0xff}}, 0};

    endpoint_from_socket(&id->cm.route.addr.src_addr, &source);
    return claim(id, source, listening);
}

static int bind_to(struct id *id, const struct sockaddr *address)
{
    struct via_endpoint source;

    if (id->state != ID_IDLE)
        return id_refuse_state(id);
    if (!address || !endpoint_from_socket(address, &source))
        return via_fail(address && address->sa_family == AF_IB ? -EAFNOSUPPORT : -EINVAL,
                        "the address must be IPv4 or IPv6");

    int error = claim(id, source, false);
    if (!error)
        id->state = ID_BOUND;
    if (!error && !id->cm.verbs && address_is_loopback(&source.address))
        via_check_clue("loopback", "an id that is bound to a loopback address has no device, so its `verbs` is NULL");
    return error;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    return cm_unlock(result ? result : bind_to(ours, addr));
}

/* The kernel drops requests beyond the backlog, and their callers try again. Ours just wait. */
int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    (void)backlog;
    if (!result && ours->state > ID_LISTENING)
        result = id_refuse_state(ours);
    if (!result)
        result = ours->listener ? via_listener_start(ours->listener) : id_claim(ours, true);
    if (!result) {
        ours->state = ID_LISTENING;
        via_check_clue("loopback", NULL);
    }
    return cm_unlock(result);
}

/* Asks the kernel which address it would send from. No packet goes out. */
static int ask_kernel_route(const struct via_endpoint *destination, struct via_address *source)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    struct via_endpoint found;

    endpoint_to_socket(destination, source, &address);

    int fd = socket(address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;

    struct sockaddr *any = (struct sockaddr *)&address;
    int error = connect(fd, any, length) || getsockname(fd, any, &length) ? -errno : 0;
    close(fd);
    if (!error && address_is_wildcard(source) && endpoint_from_socket(any, &found))
        *source = found.address;
    return error;
}

/* Replaces either address if it is a wildcard. */
static int find_route(struct via_address *source, struct via_endpoint *destination)
{
    static const struct via_address loopbacks[] = {{{[15] = 1}}, {{[10] = 0xff, 0xff, 127, 0, 0, 1}}};
    const struct via_address *far = &destination->address;

    if (address_is_wildcard(far))
        destination->address = address_is_wildcard(source) ? loopbacks[address_is_ipv4(far)] : *source;
    if (is_known_as_ours(far) || address_is_multicast(far)) {
        if (address_is_wildcard(source))
            *source = address_is_multicast(far) ? gid_at(source, address_is_ipv4(far)).address : *far;
        return 0;
    }

    int error = via_nic_reaches(cm_devices()->nic, far);
    if (error)
        via_explain("cannot resolve an address: %s", via_last_error());
    return error ? error : ask_kernel_route(destination, source);
}

/* Nobody can call such a port, so it is only a label, and costs no system call. */
static uint16_t next_free_port(void)
{
    enum { FIRST_DYNAMIC_PORT = 49152, DYNAMIC_PORTS = 16384 };
    static unsigned last;

    last = last ? last + 1 : (unsigned)getpid() * 997;
    return (uint16_t)(FIRST_DYNAMIC_PORT + last % DYNAMIC_PORTS);
}

static int resolve(struct id *id, const struct sockaddr *from, const struct sockaddr *to)
{
    struct via_endpoint source = {0}, destination;
    bool has_source = from && from->sa_family != AF_UNSPEC;

    if (id->state > ID_BOUND)
        return id_refuse_state(id);
    if (!endpoint_from_socket(to, &destination))
        return via_fail(-EINVAL, "the destination must be IPv4 or IPv6");
    if (id->state == ID_IDLE && has_source) {
        bool is_label = endpoint_from_socket(from, &source) && !source.port &&
                        (address_is_wildcard(&source.address) || is_known_as_ours(&source.address));
        int error = is_label ? 0 : bind_to(id, from);
        if (error)
            return error;
    }
    if (id->state == ID_BOUND)
        endpoint_from_socket(&id->cm.route.addr.src_addr, &source);
    if (!address_is_wildcard(&source.address) &&
        address_is_ipv4(&source.address) != address_is_ipv4(&destination.address))
        return via_fail(-EINVAL, "of the source and the destination, one is IPv4 and the other IPv6");

    int status = event_injected(RDMA_CM_EVENT_ADDR_ERROR);
    if (!status)
        status = find_route(&source.address, &destination);
    source.port = source.port ? source.port : next_free_port();
    if (!status && (status = id_set_addresses(id, &source, &destination)))
        via_explain("cannot resolve an address: %s", via_last_error());

    int error = event_post(id, status ? RDMA_CM_EVENT_ADDR_ERROR : RDMA_CM_EVENT_ADDR_RESOLVED, status);
    if (!error && !status)
        id->state = ID_ADDRESSED;
    return error;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr, int timeout_ms)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    (void)timeout_ms;
    return id_complete(ours, result ? result : resolve(ours, src_addr, dst_addr));
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    (void)timeout_ms;
    if (!result && ours->state != ID_ADDRESSED)
        result = id_refuse_state(ours);

    int status = result ? 0 : event_injected(RDMA_CM_EVENT_ROUTE_ERROR);
    if (!result)
        result = event_post(ours, status ? RDMA_CM_EVENT_ROUTE_ERROR : RDMA_CM_EVENT_ROUTE_RESOLVED, status);
    if (!result && !status) {
        id_set_route(ours);
        ours->state = ID_ROUTED;
    }
    return id_complete(ours, result);
}

static __be16 port_of(const struct sockaddr *address)
{
    struct via_endpoint endpoint;

    return endpoint_from_socket(address, &endpoint) ? htons(endpoint.port) : 0;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
    return port_of(&id->route.addr.src_addr);
}

__be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
    return port_of(&id->route.addr.dst_addr);
}
