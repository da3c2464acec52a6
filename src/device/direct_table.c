#include "direct_table.h"

#include "nic.h"

enum { SPINS = 64, NAPS_BEFORE_CUTTING_OFF = 20 };

static bool is_accessed(struct via_nic *nic, uint64_t token, uint64_t mask, enum link_urgency urgency)
{
    for (const struct engine *engine = nic->engine; engine; engine = engine->next)
        if (engine->link->direct && engine->link->direct->accessed(engine->link, token, mask, urgency))
            return true;
    return false;
}

void direct_await_accesses(struct via_nic *nic, uint64_t token, uint64_t mask)
{
    enum link_urgency urgency = LINK_PATIENT;

    for (unsigned looks = 0; is_accessed(nic, token, mask, urgency); looks++) {
        if (looks == SPINS + NAPS_BEFORE_CUTTING_OFF)
            urgency = nic->closing ? LINK_CLOSING : LINK_IMPATIENT;
        if (looks < SPINS)
            cpu_relax();
        else
            nic_nap(nic);
    }
}
