#include "mtu.h"

#include "ranges.h"

enum {
    LOSSES_MAX = 3,
    CLOSE_ENOUGH = 8,
    PAUSE_MIN_NS = 50000,
    PAUSE_MAX_NS = 100000000,
};

void mtu_search(struct mtu *mtu, uint32_t route_size)
{
    mtu->ceiling = (uint32_t)least(route_size, MTU_MAX);
    mtu->bisecting = false;
    mtu->failures = 0;
    if (mtu->size > mtu->ceiling)
        mtu->size = mtu->ceiling >= MTU_BASE ? mtu->ceiling : 0;
}

void mtu_fix(struct mtu *mtu, uint32_t size)
{
    *mtu = (struct mtu){.size = (uint32_t)least(mtu->size, size), .ceiling = size, .fixed = true};
}

/* MTU_BASE goes first, so that data can start. The route's own limit is next, since it usually passes. Only then
 * does the search bisect. None of this needs ICMP, which firewalls drop. */
uint32_t mtu_next_probe(const struct mtu *mtu)
{
    if (mtu->probing)
        return 0;
    if (mtu->fixed)
        return mtu->size ? 0 : mtu->ceiling;
    if (!mtu->size)
        return MTU_BASE;
    if (mtu->ceiling < mtu->size + CLOSE_ENOUGH)
        return 0;
    return mtu->bisecting ? (mtu->size + mtu->ceiling + 1) / 2 : mtu->ceiling;
}

void mtu_probe_acked(struct mtu *mtu, uint32_t size)
{
    mtu->probing = false;
    mtu->failures = 0;
    mtu->waited_ns = 0;
    if (size <= greatest(mtu->ceiling, MTU_BASE))
        mtu->size = (uint32_t)greatest(mtu->size, size);
}

void mtu_probe_lost(struct mtu *mtu, uint32_t size, uint64_t now_ns)
{
    mtu->probing = false;
    if (!mtu->size) {
        uint64_t pause_ns = least(PAUSE_MAX_NS, PAUSE_MIN_NS + mtu->waited_ns / 4);
        mtu->due_ns = now_ns + pause_ns;
        mtu->waited_ns += pause_ns;
    } else if (!mtu->fixed && ++mtu->failures == LOSSES_MAX) {
        mtu->failures = 0;
        mtu->ceiling = (uint32_t)least(mtu->ceiling, size - 1);
        mtu->bisecting = true;
    }
}

bool mtu_observe(struct mtu *mtu, uint32_t largest_acked_size, uint32_t smallest_lost)
{
    if (smallest_lost && !mtu->fixed) {
        mtu->black_hole_size =
            mtu->black_hole_count ? (uint32_t)least(mtu->black_hole_size, smallest_lost) : smallest_lost;
        mtu->black_hole_count++;
    }
    if (largest_acked_size >= mtu->black_hole_size)
        mtu->black_hole_count = 0;
    if (mtu->black_hole_count < LOSSES_MAX)
        return false;
    mtu->black_hole_count = 0;
    mtu->size = 0;
    return true;
}
