/* Deregisters a buffer as soon as its write is posted.
 * Expect 66: error: region-in-use .*a write.*deregistered:[^#]*#0 main at.*posted: */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    post(IBV_WR_RDMA_WRITE, all_of(client.mr), all_of(server.mr));
    if (!fixed)
        ibv_dereg_mr(client.mr);

    int failed = complete(&client);
    if (fixed)
        ibv_dereg_mr(client.mr);
    return failed;
}
