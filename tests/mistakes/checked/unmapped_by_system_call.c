/* Unmaps a send buffer behind libc's back.
 * Expect 1: error: memory-gone .*a write .*unmapped while.*local protection error */
#include "pair.h"

#include <sys/syscall.h>

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    if (!fixed)
        syscall(SYS_munmap, client.buffer, BYTES);
    post(IBV_WR_RDMA_WRITE, all_of(client.mr), all_of(server.mr));
    return complete(&client);
}
