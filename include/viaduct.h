/* Viaduct's native API: an RDMA network card inside your process.
 *
 * This header has the everyday functions, and includes six others that have the rest. It serves C11 and C++.
 * docs/api.md is the guide. A few words have a fixed meaning in all the headers:
 *
 *   NIC            One software card, which via_nic_open() makes. Every other object belongs to a NIC.
 *   peer           Another NIC that this one talks to, or the queue pair at the other end of a connection.
 *   layer          A library that offers another API on top of this one, as Viaduct's libibverbs does.
 *   direct access  A write, read or atomic that its requester carries out by itself, in the memory of a peer on the
 *                  same host. It takes none of the peer's processor time.
 *
 * These conventions hold unless a function says otherwise:
 *
 *  - A function returns 0 or a count, or a negative errno. via_last_error() then gives the reason in words.
 *  - A bad argument, or a size beyond its limit, gives -EINVAL. One object more than struct via_limits allows gives
 *    -ENOMEM. The system's own errors, such as -EMFILE, are passed on. Each function lists its other errors.
 *  - Any thread may call any function, but must not use an object that another thread is destroying.
 *  - In a struct of options, a member that is 0 takes its default. NULL in place of the struct stands for all the
 *    defaults.
 *  - Later releases take new members from the front of a struct's `reserved` array, so sizes and offsets never change.
 *    In options, leave it zero, as any initializer does. Otherwise the call fails with -EINVAL, which is how an older
 *    library refuses an option that it does not know. In results, ignore it. An older library gives 0 for a member that
 *    it does not know.
 *  - A timeout is in milliseconds. With 0 the call does not wait, and with VIA_FOREVER it never times out. A wait ends
 *    with -ETIMEDOUT, or with -EINTR when a signal handler interrupts its sleep. Like read(), a wait with no timeout
 *    goes on under SA_RESTART.
 *  - A file descriptor that a function returns belongs to the library, so never read or close it. Wait until it is
 *    readable, and then call its object's wait function with a timeout of 0.
 *  - After fork(), the parent goes on as before. In the child, calls on the parent's objects fail with -ENODEV. The
 *    child may open a NIC of its own. */
#ifndef VIADUCT_H
#define VIADUCT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The release that this header belongs to. */
#define VIA_VERSION "0.2.0"
/* A timeout that never expires. */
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

/* Says in one line why this thread's last failed call failed. The text is valid until the thread's next failure. */
const char *via_last_error(void);

/* ---- Addresses ---- */

/* A host's IP address. It is an IPv6 address, or an IPv4 one as ::ffff:a.b.c.d, so it has the same bytes as a RoCE v2
 * GID. */
struct via_address {
    uint8_t bytes[16];
};

/* The room that via_address_format() needs, with the terminating zero. */
enum { VIA_ADDRESS_TEXT_MAX = 46 };

/* Turns a numeric address or a host name into an address. Looking a name up may block, and prefers its IPv4 address.
 * Fails with -EINVAL if the name is unknown, or if the address has a zone, such as %eth0. */
int via_address_parse(const char *text, struct via_address *address);

/* Writes an address as text, and returns `text`. */
const char *via_address_format(const struct via_address *address, char text[VIA_ADDRESS_TEXT_MAX]);

/* ---- The NIC ---- */

/* The size of the key that hosts share. */
enum { VIA_KEY_BYTES = 32 };

/* The options of via_nic_open(). Most of them concern other hosts, and docs/network.md explains those. With neither a
 * key nor `roce`, the NIC opens no network socket. */
