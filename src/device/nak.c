#include "nak.h"

#include "base/clock.h"
#include "link/link.h"

static const struct {
    enum via_status status;
    const char *reason;
} verdicts[NAK_CODES] = {
    [NAK_NO_RECEIVE] = {VIA_STATUS_RNR_RETRY_EXCEEDED, "the peer had no receive posted"},
    [NAK_NOT_READY] = {VIA_STATUS_RETRY_EXCEEDED,
                       "the peer's queue pair was not connected in time, or its port is down"},
    [NAK_IN_ERROR] = {VIA_STATUS_RETRY_EXCEEDED, "the peer's queue pair is in the error state"},
    [NAK_WRONG_SOURCE] = {VIA_STATUS_RETRY_EXCEEDED, "the peer's queue pair is connected to another than this one"},
    [NAK_WRONG_SEQUENCE] = {VIA_STATUS_RETRY_EXCEEDED, "the peer's queue pair expects another sequence number"},
    [NAK_MOVED] = {VIA_STATUS_RETRY_EXCEEDED, "the engine that serves the peer's queue pair could not be reached"},
    [NAK_NO_QP] = {VIA_STATUS_RETRY_EXCEEDED, "the peer has no queue pair of that number; it may be destroyed"},
    [NAK_ACCESS] = {VIA_STATUS_REMOTE_ACCESS, "the peer refused the key, range, right or domain"},
    [NAK_QP_ACCESS] = {VIA_STATUS_REMOTE_INVALID_REQUEST, "the peer's queue pair lacks the right for this operation"},
    [NAK_TOO_LONG] = {VIA_STATUS_REMOTE_INVALID_REQUEST, "the message is longer than the peer's receive"},
    [NAK_MISALIGNED] = {VIA_STATUS_REMOTE_INVALID_REQUEST, "the address of an atomic is not a multiple of 8"},
    [NAK_BAD_RECEIVE] = {VIA_STATUS_REMOTE_OPERATION, "the peer's receive has a piece that it may not write"},
    [NAK_NO_SRQ] = {VIA_STATUS_REMOTE_INVALID_REQUEST, "the peer has no shared receive queue of that number"},
    [NAK_PATH_MTU] = {VIA_STATUS_REMOTE_INVALID_REQUEST, "the two queue pairs have different path MTUs"},
    [NAK_QKEY] = {VIA_STATUS_NO_DESTINATION, "the peer's queue pair has another qkey"},
    [NAK_UNKNOWN_SOURCE] = {VIA_STATUS_UNKNOWN_SOURCE,
                            "a read or a write needs the peer to have an address handle for us, and it has none"},
    [NAK_MISMATCH] = {VIA_STATUS_MISMATCH, "only one of the two queue pairs was made for unsolicited writes"},
};

enum via_status nak_status(enum nak nak)
{
    return verdicts[nak].status;
}

const char *nak_reason(enum nak nak)
{
    return verdicts[nak].reason;
}

uint64_t nak_patience_ns(const struct via_qp_attr *attr, enum nak nak, uint32_t rnr_delay_us)
{
    uint64_t tries = nak == NAK_NO_RECEIVE ? attr->rnr_retry_count : (uint64_t)attr->retry_count + 1;
    uint32_t each_us = nak == NAK_NO_RECEIVE ? rnr_delay_us : attr->retry_timeout_us;
    uint64_t total_ns;

    if (nak >= NAK_NO_QP || !tries)
        return 0;
    if (tries >= VIA_RETRY_FOREVER || each_us == VIA_RETRY_FOREVER ||
        __builtin_mul_overflow(tries * each_us, (uint64_t)NS_PER_US, &total_ns))
        return LINK_NEVER;
    return total_ns;
}
