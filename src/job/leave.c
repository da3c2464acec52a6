/* Leaving and aborting. */
#include "leave.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "thread.h"
#include "together.h"
#include "transport.h"

void job_destroy(struct via_job *job)
{
    for (int i = 0; i < job->used_count; i++)
        rank_free(job->used[i]);
    descriptor_close(&job->descriptor);
    if (job->nic)
        via_nic_close(job->nic);
    for (struct sendbuf *sendbuf; (sendbuf = STAILQ_FIRST(&job->free_sendbufs)); free(sendbuf))
        STAILQ_REMOVE_HEAD(&job->free_sendbufs, entry);
    if (job->launcher.close)
        job->launcher.close();
    free((void *)job->ranks);
    free((void *)job->used);
    free(job->contacts);
    free(job->nodes);
    free(job->node_of);
    free(job->node_ranks);
    free(job->spares);
    free(job->first_ranks);
    free(job->shares.scratch);
    lock_fini(&job->lock);
    free(job);
}

static int has_sent_all(struct via_job *job, void *unused)
{
    (void)unused;
    for (int i = 0; i < job->used_count; i++) {
        struct rank *rank = job->used[i];

        if (rank->state != RANK_DEAD && rank->posted != rank->completed && !rank->is_pending &&
            rank->posted != rank->last_signalled)
            rank_owe_report(rank); /* its completion speaks for all before it */
        if (rank->is_pending || !STAILQ_EMPTY(&rank->out.long_sends) ||
            (rank->state != RANK_DEAD && rank->posted != rank->completed))
            return 0;
    }
    return 1;
}

/* Whoever passes the last barrier knows that all have drained, and that none will take our going for a death. After a
 * death there is no barrier, and we only see our own messages off. */
static void finish(struct via_job *job, bool has_drained)
{
    job->is_leaving = true;
    job->has_drained = has_drained;
    if (has_drained) {
        job_barrier(job, COLLECTIVE_LEAVE);
    } else {
        job_tell_first_death(job);
        job_await(job, has_sent_all, NULL);
    }
}

int via_job_leave(struct via_job *job)
{
    char reason[sizeof job->reason];

    if (job_check_outside(job))
        return OUTERMOST(-EDEADLK);

    job_enter(job);

    int error = job_exit(job, job_drain(job, COLLECTIVE_LEAVE));
    snprintf(reason, sizeof reason, "%s", via_last_error());
    if (job->options.statistics)
        via_job_print(job, stderr);
    job_enter(job);
    finish(job, !error);
    job_thread_stop(job);
    lock_release(&job->lock);
    job_destroy(job);
    if (error)
        via_fail(error, "%s", reason);
    return OUTERMOST(error == -EOWNERDEAD ? already_explained(error) : error);
}

void via_job_abort(struct via_job *job, int status)
{
    status = status > 0 && status <= UINT8_MAX ? status : EXIT_FAILURE;
    (void)fflush(NULL);
    if (job->launcher.abort)
        job->launcher.abort(&job->launcher, status);
    _exit(status);
}
