/* Looks for a datagram's data at the start of its receive buffer. Every card keeps the first 40 bytes for the routing
 * header.
 * Reported at https://github.com/linux-rdma/rdma-core/pull/462
 * Expect 1: clue .*40 of a header */
#include "verbs_extras.h"

int main(int argc, char **argv)
{
    struct ibv_ah *path = open_datagram_pair(argc, argv);

    memcpy(client.buffer, "hello", sizeof "hello");
    post_receive(local_part(server.mr, 0, DATAGRAM_HEADER + 64));
    post_datagram(path, server.qp->qp_num, local_part(client.mr, 0, 64));
    must(!complete(&client) && !complete_soon(server.cq, NULL), "the datagram");
    must(!ibv_destroy_ah(path), "ibv_destroy_ah");
    return complain_unless(!memcmp(server.buffer + (fixed ? DATAGRAM_HEADER : 0), "hello", 6), "invalid data");
}
