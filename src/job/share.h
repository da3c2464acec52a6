/* What one rank sends another in a collective call is a *share*. The calls that move data are rounds of these steps:
 * expect shares, give shares, and await the expected ones. */
#pragma once

#include "state.h"

/* ---- For the collective calls ---- */

/* All ranks must give the same `arguments`, which sum up theirs. Unless this fails, shares_end() must follow. */
int shares_begin(struct via_job *job, enum collective kind, uint64_t arguments);
/* Returns `error`. Nothing touches the program's buffers afterwards. */
int shares_end(struct via_job *job, int error);
/* At most one share from each rank in a round. Giving may wait for the receivers, so two ranks that swap shares
 * expect them first. */
void share_expect(struct via_job *job, int number, void *place, size_t length);
/* To all of the group but this rank. `data` is free on return. A failure shows in shares_await(). */
void share_give_all(struct via_job *job, const struct group *group, const void *data, size_t length);
void share_give(struct via_job *job, int number, const void *data, size_t length);
int shares_await(struct via_job *job);
/* Memory that lasts until the next such call, or the end of the collective. NULL if the job has failed. */
uint8_t *shares_scratch(struct via_job *job, size_t bytes);
int shares_check_buffers(const void *out, size_t out_bytes, const void *in, size_t in_bytes);
/* Sets `bytes` to the size of a table with `length` bytes for each rank. */
int shares_size_table(const struct via_job *job, size_t length, size_t *bytes);

/* A program may give NULL for no bytes, and memcpy() may not be given that. */
static inline uint8_t *never_null(const void *buffer)
{
    static uint8_t nothing;

    return buffer ? (uint8_t *)buffer : &nothing;
}

/* How many ranks the nodes before this one have. */
static inline size_t node_offset(const struct via_job *job, int node)
{
    return (size_t)(job->nodes[node].ranks - job->node_ranks);
}

/* ---- For the transport ---- */

/* In the id of a request, above its number. */
#define SHARE_READ_FLAG (UINT64_C(1) << 32)

/* These two return whether the record makes sense. */
bool share_take_part(struct rank *rank, struct trailer trailer, const void *payload);
bool share_take_slots(struct rank *rank, struct trailer trailer, const void *payload);
/* Returns whether all reads are now posted. */
bool share_read(struct rank *rank);
void share_take_read(struct rank *rank);
void share_return_slots(struct rank *rank);
void share_drop_parts(struct rank *rank);
