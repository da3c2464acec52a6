/* Protection tags, which are domains; and memory handles, which are regions' keys. */
#include "front.h"

static void destroy_tag(struct nic *nic, struct tag *tag)
{
    tag->handle = NULL;
    if (tag == &nic->first_tag)
        return;
    if (tag->domain)
        via_domain_destroy(tag->domain);
    free(tag);
}

static VIP_RETURN create_tag(struct nic *nic, VIP_PROTECTION_HANDLE *handle)
{
    VIP_RETURN result = handle ? fault_in(current_call) : refuse_null();

    if (result)
        return result;
    if (nic->counts[KIND_TAG] == OBJECTS_MAX)
        return REFUSE(VIP_ERROR_RESOURCE, "the NIC has %d protection tags, its limit", OBJECTS_MAX);

    struct tag *tag = nic->first_tag.handle ? calloc(1, sizeof *tag) : &nic->first_tag;
    if (!tag)
        return refuse_memory();
    if (!tag->domain)
        result = result_of(via_domain_create(nic->native, &tag->domain));
    if (!result && !(tag->handle = handle_add(nic, KIND_TAG, tag)))
        result = refuse_memory();
    if (result)
        destroy_tag(nic, tag);
    else
        *handle = tag->handle;
    return result;
}

VIP_RETURN VipCreatePtag(VIP_NIC_HANDLE nic_handle, VIP_PROTECTION_HANDLE *handle)
{
    struct nic *nic = enter(nic_handle, KIND_NIC, __func__);

    return nic ? leave(nic_handle, create_tag(nic, handle)) : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipDestroyPtag(VIP_NIC_HANDLE nic_handle, VIP_PROTECTION_HANDLE handle)
{
    struct nic *nic = enter(nic_handle, KIND_NIC, __func__);

    if (!nic)
        return VIP_INVALID_PARAMETER;

    struct tag *tag = handle_find(nic, handle, KIND_TAG);
    if (!tag)
        return leave(nic_handle, VIP_INVALID_PARAMETER);
    if (tag->users)
        return leave(nic_handle, REFUSE(VIP_ERROR_RESOURCE, "%u regions and VIs still have the tag", tag->users));
    handle_remove(nic, handle);
    destroy_tag(nic, tag);
    return leave(nic_handle, VIP_SUCCESS);
}

static void insert(struct nic *nic, struct region *region)
{
    struct region **bucket = &nic->buckets[region->key & nic->bucket_mask];

    region->next = *bucket;
    *bucket = region;
}

/* If that fails, look-ups are only slower. */
static void grow_buckets(struct nic *nic)
{
    size_t count = (size_t)nic->bucket_mask + 1;
    struct region **old = nic->buckets, **buckets = calloc(4 * count, sizeof(struct region *));

    if (!buckets)
        return;
    nic->buckets = buckets;
    nic->bucket_mask = (uint32_t)(4 * count - 1);
    for (size_t i = 0; i < count; i++) {
        for (struct region *region = old[i], *next; region; region = next) {
            next = region->next;
            insert(nic, region);
        }
    }
    free(old);
}

void regions_free(struct nic *nic)
{
    for (size_t i = 0; nic->buckets && i <= nic->bucket_mask; i++) {
        for (struct region *region = nic->buckets[i], *next; region; region = next) {
            next = region->next;
            free(region);
        }
    }
    free(nic->buckets);
}

static int register_native(struct region *region, const struct tag *tag, unsigned access)
{
    struct via_region_options options = {.domain = tag->domain,
                                         .address = (void *)region->start,
                                         .length = region->length,
                                         .base = region->start,
                                         .access = access};

    if (!region->native)
        return via_region_create(&options, &region->native);
    options.access |= VIA_ACCESS_SAME_PAGES;
    return via_region_change(region->native, &options);
}

/* VIPL has no right for local writes, so a region gets it unless its memory is read-only. */
static VIP_RETURN set_attributes(struct nic *nic, struct region *region, const VIP_MEM_ATTRIBUTES *attributes)
{
    if (!attributes)
        return refuse_null();

    struct tag *tag = handle_find(nic, attributes->Ptag, KIND_TAG);
    if (!tag)
        return VIP_INVALID_PTAG;

    unsigned access = remote_access(attributes->EnableRdmaWrite, attributes->EnableRdmaRead);
    int error = register_native(region, tag, access | VIA_ACCESS_LOCAL_WRITE);
    bool is_writable = !error;
    if (error == -EFAULT && !attributes->EnableRdmaWrite)
        error = register_native(region, tag, access);
    if (error)
        return result_of(error);
    if (region->tag)
        region->tag->users--;
    tag->users++;
    region->tag = tag;
    region->is_writable = is_writable;
    region->attributes = *attributes;
    return VIP_SUCCESS;
}

static VIP_RETURN add_region(struct nic *nic, struct region wanted, const VIP_MEM_ATTRIBUTES *attributes,
                             VIP_MEM_HANDLE *handle)
{
    VIP_RETURN result = handle ? fault_in(current_call) : refuse_null();

    if (result)
        return result;
    if (!wanted.length)
        return REFUSE(VIP_INVALID_PARAMETER, "the length is 0");

    struct region *region = malloc(sizeof *region);
    if (!region)
        return refuse_memory();
    *region = wanted;
    result = set_attributes(nic, region, attributes);
    if (result) {
        free(region);
        return result;
    }
    *handle = region->key = via_region_key(region->native);
    insert(nic, region);
    if (2 * ++nic->region_count > nic->bucket_mask)
        grow_buckets(nic);
    return VIP_SUCCESS;
}

VIP_RETURN VipRegisterMem(VIP_NIC_HANDLE nic_handle, VIP_PVOID start, VIP_ULONG length, VIP_MEM_ATTRIBUTES *attributes,
                          VIP_MEM_HANDLE *handle)
{
    struct nic *nic = enter(nic_handle, KIND_NIC, __func__);
    struct region wanted = {.start = (uintptr_t)start, .length = length};

    return nic ? leave(nic_handle, add_region(nic, wanted, attributes, handle)) : VIP_INVALID_PARAMETER;
}

/* As enter(). */
static struct region *enter_region(VIP_NIC_HANDLE nic_handle, VIP_PVOID start, VIP_MEM_HANDLE handle, const char *call)
{
    struct nic *nic = enter(nic_handle, KIND_NIC, call);
    struct region *region = nic ? region_find(nic, handle) : NULL;

    if (!nic || (region && region->start == (uintptr_t)start))
        return region;
    if (region)
        via_explain("%s: memory handle 0x%x starts at %p, not at %p", call, handle, (void *)region->start, start);
    else
        via_explain("%s: this NIC has no memory handle 0x%x", call, handle);
    lock_release(&nic->lock);
    return NULL;
}

static VIP_RETURN remove_region(struct nic *nic, struct region *region)
{
    struct region **link = &nic->buckets[region->key & nic->bucket_mask];
    VIP_RETURN result = fault_in(current_call);

    if (!result)
        result = result_of(via_region_deregister(region->native));
    if (result)
        return result;
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    nic->region_count--;
    region->tag->users--;
    free(region);
    return VIP_SUCCESS;
}

VIP_RETURN VipDeregisterMem(VIP_NIC_HANDLE nic, VIP_PVOID start, VIP_MEM_HANDLE handle)
{
    struct region *region = enter_region(nic, start, handle, __func__);

    return region ? leave(nic, remove_region(nic_of(nic), region)) : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipQueryMem(VIP_NIC_HANDLE nic, VIP_PVOID start, VIP_MEM_HANDLE handle, VIP_MEM_ATTRIBUTES *attributes)
{
    const struct region *region = enter_region(nic, start, handle, __func__);

    if (!region)
        return VIP_INVALID_PARAMETER;
    if (attributes)
        *attributes = region->attributes;
    return leave(nic, attributes ? VIP_SUCCESS : refuse_null());
}

VIP_RETURN VipSetMemAttributes(VIP_NIC_HANDLE nic, VIP_PVOID start, VIP_MEM_HANDLE handle,
                               VIP_MEM_ATTRIBUTES *attributes)
{
    struct region *region = enter_region(nic, start, handle, __func__);

    return region ? leave(nic, set_attributes(nic_of(nic), region, attributes)) : VIP_INVALID_PARAMETER;
}
