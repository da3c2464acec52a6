/* Deaths. Each rank stays connected to the next living one, so every death has an observer, who tells the others. */
#include "base/error.h"
#include "records.h"
#include "together.h"
#include "transport.h"

static bool is_dead(const struct via_job *job, int number)
{
    return job->ranks[number] && job->ranks[number]->state == RANK_DEAD;
}

void job_watch_next(struct via_job *job)
{
    do
        job->watched = (job->watched + 1) % job->size;
    while (job->watched != job->rank && is_dead(job, job->watched));

    struct rank *rank = job->watched != job->rank ? rank_use(job, job->watched) : NULL;
    if (rank)
        rank_schedule(rank);
}

static void tell_of_death(struct rank *rank, int dead)
{
    if (rank && !rank_append(rank, (struct trailer){.kind = RECORD_DEATH, .origin = (uint16_t)dead}, NULL))
        rank_schedule(rank);
}

void job_tell_first_death(struct via_job *job)
{
    for (int i = 0; i < job->used_count && job->first_dead >= 0; i++)
        if (job->used[i]->state == RANK_CONNECTED)
            tell_of_death(job->used[i], job->first_dead);
}

/* The observer of an earlier death may be this very one, cut short. So the others hear of all that we have not told. */
static void tell_all(struct via_job *job)
{
    for (int i = 0; i < job->used_count; i++) {
        struct rank *dead = job->used[i];

        if (dead->state != RANK_DEAD || dead->is_announced)
            continue;
        dead->is_announced = true;
        for (int number = 0; number < job->size; number++)
            if (number != job->rank && !is_dead(job, number))
                tell_of_death(rank_use(job, number), dead->number);
    }
}

void rank_die(struct rank *rank, bool is_observer)
{
    struct via_job *job = rank->job;

    if (rank->state == RANK_DEAD)
        return;
    rank_hang_up(rank);
    rank_drop_sendbufs(rank);
    rank->state = RANK_DEAD;
    rank->has_news = true;
    if (job->first_dead < 0)
        job->first_dead = rank->number;
    if (job->has_drained)
        return;
    if (is_observer)
        tell_all(job);
    if (job->watched == rank->number)
        job_watch_next(job);
}

void rank_hear_of_death(struct rank *teller, int number)
{
    struct via_job *job = teller->job;
    struct rank *dead = number != job->rank ? rank_use(job, number) : NULL;

    if (!dead)
        return;
    rank_die(dead, false);
    if (job->first_dead == teller->number && !job->has_explained_death)
        job->first_dead = number; /* which the teller has outlived */
}

/* Later deaths mostly follow from the first, as ranks give up. */
static void explain_first_death(struct via_job *job)
{
    if (!job->has_explained_death && !job->has_drained)
        via_explain("rank %d has found that rank %d has died", job->rank, job->first_dead);
    job->has_explained_death = true;
}

int already_explained(int error)
{
    failure_take(error);
    return error;
}

int job_refuse_dead(struct via_job *job, int number)
{
    explain_first_death(job);
    return already_explained(via_fail(-EOWNERDEAD, "rank %d has found that rank %d has died", job->rank, number));
}

int job_unless_lost(struct via_job *job, bool is_over)
{
    if (is_over || !job->has_lost)
        return is_over;
    return job->has_drained ? -ECANCELED : job_refuse_dead(job, job->first_dead);
}

void rank_report_lost(struct rank *rank)
{
    struct via_job *job = rank->job;

    rank->is_reported_lost = job->has_lost = true;
    explain_first_death(job);
    job->depth = 1;
    rank_drop_fetches(rank);
    rank_take_back_credits(rank);
    rank_end_long_sends(rank, -EOWNERDEAD);
    puts_fail(rank);
    agreement_note_loss(job);
    if (job->options.lost && !job->has_drained) {
        job->callbacks++;
        job->options.lost(job, rank->number, job->options.context);
    }
}
