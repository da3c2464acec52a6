#include "blob.h"

#include <errno.h>
#include <string.h>

#include "base/hash.h"
#include "base/invariant.h"

enum { BLOB_VERSION = 1 };

struct envelope {
    uint32_t version, kind;
    uint8_t body[32];
    uint64_t checksum;
};

_Static_assert(sizeof(struct envelope) == sizeof(struct via_blob), "a blob is an envelope");

void blob_pack(struct via_blob *blob, enum blob_kind kind, const void *body, size_t length)
{
    struct envelope envelope = {.version = BLOB_VERSION, .kind = kind};

    ASSERT(length <= sizeof envelope.body);
    memcpy(envelope.body, body, length);
    envelope.checksum = hash_bytes(&envelope, offsetof(struct envelope, checksum));
    memcpy(blob, &envelope, sizeof envelope);
}

int blob_unpack(const struct via_blob *blob, enum blob_kind kind, void *body, size_t length)
{
    static const char *const names[] = {[BLOB_REGION] = "region", [BLOB_QP] = "queue pair", [BLOB_SYNC] = "sync event"};
    struct envelope envelope;

    memcpy(&envelope, blob, sizeof envelope);
    if (envelope.checksum != hash_bytes(&envelope, offsetof(struct envelope, checksum)))
        return via_fail(-EBADMSG, "the blob is damaged: its checksum is wrong");
    if (envelope.version != BLOB_VERSION)
        return via_fail(-EBADMSG, "the blob comes from another version of Viaduct");
    if (envelope.kind != kind)
        return via_fail(-EBADMSG, "the blob is not a %s's", names[kind]);
    memcpy(body, envelope.body, length);
    return 0;
}
