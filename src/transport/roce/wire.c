#include "wire.h"

#include "base/infiniband.h"

enum { SOLICITED = 0x80, MIGRATED = 0x40, VERSION_BITS = 0x0f, BECN = 0x40, ACKNOWLEDGE = 0x80 };
enum { DEFAULT_PARTITION = 0xffff, FULL_MEMBER = 0x8000 };

static void add_target(struct roce *roce, const struct extent *extent)
{
    roce_add(roce, extent->address, 8);
    roce_add(roce, extent->key, 4);
}

void roce_describe_part(struct roce *roce, unsigned op, enum roce_place place, const struct extent *extent,
                        unsigned flags, uint32_t value)
{
    bool is_last = place >= ROCE_LAST;
    unsigned operation = (op == VIA_OP_SEND ? ROCE_SEND : ROCE_WRITE) + (unsigned)place;

    if (op != VIA_OP_SEND && (place == ROCE_FIRST || place == ROCE_ONLY)) {
        add_target(roce, extent);
        roce_add(roce, extent->length, 4);
    }
    if (is_last && flags & VIA_IMMEDIATE) {
        roce_add(roce, __builtin_bswap32(value), 4); /* verbs programs give it in network order already */
        operation++;
    } else if (is_last && flags & VIA_INVALIDATE) {
        roce_add(roce, value, 4);
        operation = place == ROCE_LAST ? ROCE_SEND_LAST_INVALIDATE : ROCE_SEND_ONLY_INVALIDATE;
    }
    roce->is_solicited = is_last && flags & VIA_SOLICITED;
    roce->opcode |= operation;
}

void roce_describe_fetch(struct roce *roce, unsigned op, const struct extent *extent, struct atomic_operands operands)
{
    add_target(roce, extent);
    roce->wants_acknowledgement = true;
    if (op_is_atomic(op)) {
        roce->opcode |= op == VIA_OP_COMPARE_SWAP ? ROCE_COMPARE_SWAP : ROCE_FETCH_ADD;
        roce_add(roce, operands.operand, 8);
        roce_add(roce, op == VIA_OP_COMPARE_SWAP ? operands.compare : 0, 8);
    } else {
        roce->opcode |= op == VIA_OP_READ ? ROCE_READ : ROCE_ATOMIC_WRITE;
        roce_add(roce, extent->length, 4);
    }
}

void roce_describe_response(struct roce *roce, enum roce_operation operation, unsigned syndrome, uint32_t messages)
{
    roce->opcode |= operation;
    if (operation == ROCE_DATA_MIDDLE)
        return;
    roce_add(roce, syndrome, 1);
    roce_add(roce, messages, 3);
}

uint8_t *roce_put(uint8_t *at, const struct roce *roce)
{
    size_t padding = -roce->length % 4;

    *at++ = (uint8_t)roce->opcode;
    *at++ = (uint8_t)((roce->is_solicited ? SOLICITED : 0U) | MIGRATED | padding << 4);
    at = put_big_endian(at, DEFAULT_PARTITION << 8 | (roce->opcode == ROCE_NOTIFICATION ? BECN : 0), 3);
    at = put_big_endian(at, roce->target_qp, 3);
    *at++ = roce->wants_acknowledgement ? ACKNOWLEDGE : 0;
    at = put_big_endian(at, roce->psn, 3);
    at = mempcpy(at, roce->headers, roce->header_length);
    if (roce->payload && roce->length)
        memcpy(at, roce->payload, roce->length);
    put_big_endian(at + roce->length, 0, padding);
    return at;
}

/* Which headers a packet has, in their order, and what else it is. */
enum {
    HAS_EXTENT = 1 << 0,
    HAS_OPERANDS = 1 << 1,
    HAS_SYNDROME = 1 << 2,
    HAS_RESULT = 1 << 3,
    HAS_IMMEDIATE = 1 << 4,
    HAS_KEY = 1 << 5,
    HAS_PAYLOAD = 1 << 6,
    FIRST = 1 << 7,
    LAST = 1 << 8,
    RESPONSE = 1 << 9,
    ONLY = FIRST | LAST,
};

