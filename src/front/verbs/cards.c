#include "cards.h"

#define CONNECTX_LIMITS                                                                                                \
    {                                                                                                                  \
        .queue_depth = 32768, .pieces = 30, .srq_depth = 32767, .srq_pieces = 31, .cq_depth = 4194303,                 \
        .read_depth = 16, .message_bytes = 1 << 30, .request_bytes = 1024, .send_queue_bytes = 32768 * 64              \
    }

#define OUR_OWN .first_name = "viaduct0", .driver = "viaduct"

const struct card cards[] = {
    [VIA_CARD_ANY] = {VIA_CARD_ANY, OUR_OWN, .link_layer = IBV_LINK_LAYER_ETHERNET, .lid = LID_OF_HOST,
                      .gid_order = GIDS_NATIVE, .gid_table_length = VIA_GIDS, .limits.read_depth = 128},
    [VIA_CARD_ROCE] = {VIA_CARD_ROCE, OUR_OWN, .link_layer = IBV_LINK_LAYER_ETHERNET, .mtu_follows_interface = true,
                       .lid = LID_NONE, .gid_order = GIDS_V1_THEN_V2, .gid_table_length = 255,
                       .limits = CONNECTX_LIMITS},
    [VIA_CARD_IB] = {VIA_CARD_IB, OUR_OWN, .link_layer = IBV_LINK_LAYER_INFINIBAND, .lid = LID_OF_ADDRESS,
                     .gid_order = GIDS_ONE, .gid_table_length = 8, .limits = CONNECTX_LIMITS},
    [VIA_CARD_EFA] = {VIA_CARD_EFA, .first_name = "efa_0", .driver = "efa", .vendor = 0x1d0f, .part = 0xefa1,
                      .link_layer = IBV_LINK_LAYER_UNSPECIFIED, .lid = LID_NONE, .gid_order = GIDS_ONE,
                      .gid_table_length = 1,
                      .limits = {.queue_depth = 4096,
                                 .pieces = 2,
                                 .cq_depth = 32768,
                                 .message_bytes = 1 << 30,
                                 .receive_pieces = 32768,
                                 .inline_bytes = 32,
                                 .read_pieces = 1,
                                 .cqs = 512,
                                 .domains = 256,
                                 .regions = 262144,
                                 .address_handles = 1024,
                                 .region_bytes = UINT64_C(96) << 30}},
};
