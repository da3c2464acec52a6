/* Showing things to a NIC's taps. */
#include "tap.h"

struct tap_event *taps_run(struct via_nic *nic, struct tap_event *event)
{
    for (struct tap *tap = nic->taps, *next; tap; tap = next) {
        next = tap->next;
        tap->see(tap, event);
    }
    return event;
}

void tap_attach(struct via_nic *nic, struct tap *tap)
{
    struct tap **place = &nic->taps;

    while (*place)
        place = &(*place)->next;
    *place = tap;
    tap->nic = nic;
}
