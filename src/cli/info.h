/* What the two forms of viaduct info share. */
#pragma once

#include <stddef.h>

#include "viaduct.h"

struct limit {
    const char *key, *label;
    size_t offset;
};

extern const struct limit limits[];
extern const size_t limit_count;

static inline uint32_t limit_value(const struct via_nic_info *info, const struct limit *limit)
{
    return *(const uint32_t *)((const char *)&info->limits + limit->offset);
}
