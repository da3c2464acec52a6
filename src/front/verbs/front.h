/* The verbs front end: libibverbs' names, structs and error codes, translated to the native API. docs/run.md says how
 * it gets under a program. */
#pragma once

#include <errno.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <viaduct/check.h>
#include <viaduct/fault.h>
#include <viaduct/status.h>

#include "base/fd.h"
#include "base/hash_table.h"
#include "base/lock.h"
#include "base/range.h"
#include "bridge.h"
#include "devices.h"
#include "efa/efa.h"
#include "newer.h"
#include "operations.h"

/* These macros choose among the exported functions, one of which has the macro's name. */
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#define EXPORT __attribute__((visibility("default")))

enum {
    PORT_NUMBER = 1,
    PHYSICAL_POLLING = 2, /* the InfiniBand specification's codes for a port's physical state */
    PHYSICAL_LINK_UP = 5,
    DEVICE_CAPABILITIES = IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_CURR_QP_STATE_MOD |
                          IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW |
                          IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS,
    NUMBER_MASK = 0xffffff, /* queue pair and packet sequence numbers have 24 bits */
    DEVICE_MEMORY_BYTES = 16 << 20,
    BATCH = 32, /* requests, receives or completions converted for one native call */
    REMOTE_RIGHTS = VIA_ACCESS_ALL & ~VIA_ACCESS_LOCAL_WRITE,
};

/* ---- error.c ---- */

__attribute__((cold)) int verbs_refuse(const char *call, int result);
/* The same for posts, whose queues may be full. */
__attribute__((cold)) int verbs_refuse_request(const char *call, int result);
__attribute__((cold)) int verbs_refuse_receive(const char *call, int result);

/* Turns a native result into the errno value that verbs has for it, or 0. On failure it sets errno, and explains. */
static inline int verbs_error_in(const char *call, int result)
{
    return UNLIKELY(result < 0) ? verbs_refuse(call, result) : 0;
}

static inline void *verbs_null_in(const char *call, int result)
{
    verbs_error_in(call, result);
    return NULL;
}

/* False. A predicate returns refused_by(via_fail(...)), and so leaves its reason. */
static inline bool refused_by(int error)
{
    (void)error;
    return false;
}

/* verbs_error_in() for a function that has its verb's name, with or without "ibv_"; and for those that fail with NULL
 * or -1. */
#define verbs_error(result) verbs_error_in(__func__, result)
#define verbs_null(result) verbs_null_in(__func__, result)
#define verbs_minus_one(result) (verbs_error(result) ? -1 : 0)

/* ---- instrumented.c ---- */

/* As verbs_error(), of the fault that is to be injected into this call, if any. */
int verbs_fault(const char *call);
/* Puts checks in front of the data path's calls, if the checker is on or faults are injected. */
void instrument_ops(struct ibv_context_ops *ops);
bool is_instrumented(const struct ibv_context *context);
/* For a call that makes or resizes something: as via_fault_call(), and -EIO if the device has failed. */
int fault_check_device(struct ibv_context *context, const char *call);

/* ---- bridge.c ---- */

const struct bridge_hooks *bridge_hooks(void);

/* ---- nic.c: the NIC that all of a process's contexts share ---- */

struct context;

struct nic {
    struct via_nic *native;
    struct via_nic_info info;
    _Atomic unsigned users;
    LIST_HEAD(, context) contexts;      /* for the events that concern them all */
    _Atomic size_t device_memory_bytes; /* in use */
    pthread_mutex_t xrc_lock;           /* guards the next; taken before a context's lock */
    LIST_HEAD(, qp) xrc_handles;
    bool inherited; /* through fork(): it is the parent's */
};

int nic_acquire(struct nic **nic);
/* One more user for a NIC that has one. */
void nic_hold(struct nic *nic);
/* NULL if there is none. Safe in a signal handler. */
struct nic *nic_hold_if_open(void);
void nic_release(struct nic *nic);
void nic_add_context(struct context *context);
void nic_remove_context(struct context *context);
/* Gives each of the device's contexts an event of the port or the device. */
void nic_announce(struct nic *nic, unsigned device, enum ibv_event_type type);
/* Makes a failed device sound again, if the program has released all that it had there. Hold no context's lock. */
void nic_recover(struct nic *nic, unsigned device);

/* ---- counters.c ---- */

/* Appends the NIC's counters to the file that VIADUCT_COUNTERS names, if any. */
void counters_report(struct via_nic *nic);

