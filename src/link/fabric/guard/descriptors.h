#pragma once

#include <sys/types.h>

#include "guard.h"

#define EXPORTED __attribute__((visibility("default")))

extern EXPORTED struct guard viaduct_guard;

void descriptors_close_accepted(const void *address, size_t length);
void descriptors_abandon(void);
int open_real_file(const char *path, int flags, mode_t mode);
/* The same, unless emulated.c is linked in. */
int open_file(const char *path, int flags, mode_t mode);
