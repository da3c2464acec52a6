/* Every message arrives once, whole, and in order. */
#include <sys/mman.h>

#include "job/thread.h"
#include "scenario.h"

enum { LAST = VIA_JOB_TAG_MAX, LONGEST = 300 * KIB };

static uint32_t sent[RANKS_MAX], received[RANKS_MAX];
static long finished, long_sends;
static bool is_breaking;

/* Fails a connection under the job's feet, as a fault would: either its queue pair, or the call that it came by. */
static void maybe_break(void)
{
    if (!is_breaking || draw(60))
        return;
    job_enter(job);

    struct rank *rank = job->ranks[draw((uint32_t)ranks)];
    bool is_connected = rank && rank->state == RANK_CONNECTED;
    if (is_connected && rank->call && draw(2))
        via_call_hang_up(rank->call, NULL, 0);
    else if (is_connected)
        via_qp_modify(rank->qp, &(struct via_qp_attr){.state = VIA_QP_ERROR}, VIA_QP_STATE);
    job_exit(job, 0);
}

static uint32_t seed_of(int source, int target, uint32_t number)
{
    return number * RANKS_MAX * RANKS_MAX + (uint32_t)(source * RANKS_MAX + target);
}

static bool is_placed(const struct via_job_message *message)
{
    return message->length > VIA_JOB_EAGER_BYTES && message->tag % 2;
}

/* Keeps the address before the buffer, to show that the message is where we said. */
static void *place(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    REQUIRE(message->length > VIA_JOB_EAGER_BYTES);
    if (!is_placed(message))
        return NULL;

    void **memory = (void **)malloc(sizeof *memory + message->length);
    REQUIRE(memory);
    *memory = (void *)memory;
    return (void *)(memory + 1);
}

static void check_message(struct via_job *from, const struct via_job_message *message, void *context)
{
    uint32_t number = received[message->source]++;

    REQUIRE(from == job && context == &finished && (uintptr_t)message->data % 8 == 0);
    REQUIRE(is_filled(message->data, message->length, seed_of(message->source, self, number)));
    REQUIRE(message->tag == LAST || message->tag == number % LAST);
    finished += message->tag == LAST;
    if (is_placed(message)) {
        void **memory = (void **)message->data - 1;
        REQUIRE(*memory == (void *)memory);
        free((void *)memory);
    }
    maybe_break();
}

static void take_back(void *memory, int error)
{
    REQUIRE(!error);
    free(memory);
    long_sends--;
}

static void send_next(int target, size_t length, bool is_last)
{
    uint32_t number = sent[target]++;
    unsigned tag = is_last ? LAST : number % LAST;
    uint8_t *bytes = malloc(length + 1);

    REQUIRE(bytes);
    fill(bytes, length, seed_of(self, target, number));
    if (draw(2)) {
        long_sends++;
        REQUIRE(!via_job_lend(job, target, tag, bytes, length, take_back, bytes));
    } else {
        REQUIRE(!via_job_send(job, target, tag, bytes, length));
        memset(bytes, 0, length);
        free(bytes);
    }
}

static size_t draw_length(void)
{
    uint32_t kind = draw(40);

    return kind == 0 ? draw(LONGEST) : kind < 3 ? VIA_JOB_EAGER_BYTES - 9 + draw(18) : kind < 9 ? draw(3000) : draw(70);
}

static void begin(size_t pool_bytes)
{
    memset(sent, 0, sizeof sent);
    memset(received, 0, sizeof received);
    finished = 0;
    join((struct via_job_options){
        .receive = check_message, .place = place, .context = &finished, .pool_bytes = pool_bytes});
}

static void exchange(int runs)
{
    for (int run = 0; run < runs; run++) {
        int target = (int)draw((uint32_t)ranks);
        for (uint32_t left = 1 + draw(20); left; left--)
            send_next(target, draw_length(), false);
        maybe_break();
    }
    for (int target = 0; target < ranks; target++)
        send_next(target, 8, true);
    REQUIRE(!via_job_drain(job));
    REQUIRE(finished == ranks);
    while (long_sends)
        REQUIRE(via_job_wait(job, VIA_FOREVER) > 0);
}

void mixed(void)
{
    struct via_job_statistics statistics;

    begin(0);
    exchange(100);
    for (int rank = 0; rank < ranks; rank++) {
        REQUIRE(!via_job_query(job, rank, &statistics));
        REQUIRE(statistics.messages_sent == sent[rank] && statistics.messages_received == received[rank]);
    }
    REQUIRE(!via_job_leave(job));
}

