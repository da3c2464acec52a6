/* Round robin on a channel. Queue pairs take turns of one packet, so that none holds up another. */
#pragma once

#include "peer.h"

/* What a queue pair made of its turn. */
enum turn {
    TURN_IDLE,    /* it has nothing more that may go now */
    TURN_MORE,    /* it has */
    TURN_BLOCKED, /* the lane is full */
    TURN_PAUSED,  /* by the remote queue pair */
    TURN_MOVED,   /* it waits for a turn at another peer now */
};

void qp_schedule(struct native_qp *qp);
void qp_unschedule(struct native_qp *qp);
void peer_update_backlog(struct peer *peer);
/* For an unreliable message that has found no room: whether that has lasted so long that it should be dropped. */
bool peer_is_stalled(struct peer *peer);
/* Gives turns, for a bounded time. Returns whether anything moved. */
bool peer_transmit(struct peer *peer);
/* For a queue pair that has just been given requests. */
void qp_transmit(struct native_qp *qp);
