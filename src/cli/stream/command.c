#include <err.h>

#include "commands.h"

int send_command(int argc, char **argv)
{
    errx(argc, "%s is not built yet", argv[0]);
}

int recv_command(int argc, char **argv)
{
    errx(argc, "%s is not built yet", argv[0]);
}
