#include "environment.h"

#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi_defaults.h"
#include "settings.h"
#include "text.h"
#include "viaduct/fault.h"

enum { OTHER_VARIABLES = 4 }; /* as many as add() is called for */

static struct variable variables[SETTING_COUNT + OTHER_VARIABLES + MPI_DEFAULT_COUNT + 1];
static size_t variable_count;

enum place { FIRST, LAST };

/* Adds an item to a variable's list, unless it is there. The first of the separators joins them. */
static void add(const char *name, const char *item, const char *separators, enum place place)
{
    size_t index = 0;
    while (index < variable_count && strcmp(variables[index].name, name))
        index++;
    variables[index].name = name;
    variable_count += index == variable_count;

    const char *list = getenv(name);
    if (!list || !*list) {
        set_variable(name, item);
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
    set_variable(name, joined);
    free(joined);
}

/* It is in ../lib, seen from this program's own file. */
static char *find_library(const char *name)
{
    char *self = realpath("/proc/self/exe", NULL), *expected;
    if (!self || asprintf(&expected, "%s/../lib/%s", dirname(self), name) < 0)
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
static void preload(const char *name)
{
    char *path = find_library(name);
    static const char *const special[] = {":", "${", "$ORIGIN", "$LIB", "$PLATFORM"};
    const char *obstacle = strchr(path, ' ') && strchr(path, ';') ? ";" : NULL;
    for (size_t i = 0; i < sizeof special / sizeof *special; i++)
        if (strstr(path, special[i]))
            obstacle = special[i];
    if (obstacle)
        errx(EXIT_OWN_FAILURE, "the dynamic loader cannot preload a path with '%s' in it; move %s", obstacle,
             printable(path));

    /* Last in the list, because some libraries, such as ASan's, must be first. */
    if (strchr(path, ' ')) {
        add("LD_PRELOAD", name, ": ", LAST);
        add("LD_LIBRARY_PATH", dirname(path), ":;", FIRST);
    } else {
        add("LD_PRELOAD", path, ": ", LAST);
    }
    free(path);
}

static bool has_value(const char *name, const char *wanted)
{
    const char *value = getenv(name);
    return value && !strcmp(value, wanted);
}

const struct variable *environment_complete(char **program)
{
    const char *faults = getenv("VIADUCT_FAULTS");
    if (faults && via_fault_validate(faults) < 0)
        errx(EXIT_OWN_FAILURE, "%s", printable(via_last_error()));

    preload("libviaduct-verbs.so");
    if (environment_is_checking())
        preload("libviaduct-check.so");

    /* First in their lists, so that the user's own choices win. ASan would refuse to start behind a preloaded library.
     * Valgrind runs one thread at a time, and by default lets one that spins starve the NIC's. */
    add("ASAN_OPTIONS", "verify_asan_link_order=0", ":, ", FIRST);
    add("VALGRIND_OPTS", "--fair-sched=try", " ", FIRST);

    if (!has_value("VIADUCT_MPI_DEFAULTS", "0"))
        variable_count += mpi_defaults_set(program, variables + variable_count);

    if (!getenv("VIADUCT_EXPLAIN"))
        set_variable("VIADUCT_EXPLAIN", "1");
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (getenv(settings[i].variable))
            variables[variable_count++].name = settings[i].variable;
    for (size_t i = 0; i < variable_count; i++)
        variables[i].value = getenv(variables[i].name);
    return variables;
}

bool environment_is_quiet(void)
{
    return !has_value("VIADUCT_EXPLAIN", "1");
}

bool environment_is_checking(void)
{
    return has_value("VIADUCT_CHECK", "1") || environment_is_strict();
}

bool environment_is_strict(void)
{
    return has_value("VIADUCT_STRICT", "1");
}