static const struct {
    uint16_t traits;
    uint8_t op;
} operations[ROCE_OPERATIONS] = {
    [ROCE_SEND + ROCE_FIRST] = {FIRST | HAS_PAYLOAD, VIA_OP_SEND},
    [ROCE_SEND + ROCE_MIDDLE] = {HAS_PAYLOAD, VIA_OP_SEND},
    [ROCE_SEND + ROCE_LAST] = {LAST | HAS_PAYLOAD, VIA_OP_SEND},
    [ROCE_SEND + ROCE_LAST_IMMEDIATE] = {LAST | HAS_IMMEDIATE | HAS_PAYLOAD, VIA_OP_SEND},
    [ROCE_SEND + ROCE_ONLY] = {ONLY | HAS_PAYLOAD, VIA_OP_SEND},
    [ROCE_SEND + ROCE_ONLY_IMMEDIATE] = {ONLY | HAS_IMMEDIATE | HAS_PAYLOAD, VIA_OP_SEND},
    [ROCE_WRITE + ROCE_FIRST] = {FIRST | HAS_EXTENT | HAS_PAYLOAD, VIA_OP_WRITE},
    [ROCE_WRITE + ROCE_MIDDLE] = {HAS_PAYLOAD, VIA_OP_WRITE},
    [ROCE_WRITE + ROCE_LAST] = {LAST | HAS_PAYLOAD, VIA_OP_WRITE},
    [ROCE_WRITE + ROCE_LAST_IMMEDIATE] = {LAST | HAS_IMMEDIATE | HAS_PAYLOAD, VIA_OP_WRITE},
    [ROCE_WRITE + ROCE_ONLY] = {ONLY | HAS_EXTENT | HAS_PAYLOAD, VIA_OP_WRITE},
    [ROCE_WRITE + ROCE_ONLY_IMMEDIATE] = {ONLY | HAS_EXTENT | HAS_IMMEDIATE | HAS_PAYLOAD, VIA_OP_WRITE},
    [ROCE_READ] = {ONLY | HAS_EXTENT, VIA_OP_READ},
    [ROCE_DATA_FIRST] = {RESPONSE | HAS_SYNDROME | HAS_PAYLOAD, 0},
    [ROCE_DATA_MIDDLE] = {RESPONSE | HAS_PAYLOAD, 0},
    [ROCE_DATA_LAST] = {RESPONSE | HAS_SYNDROME | HAS_PAYLOAD, 0},
    [ROCE_DATA_ONLY] = {RESPONSE | HAS_SYNDROME | HAS_PAYLOAD, 0},
    [ROCE_ACKNOWLEDGE] = {RESPONSE | HAS_SYNDROME, 0},
    [ROCE_ATOMIC_ACKNOWLEDGE] = {RESPONSE | HAS_SYNDROME | HAS_RESULT, 0},
    [ROCE_COMPARE_SWAP] = {ONLY | HAS_OPERANDS, VIA_OP_COMPARE_SWAP},
    [ROCE_FETCH_ADD] = {ONLY | HAS_OPERANDS, VIA_OP_FETCH_ADD},
    [ROCE_SEND_LAST_INVALIDATE] = {LAST | HAS_KEY | HAS_PAYLOAD, VIA_OP_SEND},
    [ROCE_SEND_ONLY_INVALIDATE] = {ONLY | HAS_KEY | HAS_PAYLOAD, VIA_OP_SEND},
    [ROCE_ATOMIC_WRITE] = {ONLY | HAS_EXTENT | HAS_PAYLOAD, VIA_OP_ATOMIC_WRITE},
};

static bool is_of_transport(unsigned transport, unsigned operation)
{
    if (transport == ROCE_UD)
        return operation == ROCE_SEND + ROCE_ONLY || operation == ROCE_SEND + ROCE_ONLY_IMMEDIATE;
    return transport == ROCE_UC ? operation < ROCE_READ : transport == ROCE_RC && operations[operation].traits;
}

static size_t header_bytes(unsigned transport, unsigned traits)
{
    return (transport == ROCE_UD ? 8U : 0U) + (traits & HAS_EXTENT ? 16U : 0U) + (traits & HAS_OPERANDS ? 28U : 0U) +
           (traits & HAS_SYNDROME ? 4U : 0U) + (traits & HAS_RESULT ? 8U : 0U) +
           (traits & (HAS_IMMEDIATE | HAS_KEY) ? 4U : 0U);
}

