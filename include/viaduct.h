/* Viaduct's native API: an RDMA network card inside your process. This file has the everyday functions, and
 * docs/api.md explains them. The headers that it includes at its end have the rest.
 *
 * Unless an entry says otherwise:
 *  - A call returns 0 or a count, or -errno; via_last_error() then gives the reason.
 *  - Any thread may call anything, but must not use an object that another thread is destroying.
 *  - A zeroed options struct, or NULL in its place, means the defaults.
 *  - Later releases take new members out of `reserved`. Leave it zero in options, or get -EINVAL; ignore it elsewhere.
 *  - A timeout is in milliseconds: 0 only looks, VIA_FOREVER never expires. A wait ends with -ETIMEDOUT, or with
 *    -EINTR when a signal handler interrupts its sleep; like read(), one with no timeout goes on under SA_RESTART.
 *  - Making one object more than via_limits allows fails with -ENOMEM.
 *  - A descriptor that we return stays ours: wait on it, but do not read or close it.
 *  - After fork(), the child's calls on the parent's objects fail with -ENODEV. It may open a NIC of its own.
 */
#ifndef VIADUCT_H
#define VIADUCT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define VIA_VERSION "0.1.0"
#define VIA_FOREVER (-1)

struct via_nic;
struct via_domain;
struct via_region;
struct via_cq;
struct via_notifier;
struct via_srq;
struct via_qp;
struct via_listener;
struct via_call;
struct via_inbox;
struct via_binding;
struct via_path;

/* Why this thread's last failed call failed, in one line. Valid until its next failure. */
const char *via_last_error(void);

/* ---- Addresses ---- */

/* An IPv6 address, or an IPv4 one as ::ffff:a.b.c.d: the same bytes as a RoCE v2 GID. */
struct via_address {
    uint8_t bytes[16];
};

enum { VIA_ADDRESS_TEXT_MAX = 46 };

/* Takes a numeric address or a host name. */
int via_address_parse(const char *text, struct via_address *address);
/* Returns `text`. */
const char *via_address_format(const struct via_address *address, char text[VIA_ADDRESS_TEXT_MAX]);

/* ---- NIC ---- */

enum { VIA_KEY_BYTES = 32 };

struct via_nic_options {
    /* An address or an interface name of this host. NULL: $VIADUCT_ADDRESS, else the default route's interface. */
    const char *address;

    /* Between hosts; see docs/network.md. With no key, the NIC opens no network socket. */
    const char *key_file; /* NULL: $VIADUCT_KEY_FILE, else the default file if it exists */
    /* Not 0, or $VIADUCT_UNPROTECTED=1: data is neither encrypted nor authenticated, with peers that ask the same. */
    int unprotected;
    /* How long a request waits for a silent peer, or VIA_FOREVER. 0: $VIADUCT_PEER_TIMEOUT, else 10 s. */
    int peer_timeout_ms;
    const char *ports;     /* "FIRST-LAST": the UDP ports to pick one from. NULL: $VIADUCT_PORTS, else 24001-25022. */
    const char *advertise; /* the address to give to peers, if a NAT hides ours. NULL: $VIADUCT_ADVERTISE. */
    const uint8_t *key;    /* VIA_KEY_BYTES to use instead of any key file; copied */
    const char *fabric;    /* the libfabric provider that carries data. NULL: $VIADUCT_FABRIC, else none, and so UDP. */
    int host_only;         /* not 0: look for no key, and so open no network socket */
    const struct via_device_options *devices; /* for layers; see viaduct/nic.h */
    uint64_t card;                            /* for layers: an enum via_card; see viaduct/layer.h */
    /* Not 0, or $VIADUCT_ROCE=1: other hosts are reached by RoCE v2, with no key, encryption or authentication. */
    uint64_t roce;
    uint64_t reserved[5];
};

/* Each call makes an independent NIC, with one thread that serves peers while the program does not poll. */
int via_nic_open(const struct via_nic_options *options, struct via_nic **nic);
/* Also destroys everything made through the NIC. Like exit(), it first waits up to a second for peers on other hosts to
 * acknowledge what is on its way. -EDEADLK from its event callback or a handler; -EBUSY while a handler is overdue. */
int via_nic_close(struct via_nic *nic);

/* ---- Memory ---- */

