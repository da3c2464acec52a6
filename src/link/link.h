/* What the transport asks of a link: reliable, ordered packets between two NICs, and perhaps direct access to the
 * peer's memory. A link does not look inside a packet.
 *
 * Every operation and every event runs under the lock of the engine that polls the link. Events come only from poll(),
 * service() and run_timers(), and their handlers may call any other operation. */
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include "base/range.h"

#define LINK_NEVER UINT64_MAX

enum {
    LINK_SLOT_BITS = 10,
    LINK_SLOTS = 1 << LINK_SLOT_BITS, /* a slot names one NIC on a host */
    LINK_NICS_MAX = LINK_SLOTS - 2,
    LINK_SIBLINGS_MAX = 16, /* links of one NIC within a host; all but the first have slots from LINK_SLOTS on */
    LINK_ALL_SLOTS = 2 * LINK_SLOTS,
    LINK_PACKET_MIN = 56,          /* reserve() never offers less */
    LINK_PACKET_WHOLE = 4096 + 64, /* nor, on an empty lane, less than is asked for up to this */
    LINK_PACKET_JUMBO = 8960 + 64, /* or this, for a host that has jumbo packets */
    LINK_PACKET_MAX = 32768 + 64,
    LINK_ZERO_COPY_MIN = 8192, /* less is copied faster than it is referred to */
    LINK_FDS = 2,
    LINK_PIECES_MAX = 32, /* on each side of a copy() */
};

/* A set of slots is a bitmap. */
static inline bool slots_contain(const uint64_t slots[LINK_SLOTS / 64], unsigned slot)
{
    return slots[slot / 64] >> slot % 64 & 1;
}

/* Each lane is ordered by itself. Responses are always consumed, and requests only once there is room for their
 * responses, so two NICs that flood each other cannot deadlock. */
enum link_lane { LANE_RESPONSE, LANE_REQUEST, LANES };

/* A listener's name. An `ip` of zeroes stands for all of the host's addresses. */
struct link_service {
    uint8_t ip[16];
    uint16_t port;
    uint8_t kind; /* within a host, names of different kinds do not meet; between hosts, 0 */
    uint8_t unused;
};

/* Between hosts: our end of a path. With all zeroes any path will do, and a channel may move from one to another. */
struct link_source {
    uint64_t path_key; /* equal at both ends of a path. Two NICs have a channel for each. */
    uint8_t ip[16];
    uint32_t interface_index; /* for a link-local peer */
    bool is_bound;            /* datagrams leave from `ip`, and not from the address that the route chooses */
};

struct link_address {
    uint8_t ip[16];
    uint16_t slot;
    struct link_source source;
    /* Between hosts, where a NAT may hide who is who. Both come from found(), and are zeroes otherwise. */
    uint64_t identity;
    struct link_service listener; /* what the listener calls itself */
};

/* As struct via_path_info has them. */
struct link_statistics {
    uint64_t datagrams_sent, datagrams_received, resends, duplicates;
    uint64_t acknowledgements_sent, acknowledgements_received;
    uint64_t round_trip_ns, window_bytes;
    uint32_t datagram_bytes;
    bool unprotected;
};

/* The link allocates and frees it, as part of something larger. */
struct link_channel {
    struct link *link;
    void *owner; /* the transport's; NULL in a new channel */
    struct link_address address;
    uint32_t window;   /* how many bytes of responses are worth asking for at once */
    uint16_t nic_slot; /* within a host, once it is up: the slot of the first of the peer's siblings; else 0 */
    int32_t pid;       /* 0 if unknown */
    bool foreign;      /* the peer is another user's, or shared memory is denied: this channel will never be up */
    /* What umem/copy.h is to take for the message's length, in copies into the room that was last reserved. */
    uint32_t copy_hint;
    uint64_t doorbells;
    struct link_statistics statistics;
};

/* Registered memory that a link may read by itself, through umem/copy.h. */
struct link_zero_copy {
    const uint8_t *bytes;
    size_t length;
    const struct umem *umem;
    const void *owner;
};

enum link_verdict {
    LINK_CONSUMED,
    LINK_BLOCKED,   /* offer this packet again later */
    LINK_MALFORMED, /* close the channel */
};

