/* viaduct env: prints what `run` would set. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "environment.h"
#include "text.h"

enum format { FORMAT_SHELL, FORMAT_PLAIN = 0x100, FORMAT_JSON }; /* the last two are also the options' keys */

static void print_for_shell(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    }
    puts("'");
}

static void print_plain(const char *const *names)
{
    for (const char *const *name = names; *name; name++)
        if (strchr(getenv(*name), '\n'))
            errx(EXIT_OWN_FAILURE, "%s has a line break in it, which --plain cannot show; use --json", *name);
    for (; *names; names++)
        printf("%s=%s\n", *names, getenv(*names));
}

static json_t *as_json(const char *const *names)
{
    json_t *object = json_object();
    for (; *names; names++)
        if (json_object_set_new(object, *names, json_string(getenv(*names))))
            errx(EXIT_OWN_FAILURE, "%s is not UTF-8, which --json cannot show; use --plain", *names);
    return object;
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
        {.name = "plain", .key = FORMAT_PLAIN, .doc = "Print NAME=VALUE lines, with no quoting"},
        {.name = "json", .key = FORMAT_JSON, .doc = "Print a JSON object"},
        {0},
    };
    const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .doc = "Print the environment variables that equal 'viaduct run', for tools that start programs themselves.\v"
               "In a shell: eval \"$(viaduct env)\"",
        .children = environment_options(),
    };
    enum format format = FORMAT_SHELL;
    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, argc, argv, 0, NULL, &format);
    environment_complete();

    const char *const *names = environment_names();
    if (format == FORMAT_JSON)
        print_json(as_json(names));
    else if (format == FORMAT_PLAIN)
        print_plain(names);
    else
        for (; *names; names++)
            print_for_shell(*names, getenv(*names));
    return EXIT_SUCCESS;
}
