/* A client writes into a server's memory. Start `remote_write`, which prints a port, then `remote_write PORT TEXT`. */
#include "example.h"

static void serve(struct via_nic *nic, struct via_domain *domain, struct via_cq *cq)
{
    static char memory[4096];
    struct via_region *region;
    struct via_blob blob;
    struct via_qp *qp;
    check(via_region_register(domain, memory, sizeof memory, VIA_ACCESS_REMOTE_WRITE, &region));
    check(via_region_export(region, &blob));
    check(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq, .access = VIA_ACCESS_REMOTE_WRITE}, &qp));
    /* A plain write goes unseen. One with an immediate completes a receive, which needs no buffer. */
    check(via_qp_receive(qp, &(struct via_receive){0}, 1));

    struct via_listener *listener;
    struct via_call *call;
    check(via_listener_create(nic, NULL, &listener));
    printf("listening on port %u\n", via_listener_port(listener));
    fflush(stdout);
    check(via_listener_wait(listener, VIA_FOREVER, &call, NULL));
    check(via_call_accept(call, qp, &blob, sizeof blob)); /* the greeting tells the client where to write */
    print_text(memory, complete(cq).length);
}

static void write_text(struct via_domain *domain, struct via_cq *cq, uint16_t port, char *text)
{
    struct via_qp *qp;
    struct via_greeting answer;
    struct via_remote_region remote;
    check(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq}, &qp));
    check(via_qp_dial(qp, &(struct via_dial){.port = port}));
    check(via_qp_dial_wait(qp, VIA_FOREVER, &answer));
    check(via_region_import((const struct via_blob *)answer.bytes, &remote));

    struct via_piece piece = register_piece(domain, text, (uint32_t)strlen(text), 0);
    struct via_request write = {.op = VIA_OP_WRITE, .flags = VIA_IMMEDIATE, .pieces = &piece, .piece_count = 1};
    write.remote_address = remote.address;
    write.remote_key = remote.key;
    check(via_qp_post(qp, &write, 1));
    complete(cq);
    printf("wrote %u bytes\n", piece.length);
}

int main(int argc, char **argv)
{
    if (argc != 1 && argc != 3)
        errx(2, "usage: remote_write [PORT TEXT]");
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_cq *cq;
    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, NULL, &cq));
    if (argc == 1)
        serve(nic, domain, cq);
    else
        write_text(domain, cq, parse_port(argv[1]), argv[2]);
    return check(via_nic_close(nic));
}
