/* Keeps a heap block's registration in a cache, which is fine only once the block is allocated again.
 * Expect 1: error: memory-gone .*freed while */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    char *block = malloc(512), *again = NULL;
    struct ibv_mr *cached = register_memory(block, 512, 0);
    free(block);
    if (fixed)
        must((again = malloc(512)) == cached->addr, "getting the block again");
    post(IBV_WR_RDMA_WRITE, all_of(cached), all_of(server.mr));

    int failed = complete(&client);
    free(again);
    return failed;
}
