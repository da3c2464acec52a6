/* What the provider offers, and the life of its objects. */
#include "strict.h"

#include <fcntl.h>
#include <poll.h>
#include <rdma/providers/fi_prov.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void complain(const char *condition)
{
    dprintf(STDERR_FILENO, "the strict provider demands: %s\n", condition);
    abort();
}

bool has_mode(const char *mode)
{
    const char *modes = getenv("STRICT_MODES");

    return modes && strstr(modes, mode);
}

size_t prefix_bytes(void)
{
    return has_mode("prefix") ? PREFIX_BYTES : 0;
}

size_t message_max(void)
{
    return has_mode("tiny") ? 512 : has_mode("small") ? 8928 : 150001;
}

static void close_endpoint(struct device *device)
{
    close(device->socket);
    unlink(device->address);
    device->sends.count = device->receives.count = 0;
    /* For the tests to see that FI_MORE is used at all. */
    FILE *mark = device->batched ? fopen("batched", "w") : NULL;
    if (mark)
        fclose(mark);
}

static int close_object(struct fid *fid)
{
    struct device *device = fid->context;

    if (fid->fclass == FI_CLASS_EP)
        close_endpoint(device);
    DEMAND(!device->receives.count);
    device->open_objects--;
    if (fid->fclass == FI_CLASS_FABRIC) {
        DEMAND(!device->open_objects);
        close(device->file);
        free(device);
    }
    return 0;
}

static int bind_object(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct device *device = fid->context;

    (void)flags;
    device->region.bound |= fid->fclass == FI_CLASS_MR && other == &device->ep.fid;
    return 0;
}

static int control(struct fid *fid, int command, void *argument)
{
    struct device *device = fid->context;

    if (command == FI_GETWAIT)
        *(int *)argument = device->socket;
    else if (command == FI_ENABLE && fid->fclass == FI_CLASS_MR)
        device->region.enabled = device->region.bound;
    return command == FI_GETWAIT || command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static void start_object(struct device *device, struct fid *fid, size_t kind)
{
    static struct fi_ops ops = {.size = sizeof ops, .close = close_object, .bind = bind_object, .control = control};

    *fid = (struct fid){.fclass = kind, .context = device, .ops = &ops};
    device->open_objects++;
}

static int insert_address(struct fid_av *av, const void *address, size_t count, fi_addr_t *result, uint64_t flags,
                          void *context)
{
    struct device *device = DEVICE_OF(av, av);

    DEMAND(count == 1 && !flags && !context && device->peer_count < PEERS_MAX);
    memcpy(device->peers[device->peer_count], address, ADDRESS_BYTES);
    *result = device->peer_count++;
    return 1;
}

static int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context)
{
    static struct fi_ops_av ops = {.size = sizeof ops, .insert = insert_address};
    struct device *device = DEVICE_OF(domain, domain);

    DEMAND(attr->type == FI_AV_TABLE && !context);
    start_object(device, &device->av.fid, FI_CLASS_AV);
    device->av.ops = &ops;
    *av = &device->av;
    return 0;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
    struct device *device = DEVICE_OF(domain, domain);

    DEMAND(attr->format == FI_CQ_FORMAT_MSG && !context);
    if (has_mode("blind") && attr->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    start_object(device, &device->cq.fid, FI_CLASS_CQ);
    device->cq.ops = &queue_ops;
    *cq = &device->cq;
    return 0;
}

static int get_name(fid_t fid, void *address, size_t *length)
{
    const struct device *device = fid->context;

    DEMAND(*length >= ADDRESS_BYTES);
    memcpy(address, device->address, *length = ADDRESS_BYTES);
    return 0;
}

static int open_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    static struct fi_ops_cm ops = {.size = sizeof ops, .getname = get_name};
    static unsigned serial;
    struct device *device = DEVICE_OF(domain, domain);
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    DEMAND(info->ep_attr->type == FI_EP_RDM && !context);
    device->is_first = !serial;
    snprintf(device->address, sizeof device->address, "strict-%d-%u", getpid(), serial++);
    memcpy(name.sun_path, device->address, sizeof device->address);
    DEMAND(!bind(device->socket, (struct sockaddr *)&name, sizeof name));
    start_object(device, &device->ep.fid, FI_CLASS_EP);
    device->ep.cm = &ops;
    device->ep.msg = &message_ops;
    *ep = &device->ep;
    return 0;
}

