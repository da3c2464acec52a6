/* Reuses the buffer of an unsignalled write, which is the NIC's until a later request completes.
 * Expect 66: error: buffer-changed .*4096 bytes of a write */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    must(!try_post(IBV_WR_RDMA_WRITE, 0, all_of(client.mr), all_of(server.mr)), "ibv_post_send");
    if (!fixed)
        client.buffer[BYTES - 1]++;
    post(IBV_WR_RDMA_WRITE, all_of(client.mr), all_of(server.mr));

    int failed = complete(&client);
    client.buffer[BYTES - 1]++;
    return failed;
}
