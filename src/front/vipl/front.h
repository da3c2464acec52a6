/* VIPL on the native API. One lock guards a NIC and all that was made through it. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <viaduct.h>
#include <vipl.h>

#include "base/fd.h"
#include "base/lock.h"
#include "base/thread.h"
#include "base/wait.h"

#pragma GCC visibility push(hidden)

#define COLD __attribute__((cold))

enum {
    NICS_MAX = 1024,
    QUEUE_DEPTH = 1024,
    SEGMENTS_MAX = 32,
    TRANSFER_MAX = 1 << 30, /* clients keep it in an int */
    DISCRIMINATOR_MAX = 64,
    OBJECTS_MAX = 65536, /* of tags, and of completion queues */
    ALL_LEVELS = VIP_SERVICE_UNRELIABLE | VIP_SERVICE_RELIABLE_DELIVERY | VIP_SERVICE_RELIABLE_RECEPTION,
};

/* From its low bits up, a handle is a kind, a slot of its NIC's table, that NIC's index, and a serial number. NICs are
 * static, so checking a handle reads nothing that could have been freed. */
enum kind { KIND_NIC = 1, KIND_TAG, KIND_VI, KIND_CQ, KIND_REQUEST, KINDS = 8 };
enum { SLOTS_MAX = 1 << 19 };

struct slot {
    VIP_PVOID handle; /* NULL if it is free */
    union {
        void *object;
        uint32_t next_free; /* plus 1, or 0 */
    };
};

struct tag {
    VIP_PROTECTION_HANDLE handle;
    struct via_domain *domain;
    uint32_t users;
};

struct region {
    VIP_MEM_HANDLE key;
    bool is_writable;
    struct tag *tag;
    uintptr_t start, length;
    struct region *next; /* in its bucket */
    struct via_region *native;
    VIP_MEM_ATTRIBUTES attributes;
};

/* A call of VipSendNotify() or its like, not yet served. */
struct notify_request {
    struct queue *queue; /* NULL for a completion queue's */
    VIP_VI_CALLBACK on_descriptor;
    VIP_CQ_CALLBACK on_entry;
    VIP_PVOID context;
    STAILQ_ENTRY(notify_request) entry;
};

/* The program's completion queue, or one that a VI has for its work queues that are tied to none. */
struct cq {
    struct nic *nic;
    struct via_cq *native;
    uint32_t outstanding, depth; /* descriptors on its work queues, and how many `native` has room for */
    struct queue **entries;      /* those that the program has yet to take; NULL in a VI's own */
    uint32_t head, tail, mask;
    uint32_t users;
    bool has_overflowed;
    bool is_ready; /* a handler may be due */
    VIP_CQ_HANDLE handle;
    STAILQ_HEAD(notify_requests, notify_request) requests[2]; /* a VI's own has those for receives second */
    TAILQ_ENTRY(cq) ready_entry;
};

struct posted {
    VIP_DESCRIPTOR *descriptor;
    VIP_MEM_HANDLE key;
    uint32_t length; /* as the program gave it */
    uint32_t status; /* one with an error before it is finished is faulty, and the native NIC has not been given it */
};

/* VIPL hands a descriptor back in a step of its own, after it has finished. So we remember their order. */
struct queue {
    struct vi *vi;
    struct cq *cq;
    uint32_t head, done, tail; /* finished up to `done` */
    uint32_t faulty;
    bool is_receive;
    struct posted posted[QUEUE_DEPTH];
};

struct vi {
    struct nic *nic;
    struct via_qp *qp; /* a new one for each connection, so that nothing of the last can reach it */
    struct tag *tag;
    VIP_VI_HANDLE handle;
    VIP_VI_STATE state; /* never ERROR: the queue pair knows that */
    VIP_VI_ATTRIBUTES attributes, remote;
    VIP_RETURN outcome; /* of its latest request to connect */
    uint64_t deadline_ns;
    bool is_peer, has_dial_waiter;
    atomic_bool is_lost; /* VIP_ERROR_CONN_LOST has been reported */
    struct cq *own_cq;
    struct queue sends, receives;
};

/* The error callback. It has a lock of its own, since the native NIC's thread must never wait for ours. */
struct reporter {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    STAILQ_HEAD(, report) reports;
    uint32_t count;
    VIP_ERROR_HANDLER handler;
    VIP_PVOID context;
    bool is_running, must_stop;
    pthread_t thread;
};

struct nic {
    _Alignas(512) struct lock lock; /* a power of two, so that a shift finds it */
    atomic_bool has_lock;           /* from when it is first opened, for good */
    uint32_t serial;
    bool is_taken; /* under the lock of all NICs */
    int wake_fd, closing_fd;

