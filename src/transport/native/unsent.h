/* Completing unreliable requests. They get no answer, and so succeed by leaving the host. A link may hold one back
 * for a while. It completes only once it has left, since the process may end straight after. */
#pragma once

#include "peer.h"

void qp_note_unsent(struct native_qp *qp, struct peer *peer, uint32_t first);
/* Completes those that have left. */
void qp_retire_sent(struct native_qp *qp);
/* Returns whether any completed. */
bool unsent_retire_all(struct native *native);
void unsent_forget_qp(struct native_qp *qp);
void unsent_forget_peer(const struct peer *peer);

/* The requests from `first` to before `next` have just been committed to that peer. */
static inline void qp_note_sent(struct native_qp *qp, struct peer *peer, uint32_t first)
{
    if (peer->channel->link->ops->unsent)
        qp_note_unsent(qp, peer, first);
}
