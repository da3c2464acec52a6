/* Barriers, broadcasts, puts and the table of nodes; and what the API refuses. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "scenario.h"

static long events;

/* Nobody passes a barrier before all have counted themselves in a file. */
void barriers(void)
{
    char path[4096];

    join((struct via_job_options){0});
    snprintf(path, sizeof path, "%s/arrivals", getenv("MEETING_PLACE"));

    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(!ftruncate(file, sizeof(long)));
    _Atomic long *arrivals = mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(arrivals != MAP_FAILED);
    for (long round = 1; round <= 60; round++) {
        if (!draw(40))
            usleep(2000); /* so that the others fall asleep */
        ++*arrivals;
        REQUIRE(!via_job_barrier(job));
        REQUIRE(*arrivals >= round * ranks);
    }
    REQUIRE(!via_job_leave(job));
}

static const size_t lengths[] = {0, 1, 8, VIA_JOB_EAGER_BYTES, VIA_JOB_EAGER_BYTES + 1, 100 * KIB + 3, 24};
enum { LENGTHS = sizeof lengths / sizeof *lengths, LONGEST = 101 * KIB };
static unsigned heard[RANKS_MAX];

static void broadcast_next(unsigned tag)
{
    uint8_t *bytes = malloc(LONGEST);

    REQUIRE(bytes);
    fill(bytes, lengths[tag % LENGTHS], tag + (unsigned)self);
    REQUIRE(!via_job_broadcast(job, tag, bytes, lengths[tag % LENGTHS]));
    memset(bytes, 0, LONGEST);
    free(bytes);
}

static void hear(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    if (message->source == self) {
        for (unsigned tag = LENGTHS; tag < 2 * LENGTHS; tag++)
            broadcast_next(tag);
        return;
    }
    REQUIRE(message->tag == heard[message->source]++ && message->length == lengths[message->tag % LENGTHS]);
    REQUIRE(is_filled(message->data, message->length, message->tag + (unsigned)message->source));
}

/* From every rank at once: first by the program, and then from its receive function. */
void broadcasts(void)
{
    join((struct via_job_options){.receive = hear});
    for (unsigned tag = 0; tag < LENGTHS; tag++)
        broadcast_next(tag);
    REQUIRE(!via_job_send(job, self, 0, NULL, 0));
    REQUIRE(!via_job_leave(job));
    for (int rank = 0; rank < ranks; rank++)
        REQUIRE(heard[rank] == (rank == self ? 0 : 2 * LENGTHS));
}

static void note_done(struct via_job_channel *channel, int error, void *wanted)
{
    (void)channel;
    REQUIRE(error == *(int *)wanted);
    events++;
}

static void put_around(size_t out_length, size_t in_length)
{
    static uint8_t out[LONGEST], in[LONGEST];
    int previous = (self + ranks - 1) % ranks, wanted = out_length == in_length ? 0 : -EMSGSIZE;
    struct via_job_channel_options outgoing = {.rank = (self + 1) % ranks,
                                               .tag = 7,
                                               .outgoing = 1,
                                               .buffer = out,
                                               .length = out_length,
                                               .done = note_done,
                                               .context = &wanted};
    struct via_job_channel_options incoming = {
        .rank = previous, .tag = 7, .buffer = in, .length = in_length, .done = note_done, .context = &wanted};
    struct via_job_channel *outlet, *inlet;

    REQUIRE(!via_job_channel_open(job, &outgoing, &outlet) && !via_job_channel_open(job, &incoming, &inlet));
    REQUIRE(via_job_channel_open(job, &incoming, &inlet) == -EEXIST);
    REQUIRE(via_job_channel_put(inlet) == -EINVAL && via_job_channel_ready(outlet) == -EINVAL);
    for (uint32_t round = 0; round < 4; round++) {
        events = 0;
        fill(in, in_length, 999);
        fill(out, out_length, round + (uint32_t)self);
        REQUIRE(!via_job_channel_put(outlet));
        REQUIRE(via_job_channel_put(outlet) == -EBUSY && via_job_channel_close(outlet) == -EBUSY);
        if (round == 1) {
            REQUIRE(!via_job_drain(job) && !via_job_barrier(job));
            REQUIRE(is_filled(in, in_length, 999)); /* nothing lands before we are ready */
        }
        REQUIRE(!via_job_channel_ready(inlet));
        await_count(&events, 2);
        REQUIRE(is_filled(in, in_length, wanted ? 999 : round + (uint32_t)previous));
    }
    REQUIRE(!via_job_channel_close(outlet) && !via_job_channel_close(inlet));
}

void channels(void)
{
    join((struct via_job_options){0});
    for (size_t i = 0; i < LENGTHS; i++)
        put_around(lengths[i], lengths[i]);
    put_around(8, 0);
    put_around(LONGEST, LONGEST - 1);
    REQUIRE(!via_job_leave(job));
}

static void try_to_wait(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)message, (void)context;
    REQUIRE(via_job_poll(from) == -EDEADLK && via_job_wait(from, 0) == -EDEADLK && via_job_leave(from) == -EDEADLK);
    REQUIRE(via_job_barrier(from) == -EDEADLK && via_job_drain(from) == -EDEADLK);
    REQUIRE(via_job_all_to_all(from, NULL, NULL, 0) == -EDEADLK);
    REQUIRE(via_job_all_to_all_v(from, NULL, NULL, NULL, NULL) == -EDEADLK && via_job_agree(from, 1) == -EDEADLK);
    REQUIRE(via_job_all_gather(from, NULL, NULL, 0) == -EDEADLK);
    REQUIRE(via_job_all_reduce(from, NULL, NULL, 0, VIA_JOB_FLOAT, VIA_JOB_SUM) == -EDEADLK);
    events++;
}

