/* The way out: records gather in send buffers, and are written to the blocks that their receiver grants. */
#include <stdlib.h>

#include "records.h"
#include "transport.h"

enum { FREE_SENDBUFS_MAX = 32 };

static bool has_credit(const struct outbound *out, const struct sendbuf *sendbuf)
{
    return is_before(sendbuf->number, out->heard.granted);
}

static struct sendbuf *take_sendbuf(struct via_job *job)
{
    struct sendbuf *sendbuf = STAILQ_FIRST(&job->free_sendbufs);

    if (sendbuf) {
        STAILQ_REMOVE_HEAD(&job->free_sendbufs, entry);
        job->free_sendbuf_count--;
        return sendbuf;
    }
    /* Not zeroed: one that holds little touches few pages. */
    sendbuf = malloc(sizeof *sendbuf);
    if (!job_check(job, sendbuf ? via_region_register(job->domain, sendbuf, sizeof *sendbuf, 0, &sendbuf->region)
                                : via_fail(-ENOMEM, "there is no memory for messages that wait")))
        return sendbuf;
    free(sendbuf);
    return NULL;
}

static void drop_oldest(struct rank *rank)
{
    struct via_job *job = rank->job;
    struct sendbuf *sendbuf = STAILQ_FIRST(&rank->out.sendbufs);

    STAILQ_REMOVE_HEAD(&rank->out.sendbufs, entry);
    if (rank->out.writing == sendbuf)
        rank->out.writing = STAILQ_FIRST(&rank->out.sendbufs);
    if (rank->out.filling == sendbuf)
        rank->out.filling = NULL;
    if (!has_credit(&rank->out, sendbuf))
        rank_remove_backlog(rank, BLOCK_BYTES);
    if (job->free_sendbuf_count < FREE_SENDBUFS_MAX) {
        STAILQ_INSERT_HEAD(&job->free_sendbufs, sendbuf, entry);
        job->free_sendbuf_count++;
    } else {
        via_region_deregister(sendbuf->region);
        free(sendbuf);
    }
}

void rank_drop_sendbufs(struct rank *rank)
{
    while (!STAILQ_EMPTY(&rank->out.sendbufs))
        drop_oldest(rank);
}

void rank_recycle_sendbufs(struct rank *rank)
{
    for (const struct sendbuf *oldest; (oldest = STAILQ_FIRST(&rank->out.sendbufs)); drop_oldest(rank))
        if (!is_before(oldest->number, rank->out.heard.consumed) || is_before(rank->completed, oldest->last_request))
            return;
}

void rank_close_sendbuf(struct rank *rank)
{
    struct sendbuf *sendbuf = rank->out.filling;

    rank_schedule(rank);
    if (!sendbuf)
        return;

    bool is_stalled = !is_before(sendbuf->number + 1, rank->out.heard.granted);
    rank->statistics.stalls += is_stalled;
    sendbuf_add(sendbuf, (struct trailer){.kind = RECORD_CLOSE, .tag = is_stalled}, NULL);
    sendbuf->is_closed = true;
    rank->out.filling = NULL;
}

struct sendbuf *sendbuf_open(struct rank *rank)
{
    struct outbound *out = &rank->out;
    struct sendbuf *sendbuf = take_sendbuf(rank->job);

    if (!sendbuf)
        return NULL;
    rank_close_sendbuf(rank);
    sendbuf->number = out->opened++;
    sendbuf->key = via_region_key(sendbuf->region);
    sendbuf->filled = sendbuf->written = BLOCK_BYTES;
    sendbuf->last_request = rank->completed;
    sendbuf->is_closed = false;
    STAILQ_INSERT_TAIL(&out->sendbufs, sendbuf, entry);
    if (!out->writing)
        out->writing = sendbuf;
    if (!has_credit(out, sendbuf))
        rank_add_backlog(rank, BLOCK_BYTES);

    return out->filling = sendbuf;
}

int rank_append(struct rank *rank, struct trailer trailer, const void *payload)
{
    if (!sendbuf_fits(rank->out.filling, trailer.length) && !sendbuf_open(rank))
        return job_failure(rank->job);
    sendbuf_add(rank->out.filling, trailer, payload);
    return 0;
}

static void write_sendbuf(struct rank *rank, struct sendbuf *sendbuf)
{
    const struct outbound *out = &rank->out;
    uint64_t block = out->pool_address + (uint64_t)out->heard.indexes[sendbuf->number % CREDITS_MAX] * BLOCK_BYTES;
    struct via_piece piece = {sendbuf->bytes + sendbuf->filled, sendbuf->written - sendbuf->filled, sendbuf->key};
    /* On another node, the completion of an immediate is what wakes a rank. Our own completion frees the buffer. */
    struct via_request request = {.op = VIA_OP_WRITE,
                                  .flags =
                                      (sendbuf->is_closed ? 0 : VIA_UNSIGNALLED) | (rank->is_near ? 0 : VIA_IMMEDIATE),
                                  .pieces = &piece,
                                  .piece_count = 1,
                                  .remote_address = block + sendbuf->filled,
                                  .remote_key = out->pool_key};

    sendbuf->written = sendbuf->filled;
    rank_post(rank, &request);
    sendbuf->last_request = rank->posted;
    rank_wake(rank);
    if (UNLIKELY(rank->job->descriptor.is_armed) && rank->number == rank->job->rank)
        descriptor_raise(rank->job);
}

bool rank_write(struct rank *rank)
{
    struct outbound *out = &rank->out;

    for (struct sendbuf *sendbuf; (sendbuf = out->writing); out->writing = STAILQ_NEXT(sendbuf, entry)) {
        if (sendbuf->written != sendbuf->filled) {
            if (!has_credit(out, sendbuf) || !rank_has_room(rank))
                return false;
            write_sendbuf(rank, sendbuf);
        }
        if (!sendbuf->is_closed)
            break;
    }
    return true;
}

void rank_take_credits(struct rank *rank, const struct report *report)
{
    struct outbound *out = &rank->out;

    for (uint32_t number = out->heard.granted; is_before(number, report->granted) && is_before(number, out->opened);
         number++)
        rank_remove_backlog(rank, BLOCK_BYTES);
    out->heard = *report;
    rank_recycle_sendbufs(rank);
    while (is_before(out->opened, report->recalled) && sendbuf_open(rank))
        continue;
    if (out->filling && is_before(out->filling->number, report->recalled))
        rank_close_sendbuf(rank);
}

void rank_rewind(struct rank *rank, const struct greeting *greeting)
{
    struct outbound *out = &rank->out;
    struct sendbuf *sendbuf;

    out->pool_address = greeting->pool_address;
    out->mailboxes_address = greeting->mailboxes_address;
    out->pool_key = greeting->pool_key;
    out->writing = STAILQ_FIRST(&out->sendbufs);
    STAILQ_FOREACH(sendbuf, &out->sendbufs, entry) {
        sendbuf->last_request = 0;
        if (is_before(sendbuf->number, greeting->landed_block))
            sendbuf->written = sendbuf->filled;
        else if (sendbuf->number == greeting->landed_block && greeting->landed_top >= sendbuf->filled)
            sendbuf->written = greeting->landed_top;
        else
            sendbuf->written = BLOCK_BYTES;
    }
}
