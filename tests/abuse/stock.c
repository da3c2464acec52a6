#include "stock.h"

static int make_domain(struct side *side, void **object)
{
    return via_domain_create(side->nic, (struct via_domain **)object);
}

static int destroy_domain(struct side *side, void *object)
{
    (void)side;
    return via_domain_destroy(object);
}

static int make_region(struct side *side, void **object)
{
    return via_region_register(side->domain, side, sizeof *side, VIA_ACCESS_REMOTE_READ, (struct via_region **)object);
}

static int destroy_region(struct side *side, void *object)
{
    (void)side;
    return via_region_deregister(object);
}

static int make_window(struct side *side, void **object)
{
    return via_window_create(side->domain, VIA_WINDOW_DOMAIN, (struct via_window **)object);
}

static int destroy_window(struct side *side, void *object)
{
    (void)side;
    return via_window_destroy(object);
}

static int make_cq(struct side *side, void **object)
{
    return via_cq_create(side->nic, &(struct via_cq_options){.depth = 1}, (struct via_cq **)object);
}

static int destroy_cq(struct side *side, void *object)
{
    (void)side;
    return via_cq_destroy(object);
}

static int make_srq(struct side *side, void **object)
{
    return via_srq_create(side->domain, &(struct via_srq_options){.depth = 1}, (struct via_srq **)object);
}

static int destroy_srq(struct side *side, void *object)
{
    (void)side;
    return via_srq_destroy(object);
}

static int make_qp(struct side *side, void **object)
{
    struct via_qp_options options = {.send_cq = side->cq, .send_depth = 1, .receive_depth = 1};

    return via_qp_create(side->domain, &options, (struct via_qp **)object);
}

static int destroy_qp(struct side *side, void *object)
{
    (void)side;
    return via_qp_destroy(object);
}

const struct stock stock_of_domains = {"domains", make_domain, destroy_domain},
                   stock_of_regions = {"regions", make_region, destroy_region},
                   stock_of_windows = {"windows", make_window, destroy_window},
                   stock_of_cqs = {"completion queues", make_cq, destroy_cq},
                   stock_of_srqs = {"shared receive queues", make_srq, destroy_srq},
                   stock_of_qps = {"queue pairs", make_qp, destroy_qp};
