/* Writes from a region of another protection domain than its queue pair's.
 * Expect 1: domain */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    if (!fixed)
        pd = ibv_alloc_pd(pd->context);
    post(IBV_WR_RDMA_WRITE, all_of(register_memory(client.buffer, BYTES, 0)), all_of(server.mr));
    return complete(&client);
}
