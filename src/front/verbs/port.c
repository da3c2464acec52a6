#include "port.h"

#include <stdlib.h>

#include "base/address.h"
#include "base/infiniband.h"
#include "front.h"

enum {
    UNICAST_LIDS = FIRST_GROUP_LID - 1, /* from 1 up */
    MANAGER_LID = 1,                    /* nominal: there is no subnet manager */
    FIRST_OTHER_GID = 4,                /* in the native table */
    /* The InfiniBand specification's codes. The width and the speed are nominal. */
    WIDTH_4X = 2,
    SPEED_25_GBPS = 32,
};

/* ---- GIDs ---- */

struct gid port_gid_at(const struct via_device_info *info, unsigned index)
{
    enum gid_order order = the_card()->gid_order;
    struct gid gid = {.type = IBV_GID_TYPE_ROCE_V2};
    unsigned place = index;

    if (order == GIDS_V1_THEN_V2) {
        place = index / 2 <= VIA_GID_CHOSEN ? index / 2 : index / 2 - VIA_GID_CHOSEN - 1 + FIRST_OTHER_GID;
        gid.type = index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    } else if (order == GIDS_ONE) {
        place = index ? VIA_GIDS : 0;
        gid.type = IBV_GID_TYPE_IB;
    }
    if (place >= VIA_GIDS || !*info->gids[place].interface)
        return gid;
    gid.entry = order == GIDS_ONE ? (struct via_nic_address){.address = info->gids[place].address} : info->gids[place];
    gid.native_index = (uint8_t)place;
    gid.is_used = true;
    return gid;
}

int port_find_gid(const struct via_device_info *info, const void *address, bool is_ip)
{
    for (unsigned i = 0; i < the_card()->gid_table_length; i++) {
        const struct gid gid = port_gid_at(info, i);
        if (gid.is_used && (gid.type == IBV_GID_TYPE_ROCE_V2) == is_ip && address_equals(&gid.entry.address, address))
            return (int)i;
    }
    return -1;
}

union ibv_gid port_gid_of(const struct via_address *address)
{
    bool embeds = the_card()->gid_order == GIDS_ONE && address_is_ipv4(address) && !address_is_multicast(address);
    const struct via_address shown = embeds ? address_embed_ipv4(address) : *address;
    union ibv_gid gid;

    memcpy(&gid, &shown, sizeof gid);
    return gid;
}

/* ---- LIDs ---- */

static uint32_t last_word(const struct via_address *address)
{
    uint32_t word;

    memcpy(&word, address->bytes + IPV4_AT, sizeof word);
    return be32toh(word);
}

uint16_t port_lid_of(uint64_t host_id, const struct via_address *address)
{
    enum lid_kind kind = the_card()->lid;

    return kind == LID_NONE ? 0 : (uint16_t)(1 + (kind == LID_OF_HOST ? host_id : last_word(address)) % UNICAST_LIDS);
}

/* Many addresses have that LID. It is one of our devices', or else the one that lies nearest to this device's. So no
 * host has to be asked. */
static int find_nearest(const struct context *context, uint16_t lid, struct via_address *address)
{
    int error = -ENETUNREACH;

    for (unsigned device = 0; device < devices_list()->count; device++) {
        struct via_device_info info;
        int failure = via_device_query(context->nic->native, device, &info);
        if (failure)
            return failure;

        const struct via_address *own = &info.gids[VIA_GID_CHOSEN].address;
        int offset = (lid - port_lid_of(0, own) + UNICAST_LIDS * 3 / 2) % UNICAST_LIDS - UNICAST_LIDS / 2;
        if (offset && (device != context->device || address_is_loopback(own)))
            continue;
        *address = *own;
        memcpy(address->bytes + IPV4_AT, &(uint32_t){htobe32(last_word(own) + (uint32_t)offset)}, sizeof(uint32_t));
        if (!offset)
            return 0;
        error = 0;
    }
    return error ? via_fail(error, "LID 0x%04x is another host's, and the device is on lo", lid) : 0;
}

int port_find_lid(struct ibv_context *context, uint16_t lid, struct via_address *address)
{
    const struct nic *nic = context_of(context)->nic;
    uint16_t own = port_lid_of(nic->info.host_id, &nic->info.address);

    if (the_card()->lid == LID_OF_ADDRESS)
        return find_nearest(context_of(context), lid, address);
    *address = nic->info.address;
    return lid == own ? 0
                      : via_fail(-ENETUNREACH,
                                 "the path is bad: LID 0x%04x is not this host's (0x%04x), and other hosts need a GID, "
                                 "or --card ib",
                                 lid, own);
}

/* ---- The rest ---- */

static enum ibv_mtu active_mtu(const struct device_description *description)
{
    bool follows_interface = the_card()->mtu_follows_interface || description->has_roce;

    return path_mtu_code(path_mtu_within(follows_interface ? description->info.interface_mtu : 0));
}

void port_describe(const struct device_description *description, struct ibv_port_attr *attr)
{
    const struct via_device_info *info = &description->info;
    const struct card *card = the_card();

    *attr = (struct ibv_port_attr){
        .state = info->is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = active_mtu(description),
        .gid_tbl_len = (int)card->gid_table_length,
        .port_cap_flags = card->link_layer == IBV_LINK_LAYER_ETHERNET ? IBV_PORT_IP_BASED_GIDS : 0,
        .max_msg_sz = is_efa() ? description->limits.datagram_bytes
                               : limit_of(card->limits.message_bytes, description->limits.message_bytes),
        .pkey_tbl_len = 1,
        .lid = port_lid_of(description->host_id, &info->gids[VIA_GID_CHOSEN].address),
        .sm_lid = is_infiniband() ? MANAGER_LID : 0,
        .lmc = is_efa(),
        .max_vl_num = 1,
        .active_width = WIDTH_4X,
        .active_speed = SPEED_25_GBPS,
        .phys_state = info->is_down ? PHYSICAL_POLLING : PHYSICAL_LINK_UP,
        .link_layer = card->link_layer,
    };
}

int port_query(struct ibv_context *context, struct ibv_port_attr *attr)
{
    struct device_description description;
    int result = devices_describe_in(context_of(context)->nic, context_of(context)->device, &description);

    if (!result)
        port_describe(&description, attr);
    return result;
}
