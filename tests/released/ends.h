/* Two NICs in one process, for the programs of the native API. */
#pragma once

#include <viaduct.h>

#include "program.h"

struct end {
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_notifier *notifier;
    struct via_cq *cq;
    struct via_qp *qp;
    struct via_region *region;
    struct via_piece piece; /* the first 8 bytes of `memory` */
    uint64_t *memory;
};

enum { MEMORY_BYTES = 4096, ALL_RIGHTS = VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_READ | VIA_ACCESS_REMOTE_ATOMIC };

static inline void open_end(struct end *end)
{
    void *memory;

    check(via_nic_open(NULL, &end->nic));
    check(via_domain_create(end->nic, &end->domain));
    check(via_notifier_create(end->nic, &end->notifier));
    check(via_cq_create(end->nic, &(struct via_cq_options){.notifier = end->notifier}, &end->cq));
    check(via_alloc(end->nic, MEMORY_BYTES, &memory));
    check(via_region_register(end->domain, memory, MEMORY_BYTES, VIA_ACCESS_ALL | VIA_ACCESS_BIND, &end->region));
    end->memory = memory;
    end->piece = (struct via_piece){memory, 8, via_region_key(end->region)};
}

static inline void make_qp(struct end *end, struct via_qp_options options)
{
    options.send_cq = end->cq;
    options.access = options.type == VIA_QP_RELIABLE ? ALL_RIGHTS : 0;
    check(via_qp_create(end->domain, &options, &end->qp));
}

static inline void make_qps(struct end *a, struct end *b)
{
    make_qp(a, (struct via_qp_options){0});
    make_qp(b, (struct via_qp_options){0});
}

static inline void swap_blobs(struct end *a, struct end *b)
{
    struct via_blob of_a, of_b;

    check(via_qp_export(a->qp, &of_a));
    check(via_qp_export(b->qp, &of_b));
    check(via_qp_import(a->qp, &of_b));
    check(via_qp_import(b->qp, &of_a));
}

static inline struct via_completion complete(struct end *end, enum via_status status)
{
    struct via_completion done;

    check(via_cq_wait(end->cq, &done, 1, PATIENCE_MS));
    if (done.status != status)
        errx(1, "wanted '%s', but got '%s'", via_status_text(status), via_status_text(done.status));
    return done;
}

static inline void post(struct end *end, struct via_request request)
{
    request.pieces = &end->piece;
    request.piece_count = 1;
    require(check(via_qp_post(end->qp, &request, 1)) == 1);
}

static inline void post_receive(struct end *end)
{
    require(check(via_qp_receive(end->qp, &(struct via_receive){.pieces = &end->piece, .piece_count = 1}, 1)) == 1);
}

/* Sends a number, and sees it arrive. */
static inline void pass(struct end *from, struct end *to)
{
    static uint64_t number;

    *from->memory = ++number;
    post_receive(to);
    post(from, (struct via_request){.op = VIA_OP_SEND});
    complete(from, VIA_STATUS_SUCCESS);
    require(complete(to, VIA_STATUS_SUCCESS).op == VIA_OP_RECEIVE && *to->memory == number);
}
