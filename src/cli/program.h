/* Finding and starting the user's program as a shell would. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Whether it is a regular file. `mode` is as for access(). */
bool is_file(const char *path, int mode);
/* Searches as execvp() does. */
bool find_file(const char *name, int mode, char path[PATH_MAX]);
/* Returns only if it cannot, with an errno value. */
int become_program(char **program);
/* Exits with 127 if the program was not found, and else with 126. */
_Noreturn void fail_to_run(const char *name, int error);
