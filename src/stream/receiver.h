/* A receiver has a source for each sender that it can serve at a time. A source has an arena of its own, and serves one
 * session after another. Its frames are queued for the program. */
#pragma once

#include "counters.h"
#include "lanes.h"
#include "playout.h"
#include "space.h"

/* How a session ended. */
struct ending {
    int error;          /* 0 if cleanly */
    const char *reason; /* a constant string; NULL for no end at all */
};

struct arrival {
    struct via_received_frame frame;
    TAILQ_ENTRY(arrival) entry;
    struct span place;
    uint8_t slot;
    bool is_taken; /* the program holds it */
    uint64_t session;
    uint64_t due_ns;
    struct ending ending; /* if it is its session's last */
};
TAILQ_HEAD(arrivals, arrival);

/* What is known of one of the sender's streams. */
struct inbound {
    uint64_t sequence; /* the next one */
    uint32_t held;     /* frames of this session whose release the sender has not been told */
};

/* One of the program's own. */
struct own_buffer {
    struct via_frame_buffer given;
    uint32_t key;
};

struct source {
    struct lanes lanes; /* first: a completion leads here */
    struct via_receiver *receiver;
    uint32_t index;
    struct receiver_params params;
    uint8_t *arena;
    /* By the unit of the arena at which the frame starts. The sender takes a frame for delivered before our thread sees
     * it, so that must need no allocation. */
    struct arrival *arrivals;
    size_t units;
    struct own_buffer *buffers;

    /* The thread's own */
    struct hello hello;  /* of the latest sender */
    uint32_t lane_count; /* accepted */
    uint32_t buffers_told;
    uint64_t session;
    struct ending told_end;   /* once the sender has said that it leaves */
    uint64_t lost_ns;         /* when a sender that may come back was lost, or 0 */
    struct space lent, spare; /* the free room that the sender has been told of, and the rest */
    struct arrivals to_return;
    uint64_t largest;          /* of the frames in the arena that followed another of their stream */
    uint64_t prefaulted_bytes; /* at the arena's start, whose pages are there */
    struct inbound inbounds[VIA_STREAMS_MAX];
    struct playout playout;

    /* Under the lock */
    struct arrivals queued, released;
    struct ending ending; /* for a wait to report, before the queued frames */
};

struct via_receiver {
    struct worker worker;
    struct via_listener *listener;
    int listener_fd;
    uint16_t port;
    uint64_t delay_ns;
    struct source *sources;
    uint32_t source_count;

    /* Under the lock */
    struct ending reported; /* by the latest wait that gave an end, */
    uint32_t reported_source;
    bool gave_fd;
    struct counters counters;
};

/* source.c. After the first, whatever it returns, the second is due once the NIC has closed. */
int source_init(struct source *source, struct via_receiver *receiver, const struct via_receiver_options *options);
void source_free(struct source *source);

/* arrivals.c. The first is called under the lock. */
void arrivals_queue(struct source *source, struct arrival *arrival);
void arrivals_mark_end(struct source *source, struct ending ending);

/* session.c */
void session_complete(struct worker *worker, const struct via_completion *completion);
/* Tells the sender of all the room that it can. */
void session_lend(struct source *source);
/* Faults in some more of the arena's pages, and returns whether any were due. */
bool session_prefault(struct source *source);
void session_begin(struct source *source);
/* Also ends one that has yet to begin. */
void session_end(struct source *source);

/* receiver_thread.c */
void receiver_thread_run(struct worker *worker);
