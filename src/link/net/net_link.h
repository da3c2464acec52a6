/* The network link's private state, and what its files offer each other. */
#pragma once

#include <sys/queue.h>

#include "congestion.h"
#include "flight.h"
#include "handshake.h"
#include "lane.h"
#include "mtu.h"
#include "net.h"
#include "replay.h"
#include "wire.h"

enum {
    NET_HANDSHAKE_BYTES = WIRE_PREFIX_BYTES + HANDSHAKE_OVERHEAD + WIRE_PARAMETERS_BYTES,
    NET_ALIASES = 4,
    NET_PORT_UNREACHABLES_MAX = 2,   /* ICMP errors that end a wait */
    NET_HOLD_NS = 25000,             /* how long data may wait for more to share its GSO batch */
    NET_LONG_SILENCE_NS = 100000000, /* after this much silence, the peer is suspected of having ended or restarted */
    NET_SENDER_PERIOD_SHIFT = 24,    /* senders are counted over periods of 2^24 ns */
};

#define NET_CUT_OFF "the path's interface has no link, or its route is gone"
#define NET_NO_MEMORY "no memory for a channel to the peer"

/* The keys from one handshake. One that a peer initiated has no channel, and no effect, until that peer uses it. */
struct net_session {
    uint32_t index;
    struct wire_parameters peer;
    struct aead *aead;
    struct net_channel *channel;
    uint64_t serial; /* when it was made; then, when the peer was first seen to use it */

    /* While it waits for that. */
    bool waiting;
    TAILQ_ENTRY(net_session) entry;
    uint64_t expiry_ns;
    uint8_t initiation_key[CRYPTO_KEY_BYTES];
    uint8_t response[NET_HANDSHAKE_BYTES];
};

/* A timer that backs off, and adds up how long it has gone unanswered. */
struct net_retry {
    uint64_t due_ns; /* LINK_NEVER when stopped */
    uint64_t interval_ns, silence_ns;
    uint64_t unawaited_ns; /* the start of that silence, during which nothing waited for an answer */
    uint32_t count;
    uint32_t port_unreachables;
    /* With a fabric: for how much of the silence the peer's ADDRESS frames still came, and what we did about that. */
    uint64_t answered_ns;
    uint32_t reopenings;
};

/* A channel's route through the fabric. */
struct net_route {
    struct fabric_route *handle; /* NULL until the peer's address has come */
    struct fabric_address address;
    int error;                    /* why that address is of no use */
    uint64_t next_address_number; /* one with a lower number is stale */
    bool answered;                /* one has come since the last probe */
    bool stalled;                 /* a datagram found no room */
};

enum net_purpose {
    NET_CONNECT, /* brings `channel` up */
    NET_LOOK_UP, /* answers `tickets` */
    NET_INQUIRE, /* finds out whether the silent peer of `channel` still knows it */
};

/* A connection attempt: a handshake initiation of ours that awaits its response. */
struct net_attempt {
    LIST_ENTRY(net_attempt) entry;
    enum net_purpose purpose;
    struct net_channel *channel;
    uint64_t *tickets;
    size_t ticket_count;
    struct carrier_path path;
    struct link_source source;
    struct net_session *session;
    struct handshake handshake;
    struct net_retry retry;
    int send_error;
    /* The user has been told that it goes unanswered. */
    bool is_explained;
    uint8_t initiation[NET_HANDSHAKE_BYTES];
};

/* A listening socket. It outlives the listener while channels run through it. */
struct net_listener {
    LIST_ENTRY(net_listener) entry;
    struct link_service service;
    uint16_t socket_id;
    bool listening;
    uint32_t channels;
};

struct net_channel {
    struct link_channel base;
    struct net_session *session; /* NULL while connecting */
    struct net_attempt *attempt;
    struct carrier_path path;
    struct carrier_path spare_path; /* another that an attempt found, or zeroes; tried when `path` is silent */
    struct carrier_path old_path;
    struct net_listener
        *old_listener; /* its socket stays open until a datagram from `moved_number` on is acknowledged */
    uint64_t moved_number;
    uint16_t heard_socket_id; /* that the latest authentic datagram came in by */
    bool up;                  /* the peer has used the session */
    bool is_cut_off;          /* its interface has no link, so nothing is sent, even if another route is left */
    bool has_no_route;        /* as the last send found */
    bool plaintext;           /* both ends asked for it */
    int error;                /* once set, the next poll or run of the timers closes the channel */
    const char *reason;
    uint8_t aliases[NET_ALIASES][16]; /* more addresses that have led to the same NIC */
    uint32_t alias_count;

