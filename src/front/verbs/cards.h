/* The cards that a device can pose as. cards.md, beside this file, says how each value is known. */
#pragma once

#include <stdbool.h>

#include "bridge.h"

enum gid_order {
    GIDS_NATIVE,     /* as via_device_info has them, all of RoCE v2 */
    GIDS_V1_THEN_V2, /* each address twice */
    GIDS_ONE,        /* link-local, and of no kind of IP */
};

enum lid_kind {
    LID_NONE,
    LID_OF_HOST,    /* it reaches no other host */
    LID_OF_ADDRESS, /* made from the port's address, which a peer can then work out */
};

/* Where one of these is 0, only the NIC's own limit holds. */
struct card_limits {
    uint32_t queue_depth, pieces, srq_depth, srq_pieces, cq_depth, read_depth, message_bytes;
    /* The size of one request in the card's send queue, with headers, pieces and inline bytes; and of that queue. */
    uint32_t request_bytes, send_queue_bytes;
    uint32_t receive_pieces; /* in all of a receive queue */
    uint32_t inline_bytes, read_pieces;
    /* These are only shown. */
    uint32_t cqs, domains, regions, address_handles;
    uint64_t region_bytes;
};

struct card {
    enum via_card which;
    const char *first_name; /* of a device, unless the user gives another */
    const char *driver;
    uint16_t vendor, part; /* PCI's numbers, or 0 */
    uint8_t link_layer;
    bool mtu_follows_interface;
    enum lid_kind lid;
    enum gid_order gid_order;
    uint32_t gid_table_length;
    struct card_limits limits;
};

/* By enum via_card. */
extern const struct card cards[];
