/* Memory windows. Those of type 2 are bound by posting a request. */
#include <assert.h>

#include "front.h"

static_assert((int)IBV_MW_TYPE_1 == VIA_WINDOW_DOMAIN && (int)IBV_MW_TYPE_2 == VIA_WINDOW_QP,
              "types pass through unconverted");

enum { TAG_MASK = 0xff }; /* the part of a window's key that each bind chooses */

struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    if (!object_is(pd, OBJECT_PD, NULL))
        return verbs_null(-EINVAL);
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
        return verbs_null(via_fail(-EINVAL, "%d is no type of window", type));
    struct ibv_mw *mw = object_new(pd->context, OBJECT_MW, sizeof *mw);
    if (!mw)
        return NULL;
    *mw = (struct ibv_mw){.context = pd->context, .pd = pd, .type = type};
    object_use(mw, pd);
    struct via_window **window = &object_of(mw)->native.window;
    int result = via_window_create(object_of(pd)->native.domain, (enum via_window_type)type, window);
    if (!result)
        mw->rkey = via_window_key(*window);
    return object_finish(mw, result);
}

int dealloc_mw(struct ibv_mw *mw)
{
    return object_destroy(mw, OBJECT_MW);
}

bool window_binding(const struct ibv_mw *mw, enum ibv_mw_type type, uint32_t key, const struct ibv_mw_bind_info *info,
                    struct via_binding *binding)
{
    bool zero_based = info->mw_access_flags & IBV_ACCESS_ZERO_BASED;
    if (!mw || mw->type != type || (zero_based && type == IBV_MW_TYPE_1) || (!info->mr && info->length))
        return refused_by(via_fail(-EINVAL, "this bind needs a window of type %d%s, and a region", type,
                                   type == IBV_MW_TYPE_1 ? " that is not zero-based" : ""));
    *binding = (struct via_binding){
        .key = (mw->rkey & ~(uint32_t)TAG_MASK) | (key & TAG_MASK),
        .region_key = info->mr ? info->mr->lkey : 0,
        .address = info->addr,
        .length = info->length,
        .base = zero_based ? 0 : info->addr,
        .access = info->mw_access_flags & REMOTE_RIGHTS,
        .type = (enum via_window_type)type,
    };
    return true;
}

int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
    const struct qp *ours = (struct qp *)qp;
    struct via_binding binding;
    if (!(ours->opcodes & 1 << IBV_WR_BIND_MW))
        return verbs_error(post_refuse_opcode(ours, IBV_WR_BIND_MW));
    if (!window_binding(mw, IBV_MW_TYPE_1, ibv_inc_rkey(mw->rkey), &bind->bind_info, &binding))
        return verbs_error(-EINVAL);
    const struct via_request request = {
        .id = bind->wr_id,
        .op = VIA_OP_BIND,
        .flags = ours->flags[bind->send_flags & (IBV_SEND_SIGNALED | IBV_SEND_FENCE)],
        .binding = &binding,
    };
    int error = verbs_error(via_qp_post(object_of(qp)->native.qp, &request, 1));
    if (!error)
        mw->rkey = binding.key;
    return error;
}
