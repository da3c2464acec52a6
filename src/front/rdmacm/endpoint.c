/* librdmacm's conveniences, which are made of its other calls. */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "cm.h"

/* Each address is an allocation of its own, since programs put theirs in its place. Returns 0 or EAI_MEMORY. */
static int copy_address(struct sockaddr **to, socklen_t *to_length, const struct sockaddr *from, socklen_t length)
{
    if (*to || !from || !length)
        return 0;
    if (!(*to = malloc(length)))
        return EAI_MEMORY;
    memcpy(*to, from, length);
    *to_length = length;
    return 0;
}

/* Returns 0 or one of getaddrinfo()'s codes. */
static int look_up(const char *node, const char *service, struct rdma_addrinfo *info)
{
    bool is_passive = info->ai_flags & RAI_PASSIVE;
    bool is_datagram = info->ai_qp_type ? info->ai_qp_type == IBV_QPT_UD : info->ai_port_space == RDMA_PS_UDP;
    struct addrinfo *found,
        wanted = {.ai_flags = (is_passive ? AI_PASSIVE : 0) | (info->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
                  .ai_family = info->ai_family,
                  .ai_socktype = is_datagram ? SOCK_DGRAM : SOCK_STREAM};
    int error = getaddrinfo(node, service, &wanted, &found);

    if (error)
        return error;
    info->ai_flags &= RAI_PASSIVE;
    info->ai_family = found->ai_family;
    if (!info->ai_qp_type)
        info->ai_qp_type = is_datagram ? IBV_QPT_UD : IBV_QPT_RC;
    if (!info->ai_port_space)
        info->ai_port_space = is_datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
    if (is_passive)
        error = copy_address(&info->ai_src_addr, &info->ai_src_len, found->ai_addr, found->ai_addrlen);
    else
        error = copy_address(&info->ai_dst_addr, &info->ai_dst_len, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return error;
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
                     struct rdma_addrinfo **res)
{
    static const struct rdma_addrinfo no_hints;
    int result = cm_enter(__func__);

    if (!res || (!node && !service && !hints))
        return cm_unlock(via_fail(-EINVAL, "it needs a node, a service or hints"));
    if (cm_unlock(result))
        return -1;
    hints = hints ? hints : &no_hints;

    struct rdma_addrinfo *info = malloc(sizeof *info);
    if (!info)
        return -1;
    *info = (struct rdma_addrinfo){.ai_flags = hints->ai_flags,
                                   .ai_family = hints->ai_family,
                                   .ai_qp_type = hints->ai_qp_type,
                                   .ai_port_space = hints->ai_port_space};
    int error = node || service
                    ? look_up(node, service, info)
                    : copy_address(&info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr, hints->ai_dst_len);
    if (!error)
        error = copy_address(&info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr, hints->ai_src_len);
    if (error)
        rdma_freeaddrinfo(info);
    else
        *res = info;
    return error;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
    for (struct rdma_addrinfo *next; res; res = next) {
        next = res->ai_next;
        free(res->ai_src_addr);
        free(res->ai_dst_addr);
        free(res);
    }
}

static int open_passive(struct rdma_cm_id *id, const struct rdma_addrinfo *res, struct ibv_pd *pd,
                        const struct ibv_qp_init_attr *attr)
{
    struct id *ours = (struct id *)id;

    id->pd = pd;
    if (attr) {
        ours->request_qp = *attr;
        ours->request_qp.qp_type = id->qp_type;
    }
    return rdma_bind_addr(id, res->ai_src_addr);
}

static int open_active(struct rdma_cm_id *id, const struct rdma_addrinfo *res, struct ibv_pd *pd,
                       struct ibv_qp_init_attr *attr)
{
    if (rdma_resolve_addr(id, res->ai_src_addr, res->ai_dst_addr, 0) || rdma_resolve_route(id, 0))
        return -1;
    if (!attr)
        return 0;
    attr->qp_type = id->qp_type;
    return rdma_create_qp(id, pd, attr);
}

static int abandon(struct rdma_cm_id *id)
{
    int error = errno;

    rdma_destroy_ep(id);
    errno = error;
    return -1;
}

int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
                   struct ibv_qp_init_attr *qp_init_attr)
{
    struct rdma_cm_id *made;

    if (cm_unlock(cm_enter(__func__)) || rdma_create_id(NULL, &made, NULL, (enum rdma_port_space)res->ai_port_space))
        return -1;
    if (res->ai_qp_type && res->ai_qp_type != (int)made->qp_type) {
        errno = EOPNOTSUPP;
        return abandon(made);
    }
    if (res->ai_flags & RAI_PASSIVE ? open_passive(made, res, pd, qp_init_attr)
                                    : open_active(made, res, pd, qp_init_attr))
        return abandon(made);
    *id = made;
    return 0;
}

int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
    struct id *listener;
    int result = id_enter(listen, &listener);

    if (!result && (!listener->is_synchronous || listener->state != ID_LISTENING))
        result = via_fail(-EINVAL, "it needs a listening id that has no event channel");
    if (id_complete(listener, result))
        return -1;

    /* A listener gets no other kind of event. */
    struct rdma_cm_id *request = listen->event->id;
    struct ibv_qp_init_attr attr = listener->request_qp;
    request->event = listen->event;
    listen->event = NULL;
    if (attr.qp_type && rdma_create_qp(request, listen->pd, &attr))
        return abandon(request);
    *id = request;
    return 0;
}
