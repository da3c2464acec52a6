/* The checker's parts. A *finding* is a report of a mistake. A *liberty* is something that a card may do, and that
 * the checker does on purpose. A function that takes a `checker` runs under its NIC's lock, but for check_leaks(). */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/hash_table.h"
#include "device/qp.h"
#include "freed.h"
#include "record.h"
#include "viaduct/check.h"

/* finding.c */
enum mistake {
    MISTAKE_CHANGED,
    MISTAKE_GONE,
    MISTAKE_DEREGISTERED,
    MISTAKE_UNSIGNALLED,
    MISTAKE_LATE_RECEIVE,
    MISTAKE_READ_DEPTH,
    MISTAKE_UNFENCED,
    MISTAKE_OVERWRITTEN,
    MISTAKE_NOT_DESTROYED,
    FIRST_WARNING,
    MISTAKE_OUT_OF_RECEIVES = FIRST_WARNING,
    MISTAKE_SENT_POISON,
    MISTAKE_LEAKED,
    MISTAKE_RNR_TIMER,
    MISTAKE_WORD_OVERWRITTEN,
    MISTAKE_STRANDED,
    MISTAKE_PEER_NOT_READY,
};

bool variable_is(const char *name, const char *value);
bool is_checking(void);
__attribute__((cold, format(printf, 3, 4))) void finding(enum mistake mistake, struct evidence evidence,
                                                         const char *format, ...);

/* Puts an error into the tally as pending. Returns as tally_add_pending_error() does. */
off_t finding_add_pending(enum mistake mistake, struct evidence evidence, const char *text);

enum { WRITES_KEPT = 1024, REVOCATIONS_KEPT = 256, FETCHES_KEPT = 16, MESSAGES_KEPT = 4, ARMINGS_KEPT = 61 };
enum { LIBERTIES = VIA_LIBERTY_SRD_ORDER + 1 };

struct checked_region {
    uint32_t key;
    const struct umem *umem;
    struct stack *registered;
    uint64_t probed_tick;
    bool is_poisoned; /* some of it has been */
    bool is_shared;   /* the program keeps other data in its receive buffers, so they get no poison */
    struct tracked_memory memory;
    struct hash_entry entry;
};

struct revocation {
    uint32_t key;
    struct stack *stack;
};

/* A read or an atomic. */
struct fetch {
    const struct via_qp *qp; /* NULL once that is cleared */
    struct stack *posted;
    uint64_t id;
    struct range local, remote; /* of one piece, and of all of it */
    uint32_t local_key, remote_key, position;
    uint8_t op;
    bool is_signalled, is_first_piece, is_fenced;
};

/* The start of a message whose completion the program has yet to poll. */
struct unpolled_message {
    const struct via_qp *qp; /* NULL once it is polled */
    uint64_t id;
    struct via_piece piece;
    uint64_t digest;
};

struct arming {
    const struct via_cq *cq; /* which was not empty then */
    struct stack *armed;
    uint32_t tail;
};

/* The chances that a NIC has had to take one liberty. It lets those up to `passed_until` pass. */
struct chances {
    uint64_t count, passed_until;
};

struct checker {
    struct tap tap;
    uint64_t tick; /* counts the NIC's timers, from 1 */
    struct chances chances[LIBERTIES];
    /* reorder.c */
    struct via_qp *held; /* the one whose requests are being delayed, or NULL */
    uint64_t held_for_ns, held_until_ns;
    bool is_releasing; /* what was held is being sent */
    bool has_released; /* since the last completion, so the next one is late enough already */

    /* clues.c */
    struct {
        uint32_t number, requests, receives;
    } reset; /* the latest that dropped work, until it is a clue; or all 0 */
    uint32_t last_flushed;
    uint64_t polled;

    /* leaks.c. They have a lock of their own, since exit() does not take the NIC's. */
    pthread_mutex_t creations_mutex;
    struct hash_table creations; /* by object */
    bool is_exiting;             /* exit() has yet to look at them */

    struct hash_table regions; /* by key; none that is on demand */
    struct checked_region *last_region;
    /* Rings of the latest. The writes are the NIC's own. */
    struct range writes[WRITES_KEPT];
    struct revocation revocations[REVOCATIONS_KEPT];
    struct fetch fetches[FETCHES_KEPT];
    struct unpolled_message messages[MESSAGES_KEPT];
    uint64_t write_count, revocation_count;
    uint32_t fetch_count, oldest_fetch, message_count;
    struct arming armings[ARMINGS_KEPT]; /* by a hash, in which the later one wins */

    /* The receive queue that a message last found empty, and the two queue pairs. */
    const struct receive_queue *starved;
    uint32_t starved_number, sender_number;

    struct shadow_queue *shadows[QP_INDEXES]; /* requests.c: made at a queue pair's first request */
};

static inline void note_nic_write(struct checker *checker, struct range range)
{
    checker->writes[checker->write_count++ % WRITES_KEPT] = range;
}

