/* Starting, stopping and inspecting processes. */
#include "harness.h"

#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool is_over_roce(void)
{
    return getenv("VIADUCT_ROCE") && getenv("VIADUCT_TEST_NETNS");
}

bool is_readable(int fd, int timeout_ms)
{
    struct pollfd waiter = {.fd = fd, .events = POLLIN};
    assert_true(fd >= 0);
    assert_true(poll(&waiter, 1, timeout_ms) >= 0);
    assert_false(waiter.revents & POLLNVAL);
    return waiter.revents;
}

/* How many of the paths that match the pattern pass the test. */
static int count_paths(const char *pattern, bool (*passes)(const char *path, const char *part), const char *part)
{
    glob_t paths;
    int count = 0;
    assert_ok(glob(pattern, GLOB_NOSORT, NULL, &paths));
    for (size_t i = 0; i < paths.gl_pathc; i++)
        count += !passes || passes(paths.gl_pathv[i], part);
    globfree(&paths);
    return count;
}

static bool links_to(const char *path, const char *part)
{
    char target[PATH_MAX] = "";
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, part);
}

/* -1 if the file is gone. */
static int count_lines(const char *path, const char *part)
{
    char line[PATH_MAX];
    int count = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    while (fgets(line, sizeof line, file))
        count += strstr(line, part) != NULL;
    fclose(file);
    return count;
}

static bool lacks_line(const char *path, const char *part)
{
    return count_lines(path, part) == 0;
}

int count_descriptors(const char *part)
{
    return count_paths("/proc/self/fd/*", links_to, part);
}

int count_mappings(const char *part)
{
    return count_lines("/proc/self/maps", part);
}

int count_threads(void)
{
    return count_paths("/proc/self/task/*", NULL, NULL);
}

struct mapping find_channel(const uint8_t *known)
{
    struct mapping found = {0};
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    while (fgets(line, sizeof line, maps)) {
        char *rest = NULL;
        uint8_t *start = (uint8_t *)strtoul(line, &rest, 16);
        if (strstr(line, CHANNEL_FILE) && start != known)
            found = (struct mapping){start, strtoul(rest + 1, NULL, 16) - (uintptr_t)start};
    }
    fclose(maps);
    assert_non_null(found.start);
    return found;
}

pid_t fork_child(void)
{
    fflush(NULL);
    pid_t child = fork();
    assert_return_code(child, errno);
    if (!child)
        assert_ok(prctl(PR_SET_PDEATHSIG, SIGKILL));
    return child;
}

void reap(pid_t child, int signal)
{
    int status = 0;
    assert_returns(waitpid(child, &status, 0), child);
    if (status != signal)
        fail_at(HERE, "a child ended with wait status %#x, not %#x", status, signal);
}

bool is_stopped(pid_t pid)
{
    char threads[64];
    snprintf(threads, sizeof threads, "/proc/%d/task/*/status", pid);
    return count_paths(threads, lacks_line, "State:\tT") == 0;
}

void stop_process(pid_t pid)
{
    assert_ok(kill(pid, SIGSTOP));
    assert_soon(is_stopped(pid));
}

void forbid(int call)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    assert_ok(seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1));
    assert_ok(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0));
    assert_ok(seccomp_load(filter));
    seccomp_release(filter);
}
