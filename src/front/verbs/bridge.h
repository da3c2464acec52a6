/* What the rdma_cm front end, which is part of the same library, may ask of the verbs front end. */
#ifndef VIADUCT_VERBS_BRIDGE_H
#define VIADUCT_VERBS_BRIDGE_H

#include <stdint.h>

/* Whatever we define of this header is exported. */
#pragma GCC visibility push(default)
#include <infiniband/verbs.h>
#pragma GCC visibility pop

#include "viaduct.h"

/* Prints one line on stderr, if the user asked for that with VIADUCT_EXPLAIN=1. */
__attribute__((format(printf, 1, 2))) void explain(const char *format, ...);

/* The same for all of a process's contexts. The GID table is the info's `addresses`. */
struct via_nic *bridge_nic(struct ibv_context *context);
const struct via_nic_info *bridge_nic_info(struct ibv_context *context);
/* Its via_qp_context() is the ibv_qp. */
struct via_qp *bridge_qp(struct ibv_qp *qp);

struct bridge_hooks {
    /* Runs in place of via_qp_modify() for a connected queue pair's move to RTR, under qp->mutex. */
    int (*connect)(struct ibv_qp *qp, const struct via_qp_attr *attr, unsigned fields);
    /* Runs in ibv_destroy_qp(), before the native queue pair goes, with no lock held. */
    void (*destroying)(struct ibv_qp *qp);
    /* Sees each of the NIC's events first, on the NIC's thread. */
    void (*event)(const struct via_event *event);
};

/* For the whole process, from now on. `hooks` must last, and any of them may be NULL. */
void bridge_set_hooks(const struct bridge_hooks *hooks);

#endif
