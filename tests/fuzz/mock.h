/* A link to one peer, that delivers what a fuzzer says, and offers as little room. */
#pragma once

#include "victim.h"

/* In place of the NIC's network link. */
void mock_install(struct via_nic *nic);
/* Whether the transport has taken the last packet of that lane. */
bool mock_is_ready(enum link_lane lane);
void mock_arrive(enum link_lane lane, const void *packet, size_t length);
void mock_choose_room(struct input *input);
