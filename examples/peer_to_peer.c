/* Two equals connect, with no listener, and swap a message. Start them in either order:
 * `peer_to_peer 7001 7002 ping` and `peer_to_peer 7002 7001 pong`. */
#include "example.h"

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: peer_to_peer OWN_PORT PEER_PORT TEXT");
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_cq *cq;
    struct via_qp *qp;
    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, NULL, &cq));
    check(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq}, &qp));

    static char heard[4096];
    struct via_piece in = register_piece(domain, heard, sizeof heard, VIA_ACCESS_LOCAL_WRITE);
    struct via_piece out = register_piece(domain, argv[3], (uint32_t)strlen(argv[3]), 0);
    check(via_qp_receive(qp, &(struct via_receive){.pieces = &in, .piece_count = 1}, 1));
    check(via_qp_dial(qp, &(struct via_dial){.own_port = parse_port(argv[1]), .port = parse_port(argv[2])}));
    check(via_qp_dial_wait(qp, VIA_FOREVER, NULL));
    check(via_qp_post(qp, &(struct via_request){.op = VIA_OP_SEND, .pieces = &out, .piece_count = 1}, 1));

    /* The send and the receive complete in either order. */
    for (int i = 0; i < 2; i++) {
        struct via_completion done = complete(cq);
        if (done.op == VIA_OP_RECEIVE)
            print_text(heard, done.length);
    }
    return check(via_nic_close(nic));
}
