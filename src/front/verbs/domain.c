/* Protection, parent and thread domains. */
#include <stdlib.h>

#include "front.h"

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct pd *pd = object_new(context, OBJECT_PD, sizeof *pd);
    if (!pd)
        return NULL;
    pd->verbs.context = context;
    return object_finish(pd, via_domain_create(context_of(context)->nic->native, &object_of(pd)->native.domain));
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return object_destroy(pd, OBJECT_PD);
}

/* It promises that one thread at a time uses a queue. Our locks already cost nothing then. */
struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
    if (attr->comp_mask)
        return verbs_null(-EOPNOTSUPP);
    struct ibv_td *td = object_new(context, OBJECT_TD, sizeof *td);
    if (!td)
        return NULL;
    td->context = context;
    return object_finish(td, 0);
}

int dealloc_td(struct ibv_td *td)
{
    return object_destroy(td, OBJECT_TD);
}

struct ibv_pd *alloc_parent_domain(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr)
{
    /* The last only permits what a card in a confidential guest needs, and we can reach any memory. */
    const uint32_t known = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT |
                           PARENT_DOMAIN_ALLOW_CC_UNPROTECTED_ALLOC;
    bool allocates = attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
    if (attr->comp_mask & ~known)
        return verbs_null(-EOPNOTSUPP);
    if (!object_is(attr->pd, OBJECT_PD, context) || object_of(attr->pd)->kind == OBJECT_PARENT ||
        (attr->td && !object_is(attr->td, OBJECT_TD, context)) || (allocates && (!attr->alloc || !attr->free)))
        return verbs_null(
            via_fail(-EINVAL, "it needs a protection domain of this context, and both allocators or none"));
    struct pd *pd = object_new(context, OBJECT_PARENT, sizeof *pd);
    if (!pd)
        return NULL;
    pd->verbs.context = context;
    if (allocates) {
        pd->allocate = attr->alloc;
        pd->free = attr->free;
    }
    if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
        pd->allocator_context = attr->pd_context;
    object_of(pd)->native.domain = object_of(attr->pd)->native.domain;
    object_use(pd, attr->pd);
    object_use(pd, attr->td);
    return object_finish(pd, 0);
}

enum { BUFFER_ALIGNMENT = 64, RESOURCE_TYPE = 0 /* of no known driver */ };

int buffer_allocate(struct ibv_pd *pd, size_t size, struct buffer *buffer)
{
    struct pd *ours = (struct pd *)pd;
    void *custom = ours->allocate ? ours->allocate(pd, ours->allocator_context, size, BUFFER_ALIGNMENT, RESOURCE_TYPE)
                                  : IBV_ALLOCATOR_USE_DEFAULT;
    *buffer = custom == IBV_ALLOCATOR_USE_DEFAULT ? (struct buffer){malloc(size), NULL} : (struct buffer){custom, ours};
    return buffer->bytes ? 0 : refuse_memory();
}

void buffer_free(struct buffer buffer)
{
    if (buffer.owner)
        buffer.owner->free(&buffer.owner->verbs, buffer.owner->allocator_context, buffer.bytes, RESOURCE_TYPE);
    else
        free(buffer.bytes);
}