struct via_nic_options {
    /* The NIC's address, as an address or an interface name of this host. The default is $VIADUCT_ADDRESS, or else the
     * interface of the default route. */
    const char *address;
    /* The file that holds the key. The default is $VIADUCT_KEY_FILE, or else the default key file if that exists. */
    const char *key_file;
    /* If this is not 0, or $VIADUCT_UNPROTECTED is 1, data is neither encrypted nor authenticated between this NIC and
     * the peers that ask the same. */
    int unprotected;
    /* How long a request waits for a silent peer on another host: from 0.1 s to a day, or VIA_FOREVER. The default is
     * $VIADUCT_PEER_TIMEOUT, or else 10 s. */
    int peer_timeout_ms;
    /* The UDP ports to pick one from, as "FIRST-LAST". The default is $VIADUCT_PORTS, or else 24001-25022. */
    const char *ports;
    /* The address to give to peers, if a NAT hides the NIC's own. The default is $VIADUCT_ADVERTISE. */
    const char *advertise;
    /* A key of VIA_KEY_BYTES to use instead of any key file. It is copied. */
    const uint8_t *key;
    /* The libfabric provider that carries data between hosts. The default is $VIADUCT_FABRIC, or else plain UDP. */
    const char *fabric;
    /* If this is not 0, the NIC looks for no key, and so opens no network socket. */
    int host_only;
    /* For layers: the devices that the NIC shows itself as. */
    const struct via_device_options *devices;
    /* For layers: the enum via_card that the NIC behaves as. */
    uint64_t card;
    /* If this is not 0, or $VIADUCT_ROCE is 1, the NIC reaches other hosts by RoCE v2, which has no key, encryption or
     * authentication. */
    uint64_t roce;
    uint64_t reserved[5];
};

/* Makes a NIC. Each is independent, and a process may have several. Its peers are the NICs of the same user in the same
 * network namespace, and with a shared key also those of other users and hosts.
 *
 * A thread that polls or waits does the NIC's work. While none does, a thread of the NIC's own takes over, so a program
 * may sleep or compute while peers access its memory.
 *
 *   -EADDRNOTAVAIL             The address is not one of this host's.
 *   -EUSERS                    The host has no room for another NIC, or no UDP port is free.
 *   -ENOENT, -EACCES, -EINVAL  The key file is missing, open to other users, or malformed.
 *   -ENOKEY                    A fabric is set, but no key.
 *   -ELIBACC                   A library that the options need, such as libcrypto for a key, cannot be loaded. */
int via_nic_open(const struct via_nic_options *options, struct via_nic **nic);

/* Destroys a NIC and everything that was made through it. That includes its memory from via_alloc(). Like exit(), it
 * first waits up to a second for peers on other hosts to acknowledge what is on its way. It starts no more handlers,
 * and waits for those that are running.
 *
 *   -EDEADLK  The caller is the NIC's event callback, or one of its handlers.
 *   -EBUSY    A handler is overdue. The NIC stays open, and works as before. */
int via_nic_close(struct via_nic *nic);

/* ---- Memory ---- */

/* The rights of a region or a queue pair, as bits. A region with no rights can still be the source of sends and writes.
 * A peer needs a remote right on both the region and the queue pair through which it reaches the region. */
enum via_access {
    /* Receives, and the results of reads and atomics, may land in the region. Remote write and remote atomic imply this
     * right. */
    VIA_ACCESS_LOCAL_WRITE = 1 << 0,
    VIA_ACCESS_REMOTE_WRITE = 1 << 1,  /* Peers may write. */
    VIA_ACCESS_REMOTE_READ = 1 << 2,   /* Peers may read. */
    VIA_ACCESS_REMOTE_ATOMIC = 1 << 3, /* Peers may use fetch-and-add and compare-and-swap. */
    VIA_ACCESS_ALL = (1 << 4) - 1,     /* All four of the rights above. */
    VIA_ACCESS_BIND = 1 << 4,          /* For regions only: memory windows may be bound to the region. */
    /* For regions only: the memory need not be mapped, and the region may cover up to SIZE_MAX bytes from NULL. An
     * access to an unmapped part fails like one outside the region, but may have placed some bytes. */
    VIA_ACCESS_ON_DEMAND = 1 << 5,
    /* For via_region_change() only, with the same address and length: the region keeps its pages, whatever is mapped at
     * its address now. */
    VIA_ACCESS_SAME_PAGES = 1 << 6,
};

/* Makes a protection domain. A queue pair can touch only the regions of its own domain. Most programs need just one. */
int via_domain_create(struct via_nic *nic, struct via_domain **domain);

/* Destroys a protection domain. Fails with -EBUSY while anything belongs to it, such as a region or a queue pair. */
int via_domain_destroy(struct via_domain *domain);

/* Registers memory as a region, so that the NIC may use it. Any mapped memory will do: heap, stack or file. `access`
 * has bits of enum via_access. If the memory is unmapped or freed while it is registered, requests use the old pages or
 * fail; docs/safety.md has the details.
 *
 * Fails with -EFAULT if the memory is not mapped, lies beyond the end of its file, or is read-only while `access`
 * allows writing. */
