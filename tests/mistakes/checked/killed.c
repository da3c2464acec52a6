/* Changes a buffer in flight, again and again, and is then killed. One report is enough, and it still counts.
 * Expect 137: ^viaduct: error: buffer-changed .*found 1 error$ */
#include "pair.h"

#include <signal.h>

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    for (int i = 0; i < 100; i++) {
        post(IBV_WR_RDMA_WRITE, all_of(client.mr), all_of(server.mr));
        if (!fixed)
            client.buffer[i]++;
        must(!complete(&client), "the write");
    }
    return fixed ? 0 : raise(SIGKILL);
}
