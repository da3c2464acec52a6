/* The sender's side of a long message: it offers the bytes, and keeps them until they have been fetched. */
#include <stdlib.h>

#include "records.h"
#include "transport.h"

int rank_lend(struct rank *rank, struct trailer trailer, const void *data, size_t length, struct long_send init)
{
    struct via_job *job = rank->job;
    int error = 0;

    if (init.pin)
        init.pin->users++;
    else if ((error = pin_take(job, data, length, false, &init.pin)))
        return error;

    struct offer offer = {.address = (uintptr_t)data, .length = length, .key = via_region_key(init.pin->region)};
    struct long_send *long_send = job_allocate(job, sizeof *long_send);
    trailer.kind |= RECORD_LENT;
    trailer.length = sizeof offer;
    error = long_send ? rank_append(rank, trailer, &offer) : -ENOMEM;
    if (error) {
        pin_drop(job, init.pin);
        free(long_send);
        return error;
    }
    *long_send = init;
    STAILQ_INSERT_TAIL(&rank->out.long_sends, long_send, entry);
    job->transfers++;
    job->counts.sent++; /* its return counts as a second message, so that a drain waits for that too */
    if (long_send->copy) {
        long_send->copy->users++;
        rank_add_backlog(rank, length);
    }
    return 0;
}

void rank_end_long_sends(struct rank *rank, int error)
{
    struct via_job *job = rank->job;
    struct outbound *out = &rank->out;

    for (struct long_send *long_send; (long_send = STAILQ_FIRST(&out->long_sends)); free(long_send)) {
        bool is_fetched = is_before(out->long_sends_returned, out->heard.fetched);

        if (!is_fetched && !error)
            return;
        STAILQ_REMOVE_HEAD(&out->long_sends, entry);
        out->long_sends_returned++;
        job->transfers--;
        job->counts.received++;
        pin_drop(job, long_send->pin);
        if (long_send->copy)
            rank_remove_backlog(rank, long_send->copy->length);
        copy_drop(long_send->copy);
        if (long_send->returned) {
            job->callbacks++;
            long_send->returned(long_send->context, is_fetched ? 0 : error);
        }
    }
}
