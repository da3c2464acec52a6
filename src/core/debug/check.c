#include "core/tap.h"

int check_open(struct via_nic *nic)
{
    (void)nic;
    return 0;
}
