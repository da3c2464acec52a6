/* Writes beyond the end of the peer's region.
 * Expect 1: 8 bytes past */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_sge target = all_of(server.mr);
    if (!fixed)
        target.addr += 8;
    post(IBV_WR_RDMA_WRITE, all_of(client.mr), target);
    return complete(&client);
}
