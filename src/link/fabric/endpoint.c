#include "endpoint.h"

#include <netinet/in.h>
#include <pthread.h>
#include <rdma/fi_domain.h>
#include <signal.h>
#include <string.h>

enum { PEERS_EXPECTED = 256 }; /* a hint: the table grows */

bool endpoint_has_ip(const struct fi_info *info)
{
    uint32_t format = info->addr_format;

    return info->src_addr && (format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6);
}

static bool is_at(const struct fi_info *info, const uint8_t ip[16])
{
    const struct sockaddr_in *four = info->src_addr;
    const struct sockaddr_in6 *six = info->src_addr;
    uint8_t mapped[16] = {[10] = 0xff, 0xff};

    if (!endpoint_has_ip(info))
        return false;
    if (four->sin_family == AF_INET6)
        return !memcmp(&six->sin6_addr, ip, sizeof six->sin6_addr);
    memcpy(mapped + 12, &four->sin_addr, sizeof four->sin_addr);
    return !memcmp(mapped, ip, sizeof mapped);
}

struct fi_info *endpoint_choose(struct fi_info *list, const uint8_t ip[16])
{
    for (struct fi_info *info = list; info; info = info->next)
        if (is_at(info, ip))
            return info;
    return list;
}

static int open_queue(struct endpoint *endpoint, size_t completions)
{
    struct fi_cq_attr waitable = {.size = completions, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    struct fi_cq_attr plain = {.size = completions, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE};

    if (!fi_cq_open(endpoint->domain, &waitable, &endpoint->queue, NULL)) {
        endpoint->can_wait = !fi_control(&endpoint->queue->fid, FI_GETWAIT, &endpoint->wait_fd);
        if (endpoint->can_wait)
            return 0;
        fi_close(&endpoint->queue->fid);
    }
    endpoint->queue = NULL;
    return fi_cq_open(endpoint->domain, &plain, &endpoint->queue, NULL);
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

/* It is the domain's only region, so any key of ours is unique; and nobody is given it, so the provider's serves too.
 */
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
    void *const in_order[] = {endpoint->ep,    endpoint->region, endpoint->addresses,
                              endpoint->queue, endpoint->domain, endpoint->fabric};

    for (size_t i = 0; i < sizeof in_order / sizeof *in_order; i++)
        if (in_order[i])
            fi_close(in_order[i]);
    *endpoint = (struct endpoint){0};
}
