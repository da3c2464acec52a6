/* A card has sent a request, and heard the answer to a short one, microseconds after it was posted. Programs count on
 * that when they post and then end. Ours may still be waiting for a channel, or for room. So whatever ends a queue
 * pair, a NIC or the process first gives them a moment. */
#pragma once

#include "progress.h"

enum linger_goal { LINGER_UNTIL_SENT, LINGER_UNTIL_ANSWERED };

/* For a queue pair of the first engine. Releases the locks meanwhile. */
void qp_linger(struct via_qp *qp, enum linger_goal until);
/* Without any lock. The engines' threads do the work, so this is safe in a signal handler. */
void nic_linger(struct via_nic *nic, enum exit_step step);
/* The part of nic_linger() that an engine's thread does. */
void linger_step(struct progress *progress);
