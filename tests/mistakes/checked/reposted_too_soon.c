/* Reads a message after giving its buffer back to the NIC. The poison shows that.
 * Expect 1: ^viaduct: if the program fails only under --check, .* 0xdb */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    post_receive(all_of(server.mr));
    client.buffer[0] = 42;
    post_send(all_of(client.mr));
    must(!complete(&server), "the receive");

    if (!fixed)
        post_receive(all_of(server.mr));
    return server.buffer[0] != 42;
}
