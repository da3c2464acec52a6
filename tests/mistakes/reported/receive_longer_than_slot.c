/* Posts a datagram receive that is longer than its slot in a registered pool. A card then lets a long message overrun
 * the next slot.
 * Reported at https://github.com/openucx/ucx/pull/8292
 * Expect 1: clue .*filled 296 bytes */
#include "verbs_extras.h"

enum { SEGMENT = 256 };

int main(int argc, char **argv)
{
    struct ibv_ah *path = open_datagram_pair(argc, argv);
    char *neighbour = server.buffer + (fixed ? DATAGRAM_HEADER + SEGMENT : SEGMENT);

    memcpy(neighbour, "in use", sizeof "in use");
    memset(client.buffer, 'x', SEGMENT);
    post_receive(local_part(server.mr, 0, DATAGRAM_HEADER + SEGMENT));
    post_datagram(path, server.qp->qp_num, local_part(client.mr, 0, SEGMENT));
    must(!complete(&client) && !complete_soon(server.cq, NULL), "the datagram");
    must(!ibv_destroy_ah(path), "ibv_destroy_ah");
    return complain_unless(!strcmp(neighbour, "in use"), "the next slot is corrupt");
}
