/* Sends from memory that it has freed.
 * Expect 1: error: memory-gone .*a send uses 4096 bytes .* freed while.*posted:.*freed:.*registered: */
#include "pair.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);
    post_receive(all_of(server.mr));

    char *message = calloc(1, BYTES);
    struct ibv_mr *mr = register_memory(message, BYTES, 0);
    if (!fixed) {
        free(message);
        message = NULL;
    }
    post_send(all_of(mr));

    int failed = complete(&client);
    free(message);
    return failed;
}
