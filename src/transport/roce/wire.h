/* RoCE v2's packets: InfiniBand's transport headers, in UDP. Capture writes them too. */
#pragma once

#include "device/nak.h"
#include "device/operation.h"

enum {
    ROCE_BASE_HEADER_BYTES = 12,
    ROCE_HEADERS_MAX = 32, /* after that one */
    ROCE_CHECKSUM_BYTES = 4,
    ROCE_WANTS_ACKNOWLEDGEMENT_AT = 8, /* the byte whose top bit says so */
    ROCE_MANAGEMENT_QP = 1,
};
#define ROCE_MANAGEMENT_QKEY UINT32_C(0x80010000)

/* An opcode is a transport and an operation. Those of a message's packets are its first's, plus a place. */
enum roce_transport { ROCE_RC = 0x00, ROCE_UC = 0x20, ROCE_UD = 0x60, ROCE_CONGESTION = 0x80, ROCE_XRC = 0xa0 };
enum roce_place { ROCE_FIRST, ROCE_MIDDLE, ROCE_LAST, ROCE_LAST_IMMEDIATE, ROCE_ONLY, ROCE_ONLY_IMMEDIATE };
enum roce_operation {
    ROCE_SEND = 0x00,
    ROCE_WRITE = 0x06,
    ROCE_READ = 0x0c,
    ROCE_DATA_FIRST,
    ROCE_DATA_MIDDLE,
    ROCE_DATA_LAST,
    ROCE_DATA_ONLY,
    ROCE_ACKNOWLEDGE,
    ROCE_ATOMIC_ACKNOWLEDGE,
    ROCE_COMPARE_SWAP,
    ROCE_FETCH_ADD,
    ROCE_SEND_LAST_INVALIDATE = 0x16,
    ROCE_SEND_ONLY_INVALIDATE,
    ROCE_ATOMIC_WRITE = 0x1d,
    ROCE_OPERATIONS = 0x20,
};
enum { ROCE_NOTIFICATION = ROCE_CONGESTION | 1, ROCE_NOTIFICATION_BYTES = 16 };

enum roce_syndrome {
    SYNDROME_ACK = 0x1f,       /* without credits */
    SYNDROME_NOT_READY = 0x20, /* with a timer's code */
    SYNDROME_SEQUENCE = 0x60,
    SYNDROME_INVALID,
    SYNDROME_ACCESS,
    SYNDROME_OPERATION,
};

/* A packet that is to be written. */
struct roce {
    unsigned opcode;
    bool is_solicited, wants_acknowledgement;
    uint32_t source_qp, target_qp, psn;
    uint32_t follows_qp; /* of a manager's datagram: the peer's queue pair whose packets it must not overtake, or 0 */
    uint8_t traffic_class;
    uint8_t headers[ROCE_HEADERS_MAX];
    size_t header_length;
    const void *payload;
    size_t length;
    const char *comment; /* for a capture, or NULL; short */
};

/* Returns the place after it. */
static inline uint8_t *put_big_endian(uint8_t *at, uint64_t value, size_t bytes)
{
    while (bytes--)
        *at++ = (uint8_t)(value >> 8 * bytes);
    return at;
}

static inline uint64_t get_big_endian(const uint8_t *at, size_t bytes)
{
    uint64_t value = 0;

    while (bytes--)
        value = value << 8 | *at++;
    return value;
}

static inline void roce_add(struct roce *roce, uint64_t value, size_t bytes)
{
    put_big_endian(roce->headers + roce->header_length, value, bytes);
    roce->header_length += bytes;
}

static inline size_t roce_bytes(const struct roce *roce)
{
    return ROCE_BASE_HEADER_BYTES + roce->header_length + roce->length + -roce->length % 4 + ROCE_CHECKSUM_BYTES;
}

/* Each of these three adds an operation to the transport in `opcode`, and the headers that go with it. This is for one
 * packet of a send or a write. `flags` are the request's, and `value` is its immediate, or the key to invalidate. */
void roce_describe_part(struct roce *roce, unsigned op, enum roce_place place, const struct extent *extent,
                        unsigned flags, uint32_t value);
/* For a read, an atomic or an atomic write. */
void roce_describe_fetch(struct roce *roce, unsigned op, const struct extent *extent, struct atomic_operands operands);
void roce_describe_response(struct roce *roce, enum roce_operation operation, unsigned syndrome, uint32_t messages);
/* Writes all but the checksum; and but the payload, if that is NULL. Returns where the payload goes. */
uint8_t *roce_put(uint8_t *at, const struct roce *roce);

/* A packet that has been read. */
struct roce_packet {
    uint8_t transport, operation;
    uint8_t op;    /* of a request: an enum via_op */
    uint8_t flags; /* VIA_IMMEDIATE, VIA_SOLICITED and VIA_INVALIDATE */
    bool is_first, is_last, is_response, wants_acknowledgement;
    uint8_t syndrome;
    uint32_t target_qp, psn;
    uint32_t source_qp, qkey; /* of a datagram */
    uint32_t value;           /* the immediate, or the key to invalidate */
    struct extent extent;
    struct atomic_operands operands; /* an atomic's old value is its `operand` */
    const uint8_t *payload;
    uint32_t length;
};

/* False unless it is well formed, and of a kind that we have. It does not look at the checksum. */
bool roce_parse(const uint8_t *bytes, size_t length, struct roce_packet *packet);

/* The AETH's syndrome for a NAK. Where a card would stay silent, it is SYNDROME_SEQUENCE. */
unsigned roce_syndrome(enum nak nak, uint32_t rnr_delay_us);
