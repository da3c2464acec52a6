/* Writes with a key that the peer has deregistered.
 * Expect 1: was deregistered */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_sge target = all_of(server.mr);
    if (!fixed)
        ibv_dereg_mr(server.mr);
    post(IBV_WR_RDMA_WRITE, all_of(client.mr), target);
    return complete(&client);
}
