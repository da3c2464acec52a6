#include "seat.h"

#include <sched.h>
#include <sys/resource.h>

#include "worker.h"

enum { REVIEW_NS = 200000, KEPT_WAITING_NS = 150000 };

static struct seat look(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return (struct seat){time_now(), time_on(CLOCK_THREAD_CPUTIME_ID), usage.ru_nivcsw};
}

static void move_away(void)
{
    int core = sched_getcpu();
    cpu_set_t allowed;

    if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed))
        return;

    cpu_set_t others = allowed;
    CPU_CLR((size_t)core, &others);
    if (!sched_setaffinity(0, sizeof others, &others))
        sched_setaffinity(0, sizeof allowed, &allowed);
}

void seat_review(struct seat *seat, uint64_t now_ns)
{
    if (now_ns < seat->seen_ns + REVIEW_NS)
        return;

    struct seat before = *seat;
    *seat = look();
    if (before.seen_ns && seat->preemptions != before.preemptions &&
        seat->seen_ns - before.seen_ns > seat->cpu_ns - before.cpu_ns + KEPT_WAITING_NS) {
        move_away();
        *seat = look();
    }
}
