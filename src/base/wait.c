#include "wait.h"

#include "fd.h"

enum {
    SWITCH_NS = 1500,   /* a yield that takes this long let another thread run */
    SLICE_NS = 1000000, /* one that takes this long let a thread run that does not yield */
    TURN_NS = 250000,   /* added to that for each neighbour */
    CROWDING_MAX = 8,   /* yields that find the core free, before we spin again */
    YIELDS_MIN = 64,    /* at least: on a crowded core, other threads use up the time for spinning */
    BACKOFF_FIRST_NS = 750000,
    BACKOFF_MAX_NS = 12000000,
    SLEEP_FIRST_NS = 1000000,
};

/* If another thread keeps the core for whole time slices, yielding loses a slice each time, while a sleeper is woken
 * promptly. One or two such slices may be chance. */
static bool is_yielding_futile(const struct wait_history *history, uint64_t now_ns)
{
    return backoff_is_on(&history->backoff, now_ns) && history->backoff.delay_ns > 2 * BACKOFF_FIRST_NS;
}

enum wait_step wait_decide(struct wait *wait, enum wait_look look, uint64_t now_ns)
{
    struct wait_idle *idle = &wait->idle;

    if (now_ns >= wait->deadline_ns)
        return WAIT_TIME_OUT;
    idle->now_ns = now_ns;
    if (!idle->since_ns)
        idle->since_ns = now_ns;

    bool has_time = now_ns - idle->since_ns < wait->spin_ns;
    if (!idle->sleep_ns && !wait->history && has_time)
        return look == WAIT_CROWDED ? WAIT_YIELD : WAIT_SPIN;
    if (!idle->sleep_ns && wait->history && !is_yielding_futile(wait->history, now_ns) &&
        ((!wait->is_brief && ++idle->yields < YIELDS_MIN) || has_time))
        return WAIT_YIELD;
    idle->sleep_ns =
        wait->sleep_max_ns ? least(greatest(2 * idle->sleep_ns, SLEEP_FIRST_NS), wait->sleep_max_ns) : WAIT_NEVER;
    return WAIT_SLEEP;
}

void wait_note_yield(struct wait_history *history, uint64_t start_ns, uint64_t end_ns)
{
    struct backoff *backoff = &history->backoff;
    uint64_t taken_ns = end_ns - start_ns;

    history->crowding = taken_ns >= SWITCH_NS ? CROWDING_MAX : (unsigned)excess(history->crowding, 1);
    if (taken_ns >= SLICE_NS + (uint64_t)history->neighbours * TURN_NS) {
        /* The yield itself is no part of the time between failures, however long the kernel's slices are. */
        backoff_fail(backoff, start_ns, BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
        backoff->until_ns += taken_ns;
    } else {
        /* Two or three prompt yields make up for a failure. */
        backoff->delay_ns = backoff->delay_ns > BACKOFF_FIRST_NS / 2 ? backoff->delay_ns / 4 * 3 : 0;
    }
}

int wait_on_fds(struct pollfd *fds, size_t count, uint64_t until_ns)
{
    bool is_timed = until_ns != WAIT_NEVER;
    struct timespec left = timespec_of(is_timed ? excess(until_ns, read_clock_ns(CLOCK_MONOTONIC)) : 0);

    return fd_poll(fds, count, is_timed ? &left : NULL) < 0 && errno == EINTR ? -EINTR : 0;
}
