/* The launcher for jobs on one host.
 *
 * Each rank inherits a socket, on which it sends its contact: a 32-bit length and that many bytes. Once all have, each
 * gets all the bytes, in the order of ranks. If one hangs up instead, so do we, and those that wait fail to join.
 * A length of 0, and then a 32-bit status, aborts the job. */
#include "ranks.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "orphans.h"
#include "program.h"
#include "settings.h"

enum { CONTACT_MAX = 1024, SIGNALLED = 128 };

struct rank {
    pid_t pid; /* 0 once it has ended */
    int socket;
    size_t received;
    struct {
        uint32_t length;
        union {
            uint8_t bytes[CONTACT_MAX];
            uint32_t abort_status;
        };
    } message;
};

struct launch {
    unsigned count, running, contacts;
    int status;
    unsigned failed_rank; /* whose status that is */
    bool kills_on_bad_exit;
    bool interrupted, has_hung_up, has_killed, is_aborted;
    /* As we found them, for the ranks. */
    sigset_t mask;
    struct rlimit descriptors;
    struct rank ranks[RANKS_MAX];
};

static long must(long result, const char *what)
{
    if (result < 0)
        err(EXIT_OWN_FAILURE, "cannot %s", what);
    return result;
}

static void export_number(const char *name, unsigned long number)
{
    char text[24];

    snprintf(text, sizeof text, "%lu", number);
    must(setenv(name, text, 1), "set the environment");
}

/* The inode tells the socket from whatever a rank's own children may have under that number. */
static _Noreturn void become_rank(const struct launch *launch, unsigned rank, int socket, int failure_pipe,
                                  char **program)
{
    struct stat status;

    must(fstat(socket, &status), "look at a rank's socket");
    must(fcntl(socket, F_SETFD, 0), "pass on a rank's socket");
    export_number("VIADUCT_RANK", rank);
    export_number("VIADUCT_LAUNCHER_FD", (unsigned long)socket);
    export_number("VIADUCT_LAUNCHER_INODE", status.st_ino);
    if (rank && !freopen("/dev/null", "r", stdin))
        err(EXIT_OWN_FAILURE, "cannot open /dev/null");
    sigprocmask(SIG_SETMASK, &launch->mask, NULL);
    must(setrlimit(RLIMIT_NOFILE, &launch->descriptors), "restore the limit on descriptors");

    int error = become_program(program);
    must(write(failure_pipe, &error, sizeof error), "tell why a rank did not start");
    _exit(EXIT_OWN_FAILURE);
}

/* Ranks that have started die with us, so a failure here only has to exit. */
static void start(struct launch *launch, unsigned number, char **program)
{
    int sockets[2], failure[2], error;
    pid_t parent = getpid();

    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets), "make a rank's socket");
    must(pipe2(failure, O_CLOEXEC), "make a pipe");

    pid_t pid = (pid_t)must(fork(), "start a rank");
    if (!pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(EXIT_OWN_FAILURE);
        become_rank(launch, number, sockets[1], failure[1], program);
    }
    close(sockets[1]);
    close(failure[1]);
    if (read(failure[0], &error, sizeof error) == sizeof error)
        fail_to_run(program[0], error);
    close(failure[0]);
    launch->ranks[number].pid = pid;
    launch->ranks[number].socket = sockets[0];
    launch->running++;
}

/* We still listen, since a survivor may abort. */
static void hang_up(struct launch *launch)
{
    for (unsigned i = 0; i < launch->count && !launch->has_hung_up; i++)
        shutdown(launch->ranks[i].socket, SHUT_WR);
    launch->has_hung_up = true;
}

static void signal_ranks(const struct launch *launch, int number)
{
    for (unsigned i = 0; i < launch->count; i++)
        if (launch->ranks[i].pid)
            kill(launch->ranks[i].pid, number);
}

/* They are stopped first, so that none reports the end of another. */
static void kill_ranks(struct launch *launch)
{
    launch->has_killed = true;
    signal_ranks(launch, SIGSTOP);
    signal_ranks(launch, SIGKILL);
}

static void abort_job(struct launch *launch, const struct rank *rank)
{
    if (launch->has_killed)
        return;
    kill_ranks(launch);
    launch->is_aborted = true;
    launch->status = (int)rank->message.abort_status;
    warnx("rank %td aborted the job with status %d", rank - launch->ranks, launch->status);
}

static void send_contacts(struct launch *launch)
{
    static uint8_t table[RANKS_MAX * CONTACT_MAX];
    size_t length = 0;

    for (struct rank *rank = launch->ranks; rank < launch->ranks + launch->count; rank++) {
        memcpy(table + length, rank->message.bytes, rank->message.length);
        length += rank->message.length;
        rank->received = 0;
    }
    launch->contacts = 0;
    for (unsigned i = 0; i < launch->count; i++)
        (void)send(launch->ranks[i].socket, table, length, MSG_NOSIGNAL); /* the others will hear of its death */
}

