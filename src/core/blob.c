/* The envelope of what programs carry between NICs themselves. */
#include <assert.h>
#include <string.h>

#include "nic.h"

enum { BLOB_VERSION = 1 };

struct envelope {
    uint32_t version, kind;
    uint8_t body[32];
    uint64_t checksum;
};

_Static_assert(sizeof(struct envelope) == sizeof(struct via_blob), "a blob is an envelope");

/* FNV-1a */
uint64_t checksum(const void *bytes, size_t length)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

void blob_pack(struct via_blob *blob, enum blob_kind kind, const void *body, size_t length)
{
    struct envelope envelope = {.version = BLOB_VERSION, .kind = kind};

    assert(length <= sizeof envelope.body);
    memcpy(envelope.body, body, length);
    envelope.checksum = checksum(&envelope, offsetof(struct envelope, checksum));
    memcpy(blob, &envelope, sizeof envelope);
}

int blob_unpack(const struct via_blob *blob, enum blob_kind kind, void *body, size_t length)
{
    static const char *const names[] = {[BLOB_REGION] = "region", [BLOB_QP] = "queue pair", [BLOB_SYNC] = "sync event"};
    struct envelope envelope;

    memcpy(&envelope, blob, sizeof envelope);
    if (envelope.checksum != checksum(&envelope, offsetof(struct envelope, checksum)))
        return via_fail(-EBADMSG, "the blob is damaged: its checksum is wrong");
    if (envelope.version != BLOB_VERSION)
        return via_fail(-EBADMSG, "the blob comes from another version of Viaduct");
    if (envelope.kind != kind)
        return via_fail(-EBADMSG, "the blob is not a %s's", names[kind]);
    memcpy(body, envelope.body, length);
    return 0;
}
