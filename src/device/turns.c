#include "turns.h"

enum {
    TURN_NS = 200000,
    TURN_START_NS = 20000, /* a thread that comes later in a turn was not kept from working, and need not wait */
    CHECK_NS = 1000,
    HANDOVERS_PER_CLOCK = 16,
    FREQUENT_NS = 15000, /* turns are tried if handovers come closer than this */
    /* Of the periods that are compared. The first must outlast the burst in which a backlog is worked off. */
    PLAIN_NS = 400000,
    TRIAL_NS = 8000000,
    LONGEST_BACKOFF_NS = NS_PER_S,
};

static uint32_t work_of(const struct turns *turns)
{
    return atomic_load_explicit(&turns->work, memory_order_relaxed);
}

void turns_await(const struct turns *turns)
{
    uint64_t began_ns = atomic_load_explicit(&turns->began_ns, memory_order_relaxed);
    uint64_t now_ns = began_ns ? read_clock_ns(CLOCK_MONOTONIC) : 0;

    if (!began_ns || now_ns - began_ns >= TURN_START_NS)
        return;
    for (uint32_t work = work_of(turns), before = ~work; work != before && now_ns - began_ns < TURN_NS;) {
        /* Each check costs the other thread a cache miss, so they become ever rarer. */
        uint64_t check_ns = least(now_ns + CHECK_NS + (now_ns - began_ns) / 4, began_ns + TURN_NS);

        while ((now_ns = read_clock_ns(CLOCK_MONOTONIC)) < check_ns)
            cpu_relax();
        before = work;
        work = work_of(turns);
    }
}

void turns_note_handover(struct turns *turns)
{
    if (turns->began_ns || ++turns->handovers % HANDOVERS_PER_CLOCK == 0)
        turns_decide(turns, read_clock_ns(CLOCK_MONOTONIC));
}

/* Returns whether the next one has turns. */
static bool end_period(struct turns *turns, uint64_t now_ns)
{
    uint64_t elapsed_ns = now_ns - turns->period_ns;
    uint64_t rate = (uint64_t)(work_of(turns) - turns->period_work) * NS_PER_MS / elapsed_ns;
    bool are_frequent = elapsed_ns < (uint64_t)turns->handovers * FREQUENT_NS;

    turns->handovers = 0;
    turns->period_work = work_of(turns);
    turns->period_ns = now_ns;
    if (!turns->began_ns) {
        turns->plain_rate = rate;
        return rate && are_frequent && !backoff_is_on(&turns->backoff, now_ns);
    }
    if (rate < turns->plain_rate + turns->plain_rate / 4)
        backoff_fail(&turns->backoff, now_ns, TRIAL_NS, LONGEST_BACKOFF_NS);
    return false;
}

void turns_decide(struct turns *turns, uint64_t now_ns)
{
    bool are_taken = turns->began_ns;

    if (now_ns - turns->period_ns >= (are_taken ? TRIAL_NS : PLAIN_NS))
        are_taken = end_period(turns, now_ns);
    atomic_store_explicit(&turns->began_ns, are_taken ? now_ns : 0, memory_order_relaxed);
}
