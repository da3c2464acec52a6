#include <err.h>

#include "commands.h"

int stat_command(int argc, char **argv)
{
    errx(argc, "%s is not built yet", argv[0]);
}

int top_command(int argc, char **argv)
{
    errx(argc, "%s is not built yet", argv[0]);
}
