/* Agreeing, and aborting. */
#include <signal.h>

#include "job/state.h"
#include "scenario.h"

void agreements(void)
{
    join((struct via_job_options){0});
    for (int dissenter = 0; dissenter < ranks; dissenter++) {
        REQUIRE(via_job_agree(job, self + 2) == 1);
        REQUIRE(via_job_agree(job, self != dissenter) == 0);
    }
    REQUIRE(!via_job_leave(job));
}

/* It reads the step without the lock, which the program holds throughout an agreement. */
static __attribute__((no_sanitize("thread"))) void *die_at_step(void *step)
{
    while (*(volatile uint32_t *)&job->agreement.ours.step < (uintptr_t)step)
        sched_yield();
    (void)raise(SIGKILL);
    return NULL;
}

/* Ranks 0, 1 and the last die, in the midst of agreements from $STEP on, and so two coordinators do. Each survivor
 * prints its answers, for the test to compare, and leaves at once. */
void fatal_agreements(void)
{
    enum { ROUNDS = 40 };
    const char *first_step = getenv("STEP");
    char answers[ROUNDS + 1] = "";
    pthread_t killer;

    join((struct via_job_options){0});
    REQUIRE(first_step && !via_job_agree(job, 0));

    bool is_doomed = self < 2 || self == ranks - 1;
    uintptr_t step = strtoul(first_step, NULL, 10) + (self < 2 ? (uintptr_t)self : 9);
    REQUIRE(!is_doomed || !pthread_create(&killer, NULL, die_at_step, (void *)step));
    for (int round = 0; round < ROUNDS; round++) {
        if (is_doomed && round == ROUNDS - 1)
            pthread_join(killer, NULL);

        int answer = via_job_agree(job, self != round % ranks || round % 3);
        REQUIRE(answer >= 0 && (answer || round % 3 == 0));
        REQUIRE(!answer || round % 3 || round % ranks < 2 || round % ranks == ranks - 1);
        answers[round] = (char)('0' + answer);
    }
    printf("survived with %s\n", answers);
    REQUIRE(via_job_leave(job) == -EOWNERDEAD);
}

/* Rank 1 dies as soon as its all-gather has returned, which the others may or may not finish. They learn the same. */
void half_done(void)
{
    static uint8_t all[8 * 200 * KIB];
    size_t length = sizeof all / 8;

    join((struct via_job_options){0});
    fill(all + (size_t)self * length, length, (uint32_t)self);

    int error = via_job_all_gather(job, all + (size_t)self * length, all, length);
    if (self == 1)
        (void)raise(SIGKILL);
    REQUIRE(!error || error == -EOWNERDEAD);
    for (int from = 0; from < ranks && !error; from++)
        REQUIRE(is_filled(all + (size_t)from * length, length, (uint32_t)from));

    int answer = via_job_agree(job, !error);
    REQUIRE(answer == 0 || (answer == 1 && !error));
    REQUIRE(via_job_barrier(job) == -EOWNERDEAD && via_job_agree(job, 1) == 1);
    printf("survived with %d\n", answer);
    REQUIRE(via_job_leave(job) == -EOWNERDEAD);
}

static void give_in(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)context;
    printf("last words\n");
    via_job_abort(from, (int)message->tag);
}

/* The last rank aborts with $STATUS, while the others are away from the job for good. */
void aborts(void)
{
    const char *status = getenv("STATUS");

    join((struct via_job_options){.receive = give_in});
    REQUIRE(status);
    if (self == ranks - 1 && !via_job_send(job, self, (unsigned)strtoul(status, NULL, 10), NULL, 0))
        via_job_wait(job, VIA_FOREVER);
    await_flag("never");
}

/* The same, after rank 0 has died. */
void aborts_late(void)
{
    join((struct via_job_options){0});
    if (self == 0)
        _exit(0);
    REQUIRE(via_job_barrier(job) == -EOWNERDEAD);
    if (self == 1)
        via_job_abort(job, 9);
    await_flag("never");
}
