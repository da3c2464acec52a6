/* Reads into two pieces, and writes the second on with no fence.
 * Expect 66: carries bytes that are still to be filled */
#include "verbs_extras.h"

int main(int argc, char **argv)
{
    open_pair(argc, argv);

    struct ibv_qp_init_attr_ex shape = usual_shape(&client);
    shape.cap.max_send_sge = 2;
    reshape_side(&client, shape);
    reset_side(&server);
    connect_sides(7);

    struct ibv_sge pieces[] = {local_part(client.mr, 0, 16), local_part(client.mr, 1024, 64)};
    struct ibv_send_wr read = write_request(pieces, remote_part(server.mr, 0, 80));
    read.opcode = IBV_WR_RDMA_READ;
    read.num_sge = 2;
    must(!try_request(&read), "the read");
    must(!try_post(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED | (fixed ? IBV_SEND_FENCE : 0), pieces[1],
                   remote_part(server.mr, 2048, 64)),
         "the write");
    must(!complete(&client), "the read");
    must(!complete(&client), "the write");
    return 0;
}
