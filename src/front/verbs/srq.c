/* Shared receive queues. */
#include "front.h"

struct srq {
    struct ibv_srq verbs;
    struct ibv_srq_attr attr;
};

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    struct ibv_srq_attr *asked = &srq_init_attr->attr;
    if (!asked->max_wr)
        return verbs_null(-EINVAL);
    struct srq *srq = object_new(pd->context, OBJECT_SRQ, sizeof *srq);
    if (!srq)
        return NULL;
    const struct via_srq_options options = {.depth = asked->max_wr, .pieces = at_least_one(asked->max_sge)};
    asked->max_sge = options.pieces;
    srq->verbs = (struct ibv_srq){.context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd};
    srq->attr = (struct ibv_srq_attr){.max_wr = options.depth, .max_sge = options.pieces};
    return object_finish(srq, via_srq_create(object_of(pd)->native.domain, &options, &object_of(srq)->native.srq));
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
    *srq_attr = ((struct srq *)srq)->attr;
    return 0;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    return object_destroy(srq);
}
