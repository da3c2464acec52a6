/* Functions for libraries that are built on the native API.
 *
 * Such a library is called a layer. Viaduct's verbs, rdma_cm, VIPL and jobs are layers, and an ordinary program needs
 * nothing from here. viaduct.h includes this header, and its conventions apply. */
#ifndef VIADUCT_API_LAYER_H
#define VIADUCT_API_LAYER_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Failing and explaining ---- */

/* Sets the reason that via_last_error() gives, and returns `error`. It prints nothing. With it, a layer can fail as the
 * native API does. */
__attribute__((cold, format(printf, 2, 3))) int via_fail(int error, const char *format, ...);

/* Adds an explanation of the layer's own, if explanations are on. Those with one `format` are limited to a burst of 10,
 * and then to one a second. via_on_explanation() says where they go. */
__attribute__((cold, format(printf, 1, 2))) void via_explain(const char *format, ...);

/* Adds an explanation as via_explain() does, but limits the rate for each `kind`. */
__attribute__((cold, format(printf, 2, 3))) void via_explain_as(const char *kind, const char *format, ...);

/* Turns the explanations of refused calls on or off for this process. A layer that explains them in its own terms
 * passes 0. */
void via_explain_refusals(int on);

/* Turns the explanations of refused calls on or off for this thread, and returns the previous setting. Use it around
 * calls that you expect to be refused. */
int via_explain_own_refusals(int on);

/* Tells a NIC that its peers may now leave at any moment. A request that finds its peer gone is then no longer
 * explained. */
int via_nic_expect_departures(struct via_nic *nic);

/* ---- The NIC ---- */

/* Yields the processor, for a program that polls. It first does the NIC's work, and calls sched_yield() only if there
 * was none. Peers on this host are told, and meanwhile reach this process's memory without its help. If the program
 * then stops polling, the NIC's thread may take some milliseconds to notice. */
int via_nic_yield(struct via_nic *nic);

/* Takes completions as via_cq_poll() does, but does none of the NIC's work. If a layer finishes a batch with it, the
 * acknowledgements of what has arrived can still travel with the program's replies. */
int via_cq_take(struct via_cq *cq, struct via_completion *completions, int count);

struct pollfd;

/* The spare entries that the `fds` of a struct via_fd_wait must have room for. */
enum { VIA_FD_WAIT_SPARE = 2 };

/* Describes a call in which the program waits for file descriptors, such as epoll_wait() or poll(). */
struct via_fd_wait {
    int (*check)(void *context); /* Makes that call with a timeout of 0, and returns its count or a negative errno. */
    void *context;
    struct pollfd *fds; /* The descriptors that the call waits for, with room for VIA_FD_WAIT_SPARE more. */
    size_t count;
    uint64_t timeout_ns;     /* It is UINT64_MAX for no limit. On return it holds the time that is left. */
    const void *signal_mask; /* The sigset_t that applies while the thread sleeps, as in ppoll(). */
};

/* Waits for a program's file descriptors, and does the NIC's work meanwhile. This is for a layer that stands in for
 * epoll_wait() or poll(), so that a message wakes one thread instead of two.
 *
 * It returns the first result of `check` that is not 0, or -EINTR. After -EAGAIN, make the program's call yourself, for
 * the time that is left, which may be none. Call it with all signals blocked: it lets them in, by `signal_mask`, only
 * at points where a signal handler may safely do anything. It is a cancellation point, and must not be called from a
 * signal handler. */
int via_nic_wait_fds(struct via_nic *nic, struct via_fd_wait *call);

/* Says whether datagrams can be sent to an address. Returns 0 if so, and otherwise -ENETUNREACH, as for another host
 * when no key is set. For a multicast group, it also starts to look for members on other hosts. */
int via_nic_reaches(struct via_nic *nic, const struct via_address *address);

