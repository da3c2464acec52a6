/* What makes a description of media right. */
#pragma once

#include <viaduct/media.h>

/* Copies the members of its kind and fills in the defaults, or fails with `error`. */
int media_normalize(const struct via_media *given, struct via_media *media, int error);
