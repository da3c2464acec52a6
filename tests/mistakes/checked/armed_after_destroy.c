/* Arms a completion queue that it has destroyed, as an event thread may during teardown.
 * Expect 66: completion queue is used after ibv_destroy_cq */
#include "verbs_extras.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_cq *cq = ibv_create_cq(client.cq->context, 8, NULL, NULL, 0);
    must(cq, "ibv_create_cq");
    if (fixed)
        must(!ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
    must(!ibv_destroy_cq(cq), "ibv_destroy_cq");
    if (!fixed)
        ibv_req_notify_cq(cq, 0);
    return 0;
}
