/* Slow receivers, and ranks that send from their receive functions. */
#include "job/state.h"
#include "scenario.h"

static long received;
static size_t peak_backlog;
static uint8_t bytes[20 * KIB];

static void send_from_inside(int target, unsigned tag, size_t length)
{
    REQUIRE(!via_job_send(job, target, tag, bytes, length));
    peak_backlog = job->backlog > peak_backlog ? job->backlog : peak_backlog;
}

static void begin(void (*receive)(struct via_job *, const struct via_job_message *, void *))
{
    received = 0;
    peak_backlog = 0;
    fill(bytes, sizeof bytes, 0);
    join((struct via_job_options){.receive = receive, .pool_bytes = SMALL_POOL});
}

/* The tag says how many more generations a message is to have. */
static void multiply(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    REQUIRE(is_filled(message->data, message->length, 0));
    received++;
    for (int target = 0; message->tag && target < ranks; target++)
        send_from_inside(target, message->tag - 1, draw(8) ? draw(4 * KIB) : sizeof bytes);
}

void storm(void)
{
    enum { SEEDS = 20 };

    begin(multiply);
    for (int i = 0; i < SEEDS * ranks; i++)
        REQUIRE(!via_job_send(job, i % ranks, 2, bytes, 100));
    REQUIRE(!via_job_drain(job));
    REQUIRE(received == (long)SEEDS * ranks * (1 + ranks + ranks * ranks));
    REQUIRE(peak_backlog > SMALL_POOL); /* or this has tested nothing */
    REQUIRE(!via_job_leave(job));
}

static void pass_along(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    if (++received % 64 == 0 && self == ranks - 1)
        usleep(1000);
    if (self < ranks - 1)
        send_from_inside(self + 1, 0, message->length);
}

/* The last rank is slow, and that must hold back the first, with nothing piling up in between. */
void chain(void)
{
    enum { COUNT = 4000 };
    struct via_job_statistics statistics;

    begin(pass_along);
    for (int i = 0; i < COUNT && self == 0; i++)
        REQUIRE(!via_job_send(job, 1, 0, bytes, i % 16 ? 2 * KIB : sizeof bytes));
    REQUIRE(!via_job_drain(job));
    REQUIRE(received == (self ? COUNT : 0));
    REQUIRE(peak_backlog <= SMALL_POOL + FETCHES_MAX * (sizeof bytes + BLOCK_BYTES));
    REQUIRE(self || (!via_job_query(job, 1, &statistics) && statistics.stalls));
    REQUIRE(!via_job_leave(job));
}

static void reply(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    received++;
    if (message->tag)
        send_from_inside(message->source, 0, 2 * KIB);
}

/* All flood all with requests. Only those that are already in the pool can add to a backlog past its limit. */
void replies(void)
{
    enum { COUNT = 1500, REQUEST_BYTES = KIB };

    begin(reply);
    for (int i = 0; i < COUNT * ranks; i++)
        REQUIRE(!via_job_send(job, i % ranks, 1, bytes, REQUEST_BYTES));
    REQUIRE(!via_job_drain(job));
    REQUIRE(received == 2L * COUNT * ranks);
    REQUIRE(peak_backlog <= SMALL_POOL + 3 * (SMALL_POOL + (size_t)ranks * BLOCK_BYTES));
    REQUIRE(!via_job_leave(job));
}

static uint64_t credit_of(int rank)
{
    struct via_job_statistics statistics;

    REQUIRE(!via_job_query(job, rank, &statistics));
    return statistics.credit_bytes;
}

/* Ranks take turns at being the busy one, and each must come to hold all the spares. */
void credits(void)
{
    begin(reply);
    for (int busy = 1; busy < ranks; busy++) {
        for (int round = 0; round < 12; round++) {
            for (int i = 0; i < 32 && self == busy; i++)
                REQUIRE(!via_job_send(job, 0, 0, bytes, 4 * KIB));
            REQUIRE(!via_job_drain(job));
        }
        for (int rank = 0; rank < ranks && self == 0; rank++)
            REQUIRE(credit_of(rank) == BLOCK_BYTES + (rank == busy ? SMALL_POOL : 0));
        REQUIRE(!via_job_barrier(job));
    }
    REQUIRE(!via_job_leave(job));
}
