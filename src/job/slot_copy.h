/* Copying into a slot, for other ranks to read. */
#pragma once

#include "base/bypass.h"

/* `slot` is aligned to a cache line. */
void slot_copy(struct bypass *bypass, uint8_t *slot, const uint8_t *data, size_t length);
