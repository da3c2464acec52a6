#include "mad.h"

#include "base/address.h"
#include "base/range.h"

enum {
    HEADER_BYTES = 24,
    BODY_BYTES = MAD_BYTES - HEADER_BYTES,
    KIND = 0x01070203, /* version 1; the connection manager's class, in its version 2; the method Send */
    TRANSACTION_AT = 8,
    ATTRIBUTE_AT = 16,
    GIDS_AT = 56,
    ADDRESSES_BYTES = 36, /* rdma_cm's, before the private data of a request */
};

/* Where a member lies in the body, in bits from its start. If it is no member's, `constant` is sent. */
struct field {
    uint16_t at;
    uint8_t bits, member;
    uint32_t constant;
};

#define FIELD(name, byte, bit, bits)                                                                                   \
    {                                                                                                                  \
        (byte) * 8 + (bit), bits, offsetof(struct mad, name), 0                                                        \
    }
#define CONSTANT(value, byte, bits)                                                                                    \
    {                                                                                                                  \
        (byte) * 8, bits, 0, value                                                                                     \
    }
#define BOTH_IDS FIELD(local_id, 0, 0, 32), FIELD(remote_id, 4, 0, 32)

/* Each list of fields ends with zeroes. */
static const struct layout {
    uint8_t data_at, guid_at; /* the second is 0 if there is none */
    const struct field *fields;
} layouts[] = {
    [0] = {140 + ADDRESSES_BYTES, 16,
           (const struct field[]){FIELD(local_id, 0, 0, 32),
                                  FIELD(service, 12, 0, 16),
                                  FIELD(port, 14, 0, 16),
                                  FIELD(qp_number, 32, 0, 24),
                                  FIELD(responder_resources, 35, 0, 8),
                                  FIELD(plain, 36, 0, 16),
                                  FIELD(initiator_depth, 39, 0, 8),
                                  FIELD(timeout, 43, 0, 5),
                                  FIELD(service_type, 43, 5, 2),
                                  FIELD(flow_control, 43, 7, 1),
                                  FIELD(psn, 44, 0, 24),
                                  FIELD(own_timeout, 47, 0, 5),
                                  FIELD(retry_count, 47, 5, 3),
                                  CONSTANT(0xffff, 48, 16) /* the partition */,
                                  FIELD(path_mtu, 50, 0, 4),
                                  FIELD(rnr_retry_count, 50, 5, 3),
                                  FIELD(retries, 51, 0, 4),
                                  FIELD(srq, 51, 4, 1),
                                  CONSTANT(UINT32_MAX, 52, 32) /* RoCE has no LIDs */,
                                  FIELD(traffic_class, 92, 0, 8),
                                  CONSTANT(VIA_DEFAULT_HOP_LIMIT, 93, 8),
                                  FIELD(ack_timeout, 95, 0, 5),
                                  {0}}},
    [MAD_MRA -
        MAD_REQ] = {10, 0, (const struct field[]){BOTH_IDS, FIELD(about, 8, 0, 2), FIELD(timeout, 9, 0, 5), {0}}},
    [MAD_REJ - MAD_REQ] = {84, 12,
                           (const struct field[]){BOTH_IDS,
                                                  FIELD(about, 8, 0, 2),
                                                  FIELD(info_length, 9, 0, 7),
                                                  FIELD(reason, 10, 0, 16),
                                                  FIELD(port, 78, 0, 16) /* ours, in room that is spare */,
                                                  FIELD(plain, 80, 0, 16),
                                                  {0}}},
    [MAD_REP - MAD_REQ] = {36, 28,
                           (const struct field[]){BOTH_IDS,
                                                  FIELD(qp_number, 12, 0, 24),
                                                  FIELD(plain, 16, 0, 16),
                                                  FIELD(psn, 20, 0, 24),
                                                  FIELD(responder_resources, 24, 0, 8),
                                                  FIELD(initiator_depth, 25, 0, 8),
                                                  FIELD(ack_timeout, 26, 0, 5),
                                                  FIELD(flow_control, 26, 7, 1),
                                                  FIELD(rnr_retry_count, 27, 0, 3),
                                                  FIELD(srq, 27, 3, 1),
                                                  {0}}},
    [MAD_RTU - MAD_REQ] = {8, 0, (const struct field[]){BOTH_IDS, {0}}},
    [MAD_DREQ - MAD_REQ] = {12, 0, (const struct field[]){BOTH_IDS, FIELD(qp_number, 8, 0, 24), {0}}},
    [MAD_DREP - MAD_REQ] = {8, 0, (const struct field[]){BOTH_IDS, {0}}},
    [MAD_SIDR_REQ - MAD_REQ] = {16 + ADDRESSES_BYTES, 0,
                                (const struct field[]){FIELD(local_id, 0, 0, 32),
                                                       CONSTANT(0xffff, 4, 16),
                                                       FIELD(plain, 6, 0, 16),
                                                       FIELD(service, 12, 0, 16),
                                                       FIELD(port, 14, 0, 16),
                                                       {0}}},
    [MAD_SIDR_REP - MAD_REQ] = {96, 0,
                                (const struct field[]){FIELD(remote_id, 0, 0, 32),
                                                       FIELD(reason, 4, 0, 8),
                                                       FIELD(plain, 6, 0, 16),
                                                       FIELD(qp_number, 8, 0, 24),
                                                       FIELD(service, 16, 0, 16),
                                                       FIELD(port, 18, 0, 16),
                                                       FIELD(qkey, 20, 0, 32),
                                                       {0}}},
};

