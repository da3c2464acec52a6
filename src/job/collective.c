/* Finding out that ranks are in different collectives, or gave one different arguments.
 *
 * Perhaps none of them then gets what would show it. So a rank that has slept in one for a while tells the next rank
 * which it is, and somewhere in that ring two neighbours differ. */
#include "base/error.h"
#include "records.h"
#include "together.h"
#include "transport.h"

static const char *const calls[COLLECTIVES] = {
    [COLLECTIVE_BARRIER] = "via_job_barrier",       [COLLECTIVE_DRAIN] = "via_job_drain",
    [COLLECTIVE_ALL_TO_ALL] = "via_job_all_to_all", [COLLECTIVE_ALL_TO_ALL_V] = "via_job_all_to_all_v",
    [COLLECTIVE_ALL_GATHER] = "via_job_all_gather", [COLLECTIVE_ALL_REDUCE] = "via_job_all_reduce",
    [COLLECTIVE_AGREE] = "via_job_agree",           [COLLECTIVE_LEAVE] = "via_job_leave",
};

int collective_refuse(struct via_job *job, int rank, unsigned kind)
{
    return job_check(job, via_fail(-EPROTO,
                                   "rank %d called %s where rank %d called %s: all ranks must make the same collective "
                                   "calls, in the same order",
                                   job->rank, calls[job->collectives.kind], rank, calls[kind]));
}

int collective_refuse_arguments(struct via_job *job, int rank)
{
    unsigned kind = job->collectives.kind;

    return job_check(job,
                     via_fail(-EMSGSIZE, "ranks %d and %d gave different %s to %s", job->rank, rank,
                              kind == COLLECTIVE_ALL_REDUCE ? "counts, types or operations" : "lengths", calls[kind]));
}

bool collective_matches(struct via_job *job, int rank, unsigned kind, uint16_t arguments)
{
    if (kind != job->collectives.kind)
        return !collective_refuse(job, rank, kind);
    return arguments == job->collectives.arguments || !collective_refuse_arguments(job, rank);
}

/* After a death, ranks give up at different calls. */
static void compare(struct via_job *job)
{
    struct collectives *ours = &job->collectives;
    unsigned kind = collective_of(ours->heard);
    int lead = (int16_t)(ours->heard - collective_tag(ours->number, kind));

    if (!kind || lead > 0)
        return;
    if (!lead && ours->kind && job->first_dead < 0)
        collective_matches(job, ours->heard_from, kind, ours->heard_arguments);
    ours->heard = 0;
}

void collective_begin(struct via_job *job, enum collective kind, uint16_t arguments)
{
    job->collectives.number++;
    job->collectives.kind = (uint8_t)kind;
    job->collectives.arguments = arguments;
    job->collectives.has_told = false;
    compare(job);
}

int collective_end(struct via_job *job, int result)
{
    job->collectives.kind = COLLECTIVE_NONE;
    return result;
}

void collective_tell(struct via_job *job)
{
    struct collectives *ours = &job->collectives;
    struct rank *next = job->ranks[job->watched];

    if (!ours->kind || ours->has_told || job->first_dead >= 0 || job->has_drained || job->watched == job->rank || !next)
        return;
    ours->has_told = true;
    rank_tell(next,
              (struct trailer){.kind = RECORD_WAITING,
                               .length = sizeof ours->arguments,
                               .tag = collective_tag(ours->number, ours->kind)},
              &ours->arguments);
}

bool collective_hear(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct collectives *ours = &rank->job->collectives;

    if (trailer.length != sizeof ours->heard_arguments)
        return false;
    memcpy(&ours->heard_arguments, payload, sizeof ours->heard_arguments);
    ours->heard = trailer.tag;
    ours->heard_from = rank->number;
    compare(rank->job);
    return true;
}
