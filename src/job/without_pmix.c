/* A build without PMIx. */
#include <errno.h>

#include "launcher.h"

int launcher_open_pmix(struct launcher *launcher)
{
    (void)launcher;
    return via_fail(-ELIBACC, "a PMIx launcher started this program, but this Viaduct was built without PMIx: install "
                              "libpmix-dev or pmix-devel, and build it again");
}
