/* Steps that make, change and destroy verbs objects. */
#include <fcntl.h>

#include "walk.h"

enum {
    RIGHTS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    REGION_RIGHTS = RIGHTS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
    GROUPS = 2,
};

static union ibv_gid group_gid(unsigned group)
{
    return (union ibv_gid){.raw = {[10] = 0xff, 0xff, 239, 77, 0, (uint8_t)(1 + group)}};
}

int destroy_verbs_object(enum kind kind, void *object)
{
    for (unsigned group = 0; kind == QP && group < GROUPS; group++) {
        union ibv_gid gid = group_gid(group);
        ibv_detach_mcast(object, &gid, 0);
    }
    switch (kind) {
    case MW:
        return ibv_dealloc_mw(object);
    case QP:
        return ibv_destroy_qp(object);
    case AH:
        return ibv_destroy_ah(object);
    case SRQ:
        return ibv_destroy_srq(object);
    case MR:
        return ibv_dereg_mr(object);
    case CQ:
        return ibv_destroy_cq(object);
    case COMP_CHANNEL:
        return ibv_destroy_comp_channel(object);
    case PD:
        return ibv_dealloc_pd(object);
    default:
        return ibv_close_xrcd(object);
    }
}

static bool make_domain(void)
{
    struct ibv_xrcd_init_attr attr = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};

    return draw(2) ? keep(PD, ibv_alloc_pd(context)) : keep(XRCD, ibv_open_xrcd(context, &attr));
}

static bool make_channel(void)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(context);

    assert_ok(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
    return keep(COMP_CHANNEL, channel);
}

static bool make_cq(void)
{
    return keep(CQ, ibv_create_cq(context, (int)mostly(1024, draw(8)), NULL, borrow(COMP_CHANNEL), 0));
}

static bool resize_cq(void)
{
    struct ibv_cq *cq = borrow(CQ);

    return cq && passes(ibv_resize_cq(cq, (int)(512 + draw(1024))));
}

static bool make_region(void)
{
    struct ibv_pd *pd = borrow(PD);
    unsigned rights = mostly(REGION_RIGHTS, draw(256));

    return pd &&
           keep(MR, ibv_reg_mr_iova2(pd, arena(), mostly(ARENA_BYTES, draw(ARENA_BYTES)), (uintptr_t)arena(), rights));
}

static bool change_region(void)
{
    struct ibv_mr *mr = borrow_alone(MR);

    return mr && !ibv_rereg_mr(mr, (int)draw(8), borrow(PD), arena(), ARENA_BYTES, REGION_RIGHTS);
}

static bool make_window(void)
{
    struct ibv_pd *pd = borrow(PD);

    return pd && keep(MW, ibv_alloc_mw(pd, 1 + draw(2)));
}

static struct ibv_ah_attr path_to(union ibv_gid gid)
{
    return (struct ibv_ah_attr){.grh.dgid = gid, .is_global = 1, .port_num = (uint8_t)mostly(1, draw(3))};
}

static union ibv_gid own_gid(void)
{
    union ibv_gid gid;

    assert_ok(ibv_query_gid(context, 1, 1, &gid));
    return gid;
}

static bool make_address(void)
{
    struct ibv_pd *pd = borrow(PD);
    struct ibv_ah_attr path = path_to(draw(4) ? own_gid() : group_gid(draw(GROUPS)));

    return pd && keep(AH, ibv_create_ah(pd, &path));
}

static bool make_srq(void)
{
    struct ibv_srq_init_attr_ex attr = {.attr = {1 + draw(32), 2, 0},
                                        .comp_mask = IBV_SRQ_INIT_ATTR_RESERVED - 1 - IBV_SRQ_INIT_ATTR_TM,
                                        .srq_type = draw(2) ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
                                        .pd = borrow(PD),
                                        .xrcd = borrow(XRCD),
                                        .cq = borrow(CQ)};

    return keep(SRQ, ibv_create_srq_ex(context, &attr));
}

static bool change_srq(void)
{
    struct ibv_srq *srq = borrow(SRQ);
    struct ibv_srq_attr attr = {draw(64), 0, draw(8)};

    return srq && passes(ibv_modify_srq(srq, &attr, (int)draw(4))) && passes(ibv_query_srq(srq, &attr));
}

struct ibv_qp_init_attr draw_qp_shape(enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr){.send_cq = borrow(CQ),
                                     .recv_cq = borrow(CQ),
                                     .srq = draw(4) ? NULL : borrow(SRQ),
                                     .cap = {draw(32), draw(32), mostly(2, draw(40)), 2, mostly(64, draw(2000))},
                                     .qp_type = type,
                                     .sq_sig_all = (int)draw(2)};
}

