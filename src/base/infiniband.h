/* InfiniBand's codes and sizes, which both the front ends and RoCE's transport need. */
#pragma once

#include <stdint.h>

enum { PATH_MTU_MIN = 256, PATH_MTU_MAX = 4096, RNR_TIMER_CODES = 32 };

/* Why the connection manager rejects a connection, or a look-up. */
enum {
    REJECT_NO_RESOURCES = 3,
    REJECT_TIMEOUT = 4,
    REJECT_BAD_ID = 6,
    REJECT_NO_SERVICE = 8,
    REJECT_BAD_SERVICE_TYPE = 9,
    REJECT_STALE = 10,
    REJECT_BAD_MTU = 26,
    REJECT_CONSUMER = 28,
    REJECT_ECE = 35,
};
enum { LOOK_UP_UNSUPPORTED = 1, LOOK_UP_REJECTED };

/* The time between tries for a receive: 10, 20, 30, 40, 60, 80, 120 us and so on. Code 0 is the longest. */
static inline uint32_t rnr_timer_us(unsigned code)
{
    unsigned step = code % RNR_TIMER_CODES ? code % RNR_TIMER_CODES : RNR_TIMER_CODES;

    return step == 1 ? 10 : (step % 2 ? 15U : 10U) << step / 2;
}

/* The largest that RoCE can use on an interface with this MTU, which is 0 if it is unknown. */
static inline uint32_t path_mtu_within(uint32_t interface_mtu)
{
    enum { HEADER_BYTES = 96 }; /* as Linux reckons them */
    uint32_t mtu = PATH_MTU_MAX;

    while (interface_mtu && mtu > PATH_MTU_MIN && mtu + HEADER_BYTES > interface_mtu)
        mtu /= 2;
    return mtu;
}

/* Verbs and the connection manager count from 1, for PATH_MTU_MIN. */
static inline unsigned path_mtu_code(uint32_t mtu)
{
    return (unsigned)__builtin_ctz(mtu / PATH_MTU_MIN) + 1;
}
