/* Doorbell batching. A small packet costs its sender a wait for cache lines, however little it holds. So once a polling
 * program has posted many times in a row, its requests wait, and leave together: when there are enough, or with its
 * next poll. If that does not come, the alarm sends them, and batching stops for a while. */
#pragma once

#include "base/backoff.h"

struct native;
struct via_qp;

struct batch {
    uint32_t posts;           /* since the last poll */
    uint32_t runs;            /* of posts, in all */
    uint32_t requests, bytes; /* that wait, */
    uint64_t since_ns;        /* and since when */
    uint64_t prompt_run;      /* of batches that did not wait long */
    struct backoff backoff;   /* after requests were left waiting */
    bool is_suspended;        /* by that */
    bool was_long;            /* the last run of posts was long, so this one is batched from its start */
};

/* The transport's transmit(): sends the queue pair's requests, or lets those that were just posted wait. */
void batch_transmit(struct via_qp *base, uint32_t posted);
/* Sends those that wait. */
void batch_send(struct native *native);

enum { BATCH_LONG_POSTS = 12 };

/* The program polls, or makes a call off the fast path. */
static inline void batch_end(struct native *native, struct batch *batch)
{
    if (!batch->posts)
        return;
    batch->was_long = batch->posts >= BATCH_LONG_POSTS;
    batch->posts = 0;
    batch->runs++;
    if (batch->requests)
        batch_send(native);
}

static inline void batch_run_timer(struct batch *batch, uint64_t now_ns)
{
    batch->is_suspended = backoff_is_on(&batch->backoff, now_ns);
}
