/* From docs/jobs.md of release 0.1.0. Each rank sends to the next in every way. */
#include <viaduct/job.h>

#include "program.h"

enum { SHORT, LONG, BROADCAST, TAGS, RANKS_MAX = 8 };

static char lent[VIA_JOB_EAGER_BYTES + 1] = "long", landed[sizeof lent];
static int received[TAGS];

static void receive(struct via_job *job, const struct via_job_message *message, void *context)
{
    (void)context;
    require(via_job_barrier(job) == -EDEADLK);
    require((message->data == landed) == (message->tag == LONG));
    received[message->tag]++;
    if (message->tag == SHORT)
        printf("rank %d says %s\n", message->source, (const char *)message->data);
}

static void *place(struct via_job *job, const struct via_job_message *message, void *context)
{
    (void)job;
    require(message->length == sizeof landed);
    return context;
}

static void returned(void *pending, int error)
{
    require(!error);
    --*(int *)pending;
}

static void done(struct via_job_channel *channel, int error, void *pending)
{
    (void)channel;
    returned(pending, error);
}

int main(void)
{
    struct via_job_channel *outgoing, *incoming;
    struct via_job_statistics statistics;
    const struct via_job_node *nodes;
    struct via_job *job;
    int out[RANKS_MAX], in[RANKS_MAX], put = -1, pending = 3;

    check(via_job_join(&(struct via_job_options){.receive = receive, .place = place, .context = landed}, &job));
    int rank = via_job_rank(job), size = via_job_size(job), next = (rank + 1) % size, last = (rank + size - 1) % size;
    require(size <= RANKS_MAX && via_job_nodes(job, &nodes) == 1 && nodes[via_job_node_of(job, 0)].rank_count == size);

    check(via_job_send(job, next, SHORT, "hello", 6));
    check(via_job_lend(job, next, LONG, lent, sizeof lent, returned, &pending));
    check(via_job_broadcast(job, BROADCAST, "all", 4));

    struct via_job_channel_options end = {
        .rank = next, .outgoing = 1, .buffer = &rank, .length = sizeof rank, .done = done, .context = &pending};
    check(via_job_channel_open(job, &end, &outgoing));
    end.rank = last, end.outgoing = 0, end.buffer = &put;
    check(via_job_channel_open(job, &end, &incoming));
    check(via_job_channel_put(outgoing));
    check(via_job_channel_ready(incoming));
    while (pending)
        check(via_job_wait(job, PATIENCE_MS));
    require(put == last);
    check(via_job_channel_close(outgoing));

    for (int i = 0; i < size; i++)
        out[i] = 10 * rank + i;
    check(via_job_all_to_all(job, out, in, sizeof *out));
    for (int i = 0; i < size; i++)
        require(in[i] == 10 * i + rank);
    check(via_job_barrier(job));
    check(via_job_drain(job));
    require(received[SHORT] == 1 && received[LONG] == 1 && received[BROADCAST] == size - 1 && !strcmp(landed, lent));
    check(via_job_query(job, next, &statistics));
    require(statistics.bytes_sent > sizeof lent);
    check(via_job_leave(job));
    return 0;
}