int via_region_register(struct via_domain *domain, void *address, size_t length, unsigned access,
                        struct via_region **region);

/* Destroys a region. Once this returns, nobody accesses the memory through the region any more. So if a peer is stopped
 * in the middle of copying memory from via_alloc(), this call waits until that peer resumes or dies, as does ending the
 * queue pair that it uses. Fails with -EBUSY while a window is bound to the region. */
int via_region_deregister(struct via_region *region);

/* Returns a region's key, which is never 0. The one key names the region both in local pieces and, to peers, as the
 * remote key. */
uint32_t via_region_key(const struct via_region *region);

/* Allocates memory that peers on this host can map. It is zeroed and page-aligned, and you register it like any other.
 * Peers then reach it by direct access, so their writes, reads and atomics take one copy and none of this process's
 * time. A forked child does not inherit it. */
int via_alloc(struct via_nic *nic, size_t length, void **memory);

/* Frees memory that via_alloc() gave. Fails with -EBUSY while a region covers any of it. */
int via_free(struct via_nic *nic, void *memory);

/* Opaque bytes that describe a region, a queue pair or a sync event to a peer. Carry them there in any way you like.
 * They may hold a key, so treat them as a secret. */
struct via_blob {
    uint8_t bytes[48];
};

/* A peer's region, as via_region_import() unpacks it. */
struct via_remote_region {
    uint64_t address, length; /* A request's `remote_address` must lie in this range. */
    uint32_t key;             /* This is the request's `remote_key`. */
    unsigned access;          /* The region has these bits of enum via_access. */
};

/* Packs a region's address, length, key and rights into a blob for a peer. */
int via_region_export(const struct via_region *region, struct via_blob *blob);

/* Unpacks a blob that a peer made with via_region_export(). It needs no NIC. Fails with -EBADMSG if the blob is
 * damaged, or is not a region's. */
int via_region_import(const struct via_blob *blob, struct via_remote_region *remote);

/* ---- Requests and completions ---- */

/* What a request does, or what a completion reports. A send needs a receive at the peer. A write, a read or an atomic
 * names the peer's memory by `remote_address` and `remote_key`, and the peer's program takes no part. */
enum via_op {
    VIA_OP_SEND,         /* Sends the pieces into the peer's next receive. */
    VIA_OP_WRITE,        /* Writes the pieces to the peer's memory. */
    VIA_OP_READ,         /* Reads the peer's memory into the pieces. */
    VIA_OP_FETCH_ADD,    /* An atomic: adds `operand` to 8 bytes of the peer's. The pieces get the old value. */
    VIA_OP_COMPARE_SWAP, /* An atomic: stores `operand` if those bytes equal `compare`. The pieces get the old value. */
    VIA_OP_ATOMIC_WRITE, /* Writes 8 aligned bytes, which the peer sees all at once. It needs the right to write. */
    /* Binds a memory window as `binding` says. It has no pieces, waits for all earlier requests to finish, and is
     * unseen by the peer. */
    VIA_OP_BIND,
    VIA_OP_INVALIDATE, /* Unbinds, in the same way, the local VIA_WINDOW_QP whose key is `remote_key`. */
    VIA_OP_RECEIVE,    /* In completions only: a send has arrived. */
    /* In completions only: a write with an immediate has used up a receive, but not its buffer. */
    VIA_OP_RECEIVE_WRITE,
};

