/* Grows a registered buffer with realloc(), which moves it.
 * Expect 1: error: memory-gone .*a write .*freed while */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    char *message = calloc(1, BYTES);
    struct ibv_mr *mr = register_memory(message, BYTES, 0);
    char *grown = realloc(message, 64 << 20);
    must(grown, "realloc");
    if (fixed)
        mr = register_memory(grown, BYTES, 0);
    post(IBV_WR_RDMA_WRITE, all_of(mr), all_of(server.mr));

    int failed = complete(&client);
    free(grown);
    return failed;
}
