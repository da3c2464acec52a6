#include "supervise.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "settings.h"

/* Has the signal do to us what it does by default. Returns once we are continued, if it only stops us. */
static void undergo(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

/* The terminal signals our whole group, but tells only a session's leader of a hang-up. */
static bool has_missed(pid_t child, const siginfo_t *info)
{
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGALRM || (info->si_signo == SIGHUP && getsid(0) == getpid());
    return info->si_code <= 0 && info->si_pid != child;
}

/* Returns its status, as waitpid() has it. */
static int await_end(pid_t child, const sigset_t *all)
{
    for (;;) {
        siginfo_t info;
        int status;

        if (sigwaitinfo(all, &info) > 0 && has_missed(child, &info))
            kill(child, info.si_signo);
        if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
            continue;
        if (!WIFSTOPPED(status))
            return status;
        /* For the shell to see. Whoever sent SIGSTOP will continue the child alone. */
        if (WSTOPSIG(status) != SIGSTOP)
            undergo(WSTOPSIG(status));
    }
}

void supervise(bool requires_traffic)
{
    struct sigaction inherited;
    sigset_t all, before;
    pid_t parent = getpid();

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited);
    tally_open(requires_traffic);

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

    int status = await_end(child, &all), verdict = tally_close();
    if (WIFSIGNALED(status)) {
        prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the program's */
        undergo(WTERMSIG(status));
        _exit(128 + WTERMSIG(status)); /* a container's first process is immune to its own signals */
    }
    _exit(WEXITSTATUS(status) ? WEXITSTATUS(status) : verdict);
}
