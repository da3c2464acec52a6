/* Failures, in words. */
#include "error.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "process.h"

static _Thread_local char last_error[1024]; /* some list the valid words */
static _Thread_local const char *last_format;
static _Thread_local int unexplained;
static atomic_bool leaves_refusals;
static _Thread_local bool expects_refusals;

const char *via_last_error(void)
{
    return last_error;
}

/* Names from the user are quoted in it, and it will reach a terminal. */
void make_printable(char *text)
{
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            *text = '?';
}

void via_explain_refusals(int on)
{
    leaves_refusals = !on;
}

int via_explain_own_refusals(int on)
{
    int was_on = !expects_refusals;

    expects_refusals = !on;
    return was_on;
}

/* Programs wait, retry and probe, and expect these. */
static bool is_routine(int error)
{
    return error >= 0 || error == -ETIMEDOUT || error == -EINTR || error == -EAGAIN || error == -ENOSPC ||
           error == -ENOBUFS || error == -EINPROGRESS || error == -ECANCELED || error == -EOPNOTSUPP;
}

int via_fail(int error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    make_printable(last_error);
    last_format = format;
    unexplained = process_is_our_code(__builtin_return_address(0)) ? error : 0;
    return error;
}

bool failure_take(int error)
{
    bool is_unexplained = unexplained == error || !is_routine(unexplained);

    unexplained = 0;
    return is_unexplained;
}

int explain_failure(int error, const void *caller)
{
    if (!is_routine(error) && !process_is_our_code(caller) && failure_take(error) && !leaves_refusals &&
        !expects_refusals)
        explain_as(last_format, last_error);
    return error;
}

int fail_to(int error, const char *action)
{
    char text[64];

    return via_fail(error, "cannot %s: %s", action, strerror_r(-error, text, sizeof text));
}

int check_reserved(const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (words[i])
            return via_fail(-EINVAL, "the options' `reserved` is not zero: clear them first, or use a later Viaduct");
    return 0;
}

const char *via_status_text(enum via_status status)
{
    static const char *const texts[] = {
        [VIA_STATUS_SUCCESS] = "success",
        [VIA_STATUS_FLUSHED] = "flushed",
        [VIA_STATUS_LOCAL_LENGTH] = "local length error",
        [VIA_STATUS_LOCAL_PROTECTION] = "local protection error",
        [VIA_STATUS_REMOTE_ACCESS] = "remote access error",
        [VIA_STATUS_REMOTE_INVALID_REQUEST] = "remote invalid request",
        [VIA_STATUS_REMOTE_OPERATION] = "remote operation error",
        [VIA_STATUS_RETRY_EXCEEDED] = "retries exceeded",
        [VIA_STATUS_RNR_RETRY_EXCEEDED] = "receiver-not-ready retries exceeded",
        [VIA_STATUS_BIND] = "window bind error",
        [VIA_STATUS_GENERAL] = "general error",
        [VIA_STATUS_FATAL] = "fatal error",
        [VIA_STATUS_LOCAL_ACCESS] = "local access error",
        [VIA_STATUS_NO_DESTINATION] = "no such destination",
        [VIA_STATUS_UNREACHABLE] = "unreachable destination",
        [VIA_STATUS_UNKNOWN_SOURCE] = "source unknown to the destination",
        [VIA_STATUS_MISMATCH] = "feature mismatch",
    };

    return (size_t)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}
