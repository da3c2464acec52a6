/* Disconnects an id that it has destroyed.
 * Expect 66: an id is used after rdma_destroy_id */
#include <rdma/rdma_cma.h>

#include "verbs_extras.h"

int main(int argc, char **argv)
{
    struct rdma_cm_id *id;

    open_pair(argc, argv);
    must(!rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) && !rdma_destroy_id(id), "an id");
    if (!fixed)
        rdma_disconnect(id);
    return 0;
}
