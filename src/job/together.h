/* What is built on records: checks of collective calls, barriers, broadcasts, agreements, puts and the news of deaths.
 */
#pragma once

#include "state.h"

/* ---- collective.c ---- */

void collective_begin(struct via_job *job, enum collective kind, uint16_t arguments);
/* Returns `result`. */
int collective_end(struct via_job *job, int result);
/* For a rank that has slept for a while, in a collective or not. */
void collective_tell(struct via_job *job);
bool collective_hear(struct rank *rank, struct trailer trailer, const void *payload);
/* Fails the job, since that rank is in a collective of another kind than ours. */
__attribute__((cold)) int collective_refuse(struct via_job *job, int rank, unsigned kind);
/* The same, since it gave other arguments. */
__attribute__((cold)) int collective_refuse_arguments(struct via_job *job, int rank);
/* Fails the job unless that rank's call is the one that we are in. */
bool collective_matches(struct via_job *job, int rank, unsigned kind, uint16_t arguments);

/* ---- barrier.c, broadcast.c, put.c, agree.c, death.c ---- */

int job_barrier(struct via_job *job, enum collective kind);
int job_drain(struct via_job *job, enum collective kind);
void barrier_plan(struct via_job *job);
bool barrier_take(struct rank *rank, struct trailer trailer, const void *payload);
void broadcast_forward(struct via_job *job, struct trailer trailer, const void *data, size_t length, struct copy *copy);
bool put_take_ready(struct rank *rank, struct trailer trailer, const void *payload);
/* The buffer that waits for this put, or NULL. */
void *put_buffer(struct rank *rank, unsigned tag, size_t length, struct pin **pin);
void put_take_data(struct rank *rank, unsigned tag, const void *data, size_t length);
void puts_finish(struct rank *rank);
void puts_fail(struct rank *rank);
void puts_free(struct rank *rank);
bool agreement_take(struct rank *rank, struct trailer trailer, const void *payload);
void agreement_note_loss(struct via_job *job);
/* For job_await(), in what needs all ranks: `is_over`, or else an error once one has died. */
int job_unless_lost(struct via_job *job, bool is_over);
void job_watch_next(struct via_job *job);
/* `is_observer` says that we found out by ourselves, and so have to tell the others. */
void rank_die(struct rank *rank, bool is_observer);
void rank_hear_of_death(struct rank *teller, int number);
/* Before we leave, to those that will notice, so that they do not take us for the cause. */
void job_tell_first_death(struct via_job *job);
void rank_report_lost(struct rank *rank);
