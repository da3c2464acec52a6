/* Sends more than the peer's receive holds.
 * Expect 1: 4096.* 4000 */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_sge target = all_of(server.mr);
    if (!fixed)
        target.length = 4000;
    post_receive(target);
    post_send(all_of(client.mr));
    return complete(&client);
}
