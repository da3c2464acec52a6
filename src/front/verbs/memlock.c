/* RLIMIT_MEMLOCK, as a program that uses verbs sees it. Runtimes such as GASNet take it for how much they may register,
 * and quit if it is small; but we pin nothing. The kernel's limit still binds mlock(), so a process is told the truth
 * until it has listed the devices. */
#include "hooks/hooks.h"

#include <sys/resource.h>
#include <unistd.h>

#include "front.h"

static _Atomic bool uses_verbs;
static _Atomic rlim_t soft = RLIM_INFINITY, hard = RLIM_INFINITY; /* the program may set its own */

void memlock_hide_limit(void)
{
    uses_verbs = true;
}

static bool is_hidden(pid_t pid, __rlimit_resource_t resource)
{
    return resource == RLIMIT_MEMLOCK && uses_verbs && (!pid || pid == getpid());
}

/* A program may set what it was told, which the kernel would refuse. It then gets all that the kernel allows. */
static int set(struct rlimit wanted)
{
    struct rlimit real;
    int error = errno;
    if (NEXT(setrlimit)(RLIMIT_MEMLOCK, &wanted)) {
        if (errno != EPERM || wanted.rlim_max > hard || NEXT(getrlimit)(RLIMIT_MEMLOCK, &real))
            return -1;
        real.rlim_cur = wanted.rlim_cur < real.rlim_max ? wanted.rlim_cur : real.rlim_max;
        if (NEXT(setrlimit)(RLIMIT_MEMLOCK, &real))
            return -1;
    }
    soft = wanted.rlim_cur;
    hard = wanted.rlim_max;
    errno = error;
    return 0;
}

static int exchange(const struct rlimit *wanted, struct rlimit *old)
{
    struct rlimit before = {soft, hard};
    if (wanted && set(*wanted))
        return -1;
    if (old)
        *old = before;
    return 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

HOOK int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    return is_hidden(0, resource) ? exchange(NULL, limit) : NEXT(getrlimit)(resource, limit);
}
ALIAS(getrlimit64, getrlimit);

HOOK int setrlimit(__rlimit_resource_t resource, const struct rlimit *limit)
{
    return is_hidden(0, resource) ? exchange(limit, NULL) : NEXT(setrlimit)(resource, limit);
}
ALIAS(setrlimit64, setrlimit);

HOOK int prlimit(pid_t pid, __rlimit_resource_t resource, const struct rlimit *wanted, struct rlimit *old)
{
    return is_hidden(pid, resource) ? exchange(wanted, old) : NEXT(prlimit)(pid, resource, wanted, old);
}
ALIAS(prlimit64, prlimit);

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