/* The bits of a request's or a completion's `flags`. */
enum via_flag {
    VIA_IMMEDIATE = 1 << 0, /* A send or a write carries `immediate` to the completion of a receive at the peer. */
    VIA_SOLICITED = 1 << 1, /* The receive's completion wakes a peer that has armed its queue with VIA_ARM_SOLICITED. */
    /* The request has no completion unless it fails. Signal at least one request in every `send_depth`, or the send
     * queue stays full. */
    VIA_UNSIGNALLED = 1 << 2,
    /* The post copies the bytes, so they need no region and are yours again at once. This is for sends, writes and
     * VIA_OP_FETCH_ADD, which then drops the old value. */
    VIA_INLINE = 1 << 3,
    VIA_FENCE = 1 << 4, /* The request starts only once earlier reads and atomics have finished. */
    /* A send without VIA_IMMEDIATE also unbinds the peer's VIA_WINDOW_QP whose key is `immediate`. */
    VIA_INVALIDATE = 1 << 5,
    /* In a datagram's request: it has a `path` in place of a `destination`. In a completion: the receive starts with a
     * network header. */
    VIA_HEADER = 1 << 6,
    VIA_TOGETHER = 1 << 7,    /* On the first request of a post: the post accepts all its requests, or none. */
    VIA_HEADER_IPV4 = 1 << 8, /* In a completion with VIA_HEADER: the header is IPv4's. */
    VIA_HEADER_GRH = 1 << 9,  /* In a completion with VIA_HEADER: the header is InfiniBand's. */
    VIA_NO_RECEIVE = 1 << 10, /* In a VIA_OP_RECEIVE_WRITE: the write took no receive, so there is no `id`. */
};

/* A part of a message in local memory, which verbs calls a scatter/gather entry. A message is its pieces end to end,
 * and may have none. */
struct via_piece {
    void *address;
    uint32_t length;
    uint32_t key; /* The key of a local region that holds these bytes. */
};

/* One operation for via_qp_post(). The post copies the request and the structs that it points to, so they may be on the
 * stack. */
struct via_request {
    uint64_t id; /* Any value of yours. It comes back in the completion. */
    enum via_op op;
    unsigned flags;                 /* Bits of enum via_flag. */
    const struct via_piece *pieces; /* The local memory. An atomic has 8 bytes in all. */
    uint32_t piece_count;
    uint32_t immediate;      /* The value that VIA_IMMEDIATE or VIA_INVALIDATE carries. */
    uint64_t remote_address; /* Where in the peer's memory. For an atomic it is a multiple of 8. */
    /* The key of the peer's region. For VIA_QP_DATAGRAM it is the receiver's qkey instead, and a value with the top bit
     * set stands for the sender's own qkey. */
    uint32_t remote_key;
    /* For a datagram, the number of the receiving queue pair. For VIA_QP_EXTENDED, that of the shared receive queue. */
    uint32_t remote_number;
    union {
        uint64_t operand;                      /* The value to add, or to swap in. */
        const struct via_address *destination; /* The host or group that a datagram goes to. */
        const struct via_path *path;           /* The same in more detail, with VIA_HEADER. */
        const struct via_binding *binding;     /* What VIA_OP_BIND binds. */
    };
    union {
        uint64_t compare; /* The value that VIA_OP_COMPARE_SWAP expects. */
        uint32_t qkey;    /* The receiver's qkey for a reliable datagram, which may need `remote_key` for memory. */
    };
};

/* A buffer for one incoming message. The post copies the struct and its list of pieces. */
struct via_receive {
    uint64_t id;                    /* Any value of yours. It comes back in the completion. */
    const struct via_piece *pieces; /* Their regions need VIA_ACCESS_LOCAL_WRITE. */
    uint32_t piece_count;
};

/* How a request or a receive ended. A failure moves the queue pair to VIA_QP_ERROR, which flushes the rest of its work.
 * So the first failed completion has the cause, and via_qp_query() gives a `reason` in more detail. */
