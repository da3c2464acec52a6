/* stuck COUNT NAME [block]: takes that name, makes that many queue pairs, and waits. The first sends to itself, and has
 * no receive. With `block` it gives up, and the callback that hears of that never returns. */
#include <err.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <viaduct.h>

static void block(const struct via_event *event, void *context)
{
    (void)event, (void)context;
    pause();
}

int main(int argc, char **argv)
{
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_qp_options options = {.send_depth = 4, .receive_depth = 4};
    struct via_qp *first, *qp;
    struct via_blob blob;

    if (argc < 3 || prctl(PR_SET_NAME, argv[2]))
        errx(2, "usage: stuck COUNT NAME [block]");
    int error = via_nic_open(NULL, &nic) || via_domain_create(nic, &domain) ||
                via_cq_create(nic, NULL, &options.send_cq) || via_qp_create(domain, &options, &first) ||
                via_qp_export(first, &blob) || via_qp_import(first, &blob) ||
                via_qp_post(first, &(struct via_request){0}, 1) != 1;
    for (long count = strtol(argv[1], NULL, 10); !error && count > 1; count--)
        error = via_qp_create(domain, &options, &qp);
    if (!error && argc > 3)
        error = via_nic_on_event(nic, block, NULL) ||
                via_qp_modify(first, &(struct via_qp_attr){0}, VIA_QP_RNR_RETRY_COUNT);
    if (error)
        errx(1, "%s", via_last_error());
    pause();
}
