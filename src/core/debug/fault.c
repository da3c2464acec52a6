#include "core/tap.h"

int fault_open(struct via_nic *nic)
{
    (void)nic;
    return 0;
}
