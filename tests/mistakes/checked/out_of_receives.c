/* Replaces its only receive too late for the second send. That works, by retrying, so it is only a warning.
 * Expect 0: warning: out-of-receives .*main at .*out_of_receives.c:[0-9]+ */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    post_receive(all_of(server.mr));
    post_send(all_of(client.mr));
    must(!complete(&client), "the first send");

    if (fixed)
        post_receive(all_of(server.mr));
    post_send(all_of(client.mr));
    if (!fixed) {
        await_refusal();
        post_receive(all_of(server.mr));
    }
    return complete(&client);
}
