/* Keeps using a registration after new pages have come to its address. A card would send the old ones.
 * Expect 1: error: memory-gone .*a write .*unmapped while */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_mr *cached = client.mr;
    munmap(client.buffer, BYTES);
    map(client.buffer, BYTES);
    if (fixed)
        cached = register_memory(client.buffer, BYTES, 0);
    post(IBV_WR_RDMA_WRITE, all_of(cached), all_of(server.mr));
    return complete(&client);
}
