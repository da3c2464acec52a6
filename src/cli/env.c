/* viaduct env: prints what `run` would set. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "environment.h"
#include "settings.h"
#include "json/print.h"

enum format { FORMAT_SHELL, FORMAT_PLAIN = 0x100, FORMAT_JSON }; /* the last two are also the options' keys */

static void print_for_shell(const struct variable *variables)
{
    for (; variables->name; variables++) {
        printf("export %s='", variables->name);
        for (const char *at = variables->value; *at; at++) {
            if (*at == '\'')
                fputs("'\\''", stdout);
            else
                putchar(*at);
        }
        puts("'");
    }
}

static void print_plain(const struct variable *variables)
{
    for (const struct variable *each = variables; each->name; each++)
        if (strchr(each->value, '\n'))
            errx(EXIT_OWN_FAILURE, "%s has a line break in it, which --plain cannot show; use --json", each->name);
    for (; variables->name; variables++)
        printf("%s=%s\n", variables->name, variables->value);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key != FORMAT_PLAIN && key != FORMAT_JSON)
        return ARGP_ERR_UNKNOWN;
    *(enum format *)state->input = (enum format)key;
    return 0;
}

int env_command(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"plain", FORMAT_PLAIN,
         .doc = "Print NAME=VALUE lines, with no quoting. A value with a line break is refused."},
        {"json", FORMAT_JSON, .doc = "Print a JSON object. A value that is not UTF-8 is refused."},
        {0},
    };
    const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .doc =
            "Print the environment variables that 'viaduct run' would set, for tools that start programs themselves.\v"
            "The default output is for a shell: eval \"$(viaduct env)\". With no 'run' above it, a checked program "
            "prints its reports, but keeps its own exit status.\n\n"
            "It prints the options' variables, and those that make MPI, UCX and libfabric use the device, unless you "
            "have chosen values for them.\n\n"
            "It also adds to these:\n"
            "  LD_PRELOAD       Viaduct's verbs library, and with --check the checker's.\n"
            "  LD_LIBRARY_PATH  Their folder, only if its path has a space.\n"
            "  ASAN_OPTIONS     Lets AddressSanitizer start behind a preloaded library.\n"
            "  VALGRIND_OPTS    Keeps a thread that spins from starving the NIC's.\n\n"
            "Exit status:\n"
            "  0    The variables were printed.\n"
            "  1    The output cannot be written.\n"
            "  125  An option or a fault rule is wrong, a value cannot be shown, or\n"
            "       Viaduct's library cannot be preloaded.",
        .children = program_settings(),
    };
    enum format format = FORMAT_SHELL;
    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, argc, argv, 0, NULL, &format);

    const struct variable *variables = environment_complete(NULL);
    if (format == FORMAT_JSON)
        environment_print_json(variables);
    else if (format == FORMAT_PLAIN)
        print_plain(variables);
    else
        print_for_shell(variables);
    return EXIT_SUCCESS;
}
