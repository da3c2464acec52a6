/* Leaves its job from an exit handler that runs after the library's own. */
#include <stdio.h>
#include <stdlib.h>
#include <viaduct/job.h>

static struct via_job *job;

static void leave(void)
{
    if (job && !via_job_leave(job))
        puts("left");
}

int main(void)
{
    return atexit(leave) || via_job_join(NULL, &job);
}
