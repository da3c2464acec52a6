/* Runs out of receives, and is saved by one of its few retries.
 * Expect 66: warning: out-of-receives .*error: late-receive .*within its 6 retries */
#include "pair.h"

int main(int argc, char **argv)
{
    open_sides(argc, argv);
    connect_sides(6);
    post_receive(all_of(server.mr));
    if (fixed)
        post_receive(all_of(server.mr));
    post_send(all_of(client.mr));
    must(!complete(&client), "the first send");

    post_send(all_of(client.mr));
    if (!fixed) {
        await_refusal();
        post_receive(all_of(server.mr));
    }
    return complete(&client);
}