/* ---- files/port_counters.c: the ports' counters, over all of the user's processes ---- */

enum { HARDWARE_COUNTERS = 5 };

struct hardware_counter {
    const char *name;
    uint64_t value;
};

/* For a NIC that is about to end. */
void port_counters_save(const struct nic *nic);
void port_counters_read(uint64_t host_id, unsigned device, struct via_port_counters *counters);
/* As hw_counters and `rdma statistic` have them. */
void port_counters_name(const struct via_port_counters *counters, struct hardware_counter named[HARDWARE_COUNTERS]);

/* ---- memlock.c ---- */

/* From now on the program is told that it may lock any amount of memory. */
void memlock_hide_limit(void);

/* ---- device.c ---- */

struct context {
    struct nic *nic;
    unsigned device;
    LIST_ENTRY(context) entry;
    _Atomic bool is_of_cm;
    _Atomic unsigned cm_ids;
    /* The context's lock guards these, and the lists and counts in its objects. */
    struct hash_table objects;
    uint32_t last_number;
    TAILQ_HEAD(, event) events;
    pthread_cond_t acknowledged;
    int async_write_fd; /* the other end of async_fd, which holds one byte while `events` is not empty */
    bool is_closed;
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

/* An object depends only on those of later kinds. */
enum object_kind {
    OBJECT_MW,
    OBJECT_QP,
    OBJECT_SRQ,
    OBJECT_AH,
    OBJECT_MR,
    OBJECT_DM,
    OBJECT_CQ,
    OBJECT_CHANNEL,
    OBJECT_PARENT, /* a parent domain, which serves wherever a protection domain does */
    OBJECT_TD,
    OBJECT_PD,
    OBJECT_XRCD,
    OBJECT_KINDS,
};

enum { OBJECT_USES_MAX = 4, COMPLETION_EVENT = -1 };

/* Lies just before the *handle*: the struct ibv_pd, ibv_cq and so on that the program holds. */
struct object {
    alignas(max_align_t) struct hash_entry entry; /* so that the handle is aligned as malloc() would have it */
    struct context *context;
    enum object_kind kind;
    uint32_t number;    /* what belongs in the handle's member `handle`, if it has one */
    int unacknowledged; /* events that the program has taken */
    int last_event;     /* the latest of those: an enum ibv_event_type, or COMPLETION_EVENT */
    bool closing;       /* so it gets no more */
    bool is_destroyed;  /* and kept for the checker */
    LIST_HEAD(, event) events;
    /* The native API knows only some of these, and would tell only by destroying the object. */
    _Atomic unsigned users;
    void *uses[OBJECT_USES_MAX];
    union {
        void *any;
        struct via_domain *domain;
        struct via_region *region;
        struct via_window *window;
        struct via_notifier *notifier;
        struct via_cq *cq;
        struct via_srq *srq;
        struct via_qp *qp;
    } native;
};

static inline struct object *object_of(const void *handle)
{
    return (struct object *)handle - 1;
}

/* Returns a zeroed handle, or NULL with errno set. Create its native object next, and give the result to
 * object_finish(). */
void *object_new(struct ibv_context *context, enum object_kind kind, size_t handle_size);
/* `used`, which may be NULL, is busy until the object goes. */
void object_use(void *handle, void *used);
void object_drop_uses(void *handle);
/* Returns the handle; or, on failure, frees it and returns NULL with errno set. */
void *object_finish(void *handle, int result);
/* Whether it is a handle of this kind and context (NULL: any), with the number that we gave it. If not, sets
 * via_last_error(). */
bool object_is(const void *handle, enum object_kind kind, const struct ibv_context *context);
/* That and verbs_fault(), for an instrumented call: returns the errno value with which it is to fail, or 0. */
int instrumented_admit(const char *call, const void *handle, enum object_kind kind);
/* The handle for something that another thread may have destroyed, or NULL. Hold the context's lock. */
void *object_find(struct context *context, enum object_kind kind, uintptr_t key);
void object_acknowledge(void *handle, unsigned events);
/* Returns 0 or an errno value. Unless the object is busy, it first waits, still usable, until its events are
 * acknowledged. */
int object_destroy(void *handle, enum object_kind kind);
void object_destroy_all(struct context *context);
/* For what a closed context leaves. rdma-core never frees those handles, and garbage collectors destroy them later. */
void free_later(void *memory);

/* ---- event.c ---- */

/* The NIC's event callback. */
void event_deliver(const struct via_event *event, void *nic);
void event_raise_general(struct context *context, enum ibv_event_type type);
/* Forgets the events that the program has not taken. Hold the context's lock. */
void event_drop_all(struct object *object);
/* The same for those of the port and the device, which no object has. */
void event_drop_rest(struct context *context);

/* ---- event_loop.c ---- */

/* This thread has armed a completion queue. */
void event_loop_note_arming(void);

/* ---- domain.c ---- */

struct pd {
    struct ibv_pd verbs;
    /* A parent domain's allocator, or NULL. */
    void *(*allocate)(struct ibv_pd *pd, void *context, size_t size, size_t alignment, uint64_t resource_type);
    void (*free)(struct ibv_pd *pd, void *context, void *bytes, uint64_t resource_type);
    void *allocator_context;
};

/* Memory from a parent domain's allocator, or else from malloc(). */
struct buffer {
    void *bytes;
    struct pd *owner; /* NULL for malloc()'s */
};

int buffer_allocate(struct ibv_pd *pd, size_t size, struct buffer *buffer);
void buffer_free(struct buffer buffer);

/* ---- memory.c, buf.c, device_memory.c, window.c ---- */

struct mr {
    struct ibv_mr verbs;
    struct via_region_options options;
    struct ibv_dm *dm; /* that it lies in, or NULL */
};

/* `access` has verbs' flags. */
struct ibv_mr *mr_create(struct ibv_pd *pd, struct ibv_dm *dm, void *address, size_t length, uint64_t base,
                         unsigned access);
/* -EINVAL unless that domain allocated the buffer, and it holds the range. */
int buf_check(const struct buf *buf, const struct ibv_pd *pd, const void *address, size_t length);
int dm_release(struct ibv_dm *verbs);
/* False if the window and the region cannot go together. */
bool window_binding(const struct ibv_mw *mw, enum ibv_mw_type type, uint32_t key, const struct ibv_mw_bind_info *info,
                    struct via_binding *binding);

/* ---- channel.c, cq.c ---- */

int channel_release(struct ibv_comp_channel *channel);

struct cq {
    struct ibv_cq_ex verbs; /* starts as an ibv_cq does */
    void *spare[8];         /* for the members that later releases add */
    struct lock lock;       /* from ibv_start_poll() to ibv_end_poll(), and guards the rest */
    struct ibv_wc current;
    struct via_completion native; /* the same */
    struct efadv_cq efadv;
    bool is_instrumented, is_checked, is_of_efa;
    bool is_batch_open;     /* the last look since ibv_start_poll() found something */
    _Atomic uint64_t polls; /* if it `is_checked`: those that found something */
};

/* Makes the next completion the `current` one, and returns as via_cq_poll() does. */
int cq_take(struct cq *cq, bool is_batch_open);
struct cq *cq_create(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr);
int cq_release(struct cq *cq);

/* ---- srq.c ---- */

bool srq_is_xrc(const struct ibv_srq *srq);

/* ---- path.c ---- */

struct ah {
    struct ibv_ah verbs;
    struct via_path path;
    int number; /* on an EFA */
    /* The checker's: the key of the last queue pair to post with it, and the `polls` of its completion queue then. */
    _Atomic uint64_t last_user, last_poll;
};

int ah_release(struct ah *ah);
/* A path names its end by GID or, with no global route, by LID. */
int path_resolve(struct ibv_context *context, const struct ibv_ah_attr *attr, struct via_path *path);

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

/* ---- limits.c ---- */

/* The lower of the two. A card's limit of 0 is none. */
uint32_t limit_of(uint32_t card_limit, uint32_t nic_limit);
/* Both return 0 or -EINVAL. The NIC checks its own limits. */
int limit_check(const char *member, uint32_t value, uint32_t most);
int limit_check_qp(const struct ibv_qp_init_attr_ex *init);

/* ---- qp.c ---- */

enum { OPCODES = WR_ATOMIC_WRITE + 1, SEND_FLAGS = IBV_SEND_INLINE * 2 - 1 };

/* The requests between ibv_wr_start() and ibv_wr_complete(). */
struct wr_batch {
    struct lock lock;
    /* A spare request, those from `first` to `end`, and then an extra for each, which its `pieces` point to. That holds
     * a binding, or pieces, or one piece and its inline bytes. */
    struct buffer buffer;
    struct via_request *first, *next, *end;
    size_t extra_pieces; /* an extra's size */
    uint32_t pieces, inline_bytes;
    uint32_t opcodes;    /* those that the program asked for */
    uint32_t inline_ops; /* a bit for each enum via_op that can be inline */
    int error;
    bool is_instrumented; /* for the checker, or for faults */
};

struct qp {
    union {
        struct ibv_qp verbs;
        struct ibv_qp_ex extended;
    };
    void *spare[8];                /* for the members that later releases add to ibv_qp_ex */
    uint32_t opcodes;              /* a bit for each ibv_wr_opcode that may be posted */
    uint32_t number_mask;          /* of a datagram's destination */
    uint8_t flags[SEND_FLAGS + 1]; /* the native ones, by ibv_send_flags */
    bool signal_all;
    struct wr_batch batch;
    struct efadv_qp efadv;
    struct ibv_qp_cap granted; /* attr.cap is what the program was told */

