/* Negative acknowledgements: why a responder refuses a request, and what its requester does about that. */
#pragma once

#include "base/common.h"
#include "viaduct.h"

enum nak {
    NAK_NONE,
    /* The requester may try again. */
    NAK_NO_RECEIVE,
    NAK_NOT_READY,
    NAK_IN_ERROR,
    NAK_WRONG_SOURCE,
    NAK_WRONG_SEQUENCE,
    NAK_MOVED, /* the queue pair is served by another engine, whose slot comes with it */
    /* It may not. */
    NAK_NO_QP,
    NAK_ACCESS,
    NAK_QP_ACCESS,
    NAK_TOO_LONG,
    NAK_MISALIGNED,
    NAK_BAD_RECEIVE,
    NAK_NO_SRQ,
    NAK_PATH_MTU,
    NAK_VOID, /* the request's payload was unmapped before the link read it; see zero_copy.h */
    /* Only for reliable datagrams. */
    NAK_QKEY,
    NAK_UNKNOWN_SOURCE,
    NAK_MISMATCH,
    NAK_CODES,
};

/* A final NAK may carry a *syndrome*, for the requester's explanation: an enum violation and a number of bytes. It
 * gives away no address or key. */
enum { SYNDROME_NUMBER_BITS = 28, SYNDROME_NUMBER_MAX = (1 << SYNDROME_NUMBER_BITS) - 1 };
#define SYNDROME_GIVEN (UINT32_C(1) << 31)

static inline uint32_t syndrome_pack(unsigned violation, uint32_t bytes)
{
    return bytes > SYNDROME_NUMBER_MAX ? 0 : SYNDROME_GIVEN | violation << SYNDROME_NUMBER_BITS | bytes;
}

/* What a request ends in, once there are no retries left. The responder's own reason has more detail. */
enum via_status nak_status(enum nak nak);
const char *nak_reason(enum nak nak);
/* How long a queue pair retries after such a NAK, or LINK_NEVER. Hardware waits out a whole timeout between its few
 * retries. A transport may try more often, and gives up when hardware would. */
uint64_t nak_patience_ns(const struct via_qp_attr *attr, enum nak nak, uint32_t rnr_delay_us);