/* The cards that a NIC can be opened as. Only VIA_CARD_EFA makes a difference to the NIC itself. Such a NIC has only
 * the two datagram types of queue pair, longer datagrams, and queue pair numbers of 16 bits. It takes only signalled
 * requests, and talks only to other EFAs. */
enum via_card { VIA_CARD_ANY, VIA_CARD_ROCE, VIA_CARD_IB, VIA_CARD_EFA };

/* Returns the enum via_card that `viaduct run --card` means by a name. A blank name means VIA_CARD_ANY, and an unknown
 * one gives -EINVAL. */
int via_card_find(const char *name);

/* ---- A program's memory ----
 *
 * A layer that keeps records in a program's memory can reach them as the NIC would, and so in the old pages if the
 * program has unmapped them. An address is where the bytes lay when they were registered. Bytes that are outside the
 * region, or gone, give -EFAULT. */

/* One store for via_region_store(). */
struct via_word {
    void *address; /* It must be a multiple of 8. */
    uint64_t value;
};

/* Copies `length` bytes out of a region, from `address` to `bytes`. */
int via_region_load(struct via_region *region, const void *address, void *bytes, size_t length);

/* Stores words in a region, each one whole, and in order. Returns how many it stored, or an error if that is none. */
int via_region_store(struct via_region *region, const struct via_word *words, int count);

/* ---- Queue pairs that processes share ----
 *
 * The NICs of one host can serve a VIA_QP_EXTENDED queue pair together, each for its own shared receive queues, as XRC
 * needs. The layer maps one table into each of the processes. It has the processes take turns, each from its
 * via_qp_open_shared() until its via_qp_modify() or via_qp_end_shared(). */

/* The number of places in the table. */
enum { VIA_SHARED_QPS = 16384 };

/* One place in the table, which holds one shared queue pair. */
struct via_shared_qp {
    uint64_t words[32]; /* These belong to the NICs. */
    uint64_t note[32];  /* These belong to the layer. */
};

/* Ties a domain to a table of shared queue pairs. `table` has VIA_SHARED_QPS places, which start as zeroes. Use them
 * from the first on, since the NIC touches nothing beyond the first place that was never used. The queue pairs get
 * these `options`, which must be for VIA_QP_EXTENDED, and only receive. A NULL table unties the domain, which you must
 * do before via_domain_destroy(). */
int via_domain_share(struct via_domain *domain, struct via_shared_qp *table, const struct via_qp_options *options);

/* Gives this NIC's handle of the shared queue pair at a place, brought up to date. If `is_new` is not 0, it first makes
 * a queue pair there, in VIA_QP_RESET. The handle lasts until the queue pair is ended, or the domain is untied. Fails
 * with -EINVAL if the domain has no table, or the table has no such place. */
int via_qp_open_shared(struct via_domain *domain, uint32_t place, int is_new, struct via_qp **qp);

/* Destroys a shared queue pair, for all processes. Fails with -EINVAL if it is not shared. */
int via_qp_end_shared(struct via_qp *qp);

/* ---- Listeners and inboxes ---- */

/* Lets calls in to a listener that was made `paused`. */
int via_listener_start(struct via_listener *listener);

/* Has a listener report to another inbox. Its news that you have not taken moves too, in order. */
int via_listener_move(struct via_listener *listener, struct via_inbox *inbox);

/* Has a call report to another inbox, with a new context. Its news that you have not taken moves too, in order. */
int via_call_move(struct via_call *call, struct via_inbox *inbox, void *context);

/* ---- Calls that only introduce two queue pairs ----
 *
 * These calls exchange what two queue pairs need to know of each other, and leave it to the layer to connect them with
 * via_qp_modify(). rdma_cm is built on them. Each step arrives as news in an inbox:
 *
 *  - The caller uses via_call_create() and via_call_dial(), and the listener's side gets VIA_NEWS_CALL.
 *  - That side uses via_call_answer(), and the caller gets VIA_NEWS_ANSWERED.
 *  - The caller uses via_call_confirm(), and the listener's side gets VIA_NEWS_CONFIRMED.
 *
 * Either side may get VIA_NEWS_ENDED instead. Each frees its call with via_call_reject(). */

