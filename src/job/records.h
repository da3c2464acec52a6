/* The way of a message: into a send buffer, through a block of the pool, to the receive function. */
#pragma once

#include "state.h"

/* ---- sendbuf.c ---- */

void rank_close_sendbuf(struct rank *rank);
/* Closes the send buffer that is being filled, and opens the next. NULL if the job has failed. */
struct sendbuf *sendbuf_open(struct rank *rank);
/* Adds a record for the next rank_progress() to write, whether there is credit or not. */
int rank_append(struct rank *rank, struct trailer trailer, const void *payload);
/* Returns whether all that was appended is now posted. */
bool rank_write(struct rank *rank);
void rank_take_credits(struct rank *rank, const struct report *report);
void rank_rewind(struct rank *rank, const struct greeting *greeting);
/* Frees those that the rank has consumed, and that the NIC is done with. */
void rank_recycle_sendbufs(struct rank *rank);
void rank_drop_sendbufs(struct rank *rank);

static inline bool sendbuf_fits(const struct sendbuf *sendbuf, size_t length)
{
    return sendbuf && sendbuf->filled >= record_bytes(length) + BLOCK_FLOOR;
}

static inline void sendbuf_add(struct sendbuf *sendbuf, struct trailer trailer, const void *payload)
{
    uint8_t *top = sendbuf->bytes + sendbuf->filled, *bottom = top - record_bytes(trailer.length);

    sendbuf->filled = (uint32_t)(bottom - sendbuf->bytes);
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

/* ---- long_memory.c, long_send.c and fetch.c: long messages ---- */

int pin_take(struct via_job *job, const void *start, size_t length, bool writable, struct pin **result);
void pin_drop(struct via_job *job, struct pin *pin);
/* With no data, the bytes are left unset. */
struct copy *copy_create(const void *data, size_t length);
void copy_drop(struct copy *copy);
/* `init` gives the callback, and any copy or pin that `data` lies in. */
int rank_lend(struct rank *rank, struct trailer trailer, const void *data, size_t length, struct long_send init);
/* Ends the long sends that have been fetched; with an error, all the others too. */
void rank_end_long_sends(struct rank *rank, int error);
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

/* ---- send.c ---- */

/* Sends without waiting. A long message is lent as `init` says. */
int rank_send(struct rank *rank, struct trailer trailer, const void *data, size_t length, struct long_send init);
/* One of the job's own records, at once. */
int rank_tell(struct rank *rank, struct trailer trailer, const void *payload);
int rank_await_credit(struct rank *rank, size_t length);
int job_check_data(const void *data, size_t length);

/* A call that waits for its long sends. If it gives up, the job has failed, and returns no long send any more. */
struct blocking_send {
    struct via_job *job;
    int long_sends, error;
};

void blocking_send_complete(void *context, int error);
int blocking_send_await(struct blocking_send *blocking);
