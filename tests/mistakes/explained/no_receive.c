/* Sends, with no retries, to a peer that has posted no receive.
 * Expect 1: no receive.* queue pair .*process [0-9]+ */
#include "pair.h"

int main(int argc, char **argv)
{
    open_sides(argc, argv);
    connect_sides(0);
    if (fixed)
        post_receive(all_of(server.mr));
    post_send(all_of(client.mr));
    return complete(&client);
}