enum via_access {
    VIA_ACCESS_LOCAL_WRITE = 1 << 0, /* receives and read results may land here; implied by remote write or atomic */
    VIA_ACCESS_REMOTE_WRITE = 1 << 1,
    VIA_ACCESS_REMOTE_READ = 1 << 2,
    VIA_ACCESS_REMOTE_ATOMIC = 1 << 3,
    VIA_ACCESS_ALL = (1 << 4) - 1,
    /* These two are for regions only. */
    VIA_ACCESS_BIND = 1 << 4,      /* windows may be bound to it */
    VIA_ACCESS_ON_DEMAND = 1 << 5, /* it need not be mapped: an access to a part that is not fails like a bad range */
    /* Only for via_region_change(), with the same address and length: it keeps its pages, even if they have gone. */
    VIA_ACCESS_SAME_PAGES = 1 << 6,
};

/* A queue pair can touch only the regions of its own domain. */
int via_domain_create(struct via_nic *nic, struct via_domain **domain);
/* -EBUSY while it has regions, queue pairs or shared receive queues. */
int via_domain_destroy(struct via_domain *domain);

/* Lets the NIC use [address, address + length) as `access` permits. If the memory goes away later, requests use the
 * old pages or fail. -EFAULT if it is not mapped or not backed by its file, or is read-only and `access` writes. */
int via_region_register(struct via_domain *domain, void *address, size_t length, unsigned access,
                        struct via_region **region);
/* On return, nobody accesses the memory through this region any more. A peer that was stopped in the middle of copying
 * via_alloc() memory therefore holds this up, and the end of its queue pair too, until it resumes or dies.
 * -EBUSY while a window is bound to it. */
int via_region_deregister(struct via_region *region);
/* Names the region both in local pieces and, to peers, as the remote key. Never 0. */
uint32_t via_region_key(const struct via_region *region);

/* Zeroed, page-aligned memory that peers on this host map, so that their writes, reads and atomics take one copy and
 * none of our CPU. Register it like any other. A forked child does not inherit it. */
int via_alloc(struct via_nic *nic, size_t length, void **memory);
/* -EBUSY while a region covers any of it. */
int via_free(struct via_nic *nic, void *memory);

/* Opaque bytes for the program to carry to a peer. Treat them as a secret. */
struct via_blob {
    uint8_t bytes[48];
};

struct via_remote_region {
    uint64_t address, length;
    uint32_t key;
    unsigned access;
};

int via_region_export(const struct via_region *region, struct via_blob *blob);
/* -EBADMSG if the blob is damaged, or is not a region's. */
int via_region_import(const struct via_blob *blob, struct via_remote_region *remote);

/* ---- Requests and completions ---- */

enum via_op {
    VIA_OP_SEND,
    VIA_OP_WRITE,
    VIA_OP_READ,
    VIA_OP_FETCH_ADD,
    VIA_OP_COMPARE_SWAP,
    VIA_OP_ATOMIC_WRITE,  /* 8 aligned bytes, which the peer sees all at once */
    VIA_OP_BIND,          /* local, as is the next; both wait for earlier requests to finish */
    VIA_OP_INVALIDATE,    /* unbinds the VIA_WINDOW_QP whose key is `remote_key` */
    VIA_OP_RECEIVE,       /* completions only: a send arrived */
    VIA_OP_RECEIVE_WRITE, /* completions only: a write with an immediate arrived, and used up a receive */
};

enum via_flag {
    VIA_IMMEDIATE = 1 << 0,   /* send or write: carry `immediate` to the peer's receive completion */
    VIA_SOLICITED = 1 << 1,   /* wake a peer that armed its queue for solicited completions only */
    VIA_UNSIGNALLED = 1 << 2, /* no completion, unless it fails */
    VIA_INLINE = 1 << 3,      /* copy the bytes while posting, and ignore keys; an add drops the old value */
    VIA_FENCE = 1 << 4,       /* start only once earlier reads and atomics have finished */
    VIA_INVALIDATE = 1 << 5,  /* send: unbind the peer's VIA_WINDOW_QP whose key is `immediate` */
    VIA_HEADER = 1 << 6,      /* a datagram's request has a `path`, or its receive starts with a header */
    VIA_TOGETHER = 1 << 7,    /* on the first request of a call: accept all of them, or none */
    VIA_HEADER_IPV4 = 1 << 8, /* completions with VIA_HEADER: it is IPv4's */
    VIA_HEADER_GRH = 1 << 9,  /* the same, for InfiniBand's */
    VIA_NO_RECEIVE = 1 << 10, /* completions of VIA_OP_RECEIVE_WRITE: it took none, and so has no `id` */
};

