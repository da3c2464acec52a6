/* The checker: a sanitizer for RDMA. docs/debugging.md is its page. */
#ifndef VIADUCT_CHECK_H
#define VIADUCT_CHECK_H

#include "viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum { VIA_TALLY_RULES = 64 };

/* The contents of the file that $VIADUCT_TALLY names, if it is set. Each process adds to it as things happen, so one
 * that is killed has been counted. `viaduct run` makes such a file, and reads it when its program has ended. */
struct via_tally {
    uint64_t findings;
    uint64_t has_traffic;            /* not 0 once a request has succeeded */
    uint64_t fired[VIA_TALLY_RULES]; /* by each rule of $VIADUCT_FAULTS, in order */
};

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