enum via_status {
    VIA_STATUS_SUCCESS,
    VIA_STATUS_FLUSHED, /* The queue pair was already in error. */
    /* The message is longer than this receive or than the limit, or an atomic's pieces are not 8 bytes. */
    VIA_STATUS_LOCAL_LENGTH,
    VIA_STATUS_LOCAL_PROTECTION, /* A piece has the wrong key, range, right or domain. */
    VIA_STATUS_REMOTE_ACCESS,    /* The remote region's key, range, right or domain is wrong. */
    /* The peer's receive is too short, its queue pair lacks the right, an atomic is misaligned, or the peer has no such
     * shared receive queue. */
    VIA_STATUS_REMOTE_INVALID_REQUEST,
    VIA_STATUS_REMOTE_OPERATION,   /* The peer's receive has a bad piece. */
    VIA_STATUS_RETRY_EXCEEDED,     /* The peer is gone, or its queue pair never became ready. */
    VIA_STATUS_RNR_RETRY_EXCEEDED, /* The peer posted no receive in time. RNR means "receiver not ready". */
    VIA_STATUS_BIND,               /* A window could not be bound or invalidated. */
    VIA_STATUS_GENERAL,            /* A card's catch-all error. Only an injected fault gives it. */
    VIA_STATUS_FATAL,              /* A card's own failure. Only an injected fault gives it. */
    /* Only with `fails_as_card`: the write with an immediate that came for this receive was refused. */
    VIA_STATUS_LOCAL_ACCESS,
    /* This and the rest are for reliable datagrams only. No queue pair that is ready has that number and qkey, or its
     * process has ended. */
    VIA_STATUS_NO_DESTINATION,
    /* The peer's NIC has never answered. One that stops answering gives VIA_STATUS_RETRY_EXCEEDED. */
    VIA_STATUS_UNREACHABLE,
    VIA_STATUS_UNKNOWN_SOURCE, /* A read or a write came from an address that the peer's domain has not added. */
    VIA_STATUS_MISMATCH,       /* A write has an immediate, and only one end has VIA_QP_WRITES_TAKE_NO_RECEIVE. */
};

/* Returns a constant string that names a status in a few words. */
const char *via_status_text(enum via_status status);

/* The outcome of one request or receive. */
struct via_completion {
    uint64_t id;        /* The `id` of the request or the receive. */
    struct via_qp *qp;  /* The local queue pair. */
    uint32_t qp_number; /* The local queue pair's number. */
    enum via_status status;
    enum via_op op;
    /* For a receive: VIA_IMMEDIATE, VIA_SOLICITED and VIA_INVALIDATE as they were sent, and the flags that describe a
     * datagram's header. */
    unsigned flags;
    uint32_t length;        /* How many bytes were moved, if it succeeded. */
    uint32_t immediate;     /* The sender's value, with VIA_IMMEDIATE or VIA_INVALIDATE. */
    uint32_t source_number; /* For a receive: the number of the queue pair that sent the message. */
    uint16_t source_lid;    /* It comes from a datagram's path, or is its sender's address number. Otherwise it is 0. */
    uint16_t service_level; /* It comes from a datagram's path. Otherwise it is 0. */
    uint64_t time_ns;       /* When it completed, on CLOCK_MONOTONIC. It is 0 unless the queue has `timestamps`. */
};

/* ---- Completion queues ---- */

/* The options of via_cq_create(). */
struct via_cq_options {
    /* How many completions the queue holds, by default 1024. One too many overruns it for good, and fails its queue
     * pairs. So make it as deep as all the queues that report to it together. */
    uint32_t depth;
    struct via_notifier *notifier; /* The notifier that via_cq_arm() wakes. Nothing else needs one. */
    int timestamps;                /* If this is not 0, each completion has its `time_ns`. */
    void *context;                 /* Any pointer of yours, for via_cq_context(). */
    uint64_t reserved[4];
};

/* Makes a completion queue. It collects the outcomes of requests and receives, for any number of queue pairs. */
int via_cq_create(struct via_nic *nic, const struct via_cq_options *options, struct via_cq **cq);

/* Destroys a completion queue. Fails with -EBUSY while a queue pair or a handler uses it. */
int via_cq_destroy(struct via_cq *cq);

/* Returns the `context` that a completion queue was made with. */
void *via_cq_context(const struct via_cq *cq);

/* Takes up to `count` completions without blocking, and returns how many it took. Polling also does the NIC's work.
 * Once a queue that has overrun is empty, this fails with -EOVERFLOW. */
int via_cq_poll(struct via_cq *cq, struct via_completion *completions, int count);

/* Waits for at least one completion, and then takes up to `count`. Returns how many it took, or fails as via_cq_poll()
 * does. */
int via_cq_wait(struct via_cq *cq, struct via_completion *completions, int count, int timeout_ms);

/* ---- Queue pairs ---- */

/* The kinds of queue pair. Each talks only to its own kind. viaduct/datagram.h describes the three that may drop or
 * reorder messages. */
