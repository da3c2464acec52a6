/* The ways of ending a process that run no destructor. */
#include "hooks.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/process.h"
#include "base/syscall.h"

#define ENDING(call) (process_prepare_to_end(PROCESS_ENDS), call, __builtin_unreachable())
/* A handler of SIGABRT may carry on, and an exec may fail. */
#define LIKELY_ENDING(call) (process_prepare_to_end(PROCESS_MAY_END), call)

/* assert.h has it only without NDEBUG. */
_Noreturn void __assert_fail(const char *claim, const char *file, unsigned line, const char *function);

static int older_execveat(int directory, const char *path, char *const words[], char *const environment[], int flags)
{
    return syscall_result(RAW_SYSCALL(execveat, directory, path, words, environment, flags));
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

HOOK void _exit(int status)
{
    ENDING(NEXT(_exit)(status));
}
ALIAS(_Exit, _exit);

HOOK void abort(void)
{
    LIKELY_ENDING(NEXT(abort)());
    __builtin_unreachable();
}

/* These two end the process from within libc. */
HOOK int daemon(int keeps_directory, int keeps_descriptors)
{
    return LIKELY_ENDING(NEXT(daemon)(keeps_directory, keeps_descriptors));
}

HOOK void __assert_fail(const char *claim, const char *file, unsigned line, const char *function)
{
    LIKELY_ENDING(NEXT(__assert_fail)(claim, file, line, function));
    __builtin_unreachable();
}

HOOK int execve(const char *path, char *const words[], char *const environment[])
{
    return LIKELY_ENDING(NEXT(execve)(path, words, environment));
}

HOOK int execveat(int directory, const char *path, char *const words[], char *const environment[], int flags)
{
    return LIKELY_ENDING(NEXT_SINCE("2.34", execveat, older_execveat)(directory, path, words, environment, flags));
}

HOOK int fexecve(int fd, char *const words[], char *const environment[])
{
    return LIKELY_ENDING(NEXT(fexecve)(fd, words, environment));
}

HOOK int execv(const char *path, char *const words[])
{
    return LIKELY_ENDING(NEXT(execv)(path, words));
}

HOOK int execvp(const char *name, char *const words[])
{
    return LIKELY_ENDING(NEXT(execvp)(name, words));
}

HOOK int execvpe(const char *name, char *const words[], char *const environment[])
{
    return LIKELY_ENDING(NEXT(execvpe)(name, words, environment));
}

/* On the stack, since this may be a child of vfork(). */
static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest, bool has_environment)
{
    size_t count = 0;
    va_list counted;

    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);

    const char *words[count + 1];
    words[0] = first;
    for (size_t i = 1; i <= count; i++)
        words[i] = va_arg(rest, const char *);
    return exec(path, (char *const *)words, has_environment ? va_arg(rest, char *const *) : environ);
}

#define EXEC_LIST(exec, path, first, has_environment)                                                                  \
    ({                                                                                                                 \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        int result = exec_list(exec, path, first, rest, has_environment);                                              \
        va_end(rest);                                                                                                  \
        result;                                                                                                        \
    })

HOOK int execl(const char *path, const char *first, ...)
{
    return EXEC_LIST(execve, path, first, false);
}

HOOK int execle(const char *path, const char *first, ...)
{
    return EXEC_LIST(execve, path, first, true);
}

HOOK int execlp(const char *name, const char *first, ...)
{
    return EXEC_LIST(execvpe, name, first, false);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
