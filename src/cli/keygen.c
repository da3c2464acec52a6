/* viaduct keygen: makes the key that hosts share. */
#include <argp.h>
#include <err.h>
#include <stdlib.h>

#include "arguments.h"
#include "commands.h"
#include "text.h"
#include "viaduct.h"

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    if (key != ARGP_KEY_ARG || state->arg_num)
        return ARGP_ERR_UNKNOWN;
    *(char **)state->input = argument;
    return 0;
}

int keygen_command(int argc, char **argv)
{
    static const struct argp parser = {
        .parser = parse_option,
        .args_doc = "[FILE]",
        .doc = "Write a new key, for its owner alone to read. Hosts that have the same key can reach each other.\v"
               "The default FILE, which programs find by themselves, is $XDG_CONFIG_HOME/viaduct/key, or else "
               "~/.config/viaduct/key; its folder is made if need be. Name any other in --key-file or "
               "VIADUCT_KEY_FILE. The file gets mode 600.\n\n"
               "Exit status:\n"
               "  0   The key was written.\n"
               "  1   The file cannot be made, or exists: none is ever overwritten.\n" EXIT_USAGE_HELP,
    };
    char *path = NULL, written[VIA_KEY_FILE_MAX];
    argp_parse(&parser, argc, argv, 0, NULL, &path);

    if (via_key_create(path, written))
        errx(EXIT_FAILURE, "%s", printable(via_last_error()));
    printf("Wrote %s\n", printable(written));
    puts(path ? "Copy it to each host, with mode 600, and name it in $VIADUCT_KEY_FILE."
              : "Copy it to the same place on each host, with mode 600.");
    const char *named = getenv("VIADUCT_KEY_FILE");
    if (!path && named && *named)
        warnx("it will not be used while $VIADUCT_KEY_FILE is set");
    return EXIT_SUCCESS;
}
