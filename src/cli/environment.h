/* The environment that puts a program on Viaduct: `run` enters it, and `env` prints it. */
#ifndef VIADUCT_CLI_ENVIRONMENT_H
#define VIADUCT_CLI_ENVIRONMENT_H

#include <argp.h>
#include <stdbool.h>

enum { EXIT_OWN_FAILURE = 125 }; /* as env(1) has it, apart from a program's own statuses */

struct variable {
    const char *name, *value;
};

/* The options of both commands, as a child parser. Each sets a variable in this process's environment. */
const struct argp_child *environment_options(void);
/* Sets the other variables, after the options, or exits. Returns them all, ending with one that has no name. */
const struct variable *environment_complete(void);
bool environment_is_quiet(void);

#endif
