/* Deregisters the buffer of a receive that is still to be used.
 * Expect 1: error: region-in-use .*a receive still needed it.*deregistered:[^#]*#0 main at */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    post_receive(all_of(server.mr));
    post_receive(all_of(server.mr));
    if (!fixed)
        ibv_dereg_mr(server.mr);
    post_send(all_of(client.mr));

    int failed = complete(&server);
    if (fixed)
        ibv_dereg_mr(server.mr); /* no message will come for the second receive */
    return failed;
}
