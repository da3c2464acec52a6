/* Adds to a counter that is not on a multiple of 8.
 * Expect 1: multiple of 8 */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_sge result = all_of(client.mr), counter = all_of(server.mr);
    result.length = 8;
    counter.addr += fixed ? 8 : 4;
    post(IBV_WR_ATOMIC_FETCH_AND_ADD, result, counter);
    return complete(&client);
}
