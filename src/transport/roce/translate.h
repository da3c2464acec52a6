/* Between the native connection manager's messages and InfiniBand's. Capture uses the first half. */
#pragma once

#include "mad.h"
#include "transport/native/wire.h"

/* Fills in what the message says, for a datagram whose `attribute` is set. */
void mad_take_message(struct mad *mad, const struct control *message);
/* The message that stands for a datagram, but for which call it is of. */
struct control mad_give_message(const struct mad *mad);