static uint64_t take(const uint8_t **at, size_t bytes)
{
    *at += bytes;
    return get_big_endian(*at - bytes, bytes);
}

static void take_headers(const uint8_t *at, unsigned traits, struct roce_packet *packet)
{
    if (packet->transport == ROCE_UD) {
        packet->qkey = (uint32_t)take(&at, 4);
        packet->source_qp = take(&at, 4) & 0xffffff;
    }
    if (traits & (HAS_EXTENT | HAS_OPERANDS)) {
        packet->extent.address = take(&at, 8);
        packet->extent.key = (uint32_t)take(&at, 4);
        packet->extent.length = traits & HAS_EXTENT ? (uint32_t)take(&at, 4) : sizeof(uint64_t);
    }
    if (traits & HAS_SYNDROME)
        packet->syndrome = (uint8_t)(take(&at, 4) >> 24);
    if (traits & (HAS_OPERANDS | HAS_RESULT))
        packet->operands.operand = take(&at, 8);
    if (traits & HAS_OPERANDS)
        packet->operands.compare = take(&at, 8);
    if (traits & HAS_IMMEDIATE)
        packet->value = __builtin_bswap32((uint32_t)take(&at, 4));
    if (traits & HAS_KEY)
        packet->value = (uint32_t)take(&at, 4);
    packet->payload = at;
}

bool roce_parse(const uint8_t *bytes, size_t length, struct roce_packet *packet)
{
    if (length < ROCE_BASE_HEADER_BYTES + ROCE_CHECKSUM_BYTES || length % 4 || bytes[1] & VERSION_BITS ||
        (get_big_endian(bytes + 2, 2) | FULL_MEMBER) != DEFAULT_PARTITION)
        return false;

    unsigned operation = bytes[0] % ROCE_OPERATIONS, traits = operations[operation].traits;
    *packet = (struct roce_packet){.transport = (uint8_t)(bytes[0] - operation),
                                   .operation = (uint8_t)operation,
                                   .op = operations[operation].op,
                                   .flags = (traits & HAS_IMMEDIATE ? VIA_IMMEDIATE : 0) |
                                            (traits & HAS_KEY ? VIA_INVALIDATE : 0) |
                                            (bytes[1] & SOLICITED ? VIA_SOLICITED : 0),
                                   .is_first = traits & FIRST,
                                   .is_last = traits & LAST,
                                   .is_response = traits & RESPONSE,
                                   .wants_acknowledgement = bytes[ROCE_WANTS_ACKNOWLEDGEMENT_AT] & ACKNOWLEDGE,
                                   .target_qp = (uint32_t)get_big_endian(bytes + 5, 3),
                                   .psn = (uint32_t)get_big_endian(bytes + 9, 3)};
    if (bytes[0] == ROCE_NOTIFICATION)
        return true;

    size_t overhead =
        ROCE_BASE_HEADER_BYTES + header_bytes(packet->transport, traits) + (bytes[1] >> 4 & 3U) + ROCE_CHECKSUM_BYTES;
    if (!is_of_transport(packet->transport, operation) || length < overhead ||
        (length > overhead && !(traits & HAS_PAYLOAD)))
        return false;
    take_headers(bytes + ROCE_BASE_HEADER_BYTES, traits, packet);
    packet->length = (uint32_t)(length - overhead);
    return true;
}

/* The reverse of rnr_timer_us(), rounded up. */
static unsigned timer_code(uint32_t delay_us)
{
    unsigned code = 1;

    while (code < RNR_TIMER_CODES && rnr_timer_us(code) < delay_us)
        code++;
    return code % RNR_TIMER_CODES;
}

unsigned roce_syndrome(enum nak nak, uint32_t rnr_delay_us)
{
    if (nak == NAK_NO_RECEIVE)
        return SYNDROME_NOT_READY | timer_code(rnr_delay_us);
    if (nak <= NAK_NO_QP)
        return SYNDROME_SEQUENCE;
    if (nak == NAK_ACCESS)
        return SYNDROME_ACCESS;
    return nak_status(nak) == VIA_STATUS_REMOTE_INVALID_REQUEST ? SYNDROME_INVALID : SYNDROME_OPERATION;
}
