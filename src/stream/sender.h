/* A sender has a route to each receiver. A frame has a delivery on each route that it is meant for. */
#pragma once

#include "counters.h"
#include "lanes.h"
#include "lookup.h"
#include "space.h"

enum { REASON_MAX = 256 };

/* A set of routes has a bit for each index. */
static inline uint32_t bit_of(uint32_t index)
{
    return UINT32_C(1) << index;
}

/* Takes the lowest out of the set, unless that is empty. */
static inline bool take_index(uint32_t *set, uint32_t *index)
{
    if (!*set)
        return false;
    *index = (uint32_t)__builtin_ctz(*set);
    *set &= *set - 1;
    return true;
}

/* One of the receiving program's own. */
struct remote_buffer {
    uint64_t address, length;
    uint32_t key;
    uint16_t stream;
};

/* Shared by a stream and the frames that were submitted under it. */
struct format {
    atomic_uint users;
    uint64_t version; /* unique within the sender, and never 0 */
    uint32_t length;
    uint8_t record[];
};

struct delivery {
    STAILQ_ENTRY(delivery) entry; /* in its track while it waits, and then in its lane */
    struct frame *frame;
    int refusal;  /* not 0 if the route could not take it */
    bool is_sent; /* its message is posted, so the receiver may have it */
    struct message message;
    const struct remote_buffer *buffer; /* where it goes, unless that is the arena */
    uint32_t piece, piece_offset;       /* the next byte to write */
    uint64_t written;
};
STAILQ_HEAD(deliveries, delivery);

struct frame {
    STAILQ_ENTRY(frame) entry;
    struct via_frame_result result;
    uint32_t unfinished;                /* routes */
    uint64_t submitted_ns, deadline_ns; /* the deadline counts from submission */
    struct format *format;
    struct via_piece *pieces; /* those of the program that are not empty, and then the format's */
    uint32_t piece_count;     /* of the program's */
    struct via_region **regions;
    uint32_t region_count;
    struct delivery deliveries[]; /* by route */
};
STAILQ_HEAD(frames, frame);

/* One stream on one route. */
struct track {
    uint32_t queued;   /* under the lock: accepted, and not finished */
    uint64_t sequence; /* under the lock */
    TAILQ_ENTRY(track) entry;
    struct deliveries waiting;
    uint32_t flying, lane; /* they all go by one lane, which keeps their order */
    uint32_t held;         /* started, and not yet released by the receiver */
    uint64_t format_told;
    bool knows_buffers;    /* the next one holds for this connection */
    uint64_t buffer_bytes; /* of the largest that the receiver has for the stream, or 0 */
};

struct route {
    struct lanes lanes; /* first: a completion leads here */
    struct via_sender *sender;
    uint32_t index;
    struct counters counters;

    /* Connecting */
    char host[VIA_ADDRESS_TEXT_MAX];
    uint16_t port;
    struct lookup *lookup; /* NULL unless the host has a name */
    uint64_t lookup_ns;    /* when it is due, if there is no answer by then */
    struct hello hello;
    struct receiver_params params;
    uint32_t dialled, answered; /* lanes */
    struct remote_buffer *buffers;
    uint32_t buffers_told;
    struct backoff backoff;  /* between tries */
    char reason[REASON_MAX]; /* the last one told */

    /* Leaving, because the sender closes or the destination was removed */
    uint64_t leave_by_ns; /* 0 until then */
    bool is_removed, has_told_end;

    /* Delivering */
    bool may_advance; /* something has happened since the last try */
    struct space room;
    TAILQ_HEAD(, track) waiting; /* those that have waiting deliveries */
    struct flight {
        struct deliveries posting, posted;
        uint64_t count, bytes;
    } flights[LANES];
    struct track tracks[VIA_STREAMS_MAX];
};

struct via_sender {
    struct worker worker;
    void (*on_frame)(const struct via_frame_result *result, void *context);
    uint32_t depth;
    struct route *routes[VIA_RECEIVERS_MAX]; /* changed under the lock. Only the thread takes one away. */

    /* The thread's own */
    uint32_t served;       /* routes */
    uint32_t large_flying; /* deliveries */
    uint64_t moved_ns;     /* when a part of one was last posted, or completed */

    /* Under the lock */
    _Atomic uint32_t members; /* the routes that take frames; may be read without it */
    uint32_t added, removed;  /* since the thread last looked */
    struct frames submitted;
    struct stream {
        uint16_t id;
        struct format *format;
        int room_fd;     /* -1 until the program asks for it */
        uint32_t wanted; /* the routes that it speaks of */
        bool has_room;   /* what it says */
    } streams[VIA_STREAMS_MAX];
    uint32_t stream_count;
    uint32_t room_changes, room_sleepers; /* the first is a futex */
    uint64_t format_versions;
    uint64_t outstanding; /* frames that are yet to get their callback, plus deliveries that are held */
    bool lost;            /* for the next drain */
};

/* sender.c. Under the lock. */
void sender_add_outstanding(struct via_sender *sender, int64_t change);
int sender_slot_of(struct via_sender *sender, uint16_t stream);
/* Fails unless all of them are members. It needs no lock. */
int sender_check_destinations(const struct via_sender *sender, uint32_t destinations);

/* room.c. Under the lock. */
/* 0 if the route can take another frame of the stream, or else -ENOTCONN or -ENOBUFS. */
int room_refusal(const struct route *route, uint32_t slot);
/* Due when that may have changed, and when a member has come or left. */
void room_review(struct via_sender *sender);

/* frame.c */
int frame_create(struct via_sender *sender, const struct via_frame *given, struct frame **frame);
int frame_register(struct frame *frame, struct via_domain *domain);
void frame_free(struct frame *frame);
void format_release(struct format *format);

/* route.c */
/* Whatever it returns, what it has made is for route_free(). */
int route_create(struct via_sender *sender, const struct via_destination *destination, struct route **made);
void route_free(struct route *route);
/* Returns a descriptor to wait for, or -1. */
int route_keep_connected(struct route *route, uint64_t now_ns);
/* Takes a leaving route's next step, and returns whether it has hung up. */
bool route_leave(struct route *route, uint64_t now_ns);
uint64_t route_next_duty_ns(const struct route *route);

/* sender_thread.c */
void sender_thread_run(struct worker *worker);

/* delivery.c */
/* Takes over what was submitted. */
void deliveries_admit(struct via_sender *sender);
bool deliveries_are_pending(const struct route *route);
/* Starts and posts what it can. */
void deliveries_advance(struct route *route);
void deliveries_complete(struct worker *worker, const struct via_completion *completion);
/* After the route's lanes have ended. */
void deliveries_abandon(struct route *route);
