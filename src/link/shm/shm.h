/* The shared-memory link's private state, and what its files offer each other. */
#pragma once

#include <sys/queue.h>

#include "base/bypass.h"
#include "base/fd.h"
#include "layout.h"
#include "umem/accessor.h"

struct shm_link;

/* A Unix socket that the NIC's thread watches. */
struct shm_socket {
    LIST_ENTRY(shm_socket) entry;
    atomic_int fd;                      /* -1 when closed */
    bool allocated;                     /* it starts a block from malloc(), which the link frees as it closes */
    const struct shm_channel *crossing; /* of a caller that is left unanswered: our own channel to the same peer */
    void (*readable)(struct shm_link *link, struct shm_socket *socket);
};

/* Private copies of all positions, so that a peer that scribbles on a ring cannot steer where we read or write. */
struct shm_sender {
    struct shm_ring *ring;
    uint8_t *data;
    uint64_t produced;
    uint64_t consumed;  /* as last seen */
    uint32_t capacity;  /* of the data area: narrow or wide */
    uint32_t head;      /* where its free part begins */
    uint32_t offered;   /* where reserve() put the packet, or SHM_IN_CELL */
    bool staged;        /* the packet is being written elsewhere */
    bool fills_cell;    /* its last packet in a cell took both lines */
    uint64_t last_used; /* `produced` when last checked for idleness */
    uint16_t start_lines[SHM_CELLS];
};

struct shm_receiver {
    const struct shm_cell *cell; /* the next */
    uint32_t stale_lap;          /* what that holds until a packet comes */
    struct shm_ring *ring;
    const uint8_t *data;
    uint64_t consumed;
    const uint8_t *expected; /* where the next packet lies, if it is like the last */
    uint32_t expected_bytes; /* 0 unless that was short, and yet too long for a cell */
};

/* A block of the peer's arena that we have mapped. */
struct shm_view {
    uint64_t offset, length;
    void *memory;
    bool used; /* since the last pruning */
};

struct shm_channel {
    struct link_channel base;
    struct shm_sender senders[LANES];
    struct shm_receiver receivers[LANES];
    struct shm_channel_memory *memory;
    struct shm_side *ours, *theirs;
    struct shm_status *status;   /* the peer's; NULL until the channel is up */
    struct shm_status *statuses; /* of all its NIC's links */
    struct shm_socket socket;
    int arena_fd, doorbell_fd; /* the peer's */
    int error;                 /* once set, the next poll closes the channel */
    const char *reason;
    bool hung_up;
    int unsent_fd;           /* the channel's memory, while our hello as the connector waits; else -1 */
    uint64_t hello_until_ns; /* not 0 while our hello waits to be sent */
    LIST_ENTRY(shm_channel) entry;

    /* Polling and waking: polling.c */
    TAILQ_ENTRY(shm_channel) active_entry;
    LIST_ENTRY(shm_channel) watch_entry;
    bool active, watched, used;
    bool announced; /* we have rung for all that is unread, and only watch for the peer's death */
    uint64_t watched_progress, watched_since_ns;
    uint64_t stalled;           /* the request, from 1, that we last rang for; 0 after review_stall() */
    uint64_t produced_at_stall; /* when the peer's program last left a request to its thread */
    uint32_t stalls;            /* how often in a row it has done so */
    uint64_t last_mailbox;
    struct bypass bypass;

    /* Direct access: direct.c */
    const void *direct_table;
    struct shm_view *views; /* by offset */
    uint32_t view_count, view_capacity;
    bool can_copy;
    uint64_t gate;
    uint32_t copies_since_doorbell;
    uint32_t copies_left; /* to a peer that claims to poll, before packets are tried again */
    uint64_t next_doorbell_ns;
};

struct shm_link {
    struct link base;
    struct shm_link *first; /* of its NIC, and the owner of the arena; may be itself */
    struct shm_status *status;
    TAILQ_HEAD(, shm_channel) active; /* polled directly; the others are inactive */
    LIST_HEAD(, shm_channel) watched; /* may have missed a wake-up */
    struct shm_channel *core_sharer;  /* the last peer seen to poll on our core, or NULL */
    uint64_t next_sweep_ns;
    uint32_t wide_lanes;
    uid_t opener;  /* who the process was when it claimed the slot */
    int denial_fd; /* -1, or holds the name that says that we are denied shared memory */
    bool holds_alive;
    uint64_t next_hellos_ns; /* not 0 while a hello may be waiting */
    uint64_t next_narrowing_ns;
    LIST_HEAD(, shm_channel) channels; /* changes under umem_lock() too, as their `memory` and `theirs` do */
    LIST_HEAD(, shm_socket) sockets;
    struct shm_socket slot_socket;
    int epoll_fd, doorbell_fd, arena_fd;
    int spare_fd; /* given up for a moment, to refuse a caller when descriptors run out */
    size_t direct_table_bytes;
    uint64_t arena_end;
    void *gate; /* this and the next, under umem_lock() */
    bool is_paused;
    struct shm_channel *by_slot[LINK_ALL_SLOTS];
    uint8_t (*stages)[LINK_PACKET_MAX]; /* one for each lane */
};

static inline struct shm_link *shm_link_of(struct link *link)
{
    return CONTAINER_OF(link, struct shm_link, base);
}

static inline struct shm_channel *shm_channel_of(struct link_channel *channel)
{
    return CONTAINER_OF(channel, struct shm_channel, base);
}

