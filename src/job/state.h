/* A job, and what it knows of each rank. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/queue.h>

#include "base/bypass.h"
#include "base/fd.h"
#include "base/lock.h"
#include "base/wait.h"
#include "launcher.h"
#include "wire.h"

enum {
    QUEUE_DEPTH = 32,
    FETCHES_MAX = 8, /* under way from one rank */
    REPORT_RECEIVES = 1024,
    TREE_FAN_OUT = 8,
};

/* Registered memory, shared by all the transfers that use it at the time. */
struct pin {
    struct via_region *region;
    const uint8_t *start;
    size_t length, users;
    bool is_writable;
};

/* A long message in memory of ours. */
struct copy {
    size_t users, length;
    uint8_t bytes[];
};

/* Our image of one of the receiver's blocks. It stays until that is consumed, since a new connection may have to write
 * it again; and until its last write has completed, since the NIC may resend it even after that. */
struct sendbuf {
    STAILQ_ENTRY(sendbuf) entry;
    struct via_region *region;
    uint32_t key, number;
    uint32_t filled, written; /* each from here up */
    uint32_t last_request;    /* the number of its last write on this connection */
    bool is_closed;
    uint8_t bytes[BLOCK_BYTES];
};

/* A long message that has been offered, and not fetched yet. */
struct long_send {
    STAILQ_ENTRY(long_send) entry;
    struct pin *pin;
    struct copy *copy; /* or NULL */
    void (*returned)(void *context, int error);
    void *context;
};

struct fetch {
    struct trailer trailer;
    struct offer offer;
    uint8_t *data;
    struct pin *pin;
    struct copy *copy;   /* or NULL */
    uint64_t asked, got; /* bytes */
};

struct outbound {
    struct sendbuf *filling; /* NULL if the last is closed */
    struct sendbuf *writing; /* the first that may have more to write */
    STAILQ_HEAD(, sendbuf) sendbufs;
    uint32_t opened;                     /* the next send buffer's number */
    uint32_t burst, batch;               /* see send.c */
    uint32_t burst_pass;                 /* the job's pass in which the burst began */
    uint64_t burst_ns;                   /* when it was last timed */
    STAILQ_HEAD(, long_send) long_sends; /* oldest first */
    uint32_t long_sends_returned;        /* in all */
    size_t backlog;                      /* bytes */
    struct report heard;                 /* its latest */
    uint64_t last_mail;                  /* the first word of its mailbox */
    uint64_t pool_address, mailboxes_address;
    uint32_t pool_key;
};

struct inbound {
    uint8_t *top;       /* the next trailer lies just below */
    uint8_t *block;     /* the one that `top` is in */
    struct report ours; /* as we would send it now */
    uint32_t told_granted;
    bool has_mailed;               /* on this connection */
    uint64_t mailed[REPORT_WORDS]; /* what its mailbox holds */
    uint64_t last_turn;            /* of the job's, when it last filled a block */
    /* Fetches are counted like ours.fetched, which lies between these two. */
    uint32_t fetches_started, fetches_delivered;
    struct fetch fetches[FETCHES_MAX];
};

/* What we await from one rank in a collective call. */
struct share {
    uint8_t *place; /* for its next part */
    size_t left;
    bool is_expected;
    STAILQ_HEAD(, part) early, reads;
    struct part *unasked; /* the first of `reads` that is not posted, or NULL */
    uint64_t slots_read;  /* of its, since we last told it */
    bool owes_slots;      /* now, and not only with our next part */
};

enum rank_state { RANK_IDLE, RANK_DIALLING, RANK_ANSWERING, RANK_CONNECTED, RANK_BROKEN, RANK_DEAD };

/* Made on first use. */
struct rank {
    struct via_job *job;
    int number;
    enum rank_state state;
    bool is_near;    /* on our node */
    bool has_news;   /* for the program, besides records */
    bool is_pending; /* it is on the job's list */
    bool owes_report, owes_waking;
    bool is_announced, is_reported_lost; /* its death: to the other ranks, and to the program */
    struct inbound in;
    struct outbound out;
    struct via_qp *qp;
    uint32_t posted, last_signalled, completed; /* requests on this connection */
    uint32_t sleep_number;                      /* the last that we told it of */
    struct via_call *call;
    uint32_t remote_number;
    uint64_t redial_ns;
    uint64_t outage_ns;                      /* when a call first found a port down, or 0 */
    void *put_channels;                      /* a tsearch() tree */
    STAILQ_HEAD(, via_job_channel) finished; /* whose `done` is due */
    struct share share;
    struct ballot ballot; /* its latest to us */
    struct via_job_statistics statistics;
    TAILQ_ENTRY(rank) pending_entry;
};

