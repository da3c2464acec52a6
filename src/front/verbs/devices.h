/* Which devices there are. All of them are the process's one NIC. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "cards.h"
#include "viaduct.h"

enum { DEVICES_MAX = VIA_DEVICES_MAX, DEVICE_NAME_MAX = VIA_DEVICE_NAME_MAX };

enum { DEFAULT_PKEY = 0xffff, RETRY_MAX = 7 /* for rnr_retry, this means "for ever" */ };

struct devices {
    const struct card *card;
    unsigned count; /* 0 if the environment asks for something impossible */
    char names[DEVICES_MAX][DEVICE_NAME_MAX];
    struct via_device_options options[DEVICES_MAX + 1]; /* for the NIC */
};

struct nic;

/* A device as it is now. */
struct device_description {
    uint64_t host_id;
    bool has_roce;
    struct via_limits limits;
    struct via_device_info info;
};

/* Reads VIADUCT_CARD, VIADUCT_DEVICES and VIADUCT_DEVICE_NAME, once. It opens nothing. */
const struct devices *devices_list(void);
/* Returns 0 or -errno. */
int devices_describe_in(const struct nic *nic, unsigned device, struct device_description *description);
/* The same, and opens the NIC for a moment, unless it is open. */
int devices_describe(unsigned device, struct device_description *description);
__be64 devices_guid(uint64_t host_id, unsigned device);

static inline const struct card *the_card(void)
{
    return devices_list()->card;
}

static inline bool is_infiniband(void)
{
    return the_card()->which == VIA_CARD_IB;
}

static inline bool is_efa(void)
{
    return the_card()->which == VIA_CARD_EFA;
}

static inline enum ibv_node_type devices_node_type(void)
{
    return is_efa() ? IBV_NODE_UNSPECIFIED : IBV_NODE_CA;
}