/* regions.c */
void check_mkey(struct checker *checker, const struct mkey *mkey);
void check_revoke(struct checker *checker, const struct mkey *mkey);
/* For umem_on_departure(). */
void *note_departure(void);
/* Returns 0 or -EFAULT. */
int check_nic_access(struct checker *checker, const struct tap_event *access);
/* Where the program deregistered it, if that was lately; else NULL. */
struct stack *revocation_of(const struct checker *checker, uint32_t key);
/* The region that the piece lies in, and in *bytes where; NULL if there is none, or it is not checked. */
struct checked_region *region_of_piece(struct checker *checker, const struct via_piece *piece, uint32_t domain,
                                       uint8_t **bytes);
/* Whether the bytes are freed or unmapped, which it reports. `posted` may be NULL. */
bool memory_is_gone(struct checker *checker, struct checked_region *region, const void *bytes, size_t length,
                    const char *user, struct stack *posted);
/* Whether the NIC may have written there, since `write_count` was that. */
bool nic_has_written(const struct checker *checker, struct range range, uint64_t since);

/* digest.c */
/* Adds the bytes to *digest. False if they are gone. */
bool digest_memory(const struct checked_region *region, const void *bytes, size_t length, uint64_t *digest);

/* requests.c */
/* With its article: "a send". */
const char *op_name(unsigned op);
/* Whether the program can know that it has finished. */
bool request_is_settled(struct checker *checker, const struct via_qp *qp, uint32_t position);
/* Returns whether its buffers are sound. */
bool check_post(struct checker *checker, const struct via_qp *qp, uint32_t position);
void check_exchange(struct checker *checker, const struct via_qp *qp, uint32_t position);
void check_full(struct checker *checker, const struct via_qp *qp);
void check_retire(struct checker *checker, const struct via_qp *qp, uint32_t position, enum via_status status);
/* The program has polled the completion of a request. */
void check_polled(struct checker *checker, const struct via_qp *qp);
/* A message has come from the peer, which may well say that it has all that was sent. */
void check_arrival(struct checker *checker, const struct via_qp *qp);
/* The program can know of that message. */
void check_answered(struct checker *checker, const struct via_qp *qp);
void check_forget_qp(struct checker *checker, const struct via_qp *qp);

/* receives.c */
void check_receive(struct checker *checker, const struct receive_queue *rq, uint32_t position);
void check_starved(struct checker *checker, const struct via_qp *qp);
void check_received(struct checker *checker, const struct via_completion *completion);
enum { POISON_SAMPLE_BYTES = 8 };
bool is_poison(const uint8_t bytes[POISON_SAMPLE_BYTES]);

/* leaks.c */
void check_create(struct checker *checker, const struct object *object);
void check_destroy(struct checker *checker, const struct object *object);
void check_leaks(struct checker *checker);
/* NULL if it is not known. */
struct stack *creation_of(struct checker *checker, const struct object *object);

/* refusals.c. At the exit. */
void check_refusals(void);

/* fetches.c: a *fetch* is a read or an atomic */
void check_overlaps(struct checker *checker, const struct via_qp *qp, uint32_t position, struct stack *posted);
void exchange_fetches(struct checker *checker, const struct via_qp *qp, uint32_t position);
void forget_fetches(struct checker *checker, const struct via_qp *qp);

/* overwrites.c */
void check_overwrite(struct checker *checker, const struct via_completion *completion,
                     const struct posted_receive *receive);
void check_message_polled(struct checker *checker, const struct via_completion *completion);
void forget_messages(struct checker *checker, const struct via_qp *qp);

/* arming.c */
void check_arm(struct checker *checker, struct via_cq *cq);
void check_wake(struct checker *checker, const struct via_cq *cq);
void forget_arming(struct checker *checker, const struct via_cq *cq);

/* clues.c */
void clue_reset(struct checker *checker, const struct via_qp *qp);
void clue_confirm_reset(struct checker *checker);
void clue_destroy(struct checker *checker, const struct via_qp *qp);
void clue_poll(struct checker *checker, const struct via_completion *completion);

/* require_traffic.c. Attaches its own tap, if the tally still awaits traffic. Returns 0 or -ENOMEM. */
int require_traffic_open(struct via_nic *nic);

/* liberties.c */
/* Returns 0 or -EINVAL. Until then, none is allowed. It also sets how far an EFA's requests overtake each other, which
 * they do even without the checker. */
int liberties_read_settings(struct via_nic *nic);
bool liberty_is_allowed(enum via_liberty liberty);
uint64_t liberty_draw(struct chances *chances, enum via_liberty liberty);

/* One more chance to take it. Returns for how long, or 0 to let it pass. */
static inline uint64_t liberty_draw_delay_ns(struct checker *checker, enum via_liberty liberty)
{
    struct chances *chances = &checker->chances[liberty];

    return UNLIKELY(++chances->count > chances->passed_until) ? liberty_draw(chances, liberty) : 0;
}

/* reorder.c */
void reorder_post(struct checker *checker, struct via_qp *qp, uint32_t position);
void reorder_swap(struct checker *checker);
void reorder_call(struct checker *checker);
/* Returns when it is next due. */
uint64_t reorder_run_timer(struct checker *checker, uint64_t now_ns);
void reorder_completion(struct checker *checker, struct tap_event *event);
void reorder_write(struct checker *checker, struct tap_event *write);
