/* Agreement among the survivors, whoever dies meanwhile.
 *
 * The *coordinator* is the lowest rank that has not been lost. In each of two steps, all send it a ballot, and it
 * answers with a verdict: whether all said yes. Each rank takes the first verdict for its own vote, and the second
 * decides. So once any rank has decided, all hold that value, and a new coordinator that starts again can only arrive
 * at the same. A rank that has decided no longer votes, and passes its verdict to a new coordinator instead. */
#include "base/error.h"
#include "records.h"
#include "thread.h"
#include "together.h"
#include "transport.h"

static bool is_lost(const struct via_job *job, int number)
{
    return job->ranks[number] && job->ranks[number]->is_reported_lost;
}

static void tell(struct via_job *job, int number, enum record_kind kind, struct ballot ballot)
{
    struct rank *rank = rank_use(job, number);

    if (rank && rank->state != RANK_DEAD)
        rank_tell(rank, (struct trailer){.kind = (uint8_t)kind, .length = sizeof ballot}, &ballot);
}

/* From the coordinator to all others, or from another rank to the coordinator. */
static void pass_on(struct via_job *job, enum record_kind kind, struct ballot ballot)
{
    if (job->agreement.coordinator != job->rank)
        tell(job, job->agreement.coordinator, kind, ballot);
    else if (kind == RECORD_VERDICT)
        for (int number = job->rank + 1; number < job->size; number++)
            tell(job, number, kind, ballot);
}

static void vote(struct via_job *job, uint32_t step, bool is_yes)
{
    job->agreement.ours = (struct ballot){step, is_yes};
    job->agreement.counted = job->rank + 1;
    pass_on(job, RECORD_BALLOT, job->agreement.ours);
}

static bool is_open(const struct agreement *agreement)
{
    return is_before(agreement->decided.step, agreement->ours.step);
}

static void take_verdict(struct via_job *job, struct ballot verdict)
{
    struct agreement *agreement = &job->agreement;

    if (!is_open(agreement) || !is_before(agreement->decided.step, verdict.step))
        return;
    if (agreement->coordinator == job->rank)
        pass_on(job, RECORD_VERDICT, verdict);
    if (verdict.step == agreement->decided.step + 1)
        vote(job, verdict.step + 1, verdict.is_yes);
    else
        agreement->decided = verdict;
}

static void count_ballots(struct via_job *job)
{
    struct agreement *agreement = &job->agreement;

    while (agreement->coordinator == job->rank && is_open(agreement)) {
        for (; agreement->counted < job->size; agreement->counted++) {
            const struct rank *rank = job->ranks[agreement->counted];

            if (rank && rank->ballot.step == agreement->ours.step)
                agreement->ours.is_yes &= rank->ballot.is_yes;
            else if (!is_lost(job, agreement->counted))
                return;
        }
        take_verdict(job, agreement->ours);
    }
}

bool agreement_take(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct ballot ballot;

    if (trailer.length != sizeof ballot)
        return false;
    memcpy(&ballot, payload, sizeof ballot);
    if (trailer.kind == RECORD_BALLOT)
        rank->ballot = ballot;
    else
        take_verdict(rank->job, ballot);
    count_ballots(rank->job);
    return true;
}

void agreement_note_loss(struct via_job *job)
{
    struct agreement *agreement = &job->agreement;

    if (is_lost(job, agreement->coordinator) && !job->has_drained) {
        while (is_lost(job, agreement->coordinator))
            agreement->coordinator++;
        if (agreement->decided.step)
            pass_on(job, RECORD_VERDICT, agreement->decided);
        if (is_open(agreement))
            vote(job, agreement->decided.step + 1, agreement->ours.is_yes);
    }
    count_ballots(job);
}

static int has_decided(struct via_job *job, void *unused)
{
    (void)unused;
    return !is_open(&job->agreement);
}

static int agree(struct via_job *job, bool is_yes)
{
    if (job->error)
        return job_failure(job);
    collective_begin(job, COLLECTIVE_AGREE, 0);
    vote(job, job->agreement.decided.step + 1, is_yes);
    count_ballots(job);

    int error = collective_end(job, job_await(job, has_decided, NULL));
    return error ? error : (int)job->agreement.decided.is_yes;
}

int via_job_agree(struct via_job *job, int yes)
{
    job_enter(job);
    return OUTERMOST(job_exit(job, job_check_outside(job) ? -EDEADLK : agree(job, yes)));
}
