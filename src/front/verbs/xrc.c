/* XRC domains, and their receiving queue pairs, the targets. A host's processes share both, and each holds handles. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "front.h"
#include "xrc_table.h"

/* What we keep in the `note` of a place in the table. */
struct target {
    uint32_t number; /* 0 if the place is free */
    bool was_used;   /* those that were are the first of the table */
    struct ibv_qp_attr attr;
};

_Static_assert(sizeof(struct target) <= sizeof((struct via_shared_qp){0}.note), "a target fits its place");

struct xrcd {
    struct ibv_xrcd verbs;
    struct xrc_table table;
    struct via_cq *unused_cq;         /* a target sends nothing, but a native queue pair needs one */
    int fd;                           /* keeps the inode that names the domain from being reused; or -1 */
    uint32_t handles[VIA_SHARED_QPS]; /* ours, by place; under the table's lock */
};

static struct via_domain *domain_of(const struct xrcd *xrcd)
{
    return object_of(xrcd)->native.domain;
}

static struct target *target_at(const struct xrcd *xrcd, uint32_t place)
{
    return (struct target *)(void *)xrcd->table.places[place].note;
}

/* ---- Domains ---- */

static void close_domain(struct xrcd *xrcd)
{
    if (xrcd->unused_cq)
        via_cq_destroy(xrcd->unused_cq);
    if (domain_of(xrcd))
        via_domain_destroy(domain_of(xrcd));
    xrc_table_close(&xrcd->table);
    fd_close(xrcd->fd);
}

static int share_domain(struct xrcd *xrcd, int fd)
{
    const struct context *context = object_of(xrcd)->context;
    xrcd->fd = fd == -1 ? -1 : fd_keep(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    int result = fd != -1 && xrcd->fd < 0 ? via_fail(-EMFILE, "the process has no descriptor left")
                                          : via_domain_create(context->nic->native, &object_of(xrcd)->native.domain);
    if (!result)
        result = via_cq_create(context->nic->native, &(struct via_cq_options){.depth = 1}, &xrcd->unused_cq);
    if (result)
        return result;
    const struct via_qp_options options = {.type = VIA_QP_EXTENDED,
                                           .send_cq = xrcd->unused_cq,
                                           .send_depth = 1,
                                           .leaves_completions = 1,
                                           .fails_as_card = 1,
                                           .device = context->device};
    return via_domain_share(domain_of(xrcd), xrcd->table.places, &options);
}

struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
    const struct nic *nic = context_of(context)->nic;
    struct stat file;
    if (attr->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS))
        return verbs_null(via_fail(-EINVAL, "comp_mask must name the descriptor and the flags"));
    if (nic->inherited)
        return verbs_null(refuse_inherited());
    if (attr->fd != -1 && fstat(attr->fd, &file))
        return verbs_null(via_fail(-EBADF, "descriptor %d is not open", attr->fd));
    struct xrcd *xrcd = object_new(context, OBJECT_XRCD, sizeof *xrcd);
    if (!xrcd)
        return NULL;
    xrcd->verbs.context = context;
    int result = xrc_table_open(&xrcd->table, nic->info.host_id + context_of(context)->device,
                                attr->fd == -1 ? NULL : &file, attr->oflags);
    if (!result && (result = share_domain(xrcd, attr->fd)))
        close_domain(xrcd);
    return object_finish(xrcd, result);
}

int xrc_release_domain(struct ibv_xrcd *verbs)
{
    struct xrcd *xrcd = (struct xrcd *)verbs;
    int result =
        context_of(verbs->context)->nic->inherited ? refuse_inherited() : via_domain_share(domain_of(xrcd), NULL, NULL);
    if (!result)
        close_domain(xrcd);
    return result;
}

int close_xrcd(struct ibv_xrcd *xrcd)
{
    return object_destroy(xrcd, OBJECT_XRCD);
}

/* ---- Targets. The static functions are under the table's lock. ---- */

static bool is_held(const struct xrcd *xrcd, uint32_t place)
{
    return xrcd->handles[place] || xrc_table_is_held_by_others(&xrcd->table, place);
}

/* One whose holders were all killed is taken only when there is no other, since asking the kernel is slow. */
static int find_free_place(const struct xrcd *xrcd)
{
    for (uint32_t place = 0; place < VIA_SHARED_QPS; place++)
        if (!target_at(xrcd, place)->number)
            return (int)place;
    for (uint32_t place = 0; place < VIA_SHARED_QPS; place++)
        if (!is_held(xrcd, place))
            return (int)place;
    return via_fail(-ENOMEM, "the XRC domain already has %d queue pairs, which is its limit", VIA_SHARED_QPS);
}

static int find_target(const struct xrcd *xrcd, uint32_t number)
{
    for (uint32_t place = 0; number && place < VIA_SHARED_QPS && target_at(xrcd, place)->was_used; place++)
        if (target_at(xrcd, place)->number == number && is_held(xrcd, place))
            return (int)place;
    return via_fail(-EINVAL, "the XRC domain has no queue pair 0x%06x", number);
}