/* Part of a message, in local memory. */
struct via_piece {
    void *address;
    uint32_t length;
    uint32_t key;
};

struct via_request {
    uint64_t id; /* comes back in the completion */
    enum via_op op;
    unsigned flags;
    const struct via_piece *pieces; /* the list is copied; for an atomic, 8 bytes that get the old value */
    uint32_t piece_count;
    uint32_t immediate;
    uint64_t remote_address; /* for an atomic, a multiple of 8 */
    uint32_t remote_key;     /* for a datagram, the receiver's qkey; with the top bit set, the sender's own */
    uint32_t remote_number;  /* a datagram's queue pair; from VIA_QP_EXTENDED, the shared receive queue */
    union {
        uint64_t operand;                      /* the value to add, or to swap in */
        const struct via_address *destination; /* of a datagram; copied, as the next two are */
        const struct via_path *path;
        const struct via_binding *binding;
    };
    union {
        uint64_t compare;
        uint32_t qkey; /* of a reliable datagram, which may need `remote_key` for memory */
    };
};

struct via_receive {
    uint64_t id;
    const struct via_piece *pieces;
    uint32_t piece_count;
};

enum via_status {
    VIA_STATUS_SUCCESS,
    VIA_STATUS_FLUSHED,                /* the queue pair was in error */
    VIA_STATUS_LOCAL_LENGTH,           /* the message is longer than the receive, or than the limit */
    VIA_STATUS_LOCAL_PROTECTION,       /* a piece has a wrong key, range, right or domain */
    VIA_STATUS_REMOTE_ACCESS,          /* the remote key, range, right or domain is wrong */
    VIA_STATUS_REMOTE_INVALID_REQUEST, /* receive too short, misaligned atomic, or the queue pair lacks the right */
    VIA_STATUS_REMOTE_OPERATION,       /* the peer's receive has a bad piece */
    VIA_STATUS_RETRY_EXCEEDED,         /* the peer is gone, or its queue pair never became ready */
    VIA_STATUS_RNR_RETRY_EXCEEDED,     /* the peer posted no receive in time */
    VIA_STATUS_BIND,                   /* a window could not be bound or invalidated */
    VIA_STATUS_GENERAL,                /* only by an injected fault: a card's catch-all */
    VIA_STATUS_FATAL,                  /* the same, for a card's own failure */
    VIA_STATUS_LOCAL_ACCESS,           /* the write with an immediate that came for this receive was refused */
    /* Only of reliable datagrams. */
    VIA_STATUS_NO_DESTINATION, /* no queue pair that is ready has that number and qkey */
    VIA_STATUS_UNREACHABLE,    /* the peer has never answered */
    VIA_STATUS_UNKNOWN_SOURCE, /* a read or a write came from an address that the peer's domain has not added */
    VIA_STATUS_MISMATCH,       /* only one of the two has VIA_QP_WRITES_TAKE_NO_RECEIVE */
};

const char *via_status_text(enum via_status status);

struct via_completion {
    uint64_t id;
    struct via_qp *qp;
    uint32_t qp_number;
    enum via_status status;
    enum via_op op;
    unsigned flags; /* of a receive: VIA_IMMEDIATE, VIA_SOLICITED and VIA_INVALIDATE, as sent; and the header's */
    uint32_t length;
    uint32_t immediate;
    uint32_t source_number; /* of a receive: the queue pair that sent it */
    uint16_t source_lid;    /* this and the next come from a datagram's path, and are otherwise 0 */
    uint16_t service_level;
    uint64_t time_ns; /* on CLOCK_MONOTONIC, if the queue has `timestamps` */
};

/* ---- Completion queues ---- */

struct via_cq_options {
    uint32_t depth;                /* default 1024. One completion too many overruns the queue for good. */
    struct via_notifier *notifier; /* needed only for via_cq_arm() */
    int timestamps;
    void *context;
    uint64_t reserved[4];
};

