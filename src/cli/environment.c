#include "environment.h"

#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

#define LIBRARY "libviaduct-verbs.so"

/* An option sets its variable to its argument or, if it takes none, to `value`. */
static const struct setting {
    const char *option, *argument, *variable, *value, *help;
} settings[] = {
    {"address", "ADDRESS", "VIADUCT_ADDRESS", NULL, "Use this address or interface of the host (VIADUCT_ADDRESS)"},
    {"quiet", NULL, "VIADUCT_EXPLAIN", "0", "Do not explain failures on stderr (VIADUCT_EXPLAIN=0)"},
};

enum {
    SETTING_COUNT = sizeof settings / sizeof *settings,
    FIRST_KEY = 0x1000,  /* beyond the characters: there are no short options */
    OTHER_VARIABLES = 4, /* as many as there are calls of add() */
};

static struct variable variables[SETTING_COUNT + OTHER_VARIABLES + 1];
static size_t variable_count;

static void set(const char *name, const char *value)
{
    if (setenv(name, value, 1))
        err(EXIT_OWN_FAILURE, "cannot set %s", name);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    if (key < FIRST_KEY || key >= FIRST_KEY + SETTING_COUNT)
        return ARGP_ERR_UNKNOWN;
    const struct setting *setting = &settings[key - FIRST_KEY];
    if (argument && !*argument)
        argp_error(state, "--%s needs a value", setting->option);
    set(setting->variable, argument ? argument : setting->value);
    return 0;
}

const struct argp_child *environment_options(void)
{
    static struct argp_option options[SETTING_COUNT + 1];
    static const struct argp parser = {.options = options, .parser = parse_option};
    static const struct argp_child children[] = {{.argp = &parser}, {0}};
    for (int i = 0; i < SETTING_COUNT; i++)
        options[i] = (struct argp_option){
            .name = settings[i].option, .key = FIRST_KEY + i, .arg = settings[i].argument, .doc = settings[i].help};
    return children;
}

enum place { FIRST, LAST };

/* Adds an item to a variable's list, unless it is there. The first of the separators joins them. */
static void add(const char *name, const char *item, const char *separators, enum place place)
{
    variables[variable_count++].name = name;
    const char *list = getenv(name);
    if (!list || !*list) {
        set(name, item);
        return;
    }
    for (const char *rest = list; *rest; rest += strspn(rest, separators)) {
        size_t length = strcspn(rest, separators);
        if (length == strlen(item) && !strncmp(rest, item, length))
            return;
        rest += length;
    }
    char *joined;
    if (asprintf(&joined, "%s%c%s", place == FIRST ? item : list, *separators, place == FIRST ? list : item) < 0)
        err(EXIT_OWN_FAILURE, "cannot set %s", name);
    set(name, joined);
    free(joined);
}

/* It is in ../lib, seen from this program's own file. */
static char *find_library(void)
{
    char *self = realpath("/proc/self/exe", NULL), *expected;
    if (!self || asprintf(&expected, "%s/../lib/" LIBRARY, dirname(self)) < 0)
        err(EXIT_OWN_FAILURE, "cannot find this program's own file through /proc/self/exe");
    char *path = realpath(expected, NULL);
    if (!path)
        err(EXIT_OWN_FAILURE, "cannot find %s", printable(expected));
    free(expected);
    free(self);
    return path;
}

/* The dynamic loader has no quoting. It splits LD_PRELOAD at colons and spaces, and LD_LIBRARY_PATH at colons and
 * semicolons, and in both it expands words that start with a dollar. */
static void preload(char *path)
{
    static const char *const hopeless[] = {":", "${", "$ORIGIN", "$LIB", "$PLATFORM"};
    const char *obstacle = strchr(path, ' ') && strchr(path, ';') ? ";" : NULL;
    for (size_t i = 0; i < sizeof hopeless / sizeof *hopeless; i++)
        if (strstr(path, hopeless[i]))
            obstacle = hopeless[i];
    if (obstacle)
        errx(EXIT_OWN_FAILURE, "the dynamic loader cannot preload a path with '%s' in it; move %s", obstacle,
             printable(path));

    /* Last in the list, because some libraries, such as ASan's, must be first. */
    if (strchr(path, ' ')) {
        add("LD_PRELOAD", LIBRARY, ": ", LAST);
        add("LD_LIBRARY_PATH", dirname(path), ":;", FIRST);
    } else {
        add("LD_PRELOAD", path, ": ", LAST);
    }
}

const struct variable *environment_complete(void)
{
    char *library = find_library();
    preload(library);
    free(library);

    /* First in their lists, so that the user's own choices win. ASan would refuse to start behind a preloaded library.
     * Valgrind runs one thread at a time, and by default lets one that spins starve the NIC's. */
    add("ASAN_OPTIONS", "verify_asan_link_order=0", ":, ", FIRST);
    add("VALGRIND_OPTS", "--fair-sched=try", " ", FIRST);

    if (!getenv("VIADUCT_EXPLAIN"))
        set("VIADUCT_EXPLAIN", "1");
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (getenv(settings[i].variable))
            variables[variable_count++].name = settings[i].variable;
    for (size_t i = 0; i < variable_count; i++)
        variables[i].value = getenv(variables[i].name);
    return variables;
}

bool environment_is_quiet(void)
{
    const char *explain = getenv("VIADUCT_EXPLAIN");
    return !explain || strcmp(explain, "1");
}
