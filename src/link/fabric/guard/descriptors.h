#ifndef VIADUCT_FABRIC_DESCRIPTORS_H
#define VIADUCT_FABRIC_DESCRIPTORS_H

#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

void descriptors_close_accepted(const void *address, size_t length);
void descriptors_abandon(void);

#endif
