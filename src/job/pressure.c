/* What keeps memory bounded, and ranks from waiting in a circle, although receive functions never wait to send.
 *
 * What they send without credit, or had to copy, is our *backlog*. Once that exceeds the pool's size, and until it is
 * half that, we have an *urgency*: the depth of the deepest message that has added to it since. Then the program's own
 * sends wait, and we take records only from ranks that have a backlog for us and are at least as urgent.
 *
 * So pressure passes back along a chain of ranks, to the one where the messages start. And the most urgent rank in the
 * job is refused by nobody, so it always gets rid of its backlog. */
#include "records.h"
#include "transport.h"

uint32_t rank_urgency(const struct rank *rank)
{
    return rank->out.backlog ? rank->job->urgency : 0;
}

static void announce(struct rank *rank)
{
    if (rank_urgency(rank) != rank->in.ours.urgency)
        rank_owe_report(rank);
}

static void set_urgency(struct via_job *job, uint8_t urgency)
{
    job->urgency = urgency;
    for (int i = 0; i < job->used_count; i++)
        announce(job->used[i]);
}

void rank_add_backlog(struct rank *rank, size_t bytes)
{
    struct via_job *job = rank->job;
    uint8_t depth = job->depth ? job->depth : 1;

    rank->out.backlog += bytes;
    job->backlog += bytes;
    if ((job->urgency || job->backlog > job->options.pool_bytes) && depth > job->urgency)
        set_urgency(job, depth);
    announce(rank);
}

void rank_remove_backlog(struct rank *rank, size_t bytes)
{
    struct via_job *job = rank->job;

    rank->out.backlog -= bytes;
    job->backlog -= bytes;
    if (job->urgency && job->backlog <= job->options.pool_bytes / 2)
        set_urgency(job, 0);
    announce(rank);
}
