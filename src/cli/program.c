#include "program.h"

#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "reach.h"
#include "text.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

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
