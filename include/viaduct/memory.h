/* Regions with a base of their own, and memory windows.
 *
 * Peers make no direct access to a window, to an on-demand region, or to a region whose base is not its address.
 * viaduct.h includes this header, and its conventions apply. */
#ifndef VIADUCT_API_MEMORY_H
#define VIADUCT_API_MEMORY_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct via_window;

/* ---- Regions ---- */

/* Describes a region. All but `base` are the arguments of via_region_register(). */
struct via_region_options {
    struct via_domain *domain;
    void *address;
    size_t length;
    uint64_t base; /* The address by which pieces and peers name the region's first byte. It may be 0. */
    unsigned access;
    uint64_t reserved[4];
};

/* Registers a region that is addressed from a base of your choice. It fails as via_region_register() does. */
int via_region_create(const struct via_region_options *options, struct via_region **region);

/* Registers a region anew, under the same key. On failure nothing changes. It fails as via_region_register() does, and
 * with -EBUSY while a window is bound to the region. */
int via_region_change(struct via_region *region, const struct via_region_options *options);

/* ---- Windows ----
 *
 * A window lends a peer part of a region, under a key and rights of its own. To bind it to that part, post VIA_OP_BIND
 * with a struct via_binding. The region needs VIA_ACCESS_BIND, and VIA_ACCESS_LOCAL_WRITE if the window lets peers
 * write, but no remote right. */

/* The kinds of window, which verbs calls type 1 and type 2. */
enum via_window_type {
    /* It serves every queue pair of its domain. Each bind replaces the last, and a bind of 0 bytes unbinds it. */
    VIA_WINDOW_DOMAIN = 1,
    /* It serves only the queue pair that bound it, and must be unbound before it is bound again. That is done by
     * VIA_OP_INVALIDATE on any queue pair of the domain, or by a send with VIA_INVALIDATE from the peer that it
     * serves. */
    VIA_WINDOW_QP,
};

/* Makes a window that is not bound yet. */
int via_window_create(struct via_domain *domain, enum via_window_type type, struct via_window **window);

/* Unbinds a window, and destroys it. */
int via_window_destroy(struct via_window *window);

/* Returns a window's first key. Each bind chooses the low 8 bits anew. */
uint32_t via_window_key(const struct via_window *window);

/* What a VIA_OP_BIND lends through a window. A bind that fails changes nothing. */
struct via_binding {
    uint32_t key; /* The window's key, with the low 8 bits that it is to have from now on. */
    uint32_t region_key;
    uint64_t address, length;  /* The part of the region to lend. */
    uint64_t base;             /* The address by which peers name the first byte of that part. */
    unsigned access;           /* The remote rights of enum via_access that peers get. */
    enum via_window_type type; /* The type that the window was made with. */
};

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