void breaks(void)
{
    struct via_job_statistics statistics;
    uint64_t remade = 0;

    begin(SMALL_POOL);
    is_breaking = true;
    exchange(150);
    is_breaking = false;
    for (int rank = 0; rank < ranks; rank++) {
        REQUIRE(!via_job_query(job, rank, &statistics));
        remade += statistics.connections - 1;
    }
    REQUIRE(remade >= 3);
    REQUIRE(!via_job_leave(job));
}

enum { MARK_EVERY = 64 * MIB };
static const size_t huge_bytes = (size_t)2048 * MIB + 4099; /* more than one request can move */

static void check_marks(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    REQUIRE(message->length == huge_bytes);
    for (size_t at = 0; at < huge_bytes; at += MARK_EVERY)
        REQUIRE(is_filled((char *)message->data + at, 4099, (uint32_t)(at / MARK_EVERY)));
    finished++;
}

/* Maps one small file again and again, so that few pages are ever touched. Each lap overwrites the one before, except
 * for the page that holds its mark. */
static void *place_thinly(struct via_job *from, const struct via_job_message *message, void *context)
{
    enum { LAP = 4 * MIB, MARK_PAGES = 64 * KIB };
    char *memory = mmap(NULL, message->length + LAP, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int file = memfd_create("lap", MFD_CLOEXEC);

    (void)from, (void)context;
    REQUIRE(memory != MAP_FAILED && !ftruncate(file, LAP));
    for (size_t at = 0; at < message->length; at += LAP)
        REQUIRE(mmap(memory + at, LAP, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) ==
                memory + at);
    for (size_t at = 0; at < message->length; at += MARK_EVERY)
        REQUIRE(mmap(memory + at, MARK_PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) ==
                memory + at);
    close(file);
    return memory;
}

void huge(void)
{
    finished = 0;
    join((struct via_job_options){.receive = check_marks, .place = place_thinly});
    if (self == 0) {
        char *bytes = place_thinly(job, &(struct via_job_message){.length = huge_bytes}, NULL);
        for (size_t at = 0; at < huge_bytes; at += MARK_EVERY)
            fill(bytes + at, 4099, (uint32_t)(at / MARK_EVERY));
        REQUIRE(!via_job_send(job, 1, 0, bytes, huge_bytes));
    }
    REQUIRE(!via_job_leave(job));
    REQUIRE(finished == (self == 1));
}

static void count(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)context;
    REQUIRE(message->tag == finished++);
}

/* A message goes although its sender makes no further call: on a new connection, and at the tail of a burst. */
void away(void)
{
    enum { BURST = 3001 };

    finished = 0;
    join((struct via_job_options){.receive = count});
    if (self == 0) {
        REQUIRE(!via_job_send(job, 2, 0, NULL, 0));
        await_flag("first");
        for (unsigned tag = 1; tag <= BURST; tag++)
            REQUIRE(!via_job_send(job, 2, tag, &tag, sizeof tag));
        await_flag("burst");
    } else if (self == 2) {
        await_count(&finished, 1);
        raise_flag("first");
        await_count(&finished, 1 + BURST);
        raise_flag("burst");
    }
    REQUIRE(!via_job_leave(job));
}

static long peak_kib(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256] = "";

    REQUIRE(status);
    while (strncmp(line, "VmHWM:", 6) != 0)
        REQUIRE(fgets(line, sizeof line, status));
    REQUIRE(!fclose(status));
    return strtol(line + 6, NULL, 10);
}

/* All to all. The peak counts every page that is shared with another rank in full. */
void crowd(void)
{
    begin(0);
    for (int round = 0; round < 4; round++)
        for (int i = 1; i <= ranks; i++)
            send_next((self + i) % ranks, (size_t)8 << 3 * round, round == 3);
    await_count(&finished, ranks);
    REQUIRE(!via_job_leave(job));
    if (self == 0)
        printf("peak: %ld KiB\n", peak_kib());
    REQUIRE(peak_kib() <= 16 * KIB);
}

static void count_return(void *returns, int error)
{
    REQUIRE(!error);
    ++*(int *)returns;
}

static void ignore(struct via_job *from, const struct via_job_message *message, void *context)
{
    (void)from, (void)message, (void)context;
}

/* Over a path that loses packets, the news that a message was fetched may come after the drain has ended. */
void last_loans(void)
{
    static uint8_t bytes[VIA_JOB_EAGER_BYTES + 1];

    for (int round = 0; round < 8; round++) {
        int returns = 0;

        join((struct via_job_options){.receive = ignore});
        for (int target = 0; target < ranks; target++)
            REQUIRE(!via_job_lend(job, target, 0, bytes, sizeof bytes, count_return, &returns));
        REQUIRE(!via_job_leave(job) && returns == ranks);
    }
}
