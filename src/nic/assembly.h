/* Putting a NIC together from its layers. It needs only time, randomness and links; open.c gives it the real ones. */
#pragma once

#include "engine/progress.h"

/* `host` gives the time and randomness. Returns NULL for want of memory. */
struct via_nic *nic_create(const struct link_host *host);
/* Opens nic->link in any free slot up to `slots`. */
int nic_open_near_link(struct via_nic *nic, uint32_t slots);
/* Once nic->link is open, and nic->network if there is one. */
int nic_attach_links(struct via_nic *nic);
/* Its threads must be gone. */
void nic_destroy(struct via_nic *nic);
