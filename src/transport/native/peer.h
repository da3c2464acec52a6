/* Peers: the transport's side of each channel. */
#pragma once

#include "device/datagram.h"
#include "native_qp.h"

/* Where the responder stopped within a packet, for want of room for its responses. */
struct resume_point {
    uint32_t offset;   /* 0 if it did not */
    uint32_t answered; /* bytes of the read at `offset` */
};

/* What the responder has to say about the requests that it last took from a peer. */
struct response {
    struct packet_header header;
    struct frame nak; /* if its op is not 0 */
    bool owed, unflushed;
    uint8_t *packet; /* open for data, or NULL. Never open once the link has paused. */
    size_t used, room;
};

/* A peer's part in reliable datagrams; see srd.h. */
struct srd_peer {
    TAILQ_HEAD(, srd_flow) turns;
    LIST_HEAD(, srd_flow) flows;
    struct via_address sent_source;
    bool has_sent_source; /* the peer is sure to have got `sent_source` */
    bool has_refusal;
    uint16_t source;                  /* the last source GID that it gave, by its number in the address table */
    uint32_t resume_tag;              /* of the frame at the resume point */
    uint32_t refused_qp, refused_tag; /* the rest of that message is passed over */
};

/* An engine of another NIC, or of this one. It outlives its channel for as long as anything refers to it. */
struct peer {
    struct via_nic *nic;
    struct native *native;
    struct link_channel *channel; /* NULL once closed */
    const struct link_ops *ops;
    const struct link *link;                     /* that the channel is, or was, of */
    TAILQ_HEAD(, native_qp) turns;               /* queue pairs that have something to send */
    STAILQ_HEAD(, queued_control) control_queue; /* control messages that wait for room */
    uint32_t control_count;
    bool in_backlog, is_self;
    bool is_elsewhere;        /* its address was found not to be this host's */
    bool has_zero_copy_reads; /* the link may still fetch their data from the program's memory */
    uint32_t last_sender;     /* our queue pair that has sent to it since its last requests, or 0 */
    struct response response;
    struct resume_point resume_point;
    struct datagram_path sent_path, received_path; /* the last that were given */
    struct grh grh;                                /* for the datagrams that are being placed */
    struct srd_peer srd;
    struct via_peer_info info;
    const char *reason;
    uint64_t full_ns;         /* since when unreliable messages have found no room, or 0 */
    uint64_t full_packets;    /* how many it had been sent by then */
    bool has_sent_path;       /* the peer is sure to have got `sent_path` */
    bool has_unreliable;      /* a UC queue pair has waited for a turn */
    uint16_t *pauses;         /* by the index of its queue pair; NULL until it has asked for one */
    uint64_t unresponsive_at; /* 1 more than its packets received, as of peer_note_unresponsive() */
    uint32_t references;
    uint32_t listed_as;    /* its place in the snapshot, from 1 */
    bool shares_capture;   /* it writes what it sends to the same file as we do */
    bool was_blocked;      /* on a tapped NIC: peer_receive() has seen the next packet of requests before */
    void *reserved[LANES]; /* on a tapped NIC: the link's last offers */
    TAILQ_ENTRY(peer) backlog_entry;
    LIST_HEAD(, native_qp) qps;
    LIST_HEAD(, via_call) calls;
    LIST_ENTRY(peer) entry;
};

void peers_init(struct native *native);
void peers_fini(struct native *native);
enum link_verdict peer_receive(struct link_channel *channel, enum link_lane lane, const void *packet, size_t length);
int check_reachable(struct via_nic *nic, const struct via_address *address);
/* Whether `ip` is the advertised address of a NAT, behind which there may be other hosts than this one. */
bool is_shared_address(const struct via_nic *nic, const uint8_t ip[16]);
/* These three return without a reference. */
int peer_find(struct native *native, const struct link_address *address, struct peer **peer);
/* The NIC that has a queue pair of that number, by the path from one of the GIDs of `qp`'s device. */
int peer_of_number(const struct via_qp *qp, uint32_t gid_index, const struct via_address *address, uint32_t number,
                   struct peer **peer);
/* An engine on this host, by shared memory. NULL for want of resources. */
struct peer *peer_of_slot(struct native *native, uint16_t slot);
/* Makes the peer of a new channel, which holds its first reference. NULL for want of memory. */
struct peer *peer_adopt(struct native *native, struct link_channel *channel);
void peer_release(struct peer *peer);
/* Brings `info` up to date with the channel. */
void peer_note_channel(struct peer *peer);
struct remote peer_describe(const struct peer *peer);
void peer_counters_add(struct via_peer_counters *sum, const struct via_peer_counters *counters);

/* Whether it is reached by shared memory. */
static inline bool peer_is_near(const struct peer *peer)
{
    return peer->channel && peer->link != peer->nic->network;
}

static inline bool peer_speaks_roce(const struct peer *peer)
{
    return peer->link->transport;
}

static inline void peer_commit(struct peer *peer, enum link_lane lane, size_t length)
{
    peer->ops->commit(peer->channel, lane, length);
    peer->info.counters.packets_sent++;
    peer->info.counters.bytes_sent += length;
}

/* A wait for the peer to take our requests has timed out. Nobody waits for it again until its next packet. */
static inline void peer_note_unresponsive(struct peer *peer)
{
    peer->unresponsive_at = peer->info.counters.packets_received + 1;
}

static inline bool peer_is_unresponsive(const struct peer *peer)
{
    return peer->unresponsive_at == peer->info.counters.packets_received + 1;
}
