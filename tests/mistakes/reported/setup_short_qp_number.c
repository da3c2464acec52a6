/* Keeps the peer's queue pair number in 16 bits. Every datagram is lost on a card whose numbers are larger, as Intel's
 * are.
 * Reported at https://github.com/uccl-project/uccl/pull/635
 * Expect 1: clue .*lost 1 unreliable */
#include "cm_pair.h"

int main(int argc, char **argv)
{
    struct ibv_ah *path = open_datagram_pair(argc, argv);
    uint16_t narrow = (uint16_t)server.qp->qp_num;

    limit_time();
    post_receive(all_of(server.mr));
    post_datagram(path, fixed ? server.qp->qp_num : narrow, local_part(client.mr, 0, 64));
    return complete(&client) || complete(&server) || ibv_destroy_ah(path);
}