/* The `mark` of a struct via_call_params. */
enum { VIA_CALL_PARAMS = 0xc3 };

/* The connection parameters with which greetings start in a call that was dialled with `has_params`. Each side gives
 * its own. Over RoCE they travel in InfiniBand's own fields, and the rest of the greeting is the private data. A
 * greeting from a card always starts with them. */
struct via_call_params {
    uint8_t mark; /* It is VIA_CALL_PARAMS. */
    uint8_t responder_resources, initiator_depth, flow_control, retry_count, rnr_retry_count, srq;
    uint8_t reject_reason, path_mtu, traffic_class, unused[2];
    uint32_t ece_vendor, ece_options; /* These do not cross RoCE. */
};

/* One side of a call. */
struct via_call_side {
    struct via_endpoint endpoint;
    uint32_t qp_number, sequence; /* That side's queue pair, and the `send_sequence` that it must be given. */
};

/* How far a call has got, even if it has ended since. REQ and REP are InfiniBand's names for the dial and its
 * answer. */
enum via_call_stage {
    VIA_CALL_IDLE,     /* It has not been dialled. */
    VIA_CALL_REQ_SENT, /* The caller has dialled. */
    /* The caller has the answer. In this stage and those below, the peer's queue pair is known. */
    VIA_CALL_REP_RECEIVED,
    VIA_CALL_REQ_RECEIVED, /* The listener's side has the call. */
    VIA_CALL_REP_SENT,     /* The listener's side has answered. */
    VIA_CALL_ESTABLISHED,  /* The caller has confirmed. */
};

/* What via_call_query() says about a call. */
struct via_call_info {
    /* Give via_qp_modify() the address, number and sequence of `remote`, and the sequence of `local` as
     * `send_sequence`. The queue pair then reaches the call's other end, even behind a NAT. */
    struct via_call_side local, remote;
    struct via_greeting greeting; /* The latest greeting from the peer. */
    int error;          /* Once the call has ended: an error of via_qp_dial_wait(), or 0 if this side hung up. */
    int is_peer_down;   /* Whether the call was refused by a NIC that lives, but whose port is down. */
    const char *reason; /* Why the call ended, as a constant string. Until then it is NULL. */
    enum via_call_stage stage;
    uint64_t reserved[3];
};

/* Makes a call that can be dialled once. Its news goes to `inbox`, with `context`. */
int via_call_create(struct via_inbox *inbox, void *context, struct via_call **call);

/* Dials a call on behalf of the queue pair with that number. It returns at once, and VIA_NEWS_ANSWERED or
 * VIA_NEWS_ENDED follows. It cannot dial peer to peer, and otherwise fails as via_qp_dial() does. */
int via_call_dial(struct via_call *call, uint32_t qp_number, const struct via_dial *dial);

/* Says yes to a listener's call, on behalf of the queue pair with that number. VIA_NEWS_CONFIRMED or VIA_NEWS_ENDED
 * follows. Fails with -ECONNRESET if the caller has left. */
int via_call_answer(struct via_call *call, uint32_t qp_number, const void *greeting, size_t length);

/* Tells the listener's side that the caller's queue pair is ready. Fails with -EINVAL if the call has no answer to
 * confirm. */
int via_call_confirm(struct via_call *call);

/* Ends a call, but does not free it. If this side had answered or confirmed, it gets VIA_NEWS_ENDED too, and later
 * VIA_NEWS_SETTLED. Otherwise this refuses the call, with `greeting`, and no news follows. */
int via_call_hang_up(struct via_call *call, const void *greeting, size_t length);

/* Describes a call: its two sides, how far it has got, and why it ended. */
int via_call_query(struct via_call *call, struct via_call_info *info);

/* Adds news of the layer's own to a call's news, as a VIA_NEWS_NOTE with this value. */
int via_call_note(struct via_call *call, uint64_t note);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
