/* Frees a buffer as soon as its write is posted.
 * Expect 66: error: memory-gone .*freed while.*freed:[^#]*#0 main at */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    char *message = calloc(1, BYTES);
    post(IBV_WR_RDMA_WRITE, all_of(register_memory(message, BYTES, 0)), all_of(server.mr));
    if (!fixed) {
        free(message);
        message = NULL;
    }

    int failed = complete(&client);
    free(message);
    return failed;
}