int via_cq_create(struct via_nic *nic, const struct via_cq_options *options, struct via_cq **cq);
/* -EBUSY while a queue pair or a handler uses it. */
int via_cq_destroy(struct via_cq *cq);
void *via_cq_context(const struct via_cq *cq);
/* Takes up to `count` completions without blocking, and returns how many. Polling also does the NIC's work.
 * -EOVERFLOW once an overrun queue is empty. */
int via_cq_poll(struct via_cq *cq, struct via_completion *completions, int count);
/* The same, but waits for at least one. */
int via_cq_wait(struct via_cq *cq, struct via_completion *completions, int count, int timeout_ms);

/* ---- Queue pairs ---- */

enum via_qp_type {
    VIA_QP_RELIABLE,
    /* Connected; sends and writes only. They complete once copied, and the peer drops what it cannot take. */
    VIA_QP_UNRELIABLE,
    /* Unreliable sends, each to any queue pair or group. Every receive starts with VIA_DATAGRAM_HEADER bytes. */
    VIA_QP_DATAGRAM,
    /* Reliable, but each request names a shared receive queue, whose domain and completion queue it then uses. */
    VIA_QP_EXTENDED,
    /* Sends, writes and reads, each to any queue pair, in no order. A failure is only its own request's. For EFA. */
    VIA_QP_RELIABLE_DATAGRAM,
};

enum via_qp_feature { VIA_QP_WRITES_TAKE_NO_RECEIVE = 1 << 0 /* those with an immediate; reliable datagrams only */ };

struct via_qp_options {
    enum via_qp_type type;
    struct via_cq *send_cq;    /* required */
    struct via_cq *receive_cq; /* default: send_cq */
    struct via_srq *srq;       /* take receives from here, instead of a queue of its own */
    /* Default 256 each. A place is free again once its completion, or a later one of that queue, has been polled. */
    uint32_t send_depth, receive_depth;
    uint32_t send_pieces, receive_pieces; /* default 1 each */
    uint32_t inline_bytes;                /* raised to at least 64 */
    unsigned access;                      /* the VIA_ACCESS_REMOTE_ operations that the peer may ask for */
    int leaves_completions;               /* not 0: successful ones outlast it, with a NULL `qp` */
    int fails_as_card;                    /* for layers; see docs/api-layers.md */
    void *context;
    int reports_no_receive; /* not 0: if dialled or accepted, it raises VIA_EVENT_NO_RECEIVE */
    uint32_t device;        /* of the NIC's, if it has several */
    uint64_t message_bytes; /* a longer request fails. Default, and at most: the NIC's limit. */
    uint64_t features;      /* of enum via_qp_feature; any other bit gives -EINVAL */
};

int via_qp_create(struct via_domain *domain, const struct via_qp_options *options, struct via_qp **qp);
/* Outstanding work, and completions not yet polled, vanish. The move to VIA_QP_RESET does the same. */
int via_qp_destroy(struct via_qp *qp);
void *via_qp_context(const struct via_qp *qp);

/* Accepts requests in order until one is refused, and returns how many; if that is none, the refusal: -ENOSPC (queue
 * full), -ENOTCONN (wrong state) or -EINVAL. A refused request never completes. An accepted one completes exactly
 * once, unless it was unsignalled and succeeded. Its buffers are the NIC's until then. */
int via_qp_post(struct via_qp *qp, const struct via_request *requests, int count);
/* The same for receives. */
int via_qp_receive(struct via_qp *qp, const struct via_receive *receives, int count);

/* ---- Connecting by blobs: each side imports the one that the other exported ---- */

int via_qp_export(struct via_qp *qp, struct via_blob *blob);
/* Takes an idle queue pair to READY. -EBADMSG if the blob is damaged, or is not a queue pair's. */
int via_qp_import(struct via_qp *qp, const struct via_blob *blob);

/* ---- Connecting by port: listen, and accept or reject. Ports are Viaduct's own: TCP's stay free. ---- */

enum { VIA_GREETING_MAX = 256 };

/* The private data that came with a call or its answer. */
struct via_greeting {
    uint32_t length;
    uint8_t bytes[VIA_GREETING_MAX];
};

/* Each has ports of its own. */
enum via_space {
    VIA_SPACE_CONNECTIONS,
    VIA_SPACE_DATAGRAMS, /* a call only asks for a queue pair's number, and is over once it is answered */
};

