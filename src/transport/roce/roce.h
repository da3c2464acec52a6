/* The RoCE v2 transport, which reaches cards and kernels on other hosts. It has no socket or clock of its own.
 *
 * It takes the place of the NIC's network link, and a channel stands for one remote address. So the engine drives it as
 * it does any link, and the native transport still finds peers and serves this host.
 *
 *   requester.c, completer.c, responder.c   RC and UC: a queue pair is ours from the moment that it connects
 *   datagrams.c     UD: the native transport's packets of datagrams, put into RoCE's and back
 *   connections.c   the same for the connection manager's messages, with their repeats and timeouts
 *   translate.c     what those messages say
 *   input.c         the packets that have arrived
 *   output.c        the packets that are about to leave
 *   link.c          channels, polling and timers */
#pragma once

#include "link/roce/socket.h"
#include "mad.h"
#include "transport/native/peer.h"

enum {
    ROCE_OUTPUT_PACKETS = 128,
    ROCE_OUTPUT_BYTES = 64 * ROCE_PACKET_BYTES,
    ROCE_TURN_PACKETS = 64,
    ROCE_TAPPED_TURN_PACKETS = 8,
    ROCE_FETCHES_MAX = 128, /* reads and atomics that a responder has room for */
    ROCE_EARLY_REQUESTS = 16,
    ROCE_WINDOW_MIN = 4,
    ROCE_WINDOW_MAX = 128, /* packets, as Soft-RoCE has it */
    /* A read is asked for in parts of this many packets, since nothing else paces its answer. */
    ROCE_READ_PACKETS = 32,
};

struct roce_channel {
    struct via_address address; /* first, so that a bare one serves as a key */
    struct link_channel base;
    LIST_HEAD(, roce_connection) connections;
    LIST_ENTRY(roce_channel) entry;
    uint64_t progress_ns; /* about when one of its queue pairs last made progress, or got an answer again */
    uint64_t answered_ns; /* when the latest packets left that are known to have been answered */
};

/* Packet sequence numbers have 32 bits here, of which the wire has 24. */
struct roce_requester {
    uint32_t head_psn;     /* the first of the request at the send queue's head */
    uint32_t acknowledged; /* the first PSN that is not acknowledged */
    uint32_t next_psn;     /* that of sq.next at sq.offset */
    uint32_t sent;         /* the first that has never left */
    uint32_t fetches;      /* unanswered requests for reads and atomics */
    uint32_t window;       /* in packets */
    uint32_t credit;       /* packets acknowledged since the window last grew */
    uint32_t slowed_until; /* congestion before this PSN has been answered already */
    bool has_begun, has_progressed, is_recovering;
    uint32_t timed_psn; /* the end of the packets whose round trip is being timed... */
    uint64_t timed_ns;  /* ...since then, unless that is 0 */
    uint64_t probe_ns;  /* when it last made progress, or resent */
    uint64_t probe_delay_ns;
    uint64_t silence_ns; /* the delays since its last progress, but not how late we were: we may have been stopped */
    uint64_t pause_ns;   /* until when it waits for a receive, or 0 */
};

/* A read or an atomic that is to be answered, or an atomic that may be asked for again. */
struct roce_answer {
    struct extent extent;
    uint64_t result;
    uint32_t psn, offset;
    uint8_t op;
};

struct roce_answers {
    uint32_t head, tail, saved_count;
    struct roce_answer waiting[ROCE_FETCHES_MAX], saved[ROCE_FETCHES_MAX];
};

struct roce_responder {
    uint32_t expected, messages;
    struct extent extent; /* of the write that is arriving */
    uint8_t op;           /* of the message that is arriving */
    uint8_t owed;         /* the syndrome that it has yet to send, or 0 */
    bool has_refused;     /* it has sent a NAK, and is silent until that packet comes again */
    bool has_heard, owes_notification;
    struct roce_answers *answers; /* NULL until it needs them */
};

struct roce_qp {
    struct native_qp native; /* of which only `peer`, `source` and `retry` are used */
    struct roce_link *link;
    struct roce_channel *channel;
    uint32_t mtu; /* fixed once packets have crossed */
    struct roce_requester requester;
    struct roce_responder responder;
    bool has_turn, is_waiting, is_owing;
    TAILQ_ENTRY(roce_qp) turn_entry, waiting_entry, owing_entry;
};

