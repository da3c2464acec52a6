/* Deaths. Each rank stays connected to the next living one, so every death has an observer, who tells the others. */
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

/* The observer of an earlier death may be this very one, cut short. So the others hear of all that we have not told. */
static void tell_all(struct via_job *job)
{
    for (int i = 0; i < job->used_count; i++) {
        struct rank *dead = job->used[i];

        if (dead->state != RANK_DEAD || dead->is_announced)
            continue;
        dead->is_announced = true;
        for (int number = 0; number < job->size; number++) {
            struct rank *rank = number != job->rank && !is_dead(job, number) ? rank_use(job, number) : NULL;

            if (rank && !rank_append(rank, (struct trailer){.kind = RECORD_DEATH, .origin = (uint16_t)dead->number}, 0))
                rank_schedule(rank);
        }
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

    bool is_first = job->first_dead < 0;
    if (is_first)
        job->first_dead = rank->number;
    if (job->has_drained)
        return;
    /* Later ones mostly follow from the first, as ranks give up. */
    if (is_first)
        via_explain("rank %d has found that rank %d has died", job->rank, rank->number);
    if (is_observer)
        tell_all(job);
    if (job->watched == rank->number)
        job_watch_next(job);
}

int job_unless_lost(const struct via_job *job, bool is_over)
{
    if (is_over || !job->has_lost)
        return is_over;
    return job->has_drained ? -ECANCELED : job_refuse_dead(job, job->first_dead);
}

void rank_report_lost(struct rank *rank)
{
    struct via_job *job = rank->job;

    rank->is_reported_lost = job->has_lost = true;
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
