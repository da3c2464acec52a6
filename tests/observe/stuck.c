/* stuck COUNT NAME: takes that name, makes that many queue pairs, and waits. The first sends to itself, and has no
 * receive. */
#include <err.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <viaduct.h>

int main(int argc, char **argv)
{
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_qp_options options = {.send_depth = 4, .receive_depth = 4};
    struct via_qp *qp;
    struct via_blob blob;

    if (argc != 3 || prctl(PR_SET_NAME, argv[2]))
        errx(2, "usage: stuck COUNT NAME");
    int error = via_nic_open(NULL, &nic) || via_domain_create(nic, &domain) ||
                via_cq_create(nic, NULL, &options.send_cq) || via_qp_create(domain, &options, &qp) ||
                via_qp_export(qp, &blob) || via_qp_import(qp, &blob) ||
                via_qp_post(qp, &(struct via_request){0}, 1) != 1;
    for (long count = strtol(argv[1], NULL, 10); !error && count > 1; count--)
        error = via_qp_create(domain, &options, &qp);
    if (error)
        errx(1, "%s", via_last_error());
    pause();
}