static void misuse_collectives(void)
{
    char out[16] = "", in[16 * RANKS_MAX];
    size_t ones[RANKS_MAX] = {1}, twos[RANKS_MAX] = {2};

    REQUIRE(via_job_all_gather(job, NULL, in, 1) == -EINVAL && via_job_all_gather(job, out, NULL, 1) == -EINVAL);
    REQUIRE(via_job_all_gather(job, in + 1, in, 2) == -EINVAL);
    REQUIRE(via_job_all_reduce(job, out, in, 1, 0, VIA_JOB_SUM) == -EINVAL);
    REQUIRE(via_job_all_reduce(job, out, in, 1, VIA_JOB_DOUBLE + 1, VIA_JOB_SUM) == -EINVAL);
    REQUIRE(via_job_all_reduce(job, out, in, 1, VIA_JOB_FLOAT, 0) == -EINVAL);
    REQUIRE(via_job_all_reduce(job, out, in, 1, VIA_JOB_FLOAT, VIA_JOB_MAX + 1) == -EINVAL);
    REQUIRE(via_job_all_reduce(job, out, in, SIZE_MAX / 2, VIA_JOB_FLOAT, VIA_JOB_SUM) == -EINVAL);
    REQUIRE(via_job_all_reduce(job, in, in + 4, 2, VIA_JOB_FLOAT, VIA_JOB_SUM) == -EINVAL);
    REQUIRE(via_job_all_reduce(job, NULL, NULL, 1, VIA_JOB_FLOAT, VIA_JOB_SUM) == -EINVAL);
    REQUIRE(via_job_all_to_all_v(job, out, NULL, in, ones) == -EINVAL);
    REQUIRE(via_job_all_to_all_v(job, in, ones, in, ones) == -EINVAL);
    REQUIRE(via_job_all_to_all_v(job, out, ones, in, twos) == -EINVAL);
}

void misuse(void)
{
    struct via_job_statistics statistics;
    struct via_job_channel *channel;
    char out[RANKS_MAX] = "", in[2 * RANKS_MAX];
    void *unusable = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(via_job_join(&(struct via_job_options){.pool_bytes = SIZE_MAX}, &job) == -EINVAL);
    join((struct via_job_options){.receive = try_to_wait, .pool_bytes = 1});
    REQUIRE(via_job_send(job, -1, 0, "", 1) == -EINVAL && via_job_send(job, ranks, 0, "", 1) == -EINVAL);
    REQUIRE(strstr(via_last_error(), "there is no rank"));
    REQUIRE(via_job_send(job, 0, VIA_JOB_TAG_MAX + 1, "", 1) == -EINVAL && via_job_send(job, 0, 0, NULL, 1) == -EINVAL);
    REQUIRE(via_job_broadcast(job, VIA_JOB_TAG_MAX + 1, "", 1) == -EINVAL);
    REQUIRE(via_job_send(job, 0, 0, unusable, MIB) == -EFAULT);
    REQUIRE(via_job_query(job, ranks, &statistics) == -EINVAL && via_job_node_of(job, ranks) == -EINVAL);
    REQUIRE(via_job_channel_open(job, NULL, &channel) == -EINVAL);
    REQUIRE(via_job_all_to_all(job, NULL, in, 1) == -EINVAL && via_job_all_to_all(job, out, NULL, 1) == -EINVAL);
    REQUIRE(via_job_all_to_all(job, in, in + ranks - 1, 1) == -EINVAL);
    REQUIRE(via_job_all_to_all(job, out, in, SIZE_MAX) == -EINVAL);
    misuse_collectives();
    REQUIRE(via_job_poll(job) == 0 && via_job_wait(job, 0) == -ETIMEDOUT && via_job_wait(job, 3) == -ETIMEDOUT);
    events = 0;
    REQUIRE(!via_job_send(job, self, 0, "", 1));
    while (!events)
        REQUIRE(via_job_poll(job) >= 0);
    REQUIRE(!via_job_leave(job));
}

static int count_datagram_sockets(void)
{
    int count = 0;

    for (int fd = 3; fd < 1024; fd++) {
        int protocol = 0;
        count += !getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) && protocol == 17;
    }
    return count;
}

void nodes(void)
{
    const struct via_job_node *table;
    struct via_job_statistics statistics;
    char name[VIA_JOB_NAME_MAX] = "";
    int listed = 0;

    join((struct via_job_options){0});

    int count = via_job_nodes(job, &table);
    for (int node = 0; node < count; node++)
        for (int i = 0; i < table[node].rank_count; i++, listed++)
            REQUIRE(via_job_node_of(job, table[node].ranks[i]) == node);
    REQUIRE(listed == ranks && !gethostname(name, sizeof name - 1));
    REQUIRE(!strcmp(table[via_job_node_of(job, self)].name, name));
    REQUIRE((count_datagram_sockets() > 0) == (count > 1));
    if (self == 0)
        printf("nodes: %d\n", count);
    /* Ranks 3 and 5 are neighbours in nothing. */
    REQUIRE(!via_job_barrier(job));
    REQUIRE(self != 3 || ranks <= 5 || (!via_job_query(job, 5, &statistics) && !statistics.connections));
    REQUIRE(!via_job_leave(job));
}
