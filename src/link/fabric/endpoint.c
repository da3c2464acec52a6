#include "endpoint.h"

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <signal.h>

#include "base/address.h"

enum { PEERS_EXPECTED = 256 }; /* a hint: the table grows */

bool endpoint_has_ip(const struct fi_info *info)
{
    uint32_t format = info->addr_format;

    return info->src_addr && (format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6);
}

static bool is_at(const struct fi_info *info, const uint8_t ip[16])
{
    struct via_address address;

    return endpoint_has_ip(info) && address_from_socket(info->src_addr, &address) &&
           !memcmp(&address, ip, sizeof address);
}

struct fi_info *endpoint_choose(struct fi_info *list, const uint8_t ip[16])
{
    for (struct fi_info *info = list; info; info = info->next)
        if (is_at(info, ip))
            return info;
    return list;
}

static int open_queue_with(struct endpoint *endpoint, size_t completions, enum fi_wait_obj wait)
{
    struct fi_cq_attr attr = {
        .size = completions, .format = FI_CQ_FORMAT_MSG, .wait_obj = wait, .wait_set = endpoint->wait_set};
    int error = fi_cq_open(endpoint->domain, &attr, &endpoint->queue, NULL);

    if (error)
        endpoint->queue = NULL;
    return error;
}

static bool find_wait_fd(struct endpoint *endpoint, struct fid *owner)
{
    return endpoint->can_wait = !fi_control(owner, FI_GETWAIT, &endpoint->wait_fd);
}

/* Not fi_wait_open(), which newer headers deprecate: the providers that need it still have it. */
static bool open_queue_in_set(struct endpoint *endpoint, size_t completions)
{
    struct fid_fabric *fabric = endpoint->fabric;
    struct fid_wait *set;

    if (!fabric->ops->wait_open || fabric->ops->wait_open(fabric, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD}, &set))
        return false;
    endpoint->wait_set = set;
    if (find_wait_fd(endpoint, &set->fid) && !open_queue_with(endpoint, completions, FI_WAIT_SET))
        return true;
    fi_close(&set->fid);
    endpoint->wait_set = NULL;
    return endpoint->can_wait = false;
}

static int open_queue(struct endpoint *endpoint, size_t completions)
{
    if (!open_queue_with(endpoint, completions, FI_WAIT_FD)) {
        if (find_wait_fd(endpoint, &endpoint->queue->fid))
            return 0;
        /* It has a descriptor, but like ofi_rxd it tells only that of a wait set. */
        fi_close(&endpoint->queue->fid);
        if (open_queue_in_set(endpoint, completions))
            return 0;
    }
    return open_queue_with(endpoint, completions, FI_WAIT_NONE);
}

static int open_ep(struct endpoint *endpoint, struct fi_info *info)
{
    struct fi_av_attr table = {.type = info->domain_attr->av_type, .count = PEERS_EXPECTED};
    int error = fi_av_open(endpoint->domain, &table, &endpoint->addresses, NULL);

    if (!error)
        error = fi_endpoint(endpoint->domain, info, &endpoint->ep, NULL);
    if (!error)
        error = fi_ep_bind(endpoint->ep, &endpoint->addresses->fid, 0);
    if (!error)
        error = fi_ep_bind(endpoint->ep, &endpoint->queue->fid, FI_TRANSMIT | FI_RECV);
    return error ? error : fi_enable(endpoint->ep);
}

/* The key does not matter: this is the domain's only region, and no peer is given its key. */
static int register_memory(struct endpoint *endpoint, int mode, void *memory, size_t length)
{
    if (!(mode & FI_MR_LOCAL))
        return 0;

    int error = fi_mr_reg(endpoint->domain, memory, length, FI_SEND | FI_RECV, 0, 1, 0, &endpoint->region, NULL);
    if (!error && mode & FI_MR_ENDPOINT)
        error = fi_mr_bind(endpoint->region, &endpoint->ep->fid, 0);
    if (!error && mode & FI_MR_ENDPOINT)
        error = fi_mr_enable(endpoint->region);
    if (!error)
        endpoint->descriptor = fi_mr_desc(endpoint->region);
    return error;
}

static int open_parts(struct endpoint *endpoint, struct fi_info *info, void *memory, size_t length, size_t completions,
                      const char **step)
{
    *step = "open its device";
    int error = libfabric->fabric(info->fabric_attr, &endpoint->fabric, NULL);
    if (!error)
        error = fi_domain(endpoint->fabric, info, &endpoint->domain, NULL);
    if (error)
        return error;
    *step = "open an endpoint";
    error = open_queue(endpoint, completions);
    if (!error)
        error = open_ep(endpoint, info);
    if (error)
        return error;
    *step = "register memory (is `ulimit -l` at least 16 MiB?)";
    return register_memory(endpoint, info->domain_attr->mr_mode, memory, length);
}

int endpoint_open(struct endpoint *endpoint, struct fi_info *info, void *memory, size_t length, size_t completions,
                  const char **step)
{
    sigset_t all, before;

    /* A provider may start threads, and the program's signals are for its own. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = open_parts(endpoint, info, memory, length, completions, step);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        endpoint_close(endpoint);
    return error;
}

void endpoint_close(struct endpoint *endpoint)
{
    /* Each object starts with its fid. Posted receives use the region until the endpoint is closed. */
    void *const in_order[] = {endpoint->ep,       endpoint->region, endpoint->addresses, endpoint->queue,
                              endpoint->wait_set, endpoint->domain, endpoint->fabric};

    for (size_t i = 0; i < sizeof in_order / sizeof *in_order; i++)
        if (in_order[i])
            fi_close(in_order[i]);
    *endpoint = (struct endpoint){0};
}