/* What a link is given: the time, randomness, and the transport's handlers. A `reason` is a constant string. */
struct link_host {
    uint64_t (*now_ns)(struct link_host *host);
    void (*random)(struct link_host *host, void *bytes, size_t length);
    /* A peer opened a channel. The transport sets its owner, or returns false to refuse it. */
    bool (*accepted)(struct link_host *host, struct link_channel *channel);
    /* `packet` is 8-byte aligned and untrusted, and may change while it is being read. */
    enum link_verdict (*received)(struct link_channel *channel, enum link_lane lane, const void *packet, size_t length);
    /* For a packet that has arrived void, some of its bytes being wrong or no longer wanted. Rewrites it in place, and
     * returns the length to pass to received(), or 0 to drop it. Doing so again changes nothing. */
    size_t (*void_packet)(void *packet, size_t length);
    /* Ends each run of received() on the request lane, before any other event. */
    void (*paused)(struct link_channel *channel);
    /* The word of the peer's latest write_mailbox(). It may overtake packets, or come after later ones. */
    void (*mailbox_read)(struct link_channel *channel, uint64_t word);
    /* The last event of a channel, after all that it had received. `error` is -ECONNRESET for a peer that left. */
    void (*closed)(struct link_channel *channel, int error, const char *reason);
    /* The last event of a channel that never came up, because its peer turned out to be that of `into`. The transport
     * takes `into`, whose owner may be NULL, in its place. */
    void (*merged)(struct link_channel *channel, struct link_channel *into);
    /* Whether a queue pair, a dial or a call depends on the channel. Asking is no event. */
    bool (*is_used)(struct link_channel *channel);
    /* The same, for whether a request or a call is waiting for the peer's answer. */
    bool (*is_awaited)(struct link_channel *channel);
    /* The longest retry timeout among those requests, or LINK_NEVER. It applies while no packet can leave. */
    uint64_t (*patience_ns)(struct link_channel *channel);
    /* Whether the interface that has this address of ours is known to have no link. */
    bool (*is_cut_off)(struct link_host *host, const uint8_t ip[16]);
    /* The peer timeout has passed, and whatever awaits the peer's answer fails. The channel goes on, but what is in
     * its request lane will arrive void. */
    void (*timed_out)(struct link_channel *channel, int error, const char *reason);
    /* Answers look_up(), with an address or with -errno. */
    void (*found)(struct link_host *host, uint64_t ticket, const struct link_address *address, int error,
                  const char *reason);
    /* `member`, a NIC on another host, has members of the group. With NULL, a sender is asking who has. */
    void (*announced)(struct link_host *host, const uint8_t group[16], const struct link_address *member);
    /* A stranger was turned away; with -EACCES, for being another user. */
    void (*refused)(struct link_host *host, int error, const char *reason);

    bool ends_silent_channels; /* at the peer timeout, even if they are used */
    bool has_network;          /* the NIC has a network link, which reaches this host too */
    bool may_end_unheard;      /* the process may end with no call of settle(), so no response is to be held back */
    bool has_jumbo_packets;
};

static inline uint32_t link_whole_bytes(const struct link_host *host)
{
    return host->has_jumbo_packets ? LINK_PACKET_JUMBO : LINK_PACKET_WHOLE;
}

/* Who looks at a NIC's incoming packets. Peers use it to decide when to ring, and whether to go direct. */
enum link_poll_mode {
    LINK_ASLEEP,        /* nobody, until the doorbell rings */
    LINK_NO_CORE,       /* the same, and the NIC's thread found no core of its own when it last woke */
    LINK_PROGRAM_POLLS, /* the program, which may stop without notice */
    LINK_PROGRAM_LOOPS, /* the same, between its waits for events; a doorbell is not heard before the next */
    LINK_YIELDED,       /* the same, once it is back from lending its core to another poller */
    LINK_THREAD_POLLS,  /* the NIC's thread, which says so before it stops */
};

