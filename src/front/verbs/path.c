/* Paths and address handles. */
#include <netinet/ip.h>

#include "base/address.h"
#include "front.h"
#include "port.h"

enum { FLOW_LABEL_MASK = (1 << VIA_FLOW_LABEL_BITS) - 1 };

/* The GID of InfiniBand or EFA is no IP address, and loopback addresses are in no table. */
static bool can_route(const struct via_address *source, const struct via_address *destination)
{
    return address_is_ipv4(source) == address_is_ipv4(destination) || the_card()->gid_order == GIDS_ONE ||
           address_is_multicast(destination) || address_is_loopback(destination);
}

static int refuse_families(unsigned index, const struct via_address *source, const struct via_address *destination)
{
    char from[VIA_ADDRESS_TEXT_MAX], to[VIA_ADDRESS_TEXT_MAX];
    return via_fail(
        -EINVAL, "the path is bad: GID %u (%s) is of IPv%d, and the peer's (%s) is not; choose another sgid_index",
        index, via_address_format(source, from), address_is_ipv4(source) ? 4 : 6, via_address_format(destination, to));
}

static int resolve_gids(const struct via_device_info *info, const struct ibv_global_route *route, struct via_path *path)
{
    const struct gid source = port_gid_at(info, route->sgid_index);
    if (!source.is_used)
        return via_fail(-EINVAL, "the path is bad: the port has no GID at index %u", route->sgid_index);
    memcpy(&path->destination, &route->dgid, sizeof path->destination);
    if (!can_route(&source.entry.address, &path->destination))
        return refuse_families(route->sgid_index, &source.entry.address, &path->destination);
    path->gid_index = source.native_index;
    path->header_kind = is_efa() ? VIA_KIND_NUMBERED : source.type == IBV_GID_TYPE_ROCE_V2 ? VIA_KIND_IP : VIA_KIND_GRH;
    path->flow_label = route->flow_label;
    path->traffic_class = route->traffic_class;
    path->hop_limit = route->hop_limit;
    return 0;
}

/* The default card still shows a header, for programs that take its Ethernet port at its word. */
static int resolve_lid(struct ibv_context *context, uint16_t lid, struct via_path *path)
{
    if (the_card()->lid == LID_NONE)
        return via_fail(-EINVAL, "the path is bad: %s has no LIDs, so it needs is_global and the peer's GID",
                        is_efa() ? "EFA" : "RoCE");
    if (!lid || (lid >= FIRST_GROUP_LID && is_infiniband()))
        return via_fail(-EINVAL, "the path is bad: LID 0x%04x is no port's, and it has no GID either", lid);
    if (!is_infiniband() && via_check_is_on())
        via_check_report(VIA_CHECK_WARNING, "lid-only",
                         "a path names its peer by LID alone, which no RoCE port accepts: set is_global, and give the "
                         "peer's GID; or, if the program is for InfiniBand, use --card ib");
    path->gid_index = VIA_GID_CHOSEN;
    path->header_kind = is_infiniband() ? VIA_KIND_NONE : VIA_KIND_IP;
    path->hop_limit = VIA_DEFAULT_HOP_LIMIT;
    return port_find_lid(context, lid, &path->destination);
}

int path_resolve(struct ibv_context *context, const struct ibv_ah_attr *attr, struct via_path *path)
{
    struct via_device_info info;
    int result = attr->port_num == PORT_NUMBER
                     ? bridge_describe(context, &info)
                     : via_fail(-EINVAL, "the path is bad: the device has no port %u", attr->port_num);
    if (result)
        return result;
    *path = (struct via_path){.service_level = is_infiniband() ? attr->sl : 0};
    if (is_infiniband() || !attr->is_global)
        path->source_lid = port_lid_of(context_of(context)->nic->info.host_id, &info.gids[VIA_GID_CHOSEN].address);
    return attr->is_global ? resolve_gids(&info, &attr->grh, path) : resolve_lid(context, attr->dlid, path);
}

/* Answers to a group's datagram, and paths from an address that the table lacks, start at the chosen address; or, if
 * that is of another family, at the last that is not, since the first is link-local. */
