/* RoCE in a real process: a slot, the shared port, and the transport on it. */
#pragma once

#include "device/nic.h"

/* Opens both of the NIC's links. */
int roce_open(struct via_nic *nic);
