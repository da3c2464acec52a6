/* Reads into a region that the NIC may not write.
 * Expect 1: lacks local write */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_mr *mr = register_memory(client.buffer, BYTES, fixed ? IBV_ACCESS_LOCAL_WRITE : 0);
    post(IBV_WR_RDMA_READ, all_of(mr), all_of(server.mr));
    return complete(&client);
}
