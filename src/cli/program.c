#include "program.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "text.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

bool is_file(const char *path, int mode)
{
    struct stat file;
    return !stat(path, &file) && S_ISREG(file.st_mode) && !access(path, mode);
}

bool find_file(const char *name, int mode, char path[PATH_MAX])
{
    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_file(path, mode);
    const char *directories = getenv("PATH");
    for (const char *rest = directories ? directories : "/bin:/usr/bin";; rest++) {
        int length = (int)strcspn(rest, ":");
        if (snprintf(path, PATH_MAX, "%.*s%s%s", length, rest, length ? "/" : "", name) < PATH_MAX &&
            is_file(path, mode))
            return true;
        rest += length;
        if (!*rest)
            return false;
    }
}

/* Whether PATH leads to a file of this name, executable or not. */
static bool is_on_path(const char *name)
{
    char path[PATH_MAX];
    return find_file(name, F_OK, path);
}

int become_program(char **program)
{
    execvp(program[0], program);

    /* execvp() also blames a folder in PATH that we may not search. Shells pass over those. */
    int error = errno;
    return error == EACCES && !strchr(program[0], '/') && !is_on_path(program[0]) ? ENOENT : error;
}

void fail_to_run(const char *name, int error)
{
    errx(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run '%s': %s", printable(name), strerror(error));
}