static int register_memory(struct fid *fid, const void *start, size_t length, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    struct device *device = fid->context;
    struct region *region = &device->region;

    DEMAND(access == (FI_SEND | FI_RECV) && !offset && !flags && !context);
    DEMAND(!region->start); /* which also keeps a key of the user's unique */
    *region = (struct region){.start = start, .length = length, .enabled = !has_mode("bound")};
    start_object(device, &region->fid.fid, FI_CLASS_MR);
    region->fid.key = has_mode("provkey") ? ~key : key;
    region->fid.mem_desc = &region->start;
    *mr = &region->fid;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context)
{
    static struct fi_ops_domain ops = {.size = sizeof ops, .av_open = open_av, .cq_open = open_cq, .endpoint = open_ep};
    static struct fi_ops_mr mr_ops = {.size = sizeof mr_ops, .reg = register_memory};
    struct device *device = DEVICE_OF(fabric, fabric);

    DEMAND(info && !context);
    start_object(device, &device->domain.fid, FI_CLASS_DOMAIN);
    device->domain.ops = &ops;
    device->domain.mr = &mr_ops;
    *domain = &device->domain;
    return 0;
}

static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    struct device *device = DEVICE_OF(fabric, fabric);

    DEMAND(count == 1 && fids[0] == &device->cq.fid && !has_mode("blind"));
    return poll(&(struct pollfd){.fd = device->socket, .events = POLLIN}, 1, 0) ? -FI_EAGAIN : 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    static struct fi_ops_fabric ops = {.size = sizeof ops, .domain = open_domain, .trywait = try_wait};
    struct device *device = calloc(1, sizeof *device);

    DEMAND(device && attr && !context);
    device->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    device->file = open("/dev/full", O_RDWR);
    DEMAND(device->socket >= 0 && device->file >= 0);
    start_object(device, &device->fabric.fid, FI_CLASS_FABRIC);
    device->fabric.ops = &ops;
    *fabric = &device->fabric;
    return 0;
}

static void be_rude(void)
{
    DEMAND(fork() < 0);
    signal(SIGTERM, SIG_IGN);
    printf("rude\n");
    fprintf(stderr, "rude\n");
    fflush(NULL);
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **result)
{
    uint64_t mode = (has_mode("context2")  ? FI_CONTEXT2
                     : has_mode("context") ? FI_CONTEXT
                                           : 0) |
                    (has_mode("prefix") ? FI_MSG_PREFIX : 0);
    int mr_mode = (has_mode("local") ? FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR : 0) |
                  (has_mode("provkey") ? FI_MR_PROV_KEY : 0) | (has_mode("bound") ? FI_MR_ENDPOINT : 0);

    (void)version;
    if (has_mode("rude"))
        be_rude();
    /* Like EFA's, our addresses have nothing to do with IP, and we keep no order. */
    if (node || service || flags || !hints || hints->caps != FI_MSG || hints->ep_attr->type != FI_EP_RDM ||
        hints->tx_attr->msg_order || hints->rx_attr->msg_order || mode & ~hints->mode ||
        mr_mode & ~hints->domain_attr->mr_mode)
        return -FI_ENODATA;

    struct fi_info *info = *result = fi_allocinfo();
    DEMAND(info);
    info->caps = FI_MSG;
    info->mode = mode;
    info->addr_format = FI_ADDR_EFA;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = message_max();
    info->ep_attr->msg_prefix_size = prefix_bytes();
    info->tx_attr->iov_limit = PIECES_MAX;
    info->tx_attr->size = SENDS_MAX;
    info->rx_attr->size = RECEIVES_MAX;
    info->domain_attr->mr_mode = mr_mode;
    info->domain_attr->av_type = FI_AV_TABLE;
    info->domain_attr->name = strdup("strict");
    info->fabric_attr->name = strdup("strict");
    return 0;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);
struct fi_provider *fi_prov_ini(void)
{
    static struct fi_provider provider = {.version = FI_VERSION(1, 0),
                                          .fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                                          .name = "strict",
                                          .getinfo = get_info,
                                          .fabric = open_fabric};

    return &provider;
}
