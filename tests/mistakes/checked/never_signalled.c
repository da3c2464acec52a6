/* Signals no request, so the places in its send queue never come free.
 * Expect 1: error: never-signalled .*none of its 16 requests.*refused:.*main at */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    for (int i = 1; i <= 2 * DEPTH; i++) {
        unsigned flags = fixed && i % DEPTH == 0 ? IBV_SEND_SIGNALED : 0;

        if (try_post(IBV_WR_RDMA_WRITE, flags, all_of(client.mr), all_of(server.mr)) || (flags && complete(&client)))
            return 1;
    }
    return 0;
}
