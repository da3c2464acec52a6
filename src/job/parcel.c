/* The way out: records gather in parcels, and are written to the blocks that their receiver grants. */
#include <stdlib.h>

#include "records.h"
#include "transport.h"

enum { FREE_PARCELS_MAX = 32 };

static bool has_credit(const struct outbound *out, const struct parcel *parcel)
{
    return is_before(parcel->number, out->heard.granted);
}

static struct parcel *take_parcel(struct via_job *job)
{
    struct parcel *parcel = STAILQ_FIRST(&job->free_parcels);

    if (parcel) {
        STAILQ_REMOVE_HEAD(&job->free_parcels, entry);
        job->free_parcel_count--;
        return parcel;
    }
    /* Not zeroed: one that holds little touches few pages. */
    parcel = malloc(sizeof *parcel);
    if (!job_check(job, parcel ? via_region_register(job->domain, parcel, sizeof *parcel, 0, &parcel->region)
                               : via_fail(-ENOMEM, "there is no memory for messages that wait")))
        return parcel;
    free(parcel);
    return NULL;
}

static void drop_oldest(struct rank *rank)
{
    struct via_job *job = rank->job;
    struct parcel *parcel = STAILQ_FIRST(&rank->out.parcels);

    STAILQ_REMOVE_HEAD(&rank->out.parcels, entry);
    if (rank->out.writing == parcel)
        rank->out.writing = STAILQ_FIRST(&rank->out.parcels);
    if (rank->out.filling == parcel)
        rank->out.filling = NULL;
    if (!has_credit(&rank->out, parcel))
        rank_remove_backlog(rank, BLOCK_BYTES);
    if (job->free_parcel_count < FREE_PARCELS_MAX) {
        STAILQ_INSERT_HEAD(&job->free_parcels, parcel, entry);
        job->free_parcel_count++;
    } else {
        via_region_deregister(parcel->region);
        free(parcel);
    }
}

void rank_drop_parcels(struct rank *rank)
{
    while (!STAILQ_EMPTY(&rank->out.parcels))
        drop_oldest(rank);
}

void rank_close_parcel(struct rank *rank)
{
    struct parcel *parcel = rank->out.filling;

    rank_add_errand(rank);
    if (!parcel)
        return;

    bool is_stalled = !is_before(parcel->number + 1, rank->out.heard.granted);
    rank->statistics.stalls += is_stalled;
    parcel_add(parcel, (struct trailer){.kind = RECORD_CLOSE, .tag = is_stalled}, NULL);
    parcel->is_closed = true;
    rank->out.filling = NULL;
}

struct parcel *parcel_open(struct rank *rank)
{
    struct outbound *out = &rank->out;
    struct parcel *parcel = take_parcel(rank->job);

    if (!parcel)
        return NULL;
    rank_close_parcel(rank);
    parcel->number = out->opened++;
    parcel->key = via_region_key(parcel->region);
    parcel->filled = parcel->written = BLOCK_BYTES;
    parcel->is_closed = false;
    STAILQ_INSERT_TAIL(&out->parcels, parcel, entry);
    if (!out->writing)
        out->writing = parcel;
    if (!has_credit(out, parcel))
        rank_add_backlog(rank, BLOCK_BYTES);

    return out->filling = parcel;
}

int rank_append(struct rank *rank, struct trailer trailer, const void *payload)
{
    if (!parcel_fits(rank->out.filling, trailer.length) && !parcel_open(rank))
        return job_failure(rank->job);
    parcel_add(rank->out.filling, trailer, payload);
    return 0;
}

static void write_parcel(struct rank *rank, struct parcel *parcel)
{
    const struct outbound *out = &rank->out;
    uint64_t block = out->pool_address + (uint64_t)out->heard.indexes[parcel->number % CREDITS_MAX] * BLOCK_BYTES;
    struct via_piece piece = {parcel->bytes + parcel->filled, parcel->written - parcel->filled, parcel->key};
    /* On another node, the completion of an immediate is what wakes a rank. */
    struct via_request request = {.op = VIA_OP_WRITE,
                                  .flags = VIA_UNSIGNALLED | (rank->is_near ? 0 : VIA_IMMEDIATE),
                                  .pieces = &piece,
                                  .piece_count = 1,
                                  .remote_address = block + parcel->filled,
                                  .remote_key = out->pool_key};

    parcel->written = parcel->filled;
    rank_post(rank, &request);
    rank_wake(rank);
}

bool rank_write(struct rank *rank)
{
    struct outbound *out = &rank->out;

    for (struct parcel *parcel; (parcel = out->writing); out->writing = STAILQ_NEXT(parcel, entry)) {
        if (parcel->written != parcel->filled) {
            if (!has_credit(out, parcel) || !rank_has_room(rank))
                return false;
            write_parcel(rank, parcel);
        }
        if (!parcel->is_closed)
            break;
    }
    return true;
}

void rank_take_credits(struct rank *rank, const struct report *report)
{
    struct outbound *out = &rank->out;
    const struct parcel *oldest;

    for (uint32_t number = out->heard.granted; is_before(number, report->granted) && is_before(number, out->opened);
         number++)
        rank_remove_backlog(rank, BLOCK_BYTES);
    out->heard = *report;
    while ((oldest = STAILQ_FIRST(&out->parcels)) && is_before(oldest->number, report->consumed))
        drop_oldest(rank);
    while (is_before(out->opened, report->recalled) && parcel_open(rank))
        continue;
    if (out->filling && is_before(out->filling->number, report->recalled))
        rank_close_parcel(rank);
}

void rank_rewind(struct rank *rank, const struct greeting *greeting)
{
    struct outbound *out = &rank->out;
    struct parcel *parcel;

    out->pool_address = greeting->pool_address;
    out->mailboxes_address = greeting->mailboxes_address;
    out->pool_key = greeting->pool_key;
    out->writing = STAILQ_FIRST(&out->parcels);
    STAILQ_FOREACH(parcel, &out->parcels, entry) {
        if (is_before(parcel->number, greeting->landed_block))
            parcel->written = parcel->filled;
        else if (parcel->number == greeting->landed_block && greeting->landed_top >= parcel->filled)
            parcel->written = greeting->landed_top;
        else
            parcel->written = BLOCK_BYTES;
    }
}
