/* The native transport: Viaduct's own packets, over links that deliver them reliably and in order. Each engine has one
 * struct native, under its lock. */
#pragma once

#include <sys/queue.h>

#include "batch.h"
#include "device/nic.h"
#include "device/traffic.h"
#include "wire.h"

struct peer;

/* How the transport reaches connection management. Only the first engine's own links carry calls. */
struct native_cm_ops {
    enum link_verdict (*receive)(struct peer *peer, const void *packet, size_t length);
    void (*lose_peer)(struct peer *peer);
    /* The references are the transport's to move. */
    void (*move_calls)(struct peer *from, struct peer *to);
    /* Whether any call is waiting for a word from the peer. */
    bool (*awaits)(const struct peer *peer);
    void (*time_out)(struct peer *peer, int error, const char *reason);
    void (*found)(struct link_host *host, uint64_t ticket, const struct link_address *address, int error,
                  const char *reason);
    /* The peer of the call that introduced this remote queue pair, or NULL. */
    struct peer *(*find_peer)(struct via_nic *nic, const struct via_qp_attr *attr);
};

struct native {
    struct via_nic *nic;
    struct engine *engine;
    struct link *link;    /* the engine's own, on which it opens channels within this host */
    struct link *network; /* only the first engine's, and only with a key */
    unsigned link_count;
    struct link *links[ENGINES_MAX + 2]; /* all that it polls, and then NULL */
    struct peer *delayed_ack;            /* whose acknowledgement waits for a request to ride in */
    struct batch batch;
    TAILQ_HEAD(, peer) backlog;               /* peers that have something to send */
    TAILQ_HEAD(, native_qp) backing_off;      /* queue pairs that wait to retry */
    TAILQ_HEAD(, srd_flow) flows_backing_off; /* see srd.h */
    TAILQ_HEAD(, native_qp) queued_datagrams; /* datagram queue pairs that wait for room */
    TAILQ_HEAD(, native_qp) unsent;           /* see unsent.h */
    TAILQ_HEAD(, overflow) overflowing;       /* see overflow.h */
    size_t overflow_bytes;
    LIST_HEAD(, peer) peers;
    struct via_peer_counters departed;       /* of the peers that are no longer listed */
    struct known_peer **known_peers;         /* see known_peers.h; made when first needed */
    SLIST_HEAD(, shared_qp) pending_notices; /* see shared_qp.h */
    LIST_HEAD(, group) groups;
    bool has_tried_announcing, is_announcing; /* see remote_members.h */
    struct link_host host;
    const struct native_cm_ops *cm;
    struct traffic direct_traffic[VIA_DEVICES_MAX]; /* by the device of the target, which cannot count it */
};

static inline struct native *native_of_host(struct link_host *host)
{
    return CONTAINER_OF(host, struct native, host);
}

/* `host` has the time and the randomness. */
void native_init(struct native *native, struct engine *engine, const struct link_host *host,
                 const struct native_cm_ops *cm);
void native_add_link(struct native *native, struct link *link);
/* Once its queue pairs are gone. The links are the caller's to close. */
void native_fini(struct native *native);
/* Returns whether anything moved. */
bool native_send_backlog(struct native *native);
/* Does what is due, and returns when to call it next, or LINK_NEVER. `retrying` says that the engine's next_retry_ns
 * has come. */
uint64_t native_run_timers(struct native *native, uint64_t now_ns, bool retrying);
/* Whether all has been committed that a peer will still take. */
bool native_has_sent_all(struct native *native);
