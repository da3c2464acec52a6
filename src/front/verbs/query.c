/* The queries of the device, its port and its address tables. */
#include <limits.h>
#include <string.h>

#include "front.h"
#include "port.h"

enum {
    NO_VENDOR = 0xffffff,
    CLOCK_KHZ = 1000000, /* timestamps count nanoseconds */
    PLENTY = 1 << 16,    /* of things that only memory limits */
    ON_DEMAND_SENDS = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV,
    ON_DEMAND_ALL = ON_DEMAND_SENDS | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |
                    ODP_SUPPORT_ATOMIC_WRITE,
};

static int as_int(uint64_t limit)
{
    return limit < INT_MAX ? (int)limit : INT_MAX;
}

static void add_what_efa_lacks(struct ibv_device_attr *attr, const struct via_limits *limits)
{
    const struct card_limits *card = &the_card()->limits;
    attr->sys_image_guid = attr->node_guid;
    attr->device_cap_flags = DEVICE_CAPABILITIES;
    attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = as_int(card->read_depth);
    attr->max_res_rd_atom = as_int((uint64_t)card->read_depth * limits->qps);
    attr->atomic_cap = IBV_ATOMIC_HCA;
    attr->max_mw = as_int(limits->windows);
    attr->max_mcast_grp = PLENTY;
    attr->max_mcast_qp_attach = as_int(limits->qps);
    attr->max_total_mcast_qp_attach = as_int((uint64_t)PLENTY * limits->qps);
    attr->max_srq = as_int(limits->srqs);
    attr->max_srq_wr = as_int(limit_of(card->srq_depth, limits->queue_depth));
    attr->max_srq_sge = as_int(limit_of(card->srq_pieces, limits->pieces));
    attr->local_ca_ack_delay = 15;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    int error = verbs_fault("ibv_query_device");
    if (error)
        return error;
    const struct nic *nic = context_of(context)->nic;
    const struct via_limits *limits = &nic->info.limits;
    const struct card_limits *card = &the_card()->limits;
    *attr = (struct ibv_device_attr){
        .fw_ver = VIA_VERSION,
        .node_guid = devices_guid(nic->info.host_id, context_of(context)->device),
        .max_mr_size = card->region_bytes ? card->region_bytes : UINT64_MAX,
        .page_size_cap = ~UINT64_C(0xfff),
        .vendor_id = the_card()->vendor ? the_card()->vendor : NO_VENDOR,
        .vendor_part_id = the_card()->part,
        .hw_ver = the_card()->part,
        .max_qp = as_int(limits->qps),
        .max_qp_wr = as_int(limit_of(card->queue_depth, limits->queue_depth)),
        .max_sge = as_int(limit_of(card->pieces, limits->pieces)),
        .max_sge_rd = as_int(limit_of(card->read_pieces, limit_of(card->pieces, limits->pieces))),
        .max_cq = as_int(limit_of(card->cqs, limits->cqs)),
        .max_cqe = as_int(limit_of(card->cq_depth, limits->cq_depth)),
        .max_mr = as_int(limit_of(card->regions, limits->regions)),
        .max_pd = as_int(limit_of(card->domains, limits->domains)),
        .max_ah = as_int(limit_of(card->address_handles, INT_MAX)),
        .max_pkeys = 1,
        .phys_port_cnt = 1,
    };
    if (!is_efa())
        add_what_efa_lacks(attr, limits);
    return 0;
}

int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                 struct ibv_device_attr_ex *attr, size_t size)
{
    if ((input && input->comp_mask) || size < sizeof attr->orig_attr)
        return verbs_error(via_fail(-EINVAL, "the input's comp_mask is not 0, or the attributes have too little room"));
    struct ibv_device_attr_ex ours = {
        .odp_caps.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
        .odp_caps.per_transport_caps.rc_odp_caps = ON_DEMAND_ALL,
        .odp_caps.per_transport_caps.uc_odp_caps = ON_DEMAND_SENDS | IBV_ODP_SUPPORT_WRITE,
        .odp_caps.per_transport_caps.ud_odp_caps = ON_DEMAND_SENDS,
        .xrc_odp_caps = ON_DEMAND_ALL & ~IBV_ODP_SUPPORT_RECV,
        .completion_timestamp_mask = UINT64_MAX,
        .hca_core_clock = CLOCK_KHZ,
        .max_dm_size = DEVICE_MEMORY_BYTES,
        .phys_port_cnt_ex = 1,
    };
    if (is_efa())
        ours = (struct ibv_device_attr_ex){.phys_port_cnt_ex = 1};
    int error = ibv_query_device(context, &ours.orig_attr);
    if (error)
        return error;
    ours.device_cap_flags_ex = ours.orig_attr.device_cap_flags;
    copy_struct(attr, size, &ours, sizeof ours);
    return 0;
}

