/* The fabric carrier as a whole: opening, reopening and closing it, and sleeping on it. */
#include <endian.h>
#include <errno.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "port.h"

enum {
    /* A provider that makes a system call for each message needs large ones. Others pin every buffer. */
    MESSAGE_DATAGRAMS = 5,
    PINNED_MESSAGE_DATAGRAMS = 1,
    /* Receives are filled in turn, so more of them would only leave the cache. */
    RECEIVE_BYTES = 2 << 20,
    RECEIVES_MIN = 8,
    SEND_BYTES = 8 << 20,
    SENDS_MIN = 128,
    BUFFERS_MAX = 1024, /* of each kind */
    CACHE_LINE = 64,
    NAP_MIN_NS = 50000,
    NO_FD_NAP_MAX_NS = 1000000, /* with no descriptor, arrivals wait this long */
    NAP_MAX_NS = 16000000,
};

_Static_assert(sizeof(struct endpoint_address) == sizeof(struct fabric_address), "an address has no padding");

/* The wait descriptor is the provider's, and closing it may not take it out of our set. */
static void stop_waiting(struct fabric_port *port)
{
    if (port->endpoint.can_wait)
        epoll_ctl(port->base.fd, EPOLL_CTL_DEL, port->endpoint.wait_fd, NULL);
    port->endpoint.can_wait = false;
}

