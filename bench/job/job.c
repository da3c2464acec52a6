#include "works.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <viaduct/job.h>

enum { EVEN, ODD, VALUE, TAGS }; /* a rank may be one round of all-to-all ahead */

static struct via_job *job;
static long unclaimed[TAGS], loans;
static double agreed;

static void check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", via_last_error());
}

static void *place(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    return message->tag == VALUE ? (void *)&agreed : in + (size_t)message->source * size;
}

/* Short messages are copied to their place too, as MPI's are. */
static void receive(struct via_job *from, const struct via_job_message *message, void *context)
{
    void *to = place(from, message, context);

    if (to != message->data)
        memcpy(to, message->data, message->length);
    unclaimed[message->tag]++;
}

static void claim(unsigned tag, long count)
{
    while (unclaimed[tag] < count)
        check(via_job_wait(job, VIA_FOREVER));
    unclaimed[tag] -= count;
}

static void take_back(void *context, int error)
{
    (void)context;
    check(error);
    loans--;
}

static void await_loans(long most)
{
    while (loans > most)
        check(via_job_wait(job, VIA_FOREVER));
}

static void start(int target, unsigned tag)
{
    const char *bytes = out + (size_t)target * size;

    if (size <= VIA_JOB_EAGER_BYTES) {
        check(via_job_send(job, target, tag, bytes, size));
        return;
    }
    await_loans(WINDOW - 1);
    loans++;
    check(via_job_lend(job, target, tag, bytes, size, take_back, NULL));
}

void begin(void)
{
    check(via_job_join(&(struct via_job_options){.receive = receive, .place = place}, &job));
    rank = via_job_rank(job);
    ranks = via_job_size(job);
    if (via_job_nodes(job, NULL) != (host_address(true) ? 2 : 1))
        errx(EXIT_FAILURE, "the ranks are not on the hosts that they should be on");
}

void end(void)
{
    check(via_job_leave(job));
}

double agree(double value)
{
    if (rank == 0) {
        check(via_job_broadcast(job, VALUE, &value, sizeof value));
        return value;
    }
    claim(VALUE, 1);
    return agreed;
}

void pingpong(long count)
{
    for (long i = 0; i < 2 * count; i++)
        if (i % 2 == rank)
            start(!rank, EVEN);
        else
            claim(EVEN, 1);
    await_loans(0);
}

void stream(long count)
{
    for (long i = 0; i < count && rank == 0; i++)
        start(1, EVEN);
    claim(EVEN, rank ? count : 0);
    await_loans(0);
}

void barrier(long count)
{
    for (long i = 0; i < count; i++)
        check(via_job_barrier(job));
}

void alltoall(long count)
{
    for (long i = 0; i < count; i++)
        check(via_job_all_to_all(job, out, in, size));
}

void alltoallv(long count)
{
    size_t out_lengths[ranks], in_lengths[ranks];

    for (int other = 0; other < ranks; other++) {
        out_lengths[other] = uneven_length(rank, other);
        in_lengths[other] = uneven_length(other, rank);
    }
    for (long i = 0; i < count; i++)
        check(via_job_all_to_all_v(job, out, out_lengths, in, in_lengths));
}

void allgather(long count)
{
    for (long i = 0; i < count; i++)
        check(via_job_all_gather(job, out, in, size));
}

void allreduce(long count)
{
    for (long i = 0; i < count; i++)
        check(via_job_all_reduce(job, out, in, size / sizeof(double), VIA_JOB_DOUBLE, VIA_JOB_SUM));
}

void pairwise(long count)
{
    for (long i = 0; i < count; i++) {
        for (int step = 1; step < ranks; step++)
            start((rank + step) % ranks, i % 2 ? ODD : EVEN);
        memcpy(in + (size_t)rank * size, out + (size_t)rank * size, size);
        claim(i % 2 ? ODD : EVEN, ranks - 1);
        await_loans(0);
    }
}