static int attach(struct qp *handle, struct xrcd *xrcd, uint32_t place, bool is_new)
{
    struct nic *nic = object_of(handle)->context->nic;
    struct via_qp_info info;
    int result = xrc_table_hold(&xrcd->table, place);
    if (!result)
        result = via_qp_open_shared(domain_of(xrcd), place, is_new, &object_of(handle)->native.qp);
    if (result || (result = via_qp_query(object_of(handle)->native.qp, &info))) {
        if (!xrcd->handles[place])
            xrc_table_release(&xrcd->table, place);
        return result;
    }
    if (is_new)
        *target_at(xrcd, place) = (struct target){.number = info.number, .was_used = true};
    xrcd->handles[place]++;
    handle->xrcd = xrcd;
    handle->xrc_place = place;
    handle->verbs.qp_num = info.number;
    object_use(handle, xrcd);
    pthread_mutex_lock(&nic->xrc_lock);
    LIST_INSERT_HEAD(&nic->xrc_handles, handle, xrc_entry);
    pthread_mutex_unlock(&nic->xrc_lock);
    return 0;
}

/* Of the target with that number, or with NULL of a new one. */
static struct ibv_qp *make_handle(const char *call, struct ibv_context *context, struct ibv_xrcd *verbs,
                                  void *qp_context, const uint32_t *number)
{
    if (!object_is(verbs, OBJECT_XRCD, context) || !verbs)
        return verbs_null_in(call, -EINVAL);
    if (context_of(context)->nic->inherited)
        return verbs_null_in(call, refuse_inherited());
    struct xrcd *xrcd = (struct xrcd *)verbs;
    struct qp *handle = qp_new(context, &(struct ibv_qp_init_attr_ex){qp_context, .qp_type = IBV_QPT_XRC_RECV});
    if (!handle)
        return NULL;
    int cancel_state = xrc_table_lock(&xrcd->table);
    int place = number ? find_target(xrcd, *number) : find_free_place(xrcd);
    int result = place < 0 ? place : attach(handle, xrcd, (uint32_t)place, !number);
    xrc_table_unlock(&xrcd->table, cancel_state);
    verbs_error_in(call, result);
    return object_finish(handle, result);
}

struct ibv_qp *xrc_create_target(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
    return make_handle("ibv_create_qp", context, init->comp_mask & IBV_QP_INIT_ATTR_XRCD ? init->xrcd : NULL,
                       init->qp_context, NULL);
}

struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
    const uint32_t required = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
    if ((attr->comp_mask & ~(uint32_t)IBV_QP_OPEN_ATTR_CONTEXT) != required || attr->qp_type != IBV_QPT_XRC_RECV)
        return verbs_null(via_fail(-EINVAL, "it needs a number, an XRC domain and the type IBV_QPT_XRC_RECV"));
    return make_handle("ibv_open_qp", context, attr->xrcd,
                       attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ? attr->qp_context : NULL, &attr->qp_num);
}

void xrc_release_handle(struct qp *handle)
{
    struct nic *nic = object_of(handle)->context->nic;
    struct xrcd *xrcd = handle->xrcd;
    uint32_t place = handle->xrc_place;
    pthread_mutex_lock(&nic->xrc_lock);
    LIST_REMOVE(handle, xrc_entry);
    pthread_mutex_unlock(&nic->xrc_lock);

    int cancel_state = xrc_table_lock(&xrcd->table);
    if (!--xrcd->handles[place])
        xrc_table_release(&xrcd->table, place);
    if (!is_held(xrcd, place)) {
        via_qp_end_shared(object_of(handle)->native.qp);
        target_at(xrcd, place)->number = 0;
    }
    xrc_table_unlock(&xrcd->table, cancel_state);
}

int xrc_lock_target(struct qp *handle, int *cancel_state)
{
    struct via_qp *same;
    *cancel_state = xrc_table_lock(&handle->xrcd->table);
    handle->attr = target_at(handle->xrcd, handle->xrc_place)->attr;
    return via_qp_open_shared(domain_of(handle->xrcd), handle->xrc_place, false, &same);
}

void xrc_unlock_target(struct qp *handle, int cancel_state)
{
    target_at(handle->xrcd, handle->xrc_place)->attr = handle->attr;
    xrc_table_unlock(&handle->xrcd->table, cancel_state);
}

void xrc_visit_handles(struct nic *nic, void (*visit)(struct qp *, const struct via_event *),
                       const struct via_event *event)
{
    struct qp *handle;
    pthread_mutex_lock(&nic->xrc_lock);
    LIST_FOREACH(handle, &nic->xrc_handles, xrc_entry)
        if (object_of(handle)->native.qp == event->qp)
            visit(handle, event);
    pthread_mutex_unlock(&nic->xrc_lock);
}
