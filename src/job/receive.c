/* The way in: a pass looks where each rank's next trailer will land, and hands the program what has come. */
#include "records.h"
#include "share.h"
#include "together.h"
#include "transport.h"

enum {
    BLOCKS_PER_VISIT = 2, /* then other ranks get their turn, and this one its report */
    LOOKS_PER_WATCH = 64,
};

void rank_reject_record(struct rank *rank)
{
    job_check(rank->job, via_fail(-EPROTO, "rank %d sent a record that makes no sense", rank->number));
}

/* Returns whether it is still for the receive function. */
static __attribute__((noinline)) bool take_broadcast_or_put(struct rank *rank, struct trailer trailer, void *data,
                                                            size_t length, struct copy *copy)
{
    if (trailer.kind == RECORD_BROADCAST)
        broadcast_forward(rank->job, trailer, data, length, copy);
    else
        put_take_data(rank, trailer.tag, data, length);
    return trailer.kind == RECORD_BROADCAST;
}

static inline void deliver(struct rank *rank, struct trailer trailer, void *data, size_t length, struct copy *copy)
{
    struct via_job *job = rank->job;

    job_deepen(job, trailer.depth);
    job->counts.received++;
    job->callbacks++;
    rank->statistics.messages_received++;
    rank->statistics.bytes_received += length;
    if (UNLIKELY(trailer.kind != RECORD_MESSAGE) && !take_broadcast_or_put(rank, trailer, data, length, copy))
        return;
    if (UNLIKELY(!job->options.receive))
        job_check(job, via_fail(-ENOMSG, "rank %d sent a message, and there is no receive function", trailer.origin));
    else
        job->options.receive(job, &(struct via_job_message){data, length, trailer.origin, trailer.tag},
                             job->options.context);
}

void rank_deliver(struct rank *rank, struct trailer trailer, void *data, size_t length, struct copy *copy)
{
    deliver(rank, trailer, data, length, copy);
}

static bool take_own_record(struct rank *rank, struct trailer trailer, const void *payload)
{
    switch (trailer.kind) {
    case RECORD_READY:
        return put_take_ready(rank, trailer, payload);
    case RECORD_BARRIER:
        return barrier_take(rank, trailer, payload);
    case RECORD_WAITING:
        return collective_hear(rank, trailer, payload);
    case RECORD_SHARE:
    case RECORD_SHARE_OFFER:
        return share_take_part(rank, trailer, payload);
    case RECORD_SLOTS_READ:
        return share_take_slots(rank, trailer, payload);
    case RECORD_BALLOT:
    case RECORD_VERDICT:
        return agreement_take(rank, trailer, payload);
    case RECORD_DEATH:
        rank_hear_of_death(rank, trailer.origin);
        return true;
    default:
        return false;
    }
}

/* Returns whether it took any. */
static bool take_records(struct rank *rank)
{
    struct via_job *job = rank->job;
    struct inbound *in = &rank->in;
    bool took = false;

    for (int blocks = 0; !job->error && !rank_must_wait(rank); took = true) {
        struct trailer trailer = trailer_below(in->top);

        if (!trailer.kind)
            break;
        if (UNLIKELY(trailer.kind == RECORD_CLOSE)) {
            rank_turn_block(rank, trailer.tag);
            if (++blocks == BLOCKS_PER_VISIT)
                return true;
            continue;
        }
        if (UNLIKELY(!record_is_within(in->block, in->top, trailer) || trailer.origin >= job->size)) {
            rank_reject_record(rank);
            break;
        }

        uint8_t *payload = in->top - record_bytes(trailer.length);
        if (UNLIKELY(trailer.kind & RECORD_LENT)) {
            if (!rank_start_fetch(rank, trailer, payload))
                break;
        } else if (UNLIKELY(in->fetches_started != in->fetches_delivered)) {
            break;
        } else if (trailer.kind <= RECORD_PUT) {
            deliver(rank, trailer, payload, trailer.length, NULL);
        } else if (!take_own_record(rank, trailer, payload)) {
            rank_reject_record(rank);
        }
        in->top = payload;
    }
    return took;
}

static void take_news(struct rank *rank)
{
    rank->has_news = false;
    rank->job->depth = 1;
    rank_end_long_sends(rank, 0);
    puts_finish(rank);
    rank_deliver_fetched(rank);
    if (rank->state != RANK_DEAD || rank->is_reported_lost)
        return;
    while (take_records(rank))
        continue;
    rank_report_lost(rank);
}

static __attribute__((noinline)) bool visit(struct rank *rank)
{
    struct via_job *job = rank->job;
    bool had_news = rank->has_news;

    job->is_calling_back = true;
    if (had_news)
        take_news(rank);

    bool took = take_records(rank);
    job->is_calling_back = false;
    job->depth = 0;
    return took || had_news;
}

static inline bool visit_all(struct via_job *job)
{
    bool worked = false;

    for (int i = 0; i < job->used_count; i++) {
        struct rank *rank = job->used[i];

        if (rank->has_news || trailer_below(rank->in.top).kind)
            worked |= visit(rank);
    }
    if (worked && !TAILQ_EMPTY(&job->pending))
        job_progress_pending(job);
    return worked;
}

bool job_pass(struct via_job *job)
{
    atomic_store_explicit(&job->passes, atomic_load_explicit(&job->passes, memory_order_relaxed) + 1,
                          memory_order_relaxed);

    bool worked = job_progress(job);
    return !UNLIKELY(job->error) && (visit_all(job) || worked);
}

bool job_watch_records(struct via_job *job)
{
    for (int looks = 0; looks < LOOKS_PER_WATCH && !job->error; looks += job->used_count + 1)
        if (visit_all(job))
            return true;
    return false;
}
