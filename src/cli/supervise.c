#include "supervise.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "environment.h"
#include "orphans.h"
#include "settings.h"
#include "tally.h"

enum { POLL_NS = 50000000 }; /* a change in the tally sends no signal */

/* Has the signal do to us what it does by default. Returns once we are continued, if it only stops us. */
static void take_default_action(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

/* Whether the child has not had this signal too. The terminal signals our whole group, but tells only a session's
 * leader of a hang-up. */
static bool needs_forwarding(pid_t child, const siginfo_t *info)
{
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGALRM || (info->si_signo == SIGHUP && getsid(0) == getpid());
    return info->si_code <= 0 && info->si_pid != child;
}

/* Reaps orphans as well. Returns whether there is news of `child`. */
static bool reap(pid_t child, int *status)
{
    pid_t pid;

    while ((pid = waitpid(-1, status, WNOHANG | WUNTRACED)) > 0)
        if (pid == child)
            return true;
    return false;
}

/* Returns its status, as waitpid() has it. */
static int await_end(pid_t child, const sigset_t *all)
{
    for (;;) {
        siginfo_t info;
        int status;

        if (sigwaitinfo(all, &info) > 0 && needs_forwarding(child, &info))
            kill(child, info.si_signo);
        if (!reap(child, &status))
            continue;
        if (!WIFSTOPPED(status))
            return status;
        /* For the shell to see. Whoever sent SIGSTOP will continue the child alone. */
        if (WSTOPSIG(status) != SIGSTOP)
            take_default_action(WSTOPSIG(status));
    }
}

/* A server that was started in the background often ends a moment after its client. It may also be meant to stay. */
static void await_orphans(unsigned seconds)
{
    static const int signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    uint64_t deadline_ns = clock_ns() + seconds_to_ns(seconds);
    pid_t orphans[ORPHANS_MAX];
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaddset(&set, signals[i]);
    for (int number = 0; reap(0, &(int){0}), tally_is_undecided() && list_orphans(orphans);) {
        if ((number > 0 && number != SIGCHLD) || clock_ns() >= deadline_ns) {
            if (!environment_is_quiet())
                warnx("process %d outlives the program, and what it does from now on will not count; see --linger",
                      *orphans);
            return;
        }
        number = sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = POLL_NS});
    }
}

void supervise(bool requires_traffic, unsigned linger_seconds)
{
    struct sigaction inherited;
    sigset_t all, before;
    pid_t parent = getpid();

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited);
    tally_open(requires_traffic);
    adopt_orphans();

    pid_t child = fork();
    if (child < 0)
        err(EXIT_OWN_FAILURE, "cannot start the program");
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(EXIT_OWN_FAILURE);
        sigaction(SIGCHLD, &inherited, NULL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return;
    }
    /* A pipe that the program closes must end. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);

    int status = await_end(child, &all);
    if (!status)
        await_orphans(linger_seconds);

    int verdict = tally_close(status);
    if (WIFSIGNALED(status)) {
        prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the program's */
        take_default_action(WTERMSIG(status));
        _exit(128 + WTERMSIG(status)); /* a container's first process is immune to its own signals */
    }
    _exit(WEXITSTATUS(status) ? WEXITSTATUS(status) : verdict);
}
