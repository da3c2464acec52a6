/* The three ways to start: as the initiator, as the responder, or as both in two processes. */
#include "bench.h"
#include "commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const char loopback[] = "127.0.0.1";

enum { NO_PARENT = -1 };

/* A responder that its initiator started takes any port on loopback, and writes it to `parent_fd`. */
static void respond(const struct options *options, int parent_fd)
{
    struct session session;
    session_open(&session, RESPONDER, options->cpus[RESPONDER]);
    struct via_listener_options where = {.host = loopback};
    if (parent_fd == NO_PARENT)
        where = (struct via_listener_options){.port = options->port};
    struct via_listener *listener;
    must(via_listener_create(session.nic, &where, &listener), "listen");
    uint16_t port = via_listener_port(listener);
    if (parent_fd == NO_PARENT)
        fprintf(stderr, "viaduct bench: listening on port %u\n", port);
    else if (write(parent_fd, &port, sizeof port) != sizeof port)
        fail("cannot tell the other end its port: %s", strerror(errno));
    session_accept(&session, listener);
    responder_run(&session);
    session_close(&session);
}

static void initiate(const struct options *options, const char *host, uint16_t port)
{
    struct session session;
    session_open(&session, INITIATOR, options->cpus[INITIATOR]);
    session_dial(&session, host, port);
    initiator_run(&session, options);
    session_close(&session);
}

static void run_both(const struct options *options)
{
    int port_pipe[2];
    pid_t parent = getpid();
    signal(SIGCHLD, SIG_DFL); /* if we inherited SIG_IGN, the child's status would be lost */
    pid_t child = pipe2(port_pipe, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        fail("cannot start the other end: %s", strerror(errno));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent)
            respond(options, port_pipe[1]);
        exit(EXIT_SUCCESS);
    }
    close(port_pipe[1]);
    uint16_t port;
    if (read(port_pipe[0], &port, sizeof port) != sizeof port)
        fail("the other end did not start");
    close(port_pipe[0]);
    initiate(options, loopback, port);
    int status;
    if (waitpid(child, &status, 0) != child || status != 0)
        fail("the other end failed as it closed");
}

int bench_command(int argc, char **argv)
{
    struct options options;
    options_parse(argc, argv, &options);
    if (options.listen)
        respond(&options, NO_PARENT);
    else if (options.host)
        initiate(&options, options.host, options.port);
    else
        run_both(&options);
    return EXIT_SUCCESS;
}
