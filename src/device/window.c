#include "window.h"

#include "domain.h"
#include "nic.h"

enum { REMOTE_RIGHTS = VIA_ACCESS_ALL & ~VIA_ACCESS_LOCAL_WRITE };

struct via_window {
    struct object object;
    struct via_domain *domain;
    enum via_window_type type;
    uint32_t first_key;    /* the table has the current one, in the same place */
    struct object *region; /* NULL unless it is bound */
};

static void unbind(struct via_window *window, struct mkey *mkey)
{
    if (window->region)
        window->region->users--;
    window->region = NULL;
    *mkey = (struct mkey){.key = mkey->key, .domain = mkey->domain, .owner = mkey->owner};
}

/* The window whose key has the same high bits, if it is in that domain. */
static struct via_window *window_of(const struct mkey *mkey, uint32_t key, uint32_t domain)
{
    if (mkey->domain != domain || (mkey->key ^ key) >> KEY_TAG_BITS || mkey->owner->kind != OBJECT_WINDOW)
        return NULL;
    return CONTAINER_OF(mkey->owner, struct via_window, object);
}

static const char *check_region(const struct mkey *region, uint32_t domain, const struct via_binding *binding)
{
    bool writes = binding->access & (VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_ATOMIC);
    unsigned rights = MKEY_REGION | VIA_ACCESS_BIND | (writes ? VIA_ACCESS_LOCAL_WRITE : 0U);

    if (binding->access & ~(unsigned)REMOTE_RIGHTS || binding->base + binding->length < binding->base)
        return "a window takes only remote rights, and addresses that do not wrap";
    switch (mkey_check(region, binding->region_key, domain, rights, binding->address, binding->length)) {
    case VIOLATION_NONE:
        return NULL;
    case VIOLATION_RIGHT:
        return "a window's region lacks the right to bind, or local write";
    case VIOLATION_RANGE:
        return "a window reaches outside its region";
    default:
        return "a window's region is deregistered, or in another domain";
    }
}

const char *window_bind(struct via_nic *nic, struct qp_rights qp, const struct via_binding *binding)
{
    struct mkey *mkey = mkey_find(&nic->mkeys, binding->key);
    const struct mkey *region = mkey_find(&nic->mkeys, binding->region_key);
    struct via_window *window = window_of(mkey, binding->key, qp.domain);

    if (!window || window->type != binding->type)
        return "the key names no window of that type in the queue pair's domain";
    if (window->type == VIA_WINDOW_QP && (window->region || !binding->length))
        return "this type of window is unbound only by invalidation, and must be before it is bound again";

    const char *refusal = binding->length ? check_region(region, qp.domain, binding) : NULL;
    if (refusal)
        return refusal;
    unbind(window, mkey);
    mkey->key = binding->key;
    if (!binding->length)
        return NULL;
    window->region = region->owner;
    window->region->users++;
    mkey->address = binding->base;
    mkey->length = binding->length;
    mkey->shift = region->shift + binding->address - binding->base;
    mkey->access = binding->access | (region->access & MKEY_TAPPED);
    mkey->qp_number = window->type == VIA_WINDOW_QP ? qp.number : 0;
    return NULL;
}

const char *window_invalidate(struct via_nic *nic, struct qp_rights qp, uint32_t key)
{
    struct mkey *mkey = mkey_find(&nic->mkeys, key);
    struct via_window *window = window_of(mkey, key, qp.domain);

    if (!window || window->type != VIA_WINDOW_QP || mkey->key != key)
        return "the key to invalidate names no window of that type in the queue pair's domain";
    if (window->region && qp.number && mkey->qp_number != qp.number)
        return "the window to invalidate was bound by another queue pair";
    unbind(window, mkey);
    return NULL;
}

struct object *window_region(struct object *window)
{
    return CONTAINER_OF(window, struct via_window, object)->region;
}

static void dispose_window(struct object *object)
{
    struct via_window *window = CONTAINER_OF(object, struct via_window, object);

    unbind(window, mkey_find(&object->nic->mkeys, window->first_key));
    mkey_remove(&object->nic->mkeys, window->first_key);
    window->domain->object.users--;
}

static int create(struct via_domain *domain, enum via_window_type type, struct via_window **result)
{
    struct via_nic *nic = domain->object.nic;

    if (type != VIA_WINDOW_DOMAIN && type != VIA_WINDOW_QP)
        return via_fail(-EINVAL, "unknown window type %u", (unsigned)type);
    if (mkey_table_grow(&nic->mkeys))
        return fail_to(-ENOMEM, "create a window");

    struct via_window *window = object_create(nic, OBJECT_WINDOW, sizeof *window, dispose_window);
    if (!window)
        return -ENOMEM;
    nic->ops->merge_engines(nic);
    window->domain = domain;
    window->type = type;
    window->first_key = mkey_draw_key(nic);
    mkey_add(&nic->mkeys, &(struct mkey){.key = window->first_key, .domain = domain->id, .owner = &window->object});
    domain->object.users++;
    *result = window;
    return 0;
}

int via_window_create(struct via_domain *domain, enum via_window_type type, struct via_window **window)
{
    int error = nic_enter(domain->object.nic);

    return OUTERMOST(error ? error : nic_leave(domain->object.nic, create(domain, type, window)));
}

int via_window_destroy(struct via_window *window)
{
    return OUTERMOST(object_destroy(&window->object, NULL));
}

uint32_t via_window_key(const struct via_window *window)
{
    return window->first_key;
}
