/* WAY FILE SECONDS CPU CPU send|write|read|add BYTES [SHAPE...]
 * Measures one point of the sweep, between two processes that meet in FILE, which must be empty. The shapes are in
 * docs/bench.md. Prints the messages a second, and the nanoseconds that a cache line took before and after; or
 * nothing, if the way has no such operation or shape. Requests are posted one at a time, and both ends always poll. */
#include "buffers.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RUNS = 3, WINDOW_BYTES = 8 * MIB, CLOCK_BYTES = 256 << 10, CLOCK_POSTS = 64, CARD_BYTES = 64 << 10 };
enum { SPINS_PER_YIELD = 4096, LINE_TRIES = 8, LINE_TRIPS = 50, LAST_POLLS = 1000 };

struct plan plan = {.pieces = 1, .qps = 1, .threads = 1};
struct lane lanes[THREADS_MAX];
size_t arrived;

static struct end {
    _Alignas(128) atomic_size_t step;
    /* Flow control, free of charge: sends that overtake their receives are many times slower. */
    _Alignas(128) atomic_size_t arrived;
    _Alignas(128) atomic_size_t runs; /* in which it has posted all, */
    size_t posted;                    /* and how many that makes */
    char card[CARD_BYTES];
} * ends, *ours, *theirs;

static double seconds, deadline;
static int cpus[2];
static size_t expected, reported;

void require(bool is_possible)
{
    if (!is_possible)
        _exit(EXIT_SUCCESS);
}

/* ---- Keeping the two ends in step ---- */

static void await_step(size_t step)
{
    for (unsigned spins = 1; atomic_load_explicit(&theirs->step, memory_order_acquire) < step; spins++)
        if (spins % SPINS_PER_YIELD == 0)
            sched_yield();
}

static void meet(void)
{
    await_step(++ours->step);
}

void swap(const void *our_bytes, void *their_bytes, size_t length)
{
    if (length > CARD_BYTES)
        errx(EXIT_FAILURE, "cannot swap %zu bytes", length);
    memcpy(ours->card, our_bytes, length);
    meet();
    memcpy(their_bytes, theirs->card, length);
    meet();
}

/* Tells where the CPUs are placed. */
static double time_line_ns(void)
{
    double least = 1;
    size_t step = ours->step;

    for (int try = 0; try < LINE_TRIES; try++) {
        double begin = now_seconds();
        for (int trip = 0; trip < LINE_TRIPS; trip++) {
            await_step(step + (size_t)plan.end);
            atomic_store_explicit(&ours->step, ++step, memory_order_release);
        }
        double elapsed = now_seconds() - begin;
        least = elapsed < least ? elapsed : least;
    }
    return least / LINE_TRIPS / 2 * 1e9;
}

/* ---- Moving messages ---- */

static bool is_ping_pong(void)
{
    return plan.waits && plan.op == SEND;
}

static bool posts(int end)
{
    return end == 0 || plan.both || is_ping_pong();
}

bool is_owed_sends(void)
{
    return theirs->runs < ours->runs || arrived < theirs->posted;
}

static void progress(struct lane *lane)
{
    /* Before the poll, so that in a ping-pong the answer leaves first. */
    for (struct message message; plan.op == SEND && plan.target && expected < arrived + RECEIVES; expected++) {
        locate_receive(expected, &message);
        way_expect(&message);
    }
    way_poll(lane);
    if (!plan.waits && arrived > reported + plan.window / 8)
        atomic_store_explicit(&ours->arrived, reported = arrived, memory_order_relaxed);
}

static void post(struct lane *lane)
{
    size_t number = atomic_load_explicit(&lane->posted, memory_order_relaxed);
    struct message message;

    while (number - atomic_load_explicit(&lane->completed, memory_order_relaxed) >= plan.window)
        progress(lane);
    locate_request(number, &message);
    add_alone(&lane->posted, 1);
    way_post(lane, plan.qps == 1 ? 0 : (unsigned)(number % plan.qps), &message);
}

static size_t count_posted(void)
{
    size_t count = 0;

    for (unsigned i = 0; i < plan.threads; i++)
        count += atomic_load_explicit(&lanes[i].posted, memory_order_relaxed);
    return count;
}

static size_t await_credit(struct lane *lane)
{
    if (plan.op != SEND || plan.waits)
        return SIZE_MAX;
    for (;; progress(lane)) {
        size_t limit = atomic_load_explicit(&theirs->arrived, memory_order_relaxed) + plan.window;
        size_t posted = count_posted();
        if (posted < limit)
            return limit - posted;
    }
}

static void *post_until_deadline(void *argument)
{
    struct lane *lane = argument;
    size_t batch = plan.size * CLOCK_POSTS < CLOCK_BYTES ? CLOCK_POSTS : 1 + CLOCK_BYTES / plan.size, credit = 0;

    do {
        for (size_t i = 0; i < batch; i++, credit--) {
            credit = credit ? credit : await_credit(lane);
            post(lane);
            while (is_ping_pong() && arrived < lane->posted)
                progress(lane);
        }
        if (plan.both)
            progress(lane);
    } while (now_seconds() < deadline);
    while (lane->completed < lane->posted)
        progress(lane);
    return NULL;
}

/* The threads take turns on this end's CPU. */
static void post_from_threads(void)
{
    pthread_t threads[THREADS_MAX];

    for (unsigned i = 1; i < plan.threads; i++)
        if (pthread_create(&threads[i], NULL, post_until_deadline, &lanes[i]))
            errx(EXIT_FAILURE, "cannot start a thread");
    post_until_deadline(lanes);
    for (unsigned i = 1; i < plan.threads; i++)
        pthread_join(threads[i], NULL);
}

