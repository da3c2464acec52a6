/* The NIC: the tables that all of its engines share, and the locking of calls that change them. */
#pragma once

#include "address_table.h"
#include "base/error.h"
#include "event.h"
#include "object.h"
#include "port.h"
#include "reorder.h"

struct peer;

struct slot_range {
    uint16_t first, count;
};

/* How the device reaches the layers above it. */
struct nic_ops {
    /* Connection management, for a queue pair that has a call or has dialled. */
    void (*abort_dial)(struct via_qp *qp);
    void (*disconnect)(struct via_qp *qp);
    void (*discard_dial)(struct via_qp *qp);
    void (*note_no_receive)(struct via_qp *qp);
    /* Handlers. */
    void (*note_completion)(struct via_handler *handler);
    void (*note_write)(struct object *sync);
    /* Fault rules from another process. */
    enum link_verdict (*take_rules)(struct peer *peer, const void *packet, size_t length);
    /* Has the first engine take all queues over. Under its lock. */
    void (*merge_engines)(struct via_nic *nic);
    /* Those of the services above the first engine. Returns when they are next due, or `due_ns` if that is sooner. */
    uint64_t (*run_timers)(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns);
    /* The program has called after an idle time: restarts the snapshots of `viaduct stat`, and clears `is_idle`. */
    void (*resume)(struct via_nic *nic);
};

/* What is not constant changes only under the locks of all its engines, unless it says otherwise. */
struct via_nic {
    struct mkey_table mkeys;
    struct via_qp **qps; /* by index */
    struct tap *taps;    /* NULL unless it is being checked, disturbed or captured */
    const struct nic_ops *ops;
    struct link_host *host; /* for time and randomness */
    struct link *link;      /* the first engine's, within this host */
    struct link *network;   /* NULL without a key or RoCE */
    bool forked;            /* this is a child's copy */
    bool is_defunct;        /* it is forked, or the program has closed its descriptors: every call is refused */
    bool closing;
    bool expects_departures;
    bool is_efa;
    uint8_t qp_index_bits; /* those of a queue pair's number that follow its NIC's slot */
    struct overtaking overtaking;

    struct engine *engine; /* the first, whose lock guards these two */
    unsigned lock_depth;   /* how often its holder has taken the others' locks too */
    unsigned nappers;      /* threads that have released all locks in the middle of a call */

    struct event_queue events;
    LIST_HEAD(, object) objects[OBJECT_KINDS];
    uint32_t object_counts[OBJECT_KINDS];
    uint32_t last_qp_number, last_cq_number, last_srq_number, last_domain_id;
    uint64_t last_block_serial;
    void *blocks;                       /* a search tree, by address */
    void *srqs;                         /* another, by number */
    uint32_t randoms[64], randoms_left; /* drawn together, since each draw is a system call; the first engine's */
    struct address_table addresses;     /* the same */

    struct via_nic_info info;
    bool (*has_address)(const struct via_nic_info *info, const struct via_address *address);
    bool is_behind_nat;          /* info.address is not really this host's, and others may share it */
    struct slot_range slots;     /* those that are this host's even so */
    int interfaces_fd;           /* readable once the host's have changed, or -1 */
    struct address_list cut_off; /* those of the host's addresses whose interface has no link */
    uint32_t port_count;
    struct port ports[VIA_DEVICES_MAX];

    /* The layers above keep these, under the first engine's lock. */
    struct cm *cm;
    struct status *status;        /* or NULL */
    struct injection *injections; /* fault rules from other processes, and answers to ours */
    bool handlers_paused;         /* via_nic_close() is waiting for those that run */
    LIST_ENTRY(via_nic) entry;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared */
#define OBJECTS_FOREACH(each, nic, kind)                                                                               \
    for (struct object *each = LIST_FIRST(&(nic)->objects[kind]); each; each = LIST_NEXT(each, entry))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Sets up the tables of a zeroed NIC. nic_fini() undoes that, even after a failure. */
int nic_init(struct via_nic *nic, const struct nic_ops *ops);
/* Before it has links. */
void nic_become_efa(struct via_nic *nic);
/* Destroys the objects. */
void nic_clear(struct via_nic *nic);
void nic_fini(struct via_nic *nic);
/* Under all locks. From then on every call is refused. */
void nic_make_defunct(struct via_nic *nic);

static inline uint64_t nic_now_ns(const struct via_nic *nic)
{
    return nic->host->now_ns(nic->host);
}

static inline bool nic_speaks_roce(const struct via_nic *nic)
{
    return nic->network && nic->network->transport;
}

/* The NIC that has the queue pair of that number. */
static inline uint16_t nic_slot_of(const struct via_nic *nic, uint32_t qp_number)
{
    return (qp_number >> nic->qp_index_bits) % LINK_SLOTS;
}

/* The number of our own queue pair that ends in these bits. */
static inline uint32_t nic_qp_number(const struct via_nic *nic, uint32_t index)
{
    return (uint32_t)nic->link->slot << nic->qp_index_bits | index % (1U << nic->qp_index_bits);
}

uint32_t nic_random(struct via_nic *nic);
/* Has the network link copy out all of the program's memory that it has yet to send. */
void nic_end_zero_copy(struct via_nic *nic);

static inline bool nic_is_own_thread(const struct via_nic *nic)
{
    return nic->engine->ops->is_own_thread(nic->engine);
}

/* For calls off the data path: takes the locks of all engines, and holds off thread cancellation. */
#define nic_enter(nic) nic_enter_as(nic, __func__)
int nic_enter_as(struct via_nic *nic, const char *call);
/* Returns `result`. */
int nic_leave(struct via_nic *nic, int result);

/* For a call that has just locked an engine. If the NIC is defunct, releases that lock and fails. */
__attribute__((cold)) int nic_admit(struct engine *engine);

/* Takes only the first engine's lock, for a call that must be quick, or that waits. Leave with lock_release(). */
static inline int nic_lock(struct via_nic *nic)
{
    lock_acquire(&nic->engine->lock);
    return UNLIKELY(nic->is_defunct || nic->engine->is_idle) ? nic_admit(nic->engine) : 0;
}

/* For a holder of the first engine's lock. They nest. */
void nic_lock_others(struct via_nic *nic);
void nic_unlock_others(struct via_nic *nic);
/* For the same holder: the first releases all locks in the middle of a call, and the second takes them again. Give it
 * the first's result. */
unsigned nic_unlock(struct via_nic *nic);
void nic_relock(struct via_nic *nic, unsigned depth);
/* Releases all locks for a short sleep. Meanwhile no queue moves to another engine than the first. */
void nic_nap(struct via_nic *nic);