    LIST_ENTRY(net_channel) entry, ready_entry, busy_entry, zero_copying_entry;
    bool ready, busy, zero_copying;

    /* Sending */
    struct send_buffer send_buffers[LANES];
    struct net_flight flight;
    struct congestion congestion;
    struct mtu mtu;
    uint64_t next_number, encrypted_number;
    uint64_t send_due_ns;        /* for data that is held back, or paced */
    uint64_t bytes_since_urgent; /* bytes sent since an ACK was last asked for at once */
    size_t unpolled_bytes;       /* committed since the last poll */
    uint32_t credit, peer_marks;
    uint32_t batch_datagrams; /* the most that this host is thought to take at once */
    enum link_lane first_lane;
    bool posting;        /* the program has committed since the last poll */
    bool reserve_failed; /* reserve() has failed since the last commit, so more is to come */
    bool ack_made_room;  /* an ACK has made room since the last poll */
    struct net_retry probe;
    uint64_t window_probe_ns, search_ns;
    uint64_t swept_bytes, swept_acked;
    uint32_t stuck_sweeps; /* in a row: the peer answered, and yet took none of our data */

    /* Receiving */
    struct receive_buffer receive_buffers[LANES];
    struct ranges arrived; /* the highest numbers */
    uint64_t heard_ns;
    uint64_t newest_number, newest_ns; /* the highest that wanted an ACK, and when it came */
    uint64_t ack_due_ns;               /* LINK_NEVER if none is owed */
    uint64_t sender_period;            /* the last that counted this peer */
    uint32_t marks;
    uint32_t requests_taken; /* packets, in this poll */
    bool blocked;            /* the transport has refused a packet for now */
    struct replay replay;

    struct net_route route;
};

enum { NET_INTERFACES_MAX = 16 };

struct net_link {
    struct link base;
    struct carrier *carrier;
    struct fabric *fabric;    /* NULL if the carrier takes data too */
    struct net_config config; /* without the key */
    struct handshake keyed;   /* every handshake starts as a copy */
    uint64_t identity;
    uint64_t serial; /* orders the events of handshakes */
    uint64_t now_ns; /* as last read */
    bool polling;    /* we are inside poll() */
    bool poll_all;   /* the carrier's descriptor was readable */
    bool stalled;    /* some channel's route is */
    uint32_t cold_polls, fabric_polls;
    uint64_t reopen_ns; /* the fabric is not reopened again before this */
    uint64_t arrival_ns;

    LIST_HEAD(, net_channel) channels;
    LIST_HEAD(, net_channel) ready;        /* the next poll has something to do for them */
    LIST_HEAD(, net_channel) busy;         /* have a timer running */
    LIST_HEAD(, net_channel) zero_copying; /* may have zero-copy ranges */
    LIST_HEAD(, net_attempt) attempts;
    LIST_HEAD(, net_listener) listeners;
    TAILQ_HEAD(, net_session) waiting; /* oldest first */
    uint32_t waiting_count;
    struct net_session **sessions; /* by the low half of the index */
    uint32_t session_capacity, session_count, next_place;
    uint64_t sweep_ns;
    struct carrier_path announcing[NET_INTERFACES_MAX];
    unsigned announcing_count;

    struct budget send_budget, receive_budget;
    /* Peers that have sent in bulk, in this period and the one before. They share the socket's buffer. */
    uint64_t sender_period;
    uint32_t senders, senders_before;

    _Alignas(64) uint8_t batch[CARRIER_GSO_BYTES];
    uint8_t scratch[UINT16_MAX];
};

static inline struct net_link *net_link_of(struct link *link)
{
    return CONTAINER_OF(link, struct net_link, base);
}

static inline struct net_channel *net_channel_of(struct link_channel *channel)
{
    return CONTAINER_OF(channel, struct net_channel, base);
}

static inline struct net_link *net_owner(const struct net_channel *channel)
{
    return net_link_of(channel->base.link);
}

static inline uint64_t net_clock(struct net_link *link)
{
    return link->now_ns = link->base.host->now_ns(link->base.host);
}

