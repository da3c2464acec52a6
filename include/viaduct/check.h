/* The checker: a sanitizer for RDMA. docs/debugging.md is its page. */
#ifndef VIADUCT_CHECK_H
#define VIADUCT_CHECK_H

#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Checks the NICs that are opened from now on, as $VIADUCT_CHECK=1 does. Each report, of several lines, goes to the
 * callback, or with NULL to stderr. That runs on any thread, perhaps under a NIC's lock, so must not call this API. */
void via_check_enable(void (*callback)(const char *report, int is_warning));

enum via_memory_change {
    VIA_MEMORY_FREED,     /* not to be used until it is allocated again */
    VIA_MEMORY_ALLOCATED, /* its regions are good again */
    VIA_MEMORY_UNMAPPED,  /* its regions never will be, since a card would keep the old pages */
};

/* Tells the checker of memory that is about to be freed or unmapped, or has just been allocated. `viaduct run --check`
 * calls it for libc. It allocates nothing, so an allocator may call it. */
void via_check_memory(enum via_memory_change change, const void *address, size_t length);

enum { VIA_TALLY_RULES = 64 };

/* The contents of the file that $VIADUCT_TALLY names, if it is set. Each process adds to it as things happen, so one
 * that is killed has been counted. `viaduct run` makes such a file, and reads it when its program has ended. */
struct via_tally {
    uint64_t findings;
    uint64_t awaits_traffic;         /* its maker may set this; the first request to succeed clears it */
    uint64_t has_poisoned;           /* the checker has poisoned a receive buffer */
    uint64_t fired[VIA_TALLY_RULES]; /* by each rule of $VIADUCT_FAULTS, in order */
};

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
