/* The tap for --require-traffic: it notes in the tally that a request or a receive has succeeded. */
#include "check.h"
#include "tools/tally.h"

static bool has_served(struct object *object)
{
    return object->kind == OBJECT_QP && CONTAINER_OF(object, struct via_qp, object)->counters.requests_served;
}

static void see_traffic(struct tap *tap, struct tap_event *event)
{
    /* A process may be the only end that is counted, and only serve. */
    if ((event->kind == TAP_RETIRE && !event->status) ||
        (event->kind == TAP_COMPLETION && !event->entry->completion.status) ||
        (event->kind == TAP_DESTROY && has_served(event->object)))
        tally_note_traffic();
    else if (event->kind == TAP_END)
        free(tap);
}

int require_traffic_open(struct via_nic *nic)
{
    if (!tally_awaits_traffic())
        return 0;

    struct tap *tap = calloc(1, sizeof *tap);

    if (!tap)
        return fail_to(-ENOMEM, "watch for traffic");
    tap->see = see_traffic;
    tap_attach(nic, tap);
    return 0;
}
