#include "mpi_choices.h"

#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "program.h"
#include "settings.h"

#define BLANKS " \t"
#define WORD_ENDS BLANKS "\r\n;'\""

static char *command_line, *users_files, *installed_files;

static bool follows(const char *text, const char *word, const char *before)
{
    size_t length = strlen(before);
    while (word > text && strchr(BLANKS, word[-1]))
        word--;
    return (size_t)(word - text) >= length && !strncmp(word - length, before, length);
}

/* Finds the last of NAME = VALUE, --mca NAME VALUE, -genv NAME VALUE and their like; or, for an option, NAME VALUE. */
static char *find_value(const char *text, const char *name)
{
    const char *value = NULL;
    for (const char *word = text; (word = strstr(word, name)); word++) {
        const char *end = word + strlen(name), *next = end + strspn(end, BLANKS);
        if (word > text && !strchr(WORD_ENDS "-", word[-1]))
            continue;
        if (*next == '=')
            value = next + 1;
        else if (next > end && (*name == '-' || follows(text, word, "mca") || follows(text, word, "env")))
            value = next;
    }
    if (!value)
        return NULL;
    value += strspn(value, BLANKS "'\"");
    return strndup(value, strcspn(value, WORD_ENDS));
}

static char *find_variable(const char *text, const char *variable)
{
    char *value = find_value(text, variable);
    return value || strncmp(variable, MCA, strlen(MCA)) ? value : find_value(text, variable + strlen(MCA));
}

const char *choice_of(const char *variable)
{
    static char *value;
    free(value);
    if ((value = find_variable(command_line, variable)))
        return value;
    if (getenv(variable))
        return getenv(variable);
    if ((value = find_variable(users_files, variable)))
        return value;
    /* Debian and others ship Open MPI with UCX and libfabric ruled out, which is no choice of the user's. */
    value = find_variable(installed_files, variable);
    return value && *value == '^' && strstr(value, strcmp(variable, MCA "mtl") ? "ucx" : "ofi") ? NULL : value;
}

static FILE *begin_text(char **text)
{
    static size_t length;
    FILE *stream = open_memstream(text, &length);
    if (!stream)
        err(EXIT_OWN_FAILURE, "cannot read MPI's settings");
    return stream;
}

static void end_text(FILE *stream)
{
    if (fclose(stream))
        err(EXIT_OWN_FAILURE, "cannot read MPI's settings");
}

/* Without its comments. What is not a regular file is left unread, since a pipe's text is meant for the program. */
static bool add_file(FILE *text, const char *folder, const char *name)
{
    char path[PATH_MAX], *line = NULL;
    size_t capacity = 0;
    if (!folder || snprintf(path, sizeof path, "%s%s", folder, name) >= PATH_MAX || !is_file(path, R_OK))
        return false;
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    while (getline(&line, &capacity, file) > 0)
        fprintf(text, "%.*s\n", (int)strcspn(line, "#\n"), line);
    free(line);
    fclose(file);
    return true;
}

/* Frees the list. */
static void add_files(FILE *text, char *list)
{
    for (char *rest = list, *path; (path = strsep(&rest, ",:"));)
        add_file(text, "", path);
    free(list);
}

/* Later ones count more. */
static void add_users_files(FILE *text)
{
    const char *named = getenv(MCA "mca_base_param_files");
    add_file(text, "/etc", "/mpich.conf");
    add_file(text, "/etc/ucx", "/ucx.conf");
    add_file(text, getenv("HOME"), "/ucx.conf");
    add_file(text, getenv("UCX_CONFIG_DIR"), "/ucx.conf");
    add_file(text, ".", "/ucx.conf");
    add_file(text, getenv("HOME"), "/.openmpi/mca-params.conf");
    add_files(text, named ? strdup(named) : NULL);
    add_files(text, find_variable(command_line, MCA "mca_base_param_files"));
    add_files(text, find_value(command_line, "-am"));
    add_files(text, find_value(command_line, "-tune"));
}

/* Those of the installation to which a command belongs. */
static bool add_files_beside(FILE *text, const char *command)
{
    char found[PATH_MAX], path[PATH_MAX];
    if (!command || !find_file(command, X_OK, found) || !realpath(found, path))
        return false;
    const char *folder = dirname(path);
    add_file(text, folder, "/../etc/ucx/ucx.conf");
    return add_file(text, folder, "/../etc/openmpi-mca-params.conf");
}

void choices_read(char **program)
{
    FILE *text = begin_text(&command_line);
    for (char **word = program; word && *word; word++)
        fprintf(text, "%s ", *word);
    end_text(text);

    text = begin_text(&users_files);
    add_users_files(text);
    end_text(text);

    text = begin_text(&installed_files);
    if (!add_files_beside(text, program ? *program : NULL) && !add_files_beside(text, "mpirun"))
        add_file(text, "/etc/openmpi", "/openmpi-mca-params.conf");
    end_text(text);
}
