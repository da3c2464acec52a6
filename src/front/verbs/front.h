/* The verbs front end: libibverbs' names, structs and error codes, translated to the native API. docs/verbs.md says how
 * it gets under a program. */
#ifndef VIADUCT_VERBS_FRONT_H
#define VIADUCT_VERBS_FRONT_H

#include <errno.h>
#include <stdbool.h>
#include <sys/queue.h>
#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "bridge.h"
#include "devices.h"

/* These macros choose among the exported functions, one of which has the macro's name. */
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#define EXPORT __attribute__((visibility("default")))

enum {
    PORT_NUMBER = 1,
    COMPLETION_VECTORS = 1,
    READ_DEPTH_MAX = 128, /* only checked and remembered: the core has no such limit */
    BATCH = 32,           /* requests, receives or completions converted for one native call */
};

/* ---- error.c ---- */

/* Turns a native result into the errno value that verbs has for it, or 0. On failure it also sets errno. */
int verbs_error(int result);
/* The same for verbs that fail with NULL, or with -1. */
void *verbs_null(int result);
int verbs_minus_one(int result);

/* ---- bridge.c ---- */

const struct bridge_hooks *bridge_hooks(void);

/* ---- nic.c: the NIC that all of a process's contexts share ---- */

struct nic {
    struct via_nic *native;
    struct via_nic_info info;
    unsigned users;
    bool inherited; /* through fork(): it is the parent's */
};

int nic_acquire(struct nic **nic);
void nic_release(struct nic *nic);

/* ---- counters.c ---- */

/* Appends the NIC's counters to the file that VIADUCT_COUNTERS names, if any. */
void counters_report(struct via_nic *nic);

/* ---- device.c ---- */

struct context {
    struct nic *nic;
    /* The context's lock guards these, and the lists and counts in its objects. */
    struct object *objects; /* a hash table by native pointer, oldest first */
    TAILQ_HEAD(, event) events;
    pthread_cond_t acknowledged;
    int event_bell; /* the other end of async_fd, which holds one byte while `events` is not empty */
    struct verbs_context verbs;
};

static inline struct context *context_of(struct ibv_context *verbs)
{
    return (struct context *)((char *)verbs - offsetof(struct context, verbs.context));
}

unsigned device_number(const struct ibv_device *device);
/* Holds off cancellation too, and returns the state for context_unlock() to restore. */
int context_lock(struct context *context);
void context_unlock(struct context *context, int cancel_state);

/* ---- object.c: what domains, regions, channels and queues have in common ---- */

enum object_kind { OBJECT_PD, OBJECT_MR, OBJECT_CHANNEL, OBJECT_CQ, OBJECT_SRQ, OBJECT_QP };

/* Lies just before the `handle`: the struct ibv_pd, ibv_cq and so on that the program holds. */
struct object {
    UT_hash_handle hh;
    struct context *context;
    enum object_kind kind;
    int unacknowledged; /* events that the program has taken */
    LIST_HEAD(, event) events;
    union {
        void *any;
        struct via_domain *domain;
        struct via_region *region;
        struct via_notifier *notifier;
        struct via_cq *cq;
        struct via_srq *srq;
        struct via_qp *qp;
    } native;
};

static inline struct object *object_of(void *handle)
{
    return (struct object *)handle - 1;
}

/* Returns a zeroed handle, or NULL. Create its native object next, and give the result to object_finish(). */
void *object_new(struct ibv_context *context, enum object_kind kind, size_t handle_size);
/* Returns the handle; or, on failure, frees it and returns NULL with errno set. */
void *object_finish(void *handle, int result);
/* The handle for a native pointer that another thread may have destroyed, or NULL. Hold the context's lock. */
void *object_find(struct context *context, enum object_kind kind, const void *native);
void object_acknowledge(void *handle, unsigned events);
/* Returns 0 or an errno value. Unless it fails, it waits until the object's events are acknowledged. */
int object_destroy(void *handle);
void object_destroy_all(struct context *context);

/* ---- event.c ---- */

/* The NIC's event callback. */
void event_deliver(const struct via_event *event, void *unused);
/* Forgets the events that the program has not taken. Hold the context's lock. */
void event_drop_all(struct object *object);

/* ---- qp.c ---- */

struct qp {
    struct ibv_qp verbs; /* its mutex guards `attr` and the state */
    bool signal_all;
    bool explained;          /* its failure has been printed; under the context's lock */
    struct ibv_qp_attr attr; /* as the program set it, for ibv_query_qp() */
};

/* Says why a queue pair failed, once. It may have been destroyed meanwhile. */
void qp_explain(struct context *context, struct via_qp *native);
void qp_set_explained(struct qp *qp, bool explained);

/* ---- The verbs that programs reach through the context, and not by name ---- */

int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                 struct ibv_device_attr_ex *attr, size_t size);
int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **refused);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **refused);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **refused);
int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *completions);
int req_notify_cq(struct ibv_cq *cq, int solicited_only);

/* Zero, which verbs takes literally, would mean "the default" to the native API. */
static inline uint32_t at_least_one(uint32_t count)
{
    return count ? count : 1;
}

#endif
