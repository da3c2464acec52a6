/* Gives a NIC in a real process its UDP port, and its link to other hosts. */
#pragma once

#include "network_plan.h"

/* Names what to call when the process ends, just before a library that the link needs cleans itself up. */
void network_on_end(void (*last_call)(void));
/* Opens both links, on one slot. Only with a key. */
int network_open(struct via_nic *nic, struct network_plan *plan);
