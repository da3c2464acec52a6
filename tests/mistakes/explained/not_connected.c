/* Posts before its queue pair is ready to send.
 * Expect 1: ibv_post_send.*(RTS|READY) */
#include "pair.h"

int main(int argc, char **argv)
{
    open_sides(argc, argv);
    if (fixed)
        connect_sides(FOREVER);
    return try_post(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, all_of(client.mr), all_of(server.mr)) || complete(&client);
}