enum via_qp_type {
    VIA_QP_RELIABLE, /* It is connected to one other, and has all operations. Verbs calls it RC. */
    /* It is connected to one other, and can send, write, bind and invalidate. The peer drops what it cannot take. Verbs
     * calls it UC. */
    VIA_QP_UNRELIABLE,
    /* It is not connected, and sends unreliable messages to any queue pair or multicast group. Verbs calls it UD. */
    VIA_QP_DATAGRAM,
    /* It is reliable and connected, but each request names one of the peer's shared receive queues, as struct
     * via_srq_options explains. Verbs calls it XRC. */
    VIA_QP_EXTENDED,
    /* It is not connected, and sends, writes and reads reliably but in no order. AWS's EFA calls it SRD. */
    VIA_QP_RELIABLE_DATAGRAM,
};

/* The bits of a queue pair's `features`. The only one is for reliable datagrams. With it, a write with an immediate
 * uses no receive, and its completion has VIA_NO_RECEIVE. While the completion queue is half full, such a write is
 * retried as if it had found no receive. */
enum via_qp_feature { VIA_QP_WRITES_TAKE_NO_RECEIVE = 1 << 0 };

/* The options of via_qp_create(). Only `send_cq` is required. */
struct via_qp_options {
    enum via_qp_type type;     /* The default is VIA_QP_RELIABLE. */
    struct via_cq *send_cq;    /* This queue gets the completions of requests. */
    struct via_cq *receive_cq; /* This queue gets those of receives. The default is `send_cq`. */
    struct via_srq *srq;       /* A shared receive queue to use instead of a receive queue of its own. */
    /* How many requests, and how many receives, it holds; by default 256 of each. A place is free again once you have
     * polled its completion, or a later one of the same queue. */
    uint32_t send_depth, receive_depth;
    uint32_t send_pieces, receive_pieces; /* The most pieces of one request or receive. The default is 1. */
    uint32_t inline_bytes;                /* The longest request with VIA_INLINE. It is raised to at least 64. */
    unsigned access; /* The remote rights of enum via_access that the peer has. By default it has none. */
    /* If this is not 0, successful completions can still be polled after the queue pair is destroyed. Their `qp` is
     * then NULL. */
    int leaves_completions;
    void *context;          /* Any pointer of yours, for via_qp_context(). */
    int reports_no_receive; /* If this is not 0, a dialled or accepted queue pair raises VIA_EVENT_NO_RECEIVE. */
    /* For layers. If this is not 0, the queue pair fails as verbs programs expect:
     *  - A datagram that is too long for its receive fails only that receive, and not the queue pair.
     *  - After a bad request, an unreliable or datagram queue pair still receives. It flushes its requests, and shows
     *    `has_send_error`, until it is moved to VIA_QP_READY again.
     *  - The peer executes a read or an atomic that has a bad piece, and the request fails when the answer comes.
     *  - When it refuses a write with an immediate of at most 4096 bytes, the next receive fails with
     *    VIA_STATUS_LOCAL_ACCESS instead of being flushed. */
    int fails_as_card;
    uint32_t device; /* The device that it belongs to, if the NIC has several. */
    /* A longer request fails with VIA_STATUS_LOCAL_LENGTH. The default, which is also the most, is the NIC's limit. */
    uint64_t message_bytes;
    uint64_t features; /* Bits of enum via_qp_feature. Any other bit gives -EINVAL. */
    uint64_t reserved[7];
};

/* Makes a queue pair, which is one end of a connection. It has a send queue for your requests, and a receive queue for
 * the buffers that take the peer's messages. It is idle until you connect it, and takes receives meanwhile. */
int via_qp_create(struct via_domain *domain, const struct via_qp_options *options, struct via_qp **qp);

/* Destroys a queue pair. Its outstanding work, and its completions that you have not polled, vanish. Fails with -EBUSY
 * while it is a member of a multicast group. */
int via_qp_destroy(struct via_qp *qp);

/* Returns the `context` that a queue pair was made with. */
void *via_qp_context(const struct via_qp *qp);