static bool make_qp(void)
{
    static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_RC,       IBV_QPT_UC,
                                             IBV_QPT_UD, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV};
    struct ibv_qp_init_attr shape = draw_qp_shape(types[draw(COUNT(types))]);
    struct ibv_qp_init_attr_ex attr = {
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD, .pd = borrow(PD), .xrcd = borrow(XRCD)};

    memcpy(&attr, &shape, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    return keep(QP, ibv_create_qp_ex(context, &attr));
}

static struct ibv_qp_attr draw_attributes(enum ibv_qp_state state, uint32_t remote_number)
{
    return (struct ibv_qp_attr){.qp_state = state,
                                .path_mtu = IBV_MTU_1024,
                                .qkey = QKEY,
                                .dest_qp_num = remote_number,
                                .qp_access_flags = mostly(RIGHTS, draw(16)),
                                .ah_attr = path_to(own_gid()),
                                .en_sqd_async_notify = 1,
                                .max_rd_atomic = 4,
                                .max_dest_rd_atomic = 4,
                                .min_rnr_timer = 1,
                                .port_num = 1,
                                .timeout = (uint8_t)draw(10),
                                .retry_cnt = (uint8_t)draw(8),
                                .rnr_retry = (uint8_t)mostly(7, draw(8))};
}

static int mask_for(enum ibv_qp_type type, enum ibv_qp_state state)
{
    bool serves = type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV, asks = type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;

    if (state == IBV_QPS_INIT)
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    if (state == IBV_QPS_RTR && type != IBV_QPT_UD)
        return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               (serves ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    if (state == IBV_QPS_RTS)
        return IBV_QP_SQ_PSN | (asks || serves ? IBV_QP_TIMEOUT : 0) |
               (asks ? IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0);
    return 0;
}

static bool bring_up(struct ibv_qp *qp, const struct ibv_qp *other)
{
    bool is_well = true;

    for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTS && is_well; state++) {
        struct ibv_qp_attr attr = draw_attributes(state, other->qp_num);
        is_well = passes(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask_for(qp->qp_type, state)));
    }
    return is_well;
}

static bool connect_qps(void)
{
    struct ibv_qp *qp = borrow(QP), *other = draw(2) ? qp : borrow(QP);

    return qp && other && bring_up(qp, other) && (qp == other || bring_up(other, qp));
}

static bool change_qp(void)
{
    struct ibv_qp *qp = borrow(QP);

    if (!qp)
        return false;

    struct ibv_qp_attr attr = draw_attributes(draw(IBV_QPS_UNKNOWN + 1), qp->qp_num);
    int mask = IBV_QP_STATE | (draw(2) ? mask_for(qp->qp_type, attr.qp_state) : 0);
    return passes(ibv_modify_qp(qp, &attr, mask ^ (int)mostly(0, 1U << draw(21))));
}

static bool query_qp(void)
{
    struct ibv_qp *qp = borrow(QP);

    return qp && passes(ibv_query_qp(qp, &(struct ibv_qp_attr){0}, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}));
}

static bool change_group(void)
{
    struct ibv_qp *qp = borrow(QP);
    union ibv_gid gid = group_gid(draw(GROUPS));

    return qp && passes((draw(4) ? ibv_detach_mcast : ibv_attach_mcast)(qp, &gid, 0));
}

static bool take_async_event(void)
{
    struct ibv_async_event event;

    if (ibv_get_async_event(context, &event)) {
        assert_int_equal(errno, EAGAIN);
        return false;
    }
    /* Until it is acknowledged, the object must be there. All kinds start with their context. */
    assert_ptr_equal(event.element.cq->context, context);
    ibv_ack_async_event(&event);
    return true;
}

const struct step verbs_steps[] = {
    STEP(make_domain, 1),
    STEP(make_channel, 1),
    STEP(make_cq, 1),
    STEP(resize_cq, 1),
    STEP(make_region, 1),
    STEP(change_region, 1),
    STEP(make_window, 1),
    STEP(make_address, 1),
    STEP(make_srq, 1),
    STEP(change_srq, 1),
    STEP(make_qp, 2),
    STEP(connect_qps, 5),
    STEP(change_qp, 2),
    STEP(query_qp, 1),
    STEP(change_group, 1),
    STEP(take_async_event, 2),
    {0},
};