/* How long to wait for what no debugger holds up: a first answer, or a path that takes large datagrams. */
static inline uint64_t net_setup_timeout_ns(const struct net_link *link)
{
    return link->config.timeout_ns == LINK_NEVER ? NET_TIMEOUT_NS : link->config.timeout_ns;
}

/* Where we know why no answer comes, requests wait only for as long as their queue pairs ask. */
static inline uint64_t net_cut_off_timeout_ns(struct net_channel *channel)
{
    bool is_known = channel->is_cut_off || (channel->has_no_route && channel->base.address.source.path_key);

    return is_known && net_owner(channel)->config.timeout_ns != LINK_NEVER
               ? channel->base.link->host->patience_ns(&channel->base)
               : LINK_NEVER;
}

/* Whether several probes in a row have gone unanswered. */
static inline bool net_is_silent(const struct net_channel *channel)
{
    return channel->probe.count > 2;
}

/* Whether the peer has all that was committed. */
static inline bool net_is_settled(const struct net_channel *channel)
{
    const struct send_buffer *buffers = channel->send_buffers;

    return buffers[LANE_RESPONSE].acked == buffers[LANE_RESPONSE].written &&
           buffers[LANE_REQUEST].acked == buffers[LANE_REQUEST].written;
}

/* The lane's new bytes that the peer has room for. */
static inline uint64_t net_unsent(const struct net_channel *channel, enum link_lane lane)
{
    const struct send_buffer *buffer = &channel->send_buffers[lane];

    return excess(least(buffer->written, buffer->limit), buffer->sent);
}

static inline uint64_t net_all_unsent(const struct net_channel *channel)
{
    return net_unsent(channel, LANE_RESPONSE) + net_unsent(channel, LANE_REQUEST);
}

static inline bool net_has_losses(const struct net_channel *channel)
{
    return channel->send_buffers[LANE_RESPONSE].lost.count || channel->send_buffers[LANE_REQUEST].lost.count;
}

static inline bool net_has_data(const struct net_channel *channel)
{
    return channel->mtu.size && (net_all_unsent(channel) || net_has_losses(channel));
}

/* session.c */
struct net_session *net_session_create(struct net_link *link);
void net_session_free(struct net_link *link, struct net_session *session);
struct net_session *net_session_find(const struct net_link *link, uint32_t index);
struct wire_parameters net_own_parameters(const struct net_link *link, uint32_t session);
bool net_is_peer(const struct net_link *link, const struct wire_parameters *peer);
/* Why no session with the peer could work, or NULL. */
const char *net_incompatibility(const struct net_link *link, const struct wire_parameters *peer);

/* channel.c */
struct net_channel *net_channel_create(struct net_link *link, const uint8_t ip[16], uint16_t slot,
                                       const struct link_source *source);
void net_channel_start(struct net_channel *channel, struct net_session *session, const struct carrier_path *path);
void net_release_old_listener(struct net_channel *channel);
void net_channel_set_path(struct net_channel *channel, const struct carrier_path *path);
void net_review_paths(struct link *base);
/* The channel to that NIC, for the path that the parameters name. */
struct net_channel *net_channel_find(const struct net_link *link, const struct wire_parameters *peer);
void net_channel_break(struct net_channel *channel, int error, const char *reason);
void net_break_predecessors(struct net_link *link, const struct carrier_path *path, uint64_t identity, uint64_t serial);
void net_channel_reset_by_peer(struct net_channel *channel);
void net_channel_close(struct net_channel *channel);
void net_channel_free(struct net_channel *channel);
void net_mark_ready(struct net_channel *channel);
void net_mark_busy(struct net_channel *channel);
bool net_same_remote(const struct carrier_path *a, const struct carrier_path *b);

/* listener.c */
int net_listen(struct link *base, const struct link_service *service, void **claim);
void net_unlisten(struct link *base, void *claim);
struct net_listener *net_listener_find(const struct net_link *link, uint16_t socket_id);
void net_leave_closed_listener(struct net_channel *channel);
void net_listener_free_if_unused(struct net_link *link, struct net_listener *listener);

/* announce.c */
int net_announce_on(struct link *base, const struct link_source *source);
void net_announce(struct link *base, const uint8_t group[16], bool is_query);
bool net_is_for_announcements(const struct net_link *link, uint16_t socket_id);
void net_take_announcement(struct net_link *link, const struct carrier_arrival *arrival);

