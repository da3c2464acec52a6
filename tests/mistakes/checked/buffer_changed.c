/* Refills a send buffer before the send has completed.
 * Expect 66: error: buffer-changed .*4096 bytes of a send .*main at .*buffer_changed.c:[0-9]+ */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    post_receive(all_of(server.mr));

    memset(client.buffer, 'a', BYTES);
    post_send(all_of(client.mr));
    if (!fixed)
        memset(client.buffer, 'b', BYTES);
    return complete(&client);
}
