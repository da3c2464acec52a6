/* The carrier of data over a libfabric provider. */
#pragma once

#include "link/net/carrier.h"

struct fabric_reason {
    char text[320];
};

/* Loads libfabric if need be, and checks that it has the provider. Hold no lock. If it `is_emulated`, its
 * devices are Viaduct's own, and not the machine's; the first call decides that for the process. */
int fabric_load(const char *provider, bool is_emulated, struct fabric_reason *reason);
/* Names what to call as the process ends, while fabrics still work. */
void fabric_on_end(void (*callback)(void));
/* Of a provider's interfaces, it prefers the one that has `ip`. The fabric's descriptor stands for `control_fd` too. */
int fabric_open(const char *provider, const uint8_t ip[16], int control_fd, struct fabric **result,
                struct fabric_reason *reason);
