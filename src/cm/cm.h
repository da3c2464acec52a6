/* Connection management: what a NIC knows of its calls and ports. All of src/cm runs under the first engine's lock. */
#pragma once

#include <sys/queue.h>

#include "transport/native/native.h"

enum { CACHED_NAMES = 64 };

/* Where a look-up within this host led. */
struct cached_name {
    struct link_service dialled;
    struct peer *peer; /* holds no reference; NULL if the entry is empty */
};

struct cm {
    void *calls; /* a search tree of those that a message may name, by struct call_key */
    uint32_t last_number;
    LIST_HEAD(, binding) bindings;
    TAILQ_HEAD(call_list, via_call) timers; /* soonest first */
    struct cached_name names[CACHED_NAMES];
    bool has_lost_rejection;    /* of the message that is being taken, for want of memory */
    uint32_t name_count;        /* of the bindings that are named */
    void *name_server, *backup; /* the network link's handles, if this NIC holds those ports */
    uint64_t round_ns;          /* when it tries for them again, and resumes a suspended dial; else 0 */
    uint64_t suspensions;
};

extern const struct native_cm_ops cm_native_ops;

/* NULL for want of memory. free() undoes it, once the NIC's objects are gone. */
struct cm *cm_create(void);
