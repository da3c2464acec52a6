/* For libraries that are built on the native API, as verbs, rdma_cm, VIPL and jobs are. Programs need none of it.
 * viaduct.h includes this, and its conventions apply. docs/api-layers.md is the reference. */
#ifndef VIADUCT_API_LAYER_H
#define VIADUCT_API_LAYER_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Failing and explaining ---- */

/* For code that is built on this API, and fails in the same way: sets the reason, and returns `error`. */
__attribute__((cold, format(printf, 2, 3))) int via_fail(int error, const char *format, ...);
/* Adds an explanation. Those of one format, or of one `kind`, are limited to a burst of 10, and then one a second. */
__attribute__((cold, format(printf, 1, 2))) void via_explain(const char *format, ...);
__attribute__((cold, format(printf, 2, 3))) void via_explain_as(const char *kind, const char *format, ...);
/* With 0, refused calls are no longer explained in this process: for a front end that does so in its own terms. */
void via_explain_refusals(int on);
/* The same for this thread alone, around calls that it expects to be refused. Returns the previous setting. */
int via_explain_own_refusals(int on);
/* From now on peers may leave at any moment, so a request that finds its peer gone is not explained. */
int via_nic_expect_departures(struct via_nic *nic);

/* ---- The NIC ---- */

/* sched_yield(), for a program that polls. Peers on this host are told, and meanwhile reach its memory without it.
 * It first does the NIC's work, and yields only if there was none. If the program then stops polling, the NIC's thread
 * may take 8 ms to notice. */
int via_nic_yield(struct via_nic *nic);

/* As via_cq_poll(), but it does none of the NIC's work. Finish a batch with it, and the acknowledgements of what has
 * arrived can still ride in the program's replies. */
int via_cq_take(struct via_cq *cq, struct via_completion *completions, int count);

struct pollfd;
enum { VIA_FD_WAIT_SPARE = 2 };

/* A call of the program's that waits for descriptors, such as epoll_wait() or poll(). */
struct via_fd_wait {
    int (*check)(void *context); /* makes it with a timeout of 0, and returns its count or -errno */
    void *context;
    struct pollfd *fds; /* what it waits for, with room for VIA_FD_WAIT_SPARE more */
    size_t count;
    uint64_t timeout_ns;     /* UINT64_MAX for ever; becomes what is left */
    const void *signal_mask; /* a sigset_t, as ppoll() takes it */
};

/* Does the NIC's work until `check` returns anything but 0, and returns that; or -EINTR. With -EAGAIN, the caller is to
 * make the call itself, for the time that is left, which may be none. Call it with signals blocked: they are let in by
 * `signal_mask` only where a handler may do anything. It is a cancellation point, and is not for signal handlers. */
int via_nic_wait_fds(struct via_nic *nic, struct via_fd_wait *call);
/* Whether datagrams can be sent to `address`: 0, or -ENETUNREACH. For a group, it starts to look for the
 * members on other hosts. */
int via_nic_reaches(struct via_nic *nic, const struct via_address *address);

/* A NIC that is opened as an EFA has reliable datagrams, longer datagrams, and queue pair numbers of 16 bits. It talks
 * only to its like. The other cards make no difference to a NIC. */
enum via_card { VIA_CARD_ANY, VIA_CARD_ROCE, VIA_CARD_IB, VIA_CARD_EFA };

/* Returns the card that `viaduct run --card` means by this name, which may be blank; or -EINVAL. */
int via_card_find(const char *name);

/* ---- A program's memory ---- */

struct via_word {
    void *address; /* a multiple of 8 */
    uint64_t value;
};

/* Both access a region's pages as the NIC would, for code that keeps its own records in a program's memory. An address
 * is where the bytes lay when they were registered. -EFAULT if they are outside the region, or gone. */
int via_region_load(struct via_region *region, const void *address, void *bytes, size_t length);
/* Stores each word whole, and in order. Returns how many it stored, or an error if that is none. */
int via_region_store(struct via_region *region, const struct via_word *words, int count);

/* ---- EXTENDED queue pairs that the NICs of one host serve together, each for its own shared receive queues ---- */

enum { VIA_SHARED_QPS = 16384 };

