/* Requests that are not sent: binds and invalidations, which act locally, and requests that are invalid. */
#pragma once

#include "qp.h"

/* For a request that wqe_pieces() turned down: carries it out or fails it, once it is the oldest. Returns whether the
 * queue pair may go on with the next. */
__attribute__((cold)) bool qp_resolve_deferral(struct via_qp *qp);
/* For a request whose memory has turned out to be unmapped. The first marks it, and the second fails it once it is the
 * oldest. */
void qp_defer_unmapped(struct via_qp *qp, const struct wqe *wqe);
__attribute__((cold)) void qp_fail_unmapped(struct via_qp *qp);
