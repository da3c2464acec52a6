/* A build without ncurses. */
#include <argp.h>
#include <err.h>
#include <stdlib.h>

#include "commands.h"

#define REFUSAL "top needs ncurses: install libncurses-dev or ncurses-devel, and build Viaduct again"

int top_command(int argc, char **argv)
{
    const struct argp parser = {.doc = REFUSAL};

    argp_parse(&parser, argc, argv, 0, NULL, NULL);
    errx(EXIT_FAILURE, REFUSAL);
}