/* ring.c */
void shm_rings_attach(struct shm_channel *channel, int side, int peer_side);
void *shm_reserve(struct link_channel *base, enum link_lane lane, size_t *length, size_t part);
void shm_commit(struct link_channel *base, enum link_lane lane, size_t length);
bool shm_lane_is_consumed(struct shm_channel *channel, enum link_lane lane);
void shm_prefetch_cell(const struct shm_sender *sender);
bool shm_drain(struct shm_channel *channel);
void shm_narrow(struct shm_channel *channel);
void shm_rings_detach(struct shm_channel *channel);

static inline uint32_t shm_lap(uint64_t position)
{
    return (uint32_t)(position / SHM_CELLS + 1);
}

/* Whether the next cell is anything but last lap's. */
static inline bool shm_has_packet(const struct shm_receiver *receiver)
{
    return atomic_load_explicit(&receiver->cell->header, memory_order_relaxed) >> SHM_LAP_SHIFT != receiver->stale_lap;
}

static inline void shm_prefetch(const uint8_t *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += SHM_LINE)
        __builtin_prefetch(bytes + at);
}

/* polling.c */
void shm_activate(struct shm_channel *channel);
void shm_forget(struct shm_channel *channel);
void shm_ring_doorbell(struct shm_channel *channel);
void shm_answer_doorbell(struct link *base);
void shm_flush(struct link_channel *base);
bool shm_write_mailbox(struct link_channel *base, uint64_t word, bool sending_soon);
void shm_read_mailbox(struct shm_channel *channel);
bool shm_poll(struct link *base);
uint64_t shm_run_timers(struct link *base, uint64_t now_ns);
void shm_set_poll_mode(struct link *base, enum link_poll_mode poll_mode);
bool shm_shares_core(struct link *base);

/* channel.c */
struct shm_channel *shm_channel_create(struct shm_link *link, uint16_t slot);
int shm_channel_map(struct shm_channel *channel, int fd, int side, int peer_side);
int shm_channel_start(struct shm_channel *channel, unsigned place, int arena_fd, int doorbell_fd);
bool shm_may_connect(struct link *sibling, struct link_channel *other);
void shm_channel_break(struct shm_channel *channel, int error, const char *reason);
void shm_channel_close(struct shm_channel *channel);
void shm_channel_free(struct shm_channel *channel);

/* rendezvous.c */
/* Delivers what the peer wrote before it left, and breaks the channel once all of it has been taken. */
void shm_drain_and_close(struct shm_channel *channel, int error);
void shm_channel_reset(struct shm_channel *channel);
/* Tries again to send the hellos that wait. */
void shm_resend_hellos(struct shm_link *link, uint64_t now_ns);
int shm_claim_slot(struct shm_link *link, uint16_t wanted);
int shm_connect(struct link *base, const struct link_address *address, struct link_channel **result);

/* names.c */
int shm_listen(struct link *base, const struct link_service *service, void **claim);
/* Takes `fd`, which listens or is -errno. */
int shm_claim(struct shm_link *link, int fd, void **claim);
void shm_unlisten(struct link *base, void *claim);
bool shm_is_claimed(struct link *base, const struct link_service *service);
int shm_look_up(struct link *base, const struct link_service *service, const struct link_source *source,
                uint64_t ticket);
void shm_forget_look_up(struct link *base, uint64_t ticket);

/* groups.c */
int shm_join(struct link *base, const uint8_t group[16], void **claim);
int shm_survey(struct link *base, const uint8_t group[16], void **handle, uint64_t slots[LINK_SLOTS / 64]);

/* socket.c */
int shm_socket_listen(const char *name);
int shm_socket_connect(const char *name);
/* The same, from a name of our own. */
int shm_socket_connect_from(const char *own_name, const char *name);
int shm_socket_accept(struct shm_link *link, int listening_fd);
int shm_socket_watch(struct shm_link *link, struct shm_socket *socket, int fd);
int shm_socket_unwatch(struct shm_link *link, struct shm_socket *socket);
void shm_socket_close(struct shm_link *link, struct shm_socket *socket);
int shm_hello_send(int fd, const struct shm_hello *hello, const int *fds, size_t fd_count);
int shm_hello_receive(int fd, struct shm_hello *hello, int *fds, size_t fd_count);
void shm_close_fds(const int *fds, size_t count);

/* users.c */
struct shm_slot_name {
    char text[48];
};

/* The name at which the NIC of a slot listens. */
struct shm_slot_name shm_slot_name(unsigned slot);
/* As shm_socket_connect(), to that name. */
int shm_call_slot(const struct shm_link *link, unsigned slot);
/* Both return NULL if the other end is provably our own user, and else why not. */
const char *shm_vet_listener(const struct shm_link *link, int fd);
const char *shm_vet_caller(const struct shm_link *link, int fd);
/* 0 if it is unknown. */
int32_t shm_peer_pid(int fd);

/* process.c */
/* Reads the start of a file under /proc/PID, as text. Allocates nothing. */
__attribute__((format(printf, 4, 5))) bool shm_read_process(int32_t pid, char *text, size_t size, const char *format,
                                                            ...);

/* memory.c */
int shm_file_create(const char *name, uint64_t length);
void *shm_file_map(int fd, uint64_t offset, size_t length, int protection);
int shm_arena_open(struct shm_link *link);
void shm_arena_close(struct shm_link *link);
int shm_allocate(struct link *base, size_t length, void **memory, uint64_t *offset);
void shm_release(struct link *base, void *memory, size_t length, uint64_t offset);

/* direct.c */
extern const struct link_direct_ops shm_direct_ops;
int shm_gate_open(struct shm_link *link);
void shm_gate_close(struct shm_link *link);

/* views.c */
void *shm_map_block(struct link_channel *base, uint64_t offset, uint64_t length);
void shm_views_drop(struct shm_channel *channel);
