/* A job, and what it knows of each rank. */
#ifndef VIADUCT_JOB_STATE_H
#define VIADUCT_JOB_STATE_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#include "launcher.h"
#include "wire.h"

#define RARELY(condition) __builtin_expect(!!(condition), 0)

enum {
    QUEUE_DEPTH = 32,
    FETCHES_MAX = 8, /* under way from one rank */
    REPORT_RECEIVES = 1024,
    TREE_FAN_OUT = 8,
    NS_PER_MS = 1000000,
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

/* Our image of one of the receiver's blocks. It stays until that is consumed, so that it can be written again. */
struct parcel {
    STAILQ_ENTRY(parcel) entry;
    struct via_region *region;
    uint32_t key, number;
    uint32_t filled, written; /* each from here up */
    bool is_closed;
    uint8_t bytes[BLOCK_BYTES];
};

/* A long message that has been offered, and not fetched yet. */
struct loan {
    STAILQ_ENTRY(loan) entry;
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
    struct parcel *filling; /* NULL if the last is closed */
    struct parcel *writing; /* the first that may have more to write */
    STAILQ_HEAD(, parcel) parcels;
    uint32_t opened;           /* the next parcel's number */
    uint32_t burst, batch;     /* see send.c */
    uint32_t burst_pass;       /* the job's pass in which the burst began */
    uint64_t burst_ns;         /* when it was last timed */
    STAILQ_HEAD(, loan) loans; /* oldest first */
    uint32_t loans_returned;   /* in all */
    size_t backlog;            /* bytes */
    struct report heard;       /* its latest */
    uint64_t last_mail;        /* the first word of its mailbox */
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

/* What we await from one rank in an all-to-all. */
struct share {
    void *place;
    size_t length;
    bool is_expected;
    bool is_landing;    /* a long one, in the program's buffer */
    struct copy *early; /* one that came before it was expected, or NULL */
    unsigned early_tag;
};

enum rank_state { RANK_IDLE, RANK_DIALLING, RANK_ANSWERING, RANK_CONNECTED, RANK_BROKEN, RANK_DEAD };

/* Made on first use. */
struct rank {
    struct via_job *job;
    int number;
    enum rank_state state;
    bool is_near;     /* on our node */
    bool has_news;    /* for the program, besides records */
    bool has_errands; /* it is on the job's list */
    bool owes_report, owes_waking;
    bool is_announced, is_reported_lost; /* its death: to the other ranks, and to the program */
    struct inbound in;
    struct outbound out;
    struct via_qp *qp;
    uint32_t posted, last_signalled, completed; /* requests on this connection */
    uint32_t nap;                               /* the last that we told it of */
    struct via_call *call;
    uint32_t remote_number;
    uint64_t redial_ns;
    int outage_redials;                      /* while our own port is down */
    void *channels;                          /* a tsearch() tree */
    STAILQ_HEAD(, via_job_channel) finished; /* whose `done` is due */
    struct share share;
    struct via_job_statistics statistics;
    TAILQ_ENTRY(rank) errand_entry;
};

struct barrier {
    int parent; /* or -1 */
    bool is_at_top;
    int children[2 * TREE_FAN_OUT], child_count;
    /* Barriers are numbered. A neighbour may be one ahead, so these go by parity. */
    uint32_t number;
    struct wave {
        int arrivals;
        bool has_parents;
        struct tally below, above;
    } waves[2];
};

/* The all-to-all that the program is in. */
struct exchange {
    size_t length;
    int due, long_due; /* shares */
    uint8_t *in;
    struct pin *in_pin; /* while long shares may land there */
    uint8_t *tables;    /* in which a node's first rank sorts shares, or NULL */
};

struct caretaker {
    pthread_t thread;
    pthread_mutex_t mutex; /* held while it seizes the job */
    int kick_fd;
    bool is_started, must_fence;
    atomic_uint inside; /* how many of the job's calls the program is in */
    atomic_bool is_seizing, is_stopping;
    atomic_bool is_watching; /* it will look again by the clock */
    atomic_bool is_deaf;     /* it has left the inbox to the program, until it is summoned */
};

struct via_job {
    struct via_job_options options;
    int rank, size;
    struct rank **ranks; /* by number; NULL until used */
    struct rank **used;
    int used_count;
    TAILQ_HEAD(, rank) errands; /* ranks with something to connect, write, read or report */
    atomic_uint passes;
    atomic_bool has_calls; /* the inbox is worth a look */
    bool is_calling_back;
    uint8_t depth; /* of what is sent now */
    int callbacks; /* in this pass */
    int error;     /* for good */
    char reason[256];
    struct tally tally;