static int check_port(uint32_t port)
{
    return port == PORT_NUMBER ? 0 : via_fail(-EINVAL, "the device's only port is 1, not %u", port);
}

int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
    if (check_port(port))
        return verbs_error(-EINVAL);
    struct ibv_port_attr ours;
    int error = verbs_fault("ibv_query_port");
    if (error || (error = verbs_error(port_query(context, &ours))))
        return error;
    copy_struct(attr, size, &ours, sizeof ours);
    return 0;
}

/* Programs that call this by name were built when the struct ended before port_cap_flags2. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
    return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
                      offsetof(struct ibv_port_attr, port_cap_flags2));
}

int query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed)
{
    /* By the bit that is set in the port's code. A lane's speed is in units of 100 Mb/s, as is the result. */
    static const uint8_t lanes[8] = {1, 4, 8, 12, 2};
    static const uint16_t lane_speeds[8] = {25, 50, 100, 100, 140, 250, 500, 1000};
    struct ibv_port_attr attr;
    if (check_port(port))
        return verbs_error(-EINVAL);
    int error = query_port(context, PORT_NUMBER, &attr, sizeof attr);
    if (error)
        return error;
    *speed = attr.state == IBV_PORT_ACTIVE
                 ? (uint64_t)lanes[__builtin_ctz(attr.active_width)] * lane_speeds[__builtin_ctz(attr.active_speed)]
                 : 0;
    return 0;
}

/* -ENODATA, and a zero GID, for an empty place in the table. */
static int read_entry(const struct via_device_info *info, uint32_t index, struct ibv_gid_entry *entry)
{
    const struct gid gid = port_gid_at(info, index);
    *entry = (struct ibv_gid_entry){
        .gid_index = index, .port_num = PORT_NUMBER, .gid_type = gid.type, .ndev_ifindex = gid.entry.interface_index};
    memcpy(entry->gid.raw, gid.entry.address.bytes, sizeof entry->gid.raw);
    return gid.is_used ? 0 : -ENODATA;
}

static int find_gid(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry)
{
    struct via_device_info info;
    *entry = (struct ibv_gid_entry){0};
    int result =
        port != PORT_NUMBER || index >= the_card()->gid_table_length ? -EINVAL : bridge_describe(context, &info);
    return result ? result : read_entry(&info, index, entry);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    if (verbs_fault("ibv_query_gid"))
        return -1;
    struct ibv_gid_entry entry;
    int result = find_gid(context, port_num, (uint32_t)index, &entry);
    *gid = entry.gid;
    return result == -ENODATA ? 0 : verbs_minus_one(result);
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index, struct ibv_gid_entry *entry,
                      uint32_t flags, size_t entry_size)
{
    if (flags || entry_size < sizeof *entry)
        return verbs_error_in("ibv_query_gid_ex", via_fail(-EINVAL, "the flags are not 0, or the entry is too small"));
    struct ibv_gid_entry ours;
    int result = find_gid(context, port_num, gid_index, &ours);
    if (!result)
        copy_struct(entry, entry_size, &ours, sizeof ours);
    return verbs_error(result);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max_entries,
                             uint32_t flags, size_t entry_size)
{
    struct via_device_info info = {0};
    size_t count = 0;
    int result = flags || entry_size < sizeof *entries
                     ? via_fail(-EINVAL, "the flags are not 0, or the entries are too small")
                     : bridge_describe(context, &info);
    for (uint32_t i = 0; i < the_card()->gid_table_length && !result; i++) {
        struct ibv_gid_entry entry;
        if (!read_entry(&info, i, &entry) && count++ < max_entries)
            copy_struct((char *)entries + (count - 1) * entry_size, entry_size, &entry, sizeof entry);
    }
    if (count > max_entries)
        result = via_fail(-EINVAL, "there are %zu GIDs, and room for only %zu", count, max_entries);
    return result ? -verbs_error_in("ibv_query_gid_table", result) : (ssize_t)count;
}

/* Private to rdma-core, but its own tools call it. */
EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, int *type);

int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, int *type)
{
    enum { SYSFS_ROCE_V1, SYSFS_ROCE_V2 };
    struct ibv_gid_entry entry;
    int result = find_gid(context, port, index, &entry);
    *type = !result && entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? SYSFS_ROCE_V2 : SYSFS_ROCE_V1;
    return result == -ENODATA ? 0 : verbs_minus_one(result);
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    (void)context;
    if (port_num != PORT_NUMBER || index)
        return verbs_minus_one(-EINVAL);
    *pkey = htobe16(DEFAULT_PKEY);
    return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    __be16 only = 0;
    if (ibv_query_pkey(context, port_num, 0, &only))
        return -1;
    return pkey == only ? 0 : verbs_minus_one(-ENOENT);
}