static const struct layout *layout_of(const struct mad *mad)
{
    return &layouts[mad->attribute - MAD_REQ];
}

size_t mad_data_length(const struct mad *mad)
{
    return mad->plain & MAD_PLAIN ? mad->plain & MAD_GREETING_LENGTH : BODY_BYTES - (size_t)layout_of(mad)->data_at;
}

static size_t length_of(const struct mad *mad)
{
    return greatest(MAD_BYTES, (size_t)HEADER_BYTES + layout_of(mad)->data_at + mad_data_length(mad));
}

static bool is_request(const struct mad *mad)
{
    return mad->attribute == MAD_REQ || mad->attribute == MAD_SIDR_REQ;
}

/* Each field lies within the four bytes from its first on. */
static unsigned shift_of(const struct field *field)
{
    return 32U - field->at % 8 - field->bits;
}

static uint32_t mask_of(const struct field *field)
{
    return UINT32_MAX >> (32 - field->bits);
}

/* Unlike a GID, an IPv4 address has only zeroes before it. */
static void put_addresses(uint8_t *at, const struct mad *mad)
{
    size_t skipped = address_is_ipv4(&mad->destination) ? IPV4_AT : 0;

    at[1] = skipped ? 4 << 4 : 6 << 4;
    put_big_endian(at + 2, mad->source.port, 2);
    memcpy(at + 4 + skipped, mad->source.address.bytes + skipped, sizeof mad->destination - skipped);
    memcpy(at + 20 + skipped, mad->destination.bytes + skipped, sizeof mad->destination - skipped);
}

struct roce mad_put(const struct mad *mad, uint8_t bytes[MAD_BYTES_MAX], uint32_t psn)
{
    const struct layout *layout = layout_of(mad);
    uint8_t *body = (uint8_t *)memset(bytes, 0, MAD_BYTES) + HEADER_BYTES;
    struct roce roce = {ROCE_UD | ROCE_SEND | ROCE_ONLY,
                        .source_qp = ROCE_MANAGEMENT_QP,
                        .target_qp = ROCE_MANAGEMENT_QP,
                        .psn = psn,
                        .follows_qp = mad->attribute == MAD_DREQ ? mad->qp_number : 0,
                        .payload = bytes,
                        .length = length_of(mad)};

    put_big_endian(bytes, KIND, 4);
    put_big_endian(bytes + TRANSACTION_AT, mad->transaction, 8);
    put_big_endian(bytes + ATTRIBUTE_AT, mad->attribute, 2);
    for (const struct field *field = layout->fields; field->bits; field++) {
        uint8_t *at = body + field->at / 8;
        uint32_t value = field->constant;

        if (field->member)
            memcpy(&value, (const uint8_t *)mad + field->member, sizeof value);
        put_big_endian(at, get_big_endian(at, 4) | (value & mask_of(field)) << shift_of(field), 4);
    }
    if (layout->guid_at)
        put_big_endian(body + layout->guid_at, mad->guid, 8);
    if (mad->attribute == MAD_REQ)
        memcpy(mempcpy(body + GIDS_AT, &mad->source.address, sizeof mad->destination), &mad->destination,
               sizeof mad->destination);
    if (is_request(mad))
        put_addresses(body + layout->data_at - ADDRESSES_BYTES, mad);
    memcpy(body + layout->data_at, mad->data, mad_data_length(mad));
    roce_add(&roce, ROCE_MANAGEMENT_QKEY, 4);
    roce_add(&roce, ROCE_MANAGEMENT_QP, 4);
    return roce;
}

bool mad_parse(const uint8_t *bytes, size_t length, struct mad *mad)
{
    if (length < MAD_BYTES)
        return false;
    *mad = (struct mad){.transaction = get_big_endian(bytes + TRANSACTION_AT, 8),
                        .attribute = (uint32_t)get_big_endian(bytes + ATTRIBUTE_AT, 2)};
    if (get_big_endian(bytes, 4) != KIND || mad->attribute < MAD_REQ || mad->attribute > MAD_SIDR_REP)
        return false;

    const struct layout *layout = layout_of(mad);
    const uint8_t *body = bytes + HEADER_BYTES;
    for (const struct field *field = layout->fields; field->bits; field++) {
        uint32_t value = (uint32_t)(get_big_endian(body + field->at / 8, 4) >> shift_of(field)) & mask_of(field);

        if (field->member)
            memcpy((uint8_t *)mad + field->member, &value, sizeof value);
    }
    if (length != length_of(mad) || mad_data_length(mad) > sizeof mad->data)
        return false;
    if (layout->guid_at)
        mad->guid = get_big_endian(body + layout->guid_at, 8);
    if (is_request(mad)) /* the addresses are those of the packet */
        mad->source.port = (uint16_t)get_big_endian(body + layout->data_at - ADDRESSES_BYTES + 2, 2);
    memcpy(mad->data, body + layout->data_at, mad_data_length(mad));
    return true;
}