    struct via_nic *nic;
    struct via_domain *domain;
    struct via_notifier *notifier;
    struct via_cq *cq;
    struct via_srq *srq;
    struct via_inbox *inbox;
    int notifier_fd, inbox_fd;
    uint32_t cq_depth, reports_key, pool_key;
    struct report reports[REPORT_RECEIVES];

    uint8_t *pool;
    struct mailbox *mailboxes; /* by rank */
    uint16_t *spares;          /* blocks that nobody holds */
    uint32_t spare_count;
    int hand;       /* in `used`: where the search for credits goes on */
    uint64_t turns; /* blocks consumed, which is the clock for being quiet */

    STAILQ_HEAD(, parcel) free_parcels;
    int free_parcel_count;
    struct pin *last_pins[2];  /* read-only and writable */
    size_t backlog, landing;   /* bytes: in all ranks' backlogs; in copies that are being fetched */
    uint8_t urgency;           /* see pressure.c */
    int transfers, connecting; /* loans and fetches; calls that are under way */
    int crowding, wariness;    /* see wait.c */
    uint64_t wary_until_ns;
    unsigned empty_polls;

    struct card *cards;
    struct via_job_node *nodes;
    int node_count, *node_of, *node_ranks;
    struct launcher launcher;
    struct barrier barrier;
    struct exchange exchange;
    int watched;    /* the next living rank, which we stay connected to */
    int first_dead; /* or -1 */
    bool has_lost;  /* a death has been reported */
    bool is_parting;
    bool has_drained; /* as it parts: so ranks may go without being missed */
    struct caretaker caretaker;
};

static inline uint64_t job_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

/* ---- caretaker.c ---- */

int caretaker_start(struct via_job *job);
void caretaker_stop(struct via_job *job);
__attribute__((cold)) void caretaker_wait_for(struct caretaker *caretaker);
__attribute__((cold)) void caretaker_summon(struct caretaker *caretaker);

/* The program's half of a lock that costs it no atomic instruction: the caretaker's membarrier() is the fence. */
static inline void set_inside(struct caretaker *caretaker, unsigned inside)
{
    if (RARELY(caretaker->must_fence))
        atomic_exchange(&caretaker->inside, inside);
    else
        atomic_store_explicit(&caretaker->inside, inside, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline void job_enter(struct via_job *job)
{
    set_inside(&job->caretaker, atomic_load_explicit(&job->caretaker.inside, memory_order_relaxed) + 1);
    if (RARELY(atomic_load(&job->caretaker.is_seizing)))
        caretaker_wait_for(&job->caretaker);
}

static inline int job_exit(struct via_job *job, int result)
{
    unsigned inside = atomic_load_explicit(&job->caretaker.inside, memory_order_relaxed) - 1;
    bool leaves_errands = !TAILQ_EMPTY(&job->errands) && !inside;

    set_inside(&job->caretaker, inside);
    if ((leaves_errands || (RARELY(atomic_load(&job->caretaker.is_deaf)) && !inside)) &&
        RARELY(!atomic_load(&job->caretaker.is_watching)))
        caretaker_summon(&job->caretaker);
    return result;
}

/* ---- rank.c ---- */

/* Fails the job for good if `result` is an error, with this thread's last reason. Returns `result`. */
int job_check(struct via_job *job, int result);
__attribute__((cold)) int job_failure(const struct via_job *job);
/* These fail the job, and return NULL, if there is no memory. */
void *job_allocate(struct via_job *job, size_t bytes);
struct rank *rank_use(struct via_job *job, int number);
/* Checks what a program gave as a living rank and a tag. */
int rank_choose(struct via_job *job, int number, unsigned tag, struct rank **rank);
int rank_check_number(const struct via_job *job, int number);
/* Also that the job has not failed. */
int job_check_tag(const struct via_job *job, unsigned tag);
int rank_refuse_dead(int number);
void rank_free(struct rank *rank);

static inline void rank_add_errand(struct rank *rank)
{
    if (rank->has_errands)
        return;
    rank->has_errands = true;
    TAILQ_INSERT_TAIL(&rank->job->errands, rank, errand_entry);
}

static inline void rank_owe_report(struct rank *rank)
{
    rank->owes_report = true;
    rank_add_errand(rank);
}

/* ---- transport.c: all the work that runs none of the program's functions ---- */

int transport_open(struct via_job *job);
/* Whether the rank's connection takes a request now. */
static inline bool rank_has_room(const struct rank *rank)
{
    return rank->state == RANK_CONNECTED && rank->posted - rank->completed < QUEUE_DEPTH;
}
void rank_post(struct rank *rank, struct via_request *request);
/* Does what it can of the rank's errands. Returns whether that was all. */
bool rank_run_errands(struct rank *rank);
void job_run_errands(struct via_job *job);
/* These return whether anything happened. */
bool job_reap(struct via_job *job);
bool job_tend(struct via_job *job);

/* ---- report.c ---- */

/* False if there is no room. */
bool rank_send_report(struct rank *rank);
void rank_take_report(struct rank *rank, const struct report *report);
bool job_read_mailboxes(struct via_job *job);
void rank_announce_nap(struct rank *rank);

/* After a write: if the rank has gone to sleep, a report has to follow. */
static inline void rank_wake(struct rank *rank)
{
    uint32_t nap = (uint32_t)atomic_load_explicit(&rank->job->mailboxes[rank->number].nap, memory_order_relaxed);

    if (RARELY(nap != rank->in.ours.nap)) {
        rank->in.ours.nap = nap;
        rank->owes_waking = true;
        rank_owe_report(rank);
    }
}

/* ---- connect.c ---- */

void rank_dial(struct rank *rank);
/* Not from job_reap(). */
void rank_hang_up(struct rank *rank);
bool job_take_calls(struct via_job *job);

/* ---- parcel.c ---- */

void rank_close_parcel(struct rank *rank);
/* Closes the parcel that is being filled, and opens the next. NULL if the job has failed. */
struct parcel *parcel_open(struct rank *rank);
/* Adds a record for the next errand to write, whether there is credit or not. */
int rank_append(struct rank *rank, struct trailer trailer, const void *payload);
/* Returns whether all that was appended is now posted. */
bool rank_write(struct rank *rank);
void rank_take_credits(struct rank *rank, const struct report *report);
void rank_rewind(struct rank *rank, const struct greeting *greeting);
void rank_drop_parcels(struct rank *rank);

static inline bool parcel_fits(const struct parcel *parcel, size_t length)
{
    return parcel && parcel->filled >= record_bytes(length) + BLOCK_FLOOR;
}

static inline void parcel_add(struct parcel *parcel, struct trailer trailer, const void *payload)
{
    uint8_t *top = parcel->bytes + parcel->filled, *bottom = top - record_bytes(trailer.length);

    parcel->filled = (uint32_t)(bottom - parcel->bytes);
    if (trailer.length == WORD) {
        memcpy(bottom, payload, WORD);
    } else if (trailer.length && payload) {
        memset(top - WORD - WORD, 0, WORD); /* the padding */
        memcpy(bottom, payload, trailer.length);
    }
    memcpy(top - WORD, &trailer, WORD);
}

/* ---- credit.c ---- */

int pool_open(struct via_job *job);
void rank_open_inbound(struct rank *rank);
/* Its block is consumed: moves on to the next. */
void rank_turn_block(struct rank *rank, bool has_stalled);
void rank_find_landed(const struct rank *rank, struct greeting *greeting);
/* It is dead, and all that it sent has been delivered. */
void rank_take_back_credits(struct rank *rank);

/* Acquire pairs with the store of a write's last word. */
static inline struct trailer trailer_below(const uint8_t *top)
{
    uint64_t word = atomic_load_explicit((const _Atomic uint64_t *)(const void *)top - 1, memory_order_acquire);
    struct trailer trailer;

    memcpy(&trailer, &word, WORD);
    return trailer;
}

static inline bool record_is_within(const uint8_t *block, const uint8_t *top, struct trailer trailer)
{
    return (size_t)(top - block) >= record_bytes(trailer.length) + BLOCK_FLOOR;
}

/* ---- pressure.c ---- */

void rank_add_backlog(struct rank *rank, size_t bytes);
void rank_remove_backlog(struct rank *rank, size_t bytes);
uint32_t rank_urgency(const struct rank *rank);

static inline bool rank_must_wait(const struct rank *rank)
{
    return rank->job->urgency > rank->out.heard.urgency && rank->state != RANK_DEAD;
}

/* ---- loan.c and fetch.c: long messages ---- */

int pin_take(struct via_job *job, const void *start, size_t length, bool writable, struct pin **result);
void pin_drop(struct via_job *job, struct pin *pin);
/* With no data, the bytes are left unset. */
struct copy *copy_create(const void *data, size_t length);
void copy_drop(struct copy *copy);
/* `terms` gives the callback, and any copy or pin that `data` lies in. */
int rank_lend(struct rank *rank, struct trailer trailer, const void *data, size_t length, struct loan terms);
/* Ends the loans that have been fetched; with an error, all the others too. */
void rank_end_loans(struct rank *rank, int error);
/* False if it has to wait. */
bool rank_start_fetch(struct rank *rank, struct trailer trailer, const void *payload);
/* Returns whether all reads are now posted. */
bool rank_read(struct rank *rank);
void rank_take_read(struct rank *rank, uint32_t length);
void rank_rewind_fetches(struct rank *rank);
void rank_deliver_fetched(struct rank *rank);
void rank_drop_fetches(struct rank *rank);

/* ---- receive.c ---- */

/* `copy` is the one that `data` lies in, or NULL. */
void rank_deliver(struct rank *rank, struct trailer trailer, void *data, size_t length, struct copy *copy);
__attribute__((cold)) void rank_reject_record(struct rank *rank);
/* Looks at everything once, and runs what is due. Returns whether anything happened. */
bool job_pass(struct via_job *job);
/* Spins for a moment, on nothing but the memory that records land in. */
bool job_watch_records(struct via_job *job);

static inline void job_deepen(struct via_job *job, uint8_t depth)
{
    job->depth = depth < DEPTH_MAX ? (uint8_t)(depth + 1) : DEPTH_MAX;
}

/* ---- wait.c ---- */

/* Makes passes until `is_over` returns other than 0, and returns that if it is an error. */
int job_await(struct via_job *job, int (*is_over)(struct via_job *job, void *subject), void *subject);
int job_check_outside(const struct via_job *job);

/* ---- send.c ---- */

/* Sends without waiting. A long message is lent on `terms`. */
int rank_send(struct rank *rank, struct trailer trailer, const void *data, size_t length, struct loan terms);
/* One of the job's own records, at once. */
int rank_tell(struct rank *rank, struct trailer trailer, const void *payload);
int rank_await_credit(struct rank *rank, size_t length);
int job_check_data(const void *data, size_t length);

/* A call that waits for its loans. If it gives up, the job has failed, and returns no loan any more. */
struct lender {
    struct via_job *job;
    int loans, error;
};

void lender_take_back(void *context, int error);
int lender_await(struct lender *lender);

/* ---- barrier.c, broadcast.c, channel.c, death.c, exchange.c ---- */

void barrier_plan(struct via_job *job);
bool barrier_take(struct rank *rank, struct trailer trailer, const void *payload);
void job_part(struct via_job *job, bool has_drained);
void broadcast_forward(struct via_job *job, struct trailer trailer, const void *data, size_t length, struct copy *copy);
bool channel_take_ready(struct rank *rank, struct trailer trailer, const void *payload);
/* The buffer that waits for this put, or NULL. */
void *channel_buffer(struct rank *rank, unsigned tag, size_t length, struct pin **pin);
void channel_take_put(struct rank *rank, unsigned tag, const void *data, size_t length);
void channels_finish(struct rank *rank);
void channels_fail(struct rank *rank);
void channels_free(struct rank *rank);
void exchange_take(struct rank *rank, struct trailer trailer, const void *data, size_t length);
/* Where a long share belongs, or NULL. */
void *exchange_place(struct rank *rank, size_t length, struct pin **pin);
/* For job_await(), in what needs all ranks: `is_over`, or else an error once one has died. */
int job_unless_lost(const struct via_job *job, bool is_over);
void job_watch_next(struct via_job *job);
/* `is_witness` says that we found out by ourselves, and so have to tell the others. */
void rank_die(struct rank *rank, bool is_witness);
void rank_report_lost(struct rank *rank);

#endif
