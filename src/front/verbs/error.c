/* How failures reach the program, and its user. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "front.h"

int verbs_error(int result)
{
    if (result >= 0)
        return 0;
    if (result == -ENOSPC)
        return errno = ENOMEM;
    if (result == -ENOTCONN)
        return errno = EINVAL;
    return errno = -result;
}

void *verbs_null(int result)
{
    verbs_error(result);
    return NULL;
}

int verbs_minus_one(int result)
{
    return verbs_error(result) ? -1 : 0;
}

void explain(const char *format, ...)
{
    const char *wanted = getenv("VIADUCT_EXPLAIN");
    if (!wanted || strcmp(wanted, "1"))
        return;
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    int cancel_state; /* callers hold locks */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    fprintf(stderr, "viaduct: %s\n", line);
    pthread_setcancelstate(cancel_state, NULL);
}