static bool watch(const struct fabric_port *port, int fd)
{
    return !epoll_ctl(port->base.fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

static void stop(struct fabric_port *port)
{
    bool was_open = port->endpoint.ep;

    stop_waiting(port);
    endpoint_close(&port->endpoint);
    if (was_open)
        libfabric->close_accepted(port->address.name, le32toh(port->address.name_bytes));
    routes_reset(port);
    messages_reset(port);
}

static int read_own_address(struct fabric_port *port)
{
    struct endpoint_address *address = &port->address;
    size_t length = sizeof address->name - 1;

    memset(address->name, 0, sizeof address->name);
    int error = fi_getname(&port->endpoint.ep->fid, address->name, &length);
    if (!error && syscall(SYS_getrandom, &address->token, sizeof address->token, 0) < 0)
        error = -errno;
    address->name_bytes = htole32((uint32_t)length);
    if (!error)
        memcpy(&port->base.address, address, sizeof *address);
    return error;
}

static int start(struct fabric_port *port, const char **step)
{
    struct endpoint *endpoint = &port->endpoint;
    int error = endpoint_open(endpoint, port->info, port->memory, port->memory_bytes,
                              port->receive_count + port->send_count, step);

    if (error)
        return error;
    *step = "give its address";
    error = read_own_address(port);
    if (error) {
        endpoint_close(endpoint);
        return error;
    }
    endpoint->can_wait = endpoint->can_wait && watch(port, endpoint->wait_fd);
    port->base.needs_reopen = false;
    routes_insert_all(port);
    messages_post_receives(port);
    return 0;
}

static void reopen(struct fabric *fabric)
{
    const char *step;
    int cancel_state;

    if (!libfabric_enter(&cancel_state))
        return;
    stop(port_of(fabric));
    fabric->needs_reopen = true;
    start(port_of(fabric), &step);
    libfabric_leave(cancel_state);
}

/* Returns whether it is safe to sleep. */
static bool arm(struct fabric_port *port)
{
    struct endpoint *endpoint = &port->endpoint;
    int cancel_state;

    if (port->armed || !endpoint->can_wait)
        return true;

    int error = -FI_EOPBADSTATE;
    if (libfabric_enter(&cancel_state)) {
        error = fi_trywait(endpoint->fabric, &(struct fid *){&endpoint->queue->fid}, 1);
        libfabric_leave(cancel_state);
    }
    if (error && error != -FI_EAGAIN)
        stop_waiting(port);
    port->armed = !error;
    return error != -FI_EAGAIN;
}

/* A provider resends and connects only when it is called, and no descriptor says when that is due. So we nap while it
 * has work of ours, for longer the longer nothing happens. */
static uint64_t prepare_wait(struct fabric *fabric, uint64_t now_ns)
{
    struct fabric_port *port = port_of(fabric);

    if (port->was_active)
        port->active_ns = now_ns;
    port->was_active = false;
    if (!arm(port))
        return now_ns;

    bool has_no_fd = !port->endpoint.can_wait;
    bool working = port->free_count + port->orphans < port->send_count;
    if (!port->used_routes || !(has_no_fd || working || !STAILQ_EMPTY(&port->unposted)))
        return UINT64_MAX;
    return now_ns + clamp((now_ns - port->active_ns) / 4, NAP_MIN_NS, has_no_fd ? NO_FD_NAP_MAX_NS : NAP_MAX_NS);
}

static void abandon(struct fabric *fabric)
{
    fd_close(fabric->fd);
}

static void destroy(struct fabric_port *port)
{
    stop(port);
    abandon(&port->base);
    libfabric->freeinfo(port->list);
    if (port->memory)
        munmap(port->memory, port->memory_bytes);
    free(port->buffers);
    free(port);
}

/* If the process is ending, the provider may still write to the buffers, and so they stay. */
static void close_fabric(struct fabric *fabric)
{
    int cancel_state;

    if (!libfabric_enter(&cancel_state))
        return;
    destroy(port_of(fabric));
    libfabric_leave(cancel_state);
}

static int make_buffers(struct fabric_port *port)
{
    const struct fi_info *info = port->info;
    size_t prefix = port->prefix_bytes = info->mode & FI_MSG_PREFIX ? info->ep_attr->msg_prefix_size : 0;
    size_t overhead = prefix + sizeof(struct message_header);
    bool pinned = info->domain_attr->mr_mode & FI_MR_LOCAL;
    size_t datagrams = pinned ? PINNED_MESSAGE_DATAGRAMS : MESSAGE_DATAGRAMS;
    size_t length = least(info->ep_attr->max_msg_size, overhead + datagrams * CARRIER_GSO_BYTES);
    size_t stride = (length + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;

    if (length < overhead + FABRIC_DATAGRAM_MIN)
        return -FI_EMSGSIZE;
    size_t receives = clamp(clamp(RECEIVE_BYTES / stride, RECEIVES_MIN, BUFFERS_MAX), 1, info->rx_attr->size);
    size_t count = receives + clamp(SEND_BYTES / stride, SENDS_MIN, BUFFERS_MAX);
    void *memory = mmap(NULL, count * stride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return -FI_ENOMEM;
    port->memory = memory;
    port->memory_bytes = count * stride;
    /* On older kernels, a fork would leave a device writing to the child's pages. */
    madvise(memory, port->memory_bytes, MADV_DONTFORK);
    port->buffers = calloc(count, sizeof *port->buffers);
    if (!port->buffers)
        return -FI_ENOMEM;
    for (size_t i = 0; i < count; i++)
        port->buffers[i] = (struct message_buffer){.iov = {{port->memory + i * stride, length}}, .iov_count = 1};
    port->iov_limit = pinned ? 1 : clamp(info->tx_attr->iov_limit, 1, FABRIC_IOV_MAX);
    port->receive_count = (uint32_t)receives;
    port->send_count = (uint32_t)(count - receives);
    port->base.buffer_bytes = (uint32_t)(receives * stride);
    port->address.message_bytes = htole32((uint32_t)(length - prefix));
    messages_reset(port);
    return 0;
}

/* Over IP, a fabric's name is only its subnet. Elsewhere it may name a protocol, as efa and efa-direct do. */
static void describe(struct fabric_port *port)
{
    const struct fi_info *info = port->info;
    struct provider_id *provider_id = &port->address.provider_id;

    port->base.provider = info->fabric_attr->prov_name;
    snprintf(provider_id->provider, sizeof provider_id->provider, "%s/%s", info->fabric_attr->prov_name,
             endpoint_has_ip(info) ? "" : info->fabric_attr->name);
    provider_id->protocol = htole32(info->ep_attr->protocol);
    provider_id->protocol_version = htole32(info->ep_attr->protocol_version);
}

static int set_up(struct fabric_port *port, const char *provider, const uint8_t ip[16], int control_fd,
                  struct fabric_reason *reason)
{
    port->base.fd = fd_keep(epoll_create1(EPOLL_CLOEXEC));
    if (port->base.fd < 0 || !watch(port, control_fd))
        return libfabric_fail(reason, provider, "be waited for", -errno);

    int error = libfabric_find(provider, &port->list, reason);
    if (error)
        return error;
    port->info = endpoint_choose(port->list, ip);
    describe(port);

    const char *step = "hold our messages";
    error = make_buffers(port);
    if (!error)
        error = start(port, &step);
    return error ? libfabric_fail(reason, provider, step, error) : 0;
}

int fabric_open(const char *provider, const uint8_t ip[16], int control_fd, struct fabric **result,
                struct fabric_reason *reason)
{
    static const struct fabric_ops ops = {
        .close = close_fabric,
        .abandon = abandon,
        .reopen = reopen,
        .open_route = routes_open,
        .close_route = routes_close,
        .reserve = messages_reserve,
        .queue = messages_queue,
        .flush = messages_flush,
        .receive = messages_receive,
        .prepare_wait = prepare_wait,
    };
    int cancel_state;

    if (!libfabric_enter(&cancel_state)) {
        snprintf(reason->text, sizeof reason->text, "libfabric has shut down, as the process is ending");
        return -ESHUTDOWN;
    }
    struct fabric_port *port = calloc(1, sizeof *port);
    int error = port ? set_up(port, provider, ip, control_fd, reason)
                     : libfabric_fail(reason, provider, "be opened", -FI_ENOMEM);
    if (port && error) {
        destroy(port);
    } else if (port) {
        port->base.ops = &ops;
        *result = &port->base;
    }
    libfabric_leave(cancel_state);
    return error;
}
