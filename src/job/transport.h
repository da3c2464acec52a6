/* Ranks, their connections, and the passes and waits that move them on. */
#pragma once

#include "state.h"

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
void rank_free(struct rank *rank);

static inline void rank_schedule(struct rank *rank)
{
    if (rank->is_pending)
        return;
    rank->is_pending = true;
    TAILQ_INSERT_TAIL(&rank->job->pending, rank, pending_entry);
}

static inline void rank_owe_report(struct rank *rank)
{
    rank->owes_report = true;
    rank_schedule(rank);
}

/* ---- transport.c: all the work that runs none of the program's functions ---- */

int transport_open(struct via_job *job);
/* Whether the rank's connection takes a request now. */
static inline bool rank_has_room(const struct rank *rank)
{
    return rank->state == RANK_CONNECTED && rank->posted - rank->completed < QUEUE_DEPTH;
}
/* The request's number goes into the lower half of its id. */
void rank_post(struct rank *rank, struct via_request *request);
/* Does what it can of the rank's pending work. Returns whether that was all. */
bool rank_progress(struct rank *rank);
void job_progress_pending(struct via_job *job);
/* These return whether anything happened. */
bool job_reap(struct via_job *job);
bool job_progress(struct via_job *job);

/* ---- report.c ---- */

/* False if there is no room. */
bool rank_send_report(struct rank *rank);
void rank_take_report(struct rank *rank, const struct report *report);
bool job_read_mailboxes(struct via_job *job);
/* Returns whether the rank had to be told. */
bool rank_announce_sleep(struct rank *rank);

/* After a write: if the rank has gone to sleep, a report has to follow. */
static inline void rank_wake(struct rank *rank)
{
    uint32_t sleep_number =
        (uint32_t)atomic_load_explicit(&rank->job->mailboxes[rank->number].sleep_number, memory_order_relaxed);

    if (UNLIKELY(sleep_number != rank->in.ours.sleep_number)) {
        rank->in.ours.sleep_number = sleep_number;
        rank->owes_waking = true;
        rank_owe_report(rank);
    }
}

/* ---- connect.c ---- */

void rank_dial(struct rank *rank);
/* Not from job_reap(). */
void rank_hang_up(struct rank *rank);
bool job_take_calls(struct via_job *job);

/* ---- death.c ---- */

/* A death is explained once, and not again by each call that it fails. Both return the error. */
int already_explained(int error);
int job_refuse_dead(struct via_job *job, int number);

/* ---- descriptor.c ---- */

/* Runs the functions that have become due meanwhile. */
void descriptor_arm(struct via_job *job);
__attribute__((cold)) void descriptor_raise_now(struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);

static inline void descriptor_raise(struct via_job *job)
{
    if (UNLIKELY(job->descriptor.is_armed))
        descriptor_raise_now(&job->descriptor);
}

/* ---- wait.c ---- */

/* Makes passes until `is_over` returns other than 0, and returns that if it is an error. */
int job_await(struct via_job *job, int (*is_over)(struct via_job *job, void *subject), void *subject);
/* Tells surveys whether the rank sleeps in its latest call. */
void job_show_wait(struct via_job *job, bool is_waiting);
int job_check_outside(const struct via_job *job);
