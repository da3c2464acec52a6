/* Unmaps memory that its peer is still to write.
 * Expect 1: error: memory-gone .*a peer.*unmapped while.*unmapped:[^#]*#0 main at.*remote access error */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    if (!fixed)
        munmap(server.buffer, BYTES);
    post(IBV_WR_RDMA_WRITE, all_of(client.mr), all_of(server.mr));
    return complete(&client);
}
