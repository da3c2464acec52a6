/* Destroys an address handle as soon as its datagram is posted. A card may need the handle until the completion is
 * polled.
 * Reported at https://github.com/linux-rdma/rdma-core/pull/862
 * Expect 0: warning: handle-in-use .*main at */
#include "verbs_extras.h"

int main(int argc, char **argv)
{
    struct ibv_ah *path = open_datagram_pair(argc, argv);

    post_receive(all_of(server.mr));
    post_datagram(path, server.qp->qp_num, local_part(client.mr, 0, 64));
    if (!fixed)
        must(!ibv_destroy_ah(path), "ibv_destroy_ah");
    int failed = complete(&client) || complete_soon(server.cq, NULL);
    if (fixed)
        must(!ibv_destroy_ah(path), "ibv_destroy_ah");
    return failed;
}