/* Posts requests to a queue pair. It accepts them in order until it has to refuse one, and returns how many it
 * accepted. If that is none, it returns the reason:
 *
 *   -ENOSPC    The send queue is full. Polling its completions makes room.
 *   -ENOTCONN  The queue pair is not connected yet.
 *   -EINVAL    The request is malformed, or does not suit this queue pair.
 *
 * A refused request never completes. An accepted one completes exactly once, unless it is unsignalled and succeeds. Its
 * buffers belong to the NIC until then. Posting several at once is faster than posting each alone.
 *
 * A reliable connection keeps these rules:
 *
 *  - Requests reach the peer, and complete, in the order posted. A read may still see the bytes of a later write,
 *    unless that write has VIA_FENCE.
 *  - A request completes only once the peer has executed it.
 *  - Whoever sees the last byte of a write sees all the others.
 *  - A queue pair that waits, for a receive or behind a long message, holds up no other.
 *
 * In a long run of posts with no poll between them, the last few may wait for the next poll, or for about a
 * millisecond. */
int via_qp_post(struct via_qp *qp, const struct via_request *requests, int count);

/* Posts buffers for the peer's messages, which take them in order. Returns how many it accepted, or refuses as
 * via_qp_post() does. You may post them before the queue pair is connected. */
int via_qp_receive(struct via_qp *qp, const struct via_receive *receives, int count);

/* ---- Connecting by blobs ----
 *
 * Two programs that already have a way to talk, such as a pipe or MPI, can each import the blob that the other
 * exported. As on hardware, such a queue pair hears nothing when its peer goes: its receives stay posted, and its next
 * request fails. */

/* Describes a queue pair in a blob for its peer. Resetting the queue pair makes the blob stale. */
int via_qp_export(struct via_qp *qp, struct via_blob *blob);

/* Connects an idle queue pair to the one that a blob describes. It is ready at once, and its requests are retried until
 * the peer has imported too.
 *
 *   -EBADMSG      The blob is damaged, or is not a queue pair's.
 *   -ENETUNREACH  The blob is from another host, and no key is set. */
int via_qp_import(struct via_qp *qp, const struct via_blob *blob);

/* ---- Connecting by port ----
 *
 * A server listens on a port, and a client dials it. The server sees each attempt as a call, which it accepts or
 * rejects. These ports are Viaduct's own, so TCP's stay free. */

/* The most bytes that a greeting can have. */
enum { VIA_GREETING_MAX = 256 };

/* The bytes that came with a call or with its answer. rdma_cm calls them private data. */
struct via_greeting {
    uint32_t length;
    uint8_t bytes[VIA_GREETING_MAX];
};

/* The kinds of port. Each has port numbers of its own, as TCP and UDP do. */
enum via_space {
    VIA_SPACE_CONNECTIONS, /* A call connects two queue pairs. */
    VIA_SPACE_DATAGRAMS, /* For layers: a call only asks which queue pair serves the port, and ends with its answer. */
};

/* Any bytes, to listen on or to dial in place of a port. There is no name if `bytes` is NULL.
 *
 * A name serves all of a host's addresses. Any number of listeners, in any processes, may have the same one. A call
 * goes to one that has room, and fails with -ECONNREFUSED if there is none. Between hosts, names need two more UDP
 * ports, which docs/network.md lists. RoCE has no names, and gives -EOPNOTSUPP. */
struct via_name {
    const void *bytes;
    size_t length;
};

/* The options of via_listener_create(). */
struct via_listener_options {
    /* The address of this host to listen on. "0.0.0.0" and "::" mean all of one family, and the default is all. */
    const char *host;
    uint16_t port; /* The default is a free port from 32768 to 60999. */
    /* The most live connections and unanswered calls together, by default 4096. Further callers get -EUSERS. */
    uint32_t max_connections;
    enum via_space space;
    int paused;              /* If this is not 0, it holds its port but refuses calls, until via_listener_start(). */
    struct via_inbox *inbox; /* If this is set, calls come here instead of to via_listener_wait(). */
    void *context;           /* Any pointer of yours. It comes with the news of these calls in the inbox. */
    struct via_name name;    /* A name to listen on, instead of `host` and `port`. */
    uint64_t reserved[4];
};

/* Starts to listen on a port or a name.
 *
 *   -EADDRINUSE     The port is taken on one of those addresses. With a key set, any UDP socket counts too.
 *   -EADDRNOTAVAIL  `host` is not an address of this host. */
int via_listener_create(struct via_nic *nic, const struct via_listener_options *options,
                        struct via_listener **listener);

/* Stops listening, and refuses the calls that you have not taken. Calls that you have taken, and connections, live
 * on. */
int via_listener_destroy(struct via_listener *listener);

