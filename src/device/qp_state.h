/* A queue pair's states, and every move between them. */
#pragma once

#include "qp.h"

/* The whole of via_qp_modify(). Under all locks, which it may release. */
int qp_modify(struct via_qp *qp, const struct via_qp_attr *attr, unsigned fields);
/* Takes an idle queue pair to RECEIVING. */
void qp_set_remote(struct via_qp *qp, const struct via_address *address, uint32_t number, uint32_t sequence);
/* From RECEIVING, for a connection whose two ends agree on the rest. */
void qp_set_ready(struct via_qp *qp);
/* Moves to ERROR and flushes. */
void qp_stop(struct via_qp *qp, const char *reason);
/* The same, and tells the program. */
void qp_fail(struct via_qp *qp, enum via_event_kind kind, const char *reason);
/* As qp_fail(), after completing the oldest request with `status`. If the queue pair keeps no order, it only completes
 * the next request that the transport has yet to take, and goes on. */
void qp_fail_request(struct via_qp *qp, enum via_status status, const char *reason);
/* The same for a request that such a transport has taken. */
void qp_fail_request_at(struct via_qp *qp, uint32_t position, enum via_status status, const char *reason);
/* As qp_fail_request(), for a request that is invalid in itself. An unreliable queue pair with `fails_as_card` only
 * stops sending. */
void qp_fail_bad_request(struct via_qp *qp, enum via_status status, const char *reason);
void qps_fail_overrun(struct engine *engine);
void qp_flush(struct via_qp *qp);
void qp_flush_requests(struct via_qp *qp);
void qp_check_drained(struct via_qp *qp);
int check_idle(const struct via_qp *qp);
/* Empties the queues, and draws a new first sequence number. */
void qp_clear(struct via_qp *qp);
/* These two are under all locks, and may release them. Once the program has stopped a queue pair, it may reuse the
 * memory that the peer was writing directly, so the second waits for such accesses. */
void qp_reset(struct via_qp *qp);
void qp_await_accesses(struct via_qp *qp);
