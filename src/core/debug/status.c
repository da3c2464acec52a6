#include "status.h"

void status_open(struct via_nic *nic)
{
    (void)nic;
}

void status_close(struct via_nic *nic)
{
    (void)nic;
}

uint64_t status_tend(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns)
{
    (void)nic, (void)now_ns;
    return due_ns;
}

void status_stir(struct via_nic *nic)
{
    (void)nic;
}