/* Returns the port that a listener got. */
uint16_t via_listener_port(const struct via_listener *listener);

/* Returns a file descriptor that is readable while a call waits for via_listener_wait(). */
int via_listener_fd(struct via_listener *listener);

/* Waits for the next call, and takes it. You must then pass it to via_call_accept() or via_call_reject(). `greeting`,
 * unless it is NULL, gets the caller's greeting. Fails with -EINVAL if the listener has an inbox. */
int via_listener_wait(struct via_listener *listener, int timeout_ms, struct via_call **call,
                      struct via_greeting *greeting);

/* Accepts a call, and connects an idle queue pair to the caller's. The caller gets the `length` bytes of `greeting`,
 * which may be none. The call is freed on success, and also on -ECONNRESET, which means that the caller has left. After
 * any other error the call is still yours. */
int via_call_accept(struct via_call *call, struct via_qp *qp, const void *greeting, size_t length);

/* Turns a caller away with a greeting, which may be empty, and frees the call. It frees a call in any other state too,
 * and drops the news of it that waits in an inbox. */
int via_call_reject(struct via_call *call, const void *greeting, size_t length);

/* An address and a port. */
struct via_endpoint {
    struct via_address address;
    uint16_t port;
};

/* Whom via_qp_dial() calls, and how. It needs a `port` or a `name`. */
struct via_dial {
    const char *host; /* An address or a host name. The default is this NIC's own address. */
    uint16_t port;
    /* This connects peer to peer, with no listener. Both sides dial, in either order, and each one's `own_port` is the
     * other's `port`. Whichever is first waits for the other. */
    uint16_t own_port;
    const void *greeting; /* Up to VIA_GREETING_MAX bytes for the other side. */
    size_t greeting_length;
    enum via_space space;
    uint32_t patience_ms; /* While nobody listens, the dial keeps trying for this long. By default it tries once. */
    /* For layers: what the listener is shown as the caller. The default is the NIC's address, and port 0. */
    struct via_endpoint source;
    struct via_name name, own_name; /* These replace `port` and `own_port`. Several dials may have one `own_name`. */
    /* For via_call_dial(): if this is not 0, the call's greetings start with a struct via_call_params. */
    uint64_t has_params;
    uint64_t reserved[3];
};

/* Starts to connect an idle queue pair, and returns at once. via_qp_dial_wait() gives the outcome. To give up, reset or
 * destroy the queue pair.
 *
 *   -ENETUNREACH  The address is another host's, and no key is set.
 *   -EADDRINUSE   `own_port` is taken.
 *   -EOPNOTSUPP   The NIC speaks RoCE, and the dial has a name or the queue pair is VIA_QP_EXTENDED. */
int via_qp_dial(struct via_qp *qp, const struct via_dial *dial);

/* Waits for the outcome of via_qp_dial(). On success the queue pair is ready. After -ETIMEDOUT the attempt goes on.
 * After a refusal the queue pair is still idle, and may dial again. `answer`, unless it is NULL, gets the greeting with
 * which the other side accepted or rejected.
 *
 *   -ECONNREFUSED     Nobody listens.
 *   -ECONNABORTED     The call was rejected.
 *   -EUSERS           The listener has all the connections that it allows.
 *   -EACCES           The listener is another user's, and no key is set.
 *   -ECONNRESET       The listener died.
 *   -ECANCELED        You reset the queue pair, or moved it to error.
 *   -EHOSTUNREACH     The other host does not answer, or has another key.
 *   -ENETUNREACH      There is no route to the other host.
 *   -EPROTONOSUPPORT  The other host has another version of the protocol.
 *   -EMSGSIZE         Only packets that are too small to use pass between the hosts. */
int via_qp_dial_wait(struct via_qp *qp, int timeout_ms, struct via_greeting *answer);

/* Returns a file descriptor that is readable once the outcome of a dial is known. It lasts as long as the queue pair.
 * Fails with -EINVAL if the queue pair has not dialled. */
int via_qp_dial_fd(struct via_qp *qp);

/* Ends a connection, by moving the queue pair to VIA_QP_ERROR. If it was dialled or accepted, its peer moves to error
 * too, and gets VIA_EVENT_DISCONNECTED. The same happens at the peer when the queue pair is reset or destroyed, or its
 * process ends. */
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
