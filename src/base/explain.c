/* Printing explanations, at a limited rate. */
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "error.h"
#include "hash.h"
#include "thread.h"

/* Kinds are hashed, and two that collide share a limit. */
enum { BURST_LINES = 10, KINDS = 1024 };

/* Lines of one kind come in a burst, and then at one a second. There is no lock, because a child may be forked at any
 * moment; threads that race only blur the count. */
static struct rate_limit {
    _Atomic uint64_t used_until_s;
    _Atomic uint64_t left_out;
} limits[KINDS];

static _Atomic(void (*)(const char *)) listener;
static atomic_bool is_wanted;
static void (*recorder)(const char *line);

void explain_also_to(void (*record)(const char *line))
{
    recorder = record;
}

void via_on_explanation(void (*callback)(const char *line))
{
    listener = callback;
}

void explain_read_setting(void)
{
    const char *wanted = secure_getenv("VIADUCT_EXPLAIN");

    is_wanted = wanted && !strcmp(wanted, "1");
}

/* Our threads would race with the program's setenv(). */
bool is_explaining(void)
{
    if (!thread_is_ours())
        explain_read_setting();
    return listener || is_wanted || recorder;
}

static bool is_allowed(struct rate_limit *limit)
{
    uint64_t now_s = read_clock_ns(CLOCK_MONOTONIC) / NS_PER_S, until_s = limit->used_until_s;

    if (until_s >= now_s + BURST_LINES) {
        limit->left_out++;
        return false;
    }
    limit->used_until_s = (until_s > now_s ? until_s : now_s) + 1;
    return true;
}

void explain_as(const char *kind, const char *text)
{
    struct rate_limit *limit = &limits[hash_bytes(kind, strlen(kind)) % KINDS];
    void (*callback)(const char *) = listener;
    char line[EXPLANATION_BYTES];
    int cancellable, saved_errno = errno;

    if (!is_explaining() || !is_allowed(limit))
        return;

    unsigned long long left_out = atomic_exchange(&limit->left_out, 0);
    if (left_out)
        (void)snprintf(line, sizeof line, "%s (and %llu more like it)", text, left_out);
    else
        (void)snprintf(line, sizeof line, "%s", text);
    make_printable(line);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    if (callback)
        callback(line);
    else if (is_wanted)
        dprintf(STDERR_FILENO, "viaduct: %s\n", line); /* not stdio, whose lock the program may hold */
    if (recorder)
        recorder(line);
    pthread_setcancelstate(cancellable, NULL);
    errno = saved_errno;
}

static __attribute__((format(printf, 2, 0))) void explain_formatted(const char *kind, const char *format,
                                                                    va_list arguments)
{
    char text[EXPLANATION_BYTES];

    (void)vsnprintf(text, sizeof text, format, arguments);
    explain_as(kind, text);
}

void via_explain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    explain_formatted(format, format, arguments);
    va_end(arguments);
}

void via_explain_as(const char *kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    explain_formatted(kind, format, arguments);
    va_end(arguments);
}
