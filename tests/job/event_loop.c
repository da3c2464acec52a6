/* Ranks that sleep only on the job's descriptor. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "job/state.h"
#include "scenario.h"

static long received, completed, losses;
static int loop;

/* Callbacks must not be left to the descriptor's timer. So once that is past its short delays, it is stopped. */
static void run_until(const long *counter, long count)
{
    while (*counter < count) {
        struct itimerspec timer;
        int fd = job->descriptor.timer_fd;

        lock_acquire(&job->lock);
        if (!timerfd_gettime(fd, &timer) && timer.it_value.tv_nsec > 100000000)
            timerfd_settime(fd, 0, &(struct itimerspec){0}, NULL);
        lock_release(&job->lock);
        REQUIRE(epoll_wait(loop, &(struct epoll_event){0}, 1, 60000) == 1);

        int result = draw(2) ? via_job_poll(job) : via_job_wait(job, 0);
        REQUIRE(result >= 0 || result == -ETIMEDOUT);
    }
}

/* Long enough for the timer to be stopped. */
static void idle(void)
{
    REQUIRE(via_job_poll(job) >= 0);
    usleep(120000);
    REQUIRE(via_job_poll(job) >= 0);
}

static void count(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    REQUIRE(is_filled(message->data, message->length, message->tag));
    received++;
}

static void note_return(void *context, int error)
{
    (void)context;
    REQUIRE(!error);
    completed++;
}

static void note_loss(struct via_job *from, int rank, void *context)
{
    (void)from, (void)rank, (void)context;
    losses++;
}

void event_loop(void)
{
    static uint8_t bytes[100 * KIB];
    long laps = 0;

    join((struct via_job_options){.receive = count, .lost = note_loss});
    fill(bytes, sizeof bytes, 0);
    loop = epoll_create1(EPOLL_CLOEXEC);
    REQUIRE(via_job_fd(job) == via_job_fd(job));
    REQUIRE(!epoll_ctl(loop, EPOLL_CTL_ADD, via_job_fd(job), &(struct epoll_event){.events = EPOLLIN | EPOLLET}));

    /* A token goes round, backwards, so that its first lap makes connections. */
    for (; laps < 30; laps++) {
        if (laps == 10)
            REQUIRE(!via_job_barrier(job));
        if (laps % 10 == 0)
            idle();
        if (self)
            run_until(&received, laps + 1);
        REQUIRE(
            !via_job_lend(job, (self + ranks - 1) % ranks, 0, bytes, laps % 3 ? 8 : sizeof bytes, note_return, NULL));
        run_until(&received, laps + 1);
        run_until(&completed, laps + 1);
    }
    for (int i = 0; i < 2; i++) {
        idle();
        REQUIRE(!via_job_send(job, self, 0, bytes, 8));
        run_until(&received, ++laps);
    }

    /* With nothing to do, it soon stays unreadable for a while. */
    REQUIRE(!via_job_drain(job));
    for (int wakings = 0; epoll_wait(loop, &(struct epoll_event){0}, 1, 20); wakings++)
        REQUIRE(wakings < 100 && via_job_poll(job) >= 0);
    idle();
    raise_flag((char[]){(char)('a' + self), 0});
    for (int rank = 0; rank < ranks && self == 1; rank++)
        await_flag((char[]){(char)('a' + rank), 0});
    if (self == 1)
        (void)raise(SIGKILL);
    run_until(&losses, 1);
    printf("survived\n");
    REQUIRE(via_job_leave(job) == -EOWNERDEAD);
}
