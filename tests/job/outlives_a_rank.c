/* A program like any other, whose failures are therefore explained. Rank 2 dies, and the rest keep calling the job. */
#include <signal.h>
#include <viaduct/job.h>

int main(void)
{
    static char out[8 * 10000], in[sizeof out];
    struct via_job *job;

    if (via_job_join(NULL, &job))
        return 1;
    for (int round = 0; round < 20; round++) {
        if (round == 3 && via_job_rank(job) == 2)
            (void)raise(SIGKILL);
        if (via_job_all_to_all(job, out, in, sizeof out / 8))
            via_job_send(job, 2, 0, NULL, 0);
    }
    via_job_leave(job);
    return 0;
}
