/* A port's GIDs, LID and MTU, as the chosen card shows those of the native device. */
#pragma once

#include "bridge.h"
#include "devices.h"

enum { FIRST_GROUP_LID = 0xc000 };

struct gid {
    struct via_nic_address entry; /* zeroes for an empty place, and with no interface on InfiniBand */
    enum ibv_gid_type type;
    uint8_t native_index;
    bool is_used;
};

struct gid port_gid_at(const struct via_device_info *info, unsigned index);
/* The first place that has these 16 bytes, or -1. `is_ip` picks RoCE v2's places, or else the others. */
int port_find_gid(const struct via_device_info *info, const void *address, bool is_ip);
/* The GID that an IP address goes by. */
union ibv_gid port_gid_of(const struct via_address *address);

/* Of the port that has this address, on a host with that id. */
uint16_t port_lid_of(uint64_t host_id, const struct via_address *address);
/* The reverse. Returns 0, or -ENETUNREACH having said why. */
int port_find_lid(struct ibv_context *context, uint16_t lid, struct via_address *address);

void port_describe(const struct device_description *description, struct ibv_port_attr *attr);
/* The same for a context's, as it is now. Returns 0 or -errno. */
int port_query(struct ibv_context *context, struct ibv_port_attr *attr);
