/* Shared receive queues. */
#include "front.h"

struct srq {
    struct ibv_srq verbs;
    bool is_xrc;
};

bool srq_is_xrc(const struct ibv_srq *srq)
{
    return ((const struct srq *)srq)->is_xrc;
}

struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
    const uint32_t for_xrc = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
    enum ibv_srq_type type = init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? init->srq_type : IBV_SRQT_BASIC;
    bool is_xrc = type == IBV_SRQT_XRC;
    if (efa_lacks("shared receive queue") || init->comp_mask >= IBV_SRQ_INIT_ATTR_TM ||
        (type != IBV_SRQT_BASIC && !is_xrc))
        return verbs_null(-EOPNOTSUPP);
    bool has_xrc_parts = (init->comp_mask & for_xrc) == for_xrc;
    if (!object_is(init->comp_mask & IBV_SRQ_INIT_ATTR_PD ? init->pd : NULL, OBJECT_PD, context) ||
        (is_xrc && !(object_is(has_xrc_parts ? init->xrcd : NULL, OBJECT_XRCD, context) &&
                     object_is(init->cq, OBJECT_CQ, context))))
        return verbs_null_in("ibv_create_srq", -EINVAL);
    if (!init->attr.max_wr)
        return verbs_null_in("ibv_create_srq", via_fail(-EINVAL, "max_wr must not be 0"));
    if (limit_check("max_wr", init->attr.max_wr, the_card()->limits.srq_depth) ||
        limit_check("max_sge", init->attr.max_sge, the_card()->limits.srq_pieces))
        return verbs_null_in("ibv_create_srq", -EINVAL);
    struct srq *srq = object_new(context, OBJECT_SRQ, sizeof *srq);
    if (!srq)
        return NULL;
    *srq = (struct srq){{.context = context, .srq_context = init->srq_context, .pd = init->pd}, is_xrc};
    object_use(srq, init->pd);
    object_use(srq, is_xrc ? init->xrcd : NULL);
    object_use(srq, is_xrc ? init->cq : NULL);
    init->attr.max_sge = at_least_one(init->attr.max_sge);
    const struct via_srq_options options = {
        .depth = init->attr.max_wr,
        .pieces = init->attr.max_sge,
        .extended_domain = is_xrc ? object_of(init->xrcd)->native.domain : NULL,
        .cq = is_xrc ? object_of(init->cq)->native.cq : NULL,
        .context = srq,
    };
    return object_finish(srq,
                         via_srq_create(object_of(init->pd)->native.domain, &options, &object_of(srq)->native.srq));
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    if (!object_is(pd, OBJECT_PD, NULL))
        return verbs_null(-EINVAL);
    struct ibv_srq_init_attr_ex init = {
        .srq_context = srq_init_attr->srq_context,
        .attr = srq_init_attr->attr,
        .comp_mask = IBV_SRQ_INIT_ATTR_PD,
        .pd = pd,
    };
    struct ibv_srq *srq = create_srq_ex(pd->context, &init);
    srq_init_attr->attr = init.attr;
    return srq;
}

static int query(struct ibv_srq *srq, struct via_srq_info *info)
{
    return object_is(srq, OBJECT_SRQ, NULL) ? via_srq_query(object_of(srq)->native.srq, info) : -EINVAL;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
    struct via_srq_info info;
    int result = query(srq, &info);
    if (!result)
        *srq_attr = (struct ibv_srq_attr){info.options.depth, info.options.pieces, info.limit};
    return verbs_error(result);
}

int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
    struct via_srq_info info;
    int result = srq_is_xrc(srq) ? query(srq, &info) : -EOPNOTSUPP;
    if (!result)
        *number = info.number;
    return verbs_error(result);
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
    struct via_srq_info before;
    int result = query(srq, &before);
    if (!result)
        result = fault_check_device(srq->context, "ibv_modify_srq");
    if (result)
        return verbs_error(result);
    bool resizes = srq_attr_mask & IBV_SRQ_MAX_WR, arms = srq_attr_mask & IBV_SRQ_LIMIT;
    uint32_t depth = resizes ? srq_attr->max_wr : before.options.depth;
    if (srq_attr_mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) || !depth || (arms && srq_attr->srq_limit > depth))
        return verbs_error(via_fail(-EINVAL, "it takes a max_wr above 0, and a srq_limit of at most that (%u)", depth));
    if (limit_check("max_wr", depth, the_card()->limits.srq_depth))
        return verbs_error(-EINVAL);
    struct via_srq *native = object_of(srq)->native.srq;
    if (resizes && arms) /* the old limit need not fit the new depth */
        via_srq_arm(native, 0);
    if (resizes)
        result = via_srq_resize(native, depth);
    if (arms)
        via_srq_arm(native, result ? before.limit : srq_attr->srq_limit);
    return verbs_error(result);
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    return object_destroy(srq, OBJECT_SRQ);
}