struct link_ops {
    /* Closes every channel, without events. */
    void (*close)(struct link *link);
    /* Optional. In a forked child: wipes secrets, and touches nothing that the parent shares. */
    void (*abandon)(struct link *link);
    /* Sends what is held back, and returns whether peers have all that was committed. If so, `leaving` tells them that
     * this process ends. NULL if the link's commits outlive the process anyway. */
    bool (*settle)(struct link *link, bool leaving);

    /* The channel to `address`, made if there is none. It offers no room until it is up. A peer that turns out to be
     * unreachable is reported by closed(), so this fails only for want of resources. */
    int (*connect)(struct link *link, const struct link_address *address, struct link_channel **channel);
    /* Claims a name, and gives a handle for unlisten(). -EADDRINUSE if it is taken. */
    int (*listen)(struct link *link, const struct link_service *service, void **claim);
    void (*unlisten)(struct link *link, void *claim);
    /* Optional. Whether any NIC has claimed exactly this name. */
    bool (*is_claimed)(struct link *link, const struct link_service *service);
    /* Starts to find the NIC that claimed a name. Unless this fails, found() follows. */
    int (*look_up)(struct link *link, const struct link_service *service, const struct link_source *source,
                   uint64_t ticket);
    /* Optional. Gives up on one, which then has no found(). */
    void (*forget_look_up)(struct link *link, uint64_t ticket);

    /* Optional. is_cut_off() may have other answers now. */
    void (*review_paths)(struct link *link);

    /* Optional, both. join() marks this NIC as having members of a multicast group, until unlisten(). survey() finds
     * the slots on this host that are so marked. That is slow, so it may be given a place to keep a watch, which
     * unlisten() ends. With a watch, it leaves `slots` alone until another NIC has joined. */
    int (*join)(struct link *link, const uint8_t group[16], void **claim);
    int (*survey)(struct link *link, const uint8_t group[16], void **watch, uint64_t slots[LINK_SLOTS / 64]);

    /* Between hosts, both. From now on announcements are sent and heard on the source's interface. They may be lost. */
    int (*announce_on)(struct link *link, const struct link_source *source);
    void (*announce)(struct link *link, const uint8_t group[16], bool is_query);

    /* Offers 8-byte aligned room for a packet of about *length bytes, and sets *length to what there is: more or less,
     * within LINK_PACKET_MIN and _MAX. NULL if the lane is full; one of `fds` wakes us when that changes. The offer
     * binds nobody, and holds until the next reserve() or commit() on that lane of any channel. `part` hints at how
     * many bytes will be written at a time. */
    void *(*reserve)(struct link_channel *channel, enum link_lane lane, size_t *length, size_t part);
    void (*commit)(struct link_channel *channel, enum link_lane lane, size_t length);
    /* Optional, all three. zero_copy() takes the place of copying LINK_ZERO_COPY_MIN bytes or more to `place`. That
     * lies in the room last reserved on this channel's lane, which must then be committed. If it returns true, the
     * link reads the bytes from where they lie, at any time until they are copied out: those of one `owner` on a
     * channel, or all. Copying out cannot fail. If the bytes are gone, the packet arrives void. */
    bool (*zero_copy)(struct link_channel *channel, enum link_lane lane, void *place,
                      const struct link_zero_copy *reference);
    void (*copy_out)(struct link_channel *channel, const void *owner);
    void (*copy_out_all)(struct link *link);
    /* Optional. The part of the request lane, in the link's own units, that is committed and has yet to leave this
     * host. Empty too if the path has been dead for a while, since it may then as well be lost. */
    struct range (*unsent)(struct link_channel *channel);
    /* Ends a run of commits. */
    void (*flush)(struct link_channel *channel);
    /* Optional. Leaves a word, never 0, which the peer reads once it has waited in vain, or if we die. `sending_soon`
     * says that a request is likely to follow at once. Returns whether the peer is polling, and so would look. */
    bool (*write_mailbox)(struct link_channel *channel, uint64_t word, bool sending_soon);