    /* verbs.mutex guards its state and these three. */
    struct ibv_qp_attr attr; /* as the program set it, for ibv_query_qp() */
    _Atomic bool wants_drained;
    LIST_HEAD(, membership) groups;

    /* Of a handle of an XRC target. */
    struct xrcd *xrcd;
    uint32_t xrc_place;
    LIST_ENTRY(qp) xrc_entry;
};

static inline bool is_for_datagrams(enum ibv_qp_type type)
{
    return type == IBV_QPT_UD || type == IBV_QPT_DRIVER; /* the only driver's type is EFA's SRD */
}

/* A handle in RESET, with no native queue pair yet. */
struct qp *qp_new(struct ibv_context *context, const struct ibv_qp_init_attr_ex *init);
struct ibv_qp_init_attr_ex qp_extend_init(struct ibv_pd *pd, const struct ibv_qp_init_attr *plain);
/* As ibv_create_qp_ex(), but for SRD too. `features` are the native ones. */
struct ibv_qp *qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *init, uint64_t features);
int qp_release(struct qp *qp);
void qp_leave_groups(struct qp *qp);

/* ---- checked.c: only while via_check_is_on() ---- */

void checked_request(const struct qp *qp, const struct via_piece *pieces, uint32_t count, bool is_inline);
void checked_sends(const struct qp *qp, const struct ibv_send_wr *list);
void checked_receives(const struct qp *qp, const struct ibv_recv_wr *list);
void checked_destroy_ah(struct ah *ah);
/* These may be called while it is off, too. */
void checked_region(size_t length);
void checked_send_queue_full(const char *call);
void checked_receive_queue_full(const char *call);
__attribute__((cold)) void checked_failure(struct ibv_wc *completion);