struct roce_output {
    uint32_t count, used;
    uint32_t shown; /* bytes that the taps have seen */
    struct roce_queued {
        const struct roce_channel *channel;
        uint32_t at, length, target_qp;
        uint8_t traffic_class, source;
    } packets[ROCE_OUTPUT_PACKETS];
    uint8_t bytes[ROCE_OUTPUT_BYTES];
};

struct roce_look_up {
    uint64_t ticket;
    struct link_address address;
    STAILQ_ENTRY(roce_look_up) entry;
};

/* One of the connection manager's ports. A call keeps it until it is established, so that its repeats find this NIC. */
struct roce_claim {
    uint16_t port;
    int handle; /* the socket's, or -1 for a listener on another address */
    uint32_t references;
    LIST_ENTRY(roce_claim) entry;
};

/* A request for which nobody listens yet. */
struct roce_early_request {
    struct roce_arrival arrival;
    uint8_t bytes[ROCE_BASE_HEADER_BYTES + 8 + MAD_BYTES_MAX + ROCE_CHECKSUM_BYTES];
    struct mad mad;
    uint64_t end_ns; /* 0 if the place is free */
};

struct roce_link {
    struct link base;
    struct roce_socket *socket;
    struct via_nic *nic;
    struct via_address address;
    uint32_t mtu; /* the largest path MTU that fits the interface */
    void *channel_tree;
    LIST_HEAD(, roce_channel) channels;
    uint32_t channel_count;
    TAILQ_HEAD(, roce_qp) turns;   /* have requests or answers to send */
    TAILQ_HEAD(, roce_qp) waiting; /* have requests that are unanswered */
    TAILQ_HEAD(, roce_qp) owing;   /* an acknowledgement or a notification */
    STAILQ_HEAD(, roce_look_up) look_ups;
    TAILQ_HEAD(roce_timed, roce_connection) timed; /* those that await an answer, and then those that have ended */
    void *connection_tree;
    LIST_HEAD(, roce_claim) claims;
    struct roce_early_request early[ROCE_EARLY_REQUESTS];
    bool is_offering;     /* src/cm is being given a REQ */
    bool has_no_listener; /* src/cm has rejected that REQ, because nobody listens */
    uint32_t connection_count, datagram_psn;
    uint64_t guid;
    bool is_active;
    bool is_held_back; /* by a tap, which will ask for another pass */
    uint64_t active_ns, tick_ns, sweep_ns, repeat_ns;
    _Alignas(64) uint8_t offer[LINK_PACKET_MAX]; /* what reserve() gives */
    struct roce_output output;
};

/* Its queue pairs are made with this, so that they have room for our state. */
extern const struct transport roce_transport;

/* Takes the socket over, even if it fails. Returns 0 or -ENOMEM. */
int roce_link_open(struct via_nic *nic, struct roce_socket *socket, struct link **result);

static inline struct roce_link *roce_link_of(const struct link *link)
{
    return CONTAINER_OF(link, struct roce_link, base);
}

static inline struct roce_qp *roce_qp_of(const struct via_qp *qp)
{
    return CONTAINER_OF(qp, struct roce_qp, native.base);
}

static inline struct roce_channel *roce_channel_of(const struct link_channel *channel)
{
    return CONTAINER_OF(channel, struct roce_channel, base);
}

static inline bool psn_is_before(uint32_t one, uint32_t other)
{
    return (int32_t)(one - other) < 0;
}

/* The number nearest to `near` that ends in the wire's bits. */
static inline uint32_t psn_extend(uint32_t psn, uint32_t near)
{
    return near + (uint32_t)((int32_t)((psn - near) << 8) >> 8);
}

/* ---- link.c ---- */

/* NULL if there is none. With `makes`, one is made for a stranger, unless there are too many. */
struct roce_channel *roce_channel_find(struct roce_link *link, const struct via_address *address, bool makes);
/* Takes a reference, or returns NULL if the port is not this NIC's. roce_claim_release() takes NULL too. */
struct roce_claim *roce_claim_find(struct roce_link *link, uint16_t port);
void roce_claim_release(struct roce_link *link, struct roce_claim *claim);
/* Gives the native transport one of its own packets. */
void roce_deliver(struct roce_channel *channel, enum link_lane lane, const void *packet, size_t length);

