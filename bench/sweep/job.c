/* The messages of a job of two ranks, under viaduct run -n 2. */
#include "way.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <viaduct/job.h>

static struct via_job *job;
static size_t placed;

static void check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", via_last_error());
}

static void *place(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)message, (void)context;
    return landing(placed++);
}

/* Short messages are copied to their place too, as the peers' are. */
static void receive(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    if (message->length <= VIA_JOB_EAGER_BYTES)
        memcpy(landing(arrived), message->data, message->length);
    arrived++;
}

static void take_back(void *lane, int error)
{
    check(error);
    note_completed(lane);
}

void way_open(void)
{
    require(plan.op == SEND && plan.pieces * plan.qps * plan.threads == 1);
    check(via_job_join(&(struct via_job_options){.receive = receive, .place = place}, &job));
}

void way_post(struct lane *lane, unsigned qp, const struct message *message)
{
    (void)qp;
    check(via_job_lend(job, !plan.end, 0, message->pieces[0].iov_base, plan.size, take_back, lane));
}

void way_expect(const struct message *message)
{
    (void)message;
}

void way_poll(struct lane *lane)
{
    (void)lane;
    check(via_job_poll(job));
}

void way_close(void)
{
    check(via_job_leave(job));
}