struct barrier {
    int parent; /* or -1 */
    bool is_at_top;
    int children[2 * TREE_FAN_OUT], child_count;
    /* Barriers are numbered. A neighbour may be one ahead, so these go by parity. */
    uint32_t number;
    struct phase {
        int arrivals;
        bool has_parents;
        struct counts below, above;
        int callers[COLLECTIVES]; /* 1 more than the number of a neighbour that came by each, or 0 */
    } phases[2];
};

/* Ranks that work together in a step of a collective call. */
struct group {
    const int *ranks;
    int count;
    int own; /* our index, which may lie outside it */
};

struct shares {
    int due;                  /* those that are expected, and parts that are being read */
    size_t far_records_bytes; /* in this call, of shares that took several */
    uint64_t busy_slots;
    uint16_t readers[SLOTS];
    struct bypass bypass;
    uint8_t *scratch;
    size_t scratch_bytes;
};

struct agreement {
    int coordinator;
    struct ballot ours, decided; /* the latest of each */
    int counted;                 /* at the coordinator: ranks below this one have voted in our step, or are lost */
};

/* See descriptor.c. */
struct descriptor {
    int fd, timer_fd; /* -1 until the program asks */
    bool is_armed;
    uint64_t announced_ns; /* when we last told a rank that we sleep */
};

/* Which collective the program is in, and which a rank has said that it waits in. */
struct collectives {
    uint16_t number;
    uint16_t arguments; /* a checksum of those that must be the same at all ranks */
    uint16_t heard;     /* a collective_tag(), or 0 */
    uint16_t heard_arguments;
    uint8_t kind; /* enum collective */
    bool has_told;
    int heard_from;
};

struct job_thread {
    pthread_t id;
    int kick_fd;
    atomic_bool is_stopping;
    atomic_bool has_timer;     /* it will look again by the clock */
    atomic_bool ignores_inbox; /* it has left the inbox to the program, until it is kicked */
};

struct via_job {
    struct via_job_options options;
    int rank, size;
    struct rank **ranks; /* by number; NULL until used */
    struct rank **used;
    int used_count;
    TAILQ_HEAD(, rank) pending; /* ranks with something to connect, write, read or report */
    atomic_uint passes;
    atomic_bool has_calls; /* the inbox is worth a look */
    bool is_calling_back;  /* the program's thread alone uses it */
    uint8_t depth;         /* of what is sent now */
    int callbacks;         /* in this pass */
    int error;             /* for good */
    char reason[256];
    struct counts counts;

    struct via_nic *nic;
    struct via_domain *domain;
    struct via_notifier *notifier;
    struct via_cq *cq;
    struct via_srq *srq;
    struct via_inbox *inbox;
    int notifier_fd, inbox_fd;
    uint32_t cq_depth, reports_key, pool_key;
    uint32_t any_memory_key; /* for our own reads into the program's buffers */
    struct report reports[REPORT_RECEIVES];

    uint8_t *pool, *slots;
    struct mailbox *mailboxes; /* by rank */
    uint16_t *spares;          /* blocks that nobody holds */
    uint32_t spare_count;
    int hand;       /* in `used`: where the search for credits goes on */
    uint64_t turns; /* blocks consumed, which is the clock for being quiet */

    STAILQ_HEAD(, sendbuf) free_sendbufs;
    int free_sendbuf_count;
    struct pin *last_pins[2];  /* read-only and writable */
    size_t backlog, landing;   /* bytes: in all ranks' backlogs; in copies that are being fetched */
    uint8_t urgency;           /* see pressure.c */
    int transfers, connecting; /* long sends and fetches; calls that are under way */
    struct wait_history history;

    struct contact *contacts;
    struct via_job_node *nodes;
    int node_count, *node_of, *node_ranks, *first_ranks;
    struct group node, firsts; /* our node's ranks; the first of each node, where `own` is our node's index */
    struct launcher launcher;
    struct barrier barrier;
    struct shares shares;
    struct agreement agreement;
    struct descriptor descriptor;
    struct collectives collectives;
    const char *call; /* the program's latest */
    bool shows_wait;  /* to surveys */
    int watched;      /* the next living rank, which we stay connected to */
    int first_dead;   /* or -1 */
    bool has_lost;    /* a death has been reported */
    bool has_explained_death;
    bool is_leaving;
    bool has_drained; /* as it parts: so ranks may go without being missed */
    struct lock lock; /* for all that is not atomic. The program holds it throughout a call, even asleep. */
    struct job_thread thread;
};
