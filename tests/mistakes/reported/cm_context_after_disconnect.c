/* Frees an id's context on DISCONNECTED, and follows it again on TIMEWAIT_EXIT. That uses freed memory wherever the
 * event comes; the report names no card.
 * Reported at https://github.com/ovis-hpc/ldms/pull/556
 * Expect 1: clue .*TIMEWAIT_EXIT .*, which comes after DISCONNECTED */
#include "cm_pair.h"

#include <poll.h>

int main(int argc, char **argv)
{
    struct rdma_cm_event *event;

    open_ends(argc, argv);
    callee.id->context = strdup("a connection");
    hang_up();
    free(callee.id->context);
    rdma_destroy_qp(callee.id);

    int status = 0;
    if (poll(&(struct pollfd){.fd = callee.channel->fd, .events = POLLIN}, 1, 1500) > 0) {
        must(!rdma_get_cm_event(callee.channel, &event), "rdma_get_cm_event");
        if (!(fixed && event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT) && strcmp(event->id->context, "a connection"))
            status = complain("an event's connection is garbled");
        rdma_ack_cm_event(event);
    }
    close_ends();
    return status;
}