/* As far as it is known yet. A read takes no more, since an abort may lie right behind a contact. */
static size_t message_bytes(const struct rank *rank)
{
    uint32_t length = rank->message.length;

    if (rank->received < sizeof length)
        return sizeof length;
    return sizeof length + (length ? length : sizeof rank->message.abort_status);
}

static void read_message(struct launch *launch, struct rank *rank)
{
    size_t wanted = message_bytes(rank);
    ssize_t got = wanted > sizeof rank->message
                      ? -1
                      : read(rank->socket, (uint8_t *)&rank->message + rank->received, wanted - rank->received);

    if (got <= 0) {
        close(rank->socket);
        rank->socket = -1;
        hang_up(launch);
        return;
    }
    rank->received += (size_t)got;
    if (rank->received != message_bytes(rank))
        return;
    if (!rank->message.length)
        abort_job(launch, rank);
    else if (launch->has_hung_up)
        rank->received = 0;
    else if (++launch->contacts == launch->count)
        send_contacts(launch);
}

static void note_end(struct launch *launch, unsigned number, int status)
{
    launch->ranks[number].pid = 0;
    launch->running--;
    hang_up(launch); /* its children may still hold its socket */
    if (launch->is_aborted || (launch->has_killed && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
        return;
    if (WIFSIGNALED(status) && !launch->interrupted && WTERMSIG(status) != SIGPIPE)
        warnx("rank %u was ended by signal %d (%s)", number, WTERMSIG(status), strsignal(WTERMSIG(status)));
    /* A signal counts first: the others exit when one rank dies, and may be reaped before it. */
    if (WIFSIGNALED(status) ? launch->status < SIGNALLED : !launch->status) {
        launch->status = WIFSIGNALED(status) ? SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
        launch->failed_rank = number;
    }
}

static void take_signal(struct launch *launch, int signals)
{
    struct signalfd_siginfo signal;
    int status;

    must(read(signals, &signal, sizeof signal), "read a signal");
    if (signal.ssi_signo != SIGCHLD) {
        launch->interrupted = true;
        /* What the terminal sends, the ranks have had too. */
        if (signal.ssi_code != SI_KERNEL)
            signal_ranks(launch, (int)signal.ssi_signo);
    }
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (unsigned i = 0; i < launch->count; i++)
            if (launch->ranks[i].pid == pid)
                note_end(launch, i, status);
    if (launch->kills_on_bad_exit && launch->status && launch->running && !launch->has_killed) {
        kill_ranks(launch);
        warnx("rank %u has failed, so the others are killed", launch->failed_rank);
    }
}

static void serve(struct launch *launch, int signals)
{
    struct pollfd fds[RANKS_MAX + 1];

    for (unsigned i = 0; i <= launch->count; i++)
        fds[i] = (struct pollfd){.fd = i < launch->count ? launch->ranks[i].socket : signals, .events = POLLIN};
    if (poll(fds, launch->count + 1, -1) < 0 && errno != EINTR)
        err(EXIT_OWN_FAILURE, "cannot wait for the ranks");
    for (unsigned i = 0; i < launch->count; i++)
        if (fds[i].revents && launch->ranks[i].socket >= 0)
            read_message(launch, &launch->ranks[i]);
    if (fds[launch->count].revents)
        take_signal(launch, signals);
}

/* What the ranks left behind has become ours. */
static void end_orphans(void)
{
    pid_t orphans[ORPHANS_MAX];

    for (bool found = true; found;) {
        found = false;
        for (size_t i = list_orphans(orphans); i--;)
            found |= !kill(orphans[i], SIGKILL) && waitpid(orphans[i], NULL, 0) > 0;
    }
}

int run_ranks(unsigned count, bool kills_on_bad_exit, char **program)
{
    static const int taken[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    static struct launch launch;
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < sizeof taken / sizeof *taken; i++)
        sigaddset(&set, taken[i]);
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, &launch.mask);
    /* The usual soft limit has no room for a socket to each of RANKS_MAX. */
    must(getrlimit(RLIMIT_NOFILE, &launch.descriptors), "read the limit on descriptors");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){launch.descriptors.rlim_max, launch.descriptors.rlim_max});
    adopt_orphans();
    export_number("VIADUCT_RANKS", count);

    int signals = (int)must(signalfd(-1, &set, SFD_CLOEXEC), "watch for signals");
    launch.count = count;
    launch.kills_on_bad_exit = kills_on_bad_exit;
    for (unsigned i = 0; i < count; i++)
        start(&launch, i, program);
    while (launch.running)
        serve(&launch, signals);
    end_orphans();
    close(signals);
    return launch.status;
}
