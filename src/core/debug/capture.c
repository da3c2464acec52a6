#include "core/tap.h"

int capture_open(struct via_nic *nic)
{
    (void)nic;
    return 0;
}