/* ---- input.c ---- */

/* Returns how many packets there were. */
size_t roce_take_batches(struct roce_link *link, const struct roce_arrival *batches, size_t count);
/* For an arrival that a tap has held back until now. */
void roce_take_late(struct link *base, const struct roce_arrival *arrival);

/* ---- output.c ---- */

/* Queues a packet, and returns where its payload goes; good until the next call. */
uint8_t *roce_queue(struct roce_link *link, const struct roce_channel *channel, const struct roce *roce);
/* These two are for the last that was queued. */
void roce_unqueue(struct roce_link *link);
void roce_ask_acknowledgement(struct roce_link *link);
void roce_flush(struct roce_link *link);

/* ---- qp.c ---- */

/* A tap may stop a queue pair only between its turns. */
static inline uint32_t roce_turn_packets(const struct roce_qp *qp)
{
    return UNLIKELY(qp->link->nic->taps) ? ROCE_TAPPED_TURN_PACKETS : ROCE_TURN_PACKETS;
}

static inline uint32_t roce_packets(const struct roce_qp *qp, uint32_t length)
{
    return length ? ((length - 1) >> __builtin_ctz(qp->mtu)) + 1 : 1;
}

/* Whether the responder answers it with a packet of its own. */
static inline bool roce_is_fetch(unsigned op)
{
    return op_fetches(op) || op == VIA_OP_ATOMIC_WRITE;
}

/* A packet to its peer, with no operation yet. */
struct roce roce_begin(const struct roce_qp *qp, uint32_t psn);
/* As roce_queue(). */
uint8_t *roce_qp_queue(struct roce_qp *qp, const struct roce *roce);
void roce_schedule(struct roce_qp *qp);
/* Gives each of those that wait one turn, and returns whether there were any. The caller flushes. */
bool roce_give_turns(struct roce_link *link);

/* ---- requester.c ---- */

/* Returns whether it has more that may go. */
bool roce_send_requests(struct roce_qp *qp);

/* ---- completer.c ---- */

void roce_take_response(struct roce_qp *qp, const struct roce_packet *packet);
void roce_slow_down(struct roce_qp *qp);
/* For one that is waiting. */
void roce_run_timer(struct roce_qp *qp, uint64_t now_ns);

/* ---- responder.c ---- */

void roce_take_request(struct roce_qp *qp, const struct roce_packet *packet);
void roce_note_congestion(struct roce_qp *qp);
/* Returns whether it has more. */
bool roce_send_answers(struct roce_qp *qp);
/* Queue the acknowledgement and the congestion notification that one queue pair owes, or that all do. */
void roce_acknowledge(struct roce_qp *qp);
void roce_acknowledge_all(struct roce_link *link);

/* ---- datagrams.c ---- */

void roce_send_datagrams(struct roce_link *link, struct roce_channel *channel, const uint8_t *packet, size_t length);
void roce_take_datagram(struct roce_link *link, const struct roce_arrival *arrival, const struct roce_packet *packet);

/* ---- connections.c ---- */

void roce_send_control(struct roce_link *link, struct roce_channel *channel, const struct control *message);
/* Tells src/cm that the look-up has succeeded, unless there is no room for its call. */
void roce_start_call(struct roce_link *link, const struct roce_look_up *look_up);
void roce_take_mad(struct roce_link *link, const struct roce_arrival *arrival, const struct roce_packet *packet);
/* Data has come for this queue pair, which confirms its connection. */
void roce_confirm(struct roce_link *link, struct roce_channel *channel, uint32_t qp_number);
/* Returns when they are next due. */
uint64_t roce_run_connections(struct roce_link *link, uint64_t now_ns);
/* Whether the peers have had time to confirm all hang-ups. */
bool roce_has_hung_up(const struct roce_link *link);
/* Frees the channel's connections. With `tells`, it first sends each peer one DREQ. */
void roce_end_connections(struct roce_link *link, struct roce_channel *channel, bool tells);
