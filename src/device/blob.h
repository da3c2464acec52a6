/* The format of a struct via_blob, which programs carry between NICs themselves: a version, a kind, a body and a
 * checksum. */
#pragma once

#include "base/common.h"
#include "viaduct.h"

enum blob_kind { BLOB_REGION = 1, BLOB_QP, BLOB_SYNC };

void blob_pack(struct via_blob *blob, enum blob_kind kind, const void *body, size_t length);
int blob_unpack(const struct via_blob *blob, enum blob_kind kind, void *body, size_t length);
