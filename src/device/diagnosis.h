/* Explains failed work to the side that can see the cause. Each is called while the evidence is still there. */
#pragma once

#include "qp.h"

/* The oldest request is about to complete with `status`. */
__attribute__((cold)) void explain_request(const struct via_qp *qp, enum via_status status, const char *reason);
/* The receive is about to fail, for a message of `length` bytes. */
__attribute__((cold)) void explain_receive(const struct via_qp *qp, const struct posted_receive *receive,
                                           uint32_t length);
/* The peer's one-sided request is about to be refused. Returns what the peer may know of the cause. */
__attribute__((cold)) uint32_t explain_access(const struct via_qp *qp, unsigned op, const struct extent *extent,
                                              enum nak nak, enum violation violation);
/* Any other request of the peer's is about to be refused. */
__attribute__((cold)) void explain_nak(const struct via_qp *qp, const char *reason);
/* A datagram is about to be dropped for not being meant for `qp`. */
__attribute__((cold)) void explain_stray(const struct via_qp *qp, struct remote remote, uint32_t source_number,
                                         uint32_t qkey);
