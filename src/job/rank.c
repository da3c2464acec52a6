/* What we keep for each rank, and the failures that end a job for us. */
#include <stdlib.h>

#include "records.h"
#include "share.h"
#include "together.h"
#include "transport.h"

int job_check(struct via_job *job, int result)
{
    if (result < 0 && !job->error) {
        job->error = result;
        snprintf(job->reason, sizeof job->reason, "%s", via_last_error());
        descriptor_raise(job);
    }
    return result;
}

int job_failure(const struct via_job *job)
{
    return via_fail(job->error, "the job has failed: %s", job->reason);
}

void *job_allocate(struct via_job *job, size_t bytes)
{
    void *memory = calloc(1, bytes);

    if (!memory)
        job_check(job, via_fail(-ENOMEM, "cannot allocate %zu bytes", bytes));
    return memory;
}

struct rank *rank_use(struct via_job *job, int number)
{
    struct rank *rank = job->ranks[number];

    if (rank || !(rank = job_allocate(job, sizeof *rank)))
        return rank;
    rank->job = job;
    rank->number = number;
    rank->is_near = job->node_of[number] == job->node_of[job->rank];
    STAILQ_INIT(&rank->out.sendbufs);
    STAILQ_INIT(&rank->out.long_sends);
    STAILQ_INIT(&rank->finished);
    STAILQ_INIT(&rank->share.early);
    STAILQ_INIT(&rank->share.reads);
    rank->out.heard = (struct report){.granted = 1, .indexes = {(uint16_t)job->rank}};
    rank_open_inbound(rank);
    job->used[job->used_count++] = job->ranks[number] = rank;
    return rank;
}

int rank_check_number(const struct via_job *job, int number)
{
    if (number >= 0 && number < job->size)
        return 0;
    return via_fail(-EINVAL, "there is no rank %d in a job of %d", number, job->size);
}

int job_check_tag(const struct via_job *job, unsigned tag)
{
    if (job->error)
        return job_failure(job);
    return tag <= VIA_JOB_TAG_MAX ? 0 : via_fail(-EINVAL, "a tag is at most %d, not %u", VIA_JOB_TAG_MAX, tag);
}

int rank_choose(struct via_job *job, int number, unsigned tag, struct rank **rank)
{
    if (rank_check_number(job, number))
        return -EINVAL;
    *rank = rank_use(job, number);

    int error = job_check_tag(job, tag);
    return error || (*rank)->state != RANK_DEAD ? error : job_refuse_dead(job, number);
}

/* The program's functions are not called any more. */
void rank_free(struct rank *rank)
{
    struct long_send *long_send;

    STAILQ_FOREACH(long_send, &rank->out.long_sends, entry)
        long_send->returned = NULL;
    rank_end_long_sends(rank, -ECANCELED);
    rank_drop_fetches(rank);
    puts_free(rank);
    share_drop_parts(rank);
    /* The NIC may still be writing from these, so they are freed after it. */
    STAILQ_CONCAT(&rank->job->free_sendbufs, &rank->out.sendbufs);
    free(rank);
}
