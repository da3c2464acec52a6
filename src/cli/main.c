/* The viaduct command: picks a subcommand, and hands it the rest of the arguments. */
#include <argp.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "text.h"
#include "viaduct.h"

struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
};

static const struct command commands[] = {
    {"run", run_command, "Run an RDMA program on Viaduct"},
    {"env", env_command, "Print the variables that 'run' sets"},
    {"info", info_command, "Show addresses and limits"},
    {"keygen", keygen_command, "Make a key, with which hosts reach each other"},
    {"ping", ping_command, "Check the path to another host"},
    {"stat", stat_command, "Describe your running NICs"},
    {"top", top_command, "Watch your running NICs live"},
    {"fault", fault_command, "Inject faults into a running program"},
    {"send", send_command, "Send standard input as a stream of frames"},
    {"recv", recv_command, "Write a stream of frames to standard output"},
    {"bench", bench_command, "Measure latency, message rate and bandwidth"},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

/* argp, in libc, looks this up. */
__attribute__((visibility("default"))) const char *argp_program_version = "viaduct " VIA_VERSION;

struct choice {
    const struct command *command;
    int first; /* the index of its name among the arguments */
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct choice *choice = state->input;
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_SHORT_USAGE | ARGP_HELP_LONG | ARGP_HELP_DOC | ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (!strcmp(argument, commands[i].name))
            choice->command = &commands[i];
    if (!choice->command)
        argp_error(state, "no command is named '%s'", printable(argument));
    choice->first = state->next - 1;
    state->next = state->argc;
    return 0;
}

int main(int argc, char **argv)
{
    struct argp_option help[COMMAND_COUNT + 3] = {{.doc = "Commands:"}};
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        help[i + 1] = (struct argp_option){
            .name = commands[i].name, .flags = OPTION_DOC | OPTION_NO_USAGE, .doc = commands[i].summary};
    help[COMMAND_COUNT + 1] = (struct argp_option){.doc = "Options:", .group = -1};
    const struct argp parser = {
        .options = help,
        .parser = parse_option,
        .args_doc = "COMMAND [ARGUMENT...]",
        .doc = "An RDMA network card made of software.\v'viaduct COMMAND --help' describes a command: its options, "
               "their environment variables, and its exit statuses.",
    };

    program_invocation_name = argv[0] = "viaduct";
    via_explain_refusals(0); /* each command prints its own failures */
    struct choice choice = {0};
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &choice);

    static char name[32];
    snprintf(name, sizeof name, "viaduct %s", choice.command->name);
    argv[choice.first] = name;
    int status = choice.command->run(argc - choice.first, argv + choice.first);
    if (fflush(stdout) || ferror(stdout))
        err(EXIT_FAILURE, "cannot write the output");
    return status;
}
