/* An address and a slot name whichever NIC has them now. With few ports to choose from, a restarted process gets
 * those of its predecessor, and we may connect a queue pair there before we hear of that one's death. So a queue
 * pair that has exchanged no message with its peer may switch to the successor, once. If it was meant for the dead
 * one after all, the successor refuses its numbers. */
#pragma once

#include "peer.h"

/* For a queue pair that has just been attached by address. */
void qp_allow_successor(struct native_qp *qp);
/* Both return whether it has a new peer. The first is for one that has requests for a peer that is gone; the second,
 * for one that another peer has sent to. */
__attribute__((cold)) bool qp_seek_successor(struct native_qp *qp);
__attribute__((cold)) bool qp_meet_successor(struct native_qp *qp, struct peer *peer);

/* Forgets what it has sent and not heard back of, and sends that to another peer. */
void qp_switch_peer(struct native_qp *qp, struct peer *peer);
