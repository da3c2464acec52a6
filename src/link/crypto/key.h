/* The file that holds the key which hosts share. docs/protocol.md gives its format. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "link/crypto/crypto.h"

struct key_file {
    char path[PATH_MAX];         /* where we looked or wrote; empty if the user has no configuration directory */
    char reason[PATH_MAX + 256]; /* after a failure: one line that names the file, the cause and the cure */
};

/* Reads `path`; if that is NULL or empty, $VIADUCT_KEY_FILE; failing that, the default file. Returns 1, or 0 if no file
 * was named and the default does not exist, or -errno. */
int key_load(const char *path, uint8_t key[CRYPTO_KEY_BYTES], struct key_file *file);
/* Writes a new key to `path`, or if that is NULL to the default file. -EEXIST rather than overwrite anything. */
int key_create(const char *path, struct key_file *file);
