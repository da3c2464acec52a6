/* Posts its first receive only after the peer has begun to send.
 * Expect 66: error: late-receive .*before its first receive.*post_receive.*main at */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    if (fixed)
        post_receive(all_of(server.mr));
    post_send(all_of(client.mr));
    if (!fixed) {
        await_refusal();
        post_receive(all_of(server.mr));
    }
    return complete(&client);
}