    /* Delivers a bounded number of packets, and returns whether any was consumed. This is the fast path. */
    bool (*poll)(struct link *link);
    /* Handles whatever made one of `fds` readable, except for packets that poll() will find. NIC thread only. */
    void (*service)(struct link *link);
    /* The part of service() that is for fds[0]. Any thread may call it. */
    void (*answer_doorbell)(struct link *link);
    /* Does what is due, and returns when to call it next, or LINK_NEVER. After any flush() or delivery the engine calls
     * it within a millisecond (a few, on a shared core), and every few microseconds while a poller finds nothing. */
    uint64_t (*run_timers)(struct link *link, uint64_t now_ns);
    /* After lowering the poll mode the engine polls once more. The network's link hears LINK_PROGRAM_POLLS or
     * LINK_THREAD_POLLS only while nobody sleeps on its `fds`, which then need not signal. */
    void (*set_poll_mode)(struct link *link, enum link_poll_mode poll_mode);
    /* May be NULL. Whether a peer's program polls on the caller's core. */
    bool (*shares_core)(struct link *link);

    /* Optional, all three. Opens one more link of the same NIC, at a `place` from 1 on. It has channels of its own, and
     * shares the direct table and the blocks. It must be closed before the first. */
    int (*open_sibling)(struct link *first, unsigned place, struct link **sibling);
    /* A channel to or from a sibling costs both NICs descriptors, and so each says how many it takes; at first none. */
    void (*allow_siblings)(struct link *first, unsigned channels);
    /* Whether the sibling has, or may open, a channel to the peer of that other channel. */
    bool (*may_connect)(struct link *sibling, struct link_channel *other);
};

enum link_urgency {
    LINK_PATIENT,
    LINK_IMPATIENT, /* cut off the copy() of a peer that is stopped; nothing can cut off its use of map() */
    LINK_CLOSING,   /* the same, and the blocks are about to go, so that use no longer matters */
};

/* Direct access. Each NIC publishes a direct table, which its peers read to check their own accesses. */
struct link_direct_ops {
    /* Memory that peers can map. `offset` names it to them: never 0, and never used twice. */
    int (*allocate)(struct link *link, size_t length, void **memory, uint64_t *offset);
    void (*release)(struct link *link, void *memory, size_t length, uint64_t offset);

    /* The peer's direct table, or NULL while there is none. */
    const void *(*direct_table)(struct link_channel *channel);
    /* Whether copy() would now beat packets, for `length` bytes that map() cannot reach. */
    bool (*prefers_copy)(struct link_channel *channel, size_t length);
    /* Bracket the check and the access, which is a copy() or else uses map(). While inside, the peer's accessed()
     * finds `token`, which is not 0. */
    void (*enter)(struct link_channel *channel, uint64_t token, bool copying);
    void (*leave)(struct link_channel *channel);
    /* Our own pointer to a block that the peer allocated, or NULL. */
    void *(*map)(struct link_channel *channel, uint64_t offset, uint64_t length);
    /* Has the kernel copy between `local` and the peer's `remote`, in order. On failure part may have been copied. */
    bool (*copy)(struct link_channel *channel, bool writing, const struct iovec *local, size_t local_count,
                 const struct iovec *remote, size_t remote_count);
    /* Whether a peer may still be inside an access whose token & mask equals `token`. Withdraw the direct table entry
     * first. */
    bool (*accessed)(struct link *link, uint64_t token, uint64_t mask, enum link_urgency urgency);
    /* Makes every copy() by a peer fail, and waits for those under way; or lets them go on. This alone runs under
     * umem_lock() in place of the NIC's lock. */
    void (*pause)(struct link *link, bool paused);
};

struct transport;

struct link {
    const struct link_ops *ops;
    const struct link_direct_ops *direct; /* NULL if the link has none */
    const struct transport *transport;    /* NULL, or the one that takes over the connections that cross it */
    const char *name;
    struct link_host *host;
    void *direct_table; /* ours to write, with `direct` */
    int fds[LINK_FDS];  /* for the NIC's thread to sleep on; -1 if unused */
    uint16_t slot;
    bool is_sibling;
    bool polls_next; /* set by its owner, which will poll() before it returns; so no flush() need wake this very link */
    bool warm;       /* packets are expected, and each poll() makes a system call to look for them */
};

/* The link to NICs of the same user on this host. It claims `slot`. -EUSERS if that is not free. */
int shm_link_open(struct link_host *host, size_t direct_table_bytes, uint16_t slot, struct link **result);
