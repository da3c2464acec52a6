/* Sends each TEXT to `event_loop`, and prints what comes back: `echo_client PORT TEXT...` */
#include "example.h"

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: echo_client PORT TEXT...");
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_cq *sends, *receives;
    struct via_qp *qp;
    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, NULL, &sends));
    check(via_cq_create(nic, NULL, &receives));
    check(via_qp_create(domain, &(struct via_qp_options){.send_cq = sends, .receive_cq = receives}, &qp));
    check(via_qp_dial(qp, &(struct via_dial){.port = parse_port(argv[1])}));
    check(via_qp_dial_wait(qp, VIA_FOREVER, NULL));

    static char echo[4096];
    struct via_piece in = register_piece(domain, echo, sizeof echo, VIA_ACCESS_LOCAL_WRITE);
    for (int i = 2; i < argc; i++) {
        struct via_piece out = register_piece(domain, argv[i], (uint32_t)strlen(argv[i]), 0);
        check(via_qp_receive(qp, &(struct via_receive){.pieces = &in, .piece_count = 1}, 1));
        check(via_qp_post(qp, &(struct via_request){.op = VIA_OP_SEND, .pieces = &out, .piece_count = 1}, 1));
        complete(sends);
        print_text(echo, complete(receives).length);
    }
    return check(via_nic_close(nic));
}
