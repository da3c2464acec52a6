/* Shows the taps each packet that passes between a NIC and its links. */
#pragma once

#include "native.h"

/* What a tapped NIC's peers have in place of their links' own. */
extern const struct link_ops tapped_link_ops;

/* Takes every queue and peer off the fast path, once the NIC has a tap and only one engine. */
void native_tap(struct native *native);
