/* The connection manager's messages: management datagrams of 256 bytes, with rdma_cm's addresses in them. */
#pragma once

#include "base/infiniband.h"
#include "viaduct.h"
#include "wire.h"

/* A native program's greeting may run on past the end. Only another Viaduct takes such a datagram. */
enum { MAD_BYTES = 256, MAD_BYTES_MAX = MAD_BYTES + VIA_GREETING_MAX };

enum mad_attribute {
    MAD_REQ = 0x10,
    MAD_MRA,
    MAD_REJ,
    MAD_REP,
    MAD_RTU,
    MAD_DREQ,
    MAD_DREP,
    MAD_SIDR_REQ,
    MAD_SIDR_REP,
};

enum { MAD_ABOUT_REQ, MAD_ABOUT_REP, MAD_ABOUT_OTHER };
enum { MAD_SERVICE_TCP = 0x0106, MAD_SERVICE_UDP = 0x0111 };
/* In a field that cards leave unused. */
enum {
    MAD_PLAIN = 0x8000, /* the sender is a native program */
    MAD_PEER_TO_PEER = 0x4000,
    MAD_GREETING_LENGTH = 0x1ff,
};

/* Each attribute has some of these. The ids are as the sender sees them. */
struct mad {
    uint64_t transaction, guid;
    uint32_t attribute, local_id, remote_id;
    uint32_t service, port;
    uint32_t qp_number, psn, qkey; /* the PSN is the first that the sender expects to receive */
    uint32_t responder_resources, initiator_depth, flow_control, retry_count, rnr_retry_count, srq, path_mtu;
    uint32_t service_type, ack_timeout, traffic_class;
    uint32_t timeout, own_timeout, retries; /* for answers: 4.096 us times 2 to this power */
    uint32_t about, reason, info_length;
    uint32_t plain;
    struct via_endpoint source;
    struct via_address destination;
    uint8_t data[VIA_GREETING_MAX];
};

/* How much of `data` it carries. */
size_t mad_data_length(const struct mad *mad);
/* The datagram that carries it, with `bytes` for its payload. */
struct roce mad_put(const struct mad *mad, uint8_t bytes[MAD_BYTES_MAX], uint32_t psn);
/* False if it is not a message of the connection manager's. */
bool mad_parse(const uint8_t *bytes, size_t length, struct mad *mad);
