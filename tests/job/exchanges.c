/* All to all. */
#include <signal.h>
#include <stdio.h>

#include "scenario.h"

enum { LONGEST = 70 * KIB + 1, QUESTION = 1 };

static uint8_t out[16 * LONGEST], in[16 * LONGEST];
static long answers;

static uint32_t seed_of(uint32_t round, int from, int to)
{
    return (round * RANKS_MAX + (uint32_t)from) * RANKS_MAX + (uint32_t)to;
}

static int swap(uint32_t round, size_t length)
{
    size_t bytes = (size_t)ranks * length;

    REQUIRE(bytes < sizeof in);
    for (int to = 0; to < ranks; to++)
        fill(out + (size_t)to * length, length, seed_of(round, self, to));
    in[bytes] = '!';

    int error = via_job_all_to_all(job, out, in, length);
    memset(out, 0, bytes);
    for (int from = 0; from < ranks && !error; from++)
        REQUIRE(is_filled(in + (size_t)from * length, length, seed_of(round, from, self)));
    REQUIRE(in[bytes] == '!');
    return error;
}

static void answer(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)context;
    if (message->tag == QUESTION)
        REQUIRE(!via_job_send(from, message->source, 0, NULL, 0));
    else
        answers++;
}

static void *refuse_to_place(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    REQUIRE(!message); /* shares are none of the program's */
    return NULL;
}

void exchanges(void)
{
    static const size_t lengths[] = {
        8, 0, 1, 255, 256, LONGEST, 256, 257, VIA_JOB_EAGER_BYTES, VIA_JOB_EAGER_BYTES + 1};
    enum { LENGTHS = sizeof lengths / sizeof *lengths };

    join((struct via_job_options){.receive = answer, .place = refuse_to_place, .pool_bytes = SMALL_POOL});
    for (uint32_t round = 0; round < 2 * LENGTHS; round++) {
        /* The answer comes from a rank that may be in the exchange already, and so from behind its share. */
        if (!draw(3)) {
            answers = 0;
            REQUIRE(!via_job_send(job, (int)draw((uint32_t)ranks), QUESTION, NULL, 0));
            await_count(&answers, 1);
        }
        REQUIRE(!swap(round, lengths[round % LENGTHS]));
    }
    REQUIRE(!via_job_leave(job));
}

/* A rank that does not see it for itself sees the other go. */
void uneven_exchange(void)
{
    join((struct via_job_options){0});

    int error = swap(0, self ? 8 : LONGEST);
    REQUIRE(error == -EOWNERDEAD || error == -EMSGSIZE);
    if (error == -EMSGSIZE)
        REQUIRE(puts(via_last_error()) >= 0);
    REQUIRE(via_job_leave(job) == error);
}

static int make_call(char call)
{
    switch (call) {
    case 'b':
        return via_job_barrier(job);
    case 'd':
        return via_job_drain(job);
    case 'x':
        return swap(1, 8);
    case 'g':
        return via_job_all_gather(job, out, in, 8);
    case 'r':
        return via_job_all_reduce(job, out, in, 1, VIA_JOB_DOUBLE, VIA_JOB_SUM);
    case 'a':
        return via_job_agree(job, 1);
    default:
        return 0;
    }
}

/* The last rank makes one of the $CALLS, and the others the other. With l, they only leave. */
void mismatched_calls(void)
{
    join((struct via_job_options){0});
    REQUIRE(!via_job_barrier(job) && !swap(0, 8));

    const char *calls = getenv("CALLS");
    REQUIRE(calls);

    char call = calls[self == ranks - 1];
    int error = make_call(call);
    int last_error = via_job_leave(job);

    REQUIRE(last_error != -EPROTO || puts(via_last_error()) >= 0);
    REQUIRE(call == 'l' || (call == 'a' && error == 1) || error == -EPROTO || error == -EOWNERDEAD);
    REQUIRE(last_error == -EPROTO || last_error == -EOWNERDEAD);
}

/* Rank 0 waits in a barrier for the others, and they for the test. */
void waits_in_barrier(void)
{
    join((struct via_job_options){0});
    if (self)
        await_flag("go");
    REQUIRE(!via_job_barrier(job) && !via_job_leave(job));
}

static void die(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)message, (void)context;
    (void)raise(SIGKILL);
}

/* Rank 1 dies in the middle of one. */
void fatal_exchange(void)
{
    int error = 0;

    join((struct via_job_options){.receive = die});
    for (uint32_t round = 0; !error; round++) {
        if (round == 3 && self == 0)
            REQUIRE(!via_job_send(job, 1, 0, NULL, 0));
        error = swap(round, LONGEST);
    }
    memset(in, 0, sizeof in);
    REQUIRE(error == -EOWNERDEAD && swap(0, 8) == -EOWNERDEAD && via_job_leave(job) == -EOWNERDEAD);
    REQUIRE(!memcmp(in + KIB, in + KIB + 1, sizeof in - KIB - 1)); /* nothing has landed since */
    printf("survived\n");
}