struct via_shared_qp {
    uint64_t words[32]; /* the NICs' */
    uint64_t note[32];  /* the layer's */
};

/* `table` has VIA_SHARED_QPS places, which start as zeroes and which each process maps. They are to be used from the
 * first on, and nothing is touched beyond the first that never was. Its queue pairs get these `options`, and only
 * receive. A NULL table ends this NIC's part, and must come before via_domain_destroy(). */
int via_domain_share(struct via_domain *domain, struct via_shared_qp *table, const struct via_qp_options *options);
/* Gives this NIC's handle of the queue pair at that place, up to date; with `is_new`, of a new one in RESET. It lasts
 * until either kind of end. Processes must take turns from this call to their via_qp_modify() or via_qp_end_shared().
 */
int via_qp_open_shared(struct via_domain *domain, uint32_t place, int is_new, struct via_qp **qp);
/* Destroys it, for all. */
int via_qp_end_shared(struct via_qp *qp);

/* ---- Listeners and inboxes ---- */

/* Lets calls in to one that was made `paused`. */
int via_listener_start(struct via_listener *listener);
/* Both take along, in order, the news that no wait has returned. */
int via_listener_move(struct via_listener *listener, struct via_inbox *inbox);
int via_call_move(struct via_call *call, struct via_inbox *inbox, void *context);

/* ---- Calls that only introduce two queue pairs, which their programs connect with via_qp_modify() ---- */

enum { VIA_CALL_PARAMS = 0xc3 };

/* A greeting may start with this. Over RoCE it is then InfiniBand's own fields, and the rest is the private data; and a
 * greeting from a card always starts with it. Each side speaks for itself. */
struct via_call_params {
    uint8_t mark; /* VIA_CALL_PARAMS */
    uint8_t responder_resources, initiator_depth, flow_control, retry_count, rnr_retry_count, srq;
    uint8_t reject_reason, path_mtu, traffic_class, unused[2];
    uint32_t ece_vendor, ece_options; /* these do not cross RoCE */
};

struct via_call_side {
    struct via_endpoint endpoint;
    uint32_t qp_number, sequence; /* the queue pair must send from this sequence number on */
};

/* How far a call has got, even if it has ended since. */
enum via_call_stage {
    VIA_CALL_IDLE,
    VIA_CALL_REQ_SENT,
    VIA_CALL_REP_RECEIVED, /* from here on, it knows the peer's queue pair */
    VIA_CALL_REQ_RECEIVED,
    VIA_CALL_REP_SENT,
    VIA_CALL_ESTABLISHED,
};

struct via_call_info {
    /* A queue pair that is given `remote` as its own reaches the call's other end, even behind a NAT. */
    struct via_call_side local, remote;
    struct via_greeting greeting; /* the peer's latest */
    int error;                    /* once it has ended: as via_qp_dial_wait() has them, or 0 if we hung up */
    int is_peer_down;             /* it was refused by a NIC that lives, but whose port is down */
    const char *reason;           /* the same in words, else NULL; a constant string */
    enum via_call_stage stage;
    uint64_t reserved[3];
};

/* A call is dialled once. Free it with via_call_reject(). */
int via_call_create(struct via_inbox *inbox, void *context, struct via_call **call);
/* Returns at once; VIA_NEWS_ANSWERED or VIA_NEWS_ENDED follows. Not peer to peer. */
int via_call_dial(struct via_call *call, uint32_t qp_number, const struct via_dial *dial);
/* VIA_NEWS_CONFIRMED or VIA_NEWS_ENDED follows. -ECONNRESET if the caller has left. */
int via_call_answer(struct via_call *call, uint32_t qp_number, const void *greeting, size_t length);
int via_call_confirm(struct via_call *call);
/* Ends the call, but keeps it. If we had answered or confirmed it, we get VIA_NEWS_ENDED too, and VIA_NEWS_SETTLED.
 * Otherwise this refuses it, with `greeting`. */
int via_call_hang_up(struct via_call *call, const void *greeting, size_t length);
int via_call_query(struct via_call *call, struct via_call_info *info);
/* Adds a VIA_NEWS_NOTE to the call's news. */
int via_call_note(struct via_call *call, uint64_t note);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
