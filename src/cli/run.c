/* viaduct run: becomes the program, so its exit status and its signals are its own. */
#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "environment.h"
#include "reach.h"
#include "settings.h"
#include "text.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 }; /* as shells have them */

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name a program to run");
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    *(char ***)state->input = &state->argv[state->next - 1];
    state->next = state->argc; /* the rest are the program's */
    return 0;
}

int run_command(int argc, char **argv)
{
    const struct argp parser = {
        .parser = parse_option,
        .args_doc = "PROGRAM [ARGUMENT...]",
        .doc = "Run a verbs program, and its children, on the device viaduct0.\v"
               "The exit status is the program's; 127 if it is not found, 126 if it cannot be run, "
               "and 125 if this command fails.",
        .children = program_settings(),
    };
    char **program;
    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &program);
    check_network_settings();
    environment_complete();
    if (!environment_is_quiet())
        warn_if_out_of_reach(program[0]);

    execvp(program[0], program);
    /* execvp() also blames a folder in PATH that we may not search. Shells pass over those. */
    if (errno == EACCES && !strchr(program[0], '/'))
        errno = is_on_path(program[0]) ? EACCES : ENOENT;
    err(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run '%s'", printable(program[0]));
}