/* connect.c */
/* `handshake` starts as a copy of the link's. */
bool net_write_initiation(struct net_link *link, struct handshake *handshake, const struct wire_parameters *ours,
                          uint8_t datagram[NET_HANDSHAKE_BYTES]);
int net_connect(struct link *base, const struct link_address *address, struct link_channel **result);
int net_look_up(struct link *base, const struct link_service *service, const struct link_source *source,
                uint64_t ticket);
void net_inquire(struct net_channel *channel);
/* The peer has been heard after a pause. Ends the attempts that only checked whether it is still at its address. */
void net_merge_attempts(struct net_channel *channel);
void net_take_handshake_response(struct net_link *link, const struct carrier_path *path, const uint8_t *bytes,
                                 size_t length);
uint64_t net_run_attempt_timers(struct net_link *link);
void net_attempt_free(struct net_link *link, struct net_attempt *attempt);

/* accept.c */
/* Whether it is authentic, and from a peer. `handshake` starts as a copy of the link's. */
bool net_read_initiation(struct net_link *link, struct handshake *handshake, const uint8_t *bytes, size_t length,
                         struct wire_parameters *peer);
void net_take_handshake_initiation(struct net_link *link, const struct carrier_path *path, const uint8_t *bytes,
                                   size_t length);
struct net_channel *net_confirm(struct net_link *link, struct net_session *session, const struct carrier_path *path);

/* send.c */
enum net_send_mode {
    NET_FULL_BATCHES, /* a part-filled GSO batch waits for more */
    NET_MORE_TO_COME, /* and so do a fabric's full ones, until net_flush_fabric() or a poll */
    NET_EVERYTHING,
};
void net_transmit(struct net_channel *channel, enum net_send_mode mode);
void net_send_probe(struct net_channel *channel, bool with_data);
void net_ping_spare_path(struct net_channel *channel);
void net_send_close(struct net_channel *channel);

/* gso_batch.c */
/* Sends up to `count` datagrams of data. */
void net_send_batch(struct net_channel *channel, uint64_t count, bool urgent);
/* One datagram with no data: padded to a size, or else with the ACK that is owed. */
void net_send_control(struct net_channel *channel, uint8_t flags, size_t padded_size);
void net_send_untracked(struct net_channel *channel, uint8_t flags, const uint8_t *body, size_t length);
void net_flush_fabric(const struct net_channel *channel);

/* ack.c */
void net_schedule_ack(struct net_channel *channel, uint64_t due_ns);
void net_fill_ack(struct net_channel *channel, struct wire_ack *ack);
void net_take_ack(struct net_channel *channel, const struct wire_ack *ack, bool newest);
uint64_t net_loss_due(const struct net_channel *channel);
void net_find_losses(struct net_channel *channel, uint32_t largest_acked_size);
void net_requeue(struct net_channel *channel, const struct sent_datagram *sent);
void net_search_mtu(struct net_channel *channel);

/* receive.c */
void net_take_arrival(struct net_link *link, const struct carrier_arrival *arrival);
void net_take_message(struct net_link *link, const struct fabric_arrival *arrival);
bool net_deliver(struct net_channel *channel);

/* fabric_route.c */
void net_send_address(struct net_channel *channel, bool asking);
void net_take_address(struct net_channel *channel, const struct carrier_path *path, uint64_t number,
                      const uint8_t *body);
void net_close_route(struct net_channel *channel);
/* Why the channel is failing, if the fabric is to blame. */
const char *net_route_trouble(const struct net_channel *channel, const char *otherwise);
/* Another probe has gone unanswered. */
void net_note_silence(struct net_channel *channel);
uint8_t *net_reserve_fabric(struct net_channel *channel);
bool net_poll_fabric(struct net_link *link);
uint64_t net_run_fabric_timers(struct net_link *link);

/* timers.c */
void net_retry_start(struct net_retry *retry, uint64_t interval_ns, uint64_t now_ns);
bool net_retry_again(struct net_retry *retry, uint64_t timeout_ns, uint64_t now_ns);
void net_await_ack(struct net_channel *channel);
uint64_t net_run_timers(struct link *base, uint64_t now_ns);