/* Returns the messages a second, of both ends together. */
static double run(void)
{
    size_t number = ours->runs + 1, before = ours->posted + theirs->posted;

    meet();
    double begin = now_seconds();
    deadline = begin + seconds / RUNS;
    if (plan.end == 0 || plan.both)
        post_from_threads();
    for (; plan.end == 1 && is_ping_pong() && theirs->runs < number; progress(lanes))
        if (lanes->posted < arrived)
            post(lanes);
    ours->posted = count_posted();
    ours->runs = number;
    while (theirs->runs < number || (plan.op == SEND && arrived < theirs->posted) || lanes->completed < lanes->posted)
        progress(lanes);
    /* The other end may still need us, and some ways complete a write before it has landed. */
    for (size_t step = ++ours->step; theirs->step < step;)
        progress(lanes);
    double rate = (double)(ours->posted + theirs->posted - before) / (now_seconds() - begin);
    for (int i = 0; i < LAST_POLLS && plan.op == WRITE; i++)
        progress(lanes);
    meet();
    return rate;
}

static double median_of_three(const double values[RUNS])
{
    double low = values[0] < values[1] ? values[0] : values[1], high = values[0] + values[1] - low;

    return values[2] < low ? low : values[2] > high ? high : values[2];
}

static void measure(void)
{
    bool gives = posts(plan.end), takes = posts(!plan.end);
    const size_t *landed;
    double rates[RUNS];

    ours = &ends[plan.end];
    theirs = &ends[!plan.end];
    landed = plan.op == READ ? &ours->posted : &theirs->posted;
    pin(cpus[plan.end]);
    if (plan.end)
        move_to_host_b();
    buffers_allocate(plan.op == READ ? takes : gives, plan.op == READ ? gives : takes);
    way_open();
    progress(lanes);
    run(); /* takes the page faults */

    size_t first = *landed;
    if (plan.target)
        target_clear();
    meet();
    double line_before_ns = time_line_ns();
    for (int i = 0; i < RUNS; i++)
        rates[i] = run();
    double line_after_ns = time_line_ns();
    way_close();
    if (plan.target)
        target_check(first, *landed - first);
    meet();
    if (plan.end == 0)
        printf("%g %.0f %.0f\n", median_of_three(rates), line_before_ns, line_after_ns);
}

static void measure_as_child(void)
{
    plan.end = 1;
    measure();
}

/* ---- Arguments ---- */

static bool take_count(const char *word, const char *name, unsigned most, unsigned *count)
{
    if (strncmp(word, name, strlen(name)) != 0)
        return false;
    *count = (unsigned)parse_number(word + strlen(name));
    return *count >= 1 && *count <= most;
}

static void take_shape(const char *word)
{
    if (strcmp(word, "both") == 0)
        plan.both = true;
    else if (strcmp(word, "cold") == 0)
        plan.cold = true;
    else if (strcmp(word, "latency") == 0)
        plan.waits = true;
    else if (strcmp(word, "unaligned") == 0)
        plan.misalignment = 1;
    else if (!take_count(word, "pieces=", PIECES_MAX, &plan.pieces) && !take_count(word, "qps=", QPS_MAX, &plan.qps) &&
             !take_count(word, "threads=", THREADS_MAX, &plan.threads))
        errx(EXIT_FAILURE, "'%s' is no shape, or is out of range", word);
}

static void make_plan(int argc, char **argv)
{
    static const char *const ops[] = {"send", "write", "read", "add"};

    while (argc >= 7 && plan.op <= ADD && strcmp(argv[5], ops[plan.op]) != 0)
        plan.op++;
    if (argc < 7 || plan.op > ADD)
        errx(EXIT_FAILURE, "usage: %s FILE SECONDS CPU CPU send|write|read|add BYTES [SHAPE...]", argv[0]);
    seconds = parse_number(argv[2]);
    cpus[0] = (int)parse_number(argv[3]);
    cpus[1] = (int)parse_number(argv[4]);
    plan.size = (size_t)parse_number(argv[6]);
    for (int i = 7; i < argc; i++)
        take_shape(argv[i]);
    if (plan.size < plan.pieces || (plan.op == ADD && (plan.size != sizeof(uint64_t) || plan.cold)) ||
        plan.qps * plan.threads > QPS_MAX || (plan.threads > 1 && (plan.both || plan.waits)) ||
        (plan.cold && plan.qps * plan.threads > 1) || (plan.both && plan.waits))
        errx(EXIT_FAILURE, "that size and those shapes do not go together");

    size_t window = WINDOW_BYTES / plan.size;
    plan.window = window < 2 ? 2 : window < WINDOW_MAX ? (unsigned)window : WINDOW_MAX;
    if (plan.waits && !is_ping_pong())
        plan.window = 1;
    for (unsigned i = 0; i < THREADS_MAX; i++)
        lanes[i].index = i;
}

int main(int argc, char **argv)
{
    make_plan(argc, argv);

    int file = (int)must(open(argv[1], O_RDWR | O_CLOEXEC), argv[1]);
    must(ftruncate(file, 2 * sizeof *ends), argv[1]);
    ends = mmap(NULL, 2 * sizeof *ends, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (ends == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");

    const char *rank = getenv("VIADUCT_RANK"); /* a job's launcher starts both ends itself */
    pid_t child = rank ? 0 : child_start(measure_as_child);
    plan.end = rank ? (int)parse_number(rank) : 0;
    measure();
    if (child)
        waitpid(child, NULL, 0);
    return EXIT_SUCCESS;
}