static uint8_t source_index(const struct via_device_info *info, const struct via_address *source,
                            const struct via_address *destination, bool is_ip)
{
    int index = can_route(source, destination) ? port_find_gid(info, source, is_ip) : -1;
    if (index < 0 && can_route(&info->gids[VIA_GID_CHOSEN].address, destination))
        index = port_find_gid(info, &info->gids[VIA_GID_CHOSEN].address, is_ip);
    for (int place = VIA_GIDS - 1; index < 0 && place >= 0; place--)
        if (can_route(&info->gids[place].address, destination))
            index = port_find_gid(info, &info->gids[place].address, is_ip);
    return index < 0 ? 0 : (uint8_t)index;
}

struct ibv_ah_attr bridge_path(struct ibv_context *context, const struct via_address *source,
                               const struct via_address *destination)
{
    struct via_device_info info = {0};
    struct ibv_ah_attr attr = {.grh = {.dgid = port_gid_of(destination), .hop_limit = VIA_DEFAULT_HOP_LIMIT},
                               .is_global = 1,
                               .port_num = PORT_NUMBER};
    bridge_describe(context, &info); /* without it, the path is refused where it is used */
    attr.grh.sgid_index = source_index(&info, source, destination, !is_infiniband());
    if (is_infiniband())
        attr.dlid =
            address_is_multicast(destination)
                ? FIRST_GROUP_LID
                : port_lid_of(0, address_is_loopback(destination) ? &info.gids[VIA_GID_CHOSEN].address : destination);
    return attr;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    if (!object_is(pd, OBJECT_PD, NULL))
        return verbs_null(-EINVAL);
    struct ah *ah = object_new(pd->context, OBJECT_AH, sizeof *ah);
    if (!ah)
        return NULL;
    ah->verbs = (struct ibv_ah){.context = pd->context, .pd = pd};
    object_use(ah, pd);
    int result = path_resolve(pd->context, attr, &ah->path);
    if (!result)
        result = via_nic_reaches(bridge_nic(pd->context), &ah->path.destination);
    if (!result && is_efa())
        result = ah->number = via_domain_add_address(object_of(pd)->native.domain, &ah->path.destination);
    return object_finish(ah, result < 0 ? result : 0);
}

int ah_release(struct ah *ah)
{
    return is_efa() ? via_domain_remove_address(object_of(ah->verbs.pd)->native.domain, (uint32_t)ah->number) : 0;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    if (via_check_is_on() && object_is(ah, OBJECT_AH, NULL))
        checked_destroy_ah((struct ah *)ah);
    return object_destroy(ah, OBJECT_AH);
}

static int reverse_route(struct ibv_context *context, const struct ibv_grh *grh, struct ibv_global_route *route)
{
    struct via_address source, destination;
    struct via_device_info info;
    struct iphdr ipv4;
    if (!grh)
        return via_fail(-EINVAL, "the GRH is NULL");
    int result = via_datagram_addresses(grh, &source, &destination);
    if (result || (result = bridge_describe(context, &info)))
        return result;

    uint32_t flow = be32toh(grh->version_tclass_flow);
    memcpy(&ipv4, (const char *)(grh + 1) - sizeof ipv4, sizeof ipv4);
    if (flow >> 28 == 6)
        *route = (struct ibv_global_route){.flow_label = flow & FLOW_LABEL_MASK,
                                           .sgid_index =
                                               source_index(&info, &destination, &source, grh->next_hdr == IPPROTO_UDP),
                                           .hop_limit = grh->hop_limit,
                                           .traffic_class = (uint8_t)(flow >> VIA_FLOW_LABEL_BITS)};
    else
        *route = (struct ibv_global_route){.sgid_index = source_index(&info, &destination, &source, true),
                                           .hop_limit = ipv4.ttl,
                                           .traffic_class = ipv4.tos};
    memcpy(&route->dgid, &source, sizeof route->dgid);
    return 0;
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc, struct ibv_grh *grh,
                        struct ibv_ah_attr *ah_attr)
{
    if (port_num != PORT_NUMBER || !(wc->wc_flags & IBV_WC_GRH || wc->slid))
        return verbs_minus_one(via_fail(-EINVAL, "it needs port 1, and the completion of a datagram's receive"));
    *ah_attr = (struct ibv_ah_attr){
        .dlid = wc->slid, .sl = wc->sl, .is_global = !!(wc->wc_flags & IBV_WC_GRH), .port_num = port_num};
    return verbs_minus_one(ah_attr->is_global ? reverse_route(context, grh, &ah_attr->grh) : 0);
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port_num)
{
    struct ibv_ah_attr attr = {0};
    return ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) ? NULL : ibv_create_ah(pd, &attr);
}
