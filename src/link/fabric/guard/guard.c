/* Keeps libfabric and what it loads from doing what a library must not: handling signals, forking and printing. */
#include "guard.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "descriptors.h"

/* The user's own values win. */
static const char *const defaults[][2] = {
    /* Our buffers are registered once. A cache would patch libc or start a thread, to watch the program's memory. */
    {"FI_MR_CACHE_MAX_COUNT", "0"},
    /* Peers on this host do not use the fabric, and with this on EFA has no descriptor to wait on. */
    {"FI_EFA_ENABLE_SHM_TRANSFER", "0"},
    /* Its thread would spin for 10 ms after each message. */
    {"FI_SOCKETS_PE_WAITTIME", "0"},
    /* It connects within a send, under the NIC's lock, and would wait 5 times for 15 s. */
    {"FI_SOCKETS_CONN_TIMEOUT", "20"},
    {"FI_SOCKETS_MAX_CONN_RETRY", "1"},
    /* It would look at each step of a connection only after 10 ms. */
    {"FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000"},
    /* Over TCP it would fill 70 MB with receives. */
    {"FI_OFI_RXM_MSG_RX_SIZE", "128"},
    /* Its 128 packets overrun a UDP socket, and it then backs off for so long that the endpoint looks dead. */
    {"FI_OFI_RXD_MAX_UNACKED", "32"},
};

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

/* PSM's libraries catch SIGINT, SIGTERM and SIGSEGV as soon as they are loaded. These pretend that it worked. */
EXPORTED int sigaction(int number, const struct sigaction *restrict action, struct sigaction *restrict before)
{
    (void)number;
    (void)action;
    if (before)
        *before = (struct sigaction){.sa_handler = SIG_DFL};
    return 0;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler)
{
    (void)number;
    (void)handler;
    return SIG_DFL;
}

/* Some releases fork within fi_getinfo(), to try out a way of copying within the host. */
EXPORTED pid_t fork(void)
{
    errno = ENOSYS;
    return -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* A libc sets up its character tables only for the threads that it started itself. */
static void adopt_thread(void)
{
    uselocale(LC_GLOBAL_LOCALE);
}

EXPORTED struct guard viaduct_guard = {
    .getinfo = fi_getinfo,
    .dupinfo = fi_dupinfo,
    .freeinfo = fi_freeinfo,
    .fabric = fi_fabric,
    .strerror = fi_strerror,
    .adopt_thread = adopt_thread,
    .close_accepted = descriptors_close_accepted,
    .abandon = descriptors_abandon,
};

/* Our libc starts out with the program's array, which the program's setenv() may free. */
static void copy_environment(void)
{
    char **variable = environ;

    environ = NULL;
    for (char *copy; variable && *variable && (copy = strdup(*variable)); variable++)
        putenv(copy); /* NOLINT(cert-pos34-c) */
}

static __attribute__((constructor(101))) void begin(void)
{
    copy_environment();
    unsetenv("FI_PROVIDER"); /* it is meant for the program's own libfabric */
    for (size_t i = 0; i < sizeof defaults / sizeof *defaults; i++)
        setenv(defaults[i][0], defaults[i][1], 0);

    FILE *nowhere = getenv("FI_LOG_LEVEL") ? NULL : fopencookie(NULL, "w", (cookie_io_functions_t){0});
    if (nowhere)
        stdout = stderr = nowhere;
}

static __attribute__((destructor)) void end(void)
{
    if (viaduct_guard.before_end)
        viaduct_guard.before_end();
}