    /* The rest starts as zeroes each time that it is opened. */
    struct slot *slots;
    uint32_t slot_count, slot_room, first_free;
    struct region **buckets;
    uint32_t bucket_mask, region_count;
    bool has_faults, is_closing, has_name_service;
    bool is_eager; /* the notifying thread finishes descriptors, for a program that spins on their Status */
    uint32_t counts[KINDS];
    VIP_NIC_HANDLE handle;
    struct via_nic *native;
    struct via_nic_info *info;
    char name[64];
    struct tag first_tag; /* it serves VIs that have none, even before the program has made it */
    void *discovered;     /* the latest answer to autodiscovery */

    struct via_notifier *notifier;
    int notifier_fd;
    LIST_HEAD(, sleeper) sleepers;
    bool has_leader;
    uint32_t blocked; /* threads that have let go of the lock, and will be back */

    TAILQ_HEAD(, cq) ready;
    bool is_notifying;
    pthread_t notifying_thread;
    struct reporter reporter;
};

/* error.c */
extern _Thread_local const char *current_call __attribute__((tls_model("initial-exec")));
/* Explains why the current call fails, and is its result. */
#define REFUSE(result, format, ...) (via_explain("%s: " format, current_call, ##__VA_ARGS__), (VIP_RETURN)(result))
/* The same for the result of a native call, unless that succeeded. */
VIP_RETURN result_of(int error);
/* Honours an injected fault. */
VIP_RETURN fault_in(const char *call);

static inline COLD VIP_RETURN refuse_null(void)
{
    return REFUSE(VIP_INVALID_PARAMETER, "a pointer that it needs is null");
}

static inline COLD VIP_RETURN refuse_memory(void)
{
    return REFUSE(VIP_ERROR_RESOURCE, "there is no memory left");
}

static inline COLD VIP_RETURN refuse_thread(void)
{
    return REFUSE(VIP_ERROR_RESOURCE, "no thread could be started for the handler");
}

/* handle.c */
extern struct nic nics[NICS_MAX];
/* A NIC that is not open, locked and zeroed; or NULL. */
struct nic *nic_take(void);
void nic_give_back(struct nic *nic);
/* NULL for want of room. */
VIP_PVOID handle_add(struct nic *nic, enum kind kind, void *object);
void handle_remove(struct nic *nic, VIP_PVOID handle);
COLD void handle_refuse(VIP_PVOID handle, enum kind kind);

static inline enum kind kind_of(VIP_PVOID handle)
{
    return (enum kind)((uintptr_t)handle % KINDS);
}

static inline struct nic *nic_of(VIP_PVOID handle)
{
    return &nics[(uintptr_t)handle / KINDS / SLOTS_MAX % NICS_MAX];
}

/* NULL, and explained, unless it is a live handle of this NIC and kind. */
ALWAYS_INLINE void *handle_find(const struct nic *nic, VIP_PVOID handle, enum kind kind)
{
    uintptr_t index = (uintptr_t)handle / KINDS % SLOTS_MAX;

    if (UNLIKELY(kind_of(handle) != kind || index >= nic->slot_count || nic->slots[index].handle != handle)) {
        handle_refuse(handle, kind);
        return NULL;
    }
    if (!nic->slots[index].object)
        __builtin_unreachable();
    return nic->slots[index].object;
}

/* Starts a call. Returns the handle's object with its NIC locked, or NULL. */
ALWAYS_INLINE void *enter(VIP_PVOID handle, enum kind kind, const char *call)
{
    struct nic *nic = nic_of(handle);

    current_call = call;
    if (UNLIKELY(!atomic_load_explicit(&nic->has_lock, memory_order_acquire))) {
        handle_refuse(handle, kind);
        return NULL;
    }
    lock_acquire(&nic->lock);

    void *object = handle_find(nic, handle, kind);
    if (UNLIKELY(!object))
        lock_release(&nic->lock);
    return object;
}

/* Ends it, even if the object is gone. */
ALWAYS_INLINE VIP_RETURN leave(VIP_PVOID handle, VIP_RETURN result)
{
    lock_release(&nic_of(handle)->lock);
    return result;
}

/* memory.c */
void regions_free(struct nic *nic);

static inline unsigned remote_access(VIP_BOOLEAN write, VIP_BOOLEAN read)
{
    return (write ? VIA_ACCESS_REMOTE_WRITE : 0) | (read ? VIA_ACCESS_REMOTE_READ : 0);
}

