/* What a datagram's receiver is shown of its path. Neither struct has padding, so memcmp() compares two. */
#pragma once

#include "viaduct.h"

enum { SERVICE_LEVEL_AT = 28 };

struct path_fields {
    uint32_t flow; /* the service level, the traffic class and the flow label, in 4, 8 and 20 bits */
    uint16_t source_lid;
    uint8_t hop_limit;
    uint8_t header_kind;
};

struct datagram_path {
    struct via_address source, destination;
    struct path_fields fields;
};