/* ---- post.c, wr.c ---- */

/* Those of ibv_post_send(); and of ibv_wr_*(). */
uint32_t post_opcodes(enum ibv_qp_type type);
uint32_t wr_opcodes(enum ibv_qp_type type);
/* Returns -EINVAL, having said why. */
__attribute__((cold)) int post_refuse_opcode(const struct qp *qp, unsigned opcode);
void post_prepare(struct qp *qp);
/* -EOPNOTSUPP unless its type has all these ibv_qp_create_send_ops_flags. */
int wr_batch_prepare(struct qp *qp, uint64_t operation_flags);

/* ---- xrc.c ---- */

struct ibv_qp *xrc_create_target(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
void xrc_release_handle(struct qp *handle);
int xrc_release_domain(struct ibv_xrcd *verbs);
/* Between these two the handle has its target's state and attributes, and nobody else changes them. The second is due
 * even if the first fails. */
int xrc_lock_target(struct qp *handle, int *cancel_state);
void xrc_unlock_target(struct qp *handle, int cancel_state);
/* Calls `visit` with each handle of the event's target. */
void xrc_visit_handles(struct nic *nic, void (*visit)(struct qp *, const struct via_event *),
                       const struct via_event *event);

/* One of the two structs is the program's, which may be older and shorter than ours, or newer and longer. */
static inline void copy_struct(void *to, size_t to_size, const void *from, size_t from_size)
{
    memset(to, 0, to_size);
    memcpy(to, from, least(to_size, from_size));
}

/* Zero, which verbs takes literally, would mean "the default" to the native API. */
static inline uint32_t at_least_one(uint32_t count)
{
    return count ? count : 1;
}
