/* Sends a message from a buffer that it has just posted for the answer.
 * Expect 0: warning: poison-sent .*--no-poison */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_sge message = all_of(client.mr), answer = fixed ? all_of(server.mr) : message;
    memset(client.buffer, '?', BYTES);
    post_receive(answer);
    post_send(message);
    return complete(&client);
}
