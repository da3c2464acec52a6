/* Writes to a region that was registered without that right.
 * Expect 1: lacks remote write */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    unsigned access = IBV_ACCESS_LOCAL_WRITE | (fixed ? IBV_ACCESS_REMOTE_WRITE : 0);
    post(IBV_WR_RDMA_WRITE, all_of(client.mr), all_of(register_memory(server.buffer, BYTES, access)));
    return complete(&client);
}