/* Keys are random. */
static inline struct region *region_find(const struct nic *nic, VIP_MEM_HANDLE key)
{
    struct region *region = nic->buckets[key & nic->bucket_mask];

    while (region && UNLIKELY(region->key != key))
        region = region->next;
    return region;
}

/* vi.c */
/* Makes it idle on a new queue pair, with the receives that are not finished. On failure nothing changes. */
VIP_RETURN vi_renew(struct vi *vi, const VIP_VI_ATTRIBUTES *attributes, struct tag *tag);
/* Moves it to the error state, and tells the peer and the error callback. Needs no lock. */
void vi_break(struct vi *vi, struct via_qp *qp);
VIP_RETURN check_idle(struct vi *vi);
void vi_free(struct vi *vi);

/* Renewing one takes a spare queue pair. */
static inline uint32_t vis_max(const struct nic *nic)
{
    return nic->info->limits.qps - 1;
}

static inline bool vi_is_reliable(const struct vi *vi)
{
    return vi->attributes.ReliabilityLevel != VIP_SERVICE_UNRELIABLE;
}

/* request.c */
/* Ends the pending state, if the outcome is known. */
void vi_update_pending(struct vi *vi);
/* Whether the native NIC has paired it with a peer whose attributes differ: a connection that never was. Needs no lock.
 */
bool vi_is_mismatched(const struct vi *vi, struct via_qp *qp);

static inline struct posted *posted_at(struct queue *queue, uint32_t position)
{
    return &queue->posted[position % QUEUE_DEPTH];
}

/* post.c */
void receives_post_again(struct vi *vi);

/* finish.c */
/* Finishes the descriptors that the native NIC has completed. */
void cq_collect(struct cq *cq);
/* Finishes the faulty descriptors whose turn has come. */
void queue_finish_faulty(struct queue *queue);
/* Finishes the rest, once the native NIC has forgotten them. */
void queue_flush(struct queue *queue);
VIP_RETURN queue_take(struct queue *queue, VIP_DESCRIPTOR **descriptor);
VIP_RETURN cq_take(struct cq *cq, VIP_VI_HANDLE *vi, VIP_BOOLEAN *is_receive);

/* cq.c */
/* With no entries, a VI's own. */
VIP_RETURN cq_create(struct nic *nic, uint32_t entries, struct cq **result);
void cq_destroy(struct cq *cq);
/* Without a word to the native API, or the VI's NIC. */
void cq_free(struct cq *cq);
COLD VIP_RETURN cq_grow(struct cq *cq);
void cq_forget(struct cq *cq, const struct vi *vi);

/* sleep.c */
uint64_t deadline_after(VIP_ULONG timeout_ms);
/* As the native API takes it. */
int timeout_until(uint64_t deadline_ns);
/* Runs `block` without the lock, and then `back` with it, even if the thread is cancelled. The NIC may be closing by
 * then, but has freed nothing. */
void nic_block(struct nic *nic, void (*block)(void *), void (*back)(void *), void *argument);
/* Until an armed queue has had a completion, or nic_wake_sleepers(), or for no reason. Other objects may be gone
 * afterwards. */
void nic_sleep(struct nic *nic, uint64_t deadline_ns);
void nic_wake_sleepers(struct nic *nic);
void nic_take_notifications(struct nic *nic);

/* notify.c */
/* Has its waiters and its handlers look again. */
void cq_wake(struct cq *cq);
VIP_RETURN notifying_start(struct nic *nic);
VIP_RETURN check_untied(const struct queue *queue);

/* report.c */
void reporter_init(struct nic *nic);
/* These two without the lock: the first before the native NIC closes, and the second after. */
void reporter_stop(struct nic *nic);
void reporter_fini(struct nic *nic);
/* Fills in the NIC. Needs no lock. */
COLD void report(struct nic *nic, VIP_ERROR_DESCRIPTOR error);
void report_event(const struct via_event *event, void *nic);

/* address.c */
/* Fails unless its lengths are right. */
VIP_RETURN address_read(const VIP_NET_ADDRESS *address, struct via_address *host, struct via_name *discriminator);
/* The same, and unless it is this host's. */
VIP_RETURN local_address_read(const struct nic *nic, const VIP_NET_ADDRESS *address, struct via_address *host,
                              struct via_name *discriminator);
/* With no discriminator, leaves that part alone. */
void address_write(VIP_NET_ADDRESS *address, const struct via_address *host, const struct via_name *discriminator);
bool is_this_host(const struct nic *nic, const struct via_address *host);

#pragma GCC visibility pop
