/* Turns topics into cmocka tests. This process only starts the sides and judges how they end: it never opens a NIC, so
 * it always forks with a single thread, and no test inherits anything from another. */
#include "harness.h"

#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define HEAVY_PREFIX "heavy"

enum { RUNS_MAX = 1024, WATCHDOG_SECONDS = 60 };

struct run {
    char name[128];
    const struct test *test;
    enum memory memory;
    enum manner manner;
};

struct actor {
    const struct test *test;
    struct side side;
};

static uint64_t seed = 1;

/* cmocka catches these to go on with the next test. A side wants the default, or the sanitizer's report. */
static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
static struct sigaction crash_actions[COUNT(crash_signals)];

#if UNDER_TSAN
/* It would pause for a second whenever a process exits with its NIC open. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}
#endif

static const char *role_of(const struct side *side)
{
    return side->requester ? "requester" : "target";
}

static void enter_target_network(void)
{
    const char *path = getenv("VIADUCT_TEST_NETNS");
    if (!path)
        return;
    int network = open(path, O_RDONLY | O_CLOEXEC);
    assert_return_code(network, errno);
    assert_ok(setns(network, CLONE_NEWNET));
    close(network);
}

static void *act(void *argument)
{
    struct actor *actor = argument;
    struct side *side = &actor->side;
    name_thread(role_of(side));
    if (!side->requester)
        enter_target_network();
    if (actor->test->traits & BARE) {
        actor->test->run(side);
        return NULL;
    }
    side_open(side);
    actor->test->run(side);
    note("the end");
    meet(side);
    side_close(side);
    return NULL;
}

/* Starts a process for the first actor, in which `companion`, if any, is a thread. */
static pid_t start(struct actor *actor, struct actor *companion, int foreign_socket)
{
    pid_t pid = fork_child();
    if (pid)
        return pid;
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], &crash_actions[i], NULL);
    fail_by_exiting();
    alarm(WATCHDOG_SECONDS);
    if (!companion)
        close(foreign_socket);

    int descriptors = count_descriptors("");
    pthread_t thread = {0};
    if (companion)
        assert_ok(pthread_create(&thread, NULL, act, companion));
    act(actor);
    if (companion)
        assert_ok(pthread_join(thread, NULL));
    note("looking for leaks");
    assert_int_equal(count_descriptors(""), descriptors);
    assert_int_equal(count_mappings("memfd:viaduct"), 0);
    exit(0);
}

/* The first failure ends the other side, which might wait for ever. */
static void judge(pid_t requester, pid_t target)
{
    int first = 0, second = 0;
    pid_t ended = wait(&first), other = ended == requester ? target : requester;
    if (other) {
        if (first)
            kill(other, SIGKILL);
        waitpid(other, &second, 0);
    }
    int status = first ? first : second;
    const char *role = (first ? ended : other) == requester ? "requester" : "target";
    if (WIFSIGNALED(status))
        fail_msg("the %s's process died: %s", role, strsignal(WTERMSIG(status)));
    if (status)
        fail_msg("the %s's process failed, as it says above (VIADUCT_TEST_SEED=%" PRIu64 ")", role, seed);
}

static void supervise(void **state)
{
    const struct run *run = *state;
    bool alone = run->test->traits & ALONE;
    bool threads = UNDER_TSAN && !alone && !(run->test->traits & PROCESSES);
    int sockets[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets), errno);

    struct actor requester = {run->test, {.memory = run->memory, .random = seed}}, target = requester;
    requester.side.requester = true;
    requester.side.target = alone;
    requester.side.socket = sockets[0];
    target.side.target = true;
    target.side.manner = run->manner;
    target.side.socket = sockets[1];

    pid_t requester_pid = start(&requester, threads ? &target : NULL, sockets[1]);
    pid_t target_pid = alone || threads ? 0 : start(&target, NULL, sockets[0]);
    close(sockets[0]);
    close(sockets[1]);
    judge(requester_pid, target_pid);
}

static void name_run(struct run *run)
{
    static const char *const memories[] = {"/heap", "/alloc"}, *const manners[] = {"/asleep", "/polling", "/spinning"};
    const struct test *test = run->test;
    const char *topic = basename(test->file);
    snprintf(run->name, sizeof run->name, "%s%.*s/%s%s%s", test->traits & HEAVY ? HEAVY_PREFIX "/" : "",
             (int)strcspn(topic, "."), topic, test->name, test->traits & EACH_MEMORY ? memories[run->memory] : "",
             test->traits & EACH_MANNER ? manners[run->manner] : "");
}

static bool is_wanted(const struct run *run, const char *pattern)
{
    if (run->test->traits & ((UNDER_TSAN ? NOT_UNDER_TSAN : 0) | (is_over_roce() ? NOT_OVER_ROCE : 0)))
        return false;
    if (run->test->traits & HEAVY && strncmp(pattern, HEAVY_PREFIX, strlen(HEAVY_PREFIX)))
        return false;
    return !fnmatch(pattern, run->name, 0);
}

/* Appends the wanted runs of one test, and returns the new count. */
static size_t add_runs(struct run *runs, size_t count, const struct test *test, const char *pattern)
{
    enum memory last_memory = test->traits & EACH_MEMORY ? MEMORY_ALLOC : MEMORY_HEAP;
    enum manner last_manner = test->traits & EACH_MANNER ? MANNER_SPINNING : MANNER_ASLEEP;
    for (enum memory memory = MEMORY_HEAP; memory <= last_memory; memory++) {
        for (enum manner manner = MANNER_ASLEEP; manner <= last_manner; manner++) {
            if (count == RUNS_MAX)
                errx(1, "more than %d tests: raise RUNS_MAX", RUNS_MAX);
            runs[count] = (struct run){.test = test, .memory = memory, .manner = manner};
            name_run(&runs[count]);
            count += is_wanted(&runs[count], pattern);
        }
    }
    return count;
}

static void read_seed(void)
{
    const char *text = getenv("VIADUCT_TEST_SEED");
    char *end = NULL;
    if (text)
        seed = strtoull(text, &end, 0);
    if (text && (end == text || *end))
        errx(2, "VIADUCT_TEST_SEED must be a number");
    printf("VIADUCT_TEST_SEED=%" PRIu64 "\n", seed);
}

int run_suite(const struct test *const *topics, size_t count, int argc, char **argv)
{
    static struct run runs[RUNS_MAX];
    static struct CMUnitTest tests[RUNS_MAX];
    if (argc > 2)
        errx(2, "usage: %s [PATTERN]", argv[0]);
    const char *pattern = argc == 2 ? argv[1] : "*";
    size_t run_count = 0;
    for (size_t i = 0; i < count; i++)
        for (const struct test *test = topics[i]; test->run; test++)
            run_count = add_runs(runs, run_count, test, pattern);
    if (!run_count)
        errx(2, "no test matches '%s'", pattern);
    for (size_t i = 0; i < run_count; i++)
        tests[i] = (struct CMUnitTest){.name = runs[i].name, .test_func = supervise, .initial_state = &runs[i]};
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], NULL, &crash_actions[i]);
    read_seed();
    return _cmocka_run_group_tests(basename(argv[0]), tests, run_count, NULL, NULL) != 0;
}