/* Any bytes, in place of a port; none if `bytes` is NULL. A name serves all of a host's addresses, and any number of
 * listeners may have the same one: a call goes to one that has room. */
struct via_name {
    const void *bytes;
    size_t length;
};

struct via_listener_options {
    const char *host;         /* one of this host's addresses; "0.0.0.0" or "::" for one family's; default: all */
    uint16_t port;            /* 0 picks a free one */
    uint32_t max_connections; /* live connections plus unanswered calls; further callers get -EUSERS. Default 4096. */
    enum via_space space;
    int paused;              /* only hold the port, until via_listener_start() */
    struct via_inbox *inbox; /* calls come here, instead of to via_listener_wait() */
    void *context;           /* for the news of its calls */
    struct via_name name;    /* instead of `host` and `port` */
    uint64_t reserved[4];
};

/* -EADDRINUSE if the port is taken on any of those addresses. */
int via_listener_create(struct via_nic *nic, const struct via_listener_options *options,
                        struct via_listener **listener);
/* Refuses the calls that no wait has returned. Those that one has, and connections, live on. */
int via_listener_destroy(struct via_listener *listener);
uint16_t via_listener_port(const struct via_listener *listener);
/* Readable while a call waits. */
int via_listener_fd(struct via_listener *listener);
/* Takes the next call, to be accepted or rejected. `greeting` may be NULL. */
int via_listener_wait(struct via_listener *listener, int timeout_ms, struct via_call **call,
                      struct via_greeting *greeting);
/* Takes an idle queue pair to READY. Frees the call on success, and on -ECONNRESET (the caller has left). */
int via_call_accept(struct via_call *call, struct via_qp *qp, const void *greeting, size_t length);
/* Frees the call, in whatever state, and drops its news. */
int via_call_reject(struct via_call *call, const void *greeting, size_t length);

struct via_endpoint {
    struct via_address address;
    uint16_t port;
};

struct via_dial {
    const char *host; /* default: this NIC's own address */
    uint16_t port;
    /* Peer to peer: both sides dial, in either order, each with its own_port as the other's port. */
    uint16_t own_port;
    const void *greeting;
    size_t greeting_length;
    enum via_space space;
    uint32_t patience_ms;           /* keep trying for this long while nobody listens */
    struct via_endpoint source;     /* only shown to the listener. The default is the NIC's address, and port 0. */
    struct via_name name, own_name; /* instead of `port` and `own_port`; dials may share an own_name */
    uint64_t reserved[4];
};

/* Starts to connect an idle queue pair, and returns at once. Resetting the queue pair gives up, with -ECANCELED. */
int via_qp_dial(struct via_qp *qp, const struct via_dial *dial);
/* The outcome: 0 and the queue pair is READY; or it is still idle, with -ECONNREFUSED (nobody listens), -ECONNABORTED
 * (rejected), -EUSERS (at the limit), -EACCES (another user's) or -ECONNRESET (died); between hosts also -EHOSTUNREACH
 * (no answer), -ENETUNREACH (no route), -EPROTONOSUPPORT (another version) or -EMSGSIZE (only small packets pass).
 * After -ETIMEDOUT the attempt goes on. `answer`, which may be NULL, gets the greeting of an accept or a reject. */
int via_qp_dial_wait(struct via_qp *qp, int timeout_ms, struct via_greeting *answer);
/* Readable once the outcome is known. It lasts as long as the queue pair. */
int via_qp_dial_fd(struct via_qp *qp);
/* Moves the queue pair to ERROR. If it was dialled or accepted, its peer follows and gets VIA_EVENT_DISCONNECTED,
 * as it does when the queue pair is reset or destroyed, or the process ends. */
int via_qp_disconnect(struct via_qp *qp);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* Further features. */
#include "viaduct/datagram.h" /* datagrams and multicast */
#include "viaduct/event.h"    /* notifiers, inboxes, asynchronous events and explanations */
#include "viaduct/memory.h"   /* regions with a base of their own, and windows */
#include "viaduct/nic.h"      /* a NIC's limits, addresses, key and peers */
#include "viaduct/queue.h"    /* states, retries, counters and shared receive queues */

/* For libraries that are built on this API, as verbs and rdma_cm are. */
#include "viaduct/layer.h"

#endif
