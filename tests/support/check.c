/* Assertions that work in every process and thread of a test: they say what went wrong, and where, and exit. */
#include "harness.h"

#include <signal.h>
#include <stdio.h>

enum { TEXT_MAX = 256 };

static _Thread_local const char *thread_name = "a further thread";
static _Thread_local char whereabouts[TEXT_MAX];
static _Thread_local char spoilt_reason[TEXT_MAX];

void name_thread(const char *name)
{
    thread_name = name;
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(whereabouts, sizeof whereabouts, format, arguments);
    va_end(arguments);
}

static _Noreturn void leave(int signal)
{
    const char *parts[] = {signal == SIGALRM ? "hung" : "", "\n  in: ", thread_name, "; ", whereabouts, "\n"};
    for (size_t i = 0; i < COUNT(parts) && write(STDERR_FILENO, parts[i], strlen(parts[i])) >= 0; i++)
        continue;
    _exit(1);
}

void fail_by_exiting(void)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = leave}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave}, NULL);
}

void fail_at(struct place place, const char *format, ...)
{
    char message[4 * TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: %s", place.file, place.line, message);
    abort();
}

void check_result(long result, long expected, const char *call, struct place place)
{
    if (result == expected)
        return;
    if (result >= 0)
        fail_at(place, "%s gave %ld, not %ld", call, result, expected);
    fail_at(place, "%s gave %ld (%s), not %ld; last reason: %s", call, result,
            strerror(result == -1 ? errno : (int)-result), expected, via_last_error());
}

void spoil_last_error(void)
{
    via_region_import(&(struct via_blob){0}, &(struct via_remote_region){0});
    snprintf(spoilt_reason, sizeof spoilt_reason, "%s", via_last_error());
}

void check_failure(long result, long expected, const char *call, struct place place)
{
    check_result(result, expected, call, place);
    const char *reason = via_last_error();
    bool stale = expected != -EBADMSG && !strcmp(reason, spoilt_reason);
    if (!*reason || stale || strchr(reason, '\n'))
        fail_at(place, "%s gave no reason of its own, in one line: \"%s\"", call, reason);
}

void check_contains(const char *text, const char *part, struct place place)
{
    if (!text || !strstr(text, part))
        fail_at(place, "\"%s\" does not mention \"%s\"", text ? text : "(null)", part);
}

void be_patient(uint64_t since_ns, const char *condition, struct place place)
{
    if (now_ns() - since_ns > PATIENCE_MS * UINT64_C(1000000))
        fail_at(place, "it never came true that %s", condition);
    usleep(200);
}
