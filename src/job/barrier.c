/* Barriers, up a tree and down again. Each node has a tree of its own, so only its first rank uses the network.
 *
 * The top is a pair, each the other's parent, and so two ranks need only swap one record. */
#include "base/error.h"
#include "records.h"
#include "thread.h"
#include "together.h"
#include "transport.h"

/* Finds our neighbours in a tree of the group, whose first `tops` ranks are its top. */
static void join_tree(struct barrier *barrier, const struct group *group, int tops)
{
    int own = group->own, first_child = tops + own * TREE_FAN_OUT;

    for (int child = first_child; child < group->count && child < first_child + TREE_FAN_OUT; child++)
        barrier->children[barrier->child_count++] = group->ranks[child];
    if (own >= tops) {
        barrier->parent = group->ranks[(own - tops) / TREE_FAN_OUT];
    } else if (tops == 2 && group->count > 1) {
        barrier->parent = group->ranks[!own];
        barrier->is_at_top = true;
    }
}

void barrier_plan(struct via_job *job)
{
    job->barrier.parent = -1;
    if (job->node_count > 1 && !job->node.own)
        join_tree(&job->barrier, &job->firsts, 2);
    join_tree(&job->barrier, &job->node, job->node_count > 1 ? 1 : 2);
}

static struct counts sum(struct counts one, struct counts other)
{
    return (struct counts){one.sent + other.sent, one.received + other.received};
}

/* A plain barrier carries no counts, and so fits the fewest cache lines. */
bool barrier_take(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct barrier *barrier = &rank->job->barrier;
    struct phase *phase = &barrier->phases[(trailer.tag >> COLLECTIVE_KIND_BITS) % 2];
    struct counts counts = {0};

    phase->callers[collective_of(trailer.tag)] = rank->number + 1;
    if (trailer.length == sizeof counts)
        memcpy(&counts, payload, sizeof counts);
    if (rank->number == barrier->parent) {
        phase->above = counts;
        phase->has_parents = true;
    } else {
        phase->below = sum(phase->below, counts);
        phase->arrivals++;
    }
    return !trailer.length || trailer.length == sizeof counts;
}

static int tell(struct via_job *job, int number, const struct counts *counts)
{
    struct trailer trailer = {.kind = RECORD_BARRIER,
                              .length = counts ? sizeof *counts : 0,
                              .tag = collective_tag(job->barrier.number, job->collectives.kind)};
    struct rank *rank = rank_use(job, number);

    if (!rank)
        return job_failure(job);
    return rank->state == RANK_DEAD ? 0 : rank_tell(rank, trailer, counts);
}

/* Barriers and drains use the same records, and would let each other through. */
static int check_callers(struct via_job *job, const struct phase *phase)
{
    for (unsigned kind = COLLECTIVE_BARRIER; kind < COLLECTIVES; kind++)
        if (UNLIKELY(phase->callers[kind] && kind != job->collectives.kind))
            return collective_refuse(job, phase->callers[kind] - 1, kind);
    return 0;
}

static int has_children(struct via_job *job, void *phase)
{
    return job_unless_lost(job, ((struct phase *)phase)->arrivals == job->barrier.child_count);
}

static int has_parent(struct via_job *job, void *phase)
{
    return job_unless_lost(job, ((struct phase *)phase)->has_parents || job->barrier.parent < 0);
}

/* `total`, unless it is NULL, gets the sum of all ranks' counts. */
static int meet_all(struct via_job *job, struct counts *total)
{
    struct barrier *barrier = &job->barrier;
    struct phase *phase = &barrier->phases[barrier->number % 2];
    int error = job->has_lost ? job_refuse_dead(job, job->first_dead) : job_await(job, has_children, phase);

    if (!error)
        error = check_callers(job, phase);
    if (total)
        *total = sum(phase->below, job->counts);
    if (!error && barrier->parent >= 0)
        error = tell(job, barrier->parent, total);
    if (!error)
        error = job_await(job, has_parent, phase);
    if (error || (error = check_callers(job, phase)))
        return error;
    if (total)
        *total = barrier->is_at_top || barrier->parent < 0 ? sum(*total, phase->above) : phase->above;
    *phase = (struct phase){0};
    for (int i = 0; i < barrier->child_count; i++)
        tell(job, barrier->children[i], total);
    barrier->number++;
    return 0;
}

int job_barrier(struct via_job *job, enum collective kind)
{
    collective_begin(job, kind, 0);
    return collective_end(job, meet_all(job, NULL));
}

int via_job_barrier(struct via_job *job)
{
    job_enter(job);
    return OUTERMOST(job_exit(job, job_check_outside(job) ? -EDEADLK : job_barrier(job, COLLECTIVE_BARRIER)));
}

/* Ranks count at different times. But if all that had been sent by one count had been received by the one before,
 * nothing was on its way in between, and nobody was left to send. */
int job_drain(struct via_job *job, enum collective kind)
{
    struct counts last, now;

    collective_begin(job, kind, 0);

    int error = meet_all(job, &now);

    do {
        last = now;
        if (!error) {
            job_pass(job);
            error = meet_all(job, &now);
        }
    } while (!error && last.received != now.sent);
    return collective_end(job, error);
}

int via_job_drain(struct via_job *job)
{
    job_enter(job);
    return OUTERMOST(job_exit(job, job_check_outside(job) ? -EDEADLK : job_drain(job, COLLECTIVE_DRAIN)));
}
